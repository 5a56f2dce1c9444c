/* Sends a thread on from the engine: to translated code, or to native code if that has stopped. */
#pragma once
#include "cache.h"
#include "thread.h"

/* Where the thread runs the program's code at `pc`: in the cache, or there if it must. */
u64 code_for(Thread *thread, u64 pc);
/* The same, once the fragment has been sought. It is NULL if there is none. */
u64 entry_or_escape(Thread *thread, Fragment *fragment, u64 pc);
bool can_translate(u64 pc);
/* The last step before leaving the engine. */
void prepare_to_leave(Thread *thread);
/* Leaves through a signal's frame, whose pc is the program's. */
_Noreturn void resume_at_pc(Thread *thread, Context *context);
