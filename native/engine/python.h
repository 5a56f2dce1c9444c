/* Turns a thread's Python stack into one number, its context, without tracing and without the GIL.
 *
 * Each frame has a node (nodes.h), with a context for each byte of its bytecode. So the context is
 * the running frame's bytecode pointer plus a bias, which holds until a frame is pushed or popped.
 * CPython counts its recursion depth at each of those, so the translator makes every store that
 * could be to that counter spoil the bias. */
#pragma once
#include "thread.h"

/* NULL unless the process is a CPython whose layout is known. */
extern const Layout *python;
/* An address in the interpreter's code, and the function that frees code objects. */
extern u64 python_evaluator, python_code_destructor;

void python_detect(void);
/* Brings the thread's `root`, `frame`, `position`, `bias` and `depth` up to date. It may fault. */
void python_find_frames(Thread *thread);
/* These need the lock. An address can hold another code object once this one is freed. */
void python_code_freed(u64 code);
void python_forget_codes(void);
