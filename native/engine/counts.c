#include "counts.h"

#include <linux/mman.h>

#include "cache.h"
#include "nodes.h"

Region regions[MOST_REGIONS];

static struct {
    u32 block, tag, next;
} counter_table[MOST_COUNTERS];
static u32 counter_count;
static bool harvesting;
static u8 arithmetic_blocks[(1 << BLOCK_BITS) / 8]; /* a bit for each block */

/* Positions in the TOTALS stream, plus one, hashed by key. */
static u32 *total_index;
static u64 index_size;

static u32 *index_entry(u64 key) {
    Total *totals = stream_start(TOTALS);
    for (u64 at = mix(key) >> 32;; at++) {
        u32 *entry = &total_index[at & (index_size - 1)];
        if (!*entry || totals[*entry - 1].key == key) return entry;
    }
}

static void drop_index(void) {
    if (total_index) SYS(munmap, total_index, index_size * sizeof *total_index);
    total_index = NULL, index_size = 0;
}

static bool make_room_in_index(u64 used) {
    if (used * 2 < index_size) return true;
    u64 size = index_size ? index_size * 4 : 1024;
    u32 *larger = reserve(size * sizeof *larger);
    if (!larger) return give_up(GAP_NO_MEMORY), false;
    drop_index();
    total_index = larger, index_size = size;
    const Total *totals = stream_start(TOTALS);
    for (u64 at = 0; at < used; at++) *index_entry(totals[at].key) = at + 1;
    return true;
}

/* NULL if there is no room for it. A key leads to the same total for good, since a count that is
 * taken back must meet the one that was added. */
static Total *total_of(u64 key) {
    u64 used = header->streams[TOTALS].used / sizeof(Total), context = key >> BLOCK_BITS;
    u32 block = key % (1 << BLOCK_BITS);
    if (!make_room_in_index(used)) return NULL;
    if (!has_arithmetic(block)) context = outline_of(context);
    else if (is_half_full(TOTALS) && !*index_entry(key)) context = folded_context(context);
    u32 *entry = index_entry(key = context << BLOCK_BITS | block);
    if (!*entry && record_if_room(TOTALS, &(Total){.key = key}, sizeof(Total))) *entry = used + 1;
    return *entry ? (Total *)stream_start(TOTALS) + *entry - 1 : NULL;
}

static bool add(Thread *thread, u64 key, i64 amount, i64 fresh) {
    Total *total = total_of(key);
    if (!total) return false;
    total->count += amount;
    total->fresh += fresh;
    if (fresh) total->threads |= 1ul << thread->index % 64;
    return true;
}

/* After a failure to move counts, which then stay where they are. */
static bool or_give_up(bool moved) {
    if (!moved && LOAD(running)) give_up_on_records();
    return moved;
}

void add_to_total(Thread *thread, u64 context, u32 block, i64 amount) {
    or_give_up(add(thread, context << BLOCK_BITS | block, amount, amount));
}

/* A harvest reads other threads' counts but may not write them, so it notes what it has seen. */
static bool move_to_total(Thread *thread, u64 key, i64 *count, i64 *harvested) {
    if (!*count) return true;
    i64 seen = harvesting ? *harvested : 0;
    if (!add(thread, key, *count, *count - seen)) return false;
    *count = 0;
    if (seen) *harvested = 0;
    return true;
}

static bool empty_slot(Thread *thread, u64 at) {
    Slot *slot = &thread->slots[at];
    return move_to_total(thread, slot->key, &slot->count, &thread->private->harvested_slots[at]);
}

static u64 counter_key(Thread *thread, u32 at) {
    return (u64)thread->counters[counter_table[at].tag] << BLOCK_BITS | counter_table[at].block;
}

static bool empty_counter(Thread *thread, u32 at) {
    return move_to_total(thread, counter_key(thread, at), &thread->counters[at],
                         &thread->private->harvested_counters[at]);
}

