/* Records every instruction and address of a thread for a moment, as evidence for the diagnosis.
 *
 * The launcher starts a burst: it stops a thread in hot code with ptrace, and sends it to
 * `header->burst_entry`. The thread then runs fragments of one instruction each, which count as any
 * others do but are never linked. flopline/capture/exact/bursts.py has the launcher's side. */
#pragma once
#include "thread.h"

/* Serves EXIT_BURST. `thread->next` is where the launcher found the thread. */
void begin_burst(Thread *thread);
/* Notes the instruction at `pc`, and gives where the thread is to run it. */
u64 step_to(Thread *thread, u64 pc);
/* The same for an EXIT_STEP, which remembers where it leads. */
u64 step_through(Thread *thread, Exit *exit);
/* Call it once `in_gate` is set. A stop would break off the system call, so this waits for it. */
void end_burst_for_syscall(Thread *thread);
