/* Splitting values around their median branches at random.

   Cause: branches
   Cure: store on both sides, and advance one cursor by the comparison
   Build: gcc -O2 -g c_partition.c -o c_partition
*/
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { N = 300000 };
static float values[N], low[N], high[N];

__attribute__((noipa)) long split(float pivot) {
    long below = 0, above = 0;
    for (long i = 0; i < N; i++) {
        if (values[i] < pivot) /* hot */
            low[below++] = values[i];
        else
            high[above++] = values[i];
    }
    return below;
}

__attribute__((noipa)) long split_fixed(float pivot) {
    long below = 0;
    for (long i = 0; i < N; i++) {
        low[below] = high[i - below] = values[i];
        below += values[i] < pivot;
    }
    return below;
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
    int fixed = argc > 1 && argv[1][0] == 'f';
    for (long i = 0; i < N; i++)
        values[i] = drand48();
    long total = 0;

    double start = now();
    for (int step = 0; step < 360; step++)
        total += (fixed ? split_fixed : split)(0.5f);
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)(total + low[7] + high[7]), seconds);
}
