/* Finds the program's own state from a fragment's recovery points. */
#include "classify.h"
#include "emit.h"
#include "probes.h"

enum { FLAGS_OF_LAHF = 0xd5, FLAG_OVERFLOW = 0x800 };

u64 restore_state(Thread *thread, const Fragment *fragment, const RecoveryPoint *point, u32 offset) {
    u64 *registers = thread->registers, pc = key_pc(fragment->key) + point->pc;
    u16 state = point->state;
    if (state & IN_COPY) pc += offset - point->offset;
    if (state & PC_IN_REGISTER) pc = registers[R11];
    if (state & FLAGS_IN_AX) {
        u8 overflow = registers[RAX], others = registers[RAX] >> 8;
        thread->flags &= ~(u64)(FLAGS_OF_LAHF | FLAG_OVERFLOW);
        /* AL is 1 after seto, and 0x80 once emit_restore has added to it. */
        thread->flags |= (others & FLAGS_OF_LAHF) |
                         (overflow == 1 || overflow == 0x80 ? FLAG_OVERFLOW : 0);
    }
    if (state & RCX_SPILLED) registers[RCX] = thread->spills.rcx;
    if (state & R11_SPILLED) registers[R11] = thread->spills.r11;
    if (state & OTHER_SPILLED) registers[state >> OTHER_SHIFT] = thread->spills.other;
    if (state & RETURN_PUSHED) registers[RSP] += 8;
    return pc;
}

/* A gather's index is a vector, which the reader knows and leaves out of account. */
u64 accessed_address(const Thread *thread, u64 pc) {
    Instruction i;
    decode((const u8 *)pc, &i);
    const u64 *registers = thread->registers;
    if (!has_memory(&i) || i.rip_relative) return 0;
    u8 extensions = i.encoding >= VEX3 ? ~i.bytes[i.prefix_at + 1] >> 5 : i.encoding ? 0 : i.rex;
    int high_base = extensions & REX_B ? 8 : 0, high_index = extensions & REX_X ? 8 : 0;
    if ((i.modrm & 7) != RSP) return registers[high_base | (i.modrm & 7)];
    u8 sib = i.bytes[i.modrm_at + 1];
    int index = high_index | (sib >> 3 & 7);
    bool has_base = (sib & 7) != RBP || i.modrm >> 6;
    return (has_base ? registers[high_base | (sib & 7)] : 0) +
           (index == RSP ? 0 : registers[index] << (sib >> 6));
}

static Instruction block[MOST_INSTRUCTIONS];

int uncounted_rounds(const Fragment *fragment, u16 state, u32 *number) {
    int rounds = state >> ROUNDS_SHIFT & 3;
    if (!rounds) return 0;
    Instruction *latch = block;
    for (decode((const u8 *)key_pc(fragment->key), latch); !ends_block(latch); latch++)
        decode((const u8 *)end_of(latch), latch + 1);
    *number = plain_block(block, latch, fragment);
    return rounds;
}

Correction correction_at(const Thread *thread, const Fragment *fragment, u64 stop, u16 state) {
    Instruction *end = block, *split = NULL;
    u64 pc = key_pc(fragment->key), last = pc + fragment->span;
    while (pc < last && end < block + MOST_INSTRUCTIONS) {
        if (pc == stop) split = end;
        decode((const u8 *)pc, end);
        pc += end->length;
        if (!ends_block(end++)) continue;
        if (split) break;
        end = block;
    }
    if (!split) split = end;

    Correction correction = {.ran = plain_block(block, split, fragment)};
    if (state & BLOCK_COUNTED) correction.counted = plain_block(block, end, fragment);
    if (state & WEIGHED) {
        correction.weighed = weighted_block(split, fragment);
        correction.excess = varying_lanes(split) ? thread->weight : (i64)thread->registers[RCX];
    }
    return correction;
}
