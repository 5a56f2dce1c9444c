/* One loop of each shape. */
#include <math.h>

void scale(double *restrict y, const double *restrict x, long n) {
    for (long i = 0; i < n; i++) y[i] = 3 * x[i];
}

double dot(const double *x, const double *y, long n) {
    double sum = 0;
    for (long i = 0; i < n; i++) sum += x[i] * y[i];
    return sum;
}

void smooth(double *restrict y, const double *restrict x, long n, double last) {
    for (long i = 0; i < n; i++) y[i] = last = 0.5 * last + x[i];
}

void gather(double *restrict y, const double *restrict x, const long *restrict at, long n) {
    for (long i = 0; i < n; i++) y[i] = 3 * x[at[i]];
}

void fifths(double *x, long n) {
    for (long i = 0; i < n; i++) x[5 * i] *= 3;
}

void column(double *x, long n, long step) {
    for (long i = 0; i < n; i++) x[i * step] *= 3;
}

void aliased(double *sum, const double *x, long n) {
    for (long i = 0; i < n; i++) *sum += x[i];
}

long checked(double *restrict y, const double *restrict x, long n) {
    for (long i = 0; i < n; i++) {
        if (x[i] == 0) return -1;
        y[i] = 3 / x[i];
    }
    return 0;
}

long bounded(double *x, const long *limit, long n) {
    for (long i = 0; i < n; i++) {
        if (!limit[i]) return -1;
        x[i] *= 3;
    }
    return 0;
}

void waves(double *x, long n) {
    for (long i = 0; i < n; i++) x[i] = sin(x[i]);
}
