#include "recover.h"

#include "classify.h"
#include "probes.h"
#include "python.h"
#include "translate.h"

enum { FLAGS_OF_LAHF = 0xd5, FLAG_OVERFLOW = 0x800 };

Position recover(Thread *thread, u64 address) {
    Fragment *fragment = cache_fragment_at(address);
    u32 offset = cache_offset((void *)address) - fragment->start;
    const Mark *mark = &cache.marks[fragment[-1].marks_end];
    while (mark + 1 < &cache.marks[fragment->marks_end] && mark[1].offset <= offset) mark++;

    u64 *registers = thread->registers, pc = key_pc(fragment->key) + mark->pc;
    u16 state = mark->state;
    if (state & IN_COPY) pc += offset - mark->offset;
    if (state & PC_IN_R11) pc = registers[R11];
    if (state & FLAGS_IN_AX) {
        u8 overflow = registers[RAX], others = registers[RAX] >> 8;
        thread->flags &= ~(u64)(FLAGS_OF_LAHF | FLAG_OVERFLOW);
        /* AL is 1 after seto, and 0x80 once emit_restore has added to it. */
        thread->flags |= (others & FLAGS_OF_LAHF) |
                         (overflow == 1 || overflow == 0x80 ? FLAG_OVERFLOW : 0);
    }
    if (state & RCX_SPILLED) registers[RCX] = thread->spilled_rcx;
    if (state & R11_SPILLED) registers[R11] = thread->spilled_r11;
    if (state & OTHER_SPILLED) registers[state >> OTHER_SHIFT] = thread->spilled_other;
    if (state & RETURN_PUSHED) registers[RSP] += 8;
    return (Position){fragment, pc, state};
}

/* Gives the context that the count was taken from, which is one that had it. */
static u64 take_back(Thread *thread, Position at, u64 context, u32 block, i64 amount) {
    if (!block || !amount) return context;
    if (!key_region(at.fragment->key)) context = context_counted_in(thread, context, block);
    add_to_total(thread, context, block, -amount);
    return context;
}

/* A block is counted whole, at one point in it. Before that point, the part that ran is missing.
 * After it, the whole is taken back, and the part that ran is counted in its place. */
static void correct_block(Thread *thread, Position at, u64 context) {
    static Instruction block[MOST_INSTRUCTIONS];
    Instruction *end = block, *split = NULL;
    u64 pc = key_pc(at.fragment->key), last = pc + at.fragment->span;
    while (pc < last && end < block + MOST_INSTRUCTIONS) {
        if (pc == at.pc) split = end;
        decode((const u8 *)pc, end);
        pc += end->length;
        if (!ends_block(end++)) continue;
        if (split) break;
        end = block;
    }
    if (!split) split = end;

    u32 mapping = at.fragment->mapping;
    if (at.state & BLOCK_COUNTED)
        context = take_back(thread, at, context, plain_block(block, end, mapping), 1);
    u32 ran = plain_block(block, split, mapping);
    if (ran) add_to_total(thread, context, ran, 1);
    if (at.state & WEIGHED)
        take_back(thread, at, context, weighted_block(split, mapping),
                  varying_lanes(split) ? thread->weight : (i64)thread->registers[RCX]);
}

void correct_counts(Thread *thread, Position at) {
    if (at.state & (PC_IN_R11 | BETWEEN_BLOCKS) || !at.fragment->counts) return;
    u32 region = key_region(at.fragment->key);
    u64 context = region ? (u64)thread->counters[regions[region].tag] : python_context(thread);
    lock();
    /* A dead fragment's code may be unmapped. */
    if (!at.fragment->dead) correct_block(thread, at, context);
    unlock();
}
