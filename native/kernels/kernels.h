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

/* Each table ends with a null name. Of two kernels with one name, the later is the better. */
extern const struct kernel flopline_arithmetic[], flopline_products[], flopline_streams[];

size_t flopline_stamp(const struct kernel *, struct job *, double seconds, double *stamps,
                      size_t room);
void flopline_fill(double *data, size_t length);

#define TARGET(features) __attribute__((target(features)))
#define VECTOR(type, bits) type __attribute__((vector_size((bits) / 8)))
#define UNROLLED _Pragma("GCC unroll 32")

#endif
