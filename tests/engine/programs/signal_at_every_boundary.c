/* The trap flag raises a signal after each instruction. The handler sees each boundary in turn. */
#include "common.h"

#include "busy_loop.h"

static long visits[256], ticks;

static void on_step(int signal, siginfo_t *info, void *context) {
    char *pc = (char *)PC_IN(context);
    CHECK(signal == SIGTRAP && info->si_addr == pc);
    if (pc >= busy_start && pc < busy_end) visits[pc - busy_start]++;
    one_flop(), ticks++;
}

int main(void) {
    enum { ROUNDS = 20, TRAP_FLAG = 0x100, BOUNDARIES_IN_A_ROUND = 24 };
    handle(SIGTRAP, on_step, 0);
    CHECK(busy_loop(ROUNDS, TRAP_FLAG) == busy_expected(ROUNDS));
    int boundaries = 0;
    for (int at = 0; at < 256; at++) boundaries += visits[at] >= ROUNDS - 1;
    CHECK(boundaries == BOUNDARIES_IN_A_ROUND);
    return executed(ROUNDS * BUSY_FLOPS + ticks);
}
