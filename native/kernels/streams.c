/* Bandwidth: three patterns of access to three arrays, with ordinary loads and stores.
 * Accesses are volatile, so the compiler makes exactly those that are written here. */
#include "kernels.h"

#define READ(i) (void)a[i], (void)b[i], (void)c[i]
#define TRIAD(i) a[i] = b[i] + factor * c[i]
#define UPDATE(i) a[i] += factor, b[i] += factor, c[i] += factor

#define STREAM(name, attributes, bits, step)                                                      \
    attributes static double name(const struct job *job) {                                        \
        typedef volatile VECTOR(double, bits) vector;                                             \
        const double factor = job->factor;                                                        \
        vector *first = (vector *)(job->a + job->cursor);                                         \
        vector *second = (vector *)(job->b + job->cursor);                                        \
        vector *third = (vector *)(job->c + job->cursor);                                         \
        vector *end = first + job->chunk * sizeof(double) / sizeof(vector);                       \
        for (size_t left = job->repeats; left; left--)                                            \
            for (vector *a = first, *b = second, *c = third; a < end; a += 4, b += 4, c += 4)     \
                step(0), step(1), step(2), step(3);                                               \
        return factor;                                                                            \
    }

#define STREAMS(set, attributes, bits)                                                            \
    STREAM(set##_read, attributes, bits, READ)                                                    \
    STREAM(set##_triad, attributes, bits, TRIAD)                                                  \
    STREAM(set##_update, attributes, bits, UPDATE)

#define ROWS(set)                                                                                 \
    {"read", #set, "", 24, set##_read}, {"triad", #set, "", 24, set##_triad},                     \
    {"update", #set, "", 48, set##_update}

#if defined(__x86_64__)
STREAMS(sse, , 128)
STREAMS(avx, TARGET("avx"), 256)
STREAMS(avx2, TARGET("avx2,fma"), 256)
STREAMS(avx512, TARGET("avx512f"), 512)
const struct kernel flopline_streams[] = {ROWS(sse), ROWS(avx), ROWS(avx2), ROWS(avx512), {0}};
#elif defined(__aarch64__)
STREAMS(neon, , 128)
#ifdef HAS_SVE
#define LOAD(array, i) svld1_vnum(lanes, array + at, i)
#define SVE_KEEP(array, i) __asm__ volatile("" : : "w"(LOAD(array, i)) : "memory")
#define SVE_ADD(array, i) svst1_vnum(lanes, array + at, i, svadd_x(lanes, LOAD(array, i), factor))
#define SVE_READ(i) SVE_KEEP(a, i); SVE_KEEP(b, i); SVE_KEEP(c, i)
#define SVE_TRIAD(i) svst1_vnum(lanes, a + at, i, svmla_x(lanes, LOAD(b, i), LOAD(c, i), factor))
#define SVE_UPDATE(i) SVE_ADD(a, i); SVE_ADD(b, i); SVE_ADD(c, i)

/* Above 512 bits, or at 384, four vectors need not divide the chunk. */
#define SVE_STREAM(name, step)                                                                    \
    TARGET("+sve") static double name(const struct job *job) {                                    \
        const svfloat64_t factor = svdup_f64(job->factor);                                        \
        double *a = job->a + job->cursor, *b = job->b + job->cursor, *c = job->c + job->cursor;   \
        const size_t chunk = job->chunk, whole = chunk - chunk % (4 * svcntd());                  \
        for (size_t left = job->repeats; left; left--) {                                          \
            size_t at = 0;                                                                        \
            for (svbool_t lanes = svptrue_b64(); at < whole; at += 4 * svcntd()) {                \
                step(0); step(1); step(2); step(3);                                               \
            }                                                                                     \
            for (; at < chunk; at += svcntd()) {                                                  \
                svbool_t lanes = svwhilelt_b64(at, chunk);                                        \
                step(0);                                                                          \
            }                                                                                     \
            __asm__ volatile("" : : : "memory"); /* no pass may be merged with the next */        \
        }                                                                                         \
        return svlasta(svptrue_b64(), factor);                                                    \
    }

SVE_STREAM(sve_read, SVE_READ)
SVE_STREAM(sve_triad, SVE_TRIAD)
SVE_STREAM(sve_update, SVE_UPDATE)
const struct kernel flopline_streams[] = {ROWS(neon), ROWS(sve), {0}};
#else
const struct kernel flopline_streams[] = {ROWS(neon), {0}};
#endif
#else
const struct kernel flopline_streams[] = {{0}};
#endif
