/* The program's signal actions. The kernel is given the engine's handler in their place. */
#pragma once
#include "thread.h"

extern Action process_actions[LAST_SIGNAL + 1];

/* These need the lock. */
void actions_take_over(u64 handler);
void actions_give_back(void);
long action_set(Action *table, int signal, Action action);
/* Resets every handler, as the kernel does for a child that asks for it. */
void actions_clear(Action *table);
/* A program inherits ignored signals, so the kernel must know of them while one is executed. */
void actions_for_exec(Action *table, bool executing);

/* Serves the rt_sigaction call in the thread's registers. */
long serve_sigaction(Thread *thread);
