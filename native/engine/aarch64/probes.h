/* The code that the translator adds between the program's instructions.
 *
 * A block counts in parts: first the active lanes of each of its groups (classify.h), and then its
 * executions. No predicate changes before its last instruction, so all are counted just there. */
#pragma once
#include "blocks.h"
#include "classify.h"

enum { EXECUTIONS = GROUPS }; /* the last part */

/* The block that counts one part of these instructions; BLOCK_NONE if they have no such part. */
u32 part_block(const Instruction *first, const Instruction *end, int part, const Fragment *fragment);

/* Counts `times` executions of the block. */
void emit_count(const Instruction *first, const Instruction *end, int times);
void emit_hand_over(struct Pool *pool);
void emit_frame_events(int count);
