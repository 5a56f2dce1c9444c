/* Twelve independent chains of vector multiply-adds, all in registers.

   Cause: arithmetic
   Cure: none
   Build: gcc -O3 -march=native -g limit_c_multiply_add.c -o limit_c_multiply_add
*/
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __AVX512F__
typedef float vector __attribute__((vector_size(64)));
#else
typedef float vector __attribute__((vector_size(32)));
#endif

__attribute__((noipa)) float relax(float rate, float source) {
    vector state[12], total = {0};
    for (int k = 0; k < 12; k++)
        state[k] = total + (float)k;
    for (int step = 0; step < 100000; step++)
        for (int k = 0; k < 12; k++)
            state[k] = state[k] * rate + source; /* hot */
    for (int k = 0; k < 12; k++)
        total += state[k];
    volatile vector result = total;
    return result[0];
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(void) {
    double total = 0;

    double start = now();
    for (int run = 0; run < 3000; run++)
        total += relax(0.99f, run + 1);
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)total, seconds);
}
