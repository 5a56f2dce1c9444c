/* Translates the instructions that transfer control. Calls push the program's own return address,
 * which exceptions, coroutines and NumPy's reuse of temporaries all read. */
#pragma once
#include "decode.h"

/* Where indirect branches arrive: checks that they were meant for this fragment. */
void emit_landing_pad(void);
/* How far into a pad they arrive. */
int pad_start(void);
/* Any instruction whose flow is not FLOW_NEXT or FLOW_TRAP. `top` is where a loop starts over. */
void emit_transfer(const Instruction *instruction, const u8 *top);
static inline int opposite_of(const Instruction *branch) { return (branch->opcode & 15) ^ 1; }
/* Leaves a loop where the conditional branch at its end would not be taken. */
void emit_loop_exit(const Instruction *latch);
/* Goes on at `out.pc`, in another fragment. */
void emit_continuation(void);
void emit_jump_to_key(u64 key);
