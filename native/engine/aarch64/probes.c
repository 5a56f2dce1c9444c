#include "probes.h"

#include "emit.h"
#include "links.h"
#include "protection.h"
#include "python.h"
#include "workers.h"

u32 part_block(const Instruction *first, const Instruction *end, int part, const Fragment *fragment) {
    static u32 code[MOST_INSTRUCTIONS];
    if (part == EXECUTIONS) return plain_block(first, end, fragment);
    BlockRecord block = {.mapping = fragment->mapping, .kind = BLOCK_LANES};
    bool computes = false;
    int count = 0;
    for (const Instruction *i = first; i < end; i++) {
        if (group_of(i) != part || !has_counted_lanes(i, fragment->quiet)) continue;
        if (!count) block.pc = (u64)i->bytes, block.lanes = varying_lanes(i);
        code[count++] = i->word, computes |= may_have_flops(i);
    }
    u32 number = count ? block_number(block, (u8 *)code, count * sizeof *code) : BLOCK_NONE;
    if (computes) note_arithmetic(number);
    return number;
}

static void emit_load(int reg, u32 offset) { emit_access(LOAD_64, reg, X18, offset); }

static void emit_store(int reg, u32 offset) { emit_access(STORE_64, reg, X18, offset); }

static void emit_leave_unless_equal(int spoiled, int other, Exit *exit) {
    emit_registers(XOR, spoiled, spoiled, other, 0);
    emit_leave_if(if_not_zero(spoiled), exit);
}

/* Puts the whole context in X16, or only its outline, as python.h describes. */
static void emit_load_context(bool whole, Exit *exit) {
    if (!has_callers()) return emit_load_constant(X16, CONTEXT_NONE);
    change_state(READS_FRAMES, 0);
    if (whole && python) {
        emit_pair(LOAD_PAIR, X16, X18, IN_THREAD(root)); /* and `frame` */
        emit_access(LOAD_64, X16, X16, 0);
        if (python->cframe_frame >= 0) emit_access(LOAD_64, X16, X16, python->cframe_frame);
        emit_leave_unless_equal(X16, X17, exit);
        emit_pair(LOAD_PAIR, X16, X18, IN_THREAD(position)); /* and `bias` */
    } else {
        emit_load(X16, whole ? IN_THREAD(position) : IN_THREAD(outline)), emit_load(X17, IN_THREAD(bias));
    }
    emit_access(LOAD_64, X16, X16, 0);
    emit_registers(ADD, X16, X16, X17, 0);
}

/* Leaves X16 zero if the context is the one in that counter. */
static void emit_compare_tag(u32 tag, bool whole, Exit *exit) {
    emit_load_context(whole, exit);
    emit_access(LOAD_64, X17, X17, emit_reach(X17, COUNTER(tag)));
    emit_registers(XOR, X16, X16, X17, 0);
}

static void emit_add_part(int reg, int part, int times) {
    enum { ADD_ACTIVE_LANES = 0x252c8800 };
    if (part == EXECUTIONS) return emit_add(reg, reg, times);
    while (times--) emit_word(ADD_ACTIVE_LANES | element_shift(part) << 22 | predicate_of(part) << 5 | reg);
}

static void finish_part(int part) { change_state((part + 1) << PARTS_SHIFT, PARTS | READS_FRAMES); }

/* X17 may still be near the counter before, which is 0 if there was none. */
static void emit_add_to_counter(u32 counter, u32 before, int part, int times) {
    bool near = before && COUNTER(before) / 4096 == COUNTER(counter) / 4096;
    u32 offset = near ? COUNTER(counter) % 4096 : emit_reach(X17, COUNTER(counter));
    emit_access(LOAD_64, X16, X17, offset);
    emit_add_part(X16, part, times);
    emit_access(STORE_64, X16, X17, offset);
}

