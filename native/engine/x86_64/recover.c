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

u64 accessed_address(const Thread *thread, Operand operand) {
    return (operand.base == NO_REGISTER ? 0 : thread->registers[operand.base]) +
           (operand.index == NO_REGISTER ? 0 : thread->registers[operand.index] << operand.shift);
}

bool is_added_code(State state) { return state & (RCX_SPILLED | R11_SPILLED); }

void correct_block(const Thread *thread, const Fragment *fragment, u64 pc, State state, Corrections *all) {
    if (rounds_in(state)) {
        Interrupted loop = block_around(fragment, key_pc(fragment->key));
        add_correction(all, plain_block(loop.first, loop.end - 1, fragment), rounds_in(state));
    }
    if (state & BETWEEN_BLOCKS) return;
    Interrupted block = block_around(fragment, pc);
    if (state & BLOCK_COUNTED) add_correction(all, plain_block(block.first, block.end, fragment), -1);
    add_correction(all, plain_block(block.first, block.next, fragment), 1);
    if (state & WEIGHED)
        add_correction(all, weighted_block(block.next, fragment),
                       varying_lanes(block.next) ? -thread->weight : -(i64)thread->registers[RCX]);
}
