/* Each step of a long polynomial waits for the one before.

   Cause: dependency
   Cure: evaluate four points at a time
   Build: gcc -O2 -march=native -fno-tree-vectorize -g c_horner.c -o c_horner
*/
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TERMS = 1000, POINTS = 1000 };
static double c[TERMS], x[POINTS], y[POINTS];

static void evaluate(void) {
    for (int i = 0; i < POINTS; i++) {
        double sum = 0;
        for (int k = 0; k < TERMS; k++)
            sum = sum * x[i] + c[k]; /* hot */
        y[i] += sum;
    }
}

static void evaluate_fixed(void) {
    for (int i = 0; i < POINTS; i += 4) {
        double sum[4] = {0};
        for (int k = 0; k < TERMS; k++)
#pragma GCC unroll 4
            for (int j = 0; j < 4; j++)
                sum[j] = sum[j] * x[i + j] + c[k];
        for (int j = 0; j < 4; j++)
            y[i + j] += sum[j];
    }
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
    int fixed = argc > 1 && argv[1][0] == 'f';
    for (int k = 0; k < TERMS; k++)
        c[k] = drand48();
    for (int i = 0; i < POINTS; i++)
        x[i] = drand48();

    double start = now();
    for (int step = 0; step < 470; step++)
        (fixed ? evaluate_fixed : evaluate)();
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)y[7], seconds);
}
