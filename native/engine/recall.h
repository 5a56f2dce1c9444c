/* Lets translated code find its context again after a Python call or return, without the engine.
 *
 * A probe that misses first runs a short routine of the back end's, which hashes the thread's frames
 * and their bytecode pointers into a signature. If the engine has walked that stack before, the
 * routine puts back what the walk found, and the probe tries again. Otherwise it leaves the
 * signature in the Thread, and enters the engine. So does a signal that interrupts it.
 *
 * The signature also covers what else a context depends on: the thread's label, which is its `seed`;
 * the code objects that have been freed; and whether CPython's state for the thread is still its own.
 * Only x86-64 has the routine. */
#pragma once
#include "thread.h"

/* `context_of` if `whole`, else `outline_for`, for a probe that has missed. */
u64 context_to_recall(Thread *thread, bool whole);
