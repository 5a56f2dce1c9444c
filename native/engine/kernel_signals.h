/* The kernel's numbers and structures for signals, which are the same on every architecture. */
#pragma once
#include "system.h"

enum { SIGNAL_TRAP = 5, SIGNAL_BUS = 7, SIGNAL_KILL = 9, SIGNAL_SEGV = 11, SIGNAL_STOP = 19 };
/* Brings a thread into the engine. glibc reserves it, so no program blocks it or waits for it. */
enum { SIGNAL_TAKEOVER = 33, LAST_SIGNAL = 64 };
enum { HANDLER_DEFAULT, HANDLER_IGNORE };
enum { MASK_BLOCK, MASK_UNBLOCK, MASK_SET };
enum {
    ACTION_SIGINFO = 4,
    ACTION_RESTORER = 0x04000000,
    ACTION_ONSTACK = 0x08000000,
    ACTION_RESTART = 0x10000000,
    ACTION_NODEFER = 0x40000000,
    ACTION_RESETHAND = 0x80000000,
};

#define SIGNAL_BIT(signal) (1ul << ((signal)-1))
#define FAULT_SIGNALS (SIGNAL_BIT(SIGNAL_BUS) | SIGNAL_BIT(SIGNAL_SEGV))
/* All but those that the engine's own instructions can raise, which are fatal when blocked. */
#define HELD_SIGNALS ~(SIGNAL_BIT(SIGNAL_TRAP) | FAULT_SIGNALS)

typedef struct {
    u64 handler, flags, restorer, mask;
} Action;

/* The kernel's siginfo, as far as it is used. A takeover carries the thread's system call. */
typedef struct {
    int number, error, code, padding;
    u64 address, value;
    u64 rest[12];
} SignalInfo;
enum { CODE_TO_THREAD = -6, CODE_QUEUED = -1, CODE_TRACE = 2, CODE_NO_ACCESS = 2 };
#define TAKEOVER_COOKIE 0x666c6f70ul
