/* Reads of the program's memory that may fault, such as of a Python frame that is half built or
 * already freed. The engine's handler catches the fault.
 *
 * The kernel kills a thread that faults with the signal blocked. So if the program has blocked it,
 * the first such read unblocks it, and the thread carries on that way. The program's own mask is
 * put back before anything can see it: a handler, a child, or a system call that deals in masks. */
#pragma once
#include "thread.h"

/* Runs `work`, which reads the target's memory. False if that faulted. */
bool guarded(Thread *thread, void (*work)(Thread *, void *), void *argument);
bool copy_guarded(Thread *thread, void *to, const void *from, size_t size);

/* Unblocks faults, as the first guarded read does. */
void faults_allow(Thread *thread);
/* The thread is about to get a new mask. Gives the signals that were unblocked in the old one. */
u64 faults_forget(Thread *thread);
/* Makes the thread leave the engine with the program's own mask. */
void faults_block_again(Thread *thread);
