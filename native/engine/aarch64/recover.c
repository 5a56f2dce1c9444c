/* Finds the program's own state from a fragment's recovery points. */
#include "emit.h"
#include "probes.h"

u64 restore_state(Thread *thread, const Fragment *fragment, const RecoveryPoint *point, u32 offset) {
    u64 *registers = thread->registers, pc = key_pc(fragment->key) + point->pc;
    State state = point->state;
    if (state & IN_COPY) pc += offset - point->offset;
    if (state & PC_IN_REGISTER) pc = registers[X17];
    if (state & SPILLED) registers[X16] = thread->spills.x16, registers[X17] = thread->spills.x17;
    if (state & SWAPPED) registers[X18] = thread->spills.x18;
    for (int each = 0; each < borrowed_in(state); each++)
        registers[first_borrowed_in(state) + each] = thread->machine.borrowed[each];
    return pc;
}

u64 accessed_address(const Thread *thread, Operand operand) {
    if (operand.base == NO_REGISTER) return 0;
    u64 index = operand.index == NO_REGISTER || operand.index == ZERO ? 0 : thread->registers[operand.index];
    if (operand.extension == EXTEND_UNSIGNED_WORD) index = (u32)index;
    if (operand.extension == EXTEND_SIGNED_WORD) index = (int32_t)index;
    return thread->registers[operand.base] + (index << operand.shift);
}

bool is_added_code(State state) { return state & (SPILLED | BORROWING) && !(state & FAR_JUMP); }

/* What one execution adds to a part of a block. An element's lowest byte has its bit. */
static int weight_of(const Thread *thread, int part) {
    if (part == EXECUTIONS) return 1;
    int bytes = vector_bytes(), active = 0;
    const u8 *predicate = thread->machine.predicates + predicate_of(part) * bytes / 8;
    for (int at = 0; at < bytes; at += 1 << element_shift(part)) active += BIT(predicate[at / 8], at % 8);
    return active;
}

void correct_block(const Thread *thread, const Fragment *fragment, u64 pc, State state, Corrections *all) {
    /* With rounds yet to count, the block is the loop. */
    if (state & BETWEEN_BLOCKS) pc = key_pc(fragment->key);
    Interrupted block = block_around(fragment, pc);
    for (int part = vector_bytes() ? 0 : EXECUTIONS; part <= EXECUTIONS; part++) {
        u32 whole = part_block(block.first, block.end, part, fragment);
        if (!whole) continue;
        int weight = weight_of(thread, part);
        if (part >= (int)((state & PARTS) >> PARTS_SHIFT)) add_correction(all, whole, weight * rounds_in(state));
        else if (!(state & BETWEEN_BLOCKS)) add_correction(all, whole, -weight);
        add_correction(all, part_block(block.first, block.next, part, fragment), weight);
    }
}
