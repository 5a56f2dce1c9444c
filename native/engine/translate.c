#include "translate.h"

#include "blocks.h"
#include "discovery.h"
#include "generated.h"
#include "jax.h"
#include "launches.h"
#include "links.h"
#include "numba.h"
#include "python.h"
#include "torch.h"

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

/* Straight code with arithmetic and this many counted blocks enters a region, as a loop does. It is
 * often a function such as `sin`, which is called for each element. */
#define DENSE_BLOCKS 3

/* How far the search for a loop goes. */
#define MOST_SEARCHED 1024
#define MOST_SEARCHED_BLOCKS 96

static Instruction instructions[MOST_INSTRUCTIONS];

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
    return i->flow == FLOW_NEXT || i->flow == FLOW_BRANCH || i->flow == FLOW_SHORT_BRANCH ||
           i->flow == FLOW_NEW_BLOCK;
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
        if (ends_block(i)) cache_prefetch(target_of(i));
        blocks += ends_block(i), probed += plan_probes(i);
        bool rewrites = mapping->writable && may_rewrite_next(i);
        if (!falls_through(i++) || rewrites) break;
    }
    return i;
}

bool may_start_loop(u64 head, Mapping *mapping) {
    if (mapping->shared) return true; /* it may reach beyond its file's end, where a read faults */
    u64 starts[MOST_SEARCHED_BLOCKS] = {head};
    int count = 1, searched = 0;
    for (int next = 0; next < count; next++) {
        Instruction i;
        u64 pc = starts[next];
        do {
            bool readable = pc >= mapping->start && pc < mapping->end && decode_within(pc, mapping->end, &i);
            if (!readable || ++searched == MOST_SEARCHED || count == MOST_SEARCHED_BLOCKS) return true;
            if (i.flow == FLOW_JUMP || i.flow == FLOW_BRANCH || i.flow == FLOW_SHORT_BRANCH) {
                int at = 0;
                while (at < count && starts[at] != target_of(&i)) at++;
                if (!at) return true;
                if (at == count) starts[count++] = target_of(&i);
            }
            pc = end_of(&i);
        } while (falls_through(&i) && pc != head);
        if (falls_through(&i)) return true;
    }
    return false;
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

static bool is_tight(const Instruction *latch, int most) {
    bool counts = false;
    for (const Instruction *i = instructions; i < latch; i++) {
        if (i->probed) return false;
        counts |= i->counted;
    }
    return counts && latch < instructions + most;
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
    for (int copy = 1; copy < TIGHT_LOOP_COPIES; copy++) {
        patch_branch(ways_out[copy], out.at);
        out.pc = end_of(latch), out.state = BETWEEN_BLOCKS, out.rounds = copy;
        emit_count_rounds(latch);
        emit_continuation();
    }
}

static bool is_dense(const Instruction *end) {
    int blocks = 0;
    bool counts = false, computes = false;
    if (out.quiet || is_stepping() || key_region(out.fragment->key)) return false;
    for (const Instruction *i = instructions; i < end; i++) {
        counts |= i->counted, computes |= i->counted && may_have_flops(i);
        if (ends_block(i) || i + 1 == end) blocks += counts, counts = false;
    }
    return computes && blocks >= DENSE_BLOCKS;
}

/* Stops in the engine, and goes on here. */
static void emit_visit(enum ExitKind kind) {
    Exit *exit = add_exit(kind, out.pc);
    emit_branch(ALWAYS, exit);
    resume_here(exit);
}

static void emit_body(const Instruction *end) {
    if (out.pc == (u64)flopline_request) return emit_branch(ALWAYS, add_exit(EXIT_REQUEST, 0));
    if (out.pc == python_code_destructor) emit_visit(EXIT_CODE_FREED);
    if (is_launch_function(out.mapping, out.pc)) emit_visit(EXIT_LAUNCH);
    if (out.pc == numba_initialiser) emit_visit(EXIT_NUMBA);
    if (is_torch_function(out.pc)) emit_visit(EXIT_TORCH);
    if (is_jax_function(out.pc)) emit_visit(EXIT_JAX);
    if (is_kernel_registrar(out.pc)) emit_visit(EXIT_KERNEL);
    if (out.fragment->verifies) emit_verification();
    u32 region = SHORTCUTS && is_dense(end) ? region_at(out.pc) : 0;
    if (region) emit_region_entry(region);
    const u8 *top = out.at;
    const Instruction *latch = key_region(out.fragment->key) ? branch_to_start(end) : NULL;
    if (latch && is_one_block(latch) && is_tight(latch, LONGEST_COPIED_BLOCK))
        return emit_counted_in_groups(latch, end, top);
    if (latch && is_tight(latch, TIGHT_LOOP_INSTRUCTIONS))
        for (int copy = 1; copy < TIGHT_LOOP_COPIES; copy++) emit_iteration(latch);
    emit_rest(end, top);
}

u64 decode_fragment(u64 key, Mapping *mapping) {
    out.mapping = mapping;
    out.quiet = mapping->interpreter || key_mode(key) == MODE_QUIET;
    int most_blocks = key_region(key) ? BLOCKS_IN_A_LOOP : BLOCKS_IN_A_FRAGMENT;
    int most = key_mode(key) == MODE_STEP ? 1 : MOST_INSTRUCTIONS;
    out.first = instructions, out.end = gather(key_pc(key), mapping, most, most_blocks);
    return out.end == instructions ? 0 : end_of(out.end - 1) - key_pc(key);
}

/* Probes and lookups run while some register is put aside. A burst's steps are all the engine's. */
static void record_added_code(const Fragment *fragment) {
    const RecoveryPoint *point = &cache.points[fragment[-1].points_end];
    const RecoveryPoint *end = &cache.points[cache.point_count];
    while (point < end) {
        u16 first = point->offset;
        State state = 0;
        for (; point < end && (is_added_code(point->state) || is_stepping()); point++) state |= point->state;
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
    const Instruction *end = out.end;
    u32 mode = key_mode(fragment->key), region = key_region(fragment->key);
    bool enters_region = region && mode == entry_mode(region);
    bool loops = region && !enters_region && branch_to_start(end);
    u8 *start = place_fragment(cache.hot, mode == MODE_INDIRECT, loops);
    fragment->start = cache_offset(start), fragment->quiet = out.quiet;
    out = (Output){start, fragment, mapping, key_pc(fragment->key), 0, 0, fragment->quiet, instructions, end, 0};
    begin_fragment(mode == MODE_INDIRECT);
    fragment->entry = out.at - start;
    if (mode == MODE_STEP) {
        BlockRecord step = {.pc = out.pc, .mapping = mapping->number, .kind = BLOCK_STEP};
        block_number(step, instructions->bytes, instructions->length);
        fragment->operand = memory_operand(instructions);
    }
    if (!enters_region) emit_body(end);
    else emit_region_entry(region), emit_jump_to_key(out.pc);
    end_fragment();
    cache.hot = out.at;
    record_added_code(fragment);
    record_copies(fragment);
}
