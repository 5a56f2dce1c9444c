/* Writes machine code at `out.at`. All of this needs the lock. */
#pragma once
#include "output.h"

/* The rest of enum RecoveryState. */
enum {
    RCX_SPILLED = FIRST_MACHINE_STATE,
    R11_SPILLED = FIRST_MACHINE_STATE << 1,
    OTHER_SPILLED = FIRST_MACHINE_STATE << 2, /* the register in the top three bits */
    FLAGS_IN_AX = FIRST_MACHINE_STATE << 3,
    RETURN_PUSHED = FIRST_MACHINE_STATE << 4,
    OTHER_SHIFT = 13,
};

/* Opcodes that take a ModRM byte. In a group, the register field picks the operation. */
enum Opcode {
    OP_ADD_TO = 0x01, OP_ADD = 0x03, OP_AND = 0x23, OP_XOR = 0x33, OP_CMP = 0x3b,
    OP_GROUP_BYTE = 0x80, OP_GROUP_32 = 0x81, OP_GROUP_8 = 0x83, OP_TEST = 0x85,
    OP_STORE = 0x89, OP_LOAD = 0x8b, OP_LEA = 0x8d, OP_SHIFT = 0xc1, OP_STORE_32 = 0xc7,
    OP_UNARY = 0xf7, OP_GROUP_FF = 0xff,
    OP_SETO = 0x0f90, OP_IMUL = 0x0faf, OP_MOVZX_16 = 0x0fb7, OP_POPCNT = 0x0fb8,
    WIDE = 1 << 16, /* 64-bit operands */
};
enum Operation {
    DO_ADD = 0, DO_OR = 1, DO_AND = 4, DO_SUB = 5, DO_CMP = 7, /* OP_GROUP_BYTE, _32 and _8 */
    DO_SHL = 4, DO_SHR = 5,                                    /* OP_SHIFT */
    DO_NOT = 2, DO_NEG = 3,                                    /* OP_UNARY */
    DO_INC = 0, DO_JUMP = 4, DO_PUSH = 6,                      /* OP_GROUP_FF */
};
enum { MOD_MEMORY = 0x00, MOD_OFFSET_8 = 0x40, MOD_OFFSET_32 = 0x80, MOD_REGISTER = 0xc0 };
enum { RM_SIB = 4, RM_RIP = 5, SIB_NO_INDEX = 4 << 3, SIB_NO_BASE = 5, SIB_TIMES_8 = 3 << 6 };
enum Byte {
    PREFIX_FS = 0x64, PREFIX_GS = 0x65, PREFIX_ADDRESS32 = 0x67, PREFIX_F3 = 0xf3,
    POP = 0x58, PUSH_32 = 0x68, SAHF = 0x9e, LAHF = 0x9f, LOAD_CONSTANT = 0xb8,
    LOOP = 0xe2, JRCXZ = 0xe3, JUMP_SHORT = 0xeb,
};

extern bool tuned_for_amd;

static inline void emit_byte(u8 value) { *out.at++ = value; }
static inline void emit_32(u32 value) { __builtin_memcpy(out.at, &value, 4), out.at += 4; }
static inline void emit_64(u64 value) { __builtin_memcpy(out.at, &value, 8), out.at += 8; }
static inline bool fits_32(i64 value) { return value == (int32_t)value; }
/* Whether an instruction that starts about here can address it relative to RIP. */
static inline bool within_reach(u64 address) {
    return fits_32(address - (u64)out.at + 64) && fits_32(address - (u64)out.at - 64);
}
void emit_bytes(const u8 *bytes, size_t size);

void emit_registers(int opcode, int reg, int other);
void emit_memory(int opcode, int reg, int base, int32_t offset);
/* The operand is at `offset` in the thread's state, plus the register `index` if there is one. */
void emit_thread(int opcode, int reg, u32 offset);
void emit_thread_indexed(int opcode, int reg, int index, u32 offset);
/* The operand is at `offset` plus eight times `index`. */
void emit_scaled(int opcode, int reg, int index, u32 offset);
void emit_near(int opcode, int reg, const void *address);
void emit_load_constant(int reg, u64 value);
void emit_pop(int reg);
void emit_load_mask(int reg, int mask, int lanes);
void emit_padding(int size);

void emit_far_jump(u64 target);

/* Frees registers (RCX_SPILLED, R11_SPILLED) and the flags (FLAGS_IN_AX), and gives them back. */
void emit_save(u16 what);
void emit_restore(u16 what);
