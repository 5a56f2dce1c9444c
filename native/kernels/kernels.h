/* The kernels that measure a machine's ceilings. flopline/hardware/kernels.py mirrors this file.
 * Each is compiled for its own instruction set; the caller picks those that the CPU can run. */
#ifndef FLOPLINE_KERNELS_H
#define FLOPLINE_KERNELS_H

#include <stddef.h>

/* Streaming kernels take this many doubles of each array in one turn of their loop, at most. */
#define BLOCK 32

struct job {
    double *a, *b, *c; /* aligned to 64 bytes */
    size_t length;     /* doubles in each array; a multiple of `chunk` */
    size_t chunk;      /* doubles of each array that one call covers; a multiple of BLOCK */
    size_t cursor;     /* where the next call starts */
    size_t repeats;    /* turns of an arithmetic loop, or passes over the chunk, in one call */
    double factor;     /* 0 for timing, so that values stay put; the compiler cannot know it */
};

struct kernel {
    const char *name; /* "precision/width", or a pattern of memory accesses */
    const char *set;  /* the instruction set that it needs */
    const char *flag; /* a further flag that /proc/cpuinfo must list, or "" */
    size_t units;     /* operations per repeat, or bytes per repeat and double of the chunk */
    double (*run)(const struct job *);
};

/* An SVE kernel has the width "sve". The units of a peak are then those of 128 bits. */
#if defined(__aarch64__) && __GNUC__ >= 10
#define HAS_SVE
#include <arm_sve.h>
#endif

/* Each table ends with a null name. Of two kernels with one name, the later is the better. */
extern const struct kernel flopline_arithmetic[], flopline_products[], flopline_streams[];

size_t flopline_stamp(const struct kernel *, struct job *, double seconds, double *stamps,
                      size_t room);
void flopline_fill(double *data, size_t length);

#define TARGET(features) __attribute__((target(features)))
#define VECTOR(type, bits) type __attribute__((vector_size((bits) / 8)))
#define UNROLLED _Pragma("GCC unroll 32")

/* SVE's vectors cannot be put in an array, so each chain has a variable, from x0 to x27. */
#define EIGHT_CHAINS(does, with, n)                                                               \
    does(x##n##0, with) does(x##n##1, with) does(x##n##2, with) does(x##n##3, with)               \
    does(x##n##4, with) does(x##n##5, with) does(x##n##6, with) does(x##n##7, with)
#define EACH_CHAIN(does, with)                                                                    \
    EIGHT_CHAINS(does, with, ) EIGHT_CHAINS(does, with, 1) EIGHT_CHAINS(does, with, 2)
#define START_CHAIN(x, first) __typeof__(first) x = first;
#define ADD_CHAIN(x, sum) sum += svaddv(svptrue_b8(), x);
/* Each of 24 chains starts as `first`, and is changed by `step(x, operand)` in each repeat.
 * Returns the sum of all their lanes. */
#define SVE_KERNEL(name, features, first, value, step)                                            \
    TARGET(features) static double name(const struct job *job) {                                  \
        __typeof__(value) operand = value;                                                        \
        EACH_CHAIN(START_CHAIN, first)                                                            \
        for (size_t left = job->repeats; left; left--) { EACH_CHAIN(step, operand) }              \
        double sum = 0;                                                                           \
        EACH_CHAIN(ADD_CHAIN, sum)                                                                \
        return sum;                                                                               \
    }

#endif
