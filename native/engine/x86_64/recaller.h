#pragma once
#include "output.h"

/* Writes the routine of recall.h. It needs a Python whose layout is known. */
void emit_recaller(void);
/* Makes the exit go through that routine, and try again from `out.at` if it knows the stack. */
void recall_before(Exit *exit);
