/* Finds the lines that compute with denormal numbers.
 *
 * The status register's denormal flag is sticky, so now and then the engine clears it on the way into a loop and
 * looks at it at the next counted block outside. The program gets the flag back before any
 * instruction, handler or system call could see it. */
#pragma once
#include "counts.h"

/* Call on each stop at a region's entry. */
void denormals_consider_probe(Thread *thread, Region *region, u64 context);
/* Without a region, the probe sets `met_denormal` and counts nothing. */
void denormals_begin_probe(Thread *thread, Region *region, u64 context);
void denormals_end_probe(Thread *thread);
/* The same, for a thread whose status is in a signal frame. */
void denormals_end_probe_in(Thread *thread, u32 *status);
