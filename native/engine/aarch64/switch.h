/* What switch.S and the C files of this folder call of each other. */
#pragma once
#include "thread.h"

#pragma GCC visibility push(hidden)

/* The Z and P registers and FFR, laid out as in a signal's frame. */
static inline int sve_state_size(int vector) { return 32 * vector + 17 * vector / 8; }
void save_sve(void *area);
void load_sve(const void *area);
void save_neon(void *area);

/* No jump can go to native code, or change the signal mask, and leave every register as it must be.
 * A return from a signal can, so the thread then leaves through a frame that the engine makes. */
_Noreturn void leave_through_frame(Thread *thread);
/* Does that if the thread is going to native code. */
void leave_if_native(Thread *thread);
/* Where X29 points as a handler starts. */
u64 frame_record_of(const Context *context);

#pragma GCC visibility pop
