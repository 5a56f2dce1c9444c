/* What switch.S knows of struct Thread. machine.c checks these. */
#pragma once

#define THREAD_SPILLS 0
#define THREAD_REGISTERS 0x80
#define THREAD_FLAGS 0x180
#define THREAD_SELF 0x188
#define THREAD_STACK_TOP 0x190
#define THREAD_NEXT 0x198
#define THREAD_HELD 0x1a0
#define THREAD_EXIT 0x1b0

#define INFO_SIZE 128 /* it lies just below the context, at the start of a signal's frame */

#ifdef __ASSEMBLER__ /* as in thread.h */
#define EXIT_SYSCALL_DONE 2
#define EXIT_RETURN 3
#endif
