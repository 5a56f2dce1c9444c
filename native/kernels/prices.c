/* What single steps cost: a link of a chain, a division, a mispredicted branch, a stray cache line.
 * The diagnosis multiplies these by what a program did. Only x86-64 programs are traced. */
#include <stdint.h>

#include "kernels.h"

#if defined(__x86_64__)

#define EIGHT(code) code code code code code code code code

/* Runs eight times `code` for each repeat, on numbers that keep every bit of a divider busy. */
#define ON_FLOATS(name, attributes, lane, type, first, code)                                      \
    attributes static double name(const struct job *job) {                                        \
        type zero = {0}, x = zero + (lane)(first), y = zero + (lane)1.0000001234567, z = y;       \
        for (size_t left = job->repeats; left; left--)                                            \
            __asm__ volatile(EIGHT(code "\n") : "+x"(x), "+x"(z) : "x"(y));                       \
        return 0;                                                                                 \
    }
#define ON_DOUBLES(name, code) ON_FLOATS(name, , double, double, 1.2345678901, code)

ON_DOUBLES(add_chain, "addsd %2, %0")
ON_DOUBLES(multiply_chain, "mulsd %2, %0")
ON_DOUBLES(divide_chain, "divsd %2, %0")
ON_DOUBLES(root_chain, "sqrtsd %0, %0\n addsd %2, %0")

#define DIVIDER(name, attributes, lane, type, v, suffix, operands)                                \
    ON_FLOATS(divide_##name, attributes, lane, type, 1.2345678901,                                \
              v "movaps %0, %1\n" v "div" suffix operands)                                        \
    ON_FLOATS(root_##name, attributes, lane, type, 1.2345678901,                                  \
              v "movaps %0, %1\n" v "sqrt" suffix " %1, %1")
#define PACKED_DIVIDER(bits, attributes, v, operands)                                             \
    DIVIDER(f32_##bits, attributes, float, VECTOR(float, bits), v, "ps", operands)                \
    DIVIDER(f64_##bits, attributes, double, VECTOR(double, bits), v, "pd", operands)

DIVIDER(f32_scalar, , float, float, "", "ss", " %2, %1")
DIVIDER(f64_scalar, , double, double, "", "sd", " %2, %1")
PACKED_DIVIDER(128, , "", " %2, %1")
PACKED_DIVIDER(256, TARGET("avx"), "v", " %2, %1, %1")
PACKED_DIVIDER(512, TARGET("avx512f"), "v", " %2, %1, %1")

#define ON_INTEGERS(name, code)                                                                   \
    static double name(const struct job *job) {                                                   \
        uint64_t x = 0x123456789abcdef, y = 1000003;                                              \
        for (size_t left = job->repeats; left; left--)                                            \
            __asm__ volatile(EIGHT(code "\n") : "+r"(x) : "r"(y) : "rax", "rdx");                 \
        return 0;                                                                                 \
    }

ON_INTEGERS(cycle, "add %1, %0")
ON_INTEGERS(integer_divide, "mov %0, %%rax\n xor %%edx, %%edx\n div %1")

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

#define DIVIDER_ROWS(width, set)                                                                  \
    {"divide/f32/" #width, set, "", 8, divide_f32_##width},                                       \
        {"divide/f64/" #width, set, "", 8, divide_f64_##width},                                   \
        {"root/f32/" #width, set, "", 8, root_f32_##width},                                       \
        {"root/f64/" #width, set, "", 8, root_f64_##width}

const struct kernel flopline_prices[] = {
    {"cycle", "sse", "", 8, cycle},
    {"add_latency", "sse", "", 8, add_chain},
    {"multiply_latency", "sse", "", 8, multiply_chain},
    {"divide_latency", "sse", "", 8, divide_chain},
    {"root_latency", "sse", "", 8, root_chain},
    {"integer_divide", "sse", "", 8, integer_divide},
    {"misprediction", "sse", "", 1, random_branches},
    {0},
};
const struct kernel flopline_dividers[] = {
    DIVIDER_ROWS(scalar, "sse"), DIVIDER_ROWS(128, "sse"), DIVIDER_ROWS(256, "avx"),
    DIVIDER_ROWS(512, "avx512"), {0},
};
const struct kernel flopline_accesses[] = {
    {"scattered", "sse", "", 1, scattered},
    {"chased", "sse", "", 1, chased},
    {"strided", "sse", "", 1, strided},
    {0},
};

#endif
