/* Delivers signals so that handlers run translated and see the program's own state.
 * The kernel builds the frame where the program asked for it; the engine only corrects it. */
#pragma once
#include "thread.h"

enum { FLAG_TRAP = 0x100, FLAG_DIRECTION = 0x400, FLAG_RESUME = 0x10000 };

/* The kernel's siginfo, as far as it is used. A summons carries the thread's system call. */
typedef struct {
    int number, error, code, padding;
    u64 address, value;
    u64 rest[12];
} SignalInfo;
enum { CODE_TO_THREAD = -6, CODE_QUEUED = -1, CODE_TRACE = 2, CODE_NO_ACCESS = 2 };
#define SUMMONS_MARK 0x666c6f70ul

/* The kernel's ucontext. */
typedef struct {
    u64 context_flags, link;
    SignalStack stack;
    u64 registers[REGISTERS], rip, flags, segments, error, trap, old_mask, fault_address;
    struct {
        u8 x87[24];
        u32 mxcsr;
    } *floating;
    u64 reserved[8], mask;
} Context;

void on_signal(int signal, SignalInfo *info, Context *context);
_Noreturn void serve_sigreturn(Thread *thread);
