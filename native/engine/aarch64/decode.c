#include "decode.h"

static void may_name(Instruction *i, int field) { i->registers |= 1u << register_at(i, field); }

static bool is_flag_branch(u32 word) { return MATCHES(word, 0xff000000, 0x54000000); }

int distance_bits(u32 branch) {
    return MATCHES(branch, 0x7c000000, ALWAYS) ? 26 : MATCHES(branch, 0x7e000000, 0x36000000) ? 14 : 19;
}

Condition condition_of(const Instruction *branch) {
    return branch->word & ~(((1u << distance_bits(branch->word)) - 1) << 5);
}

Condition opposite_of(const Instruction *branch) {
    return condition_of(branch) ^ (is_flag_branch(branch->word) ? 1 : 1 << 24);
}

u64 address_in(const Instruction *i) {
    u64 pc = (u64)i->bytes, words = signed_bits(i->word, 23, 5);
    if (i->form == FORM_LITERAL) return pc + 4 * words;
    u64 distance = 4 * words + BITS(i->word, 30, 29);
    return BIT(i->word, 31) ? (pc & -4096ul) + 4096 * distance : pc + distance;
}

static void decode_direct(Instruction *i, enum Flow flow) {
    int bits = distance_bits(i->word), low = bits == 26 ? 0 : 5;
    i->flow = flow, i->displacement = 4 * signed_bits(i->word, low + bits - 1, low) - 4;
}

/* br, blr and ret, and their forms that authenticate the target. */
static void decode_indirect(Instruction *i) {
    static const u8 flows[] = {FLOW_JUMP_INDIRECT, FLOW_CALL_INDIRECT, FLOW_RETURN};
    u32 word = i->word, kind = BITS(word, 22, 21);
    bool plain = MATCHES(word, 0xff9ffc1f, 0xd61f0000) && kind < 3;
    bool with_zero = MATCHES(word, 0xffdff81f, 0xd61f081f), with_sp = (word | 0x400) == 0xd65f0fff;
    bool with_register = MATCHES(word, 0xffdff800, 0xd71f0800);
    i->flow = plain || with_zero || with_sp || with_register ? flows[kind] : FLOW_UNKNOWN;
    may_name(i, RN), may_name(i, RT);
}

static void decode_system(Instruction *i) {
    enum { PACM = 0xd50324ff }; /* it mixes the pc into the next signature */
    u32 word = i->word;
    bool starts_sme = (MATCHES(word, 0xfffff9ff, 0xd503417f) && BITS(word, 10, 9)) ||
                      MATCHES(word, 0xffffffe0, 0xd51b4240);
    i->flow = starts_sme ? FLOW_REFUSED : word == PACM ? FLOW_UNKNOWN : FLOW_NEXT;
    may_name(i, RT);
}

static void decode_control(Instruction *i) {
    u32 word = i->word;
    if (MATCHES(word, 0x7c000000, ALWAYS)) {
        decode_direct(i, BIT(word, 31) ? FLOW_CALL : FLOW_JUMP);
    } else if (is_flag_branch(word)) {
        decode_direct(i, BITS(word, 3, 1) == 7 ? FLOW_JUMP : FLOW_BRANCH);
    } else if (MATCHES(word, 0x7c000000, 0x34000000)) { /* cbz, tbz and their opposites */
        may_name(i, RT);
        decode_direct(i, names_x18(i) ? FLOW_SHORT_BRANCH : FLOW_BRANCH);
    } else if (MATCHES(word, 0xff000000, 0xd4000000)) {
        i->flow = MATCHES(word, 0x00e0001f, 1) ? FLOW_SYSCALL : FLOW_TRAP;
    } else if (MATCHES(word, 0xffc00000, 0xd5000000)) {
        decode_system(i);
    } else {
        decode_indirect(i);
    }
}

static void decode_immediate(Instruction *i) {
    enum { ADDRESS = 1, MOVE_WIDE = 5, EXTRACT = 7 };
    u32 kind = BITS(i->word, 25, 23);
    may_name(i, RT);
    if (kind <= ADDRESS) i->form = FORM_ADDRESS;
    else if (kind != MOVE_WIDE) may_name(i, RN);
    if (kind == EXTRACT) may_name(i, RM);
    /* It authenticates against an address that is relative to the pc. */
    if (kind == EXTRACT && BITS(i->word, 30, 29)) i->flow = FLOW_UNKNOWN;
}

static void decode_register(Instruction *i) {
    may_name(i, RT), may_name(i, RN), may_name(i, RM);
    if (BITS(i->word, 28, 24) == 0x1b) may_name(i, RT2);
    if (MATCHES(i->word, 0xffff8000, 0xdac18000)) i->flow = FLOW_UNKNOWN; /* it signs with the pc */
}