static u64 slot_count(Thread *thread) { return thread->slot_mask / sizeof(Slot) + 1; }

/* A thread starts with one page of slots, and gets more while they keep being evicted.
 * Entries that then lie in the wrong slot stay there, harmlessly, until they are evicted. */
static void grow_slots(Thread *thread) {
    u64 count = slot_count(thread);
    if (++thread->slot_misses < count || count == MOST_SLOTS) return;
    thread->slot_misses = 0;
    if (records_back(thread->slots + count, count * sizeof(Slot)))
        thread->slot_mask = (2 * count - 1) * sizeof(Slot);
}

static u64 slot_of(const Thread *thread, u64 context, u32 block) {
    return ((context * 8 + slot_origin(block)) & thread->slot_mask) / sizeof(Slot);
}

u64 context_counted_in(Thread *thread, u64 context, u32 block) {
    if (!has_arithmetic(block)) context = outline_of(context);
    Slot *expected = &thread->slots[slot_of(thread, context, block)];
    if (expected->key == (context << BLOCK_BITS | block) && expected->count) return context;
    u64 nearest = context, least = UINT64_MAX;
    for (Slot *slot = thread->slots; slot < thread->slots + slot_count(thread); slot++) {
        u64 other = slot->key >> BLOCK_BITS;
        u64 distance = other > context ? other - context : context - other;
        if (slot->count && slot->key % (1 << BLOCK_BITS) == block && distance < least)
            nearest = other, least = distance;
    }
    return nearest;
}

/* Gives the slot to that context and block, unless there is no room for what it holds. */
static bool claim_slot(Thread *thread, u64 at, u64 key) {
    Slot *slot = &thread->slots[at];
    if (slot->key == key) return true;
    if (slot->count) grow_slots(thread);
    if (!or_give_up(empty_slot(thread, at))) return false;
    return slot->key = key, true;
}

void count_in_slot(Thread *thread, u64 context, u32 block, i64 amount) {
    u64 key = context << BLOCK_BITS | block, at = slot_of(thread, context, block);
    Slot *slot = &thread->slots[at];
    if (slot->key != key) lock(), claim_slot(thread, at, key), unlock();
    if (slot->key == key) slot->count += amount;
}

/* A slot is quicker to find than a total, and a region's last context usually comes back. */
static bool move_to_slot(Thread *thread, u64 context, u32 counter) {
    u32 block = counter_table[counter].block;
    u64 at = slot_of(thread, context, block);
    if (!claim_slot(thread, at, context << BLOCK_BITS | block)) return false;
    thread->slots[at].count += thread->counters[counter], thread->counters[counter] = 0;
    i64 *harvested = &thread->private->harvested_counters[counter];
    if (harvesting && *harvested) thread->private->harvested_slots[at] += *harvested, *harvested = 0;
    return true;
}

void enter_region(Thread *thread, Region *region, u64 context) {
    u64 before = thread->counters[region->tag];
    thread->counters[region->tag + UNTIL_RETAG] = ITERATIONS_BEFORE_RETAG;
    if (before == context) return;
    lock();
    u32 at = region->counters;
    while (at && (!thread->counters[at] || move_to_slot(thread, before, at))) at = counter_table[at].next;
    if (!at) thread->counters[region->tag] = context;
    unlock();
}

u32 block_number(BlockRecord block, const u8 *code, size_t size) {
    static Map known;
    u64 *number = map_slot(&known, hash_bytes(hash_bytes(0, &block, sizeof block), code, size));
    if (!number) return give_up(GAP_NO_MEMORY), BLOCK_NONE;
    if (!*number) {
        block.code = record_text(code, size);
        u32 index = block.code.size ? record(BLOCKS, &block, sizeof block) : NOT_RECORDED;
        *number = index == NOT_RECORDED ? BLOCK_NONE : FIRST_BLOCK + index;
    }
    return *number;
}

void note_arithmetic(u32 block) { arithmetic_blocks[block / 8] |= 1 << block % 8; }

