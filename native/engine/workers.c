#include "workers.h"

#include <linux/futex.h>

#include "counts.h"
#include "faults.h"
#include "mappings.h"
#include "python.h"

/* What is known of each futex, by a hash of its address. */
static struct Futex {
    Thread *waker;      /* the Python thread behind the last wake-up */
    u64 worker_address; /* the whole address, if a worker of `pool` sleeps on it */
    Pool *pool;
    Pool *waking_pool; /* the asynchronous pool whose worker made the last wake-up, if any */
} futexes[1024];

static struct Futex *futex_of(const Thread *thread) {
    return &futexes[(mix(syscall_argument(thread, 0)) >> 40) % LENGTH(futexes)];
}

void classify_pool(Pool *pool, const char *name) {
    pool->openmp = starts_with(name, "libgomp") || starts_with(name, "libiomp") ||
                   starts_with(name, "libomp");
    pool->asynchronous = starts_with(name, "libpocl") || starts_with(name, "libjax_common") ||
                         starts_with(name, "xla_extension");
}

static Pool *asynchronous_home(const Thread *thread) {
    return thread->home && thread->home->asynchronous ? thread->home : NULL;
}

/* A thread's home is the library of its start routine, which is the only pointer to a
 * library's code in the descriptor that glibc keeps for it. */
static void find_home(Thread *thread) {
    enum { DESCRIPTOR_WORDS = DESCRIPTOR_SIZE / 8 };
    const u64 *descriptor = thread_descriptor();
    thread->home_known = true;
    lock(), thread->locked = true;
    for (int word = 0; descriptor && word < DESCRIPTOR_WORDS && !thread->home; word++) {
        Mapping *mapping = known_mapping(descriptor[word]);
        if (mapping) thread->home = mapping->pool;
    }
    if (thread->home) thread->home->has_workers = true;
    thread->locked = false, unlock();
}

/* The word that holds the context of a thread without frames. */
static const volatile u64 *worker_context(Thread *thread) {
    if (!thread->leader) return &no_context;
    if (!thread->home_known) find_home(thread);
    Pool *queue = asynchronous_home(thread);
    if (queue && !queue->queued_from) queue->queued_from = thread->leader->published;
    if (queue) return &queue->queued_from;
    Thread *publisher = thread->home && !thread->home->openmp ? thread->home->publisher : NULL;
    return &(publisher ?: thread->leader)->published;
}

/* Gives the new bias. */
static u64 find_context(Thread *thread, bool whole) {
    static const u64 muted = CONTEXT_MUTED;
    if (serves_jvm && thread->origin) /* its Java stack is like one frame */
        return follow_word(thread, &thread->origin), thread->depth = thread->named = 1, 0;
    if (python && !thread->muted && python_find_frames(thread)) return python_follow_frames(thread, whole);
    return follow_word(thread, thread->muted ? &muted : worker_context(thread)), 0;
}

/* Another thread may spoil the bias at any time. */
static u64 follow(Thread *thread, bool whole) {
    u64 bias = LOAD(thread->bias);
    u64 known = whole ? thread->frame : thread->top;
    if (bias == SPOILED_BIAS || (python && running_frame(python, thread->root, read_own_word) != known))
        bias = find_context(thread, whole);
    return *(whole ? thread->position : thread->outline) + bias;
}

static void read_context(Thread *thread, void *context) { *(u64 *)context = follow(thread, true); }
static void read_outline(Thread *thread, void *context) { *(u64 *)context = follow(thread, false); }

static u64 guarded_context(Thread *thread, void (*read)(Thread *, void *)) {
    u64 context = CONTEXT_NONE;
    /* The interpreter frees the frames of daemon threads while they still run. */
    if (has_callers() && !guarded(thread, read, &context)) follow_word(thread, &no_context);
    return context;
}

u64 context_of(Thread *thread) { return guarded_context(thread, read_context); }

u64 outline_for(Thread *thread) { return guarded_context(thread, read_outline); }

static void take_pool(Pool *pool, Thread *thread) {
    Thread *before = pool->publisher;
    if (before == thread) return;
    pool->previous = before, pool->publisher = thread;
    if (!pool->has_workers) return;
    if (before) before->counters[pool->tag] = CONTEXT_INVALID;
    for (u32 index = 0; index < LOAD(thread_count); index++)
        if (threads[index]->home == pool) spoil_context(threads[index]);
}

/* A tag that matches skips the next publication, so none may outlast the published context. */
static void clear_tags(Thread *thread) {
    while (thread->tag_count) thread->counters[thread->tags[--thread->tag_count]] = CONTEXT_INVALID;
}

