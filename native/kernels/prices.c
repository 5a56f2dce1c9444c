/* What single steps cost: a link of a chain, a division, a mispredicted branch, a stray cache line.
 * The diagnosis multiplies these by what a program did. */
#include <stdint.h>

#include "kernels.h"

#if defined(__x86_64__) || defined(__aarch64__)

#define EIGHT(code) code code code code code code code code
#define DIVIDEND 1.2345678901
#define DIVISOR 1.0000001234567

/* Runs eight times `code` for each repeat, on numbers that keep every bit of a divider busy. */
#define ON_VALUES(name, attributes, first, second, code)                                          \
    attributes static double name(const struct job *job) {                                        \
        __typeof__(first) x = first, y = second, z = y;                                           \
        for (size_t left = job->repeats; left; left--)                                            \
            __asm__ volatile(EIGHT(code "\n") : "+" FLOATS(x), "+" FLOATS(z) : FLOATS(y));        \
        return 0;                                                                                 \
    }
#define ON_FLOATS(name, attributes, lane, type, code)                                             \
    ON_VALUES(name, attributes, (type){0} + (lane)DIVIDEND, (type){0} + (lane)DIVISOR, code)
#define ON_DOUBLES(name, code) ON_FLOATS(name, , double, double, code)

#define ON_INTEGERS(name, code, ...)                                                              \
    static double name(const struct job *job) {                                                   \
        uint64_t x = 0x123456789abcdef, y = 1000003;                                              \
        for (size_t left = job->repeats; left; left--)                                            \
            __asm__ volatile(EIGHT(code "\n") : "+r"(x) : "r"(y) : __VA_ARGS__);                  \
        return 0;                                                                                 \
    }

