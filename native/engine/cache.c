#include "cache.h"

#include <linux/mman.h>

#define PC_CHAINS (1 << 18)
/* Pads that ran once would make the chains long, so the table starts afresh now and then. */
#define PADS_BETWEEN_RESETS 8192
#define NANOSECONDS_BETWEEN_SORTINGS 50000000

Cache cache;
static u32 by_pc[PC_CHAINS], first_in_bucket[BUCKETS], pads;
static u64 shared_buckets[BUCKETS / 64]; /* a bit for each that may have a chain */

static void reset_bucket(u32 bucket) {
    STORE(cache.lookup[bucket], cache.lookup_miss);
    first_in_bucket[bucket] = 0;
}

static void reset_lookup(void) {
    for (u32 bucket = 0; bucket < BUCKETS; bucket++)
        if (cache.lookup[bucket] != cache.lookup_miss) reset_bucket(bucket);
}

void cache_sort_chains(void) {
    static u64 sorted_at, pads_then;
    if (pads == pads_then || nanoseconds() < sorted_at + NANOSECONDS_BETWEEN_SORTINGS) return;
    sorted_at = nanoseconds(), pads_then = pads;
    for (u32 word = 0; word < LENGTH(shared_buckets); word++)
        for (u64 *bits = &shared_buckets[word]; *bits; *bits &= *bits - 1)
            reset_bucket(64 * word + __builtin_ctzl(*bits));
}

/* Translated code is fastest within 2 GB of the data that it names. Libraries are mapped downwards
 * from the C library, so the cache leaves room for them above itself, and reaches on below. */
static u64 place_for_cache(void) {
    extern u8 getpid[] __attribute__((weak, visibility("default")));
    const u64 distance = 1920 * MEGABYTE;
    return (u64)getpid > 4 * distance ? ((u64)getpid - distance) & -(2 * MEGABYTE) : 0;
}

