/* Copies a block's instructions, and places the probes among them. */
#include "branches.h"
#include "classify.h"
#include "emit.h"
#include "probes.h"

bool plan_probes(Instruction *i) {
    return i->probed = i->flow == FLOW_NEXT && (is_weighed(i, out.quiet) || touches_mxcsr(i) ||
                                                configures_tiles(i) || hands_over(i));
}

bool may_rewrite_next(const Instruction *i) { return i->rip_relative && !i->counted; }

static void advance(const Instruction *i) { out.pc = end_of(i), out.state &= ~WEIGHED; }

/* These rewrite an operand that is relative to RIP, and out of the cache's reach. */

/* The prefix's bits that extend a base and an index meant nothing to it, and may be set. */
static void clear_extensions(const Instruction *i, u8 *copy) {
    if (i->encoding == LEGACY && i->rex) copy[i->prefix_at] &= ~(REX_B | REX_X);
    if (i->encoding >= VEX3) copy[i->prefix_at + 1] |= (REX_B | REX_X) << 5; /* inverted there */
}

/* As in a program that is linked to a fixed address. */
static void emit_with_low_operand(const Instruction *i) {
    u8 *copy = out.at;
    emit_bytes(i->bytes, i->modrm_at);
    clear_extensions(i, copy);
    emit_byte((i->modrm & 0x38) | RM_SIB), emit_byte(SIB_NO_INDEX | SIB_NO_BASE);
    emit_32(target_of(i));
    emit_bytes(i->bytes + i->modrm_at + 5, i->length - i->modrm_at - 5);
}

/* Makes the operand relative to a register that the instruction does not name. None uses RSI,
 * RDI or RBP implicitly and also has a ModRM byte. */
static void emit_with_borrowed_base(const Instruction *i) {
    int base = RDI;
    while (base == modrm_reg(i) || base == (i->vvvv & 7)) base--;
    emit_thread(WIDE | OP_STORE, base, IN_THREAD(spills.other));
    change_state(OTHER_SPILLED | base << OTHER_SHIFT, 0);
    emit_load_constant(base, target_of(i));
    u8 *copy = out.at;
    emit_bytes(i->bytes, i->length);
    copy[i->modrm_at] = MOD_OFFSET_32 | (i->modrm & 0x38) | base;
    memset(copy + i->modrm_at + 1, 0, 4);
    clear_extensions(i, copy);
    advance(i), add_recovery_point();
    emit_thread(WIDE | OP_LOAD, base, IN_THREAD(spills.other));
    out.state &= ~(OTHER_SPILLED | 7 << OTHER_SHIFT);
}

static void emit_with_far_operand(const Instruction *i) {
    int reg = modrm_reg(i) | (i->rex & REX_R ? 8 : 0);
    bool plain = !i->map && i->wide && i->length == 7;
    change_state(0, IN_COPY);
    if (plain && i->opcode == OP_LEA) {
        emit_load_constant(reg, target_of(i));
    } else if (fits_32(target_of(i)) && i->length < LONGEST_INSTRUCTION) {
        emit_with_low_operand(i);
    } else if (plain && i->opcode == OP_LOAD && reg != RSP && out.mapping->interpreter) {
        /* A fault would find the register changed, but CPython's loads of its globals take none. */
        emit_load_constant(reg, target_of(i));
        emit_memory(WIDE | OP_LOAD, reg, reg, 0);
    } else {
        emit_with_borrowed_base(i);
    }
}

void emit_copy(const Instruction *i) {
    if (out.still_spilled)
        out.still_spilled &= (may_write(i, RCX) ? 0 : RCX_SPILLED) | (may_write(i, R11) ? 0 : R11_SPILLED);
    if (i->rip_relative && !within_reach(target_of(i))) return emit_with_far_operand(i), advance(i);
    change_state(IN_COPY, 0);
    u8 *copy = out.at;
    emit_bytes(i->bytes, i->length);
    if (i->rip_relative) {
        int32_t displacement = target_of(i) - (u64)out.at;
        __builtin_memcpy(copy + i->modrm_at + 1, &displacement, 4);
    }
    advance(i);
}

static void emit_probed(const Instruction *i) {
    u32 block = weighted_block(i, out.fragment);
    if (touches_mxcsr(i)) emit_mxcsr_guard(i);
    if (configures_tiles(i)) emit_forget_tile_shapes();
    if (hands_over(i)) emit_hand_over(out.mapping->pool);
    if (block) emit_weigh_before(i, block), out.fragment->counts = out.fragment->warm = true;
    emit_copy(i);
    if (block) emit_weigh_after(i, block);
}

/* A probe is cheapest just before an instruction that overwrites the flags. */
static const Instruction *last_with(enum FlagUse flags, const Instruction *first,
                                    const Instruction *end) {
    while (end-- > first)
        if (end->flag_use >= flags) return end;
    return NULL;
}

void emit_block(const Instruction *first, const Instruction *end, const u8 *top) {
    u32 region = key_region(out.fragment->key);
    const Instruction *count_at = NULL, *events_at = NULL;
    int events = 0;
    for (const Instruction *i = first; i < end; i++) {
        if (i->counted && !count_at) count_at = i;
        if (is_frame_event(i)) events++, events_at = i;
    }
    u32 block = count_at ? block_to_count(first, end) : BLOCK_NONE;
    if (block)
        count_at = last_with(region && !out.rounds ? FLAGS_SET_BUT_CARRY : FLAGS_SET, first, end) ?: count_at;
    if (events) {
        /* After the count, which might otherwise walk the frames while they are changing. */
        events_at = last_with(FLAGS_SET_BUT_CARRY, first, end) ?: events_at;
        if (block && events_at < count_at) events_at = count_at;
    }

    for (const Instruction *i = first; i < end; i++) {
        if (block && i == count_at) emit_count(block, i->flag_use);
        if (i == events_at) emit_frame_events(events, i->flag_use);
        if (i->probed) emit_probed(i);
        else if (i->flow == FLOW_NEXT || i->flow == FLOW_TRAP) emit_copy(i);
        else emit_transfer(i, top);
    }
    if (ends_block(end - 1)) out.pc = end_of(end - 1), out.state = 0;
}
