/* Turns a run of the program's instructions into a fragment. */
#include "branches.h"
#include "classify.h"
#include "discovery.h"
#include "emit.h"
#include "generated.h"
#include "launches.h"
#include "numba.h"
#include "probes.h"
#include "python.h"
#include "torch.h"
#include "workers.h"

/* Code past a conditional branch may never run, so a fragment takes only a few blocks. */
#define BLOCKS_IN_A_FRAGMENT 8
#define BLOCKS_IN_A_LOOP 24
/* Weighted and guarded instructions, which take up to 250 bytes each. */
#define MOST_PROBED 40

/* An increment in memory takes longer than an iteration of a tight loop, and waits for the one
 * before. So the loop's body is copied. If it is one block, only the last copy and the ways out
 * count. Otherwise each copy has its own counters, so that their increments overlap. */
#define TIGHT_LOOP_INSTRUCTIONS 24
#define TIGHT_LOOP_COPIES 4

static Instruction instructions[MOST_INSTRUCTIONS], *instructions_end;

/* An instruction that runs over the end of its mapping must not be read in place. */
static bool decode_within(u64 pc, u64 end, Instruction *i) {
    if (end - pc < 2 * LONGEST_INSTRUCTION) {
        u8 padded[4 * LONGEST_INSTRUCTION] = {0};
        memcpy(padded, (void *)pc, end - pc);
        decode(padded, i);
        if (i->length > end - pc) return false;
    }
    decode((const u8 *)pc, i);
    return true;
}

static bool falls_through(const Instruction *i) {
    return i->flow == FLOW_NEXT || i->flow == FLOW_BRANCH || i->flow == FLOW_SHORT_BRANCH;
}

static bool hands_over(const Instruction *i) {
    Pool *pool = out.mapping->pool;
    return pool && may_hand_over(i, pool->openmp);
}

static bool is_probed(const Instruction *i) {
    return i->flow == FLOW_NEXT &&
           (is_weighed(i, out.quiet) || touches_mxcsr(i) || configures_tiles(i) || hands_over(i));
}

/* Decodes the fragment's instructions, and returns their end. */
static Instruction *gather(u64 pc, Mapping *mapping, int most, int most_blocks) {
    Instruction *i = instructions;
    int blocks = 0, probed = 0;
    while (i < instructions + most && blocks < most_blocks && probed < MOST_PROBED) {
        if (pc == mapping->end) break;
        if (!decode_within(pc, mapping->end, i)) {
            Mapping *next = i == instructions ? mapping_at(mapping->end) : NULL;
            return next && decode_within(pc, next->end, i) ? i + 1 : i;
        }
        pc += i->length;
        blocks += ends_block(i), probed += i->probed = is_probed(i);
        /* In writable code, this may be a store to the instructions that follow. */
        bool may_rewrite = mapping->writable && i->rip_relative && !i->counted;
        if (!falls_through(i++) || may_rewrite) break;
    }
    return i;
}

static enum FlagUse flags_from(const Instruction *i, const Instruction *end) {
    for (; i < end && ignores_flags(i); i++)
        if (i->flag_use == FLAGS_SET) return FLAGS_SET;
    return FLAGS_KEPT;
}

static void advance(const Instruction *i) { out.pc = end_of(i), out.state &= ~WEIGHED; }

/* Makes the operand relative to a register that the instruction does not name. None uses RSI,
 * RDI or RBP implicitly and also has a ModRM byte. */
static void emit_with_far_operand(const Instruction *i) {
    int base = RDI;
    while (base == modrm_reg(i) || base == (i->vvvv & 7)) base--;
    change_state(0, IN_COPY);
    emit_thread(WIDE | OP_STORE, base, IN_THREAD(spills.other));
    change_state(OTHER_SPILLED | base << OTHER_SHIFT, 0);
    emit_load_constant(base, target_of(i));
    u8 *copy = out.at;
    emit_bytes(i->bytes, i->length);
    copy[i->modrm_at] = 0x80 | (i->modrm & 0x38) | base; /* [base + 32-bit offset] */
    memset(copy + i->modrm_at + 1, 0, 4);
    if (i->encoding == LEGACY && i->rex) copy[i->prefix_at] &= ~REX_B;
    if (i->encoding >= VEX3) copy[i->prefix_at + 1] |= 0x20; /* the B bit, inverted */
    advance(i), add_recovery_point();
    emit_thread(WIDE | OP_LOAD, base, IN_THREAD(spills.other));
    out.state &= ~(OTHER_SPILLED | 7 << OTHER_SHIFT);
}

