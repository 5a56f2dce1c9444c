/* Where counts go. Translated code adds to its own thread's slots and counters without a lock;
 * what those cannot hold moves to the process's totals.
 *
 * Straight-line code hashes its context to a slot every time, so a change of Python line costs
 * nothing. Loops instead form regions: the context is compared with the region's tag once, on the
 * way in, and each block inside is one increment.
 *
 * Nearly every Python call copies a few bytes, so most pairs of context and block have no
 * arithmetic. Those are kept under the context's outline (nodes.h). */
#pragma once
#include "thread.h"

typedef struct Region {
    u32 tag;       /* the counter that holds the context; two countdowns follow it */
    u32 counters;  /* the first of a list */
    bool computes; /* it has floating-point arithmetic */
    bool outlined; /* it is the C library's, and its tag is only a context's outline */
} Region;

enum { UNTIL_PROBE = 1, UNTIL_RETAG = 2 };
/* Changing a region's tag costs about as much as this many iterations counted in slots. So a
 * loop that is entered in another context starts that way, and a short one never changes it. */
#define ITERATIONS_BEFORE_RETAG 24

#define MOST_REGIONS 65000
extern Region regions[MOST_REGIONS];

/* Where a block's slots start. The context times 8 is added, and the thread's mask applied. */
static inline u32 slot_origin(u32 block) { return mix(block) >> 33; }

bool has_arithmetic(u32 block);

/* These take the lock themselves. */
void count_in_slot(Thread *thread, u64 context, u32 block, i64 amount);
void enter_region(Thread *thread, Region *region, u64 context);

/* These need the lock. Those that give a number give 0 when there is none left. */
u32 block_number(BlockRecord block, const u8 *code, size_t size);
void note_arithmetic(u32 block); /* it may have FLOPs */
u32 region_at(u64 pc);
u32 add_counter(Region *region, u32 block);
u32 add_tag(void);
void add_to_total(Thread *thread, u64 context, u32 block, i64 amount);
/* The context in which the thread has just counted a block in a slot. That is `context`, unless
 * the interpreter has moved on since, or the thread works for another that has. */
u64 context_counted_in(Thread *thread, u64 context, u32 block);
bool counts_prepare(Thread *thread);
/* Moves the slots to the totals, where they take fewer entries. False if those ran out of room. */
bool counts_compact(Thread *thread);
void counts_flush(Thread *thread);
void counts_restart_in_child(void);
/* What all threads counted since the last harvest, ended by a zero key. */
const Total *counts_harvest(void);
