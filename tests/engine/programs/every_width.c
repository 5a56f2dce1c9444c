/* Arithmetic at each width that the CPU has, with masks if it has those, while timer signals come. */
#include "common.h"
#include "masked.c"

#define ROUNDS 1000

static volatile long ticks;

static void on_tick(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
    if (++ticks % 20 == 0) tick_every(0); /* so that a slow machine still gets on */
}

int main(void) {
    long total = 0;
    handle(SIGALRM, on_tick, 0);
    for (int turn = 0; turn < 20; turn++) {
        tick_every(100);
        for (int round = 0; round < ROUNDS; round++) {
            __asm__ volatile("addss %%xmm1, %%xmm3; mulpd %%xmm1, %%xmm3" ::: "xmm3");
            total += 1 + 2;
            if (!__builtin_cpu_supports("fma")) continue;
            __asm__ volatile("vaddps %%ymm1, %%ymm2, %%ymm3; vfmadd231pd %%ymm1, %%ymm2, %%ymm3" ::: "xmm3");
            total += 8 + 8;
        }
        if (__builtin_cpu_supports("avx512bw")) use_masks(ROUNDS), total += 29 * ROUNDS;
    }
    tick_every(0);
    return executed(total);
}
