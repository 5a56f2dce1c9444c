/* Timer signals land inside the engine's own sequences too. */
#include "common.h"

#include "busy_loop.h"

extern char __executable_start[], etext[];
static volatile long ticks, inside;

static void on_tick(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    char *pc = (char *)PC_IN(context);
    inside += pc >= __executable_start && pc < etext;
    one_flop();
    if (++ticks % 100 == 0) tick_every(0); /* so that a slow machine still gets on */
}

int main(void) {
    long rounds = 0, expected = busy_expected(20000);
    handle(SIGALRM, on_tick, 0);
    for (; ticks < 10000 / SLOWNESS; rounds += 20000) {
        tick_every(30 * SLOWNESS);
        CHECK(busy_loop(20000, 0) == expected);
    }
    tick_every(0);
    CHECK(inside > ticks / 2);
    return executed(rounds * BUSY_FLOPS + ticks);
}
