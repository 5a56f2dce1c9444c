/* Peak FLOP/s: independent multiply-adds on registers, enough of them to fill every pipeline.
 * Where the target has a fused multiply-add, the compiler contracts each into one. */
#include <string.h>

#include "kernels.h"

/* PIN hides a value from the optimiser, so that chains are neither merged nor vectorised. */
#if defined(__x86_64__)
#define CHAINS 12 /* two pipelines of five stages, within 16 registers */
#define PIN(value) __asm__ volatile("" : "+x"(value))
#elif defined(__aarch64__)
#define CHAINS 24 /* four pipelines of four stages, within 32 registers */
#define PIN(value) __asm__ volatile("" : "+w"(value))
#endif

#define MULTIPLY_ADD(x, factor) x += x * factor; PIN(x)

/* Returns the sum of all lanes, each of which ends as (1 + factor) to the power of `repeats`. */
#define KERNEL(name, attributes, lane, type, chains, step)                                        \
    attributes static double name(const struct job *job) {                                        \
        type zero = {0}, factor = zero + (lane)job->factor, x[chains];                            \
        UNROLLED for (int i = 0; i < chains; i++) x[i] = zero + (lane)1;                          \
        for (size_t left = job->repeats; left; left--) {                                          \
            UNROLLED for (int i = 0; i < chains; i++) { step(x[i], factor); }                     \
        }                                                                                         \
        UNROLLED for (int i = 1; i < chains; i++) x[0] += x[i];                                   \
        lane lanes[sizeof zero / sizeof(lane)];                                                   \
        type total = x[0];                                                                        \
        memcpy(lanes, &total, sizeof total);                                                      \
        double sum = 0;                                                                           \
        for (size_t i = 0; i < sizeof lanes / sizeof(lane); i++) sum += lanes[i];                 \
        return sum;                                                                               \
    }

#define PEAK(name, attributes, lane, type) KERNEL(name, attributes, lane, type, CHAINS, MULTIPLY_ADD)
#define SCALAR(name, attributes)                                                                  \
    PEAK(name##_f32, attributes, float, float) PEAK(name##_f64, attributes, double, double)
#define PACKED(name, attributes, bits)                                                            \
    PEAK(name##_f32, attributes, float, VECTOR(float, bits))                                      \
    PEAK(name##_f64, attributes, double, VECTOR(double, bits))

#define FLOPS(lanes) (2 * CHAINS * (lanes))
#define SCALAR_ROWS(name, set)                                                                    \
    {"f32/scalar", set, "", FLOPS(1), name##_f32}, {"f64/scalar", set, "", FLOPS(1), name##_f64}
#define PACKED_ROWS(name, set, bits)                                                              \
    {"f32/" #bits, set, "", FLOPS(bits / 32), name##_f32},                                        \
    {"f64/" #bits, set, "", FLOPS(bits / 64), name##_f64}

#if defined(__x86_64__)

/* x87 has a stack of only eight registers. */
#define X87_CHAINS 6
#define X87_STEP(x, factor) x += x * factor; __asm__ volatile("" : "+t"(x))
KERNEL(x87, , long double, long double, X87_CHAINS, X87_STEP)
SCALAR(sse_scalar, )
PACKED(sse_128, , 128)
PACKED(avx_256, TARGET("avx"), 256)
SCALAR(fma_scalar, TARGET("avx2,fma"))
PACKED(fma_128, TARGET("avx2,fma"), 128)
PACKED(fma_256, TARGET("avx2,fma"), 256)
PACKED(avx512, TARGET("avx512f"), 512)

#if __GNUC__ >= 12
#define HALF_PRECISION
PEAK(avx512_f16, TARGET("avx512fp16"), _Float16, VECTOR(_Float16, 512))
/* Two bf16 products are added to each f32 lane. */
#define DOT_STEP(x, factor) __asm__ volatile("vdpbf16ps %1, %1, %0" : "+x"(x) : "x"(factor))
KERNEL(avx512_bf16, TARGET("avx512f"), float, VECTOR(float, 512), CHAINS, DOT_STEP)
#endif

const struct kernel flopline_arithmetic[] = {
    {"f80/scalar", "x87", "", 2 * X87_CHAINS, x87},
    SCALAR_ROWS(sse_scalar, "sse"),
    PACKED_ROWS(sse_128, "sse", 128),
    PACKED_ROWS(avx_256, "avx", 256),
    SCALAR_ROWS(fma_scalar, "avx2"),
    PACKED_ROWS(fma_128, "avx2", 128),
    PACKED_ROWS(fma_256, "avx2", 256),
    PACKED_ROWS(avx512, "avx512", 512),
#ifdef HALF_PRECISION
    {"f16/512", "avx512", "avx512_fp16", FLOPS(32), avx512_f16},
    {"bf16/512", "avx512", "avx512_bf16", FLOPS(32), avx512_bf16},
#endif
    {0},
};

#elif defined(__aarch64__)

SCALAR(scalar, )
PACKED(neon, , 128)
PEAK(neon_f16, TARGET("arch=armv8.2-a+fp16"), _Float16, VECTOR(_Float16, 128))

#ifdef HAS_SVE
#define SVE_STEP(x, factor) x = svmla_m(svptrue_b8(), x, x, factor); PIN(x);
#define SVE_PEAK(type)                                                                            \
    SVE_KERNEL(sve_##type, "+sve", svdup_##type(1), svdup_##type(job->factor), SVE_STEP)
SVE_PEAK(f16) SVE_PEAK(f32) SVE_PEAK(f64)
#endif

const struct kernel flopline_arithmetic[] = {
    SCALAR_ROWS(scalar, "neon"),
    PACKED_ROWS(neon, "neon", 128),
    {"f16/128", "neon", "asimdhp", FLOPS(8), neon_f16},
#ifdef HAS_SVE
    {"f16/sve", "sve", "", FLOPS(8), sve_f16},
    {"f32/sve", "sve", "", FLOPS(4), sve_f32},
    {"f64/sve", "sve", "", FLOPS(2), sve_f64},
#endif
    {0},
};

#else
const struct kernel flopline_arithmetic[] = {{0}};
#endif
