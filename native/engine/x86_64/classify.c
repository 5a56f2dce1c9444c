#include "classify.h"

bool is_repeated_string(const Instruction *i) { return is_string(i) && i->simd_prefix >= 2; }

bool is_string_search(const Instruction *i) { return (i->opcode & 6) == 6; }

static bool is_basic_arithmetic(u8 opcode) {
    return opcode == 0x51 || opcode == 0x58 || opcode == 0x59 || (opcode & 0xfc) == 0x5c;
}

static bool is_fused(u8 opcode) { return opcode >= 0x96 && opcode <= 0xbf && (opcode & 15) >= 6; }

bool looks_arithmetic(const Instruction *i) {
    return i->map == 1 ? is_basic_arithmetic(i->opcode) : i->map == 2 && is_fused(i->opcode);
}

int mask_register(const Instruction *i) {
    return i->encoding == EVEX ? i->bytes[i->prefix_at + 3] & 7 : 0;
}

/* The next functions give the bytes that one bit of the mask governs, or one of these. */
enum { NOT_WEIGHED = 0, SCALAR = -1 };

static int dword_or_qword(const Instruction *i) { return i->wide ? 8 : 4; }
static int byte_or_word(const Instruction *i) { return i->wide ? 2 : 1; }

/* In maps 1 and 5, the prefix tells a scalar form from a packed one. Maps 5 and 6 hold FP16. */
static int by_prefix(const Instruction *i) {
    return i->simd_prefix >= 2 ? SCALAR : i->map == 5 ? 2 : dword_or_qword(i);
}

/* In the other maps, a scalar form has the opcode after the packed one's. */
static int by_opcode(const Instruction *i) {
    if (i->opcode & 1) return SCALAR;
    return i->map == 6 || !i->simd_prefix ? 2 : dword_or_qword(i);
}

/* The map and the opcode as one number: 0x258 is opcode 0x58 of map 2. */
static int operation(const Instruction *i) { return i->map << 8 | i->opcode; }

bool may_have_flops(const Instruction *i) {
    if (i->map == 0) return !is_string(i); /* x87 */
    if (i->map > 3 || looks_arithmetic(i)) return true;
    switch (operation(i)) {
    case 0x10f: case 0x152: case 0x153: case 0x17c: case 0x17d: case 0x1d0: case 0x24c ... 0x24f:
    case 0x252: case 0x25c: case 0x26c: case 0x2ca ... 0x2cd: case 0x340: case 0x341: case 0x350:
    case 0x351: case 0x35c ... 0x35f: case 0x368 ... 0x36f: case 0x378 ... 0x37f: return true;
    }
    return false;
}

static int arithmetic_lane(const Instruction *i) {
    if ((i->map == 1 || i->map == 5) && is_basic_arithmetic(i->opcode)) return by_prefix(i);
    if ((i->map == 2 || i->map == 6) && is_fused(i->opcode))
        return (i->opcode & 15) != 7 ? by_opcode(i) : i->map == 6 ? 2 : dword_or_qword(i);
    switch (operation(i)) {
    case 0x24c ... 0x24f: case 0x2ca ... 0x2cd: case 0x64c ... 0x64f: /* reciprocals */
    case 0x350 ... 0x351: return by_opcode(i);                        /* vrange */
    case 0x656: case 0x6d6: return 4;                                 /* complex pairs */
    case 0x657: case 0x6d7: return SCALAR;
    /* Integer add, subtract, multiply, min, max, average and absolute value; dot products. */
    case 0x1d8: case 0x1da: case 0x1dc: case 0x1de: case 0x1e0: case 0x1e8: case 0x1ec:
    case 0x1f8: case 0x1fc: case 0x21c: case 0x238: case 0x23c: return 1;
    case 0x1d5: case 0x1d9: case 0x1dd: case 0x1e3 ... 0x1e5: case 0x1e9: case 0x1ea: case 0x1ed:
    case 0x1ee: case 0x1f9: case 0x1fd: case 0x204: case 0x20b: case 0x21d: case 0x23a:
    case 0x23e: case 0x342: return 2;
    case 0x1f5: return 4;
    case 0x1d4: case 0x1f4: case 0x1fa: case 0x1fb: case 0x1fe: case 0x21e: case 0x21f:
    case 0x228: case 0x239: case 0x23b: case 0x23d: case 0x23f: case 0x240: case 0x250 ... 0x253:
    case 0x2b4: case 0x2b5: return dword_or_qword(i);
    }
    return NOT_WEIGHED;
}

