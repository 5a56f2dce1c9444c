#include "probes.h"

#include "classify.h"
#include "emit.h"
#include "links.h"
#include "protection.h"
#include "python.h"
#include "recaller.h"
#include "workers.h"

bool is_weighed(const Instruction *i, bool quiet) {
    return is_repeated_string(i) || has_counted_lanes(i, quiet);
}

u32 weighted_block(const Instruction *i, const Fragment *fragment) {
    if (!is_weighed(i, fragment->quiet)) return BLOCK_NONE;
    BlockRecord block = {.pc = (u64)i->bytes, .mapping = fragment->mapping, .lanes = varying_lanes(i)};
    block.kind = block.lanes ? BLOCK_LANES : BLOCK_ELEMENTS;
    u32 number = block_number(block, i->bytes, i->length);
    if (may_have_flops(i)) note_arithmetic(number);
    return number;
}

static u16 flags_unless(enum FlagUse flags) { return flags == FLAGS_SET ? 0 : FLAGS_IN_AX; }

static enum FlagUse flags_from(const Instruction *i) {
    for (; i < out.end && ignores_flags(i); i++)
        if (i->flag_use == FLAGS_SET) return FLAGS_SET;
    return FLAGS_KEPT;
}

/* Puts the whole context in R11, or only its outline. It matches nothing while the bias is spoiled.
 * For arithmetic that is not enough: extensions and CPython's JIT can change frames too. Gives the
 * end of the branch that is taken if they have, or NULL. */
static u8 *emit_load_context(bool whole, Exit *exit) {
    u8 *other_frame = NULL;
    if (!has_callers()) return emit_registers(OP_XOR, R11, R11), NULL;
    change_state(READS_FRAMES, 0);
    if (whole && python) {
        emit_thread(WIDE | OP_LOAD, R11, IN_THREAD(root));
        emit_memory(WIDE | OP_LOAD, R11, R11, 0);
        if (python->cframe_frame >= 0) emit_memory(WIDE | OP_LOAD, R11, R11, python->cframe_frame);
        emit_thread(WIDE | OP_CMP, R11, IN_THREAD(frame));
        emit_branch(IF_NOT_EQUAL, exit), other_frame = out.at;
    }
    emit_thread(WIDE | OP_LOAD, R11, whole ? IN_THREAD(position) : IN_THREAD(outline));
    emit_memory(WIDE | OP_LOAD, R11, R11, 0);
    emit_thread(WIDE | OP_ADD, R11, IN_THREAD(bias));
    return other_frame;
}

static u8 *emit_check_tag(u32 tag, bool whole, Exit *exit) {
    u8 *other_frame = emit_load_context(whole, exit);
    emit_thread(WIDE | OP_CMP, R11, COUNTER(tag));
    emit_branch(IF_NOT_EQUAL, exit);
    return other_frame;
}

/* Needs RCX, R11 and the flags. Mirrors count_in_slot, which the exit runs instead. */
static void emit_count_in_slot(u32 block, bool weighted) {
    Exit *exit = add_exit(weighted ? EXIT_WEIGH : EXIT_COUNT, block);
    recall_before(exit);
    emit_load_context(has_arithmetic(block), exit);
    emit_scaled(OP_LEA, RCX, R11, slot_origin(block));
    emit_thread(OP_AND, RCX, IN_THREAD(slot_mask));
    emit_registers(WIDE | OP_SHIFT, DO_SHL, R11), emit_byte(BLOCK_BITS);
    emit_registers(WIDE | OP_GROUP_32, DO_OR, R11), emit_32(block);
    emit_thread_indexed(WIDE | OP_CMP, R11, RCX, IN_THREAD(slots[0].key));
    emit_branch(IF_NOT_EQUAL, exit);
    if (weighted) {
        emit_thread(WIDE | OP_LOAD, R11, IN_THREAD(weight));
        emit_thread_indexed(WIDE | OP_ADD_TO, R11, RCX, IN_THREAD(slots[0].count));
    } else {
        emit_thread_indexed(WIDE | OP_GROUP_FF, DO_INC, RCX, IN_THREAD(slots[0].count));
    }
    resume_here(exit);
}

