/* Direct branches: which fragment each leads to, and whether it can be linked at once. */
#pragma once
#include "output.h"

/* To the program's `target`. `top` is where a loop starts over, if this fragment is one. */
void emit_local_branch(Condition condition, u64 target, const u8 *top);
/* Goes on at `out.pc`, in another fragment. */
void emit_continuation(void);
/* Leaves a loop where the conditional branch at its end would not be taken. */
void emit_loop_exit(const Instruction *latch);
void emit_jump_to_key(u64 key);

/* A call through the linkage table goes straight to the function that it has been bound to, while
 * the table still says so. The back end compares the table's entry, in BRANCH_TARGET, with the
 * word that the first gives. The second leaves if they differ, and the third makes the jump. */
u64 *add_expected_target(void);
void emit_unless_bound(Condition differs, u64 stub, const u64 *expected);
void emit_jump_if_bound(u64 stub);
