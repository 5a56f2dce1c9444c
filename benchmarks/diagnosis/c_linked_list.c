/* A list's nodes are scattered over 64 MB.

   Cause: random-access
   Cure: lay the nodes out in the order of the list
   Build: gcc -O2 -g c_linked_list.c -o c_linked_list
*/
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { N = 1 << 20 };
struct node {
    struct node *next;
    double value, rest[6];
};

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(int argc, char **argv) {
    int fixed = argc > 1 && argv[1][0] == 'f';
    struct node *nodes = malloc(N * sizeof *nodes);
    for (unsigned i = 0; i < N; i++) {
        /* Both steps visit every node before they come back to the first. */
        nodes[i].next = &nodes[(fixed ? i + 1 : i * 1664525u + 1013904223u) % N];
        nodes[i].value = i % 7;
    }
    double total = 0;

    double start = now();
    struct node *node = nodes;
    for (long step = 0; step < (long)3 * N; step++) {
        total += node->value; /* hot */
        node = node->next;    /* hot */
    }
    double seconds = now() - start;
    printf("%g\n%.4f\n", (double)total, seconds);
}