/* Mirrors count_in_slot, which the exit runs instead. */
static void emit_count_in_slot(u32 block, int part, int times) {
    bool weighted = part != EXECUTIONS || times > 1;
    Exit *exit = add_exit(weighted ? EXIT_WEIGH : EXIT_COUNT, block);
    if (weighted) emit_load_constant(X16, 0), emit_add_part(X16, part, times), emit_store(X16, IN_THREAD(weight));
    emit_borrow(X14, 2);
    emit_load_context(has_arithmetic(block), exit);
    emit_load_constant(X17, slot_origin(block)), emit_registers(ADD, X17, X17, X16, 3);
    emit_load(X15, IN_THREAD(slot_mask)), emit_registers(AND, X17, X17, X15, 0);
    emit_registers(ADD, X17, X18, X17, 0), emit_add(X17, X17, IN_THREAD(slots));
    emit_pair(LOAD_PAIR, X14, X17, 0);
    emit_registers(XOR, X14, X14, X16, BLOCK_BITS), emit_load_constant(X16, block);
    emit_leave_unless_equal(X14, X16, exit);
    emit_add_part(X15, part, times);
    emit_access(STORE_64, X15, X17, offsetof(Slot, count));
    finish_part(part);
    resume_here(exit);
}

void emit_count(const Instruction *first, const Instruction *end, int times) {
    u64 parts = 1ul << EXECUTIONS;
    for (const Instruction *i = first; i < end; i++)
        if (group_of(i) != NO_GROUP) parts |= 1ul << group_of(i);
    for (u32 before = 0; parts; parts &= parts - 1) {
        int part = __builtin_ctzl(parts);
        u32 block = part == EXECUTIONS ? block_to_count(first, end) : part_block(first, end, part, out.fragment);
        if (!block) continue;
        u32 counter = counter_for(block);
        if (!(out.state & SPILLED)) emit_save();
        if (counter) emit_add_to_counter(counter, before, part, times), finish_part(part);
        else emit_count_in_slot(block, part, times);
        before = counter;
    }
    if (out.state & SPILLED) emit_restore();
}

void emit_count_rounds(const Instruction *latch) { emit_count(out.first, latch, out.rounds); }

/* Leaves once the word at that offset in the Thread has gone below zero. */
static void emit_countdown(u32 offset, int step, Exit *exit) {
    offset = emit_reach(X17, offset);
    emit_access(LOAD_64, X16, X17, offset), emit_add(X16, X16, -step), emit_access(STORE_64, X16, X17, offset);
    emit_leave_if(if_negative(X16), exit);
}

void emit_region_entry(u32 number) {
    Region *region = &regions[number];
    Exit *exit = add_exit(EXIT_REGION, (u64)region);
    emit_save();
    region->outlined = out.mapping->runtime;
    emit_compare_tag(region->tag, !region->outlined, exit);
    emit_branch(if_not_zero(X16), out.at);
    u8 *other_context = out.at;
    resume_here(exit);
    emit_jump_to_key(make_key(out.pc, loop_mode(number)));

    patch_branch(other_context, out.at);
    change_state(SPILLED, 0);
    emit_countdown(COUNTER(region->tag + UNTIL_RETAG), 1, exit);
    emit_restore();
}

void emit_hand_over(Pool *pool) {
    Exit *exit = add_exit(EXIT_HAND_OVER, (u64)pool);
    emit_save();
    emit_compare_tag(pool->tag, true, exit);
    emit_leave_if(if_not_zero(X16), exit);
    resume_here(exit);
}

void emit_frame_events(int count) {
    emit_save();
    emit_load(X16, IN_THREAD(frame_events)), emit_add(X16, X16, count), emit_store(X16, IN_THREAD(frame_events));
    emit_load_constant(X16, SPOILED_BIAS), emit_store(X16, IN_THREAD(bias));
    emit_restore();
}

void emit_verification(void) {
    u64 base = out.pc & -8ul, end = out.pc + out.fragment->span;
    Exit *changed = add_exit(EXIT_CHANGED, 0);
    emit_save();
    emit_borrow(X15, 1);
    emit_load_constant(X15, base);
    for (u64 at = out.pc & -4ul, step; at < end; at += step) {
        step = at % 8 || at + 8 > end ? 4 : 8;
        emit_access(step == 8 ? LOAD_64 : LOAD_32, X16, X15, at - base);
        emit_load_constant(X17, step == 8 ? *(u64 *)at : *(u32 *)at);
        emit_leave_unless_equal(X16, X17, changed);
    }
    Exit *hot = out.fragment->span > LONGEST_TRAMPOLINE ? add_exit(EXIT_HOT_CODE, 0) : NULL;
    if (hot) emit_countdown(IN_THREAD(until_protection), out.fragment->span, hot);
    resume_here(changed);
    if (hot) hot->site = changed->site;
}
