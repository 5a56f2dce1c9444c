#include "bursts.h"

#include "counts.h"
#include "denormals.h"
#include "fragments.h"
#include "resume.h"
#include "workers.h"

#define PATIENCE_NANOSECONDS 1000000000ul /* for a launcher that may have been killed */

/* Bursts are dropped once their stream is full: counting must not end for them. */
static void end_burst(Thread *thread) {
    if (!thread->burst_steps) return;
    denormals_end_probe(thread);
    lock();
    BurstRecord burst = {thread->burst_context, header->streams[STEPS].used / sizeof(Step),
                         thread->burst_steps, thread->met_denormal};
    if (record_if_room(STEPS, thread->private->steps, burst.steps * sizeof(Step)))
        record_if_room(BURSTS, &burst, sizeof burst);
    unlock();
    thread->burst_steps = 0;
}

void begin_burst(Thread *thread) {
    Position position = recover(thread, thread->next);
    denormals_end_probe(thread);
    correct_counts(thread, position);
    thread->cached = (CachedState){0};
    thread->burst_steps = 0, thread->burst_context = context_of(thread);
    denormals_begin_probe(thread, NULL, thread->burst_context);
    thread->next = step_to(thread, position.pc);
    if (!thread->burst_steps) denormals_end_probe(thread);
}

/* The interpreter's instructions say nothing of the program, and may lead to another line. */
static Fragment *step_fragment(u64 pc) {
    u64 key = make_key(pc, MODE_STEP);
    Fragment *fragment = cache_find(key);
    if (fragment) return fragment;
    lock();
    Mapping *mapping = known_mapping(pc);
    if (mapping && !mapping->interpreter) fragment = fragment_for(key, false);
    unlock();
    return fragment;
}

u64 step_to(Thread *thread, u64 pc) {
    bool goes_on = thread->burst_steps < MOST_STEPS && can_translate(pc);
    Fragment *fragment = goes_on ? step_fragment(pc) : NULL;
    if (!fragment) return end_burst(thread), code_for(thread, pc);
    thread->private->steps[thread->burst_steps++] = (Step){pc, accessed_address(thread, pc)};
    return (u64)entry_of(fragment);
}

void end_burst_for_syscall(Thread *thread) {
    end_burst(thread);
    if (!LOAD(thread->stop_coming)) return;
    u64 deadline = nanoseconds() + PATIENCE_NANOSECONDS;
    while (LOAD(thread->stop_coming) && nanoseconds() < deadline) SYS(sched_yield);
    thread->stop_coming = false;
}
