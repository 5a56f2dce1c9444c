/* A 40 MB buffer is allocated and freed for every frame.

   Cause: page-faults
   Cure: allocate the buffer once
   Build: gcc -O2 -g c_fresh_buffer.c -o c_fresh_buffer
*/
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BYTES = 40 << 20 };

__attribute__((noipa)) int draw(char *frame, int shade) {
    memset(frame, shade, BYTES); /* hot */
    return frame[shade];
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
    int fixed = argc > 1 && argv[1][0] == 'f';
    long total = 0;

    double start = now();
    char *kept = fixed ? malloc(BYTES) : NULL;
    for (int step = 0; step < 13; step++) {
        char *frame = fixed ? kept : malloc(BYTES);
        total += draw(frame, step);
        if (!fixed)
            free(frame);
    }
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)total, seconds);
}