bool cache_open(unsigned shrink) {
    u64 hot = 384 * MEGABYTE >> shrink, cold = hot / 8 * 5, literals = hot / 16;
    long start = SYS(mmap, place_for_cache(), hot + cold + literals, PROT_READ | PROT_WRITE | PROT_EXEC,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cache.most_fragments = hot / 128, cache.most_points = hot / 16;
    cache.fragments = reserve(cache.most_fragments * sizeof(Fragment));
    cache.points = reserve(cache.most_points * sizeof(RecoveryPoint));
    if (FAILED(start) || !cache.fragments || !cache.points) return false;

    cache.start = cache.hot = (u8 *)start;
    cache.hot_end = cache.cold = cache.hot + hot;
    cache.cold_end = cache.cold + cold;
    cache.literals = (u64 *)cache.cold_end, cache.end = (u64 *)(cache.cold_end + literals);
    cache.fragment_count = 1; /* number 0 means none */
    if (!prepare_cache()) return false;
    reset_lookup();
    return true;
}

bool cache_has_room(void) {
    return cache.hot + LARGEST_FRAGMENT < cache.hot_end &&
           cache.cold + LARGEST_FRAGMENT < cache.cold_end && cache.literals + 16 < cache.end &&
           cache.fragment_count + 1 < cache.most_fragments &&
           cache.point_count + MOST_POINTS < cache.most_points;
}

/* Neighbouring code shares cache lines of this table. */
static u32 *chain_of(u64 key) {
    u64 pc = key_pc(key);
    return &by_pc[((mix(pc >> 8) >> 40) + (pc & 255) / 4) % PC_CHAINS];
}

void cache_prefetch(u64 pc) { __builtin_prefetch(chain_of(pc)); }

Fragment *cache_find(u64 key) {
    /* A direct branch can use most fragments that have a landing pad, by jumping past it. */
    u64 other = key_mode(key) == MODE_DIRECT ? make_key(key, MODE_INDIRECT) : key;
    for (u32 at = LOAD(*chain_of(key)); at; at = cache.fragments[at].next_by_pc) {
        Fragment *each = &cache.fragments[at];
        if ((each->key == key || (each->key == other && !each->needs_pad)) && !each->dead) return each;
    }
    return NULL;
}

u64 *cache_version(u64 key, u64 span, const Mapping *mapping, bool verifies) {
    static Map versions;
    u64 where[] = {key, mapping->number, verifies};
    u64 seed = hash_bytes(0, where, sizeof where);
    return map_slot(&versions, hash_bytes(seed, (void *)key_pc(key), span));
}

void cache_revive(Fragment *fragment, Mapping *mapping) {
    u32 number = fragment - cache.fragments;
    if (!fragment->listed) fragment->next_in_mapping = mapping->fragments, mapping->fragments = number;
    fragment->listed = true, fragment->dead = false;
    fragment->next_by_pc = *chain_of(fragment->key);
    STORE(*chain_of(fragment->key), number);
}

void cache_add(Fragment *fragment, Mapping *mapping) {
    if (key_mode(fragment->key) == MODE_INDIRECT && ++pads % PADS_BETWEEN_RESETS == 0)
        reset_lookup();
    fragment->points_end = cache.point_count;
    STORE(cache.fragment_count, cache.fragment_count + 1);
    cache_revive(fragment, mapping);
}

void cache_link(Exit *exit, Fragment *target) {
    if (NO_LINKING || exit->linked || target->dead) return;
    exit->linked = true;
    /* Code is translated in the order that it first runs, so the target often comes next. */
    u8 *site = cache.start + exit->site;
    if (exit->removable && site == entry_of(target) && remove_jump(site)) return;
    exit->next_incoming = target->incoming, target->incoming = cache_offset(exit);
    patch_branch(site, entry_of(target));
}

/* Pads with the same low bits form a chain: each passes a wrong target on to the next.
 * The first to come stays first, and after a reset that tends to be the hottest. */
void cache_add_to_lookup(Fragment *fragment) {
    u32 bucket = key_pc(fragment->key) % BUCKETS, number = fragment - cache.fragments;
    Fragment *last = NULL;
    for (u32 at = first_in_bucket[bucket]; at; at = last->next_in_bucket)
        if ((last = &cache.fragments[at]) == fragment) return;
    if (NO_LINKING || fragment->dead) return;
    if (fragment->next_in_bucket) patch_branch(pad_miss(fragment), cache.lookup_miss);
    fragment->next_in_bucket = 0;
    if (last) {
        last->next_in_bucket = number, shared_buckets[bucket / 64] |= 1ul << bucket % 64;
        patch_branch(pad_miss(last), pad_entry(fragment));
    } else {
        first_in_bucket[bucket] = number;
        STORE(cache.lookup[bucket], pad_entry(fragment));
    }
}

static void remove_from_chain(Fragment *fragment) {
    u32 *link = chain_of(fragment->key);
    while (&cache.fragments[*link] != fragment) link = &cache.fragments[*link].next_by_pc;
    STORE(*link, fragment->next_by_pc);
}

/* The code stays, since a thread may be inside it. It only becomes unreachable. */
void cache_drop(Fragment *fragment) {
    if (fragment->dead) return;
    fragment->dead = true;
    remove_from_chain(fragment);
    if (key_mode(fragment->key) == MODE_INDIRECT) reset_bucket(key_pc(fragment->key) % BUCKETS);
    while (fragment->incoming) {
        Exit *exit = (Exit *)(cache.start + fragment->incoming);
        patch_branch(cache.start + exit->site, exit->stub);
        exit->linked = false;
        fragment->incoming = exit->next_incoming;
    }
}

void cache_drop_all(Mapping *mapping) {
    for (u32 at = mapping->fragments; at; at = cache.fragments[at].next_in_mapping) {
        Fragment *each = &cache.fragments[at];
        cache_drop(each);
        each->listed = false;
    }
}

void cache_drop_range(Mapping *mapping, u64 start, u64 size) {
    for (u32 at = mapping->fragments; at; at = cache.fragments[at].next_in_mapping) {
        Fragment *each = &cache.fragments[at];
        if (key_pc(each->key) < start + size && start < key_pc(each->key) + each->span)
            cache_drop(each);
    }
}

Fragment *cache_fragment_at(u64 address) {
    u32 offset = cache_offset((void *)address), low = 1, high = LOAD(cache.fragment_count);
    while (high - low > 1) {
        u32 middle = (low + high) / 2;
        if (cache.fragments[middle].start <= offset) low = middle;
        else high = middle;
    }
    return &cache.fragments[low];
}
