/* The code that the translator adds between the program's instructions.
 * `flags` says what the next instruction does to the flags, and so which of them are free. */
#pragma once
#include "blocks.h"

/* Whether it is a repeated, masked or tile instruction, whose work is known only as it runs. */
bool is_weighed(const Instruction *instruction, bool quiet);
/* The block that counts such an instruction's weight; BLOCK_NONE for others. */
u32 weighted_block(const Instruction *instruction, const Fragment *fragment);

/* Counts this execution of the block, and the `out.rounds` earlier ones. */
void emit_count(u32 block, enum FlagUse flags);
void emit_weigh_before(const Instruction *instruction, u32 block);
void emit_weigh_after(const Instruction *instruction, u32 block);
/* Tile probes use the thread's copy of the shapes, and leave through EXIT_MACHINE to renew it. */
void emit_forget_tile_shapes(void);
void emit_hand_over(struct Pool *pool);
void emit_frame_events(int count, enum FlagUse flags);
void emit_mxcsr_guard(const Instruction *i);
