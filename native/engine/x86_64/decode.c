#include "decode.h"

/* What follows each opcode:  . nothing   m ModRM   b imm8   w imm16   z imm16/32   v imm16/32/64
 * B ModRM, imm8   Z ModRM, imm16/32   o an address   e imm16, imm8   g group 3
 * j rel8   J rel32   x nothing, and it traps   X ModRM, and it traps   ? unknown */
static const char one_byte[256] =
    "mmmmbzxxmmmmbzx?"
    "mmmmbzxxmmmmbzxx"
    "mmmmbz?xmmmmbz?x"
    "mmmmbz?xmmmmbz?x"
    "????????????????"
    "................"
    "xx?m????zZbB...."
    "jjjjjjjjjjjjjjjj"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "oooo....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.??BZe.??xbx?"
    "mmmmx?x.mmmmmmmm"
    "jjjjbbbbJJxj...."
    "?x??x.gg......mm";

static const char two_byte[256] =
    "mmmmx.xxxxxxxm.B"
    "mmmmmmmmmmmmmmmm"
    "xxxxxxxxmmmmmmmm"
    "x.x.?xxx?x?xxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.mmxxmmmm"
    "JJJJJJJJJJJJJJJJ"
    "mmmmmmmmmmmmmmmm"
    "...mBmmm..xmBmmm"
    "mmmmmmmmmXBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmX";

static const u8 *read_prefixes(const u8 *at, Instruction *i, bool *gs) {
    for (; at < i->bytes + LONGEST_INSTRUCTION; at++) {
        if ((*at & 0xf0) == 0x40) {
            i->rex = *at, i->prefix_at = at - i->bytes;
            continue;
        }
        switch (*at) {
        case 0x66: i->operand16 = true, i->simd_prefix += !i->simd_prefix; break;
        case 0xf3: i->simd_prefix = 2; break;
        case 0xf2: i->simd_prefix = 3; break;
        case 0x67: i->address32 = true; break;
        case 0xf0: i->locked = true; break;
        case 0x64: i->fs = true; break;
        case 0x65: *gs = true; break;
        case 0x26: case 0x2e: case 0x36: case 0x3e: break;
        default: return at;
        }
        i->rex = 0; /* REX counts only as the last prefix */
    }
    return at;
}

static char vector_form(const Instruction *i) {
    if (i->encoding == XOP) return i->map == 8 ? 'B' : i->map == 9 ? 'm' : i->map == 10 ? 'Z' : '?';
    if (i->map == 1 && i->opcode == 0x77 && i->encoding != EVEX) return '.';
    if (i->map == 1) return two_byte[i->opcode] == 'B' && i->opcode != 0x0f ? 'B' : 'm';
    if (i->map == 3) return 'B';
    return i->map == 2 || i->map == 5 || i->map == 6 ? 'm' : '?';
}

/* Reads from the escape or vector prefix to the opcode, and says what follows it. */
static char read_opcode(const u8 **cursor, Instruction *i) {
    const u8 *at = *cursor;
    i->encoding = *at == 0xc5   ? VEX2
                  : *at == 0xc4 ? VEX3
                  : *at == 0x62 ? EVEX
                  : *at == 0x8f && (at[1] & 0x1f) >= 8 ? XOP
                                                       : LEGACY;
    if (i->encoding == LEGACY) {
        i->wide = i->rex & REX_W;
        if (*at == 0x0f) i->map = 1, at++;
        if (i->map && (*at == 0x38 || *at == 0x3a)) i->map = *at++ == 0x38 ? 2 : 3;
        i->opcode = *at, *cursor = at + 1;
        return i->map == 0 ? one_byte[*at] : i->map == 1 ? two_byte[*at] : i->map == 2 ? 'm' : 'B';
    }
    u8 fields = i->encoding == VEX2 ? at[1] & 0x7f : at[2];
    i->prefix_at = at - i->bytes;
    i->map = i->encoding == VEX2 ? 1 : at[1] & (i->encoding == EVEX ? 7 : 0x1f);
    i->wide = fields >> 7, i->vvvv = ~fields >> 3 & 15, i->simd_prefix = fields & 3;
    at += i->encoding == VEX2 ? 2 : i->encoding == EVEX ? 4 : 3;
    i->opcode = *at, *cursor = at + 1;
    return vector_form(i);
}

static const u8 *read_displacement(const u8 *at, int size, Instruction *i) {
    if (size == 1) i->displacement = (int8_t)*at;
    if (size == 4) __builtin_memcpy(&i->displacement, at, 4);
    return at + size;
}

static const u8 *read_modrm(const u8 *at, Instruction *i) {
    i->modrm_at = at - i->bytes, i->modrm = *at++;
    int mod = i->modrm >> 6, base = i->modrm & 7;
    if (mod == 3) return at;
    i->rip_relative = mod == 0 && base == 5;
    if (base == 4) base = *at++ & 7;
    return read_displacement(at, mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0, i);
}

static int immediate_size(char form, const Instruction *i) {
    int full = i->operand16 && !i->wide ? 2 : 4;
    switch (form) {
    case 'b': case 'B': return 1;
    case 'w': return 2;
    case 'e': return 3;
    case 'z': case 'Z': return full;
    case 'v': return i->wide ? 8 : full;
    case 'o': return i->address32 ? 4 : 8;
    case 'g': return modrm_reg(i) > 1 ? 0 : i->opcode & 1 ? full : 1;
    }
    bool sse4a = i->encoding == LEGACY && i->map == 1 && i->opcode == 0x78 && i->simd_prefix & 1;
    return sse4a ? 2 : 0;
}

