/* Finds an instruction's length, its memory operand and how it transfers control.
 * What it computes is left to flopline/instructions/, after the run. */
#pragma once
#include "system.h"

#define LONGEST_INSTRUCTION 15

enum Flow {
    FLOW_NEXT,
    FLOW_JUMP,
    FLOW_BRANCH,       /* jcc */
    FLOW_SHORT_BRANCH, /* loop and jrcxz, which have no long form */
    FLOW_CALL,
    FLOW_JUMP_INDIRECT,
    FLOW_CALL_INDIRECT,
    FLOW_RETURN,
    FLOW_SYSCALL,
    FLOW_TRANSACTION, /* xbegin */
    FLOW_TRAP,        /* it raises a signal, so data may follow it */
    FLOW_SEGMENT,     /* it uses GS, which the engine has taken */
    FLOW_UNKNOWN,
};

enum Encoding { LEGACY, VEX2, VEX3, EVEX, XOP };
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
    bool probed;  /* the translator adds code around this very instruction */
} Instruction;

/* Reads only the instruction's own bytes. */
void decode(const u8 *bytes, Instruction *instruction);
bool is_string(const Instruction *i);

/* Of one fragment. */
#define MOST_INSTRUCTIONS 384
static inline bool ends_block(const Instruction *i) { return i->flow != FLOW_NEXT; }

static inline u8 modrm_reg(const Instruction *i) { return i->modrm >> 3 & 7; }
static inline bool has_memory(const Instruction *i) { return i->modrm_at && i->modrm < 0xc0; }
static inline u64 end_of(const Instruction *i) { return (u64)i->bytes + i->length; }
static inline u64 target_of(const Instruction *i) { return end_of(i) + i->displacement; }
