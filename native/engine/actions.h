/* The program's signal actions. The kernel is given the engine's handler in their place. */
#pragma once
#include "thread.h"

enum { SIGNAL_TRAP = 5, SIGNAL_BUS = 7, SIGNAL_KILL = 9, SIGNAL_SEGV = 11, SIGNAL_STOP = 19 };
/* The signal that summons a thread. glibc reserves it, so no program blocks it or waits for it. */
enum { SIGNAL_SUMMONS = 33, LAST_SIGNAL = 64 };
enum { HANDLER_DEFAULT, HANDLER_IGNORE };
enum { MASK_BLOCK, MASK_UNBLOCK, MASK_SET };
enum {
    ACTION_SIGINFO = 4,
    ACTION_RESTORER = 0x04000000,
    ACTION_ONSTACK = 0x08000000,
    ACTION_RESTART = 0x10000000,
    ACTION_NODEFER = 0x40000000,
    ACTION_RESETHAND = 0x80000000,
};

#define SIGNAL_BIT(signal) (1ul << ((signal)-1))
#define FAULT_SIGNALS (SIGNAL_BIT(SIGNAL_BUS) | SIGNAL_BIT(SIGNAL_SEGV))
/* All but those that the engine's own instructions can raise, which are fatal when blocked. */
#define HELD_SIGNALS ~(SIGNAL_BIT(SIGNAL_TRAP) | FAULT_SIGNALS)

extern Action process_actions[LAST_SIGNAL + 1];

/* These need the lock. */
void actions_take_over(void);
void actions_give_back(void);
long action_set(Action *table, int signal, Action action);
/* Resets every handler, as the kernel does for a child that asks for it. */
void actions_clear(Action *table);
/* A program inherits ignored signals, so the kernel must know of them while one is executed. */
void actions_for_exec(Action *table, bool executing);

/* Serves the rt_sigaction call in the thread's registers. */
long serve_sigaction(Thread *thread);
/* Blocks signals until the thread leaves the engine. */
void hold_signals(Thread *thread);
/* These give the mask from before. */
u64 set_signal_mask(u64 mask);
u64 block_signals(u64 signals);
