/* An echo fades into subnormal numbers, where rounding keeps it.

   Cause: denormals
   Cure: flush subnormal numbers to zero
   Build: gcc -O2 -g c_fading_echo.c -o c_fading_echo
*/
#include <pmmintrin.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { N = 2048 };
static float echo[N];

__attribute__((noipa)) float fade(float level, float gain) {
    for (int i = 0; i < N; i++) {
        level *= gain; /* hot */
        echo[i] = level;
    }
    return level;
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
    int fixed = argc > 1 && argv[1][0] == 'f';
    float level = 1;
    if (fixed) {
        _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
        _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
    }

    double start = now();
    for (int step = 0; step < 170000; step++)
        level = fade(level, 0.95f);
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)echo[7], seconds);
}
