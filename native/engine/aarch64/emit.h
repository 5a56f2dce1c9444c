/* Writes machine code at `out.at`. All of this needs the lock.
 *
 * A conditional branch reaches only 32 kB or 1 MB, and may not be changed while it can run. So it
 * leads to a jump in the fragment's tail, where its constants lie too.
 *
 * A jump reaches 128 MB, which is not the whole cache. A far one goes through X17, as the engine does
 * on its way back. So it arrives one instruction early, at a load of X16 and X17 from the spills.
 * That load stands before each entry and each place to resume, and at the start of each stub. */
#pragma once
#include "output.h"

/* The rest of enum RecoveryState. */
enum {
    SPILLED = FIRST_MACHINE_STATE,      /* X16 and X17 */
    SWAPPED = FIRST_MACHINE_STATE << 1, /* X18 is the program's */
    BORROWED_SHIFT = 8,                 /* three bits: how many registers are in `machine.borrowed` */
    FIRST_BORROWED_SHIFT = 13,          /* five bits */
    BORROWING = 7 << BORROWED_SHIFT | 31 << FIRST_BORROWED_SHIFT,
    PARTS_SHIFT = 18, /* the block's parts with a lower number are counted: see probes.h */
    PARTS = 63 << PARTS_SHIFT,
    FAR_JUMP = 1 << 24, /* the spills are for that, and hardly ever run */
};

static inline int borrowed_in(State state) { return state >> BORROWED_SHIFT & 7; }
static inline int first_borrowed_in(State state) { return state >> FIRST_BORROWED_SHIFT & 31; }

#define PROGRAM_X18 IN_THREAD(registers[X18])

/* Of 64 bits, unless their names say otherwise. */
enum { LOAD_64 = 0xf9400000, STORE_64 = 0xf9000000, LOAD_32 = 0xb9400000 };
enum { LOAD_PAIR = 0xa9400000, STORE_PAIR = 0xa9000000 };
enum { ADD = 0x8b000000, AND = 0x8a000000, OR = 0xaa000000, XOR = 0xca000000 };

static inline Condition if_zero(int reg) { return 0xb4000000 | reg; }
static inline Condition if_not_zero(int reg) { return 0xb5000000 | reg; }
static inline Condition if_negative(int reg) { return 0xb7f80000 | reg; }

static inline u32 jump_through(int reg) { return 0xd61f0000 | reg << RN; }

static inline void emit_word(u32 word) { *(u32 *)out.at = word, out.at += sizeof word; }
void emit_access(u32 opcode, int reg, int base, u32 offset);
void emit_pair(u32 opcode, int first, int base, u32 offset);
/* `to` = `left` and `right << shift`, joined by the operation. */
void emit_registers(u32 opcode, int to, int left, int right, int shift);
void emit_move(int to, int from);
/* The amount has 12 bits, which may be shifted by 12. Register 31 is SP. */
void emit_add(int to, int from, int amount);
/* One instruction. */
void emit_load_constant(int reg, u64 value);
/* Points `reg` near a place in the Thread, and gives the rest of the offset. */
u32 emit_reach(int reg, u32 offset);

/* With X16 and X17 saved, and the exit in W16. */
void emit_enter(void);
/* Starts a landing pad, at a multiple of 8: the jump to the next one, which `patch_branch` can change. */
void emit_pad_miss(void);
enum { PAD_MISS_SIZE = 16, PAD_MISS_ENTRY = 8 };

/* Frees X16 and X17, or `count` registers from `first`. */
void emit_save(void);
void emit_borrow(int first, int count);
void emit_give_back(void);
/* Gives back both kinds. */
void emit_restore(void);
/* Leaves a probe, with all registers given back. */
void emit_leave_if(Condition condition, Exit *exit);

/* Code is written between these two. The second adds the tail, and lets the CPU fetch it all. */
void open_code(void);
void close_code(u8 *start);
