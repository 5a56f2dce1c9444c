/* Which of the program's instructions are counted together. All of this needs the lock. */
#pragma once
#include "counts.h"
#include "output.h"

/* The block of the counted instructions among these; BLOCK_NONE if there are none. */
u32 plain_block(const Instruction *first, const Instruction *end, const Fragment *fragment);
/* Whether an instruction's active lanes are counted. `quiet` is as in a Fragment. */
bool has_counted_lanes(const Instruction *instruction, bool quiet);
/* `plain_block` for a block that is being translated, which also marks its fragment and region. */
u32 block_to_count(const Instruction *first, const Instruction *end);
/* A new counter in the fragment's region; 0 if the block is to count in a slot. */
u32 counter_for(u32 block);

/* It may push or pop a Python frame: see python.h. */
bool is_frame_event(const Instruction *instruction);
/* It may give work to another thread: see workers.h. */
bool hands_over(const Instruction *instruction);

/* A fragment's block, decoded again, with the first of its instructions that has not run. */
typedef struct {
    const Instruction *first, *next, *end;
} Interrupted;
/* The result holds until the next call. */
Interrupted block_around(const Fragment *fragment, u64 pc);

/* What to add to the counts of a block that was interrupted. A block is counted whole, at one point
 * in it. Before that point, the part that ran is missing. After it, the whole is taken back, and
 * then the part that ran is counted in its place. */
struct Corrections {
    int count;
    struct Correction {
        u32 block;
        i64 amount;
    } list[MOST_CORRECTIONS];
};

static inline void add_correction(Corrections *all, u32 block, i64 amount) {
    if (block && amount) all->list[all->count++] = (struct Correction){block, amount};
}
