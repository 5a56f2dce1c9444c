/* Loops of one block are counted several iterations at a time. They end after any number of them,
 * with the flags live or not, and timer signals stop them anywhere. */
#include "common.h"

long with_compare(long trips), with_carry(long trips);
#ifdef __x86_64__
__asm__("with_compare: xor %eax, %eax\n"
        "1: addsd %xmm7, %xmm7; add $1, %rax; mulsd %xmm7, %xmm7; cmp %rdi, %rax; jb 1b\n"
        "test %rax, %rax; ret\n"
        "with_carry: mov $-1, %r11; mov %rdi, %rax; stc\n"
        "1: addsd %xmm7, %xmm7; dec %rdi; jnz 1b\n"
        "adc %r11, %rax; ret\n");
#else
__asm__("with_compare: mov x18, x0; mov x0, 0\n"
        "1: fadd d7, d7, d7; add x0, x0, 1; fmul d7, d7, d7; cmp x0, x18; b.lo 1b; ret\n"
        "with_carry: mov x17, -1; mov x16, x0; cmp x0, 0\n"
        "1: fadd d7, d7, d7; sub x16, x16, 1; cbnz x16, 1b\n"
        "adc x0, x0, x17; ret\n");
#endif

static volatile long ticks;

static void on_tick(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
    if (++ticks % 100 == 0) tick_every(0); /* so that a slow machine still gets on */
}

int main(void) {
    long total = 0;
    handle(SIGALRM, on_tick, 0);
    while (ticks < 5000 / SLOWNESS) {
        tick_every(30 * SLOWNESS);
        for (long round = 0; round < 20000; round++) {
            long trips = round % 23 + 1;
            CHECK(with_compare(trips) == trips && with_carry(trips) == trips);
            total += 3 * trips;
        }
    }
    tick_every(0);
    return executed(total);
}
