/* Tells XLA's pool (workers.h) when a Python thread queues a computation, and when it waits for one.
 * Futexes alone miss both whenever a worker is still awake, or has finished before the wait. */
#pragma once
#include "mappings.h"
#include "thread.h"

/* These need the lock. */
void find_jax(const Mapping *library, const char *path);
bool is_jax_function(u64 pc);

void visit_jax(Thread *thread, u64 pc);
