/* What switch.S knows of struct Thread, which lies at the GS base. machine.c checks these. */
#pragma once

#define THREAD_REGISTERS 0x80
#define THREAD_FLAGS 0x100
#define THREAD_SELF 0x108
#define THREAD_STACK_TOP 0x110
#define THREAD_NEXT 0x118
#define THREAD_HELD 0x120
#define THREAD_MASK 0x128
#define THREAD_EXIT 0x130

#ifdef __ASSEMBLER__ /* as in thread.h */
#define EXIT_SYSCALL_DONE 2
#define EXIT_RETURN 3
#endif