bool has_arithmetic(u32 block) { return arithmetic_blocks[block / 8] >> block % 8 & 1; }

static u32 new_counter(u32 block, u32 tag) {
    if (counter_count == MOST_COUNTERS) return 0;
    if (counter_count % (PAGE / sizeof(i64)) == 0)
        for (u32 index = 0; index < thread_count; index++)
            if (!records_back(threads[index]->counters + counter_count, PAGE))
                return give_up_on_records(), 0;
    if (record(COUNTERS, &(CounterRecord){block, tag}, sizeof(CounterRecord)) == NOT_RECORDED)
        return 0;
    counter_table[counter_count].block = block, counter_table[counter_count].tag = tag;
    return counter_count++;
}

u32 add_tag(void) {
    if (!counter_count) new_counter(BLOCK_NONE, 0); /* number 0 means none */
    return new_counter(BLOCK_NONE, 0);
}

u32 add_counter(Region *region, u32 block) {
    u32 at = new_counter(block, region->tag);
    if (at) counter_table[at].next = region->counters, region->counters = at;
    return at;
}

u32 region_at(u64 pc) {
    static Map by_address;
    static u32 region_count = FIRST_REGION - 1;
    u64 *number = map_slot(&by_address, pc / 1024);
    if (!number) return 0;
    if (!*number && region_count + 1 < MOST_REGIONS) {
        u32 tag = add_tag();
        if (tag && add_tag() && add_tag()) regions[*number = ++region_count].tag = tag;
    }
    return *number;
}

bool counts_prepare(Thread *thread) {
    thread->slot_mask = PAGE - sizeof(Slot);
    return records_back(thread->slots, PAGE) &&
           records_back(thread->counters, counter_count * sizeof(i64));
}

bool counts_compact(Thread *thread) {
    for (u64 at = 0; at < slot_count(thread); at++)
        if (!empty_slot(thread, at)) return false;
    return true;
}

void counts_flush(Thread *thread) {
    if (!or_give_up(counts_compact(thread))) return;
    for (u32 at = 0; at < counter_count; at++)
        if (counter_table[at].block && !or_give_up(empty_counter(thread, at))) return;
    memset(thread->counters, 0, counter_count * sizeof(i64)); /* the tags, now that they are used */
}

void counts_restart_in_child(void) {
    drop_index();
    if (!harvesting) return;
    Private *private = threads[0]->private;
    memset(private->harvested_slots, 0, sizeof private->harvested_slots);
    memset(private->harvested_counters, 0, counter_count * sizeof(i64));
}

static void note_progress(Thread *thread, u64 key, i64 count, i64 *harvested) {
    if (count != *harvested && !add(thread, key, 0, count - *harvested)) give_up_on_records();
    *harvested = count;
}

const Total *counts_harvest(void) {
    static Total *harvest;
    if (!harvest && !(harvest = reserve(header->streams[TOTALS].capacity + sizeof(Total))))
        return NULL;
    harvesting = true;
    for (u32 index = 0; index < thread_count; index++) {
        Thread *thread = threads[index];
        if (!thread->in_use) continue;
        for (u64 at = 0; at < slot_count(thread); at++)
            note_progress(thread, thread->slots[at].key, LOAD(thread->slots[at].count),
                          &thread->private->harvested_slots[at]);
        for (u32 at = 0; at < counter_count; at++)
            if (counter_table[at].block)
                note_progress(thread, counter_key(thread, at), LOAD(thread->counters[at]),
                              &thread->private->harvested_counters[at]);
    }
    Total *totals = stream_start(TOTALS), *next = harvest;
    for (u64 at = 0; at < header->streams[TOTALS].used / sizeof(Total); at++) {
        if (!totals[at].fresh) continue;
        *next++ = (Total){totals[at].key, totals[at].fresh, totals[at].threads, 0};
        totals[at].fresh = 0;
        if (!records_folder()) totals[at].threads = 0;
    }
    next->key = 0;
    return harvest;
}