/* Also the ordered loads and stores, and compare-and-swap. */
static void decode_exclusive(Instruction *i) {
    u32 word = i->word;
    may_name(i, RM), may_name(i, RT2);
    if (BIT(word, 23)) return;
    if (BIT(word, 21) && !BIT(word, 31)) i->registers |= i->registers << 1; /* casp has two pairs */
    else i->form = BIT(word, 22) ? FORM_LOAD_EXCLUSIVE : FORM_STORE_EXCLUSIVE;
    if (BIT(word, 24)) i->flow = FLOW_UNKNOWN;
}

static void decode_memory(Instruction *i) {
    enum { EXCLUSIVE_OR_STRUCTURE, LITERAL_OR_RARE, PAIR, SINGLE };
    u32 word = i->word, kind = BITS(word, 29, 28);
    i->counted = BIT(word, 26) && !copies_or_fills(word);
    if (!i->counted) may_name(i, RT);
    if (kind == LITERAL_OR_RARE && !BIT(word, 24)) return (void)(i->form = FORM_LITERAL);
    may_name(i, RN);
    if (kind == EXCLUSIVE_OR_STRUCTURE && !i->counted) decode_exclusive(i);
    else if (kind == PAIR && !i->counted) may_name(i, RT2);
    else if (kind < PAIR || (kind == SINGLE && !BIT(word, 24) && BIT(word, 21))) may_name(i, RM);
    /* These name eight registers, or two pairs. */
    bool of_64_bytes = MATCHES(word, 0xffe08c00, 0xf8208000) && BITS(word, 14, 12) % 4;
    if (of_64_bytes || MATCHES(word, 0xbf20fc00, 0x19200c00)) i->flow = FLOW_UNKNOWN;
}

static void decode_neon(Instruction *i) {
    u32 word = i->word;
    bool to_fixed_point = MATCHES(word, 0x5f200000, 0x1e000000);
    bool to_integer = MATCHES(word, 0x5f20fc00, 0x1e200000), copies = MATCHES(word, 0x9fe08400, 0x0e000400);
    if (to_fixed_point || to_integer || copies) may_name(i, RT), may_name(i, RN);
}

static bool writes_predicate(u32 word) {
    u32 operation = BITS(word, 15, 13);
    switch (word >> 24) {
    case 0x05: return BIT(word, 21) && (operation == 2 || BITS(word, 15, 10) == 0x0e);
    case 0x24: return true;
    case 0x25: return !(BIT(word, 21) && BIT(word, 15));
    case 0x45: return BIT(word, 21) && operation == 4;
    case 0x65: return !BIT(word, 21) && (operation & 2 || (operation == 1 && BITS(word, 20, 19) == 2));
    case 0x85: return BITS(word, 23, 22) == 2 && !operation;
    }
    return false;
}

static void decode_sve(Instruction *i) {
    u32 word = i->word, top = word >> 24;
    if (writes_predicate(word)) i->flow = FLOW_NEW_BLOCK;
    if (MATCHES(word, 0xff3ee000, 0x04102000) || MATCHES(word, 0xfffffc00, 0x0420bc00)) {
        i->form = FORM_PREFIX;
    } else if (BIT(word, 31)) {
        bool broadcasts = MATCHES(word, 0xfe408000, 0x84408000);
        may_name(i, RN);
        if (!broadcasts) may_name(i, RM);
    } else if (top == 0x05 || top == 0x25 || (top == 0x04 && BIT(word, 21) && BIT(word, 14))) {
        may_name(i, RT), may_name(i, RN), may_name(i, RM);
    }
}

void decode(const u8 *bytes, Instruction *i) {
    u32 word;
    __builtin_memcpy(&word, bytes, sizeof word);
    *i = (Instruction){.bytes = bytes, .word = word, .length = sizeof word};
    if ((u64)bytes % sizeof word) return (void)(i->flow = FLOW_UNKNOWN);
    switch (BITS(word, 28, 25)) {
    case 0: i->flow = BIT(word, 31) ? FLOW_REFUSED : word >> 16 ? FLOW_UNKNOWN : FLOW_TRAP; return;
    case 1: case 3: i->flow = FLOW_UNKNOWN; return;
    case 2: i->counted = true; return decode_sve(i);
    case 7: case 15: i->counted = true; return decode_neon(i);
    case 8: case 9: return decode_immediate(i);
    case 10: case 11: return decode_control(i);
    case 5: case 13: return decode_register(i);
    default: return decode_memory(i);
    }
}
