/* The peaks of int8 dot products, and of products of matrices. Units are as the engine counts. */
#include "kernels.h"

/* Every byte of the operand is `factor`. Returns the sum of all 32-bit lanes. */
#define DOTS(name, features, bits, step)                                                          \
    TARGET(features) static double name(const struct job *job) {                                  \
        VECTOR(int, bits) zero = {0}, bytes = zero + 0x01010101 * (int)job->factor, x[CHAINS];    \
        UNROLLED for (int i = 0; i < CHAINS; i++) x[i] = zero;                                    \
        for (size_t left = job->repeats; left; left--) {                                          \
            UNROLLED for (int i = 0; i < CHAINS; i++) { step(x[i]); }                             \
        }                                                                                         \
        UNROLLED for (int i = 1; i < CHAINS; i++) x[0] += x[i];                                   \
        double sum = 0;                                                                           \
        UNROLLED for (int i = 0; i < bits / 32; i++) sum += x[0][i];                              \
        return sum;                                                                               \
    }

#if defined(__x86_64__) && __GNUC__ >= 12

#define CHAINS 12

/* VNNI adds four products to each lane: 8 operations. */
#define VNNI(x) __asm__ volatile("vpdpbusd %1, %1, %0" : "+x"(x) : "x"(bytes))
#define VEX_VNNI(x) __asm__ volatile("%{vex%} vpdpbusd %1, %1, %0" : "+x"(x) : "x"(bytes))
/* Without it, libraries take three instructions, which do 6, 3 and 1 operations for each lane. */
#define THREE_STEPS(x)                                                                            \
    __typeof__(x) pairs;                                                                          \
    __asm__ volatile("vpmaddubsw %2, %2, %1; vpmaddwd %3, %1, %1; vpaddd %1, %0, %0"              \
                     : "+x"(x), "=&x"(pairs)                                                      \
                     : "x"(bytes), "x"(zero + 0x00010001))

DOTS(avx2, "avx2", 256, THREE_STEPS)
DOTS(avx512, "avx512f", 512, THREE_STEPS)
DOTS(avx_vnni, "avx2", 256, VEX_VNNI)
DOTS(vnni_256, "avx2", 256, VNNI)
DOTS(vnni_512, "avx512f", 512, VNNI)

/* One product of two full tiles of zeros for each repeat, into four accumulators in turn.
 * The process must have Linux's permission to use tiles. */
#define TILES(name, product)                                                                      \
    double name(const struct job *job) {                                                          \
        static const struct {                                                                     \
            unsigned char palette[16];                                                            \
            unsigned short row_bytes[16];                                                         \
            unsigned char rows[16];                                                               \
        } shapes = {{1}, {64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16}};                     \
        __asm__ volatile("ldtilecfg %0" : : "m"(shapes)); /* this also clears them */             \
        for (size_t left = job->repeats / 4; left; left--)                                        \
            __asm__ volatile(product " %tmm5, %tmm4, %tmm0;" product " %tmm5, %tmm4, %tmm1;"      \
                             product " %tmm5, %tmm4, %tmm2;" product " %tmm5, %tmm4, %tmm3");     \
        __asm__ volatile("tilerelease");                                                          \
        return 0;                                                                                 \
    }

static TILES(int8_tiles, "tdpbssd")
static TILES(bf16_tiles, "tdpbf16ps")

const struct kernel flopline_products[] = {
    {"int8/256", "avx2", "", CHAINS * 8 * 10, avx2},
    {"int8/256", "avx2", "avx_vnni", CHAINS * 8 * 8, avx_vnni},
    {"int8/256", "avx512", "avx512_vnni", CHAINS * 8 * 8, vnni_256},
    {"int8/512", "avx512", "avx512bw", CHAINS * 16 * 10, avx512},
    {"int8/512", "avx512", "avx512_vnni", CHAINS * 16 * 8, vnni_512},
    {"int8/tile", "amx", "amx_int8", 16 * 16 * 64 * 2, int8_tiles},
    {"bf16/tile", "amx", "amx_bf16", 16 * 16 * 32 * 2, bf16_tiles},
    {0},
};

#elif defined(HAS_SVE)

#define CHAINS 24

/* Each lane gets 4 products from `sdot`, 8 from `smmla`, and 4 of bf16 from `bfmmla`. */
#define PRODUCT(x, bytes, code) __asm__ volatile(code : "+w"(x) : "w"(bytes))
#define SDOT(x) PRODUCT(x, bytes, "sdot %0.4s, %1.16b, %1.16b")
#define SMMLA(x) PRODUCT(x, bytes, "smmla %0.4s, %1.16b, %1.16b")
#define BFMMLA(x) PRODUCT(x, bytes, "bfmmla %0.4s, %1.8h, %1.8h")
DOTS(neon_sdot, "arch=armv8.2-a+dotprod", 128, SDOT)
DOTS(neon_smmla, "arch=armv8.2-a+i8mm", 128, SMMLA)
DOTS(neon_bfmmla, "arch=armv8.2-a+bf16", 128, BFMMLA)

#define SVE(name, features, step)                                                                 \
    SVE_KERNEL(name, "arch=armv8.2-a+sve" features, svdup_s32(0), svdup_s8(job->factor), step)
#define SVE_SDOT(x, bytes) PRODUCT(x, bytes, "sdot %0.s, %1.b, %1.b");
#define SVE_SMMLA(x, bytes) PRODUCT(x, bytes, "smmla %0.s, %1.b, %1.b");
#define SVE_BFMMLA(x, bytes) PRODUCT(x, bytes, "bfmmla %0.s, %1.h, %1.h");
SVE(sve_sdot, "", SVE_SDOT)
SVE(sve_smmla, "+i8mm", SVE_SMMLA)
SVE(sve_bfmmla, "+bf16", SVE_BFMMLA)

const struct kernel flopline_products[] = {
    {"int8/128", "neon", "asimddp", CHAINS * 4 * 8, neon_sdot},
    {"int8/sve", "sve", "", CHAINS * 4 * 8, sve_sdot},
    {"int8/128", "neon", "i8mm", CHAINS * 4 * 16, neon_smmla},
    {"int8/sve", "sve", "svei8mm", CHAINS * 4 * 16, sve_smmla},
    {"bf16/128", "neon", "bf16", CHAINS * 4 * 8, neon_bfmmla},
    {"bf16/sve", "sve", "svebf16", CHAINS * 4 * 8, sve_bfmmla},
    {0},
};

#else
const struct kernel flopline_products[] = {{0}};
#endif