static enum Flow one_byte_flow(const Instruction *i) {
    int reg = modrm_reg(i);
    switch (i->opcode) {
    case 0x70 ... 0x7f: return FLOW_BRANCH;
    case 0xe0 ... 0xe3: return FLOW_SHORT_BRANCH;
    case 0xe9: case 0xeb: return FLOW_JUMP;
    case 0xe8: return FLOW_CALL;
    case 0xc2: case 0xc3: return FLOW_RETURN;
    case 0xc7: return i->modrm == 0xf8 ? FLOW_TRANSACTION : FLOW_NEXT;
    case 0xcd: return FLOW_TRAP;
    case 0x8e: return reg == 5 ? FLOW_REFUSED : FLOW_NEXT;
    case 0xff:
        if (reg == 2 || reg == 4) return reg == 2 ? FLOW_CALL_INDIRECT : FLOW_JUMP_INDIRECT;
        return reg == 3 || reg == 5 ? FLOW_UNKNOWN : FLOW_NEXT;
    }
    return FLOW_NEXT;
}

static enum Flow two_byte_flow(const Instruction *i) {
    switch (i->opcode) {
    case 0x80 ... 0x8f: return FLOW_BRANCH;
    case 0x05: return FLOW_SYSCALL;
    case 0xa9: case 0xb5: return FLOW_REFUSED; /* pop gs, lgs */
    case 0xae: /* rdgsbase, wrgsbase */
        return i->simd_prefix == 2 && (i->modrm & 0xe8) == 0xc8 ? FLOW_REFUSED : FLOW_NEXT;
    }
    return FLOW_NEXT;
}

/* Only the common instructions that set the arithmetic flags without reading them. */
static enum FlagUse flag_use(const Instruction *i) {
    int reg = modrm_reg(i), operation = i->opcode >> 3;
    if (i->map == 1) return i->opcode == 0x2e || i->opcode == 0x2f ? FLAGS_SET : FLAGS_KEPT;
    if (i->map) return FLAGS_KEPT;
    switch (i->opcode) {
    case 0x80: case 0x81: case 0x83: operation = reg; /* fall through */
    case 0x00 ... 0x3d: return operation == 2 || operation == 3 ? FLAGS_KEPT : FLAGS_SET;
    case 0x84: case 0x85: case 0xa8: case 0xa9: return FLAGS_SET;
    case 0xf6: case 0xf7: return reg == 0 || reg == 3 ? FLAGS_SET : FLAGS_KEPT;
    case 0xfe: case 0xff: return reg < 2 ? FLAGS_SET_BUT_CARRY : FLAGS_KEPT;
    }
    return FLAGS_KEPT;
}

bool is_string(const Instruction *i) {
    return i->encoding == LEGACY && i->map == 0 && i->opcode >= 0xa4 && i->opcode <= 0xaf &&
           i->opcode != 0xa8 && i->opcode != 0xa9;
}

static bool is_counted(const Instruction *i) {
    u8 opcode = i->opcode;
    if (i->flow != FLOW_NEXT) return false;
    if (i->map == 0) return (opcode & 0xf8) == 0xd8 || (is_string(i) && i->simd_prefix < 2);
    if (i->map == 2 || i->map == 3) /* but for crc32, BMI and the like */
        return opcode < 0xf0 || (opcode & ~1) == 0xfa || i->encoding == EVEX;
    if (i->map != 1) return true;
    if (opcode == 0x77 || opcode == 0xae) return false; /* vzeroupper, emms; MXCSR */
    if (i->encoding != LEGACY) return true;
    switch (opcode) {
    case 0x0f ... 0x17: case 0x28 ... 0x2f: case 0x50 ... 0x7f:
    case 0xc2: case 0xc4 ... 0xc6: case 0xd0 ... 0xfe: return true;
    }
    return false;
}

void decode(const u8 *bytes, Instruction *i) {
    *i = (Instruction){.bytes = bytes};
    bool gs = false;
    const u8 *at = read_prefixes(bytes, i, &gs);
    char form = read_opcode(&at, i);
    if (form == 'm' || form == 'B' || form == 'Z' || form == 'g' || form == 'X')
        at = read_modrm(at, i);
    if (form == 'j' || form == 'J') at = read_displacement(at, form == 'j' ? 1 : 4, i);
    i->length = at + immediate_size(form, i) - bytes;

    if (i->encoding == LEGACY && i->map < 2) i->flow = i->map ? two_byte_flow(i) : one_byte_flow(i);
    if (i->flow == FLOW_TRANSACTION) read_displacement(at, 4, i);
    if (form == 'x' || form == 'X') i->flow = FLOW_TRAP;
    if (gs) i->flow = FLOW_REFUSED;
    /* Intel and AMD disagree about 16-bit branches, and compilers emit none. */
    bool branches = i->flow >= FLOW_JUMP && i->flow <= FLOW_TRANSACTION;
    if (form == '?' || i->length > LONGEST_INSTRUCTION || (i->rip_relative && i->address32) ||
        (branches && i->operand16 && !i->wide))
        i->flow = FLOW_UNKNOWN;
    if (i->flow == FLOW_NEXT) i->flag_use = flag_use(i), i->counted = is_counted(i);
}
