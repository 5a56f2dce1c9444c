/* Finds an instruction's length, its memory operand and how it transfers control.
 * What it computes is left to flopline/instructions/, after the run. */
#pragma once
#include "../flow.h"
#include "../system.h"

#define LONGEST_INSTRUCTION 15

enum Encoding { LEGACY, VEX2, VEX3, EVEX, XOP };
enum { REX = 0x40, REX_W = 8, REX_R = 4, REX_X = 2, REX_B = 1 };
enum FlagUse { FLAGS_KEPT, FLAGS_SET_BUT_CARRY, FLAGS_SET };

typedef struct {
    const u8 *bytes;
    int32_t displacement; /* of the memory operand or the branch */
    u8 length, flow, encoding, map, opcode;
    u8 prefix_at; /* where the REX, VEX, EVEX or XOP prefix is, if there is one */
    u8 modrm_at;  /* 0 if there is none */
    u8 modrm, rex, vvvv;
    u8 simd_prefix; /* as VEX has it: none, 66, F3, F2 */
    u8 flag_use;
    bool wide, operand16, address32, fs, locked, rip_relative;
    bool counted; /* x87, MMX, SSE, VEX or EVEX, or a string instruction that does not repeat */
    bool probed;
} Instruction;

/* Reads only the instruction's own bytes. */
void decode(const u8 *bytes, Instruction *instruction);
bool is_string(const Instruction *i);

/* Of one fragment. */
#define MOST_INSTRUCTIONS 384
/* The longest loop of one block whose body is copied. */
#define LONGEST_COPIED_BLOCK 24

/* The low bits of a conditional branch's opcode. */
typedef int Condition;
enum { IF_EQUAL = 4, IF_NOT_EQUAL = 5, IF_NEGATIVE = 8, ALWAYS = -1 };
static inline Condition opposite_of(const Instruction *branch) { return (branch->opcode & 15) ^ 1; }

static inline u8 modrm_reg(const Instruction *i) { return i->modrm >> 3 & 7; }
static inline bool has_memory(const Instruction *i) { return i->modrm_at && i->modrm < 0xc0; }
