/* The code cache: translated fragments, the links between them, and the table that indirect
 * branches jump through. Changing it needs the lock; looking things up does not. */
#pragma once
#include "mappings.h"

/* A fragment's key is its address and how it is entered. Each region has two modes more. */
enum { MODE_DIRECT, MODE_INDIRECT, MODE_QUIET, FIRST_REGION = 2 };
#define MODE_STEP ((1u << (64 - PC_BITS)) - 1) /* see bursts.h */
static inline u32 entry_mode(u32 region) { return 2 * region; }
static inline u32 loop_mode(u32 region) { return 2 * region + 1; }
static inline u64 make_key(u64 pc, u32 mode) { return pc | (u64)mode << PC_BITS; }
static inline u64 key_pc(u64 key) { return key & ((1ul << PC_BITS) - 1); }
static inline u32 key_mode(u64 key) { return key >> PC_BITS; }
static inline u32 key_region(u64 key) {
    return key_mode(key) == MODE_STEP || key_mode(key) == MODE_QUIET ? 0 : key_mode(key) / 2;
}

/* How the machine's state differs from the program's, from one point in a fragment to the next. */
enum RecoveryState {
    IN_COPY = 1 << 0,        /* the program's own instructions, so its pc advances with the CPU's */
    PC_IN_REGISTER = 1 << 1, /* in BRANCH_TARGET */
    BLOCK_COUNTED = 1 << 2,
    WEIGHED = 1 << 3, /* the instruction's elements or lanes are counted, but it has not ended */
    READS_FRAMES = 1 << 4,
    BETWEEN_BLOCKS = 1 << 5, /* the pc is a branch's target, wherever in the fragment that is */
    ROUNDS_SHIFT = 11, /* two bits: the iterations of a loop that have run and are not yet counted */
    FIRST_MACHINE_STATE = 1 << 6, /* this and the other higher bits are the back end's */
};

struct RecoveryPoint {
    u16 offset;
    int16_t pc; /* from the fragment's */
    State state;
};

static inline int rounds_in(State state) { return state >> ROUNDS_SHIFT & 3; }

/* Straight code up to a jump, call or return. Conditional branches leave it from the side. */
struct Fragment {
    u64 key;
    u32 start;     /* in the cache */
    u32 points_end; /* they start where those of the fragment before end */
    u32 mapping;
    u32 next_by_pc, next_in_mapping; /* fragments' numbers; 0 ends a list */
    union {
        u32 next_in_bucket;
        Operand operand; /* of a burst's step */
    };
    u32 incoming; /* the first exit that is linked to it */
    u16 span;     /* of the program's bytes */
    u8 entry;     /* past the landing pad, if it has one */
    bool dead : 1, listed : 1;
    bool verifies : 1; /* it compares its bytes with the program's on entry */
    bool counts : 1; /* it has a counted block */
    /* CPython moves its own pointers and names with vector instructions at every step. So only
     * arithmetic and short loops count in its code, and in a call that it makes to the C library, which runs
     * in MODE_QUIET until it reaches a loop. */
    bool quiet : 1;
    bool needs_pad : 1; /* it relies on the spills of the lookup that led to it */
    bool warm : 1;   /* it counts, or was first reached from code that does */
};

enum ExitKind {
    EXIT_LINK,
    EXIT_BIND,
    EXIT_STEP,
    EXIT_STEP_INDIRECT,
    EXIT_SYSCALL,
    EXIT_COUNT,
    EXIT_WEIGH,
    EXIT_REGION,
    EXIT_HAND_OVER,
    EXIT_FLOAT_STATUS,
    EXIT_MACHINE,
    EXIT_CODE_FREED,
    EXIT_LAUNCH,
    EXIT_NUMBA,
    EXIT_TORCH,
    EXIT_JAX,
    EXIT_KERNEL,
    EXIT_CHANGED,
    EXIT_HOT_CODE,
    EXIT_REQUEST,
    EXIT_REFUSAL,
};

#define NOT_BOUND 1 /* no function starts there */

/* A way from a fragment into the engine. It lies in the cold part of the cache. */
struct Exit {
    u8 stub[EXIT_STUB_SIZE];
    u8 kind;
    bool backward : 1, warm : 1, linked : 1;
    bool removable : 1; /* a jump that will never have to be unlinked */
    u8 visits;
    u32 site; /* the end of the branch to link, or where to resume */
    union {
        u32 next_incoming;
        u32 expected; /* EXIT_BIND: where the target that the call expects is kept */
        u32 gap;      /* EXIT_REFUSAL */
        u32 step;     /* EXIT_STEP: the number of the fragment that it last led to */
        u32 retry;    /* EXIT_COUNT and EXIT_WEIGH: where the probe starts over; see recall.h */
    };
    u64 value;
} __attribute__((packed, aligned(4)));

typedef struct {
    u8 *start, *hot, *hot_end;  /* fragments */
    u8 *cold, *cold_end;        /* exits */
    u64 *literals, *end;        /* return addresses, apart from code so as to share no cache line */
    u8 *enter, *lookup_miss, *burst_entry; /* shared stubs */
    u8 *recaller, *recaller_end; /* the routine of recall.h, among them; NULL if there is none */
    u8 **lookup;                /* by a target's low bits */
    Fragment *fragments;
    RecoveryPoint *points;
    u32 fragment_count, point_count, most_fragments, most_points;
} Cache;
extern Cache cache;

#define BUCKETS 65536
#define LARGEST_FRAGMENT 65536
#define MOST_POINTS 2048

bool cache_open(unsigned shrink);
bool cache_has_room(void);
Fragment *cache_find(u64 key);
/* Makes a later `cache_find` at that address quicker. */
void cache_prefetch(u64 pc);
/* Where generated code keeps the number of the fragment for the bytes that it has now, so that code
 * which changes back and forth is translated once. NULL if memory ran out. */
u64 *cache_version(u64 key, u64 span, const Mapping *mapping, bool verifies);
/* Lets a dead fragment be found again; `cache_add` ends with the same step. */
void cache_revive(Fragment *fragment, Mapping *mapping);
/* Makes the fragment being built, which is the one past the last, visible. */
void cache_add(Fragment *fragment, Mapping *mapping);
void cache_link(Exit *exit, Fragment *target);
void cache_add_to_lookup(Fragment *fragment);
/* Empties the buckets that pads share, so that those now in use come first. Call it now and then. */
void cache_sort_chains(void);
void cache_drop(Fragment *fragment);
void cache_drop_all(Mapping *mapping);
void cache_drop_range(Mapping *mapping, u64 start, u64 size);
Fragment *cache_fragment_at(u64 address);

static inline u8 *entry_of(const Fragment *f) { return cache.start + f->start + f->entry; }
static inline u32 cache_offset(const void *at) { return (const u8 *)at - cache.start; }
static inline bool in_fragments(u64 at) { return at >= (u64)cache.start && at < (u64)cache.hot_end; }
static inline bool in_stubs(u64 at) { return at >= (u64)cache.hot_end && at < (u64)cache.cold_end; }