/* `inc` spares the carry flag. Where more are live, `lea` does the addition. */
static void emit_add(u32 offset, int amount, enum FlagUse flags, u16 state_after) {
    bool in_place = flags == FLAGS_SET || (flags == FLAGS_SET_BUT_CARRY && amount == 1);
    change_state(0, IN_COPY);
    if (!in_place) {
        emit_save(R11_SPILLED);
        emit_thread(WIDE | OP_LOAD, R11, offset);
        emit_memory(WIDE | OP_LEA, R11, R11, amount);
        emit_thread(WIDE | OP_STORE, R11, offset);
    } else if (amount == 1) {
        emit_thread(WIDE | OP_GROUP_FF, DO_INC, offset);
    } else {
        emit_thread(WIDE | OP_GROUP_8, DO_ADD, offset), emit_byte(amount);
    }
    out.rounds = 0, change_state(state_after, 0);
    if (!in_place) emit_restore(R11_SPILLED);
}

static void emit_executions(u32 block, int amount, enum FlagUse flags, u16 state_after) {
    u32 counter = counter_for(block);
    if (counter) return emit_add(COUNTER(counter), amount, flags, state_after);
    u16 saved = RCX_SPILLED | R11_SPILLED | flags_unless(flags);
    emit_save(saved);
    if (amount > 1) emit_thread(WIDE | OP_STORE_32, 0, IN_THREAD(weight)), emit_32(amount);
    emit_count_in_slot(block, amount > 1);
    out.rounds = 0, change_state(state_after, READS_FRAMES);
    emit_restore(saved);
}

void emit_count(u32 block, enum FlagUse flags) {
    emit_executions(block, out.rounds + 1, flags, BLOCK_COUNTED);
}

void emit_count_rounds(const Instruction *latch) {
    emit_executions(plain_block(out.first, latch, out.fragment), out.rounds, flags_from(latch + 1), 0);
}

#define WEIGHING (RCX_SPILLED | R11_SPILLED | FLAGS_IN_AX)

static void emit_add_rcx(u32 block, u16 state_after) {
    u32 counter = counter_for(block);
    emit_thread(WIDE | OP_STORE, RCX, IN_THREAD(weight));
    if (counter) emit_thread(WIDE | OP_ADD_TO, RCX, COUNTER(counter));
    else emit_count_in_slot(block, true);
    change_state(state_after, READS_FRAMES);
    emit_restore(WEIGHING);
}

static void emit_count_mask(const Instruction *i) {
    emit_load_mask(RCX, mask_register(i), masked_lanes(i));
    emit_registers(WIDE | OP_SHIFT, DO_SHL, RCX), emit_byte(64 - masked_lanes(i));
    emit_byte(PREFIX_F3), emit_registers(WIDE | OP_POPCNT, RCX, RCX);
}

/* A product C += A B has a term for each row and lane of C and each lane of A. */
static void emit_count_tile(const Instruction *i) {
    Exit *exit = add_exit(EXIT_MACHINE, 0);
    emit_thread(OP_GROUP_8, DO_CMP, IN_THREAD(cached.tiles_known)), emit_byte(1);
    emit_branch(IF_NOT_EQUAL, exit);
    resume_here(exit);
    emit_thread(OP_LOAD, RCX, IN_THREAD(cached.tile_lanes) + sizeof(u32) * modrm_reg(i));
    if (tile_lanes(i) == TILE_PRODUCT_LANES)
        emit_thread(OP_IMUL, RCX, IN_THREAD(cached.row_lanes) + sizeof(u32) * (i->modrm & 7));
}

/* A probe needs the shapes of the tiles. */
void serve_machine_exit(Thread *thread) {
    struct {
        u8 palette, start_row, reserved[14];
        u16 row_bytes[16];
        u8 rows[16];
    } config;
    /* sttilecfg (%rax), which older assemblers do not know */
    __asm__ volatile(".byte 0xc4, 0xe2, 0x79, 0x49, 0x00" : "=m"(config) : "a"(&config));
    for (size_t tile = 0; tile < LENGTH(thread->cached.tile_lanes); tile++) {
        thread->cached.row_lanes[tile] = config.row_bytes[tile] / 4;
        thread->cached.tile_lanes[tile] = config.rows[tile] * thread->cached.row_lanes[tile];
    }
    thread->cached.tiles_known = true;
}

void emit_forget_tile_shapes(void) {
    change_state(0, IN_COPY);
    emit_thread(OP_STORE_32, 0, IN_THREAD(cached.tiles_known)), emit_32(false);
}

