/* Turns a thread's Python stack into one number, its context, without tracing and without the GIL.
 *
 * Each frame has a node (nodes.h), with a context for each byte of its bytecode. So the context is
 * the running frame's bytecode pointer plus a bias, which holds until a frame is pushed or popped.
 * CPython counts its recursion depth at each of those, so the translator makes every store that
 * could be to that counter spoil the bias. Without the GIL, so does a frame's move to its thread's
 * own copy of the bytecode. */
#pragma once
#include "thread.h"

/* NULL unless the process is a CPython whose layout is known. */
extern const Layout *python;
/* An address in the interpreter's code, and the function that frees code objects. */
extern u64 python_evaluator, python_code_destructor;
/* It changes whenever an address may come to hold another code object. */
extern u64 python_code_epoch;

/* Whether there are any contexts. */
static inline bool has_callers(void) { return python || serves_jvm; }

void python_detect(void);
/* Brings the thread's levels up to date, and says whether it has any. It may fault. */
bool python_find_frames(Thread *thread);
/* Then sets what translated code reads, and gives the bias. Library frames get their nodes only
 * when the `whole` context is wanted, since its outline needs none. It may fault. */
u64 python_follow_frames(Thread *thread, bool whole);
/* These need the lock. An address can hold another code object once this one is freed. */
void python_code_freed(u64 code);
void python_forget_codes(void);
