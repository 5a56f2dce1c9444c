/* The program's system calls. Most go through the gate unchanged. */
#pragma once
#include "thread.h"

void begin_syscall(Thread *thread, u64 pc);
/* The call in the gate has returned. Gives the pc that follows it. */
u64 end_syscall(Thread *thread);
/* The call in the gate was not made, or is to be restarted. */
void abandon_syscall(Thread *thread);
/* The signal mask that the call had in force, for those that bring their own. */
u64 mask_during_syscall(Thread *thread, u64 usual);
