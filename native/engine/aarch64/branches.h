/* Translates the instructions that transfer control. Calls leave the program's own return address
 * in X30, so that it can be signed, saved and unwound as ever. */
#pragma once
#include "backend.h"

/* `top` is where a loop starts over. */
void emit_transfer(const Instruction *instruction, const u8 *top);
