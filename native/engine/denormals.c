#include "denormals.h"

/* A region is probed about once in this many cycles of its own running time. */
#define CYCLES_BETWEEN_PROBES 1000000
#define LONGEST_COUNTDOWN 4096

void denormals_consider_probe(Thread *thread, Region *region, u64 context) {
    i64 *countdown = &thread->counters[region->tag + UNTIL_PROBE];
    if (--*countdown < 0) denormals_begin_probe(thread, region, context);
}

void denormals_begin_probe(Thread *thread, Region *region, u64 context) {
    if (!DENORMAL_FLAG) return;
    u32 status = read_float_status();
    if (status & DENORMAL_FLAG) write_float_status(status & ~DENORMAL_FLAG);
    thread->probe_owed = status & DENORMAL_FLAG;
    thread->probe_region = region, thread->probe_context = context;
    thread->probe_started = cycle_count();
    thread->probing = true;
    spoil_context(thread);
}

void denormals_end_probe_in(Thread *thread, u32 *status) {
    if (!thread->probing) return;
    thread->probing = false;
    Region *region = thread->probe_region;
    thread->met_denormal = *status & DENORMAL_FLAG;
    *status |= thread->probe_owed;
    if (!region) return;
    u64 runs = CYCLES_BETWEEN_PROBES / (cycle_count() - thread->probe_started + 1);
    thread->counters[region->tag + UNTIL_PROBE] = runs < LONGEST_COUNTDOWN ? runs : LONGEST_COUNTDOWN;
    if (region->computes) {
        count_in_slot(thread, thread->probe_context, BLOCK_DENORMAL_PROBE, 1);
        if (thread->met_denormal)
            count_in_slot(thread, thread->probe_context, BLOCK_DENORMAL_HIT, 1);
    }
}

void denormals_end_probe(Thread *thread) {
    u32 before = read_float_status(), after = before;
    denormals_end_probe_in(thread, &after);
    if (after != before) write_float_status(after);
}
