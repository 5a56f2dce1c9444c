/* Which instructions the translator has to add something to. */
#pragma once
#include "decode.h"

/* The common floating-point arithmetic: a hint, never a count. */
bool looks_arithmetic(const Instruction *i);
/* True of every counted instruction that has FLOPs, and of a few more. */
bool may_have_flops(const Instruction *i);
bool is_repeated_string(const Instruction *i);
/* cmps and scas, which can stop early. */
bool is_string_search(const Instruction *i);
/* How many lanes the opmask governs, if it decides the instruction's arithmetic or bytes; else 0. */
int masked_lanes(const Instruction *i);
int mask_register(const Instruction *i);
/* A full AMX tile has 16 rows of 16 32-bit lanes, and each lane of a product sums 16 terms. */
enum { TILE_ACCESS_LANES = 16 * 16, TILE_PRODUCT_LANES = 16 * 16 * 16 };
/* One of those two for a tile load, store or product; else 0. */
int tile_lanes(const Instruction *i);
/* It may change the shapes of the tiles. */
bool configures_tiles(const Instruction *i);
/* The most lanes of an instruction whose work is known only as it runs; 0 for the others. */
static inline int varying_lanes(const Instruction *i) { return masked_lanes(i) ?: tile_lanes(i); }
bool touches_mxcsr(const Instruction *i);
/* An atomic operation that may hand work to another thread. Reference counts use additions,
 * so those qualify only in an OpenMP runtime. */
bool may_hand_over(const Instruction *i, bool openmp);
/* A 32-bit store or update at this offset from a register other than the stack pointer. */
bool updates_field(const Instruction *i, int offset);
/* Common instructions that do not read the arithmetic flags. */
bool ignores_flags(const Instruction *i);
