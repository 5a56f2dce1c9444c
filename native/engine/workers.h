/* Charges a thread without Python frames to the Python thread that gave it work.
 *
 * Work is handed over through an atomic instruction or a futex, so a Python thread publishes its
 * context at those. An OpenMP team belongs to one thread, and follows the one that started or last
 * woke it. Other pools are shared, and follow the thread that last published in their library.
 *
 * An asynchronous pool (PoCL's, XLA's) goes on working after the call that queued the work has
 * returned, so it cannot follow a live context. It keeps the context in which a Python thread woke
 * it, until it has fallen asleep or has been waited for, or until a loop keeps adding work. */
#pragma once
#include "thread.h"

typedef struct Pool {
    Thread *publisher, *previous;
    u32 tag; /* each thread's counter that holds its context, once it has published that here */
    bool openmp, asynchronous, has_workers;
    /* For an asynchronous pool: who queued its work, and whether that work may be unfinished. */
    volatile u64 queued_from;
    bool busy;
    bool awaited; /* a wait for that work has begun, so it is over when more is queued */
    struct Caller { u64 context, calls; } callers[64]; /* into its library since then, by hash */
} Pool;

/* Tells the kind of pool from the file name of its library. */
void classify_pool(Pool *pool, const char *name);

/* The thread's context now: that of its own frames, or of the thread that it works for. */
u64 context_of(Thread *thread);
/* Only its outline (nodes.h), which is quicker. */
u64 outline_for(Thread *thread);
/* `pool` is NULL for a hand-over through the kernel. */
void publish(Thread *thread, Pool *pool);
/* The asynchronous pool now works for the context that this thread has published. */
void begin_work(Pool *pool, const Thread *thread);
void adopt_leader(Thread *thread, Thread *starter);
void before_futex(Thread *thread);
void after_futex(Thread *thread);
void workers_restart_in_child(void);
