/* Which instructions the translator has to add something to. */
#pragma once
#include "backend.h"

/* Instructions with the same governing predicate and size of element have the same active lanes,
 * so those of a block share a count. A group is the predicate times 4, plus the size's logarithm. */
enum { NO_GROUP = -1, GROUPS = 4 * GOVERNING_PREDICATES };
/* NO_GROUP unless a predicate decides the instruction's arithmetic or bytes. */
int group_of(const Instruction *i);
static inline int predicate_of(int group) { return group / 4; }
static inline int element_shift(int group) { return group % 4; }

enum { EXTEND_UNSIGNED_WORD = 2, EXTEND_NONE = 3, EXTEND_SIGNED_WORD = 6 }; /* of an Operand's index */
