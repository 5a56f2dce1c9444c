/* Follows the program into new threads, forked children and the programs that it executes. */
#pragma once
#include "thread.h"

/* False if the engine gave up, and the program must make the call natively. */
bool serve_clone(Thread *thread, long *result);
/* Returns only to take a signal that was put back, which would otherwise end with the thread. */
void serve_exit(Thread *thread);
void note_exit(Thread *thread);
/* Adds the engine to the new program's LD_PRELOAD. Its constructor takes it out again. */
void before_exec(Thread *thread);
void after_failed_exec(Thread *thread);
