/* Handlers nest on an alternate stack, and one recovers from a stack overflow, twice in a row with
 * no system call between. Signals there keep the registers, and one that does not fit is fatal. */
#include "common.h"

#include "busy_loop.h"

#include <setjmp.h>
#include <sys/resource.h>

static char stack[1 << 17];
static sigjmp_buf top;
static volatile long ticks;

static void check_on_stack(void) {
    stack_t now;
    CHECK((char *)&now > stack && (char *)&now < stack + sizeof stack);
    CHECK(!sigaltstack(NULL, &now) && now.ss_flags == SS_ONSTACK && now.ss_sp == stack);
}

static void on_tick(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
    check_on_stack(), ticks++;
}

static void on_overflow(int signal, siginfo_t *info, void *context) {
    (void)context;
    tick_every(200 * SLOWNESS);
    for (long until = ticks + 200 / SLOWNESS; ticks < until;) check_on_stack();
    tick_every(0);
    CHECK(signal == SIGSEGV && info->si_signo == SIGSEGV);
    one_flop();
    siglongjmp(top, 1);
}

static volatile int for_ever = 1;

__attribute__((noinline)) static int overflow(volatile char *outer) {
    volatile char space[4096];
    space[0] = *outer;
    return for_ever ? overflow(space) + space[0] : 0;
}

static void on_tick_in_loop(int signal, siginfo_t *info, void *context) {
    on_tick(signal, info, context);
    CHECK(((ucontext_t *)context)->uc_stack.ss_sp == stack && info->si_signo == SIGALRM);
    if (ticks % 100 == 0) tick_every(0); /* so that a slow machine still gets on */
}

#ifdef __x86_64__
#define KEEP_IN_VECTOR(value) __asm__ volatile("movq %0, %%xmm8" : : "r"(value) : "xmm8")
#define TAKE_FROM_VECTOR(value) __asm__ volatile("movq %%xmm8, %0" : "=r"(value))
#else
#define KEEP_IN_VECTOR(value) __asm__ volatile("fmov d20, %0" : : "r"(value) : "v20")
#define TAKE_FROM_VECTOR(value) __asm__ volatile("fmov %0, d20" : "=r"(value))
#endif

static long loop_under_ticks(void) {
    long rounds = 0, expected = busy_expected(20000), kept;
    for (ticks = 0; ticks < 2000 / SLOWNESS; rounds += 20000) {
        tick_every(50 * SLOWNESS);
        KEEP_IN_VECTOR(rounds + 1);
        CHECK(busy_loop(20000, 0) == expected);
        TAKE_FROM_VECTOR(kept);
        CHECK(kept == rounds + 1);
    }
    tick_every(0);
    return rounds * BUSY_FLOPS;
}

static void fill_stack_and_nest(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    pid_t self = getpid();
    kill(self, 0); /* the first call runs the dynamic linker, which needs room */
    volatile char filler[(char *)context - stack - 512];
    filler[0] = SIGALRM;
    kill(self, filler[0]);
    _exit(filler[0]);
}

static void check_full_stack(void) {
    int status;
    handle(SIGUSR1, fill_stack_and_nest, SA_ONSTACK), signal(SIGSEGV, SIG_DFL);
    if (!fork()) raise(SIGUSR1);
    CHECK(wait(&status) > 0 && WTERMSIG(status) == SIGSEGV);
}

int main(void) {
    setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 21, 1 << 21});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    handle(SIGALRM, on_tick, SA_ONSTACK), handle(SIGSEGV, on_overflow, SA_ONSTACK);
    volatile int overflows = 0;
    sigsetjmp(top, 1);
    if (overflows++ < 2) overflow(stack);
    handle(SIGALRM, on_tick_in_loop, SA_ONSTACK);
    long in_loop = loop_under_ticks();
    check_full_stack();
    return executed(2 + in_loop);
}
