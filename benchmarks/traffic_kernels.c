/* The kernels of traffic.py. `traffic_kernels NAME REPEATS` runs one, and with no arguments it
   lists their names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIDE 2000
#define N (SIDE * SIDE)
#define KERNEL(name) __attribute__((noinline)) void name(void)

static double *restrict a, *restrict b, *restrict c;
static int *shuffled;

KERNEL(triad) {
    for (int i = 0; i < N; i++) a[i] = b[i] + 0.5 * c[i];
}

KERNEL(in_place) {
    for (int i = 0; i < N; i++) a[i] = 0.5 * a[i] + 1;
}

KERNEL(stencil) {
    for (int i = SIDE; i < N - SIDE; i++) a[i] = b[i - 1] + b[i + 1] + b[i - SIDE] + b[i + SIDE];
}

KERNEL(matrix_vector) {
    for (int row = 0; row < SIDE; row++) {
        double sum = 0;
        for (int i = 0; i < SIDE; i++) sum += b[row * SIDE + i] * c[i];
        a[row] = sum;
    }
}

KERNEL(one_field) {
    for (int i = 0; i < N; i += 16) a[i / 16] = 0.5 * b[i];
}

KERNEL(transpose) {
    for (int row = 0; row < SIDE; row++)
        for (int i = 0; i < SIDE; i++) a[row * SIDE + i] = 0.5 * b[i * SIDE + row];
}

KERNEL(gather) {
    for (int i = 0; i < N; i++) a[i] = 0.5 * b[shuffled[i]];
}

KERNEL(scatter) {
    for (int i = 0; i < N; i++) a[shuffled[i]] += b[i];
}

KERNEL(blocked) {
    for (int start = 0; start < N; start += 8000)
        for (int pass = 0; pass < 8; pass++)
            for (int i = start; i < start + 8000; i++) a[i] = 0.5 * a[i] + b[i];
}

#define ROW(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} kernels[] = {ROW(triad),     ROW(in_place), ROW(stencil), ROW(matrix_vector), ROW(one_field),
               ROW(transpose), ROW(gather),   ROW(scatter), ROW(blocked)};

static double *ones(void) {
    double *array = malloc(N * sizeof *array);
    for (int i = 0; i < N; i++) array[i] = 1;
    return array;
}

int main(int count, char **arguments) {
    a = ones(), b = ones(), c = ones();
    shuffled = malloc(N * sizeof *shuffled);
    for (int i = 0; i < N; i++) shuffled[i] = rand() % N;
    for (size_t k = 0; k < sizeof kernels / sizeof *kernels; k++) {
        if (count < 3)
            puts(kernels[k].name);
        else if (!strcmp(arguments[1], kernels[k].name))
            for (int left = atoi(arguments[2]); left; left--) kernels[k].run();
    }
    return a[SIDE] < 0;
}
