/* Which instructions the translator has to add something to. */
#pragma once
#include "backend.h"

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
bool touches_mxcsr(const Instruction *i);
/* Common instructions that do not read the arithmetic flags. */
bool ignores_flags(const Instruction *i);
/* For RCX or R11. False only for the common instructions that do not name it. */
bool may_write(const Instruction *i, int reg);