static void forget_callers(Pool *pool) { memset(pool->callers, 0, sizeof pool->callers); }

void begin_work(Pool *pool, const Thread *thread) {
    pool->queued_from = thread->published, pool->busy = true, pool->awaited = false;
    forget_callers(pool);
}

/* A pool that is awake needs no waking. But a context that comes back again and again, with no wait in
 * between, is in a loop that queues work: it takes over from the line before the loop. */
static void note_caller(Pool *pool, u64 context) {
    enum { CALLS_OF_A_LOOP = 4 };
    struct Caller *caller = &pool->callers[(mix(context) >> 40) % LENGTH(pool->callers)];
    if (caller->context != context) *caller = (struct Caller){context, 0};
    if (++caller->calls < CALLS_OF_A_LOOP) return;
    pool->queued_from = context;
    forget_callers(pool);
    *caller = (struct Caller){context, 1};
}

void publish(Thread *thread, Pool *pool) {
    u64 context = context_of(thread);
    bool changed = has_frames(thread) && thread->published != context;
    if (changed || thread->tag_count == LENGTH(thread->tags)) clear_tags(thread);
    if (changed) thread->published = context;
    if (!pool) return;
    thread->counters[thread->tags[thread->tag_count++] = pool->tag] = context;
    if (!has_frames(thread)) return;
    take_pool(thread->last_pool = pool, thread);
    if (pool->asynchronous && changed) note_caller(pool, context);
}

void adopt_leader(Thread *thread, Thread *starter) {
    Thread *leader = has_frames(starter) || !starter->leader ? starter : starter->leader;
    if (thread->leader != leader) thread->leader = leader, spoil_context(thread);
}

static bool waits(const Thread *thread) {
    u64 operation = syscall_argument(thread, 1) & FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
}

/* glibc waits for a mutex in this way, which says nothing of a queue. */
static bool waits_for_mutex(const Thread *thread) {
    enum { CONTENDED = 2 };
    return (syscall_argument(thread, 1) & FUTEX_CMD_MASK) == FUTEX_WAIT &&
           (u32)syscall_argument(thread, 2) == CONTENDED;
}

static bool all_asleep(const Pool *pool) {
    for (u32 index = 0; index < LOAD(thread_count); index++) {
        const Thread *each = threads[index];
        if (each->tid && each->home == pool && !each->waiting) return false;
    }
    return true;
}

static void before_wake(Thread *thread) {
    struct Futex *futex = futex_of(thread);
    futex->waker = has_frames(thread) ? thread : thread->leader;
    futex->waking_pool = asynchronous_home(thread);
    Pool *pool = futex->worker_address == syscall_argument(thread, 0) ? futex->pool : NULL;
    if (pool && !pool->busy && has_frames(thread)) begin_work(pool, thread);
}

void before_futex(Thread *thread) {
    if (!has_callers()) return;
    publish(thread, NULL);
    if (!waits(thread)) return before_wake(thread);
    /* A thread that has to queue for a shared pool leaves it to the one that is using it. */
    Pool *pool = thread->last_pool;
    Thread *other = pool && pool->publisher == thread ? pool->previous : NULL;
    if (other && !other->waiting && other->last_pool == pool) take_pool(pool, other);
    Pool *queue = asynchronous_home(thread);
    if (queue && waits_for_mutex(thread)) return;
    thread->waiting = true;
    if (!queue) return;
    struct Futex *futex = futex_of(thread);
    futex->worker_address = syscall_argument(thread, 0), futex->pool = queue;
    if (all_asleep(queue)) queue->busy = false;
}

void after_futex(Thread *thread) {
    if (!has_callers() || !waits(thread)) return;
    thread->waiting = false;
    struct Futex *futex = futex_of(thread);
    /* A worker may be slow to fall asleep after its last job, but its caller knows of the end. */
    if (futex->waking_pool && has_frames(thread) && !waits_for_mutex(thread)) {
        futex->waking_pool->busy = false;
        forget_callers(futex->waking_pool);
    }
    Thread *waker = futex->waker;
    if (waker && thread->leader && !has_frames(thread) && has_frames(waker))
        adopt_leader(thread, waker);
}

void workers_restart_in_child(void) {
    memset(futexes, 0, sizeof futexes);
    for (Mapping *each = first_mapping; each; each = each->next)
        if (each->pool) {
            each->pool->publisher = each->pool->previous = NULL;
            each->pool->queued_from = CONTEXT_NONE, each->pool->busy = false;
        }
}
