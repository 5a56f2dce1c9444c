#include "links.h"

/* A longer jump is a tail call, and leaves the region. */
#define REGION_REACH 65536

static Exit *emit_unlinked(Condition condition, enum ExitKind kind, u64 key) {
    Exit *exit = add_exit(kind, key);
    emit_linkable_branch(condition, exit);
    return exit;
}

static void emit_link(Condition condition, u64 key, bool backward) {
    if (is_stepping()) return emit_branch(condition, add_exit(EXIT_STEP, key_pc(key)));
    /* The fragments of a file are all dropped together, so links among them are never undone. */
    bool lasting = !NO_LINKING && !backward && !out.mapping->generated && in_own_mapping(key_pc(key));
    Fragment *target = lasting ? cache_find(key) : NULL;
    if (target) return emit_branch(condition, entry_of(target));
    Exit *exit = emit_unlinked(condition, EXIT_LINK, key);
    exit->backward = backward, exit->warm = out.fragment->warm;
    exit->removable = lasting && condition == ALWAYS;
}

void emit_jump_to_key(u64 key) { emit_link(ALWAYS, key, false); }

void emit_local_branch(Condition condition, u64 target, const u8 *top) {
    u64 key = out.fragment->key;
    bool near = in_own_mapping(target) && target - out.pc + REGION_REACH < 2 * REGION_REACH;
    if (key_region(key) && target == key_pc(key) && top) return emit_branch(condition, top);
    if (key_region(key) && near) return emit_link(condition, make_key(target, key_mode(key)), false);
    /* The context can change inside the interpreter, so its loops cannot be regions. */
    bool backward = near && target < out.pc && !out.mapping->interpreter;
    if (near && key_mode(key) == MODE_QUIET && !(backward && target >= key_pc(key)))
        return emit_link(condition, make_key(target, MODE_QUIET), false);
    emit_link(condition, key_pc(target), backward);
}

void emit_continuation(void) {
    change_state(0, IN_COPY);
    emit_local_branch(ALWAYS, out.pc, NULL);
}

void emit_loop_exit(const Instruction *latch) {
    change_state(0, IN_COPY);
    emit_local_branch(opposite_of(latch), end_of(latch), NULL);
}

u64 *add_expected_target(void) {
    *cache.literals = NOT_BOUND;
    return cache.literals++;
}

void emit_unless_bound(Condition differs, u64 stub, const u64 *expected) {
    emit_unlinked(differs, EXIT_BIND, stub)->expected = cache_offset(expected);
}

/* Its exit must be the next after the one that binds it. */
void emit_jump_if_bound(u64 stub) {
    emit_unlinked(ALWAYS, EXIT_LINK, make_key(stub, out.mapping->interpreter ? MODE_QUIET : MODE_DIRECT));
}
