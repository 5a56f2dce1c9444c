#include "fragments.h"

#include "blocks.h"
#include "discovery.h"
#include "generated.h"
#include "jvm.h"
#include "protection.h"
#include "translate.h"
#include "workers.h"

Fragment *fragment_for(u64 key, bool warm) {
    Fragment *fragment = cache_find(key);
    if (fragment) return fragment;
    u64 pc = key_pc(key);
    Mapping *mapping = stays_native(pc) ? NULL : mapping_at(pc);
    u64 span = mapping ? decode_fragment(key, mapping) : 0;
    if (!span) return NULL;

    bool verifies = mapping->writable && (pc + span > mapping->end || !is_protected(pc, span));
    u64 *version = mapping->generated ? cache_version(key, span, mapping, verifies) : NULL;
    if (version && *version) {
        cache_revive(fragment = &cache.fragments[*version], mapping);
        return fragment;
    }
    if (!cache_has_room()) return give_up(GAP_CACHE_FULL), NULL;
    if (version) *version = cache.fragment_count, record_new_objects();
    fragment = &cache.fragments[cache.fragment_count];
    *fragment = (Fragment){.key = key, .span = span, .mapping = mapping->number, .warm = warm,
                           .verifies = verifies};
    emit_fragment(fragment, mapping);
    record(PLACES, &(PlaceRecord){pc, fragment->start, mapping->number}, sizeof(PlaceRecord));
    cache_add(fragment, mapping);
    return fragment;
}

Position recover(Thread *thread, u64 address) {
    Fragment *fragment = cache_fragment_at(address);
    u32 offset = cache_offset((void *)address) - fragment->start;
    const RecoveryPoint *point = &cache.points[fragment[-1].points_end];
    while (point + 1 < &cache.points[fragment->points_end] && point[1].offset <= offset) point++;
    return (Position){fragment, restore_state(thread, fragment, point, offset), point->state};
}

/* A count is taken back from a context that had it, and what follows goes there too. */
static void apply_corrections(Thread *thread, Position at, u64 context) {
    Corrections all;
    all.count = 0;
    correct_block(thread, at.fragment, at.pc, at.state, &all);
    for (const struct Correction *each = all.list; each < all.list + all.count; each++) {
        if (each->amount < 0 && !key_region(at.fragment->key))
            context = context_counted_in(thread, context, each->block);
        add_to_total(thread, context, each->block, each->amount);
    }
}

void correct_counts(Thread *thread, Position at) {
    if (at.state & PC_IN_REGISTER || !at.fragment->counts) return;
    u32 region = key_region(at.fragment->key);
    u64 context = region ? (u64)thread->counters[regions[region].tag] : context_of(thread);
    lock();
    /* A dead fragment's code may be unmapped. */
    if (!at.fragment->dead) apply_corrections(thread, at, context);
    unlock();
}
