/* Translates the instructions that transfer control. Calls push the program's own return address,
 * which exceptions, coroutines and NumPy's reuse of temporaries all read. */
#pragma once
#include "backend.h"

/* Any instruction whose flow is not FLOW_NEXT or FLOW_TRAP. `top` is where a loop starts over. */
void emit_transfer(const Instruction *instruction, const u8 *top);
