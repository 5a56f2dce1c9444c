/* At -O2, pointers that may overlap leave this loop scalar.

   Cause: scalar-code
   Cure: vectorise the loop with omp simd
   Build: gcc -O2 -march=native -fopenmp-simd -g c_unvectorised.c -o c_unvectorised
*/
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noipa)) void mix(float *out, const float *in, float gain, int n) {
    for (int i = 0; i < n; i++)
        out[i] += gain * in[i]; /* hot */
}

__attribute__((noipa)) void mix_fixed(float *out, const float *in, float gain, int n) {
#pragma omp simd
    for (int i = 0; i < n; i++)
        out[i] += gain * in[i];
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
    int fixed = argc > 1 && argv[1][0] == 'f';
    static float out[2000], in[2000];
    for (int i = 0; i < 2000; i++)
        in[i] = drand48();

    double start = now();
    for (int step = 0; step < 450000; step++)
        (fixed ? mix_fixed : mix)(out, in, 0.5f, 2000);
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)out[7], seconds);
}
