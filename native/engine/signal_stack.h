/* The program's alternate signal stack.
 *
 * The kernel takes that stack for free whenever the stack pointer is elsewhere, as it is inside the
 * engine, and would put the next frame on top of a running handler. So once a frame has landed
 * there, the kernel is given a stand-in, and the engine moves each frame to its rightful place. */
#pragma once
#include "thread.h"

/* Gives a frame that has just arrived as the program is to see it, or NULL if it does not fit.
 * The thread's registers must be the program's. Call it before anything that can fault. */
Context *place_frame(Thread *thread, Context *context);
/* Keeps the stand-in in force when the kernel returns from this frame. */
void keep_stand_in(Thread *thread, Context *context);
/* Gives the kernel the program's own stack again. */
void end_stand_in(Thread *thread);
/* Serves sigaltstack in a handler on that stack. Elsewhere gives false: the kernel can serve it. */
bool serve_sigaltstack(Thread *thread, long *result);
