/* Gives threads their state, and takes it back. All of this needs the lock. */
#pragma once
#include "thread.h"

Thread *thread_create(void);
void thread_retire(Thread *thread);
/* Makes `thread` the only one, in a new area at the same address. `saved` is its first page. */
void threads_restart_in_child(Thread *thread, const void *saved);
