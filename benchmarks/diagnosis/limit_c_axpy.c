/* A vectorised pass over two arrays of 64 MB. Each pass needs the end of the one before.

   Cause: bandwidth
   Cure: none
   Build: gcc -O3 -march=native -g limit_c_axpy.c -o limit_c_axpy
*/
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { N = 16000000 };

__attribute__((noipa)) void axpy(float *restrict y, const float *restrict x, float a) {
    for (int i = 0; i < N; i++)
        y[i] += a * x[i]; /* hot */
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(void) {
    float *x = malloc(N * sizeof *x), *y = malloc(N * sizeof *y);
    for (int i = 0; i < N; i++)
        x[i] = y[i] = 1;

    double start = now();
    for (int step = 0; step < 78; step++)
        axpy(y, x, 1 / y[N - 1]);
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)y[7], seconds);
}
