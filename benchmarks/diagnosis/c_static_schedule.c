/* A static schedule gives one thread all the long rows.

   Cause: synchronisation
   Cure: schedule the rows dynamically
   Finding: imbalance
   Build: gcc -O2 -fopenmp -g c_static_schedule.c -o c_static_schedule
*/
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROWS = 4000 };
static double out[ROWS];

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
    int fixed = argc > 1 && argv[1][0] == 'f';
    omp_set_schedule(fixed ? omp_sched_dynamic : omp_sched_static, 0);

    double start = now();
    #pragma omp parallel for schedule(runtime) num_threads(2) /* hot */
    for (int row = 0; row < ROWS; row++) {
        double x = 0.3;
        int steps = row < ROWS / 2 ? 100 : 60000;
        for (int step = 0; step < steps; step++)
            x = 3.9 * x * (1 - x);
        for (int step = 0; step < steps; step++)
            x = 3.7 * x * (1 - x);
        out[row] = x;
    }
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)out[ROWS - 1], seconds);
}
