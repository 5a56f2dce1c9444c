#include "classify.h"

/* The next functions give the logarithm of an element's bytes, or this. */
enum { NOT_WEIGHED = -1, BYTE, HALF, WORD, DOUBLE };

static int operation(u32 word) { return BITS(word, 15, 13); }
static int size_field(u32 word) { return BITS(word, 23, 22); }
static int memory_size(u32 word) { return BITS(word, 24, 23); }

/* Those of a contiguous load that may widen what it loads, by its `dtype`. */
static int loaded_element(u32 word) { return "0123312332233213"[BITS(word, 24, 21)] - '0'; }
static int loaded_memory(u32 word) { return "0000211111220003"[BITS(word, 24, 21)] - '0'; }

static int float_element(u32 word) {
    int size = size_field(word) ?: HALF, kind = BITS(word, 20, 16); /* size 0 is BF16 */
    bool weighed;
    if (BIT(word, 24) && BIT(word, 21)) {
        weighed = true; /* fused */
    } else if (BIT(word, 24)) {
        bool binary = operation(word) == 4 && kind >> 3 != 2, root = operation(word) == 5 && kind == 13;
        weighed = binary || root || (operation(word) == 1 && (kind < 8 || kind == 24)); /* reductions */
    } else {
        bool complex_fused = !BIT(word, 15), complex_sum = operation(word) == 4 && kind < 2;
        weighed = !BIT(word, 21) && (complex_fused || complex_sum || (operation(word) >> 1 == 2 && kind >> 3 == 2));
    }
    return weighed ? size : NOT_WEIGHED;
}

static int gathered_element(u32 word) {
    if (BIT(word, 30)) return MATCHES(word, 0xffe0e000, 0xc400a000) ? NOT_WEIGHED : DOUBLE; /* 128 bits */
    bool whole_or_prefetch = memory_size(word) == DOUBLE || (!BITS(word, 22, 21) && operation(word) >= 6);
    bool broadcast = BIT(word, 22) && BIT(word, 15);
    return whole_or_prefetch || broadcast ? NOT_WEIGHED : WORD;
}

static int contiguous_element(u32 word) {
    switch (operation(word)) {
    case 2: case 3: case 5: return loaded_element(word);
    case 6: return memory_size(word);
    case 7: return BIT(word, 20) ? NOT_WEIGHED : memory_size(word);
    }
    return NOT_WEIGHED;
}

static int stored_element(u32 word) {
    int size = BITS(word, 22, 21), narrowed = size < memory_size(word) ? NOT_WEIGHED : size;
    switch (operation(word)) {
    case 1: return BIT(word, 21) ? NOT_WEIGHED : BIT(word, 22) ? WORD : DOUBLE;
    case 2: return narrowed;
    case 3: return memory_size(word);
    case 4: case 6: return BIT(word, 22) ? WORD : DOUBLE;
    case 5: return size == 3 ? WORD : DOUBLE;
    case 7: return BIT(word, 20) ? memory_size(word) : narrowed;
    }
    return NOT_WEIGHED;
}

static int weighed_element(const Instruction *i) {
    enum { SHIFTS = 4 };
    u32 word = i->word;
    switch (word >> 24) {
    case 0x04: return BIT(word, 21) || operation(word) == SHIFTS || i->form ? NOT_WEIGHED : size_field(word);
    case 0x44: return !BIT(word, 21) && BITS(word, 15, 14) == 2 ? size_field(word) : NOT_WEIGHED;
    case 0x64: case 0x65: return float_element(word);
    case 0x84: case 0x85: case 0xc4: case 0xc5: return gathered_element(word);
    case 0xa4: case 0xa5: return contiguous_element(word);
    case 0xe4: case 0xe5: return stored_element(word);
    }
    return NOT_WEIGHED;
}

int group_of(const Instruction *i) {
    int size = weighed_element(i);
    return size == NOT_WEIGHED ? NO_GROUP : 4 * (int)BITS(i->word, 12, 10) + size;
}

int varying_lanes(const Instruction *i) {
    int group = group_of(i);
    /* Without SVE the instruction will fault, and then counts nothing. */
    return group == NO_GROUP ? 0 : vector_bytes() >> element_shift(group);
}

static bool scalar_has_flops(u32 word) {
    enum { SQUARE_ROOT = 3 };
    if (BIT(word, 24)) return true; /* fused */
    if (!BIT(word, 21)) return false;
    if (BITS(word, 14, 10) == 0x10) return BITS(word, 20, 15) == SQUARE_ROOT;
    return BITS(word, 11, 10) == 2;
}

