#include "blocks.h"

#include "python.h"
#include "workers.h"

static u8 *append_instruction(u8 *to, const Instruction *i) {
    for (int at = 0; at < i->length; at++) *to++ = i->bytes[at];
    return to;
}

static bool closes_short_loop(const Instruction *i) {
    return i->flow == FLOW_BRANCH && i->displacement < 0 && i->displacement >= -128;
}

u32 plain_block(const Instruction *first, const Instruction *end, const Fragment *fragment) {
    static u8 code[MOST_INSTRUCTIONS * LONGEST_INSTRUCTION];
    while (first < end && !first->counted) first++;
    bool computes = false;
    for (const Instruction *i = first; i < end; i++) computes |= i->counted && may_have_flops(i);
    if (first == end) return BLOCK_NONE;
    bool loops = key_mode(fragment->key) != MODE_QUIET && closes_short_loop(end - 1);
    if (fragment->quiet && !computes && !loops) return BLOCK_NONE;
    u8 *at = code;
    for (const Instruction *i = first; i < end; i++)
        if (i->counted && !varying_lanes(i)) at = append_instruction(at, i);
    u8 *varying = at;
    for (const Instruction *i = first; i < end; i++)
        if (i->counted && varying_lanes(i)) at = append_instruction(at, i);
    BlockRecord block = {
        .pc = (u64)first->bytes, .mapping = fragment->mapping, .varying_bytes = at - varying};
    u32 number = block_number(block, code, at - code);
    if (computes) note_arithmetic(number);
    return number;
}

bool has_counted_lanes(const Instruction *i, bool quiet) {
    return varying_lanes(i) && (!quiet || may_have_flops(i));
}

u32 block_to_count(const Instruction *first, const Instruction *end) {
    u32 region = key_region(out.fragment->key), block = plain_block(first, end, out.fragment);
    for (const Instruction *i = first; region && i < end; i++)
        if (i->counted && looks_arithmetic(i)) regions[region].computes = true;
    if (block) out.fragment->counts = out.fragment->warm = true;
    return block;
}

u32 counter_for(u32 block) {
    u32 region = key_region(out.fragment->key);
    return region ? add_counter(&regions[region], block) : 0;
}

bool is_frame_event(const Instruction *i) {
    return out.mapping->interpreter && (updates_field(i, python->thread_recursion) ||
                                        (python->frame_copy >= 0 && updates_field(i, python->frame_copy)));
}

bool hands_over(const Instruction *i) {
    Pool *pool = out.mapping->pool;
    return pool && may_hand_over(i, pool->openmp);
}

Interrupted block_around(const Fragment *fragment, u64 stop) {
    static Instruction block[MOST_INSTRUCTIONS];
    Instruction *end = block, *next = NULL;
    u64 pc = key_pc(fragment->key), last = pc + fragment->span;
    while (pc < last && end < block + MOST_INSTRUCTIONS) {
        if (pc == stop) next = end;
        decode((const u8 *)pc, end);
        pc += end->length;
        if (!ends_block(end++)) continue;
        if (next) break;
        end = block;
    }
    return (Interrupted){block, next ?: end, end};
}