/* A conversion's lane is the larger of its source and result elements. */
static int conversion_lane(const Instruction *i) {
    static const u8 widened[] = {2, 4, 8, 4, 8, 8}; /* by the last digit of vpmov's opcode */
    u8 prefix = i->simd_prefix;
    switch (operation(i)) {
    case 0x15a: case 0x55a: return prefix >= 2 ? SCALAR : 8;
    case 0x15b: case 0x55b: return dword_or_qword(i);
    case 0x178: case 0x179: case 0x578: case 0x579: return prefix ? 8 : dword_or_qword(i);
    case 0x17a: case 0x57a: return prefix == 3 ? dword_or_qword(i) : 8;
    case 0x17b: case 0x1e6: case 0x57b: return 8;
    case 0x210 ... 0x215: return prefix == 2 ? widened[i->opcode & 7] : i->opcode == 0x13 ? 4 : 0;
    case 0x220 ... 0x225: case 0x230 ... 0x235: return widened[i->opcode & 7];
    case 0x272: return prefix == 2 ? 4 : NOT_WEIGHED;
    case 0x31d: return 4;
    case 0x51d: case 0x613: return prefix ? 4 : SCALAR;
    case 0x57c: case 0x57d: return 2;
    }
    return NOT_WEIGHED;
}

/* Moves, gathers, logic, compares and rounding, which touch memory only for their active lanes.
 * Shuffles and broadcasts read their whole operand whatever the mask says. */
static int accessed_lane(const Instruction *i) {
    switch (operation(i)) {
    case 0x110: case 0x111: case 0x128: case 0x129: case 0x154 ... 0x157: case 0x1c2:
    case 0x510: case 0x511: return by_prefix(i);
    case 0x16f: case 0x17f: return i->simd_prefix == 3 ? byte_or_word(i) : dword_or_qword(i);
    case 0x164: case 0x174: return 1;
    case 0x165: case 0x171: case 0x175: return 2;
    case 0x226: case 0x254: case 0x262: case 0x263: case 0x266: case 0x33e: case 0x33f:
        return byte_or_word(i);
    case 0x166: case 0x172: case 0x173: case 0x176: case 0x1db: case 0x1df: case 0x1eb:
    case 0x1ef: case 0x227: case 0x229: case 0x237: case 0x244 ... 0x247: case 0x255: case 0x264:
    case 0x265: case 0x288 ... 0x28b: case 0x290: case 0x292: case 0x2a0: case 0x2a2:
    case 0x309: case 0x31e: case 0x31f: case 0x325: return dword_or_qword(i);
    case 0x291: case 0x293: case 0x2a1: case 0x2a3: return 8; /* 64-bit indices */
    case 0x22c: case 0x22d: case 0x242: case 0x243: case 0x308: case 0x326: case 0x327:
    case 0x354 ... 0x357: case 0x366: case 0x367: case 0x62c: case 0x62d: case 0x642:
    case 0x643: return by_opcode(i);
    case 0x30a: case 0x30b: return SCALAR;
    case 0x3c2: return i->simd_prefix ? SCALAR : 2;
    }
    return conversion_lane(i);
}

int masked_lanes(const Instruction *i) {
    if (!mask_register(i)) return 0;
    u8 fields = i->bytes[i->prefix_at + 3];
    bool broadcast = fields & 0x10;
    int size = arithmetic_lane(i) ?: has_memory(i) && !broadcast ? accessed_lane(i) : NOT_WEIGHED;
    if (size <= 0) return -size;
    /* Between registers, the broadcast bit turns the length bits into a rounding mode. */
    int length = broadcast && !has_memory(i) ? 2 : fields >> 5 & 3;
    return length > 2 ? 0 : (16 << length) / size;
}

int tile_lanes(const Instruction *i) {
    if (i->encoding != VEX3 || i->map != 2) return 0;
    if (has_memory(i)) return i->opcode == 0x4b ? TILE_ACCESS_LANES : 0;
    return i->opcode == 0x5c || i->opcode == 0x5e || i->opcode == 0x6c ? TILE_PRODUCT_LANES : 0;
}

int varying_lanes(const Instruction *i) { return masked_lanes(i) ?: tile_lanes(i); }