#define DIVIDER_ROWS(width, set)                                                                  \
    {"divide/f32/" #width, set, "", 8, divide_f32_##width},                                       \
        {"divide/f64/" #width, set, "", 8, divide_f64_##width},                                   \
        {"root/f32/" #width, set, "", 8, root_f32_##width},                                       \
        {"root/f64/" #width, set, "", 8, root_f64_##width}

#ifdef __x86_64__

#define OLDEST "sse"
#define FLOATS "x"

ON_DOUBLES(add_chain, "addsd %2, %0")
ON_DOUBLES(multiply_chain, "mulsd %2, %0")
ON_DOUBLES(divide_chain, "divsd %2, %0")
ON_DOUBLES(root_chain, "sqrtsd %0, %0\n addsd %2, %0")

#define DIVIDER(name, attributes, lane, type, v, suffix, operands)                                \
    ON_FLOATS(divide_##name, attributes, lane, type, v "movaps %0, %1\n" v "div" suffix operands) \
    ON_FLOATS(root_##name, attributes, lane, type, v "movaps %0, %1\n" v "sqrt" suffix " %1, %1")
#define PACKED_DIVIDER(bits, attributes, v, operands)                                             \
    DIVIDER(f32_##bits, attributes, float, VECTOR(float, bits), v, "ps", operands)                \
    DIVIDER(f64_##bits, attributes, double, VECTOR(double, bits), v, "pd", operands)

DIVIDER(f32_scalar, , float, float, "", "ss", " %2, %1")
DIVIDER(f64_scalar, , double, double, "", "sd", " %2, %1")
PACKED_DIVIDER(128, , "", " %2, %1")
PACKED_DIVIDER(256, TARGET("avx"), "v", " %2, %1, %1")
PACKED_DIVIDER(512, TARGET("avx512f"), "v", " %2, %1, %1")

ON_INTEGERS(cycle, "add %1, %0", "rax", "rdx")
ON_INTEGERS(integer_divide, "mov %0, %%rax\n xor %%edx, %%edx\n div %1", "rax", "rdx")

const struct kernel flopline_dividers[] = {
    DIVIDER_ROWS(scalar, "sse"), DIVIDER_ROWS(128, "sse"), DIVIDER_ROWS(256, "avx"),
    DIVIDER_ROWS(512, "avx512"), {0},
};

#else

#define OLDEST "neon"
#define FLOATS "w"

ON_DOUBLES(add_chain, "fadd %d0, %d0, %d2")
ON_DOUBLES(multiply_chain, "fmul %d0, %d0, %d2")
ON_DOUBLES(divide_chain, "fdiv %d0, %d0, %d2")
ON_DOUBLES(root_chain, "fsqrt %d0, %d0\n fadd %d0, %d0, %d2")

/* An operand is written as `before`, its number, and `after`. */
#define DIVIDER(name, lane, type, before, after)                                                  \
    ON_FLOATS(divide_##name, , lane, type,                                                        \
              "fdiv " before "1" after ", " before "0" after ", " before "2" after)               \
    ON_FLOATS(root_##name, , lane, type, "fsqrt " before "1" after ", " before "0" after)

DIVIDER(f32_scalar, float, float, "%s", "")
DIVIDER(f64_scalar, double, double, "%d", "")
DIVIDER(f32_128, float, VECTOR(float, 128), "%", ".4s")
DIVIDER(f64_128, double, VECTOR(double, 128), "%", ".2d")

#ifdef HAS_SVE
/* Eight times for each repeat, with `z` set afresh so that none waits for the one before. */
#define ON_SVE(name, type, operation)                                                             \
    TARGET("+sve") static double name(const struct job *job) {                                    \
        __typeof__(svdup_##type(0)) x = svdup_##type(DIVIDEND), y = svdup_##type(DIVISOR), z;     \
        for (size_t left = job->repeats; left; left--)                                            \
            __asm__ volatile(EIGHT("movprfx %0, %1\n" operation "\n")                             \
                             : "=&w"(z) : "w"(x), "w"(y), "Upl"(svptrue_b8()));                   \
        return 0;                                                                                 \
    }
ON_SVE(divide_f32_sve, f32, "fdiv %0.s, %3/m, %0.s, %2.s")
ON_SVE(divide_f64_sve, f64, "fdiv %0.d, %3/m, %0.d, %2.d")
ON_SVE(root_f32_sve, f32, "fsqrt %0.s, %3/m, %1.s")
ON_SVE(root_f64_sve, f64, "fsqrt %0.d, %3/m, %1.d")
#endif

ON_INTEGERS(cycle, "add %0, %0, %1", "x9")
ON_INTEGERS(integer_divide, "udiv x9, %0, %1", "x9")

const struct kernel flopline_dividers[] = {
    DIVIDER_ROWS(scalar, "neon"),
    DIVIDER_ROWS(128, "neon"),
#ifdef HAS_SVE
    DIVIDER_ROWS(sve, "sve"),
#endif
    {0},
};

#endif

static inline uint64_t next_random(uint64_t *state) {
    return *state = *state * 6364136223846793005u + 1442695040888963407u;
}

static uint64_t seed; /* so that no call repeats the one before */

/* Every second one is mispredicted. */
static double random_branches(const struct job *job) {
    uint64_t state = seed;
    for (size_t left = 2 * job->repeats; left; left--)
        if (next_random(&state) >> 63) __asm__ volatile("nop");
    return seed = state, 0;
}

/* The memory is `length` words, a power of two, and each has its lowest bit clear. */
#define LOADS(name, index)                                                                        \
    static double name(const struct job *job) {                                                   \
        const volatile uint64_t *words = (uint64_t *)job->a;                                      \
        uint64_t state = seed, mask = job->length - 1, last = 0;                                  \
        for (size_t left = job->repeats; left; left--) last = words[(index) & mask];              \
        return seed = state, last;                                                                \
    }

LOADS(scattered, next_random(&state) >> 30)
LOADS(chased, (next_random(&state) >> 30) + (last & 1))
LOADS(strided, state += 1000)

const struct kernel flopline_prices[] = {
    {"cycle", OLDEST, "", 8, cycle},
    {"add_latency", OLDEST, "", 8, add_chain},
    {"multiply_latency", OLDEST, "", 8, multiply_chain},
    {"divide_latency", OLDEST, "", 8, divide_chain},
    {"root_latency", OLDEST, "", 8, root_chain},
    {"integer_divide", OLDEST, "", 8, integer_divide},
    {"misprediction", OLDEST, "", 1, random_branches},
    {0},
};
const struct kernel flopline_accesses[] = {
    {"scattered", OLDEST, "", 1, scattered},
    {"chased", OLDEST, "", 1, chased},
    {"strided", OLDEST, "", 1, strided},
    {0},
};

#endif
