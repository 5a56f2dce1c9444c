/* Brings the threads that already run into the engine, and lets them go again, by a signal.
 * That signal only says: be translated if the engine is running, and native if it is not. */
#pragma once
#include "thread.h"

/* Returns once every other thread has joined. Call without the lock. */
void take_over_threads(Thread *caller);
void release_threads(void);
/* Makes a Thread for the calling thread, which has none. */
Thread *adopt_this_thread(void);
/* Rewinds a system call that failed with EINTR because of the signal. Returns the new pc. */
u64 undo_interruption(Thread *thread, u64 pc, const SignalInfo *info);