static bool neon_has_flops(u32 word) {
    if (BIT(word, 24)) return !BIT(word, 10); /* by element, unless it has an immediate */
    if (!BIT(word, 21)) return BIT(word, 10) && (BIT(word, 15) || BIT(word, 22)); /* extras and FP16 */
    if (BIT(word, 10)) return BITS(word, 15, 14) == 3; /* three of one size */
    if (!BIT(word, 11)) return false;                  /* those that widen or narrow integers */
    u32 kind = BITS(word, 16, 12);
    bool across_lanes = BITS(word, 20, 17) == 8;
    return across_lanes ? kind >= 12 && kind < 16 : kind == 29 || kind == 31; /* estimates and roots */
}

bool may_have_flops(const Instruction *i) {
    u32 word = i->word;
    if (is_sve(word)) return word >> 25 == 0x64 >> 1;
    if (BITS(word, 27, 25) != 7) return false;
    return MATCHES(word, 0x50000000, 0x10000000) ? scalar_has_flops(word) : neon_has_flops(word);
}

bool looks_arithmetic(const Instruction *i) { return may_have_flops(i); }

bool may_hand_over(const Instruction *i, bool openmp) {
    u32 word = i->word;
    bool fences = MATCHES(word, 0xfffff0ff, 0xd50330bf), releases = MATCHES(word, 0x3fe08000, 0x08808000);
    bool compares = MATCHES(word, 0x3fa07c00, 0x08a07c00), atomic = MATCHES(word, 0x3f200c00, 0x38200000);
    bool swaps = atomic && BITS(word, 15, 12) == 8, updates = atomic && !BIT(word, 15);
    return fences || releases || compares || swaps || i->form == FORM_LOAD_EXCLUSIVE || (updates && openmp);
}

bool updates_field(const Instruction *i, int offset) {
    u32 word = i->word;
    if (register_at(i, RN) == SP) return false;
    if (MATCHES(word, 0xffc00000, 0xb9000000)) return 4 * (int)BITS(word, 21, 10) == offset;
    if (MATCHES(word, 0xffe00c00, 0xb8000c00)) return signed_bits(word, 20, 12) == offset;
    i64 pair = 4 * signed_bits(word, 21, 15);
    return MATCHES(word, 0xff400000, 0x29000000) && (pair == offset || pair + 4 == offset);
}

/* Changed code need not be seen before an `isb`. */
bool may_rewrite_next(const Instruction *i) { return MATCHES(i->word, 0xfffff0ff, 0xd50330df); }

static bool has_vector_base(u32 word) {
    if (BIT(word, 29)) return BIT(word, 30) && (operation(word) == 1 || (operation(word) == 5 && BIT(word, 22)));
    return BIT(word, 15) && !BIT(word, 22) && (BIT(word, 21) || BIT(word, 30) || operation(word) != 6);
}

/* The shift of a scalar index; negative if there is none. */
static int sve_index_shift(u32 word) {
    int kind = operation(word);
    if (!BIT(word, 29)) return kind == 6 && !BITS(word, 22, 21) ? memory_size(word) : -1; /* a prefetch */
    if (BIT(word, 30)) return kind == 3 || (kind == 2 && BITS(word, 24, 22) != 6) ? memory_size(word) : -1;
    return kind == 2 || kind == 3 ? loaded_memory(word) : kind == 0 || kind == 6 ? memory_size(word) : -1;
}

Operand memory_operand(const Instruction *i) {
    u32 word = i->word;
    Operand operand = {NO_REGISTER, NO_REGISTER, EXTEND_NONE, 0};
    if (is_sve(word) ? !BIT(word, 31) || has_vector_base(word) : !is_load_or_store(word) || i->form == FORM_LITERAL)
        return operand;
    operand.base = register_at(i, copies_or_fills(word) ? RT : RN);
    if (is_sve(word) && sve_index_shift(word) >= 0) {
        operand.index = register_at(i, RM), operand.shift = sve_index_shift(word);
    } else if (MATCHES(word, 0x3b200c00, 0x38200800)) {
        int size = BIT(word, 26) && BIT(word, 23) ? 4 : BITS(word, 31, 30);
        operand = (Operand){operand.base, register_at(i, RM), BITS(word, 15, 13), BIT(word, 12) ? size : 0};
    }
    return operand;
}
