/* Lets hot code in writable memory run without being compared on every entry.
 *
 * A just-in-time compiler may leave its code writable for good. Once such code is hot and its page
 * has stopped changing, the engine takes the write permission away and trusts its translations.
 * It gives the permission back, and drops those translations, when the program writes to the page
 * or names it in a system call. Neither ever fails because of the engine. */
#pragma once
#include "mappings.h"
#include "thread.h"

/* A thread tries to protect a page each time that it has compared this many bytes. */
#define BYTES_BETWEEN_PROTECTIONS (1 << 20)

/* Compilers put such short code on stacks, which must not be write-protected. */
#define LONGEST_TRAMPOLINE 32

/* While this is true, every thread must be able to take a fault: see faults.h. */
extern bool protecting;

/* These need the lock. */
bool is_protected(u64 start, u64 size);
void protect_if_settled(Mapping *mapping, u64 start, u64 size);
void unprotect(u64 start, u64 size);
void stop_protecting(void);

/* These take the lock themselves. `thread` is NULL for one that the engine has not met. */
bool protection_explains_fault(Thread *thread, u64 address);
void unprotect_for_syscall(const Thread *thread);
