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

static u64 take_step(Thread *thread, u64 pc, Fragment *fragment) {
    if (!fragment) return end_burst(thread), code_for(thread, pc);
    thread->private->steps[thread->burst_steps++] = (Step){pc, accessed_address(thread, fragment->operand)};
    return (u64)entry_of(fragment);
}

static bool goes_on(const Thread *thread, u64 pc) { return thread->burst_steps < MOST_STEPS && can_translate(pc); }

u64 step_to(Thread *thread, u64 pc) { return take_step(thread, pc, goes_on(thread, pc) ? step_fragment(pc) : NULL); }

u64 step_through(Thread *thread, Exit *exit) {
    u32 known = SHORTCUTS ? LOAD(exit->step) : 0;
    Fragment *fragment = known && !cache.fragments[known].dead ? &cache.fragments[known] : NULL;
    if (!goes_on(thread, exit->value)) fragment = NULL;
    else if (!fragment && (fragment = step_fragment(exit->value))) STORE(exit->step, fragment - cache.fragments);
    return take_step(thread, exit->value, fragment);
}

void end_burst_for_syscall(Thread *thread) {
    end_burst(thread);
    if (!LOAD(thread->stop_coming)) return;
    u64 deadline = nanoseconds() + PATIENCE_NANOSECONDS;
    while (LOAD(thread->stop_coming) && nanoseconds() < deadline) SYS(sched_yield);
    thread->stop_coming = false;
}
