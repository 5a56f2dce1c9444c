/* Finds how an instruction transfers control, and which general registers it may name. */
#pragma once
#include "../flow.h"
#include "../system.h"

#define LONGEST_INSTRUCTION 4
#define MOST_INSTRUCTIONS 512
/* A probe has several instructions, so it pays to run it seldom even in a long loop. */
#define LONGEST_COPIED_BLOCK MOST_INSTRUCTIONS

/* Those that cannot always be copied as they are. */
enum Form {
    FORM_PLAIN,
    FORM_ADDRESS, /* adr and adrp */
    FORM_LITERAL, /* a load or prefetch that is relative to the pc */
    FORM_LOAD_EXCLUSIVE,
    FORM_STORE_EXCLUSIVE,
    FORM_PREFIX, /* movprfx, which only a suitable instruction may follow */
};

typedef struct {
    const u8 *bytes;
    u32 word;
    int32_t displacement;
    u32 registers; /* a bit for each that it names, and perhaps for others */
    u8 length, flow, form;
    bool counted; /* floating point, NEON or SVE */
    bool probed;
} Instruction;

void decode(const u8 *bytes, Instruction *instruction);

#define BITS(word, high, low) ((word) >> (low) & ((2u << ((high) - (low))) - 1))
#define BIT(word, at) BITS(word, at, at)
#define MATCHES(word, mask, value) (((word) & (mask)) == (value))
/* Where register numbers stand. */
enum { RT = 0, RN = 5, RT2 = 10, RM = 16 };

static inline i64 signed_bits(u32 word, int high, int low) {
    return (int32_t)(word << (31 - high)) >> (31 - high + low);
}
static inline int register_at(const Instruction *i, int field) { return i->word >> field & 31; }
static inline bool is_sve(u32 word) { return BITS(word, 28, 25) == 2; }
static inline bool is_load_or_store(u32 word) { return MATCHES(word, 0x0a000000, 0x08000000); }
static inline bool copies_or_fills(u32 word) { return MATCHES(word, 0x3b200c00, 0x19000400); }
static inline bool names_x18(const Instruction *i) { return BIT(i->registers, X18); }
/* What a FORM_ADDRESS computes, or where a FORM_LITERAL loads from. */
u64 address_in(const Instruction *i);

/* A branch with no distance in it. */
typedef u32 Condition;
enum { ALWAYS = 0x14000000 };
Condition condition_of(const Instruction *branch);
Condition opposite_of(const Instruction *branch);
/* How many bits a branch has for its distance. A conditional one's start at bit 5. */
int distance_bits(u32 branch);
