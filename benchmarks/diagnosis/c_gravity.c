/* Each pair of bodies takes a square root and three divisions.

   Cause: division
   Cure: divide once for each pair, which rounds differently
   Build: gcc -O3 -march=native -fno-math-errno -g c_gravity.c -o c_gravity -lm
*/
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { N = 512 };
static double x[N], y[N], z[N], ax[N], ay[N], az[N];

static void pull(int j) {
    for (int i = 0; i < N; i++) {
        double dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
        double square = dx * dx + dy * dy + dz * dz + 0.01;
        double cube = square * sqrt(square); /* hot */
        ax[i] += dx / cube;                  /* hot */
        ay[i] += dy / cube;                  /* hot */
        az[i] += dz / cube;                  /* hot */
    }
}

static void pull_fixed(int j) {
    for (int i = 0; i < N; i++) {
        double dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
        double square = dx * dx + dy * dy + dz * dz + 0.01;
        double factor = 1 / (square * sqrt(square));
        ax[i] += dx * factor;
        ay[i] += dy * factor;
        az[i] += dz * factor;
    }
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
    int fixed = argc > 1 && argv[1][0] == 'f';
    for (int i = 0; i < N; i++)
        x[i] = drand48(), y[i] = drand48(), z[i] = drand48();

    double start = now();
    for (int step = 0; step < 1100; step++)
        for (int j = 0; j < N; j++)
            (fixed ? pull_fixed : pull)(j);
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)(ax[7] + ay[7] + az[7]), seconds);
}