static void emit_copy(const Instruction *i) {
    if (i->rip_relative && !within_reach(target_of(i))) {
        if (i->map || i->opcode != OP_LEA || !i->wide) return emit_with_far_operand(i);
        change_state(0, IN_COPY);
        emit_load_constant(modrm_reg(i) | (i->rex & REX_R ? 8 : 0), target_of(i));
        return advance(i);
    }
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
    if (touches_mxcsr(i)) emit_mxcsr_guard();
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

static void emit_block(const Instruction *first, const Instruction *end, const u8 *top) {
    u32 region = key_region(out.fragment->key);
    const Instruction *count_at = NULL, *events_at = NULL;
    int events = 0;
    for (const Instruction *i = first; i < end; i++) {
        if (i->counted && !count_at) count_at = i;
        if (region && i->counted && looks_arithmetic(i)) regions[region].computes = true;
        if (out.mapping->interpreter && (updates_field(i, python->thread_recursion) ||
                                         (python->frame_copy >= 0 && updates_field(i, python->frame_copy))))
            events++, events_at = i;
    }
    u32 block = count_at ? plain_block(first, end, out.fragment) : BLOCK_NONE;
    if (block) {
        count_at = last_with(region && !out.rounds ? FLAGS_SET_BUT_CARRY : FLAGS_SET, first, end) ?: count_at;
        out.fragment->counts = out.fragment->warm = true;
    }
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

static void emit_blocks(const Instruction *end, const u8 *top) {
    for (const Instruction *first = instructions, *i = first; i < end; i++)
        if (ends_block(i) || i + 1 == end) emit_block(first, i + 1, top), first = i + 1;
}

static const Instruction *branch_to_start(const Instruction *end) {
    for (const Instruction *i = instructions; i < end; i++)
        if (i->flow == FLOW_BRANCH && target_of(i) == (u64)instructions->bytes) return i;
    return NULL;
}

static bool is_tight(const Instruction *latch) {
    bool counts = false;
    for (const Instruction *i = instructions; i < latch; i++) {
        if (i->probed) return false;
        counts |= i->counted;
    }
    return counts && latch < instructions + TIGHT_LOOP_INSTRUCTIONS;
}

/* One iteration, which falls through to the next. */
static void emit_iteration(const Instruction *latch) {
    emit_blocks(latch, NULL);
    emit_loop_exit(latch);
    out.pc = target_of(latch), out.state = 0;
}

static bool is_one_block(const Instruction *latch) {
    for (const Instruction *i = instructions; i < latch; i++)
        if (ends_block(i)) return false;
    return true;
}

static void emit_rest(const Instruction *end, const u8 *top) {
    emit_blocks(end, top);
    if (falls_through(end - 1) || end[-1].flow == FLOW_TRAP) emit_continuation();
}

static void emit_counted_in_groups(const Instruction *latch, const Instruction *end, const u8 *top) {
    u8 *ways_out[TIGHT_LOOP_COPIES];
    for (int copy = 1; copy < TIGHT_LOOP_COPIES; copy++) {
        for (const Instruction *i = instructions; i < latch; i++) emit_copy(i);
        change_state(0, IN_COPY);
        emit_branch(opposite_of(latch), out.at);
        ways_out[copy] = out.at;
        out.pc = target_of(latch), out.rounds = copy;
    }
    emit_rest(end, top);
    u32 block = plain_block(instructions, latch, out.fragment);
    for (int copy = 1; copy < TIGHT_LOOP_COPIES; copy++) {
        patch_branch(ways_out[copy], out.at);
        out.pc = end_of(latch), out.state = BETWEEN_BLOCKS, out.rounds = copy;
        emit_count_rounds(block, flags_from(latch + 1, end));
        emit_continuation();
    }
}

/* Stops in the engine, and goes on here. */
static void emit_visit(enum ExitKind kind) {
    Exit *exit = add_exit(kind, out.pc);
    emit_branch(ALWAYS, exit);
    exit->site = cache_offset(out.at);
}

static void emit_body(const Instruction *end) {
    if (out.pc == (u64)flopline_request) return emit_branch(ALWAYS, add_exit(EXIT_REQUEST, 0));
    if (out.pc == python_code_destructor) emit_visit(EXIT_CODE_FREED);
    if (is_launch_function(out.mapping, out.pc)) emit_visit(EXIT_LAUNCH);
    if (out.pc == numba_initialiser) emit_visit(EXIT_NUMBA);
    if (is_torch_function(out.pc)) emit_visit(EXIT_TORCH);
    if (is_kernel_registrar(out.pc)) emit_visit(EXIT_KERNEL);
    if (out.fragment->verifies) emit_verification(flags_from(instructions, end));
    const u8 *top = out.at;
    const Instruction *latch = key_region(out.fragment->key) ? branch_to_start(end) : NULL;
    if (latch && is_tight(latch)) {
        if (is_one_block(latch)) return emit_counted_in_groups(latch, end, top);
        for (int copy = 1; copy < TIGHT_LOOP_COPIES; copy++) emit_iteration(latch);
    }
    emit_rest(end, top);
}

static u8 *aligned(u8 *at, int unit, int offset) {
    return (u8 *)ROUND_UP((u64)at + offset, unit) - offset;
}

u64 decode_fragment(u64 key, Mapping *mapping) {
    out.mapping = mapping;
    out.quiet = mapping->interpreter || key_mode(key) == MODE_QUIET;
    int most_blocks = key_region(key) ? BLOCKS_IN_A_LOOP : BLOCKS_IN_A_FRAGMENT;
    int most = key_mode(key) == MODE_STEP ? 1 : MOST_INSTRUCTIONS;
    instructions_end = gather(key_pc(key), mapping, most, most_blocks);
    return instructions_end == instructions ? 0 : end_of(instructions_end - 1) - key_pc(key);
}

/* Probes and lookups run while some register is put aside. A burst's steps are all the engine's. */
static void record_added_code(const Fragment *fragment) {
    const RecoveryPoint *point = &cache.points[fragment[-1].points_end];
    const RecoveryPoint *end = &cache.points[cache.point_count];
    while (point < end) {
        u16 first = point->offset, state = 0, spills = RCX_SPILLED | R11_SPILLED;
        for (; point < end && (point->state & spills || is_stepping()); point++) state |= point->state;
        u32 last = point < end ? (point++)->offset : cache_offset(out.at) - fragment->start;
        AddedRecord run = {fragment->start + first, last - first, state & PC_IN_REGISTER};
        if (state || is_stepping()) record_if_room(ADDED, &run, sizeof run);
    }
}

/* No sample in the interpreter is traced to its instruction. */
static void record_copies(const Fragment *fragment) {
    const RecoveryPoint *point = &cache.points[fragment[-1].points_end];
    const RecoveryPoint *end = &cache.points[cache.point_count];
    for (; point < end && !out.mapping->interpreter; point++) {
        u32 last = point + 1 < end ? point[1].offset : cache_offset(out.at) - fragment->start;
        CopyRecord run = {fragment->start + point->offset, last - point->offset, point->pc};
        if (point->state & IN_COPY && run.size) record_if_room(COPIES, &run, sizeof run);
    }
}

void emit_fragment(Fragment *fragment, Mapping *mapping) {
    const Instruction *end = instructions_end;
    u32 mode = key_mode(fragment->key), region = key_region(fragment->key);
    bool enters_region = region && mode == entry_mode(region);
    u8 *start = cache.hot;
    if (mode == MODE_INDIRECT) start = aligned(start, 16, pad_start());
    if (region && !enters_region && branch_to_start(end)) start = aligned(start, 64, 0);
    fragment->start = cache_offset(start), fragment->quiet = out.quiet;
    out = (Output){start, fragment, mapping, key_pc(fragment->key), 0, 0, fragment->quiet};
    add_recovery_point();
    if (mode == MODE_INDIRECT) emit_landing_pad();
    fragment->entry = out.at - start;
    if (mode == MODE_STEP) {
        BlockRecord step = {.pc = out.pc, .mapping = mapping->number, .kind = BLOCK_STEP};
        block_number(step, instructions->bytes, instructions->length);
    }
    if (!enters_region) emit_body(end);
    else emit_region_entry(region, fragment->verifies ? FLAGS_KEPT : flags_from(instructions, end));
    cache.hot = out.at;
    record_added_code(fragment);
    record_copies(fragment);
}
