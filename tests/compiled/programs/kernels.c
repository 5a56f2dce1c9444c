/* Each marked line does a known number of FLOPs for each element. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

static inline double squared(double x) {
    return x * x; /* inlined: 1 */
}

APART void update(long n, double *restrict x, double *restrict y, const double *restrict z) {
    for (long i = 0; i < n; i++) { /* update */
        x[i] = x[i] + z[i]; /* add: 1 */
        y[i] = squared(z[i]) / y[i]; /* divide: 1 */
    }
}

APART double total(long n, const double *x) {
    double sum = 0;
    for (long i = 0; i < n; i++) /* total */
        sum += x[i]; /* sum: 1 */
    return sum;
}

APART void shift(long n, double *to, const double *from) {
    for (long i = 0; i < n; i++) /* shift */
        to[i] = from[i] * 1.0000001; /* scale: 1 */
}

/* At a shorter stride, clang may multiply whole vectors and keep one lane of each. */
APART void every_17th(long n, double *x) {
    for (long i = 0; i < n; i++) /* every_17th */
        x[17 * i] = x[17 * i] * x[17 * i]; /* strided: 1 */
}

APART void waves(long n, double *x, const double *z) {
    for (long i = 0; i < n; i++) /* waves */
        x[i] = sin(z[i]); /* libm */
}

int main(int count, char **words) {
    long n = atol(words[1]), turns = atol(words[2]), wave_turns = count > 3 ? atol(words[3]) : 0;
    double *x = calloc(3 * n, 8), *y = x + n, *z = y + n, *sums = calloc(turns, 8);
    for (long i = 0; i < 2 * n; i++) y[i] = 1;
    for (long turn = 0; turn < turns; turn++) {
        update(n, x, y, z);
        sums[turn] = total(n, x);
        shift(n - 1, x + 1, x);
        every_17th(n / 17, y);
    }
    for (long turn = 0; turn < wave_turns; turn++) waves(n, x, z); /* calls waves */
    return printf("%d\n", sums[turns - 1] > 0) < 0;
}
