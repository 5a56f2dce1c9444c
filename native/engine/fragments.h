/* Finds or makes the translation of the program's code, and maps a place in it back. */
#pragma once
#include "cache.h"
#include "thread.h"

/* Needs the lock. NULL if there is no code there, or no room. */
Fragment *fragment_for(u64 key, bool warm);

/* A thread that a signal interrupts carries on at the program's pc, never at the address in the
 * cache. So a handler may change the state, jump away or switch stacks. */
typedef struct {
    Fragment *fragment;
    u64 pc;
    State state;
} Position;

/* Turns the thread's registers and flags, as they were at `address`, into the program's. */
Position recover(Thread *thread, u64 address);
/* Leaves counted exactly the instructions before the position. */
void correct_counts(Thread *thread, Position position);