void emit_weigh_before(const Instruction *i, u32 block) {
    if (!varying_lanes(i) && is_string_search(i)) {
        change_state(0, IN_COPY);
        return emit_thread(WIDE | OP_STORE, RCX, IN_THREAD(weight));
    }
    emit_save(WEIGHING);
    if (masked_lanes(i)) emit_count_mask(i);
    if (tile_lanes(i)) emit_count_tile(i);
    emit_add_rcx(block, WEIGHED);
}

void emit_weigh_after(const Instruction *i, u32 block) {
    if (varying_lanes(i) || !is_string_search(i)) return;
    emit_save(WEIGHING);
    emit_registers(WIDE | OP_UNARY, DO_NEG, RCX);
    emit_thread(WIDE | OP_ADD, RCX, IN_THREAD(weight));
    emit_add_rcx(block, 0);
}

static void finish_check(Exit *exit, u16 saved) {
    resume_here(exit);
    out.state &= ~READS_FRAMES;
    emit_restore(saved);
}

static void emit_countdown(u32 counter, Exit *exit) {
    emit_thread(WIDE | OP_GROUP_8, DO_SUB, COUNTER(counter)), emit_byte(1);
    emit_branch(IF_NEGATIVE, exit);
}

void emit_region_entry(u32 number) {
    enum FlagUse flags = out.fragment->verifies ? FLAGS_KEPT : flags_from(out.first);
    Region *region = &regions[number];
    u16 saved = R11_SPILLED | flags_unless(flags);
    Exit *exit = add_exit(EXIT_REGION, (u64)region);
    emit_save(saved);
    region->outlined = out.mapping->runtime;
    u8 *other_frame = emit_check_tag(region->tag, !region->outlined, exit), *other_context = out.at;
    u16 state = out.state;
    emit_countdown(region->tag + UNTIL_PROBE, exit);
    finish_check(exit, saved);
    emit_jump_to_key(make_key(out.pc, loop_mode(number)));

    patch_branch(other_context, out.at);
    if (other_frame) patch_branch(other_frame, out.at);
    change_state(state & ~READS_FRAMES, 0);
    emit_countdown(region->tag + UNTIL_RETAG, exit);
    emit_restore(saved);
}

void emit_hand_over(Pool *pool) {
    Exit *exit = add_exit(EXIT_HAND_OVER, (u64)pool);
    emit_save(R11_SPILLED | FLAGS_IN_AX);
    emit_check_tag(pool->tag, true, exit);
    finish_check(exit, R11_SPILLED | FLAGS_IN_AX);
}

void emit_frame_events(int count, enum FlagUse flags) {
    emit_add(IN_THREAD(frame_events), count, flags, 0);
    emit_thread(WIDE | OP_STORE_32, 0, IN_THREAD(bias)), emit_32(SPOILED_BIAS);
}

void emit_mxcsr_guard(const Instruction *i) {
    u16 saved = flags_unless(flags_from(i + 1));
    Exit *exit = add_exit(EXIT_FLOAT_STATUS, 0);
    emit_save(saved);
    emit_thread(OP_GROUP_8, DO_CMP, IN_THREAD(probing)), emit_byte(0);
    emit_branch(IF_NOT_EQUAL, exit);
    finish_check(exit, saved);
}

void emit_verification(void) {
    const u8 *bytes = (const u8 *)out.pc;
    int span = out.fragment->span;
    u16 saved = R11_SPILLED | flags_unless(flags_from(out.first));
    Exit *exit = add_exit(EXIT_CHANGED, 0);
    emit_save(saved);
    emit_load_constant(R11, out.pc);
    for (int at = 0, step; at < span; at += step) {
        step = (out.pc + at) % 4 || at + 4 > span ? 1 : 4; /* the program may be checking alignment */
        emit_memory(step == 1 ? OP_GROUP_BYTE : OP_GROUP_32, DO_CMP, R11, at);
        emit_bytes(bytes + at, step);
        emit_branch(IF_NOT_EQUAL, exit);
    }
    if (span > LONGEST_TRAMPOLINE) {
        Exit *hot = add_exit(EXIT_HOT_CODE, 0);
        emit_thread(WIDE | OP_GROUP_32, DO_SUB, IN_THREAD(until_protection)), emit_32(span);
        emit_branch(IF_NEGATIVE, hot);
        resume_here(hot);
    }
    finish_check(exit, saved);
}
