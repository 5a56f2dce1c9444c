/* Each program checks one awkward behaviour, and prints the FLOPs that it knows it executed. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
    do if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1); while (0)

/* An emulator is slow, and does this many times less of what only repeats. */
#ifndef SLOWNESS
#define SLOWNESS 1
#endif

#ifdef __x86_64__
#define ONE_FLOP "\xf2\x0f\x58\xff"
#define PC_IN(context) (((ucontext_t *)(context))->uc_mcontext.gregs[REG_RIP])
static inline void one_flop(void) { __asm__ volatile("addsd %%xmm7, %%xmm7" ::: "xmm7"); }
#else
#define ONE_FLOP "\xe7\x28\x67\x1e"
#define PC_IN(context) (((ucontext_t *)(context))->uc_mcontext.pc)
static inline void one_flop(void) { __asm__ volatile("fadd d7, d7, d7" ::: "v7"); }
#endif

static inline void flops(long count) {
    while (count--) one_flop();
}

static inline int executed(long count) { return printf("%ld\n", count), 0; }

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_sigaction = handler, action.sa_flags = SA_SIGINFO | flags;
    CHECK(!sigaction(signal, &action, NULL));
}

static inline void tick_every(int microseconds) {
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    setitimer(ITIMER_REAL, &timer, NULL);
}
