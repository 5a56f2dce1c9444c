/* Threads add to shared counters with exclusive loads and stores, in straight code and with
 * everything in between that makes the engine store. No addition is lost, and each loop ends. */
#include "../common.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 20000 / SLOWNESS };

static struct {
    long straight, branching, through_x18;
    double sum;
    long pair[2];
} __attribute__((aligned(16))) shared;

/* Gives how often it tried the floating-point addition. */
long add_to_all(void *shared);
__asm__("add_to_all: mov x9, 0; fmov d1, 1.0\n"
        "1: ldaxr x1, [x0]; add x1, x1, 1; stlxr w2, x1, [x0]; cbnz w2, 1b; add x0, x0, 8\n"
        "1: ldxr w1, [x0]; tbz w1, 31, 2f; brk 0; 2: add w1, w1, 1; stxr w2, w1, [x0]; cbnz w2, 1b\n"
        "add x18, x0, 8; 1: ldxr x16, [x18]; add x17, x16, 1; stxr w2, x17, [x18]; cbnz w2, 1b\n"
        "add x0, x0, 16; 1: ldxr x18, [x0]; fmov d0, x18; fadd d0, d0, d1; add x9, x9, 1; b 2f\n"
        "2: fmov x18, d0; stxr w2, x18, [x0]; cbnz w2, 1b\n"
        "add x0, x0, 8; 1: ldxp x1, x18, [x0]; add x1, x1, 1; b 2f\n"
        "2: add x18, x18, 2; stxp w2, x1, x18, [x0]; cbnz w2, 1b\n"
        "1: ldxp xzr, x1, [x0]; b 2f; 2: clrex; mov x0, x9; ret\n");

static void *add(void *tries) {
    for (int round = 0; round < ROUNDS; round++) *(long *)tries += add_to_all(&shared);
    return NULL;
}

static void on_tick(int signal, siginfo_t *info, void *context) { (void)signal, (void)info, (void)context; }

int main(void) {
    pthread_t threads[THREADS];
    static long tries[THREADS], total;
    handle(SIGALRM, on_tick, SA_RESTART), tick_every(500 * SLOWNESS);
    for (int at = 0; at < THREADS; at++) pthread_create(&threads[at], NULL, add, &tries[at]);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL), total += tries[at];
    long all = THREADS * ROUNDS;
    CHECK(shared.straight == all && shared.branching == all && shared.through_x18 == all);
    CHECK(shared.sum == all && shared.pair[0] == all && shared.pair[1] == 2 * all);
    return executed(total);
}