bool configures_tiles(const Instruction *i) {
    if (i->encoding == VEX3) return i->map == 2 && i->opcode == 0x49 && !i->simd_prefix;
    return i->map == 1 && i->opcode == 0xae && has_memory(i) && modrm_reg(i) == 5; /* xrstor */
}

bool touches_mxcsr(const Instruction *i) {
    if (i->map != 1 || !has_memory(i)) return false;
    int reg = modrm_reg(i);
    return (i->opcode == 0xae && reg < 7) || (i->opcode == 0xc7 && reg >= 3 && reg <= 5);
}

bool may_hand_over(const Instruction *i, bool openmp) {
    if (i->encoding != LEGACY) return false;
    if (i->map == 0 && (i->opcode & ~1) == 0x86) return has_memory(i); /* xchg */
    if (i->map == 1 && i->opcode == 0xae) return i->modrm == 0xf0;     /* mfence */
    if (!i->locked) return false;
    bool compares = i->map == 1 && (i->opcode & ~1) == 0xb0;
    bool fences = i->map == 0 && i->opcode == 0x83 && modrm_reg(i) == 1; /* lock or */
    return openmp || compares || fences;
}

bool updates_field(const Instruction *i, int offset) {
    if (i->displacement != offset || i->map || i->wide || i->operand16 || i->modrm >> 6 != 1)
        return false;
    if ((i->modrm & 7) == 4 && !(i->rex & REX_B)) return false;
    int reg = modrm_reg(i);
    switch (i->opcode) {
    case 0x01: case 0x29: case 0x89: return true;
    case 0x81: case 0x83: return reg == 0 || reg == 5;
    case 0xff: return reg < 2;
    }
    return false;
}

/* A gather's index is a vector, which the reader of bursts knows and leaves out of account. */
Operand memory_operand(const Instruction *i) {
    Operand operand = {.base = NO_REGISTER, .index = NO_REGISTER};
    if (!has_memory(i) || i->rip_relative) return operand;
    u8 extensions = i->encoding >= VEX3 ? ~i->bytes[i->prefix_at + 1] >> 5 : i->encoding ? 0 : i->rex;
    int high_base = extensions & REX_B ? 8 : 0, high_index = extensions & REX_X ? 8 : 0;
    if ((i->modrm & 7) != RSP) return operand.base = high_base | (i->modrm & 7), operand;
    u8 sib = i->bytes[i->modrm_at + 1];
    int index = high_index | (sib >> 3 & 7);
    if ((sib & 7) != RBP || i->modrm >> 6) operand.base = high_base | (sib & 7);
    if (index != RSP) operand.index = index, operand.shift = sib >> 6;
    return operand;
}

/* Without a REX prefix, the numbers 4 to 7 may be the second bytes of the first four registers. */
static bool is_named(int field, bool extended, const Instruction *i, int reg) {
    return ((field & 7) | extended << 3) == reg || (!i->rex && (field & 7) == reg + 4);
}

bool may_write(const Instruction *i, int reg) {
    bool unnamed = operation(i) == 0x101 || (operation(i) & ~1) == 0x1a6; /* rdtscp; VIA's ciphers */
    if (i->encoding != LEGACY || i->map > 1 || unnamed) return true;
    if (i->modrm_at)
        return is_named(modrm_reg(i), i->rex & REX_R, i, reg) ||
               (!has_memory(i) && is_named(i->modrm, i->rex & REX_B, i, reg));
    switch (operation(i)) {
    case 0x58 ... 0x5f: case 0x90 ... 0x97: case 0xb0 ... 0xbf: return is_named(i->opcode, i->rex & REX_B, i, reg);
    case 0x00 ... 0x3d: case 0x50 ... 0x57: case 0x98: case 0x99: case 0xa8: case 0xa9: return false;
    }
    return true;
}

bool ignores_flags(const Instruction *i) {
    if (i->map && i->counted) return true;
    switch (operation(i)) {
    case 0x50 ... 0x5f: case 0x63: case 0x88 ... 0x8b: case 0x8d: case 0x90: case 0xb8 ... 0xbf:
    case 0xc1: case 0xc7: case 0x10d: case 0x118: case 0x11e: case 0x11f: case 0x1af:
    case 0x1b6: case 0x1b7: case 0x1be: case 0x1bf:
        return i->flow == FLOW_NEXT && !(i->opcode == 0xc1 && (modrm_reg(i) & 6) == 2);
    }
    return i->flag_use != FLAGS_KEPT;
}
