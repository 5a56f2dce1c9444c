#include "branches.h"

#include "emit.h"
#include "links.h"

extern const u8 enter_engine[] __attribute__((visibility("hidden")));

/* Mending a block's counts takes its predicates. */
static void emit_burst_entry(void) {
    enum { STORE_PREDICATE = 0xe5800000 };
    emit_pair(STORE_PAIR, X16, X18, IN_THREAD(registers[X16]));
    emit_add(X16, X18, IN_THREAD(machine.predicates));
    for (int number = 0; vector_bytes() && number < GOVERNING_PREDICATES; number++)
        emit_word(STORE_PREDICATE | number << 10 | X16 << RN | number);
    emit_load_constant(X16, EXIT_BURST);
    emit_enter();
}

bool prepare_cache(void) {
    if (!(cache.lookup = reserve(BUCKETS * sizeof(u8 *)))) return false;
    open_code();
    out.at = cache.enter = cache.cold;
    emit_load_constant(X17, (u64)enter_engine), emit_word(jump_through(X17));
    cache.lookup_miss = out.at + 4; /* with X17 as it is */
    emit_stub(EXIT_LOOKUP_MISS);
    cache.burst_entry = out.at;
    emit_burst_entry();
    close_code(cache.enter);
    cache.cold = (u8 *)ROUND_UP((u64)out.at, 64);
    return true;
}

u8 *place_fragment(u8 *at, bool has_pad, bool loops) {
    return has_pad ? (u8 *)ROUND_UP((u64)at, 16) : (u8 *)ROUND_UP((u64)at + 4, loops ? 32 : 4) - 4;
}

void begin_fragment(bool has_pad) {
    u8 *start = out.at;
    open_code();
    change_state(has_pad ? SPILLED | PC_IN_REGISTER : SPILLED | FAR_JUMP, 0);
    if (has_pad) {
        emit_pad_miss();
        emit_load_constant(X16, out.pc);
        emit_registers(XOR, X16, X16, X17, 0);
        emit_branch(if_not_zero(X16), start + PAD_MISS_ENTRY);
        /* A far jump arrives here with no target in X17. */
        change_state(0, PC_IN_REGISTER);
    }
    emit_restore();
}

void end_fragment(void) { close_code(cache.start + out.fragment->start); }

u8 *pad_entry(const Fragment *fragment) { return cache.start + fragment->start + PAD_MISS_SIZE; }

u8 *pad_miss(const Fragment *fragment) { return pad_entry(fragment); }

/* Needs the target in X17. */
static void emit_lookup(void) {
    enum { LOW_HALF_TIMES_8 = 1 << 21 | 1 << 13 | 3 << 10 };
    change_state(PC_IN_REGISTER, 0);
    if (is_stepping()) return emit_branch(ALWAYS, add_exit(EXIT_STEP_INDIRECT, 0));
    emit_load_constant(X16, (u64)cache.lookup);
    emit_registers(ADD | LOW_HALF_TIMES_8, X16, X16, X17, 0);
    emit_access(LOAD_64, X16, X16, 0);
    emit_word(jump_through(X16));
}

/* Checks and strips the signature of the target in X17. */
static void emit_authentication(const Instruction *i) {
    enum { AUTHENTICATE = 0xdac11000, WITH_ZERO = 1 << 13, KEY_B = 1 << 10 };
    int modifier = register_at(i, RT);
    bool with_zero = !BIT(i->word, 24) && i->flow != FLOW_RETURN;
    if (modifier == X17 || modifier == X18) {
        emit_access(LOAD_64, X16, X18, modifier == X17 ? IN_THREAD(spills.x17) : PROGRAM_X18);
        modifier = X16;
    }
    emit_word(AUTHENTICATE | (with_zero ? WITH_ZERO : 0) | (i->word & KEY_B) | modifier << RN | X17);
}

static void emit_indirect(const Instruction *i) {
    bool is_signed = BIT(i->word, 11);
    int target = is_signed && i->flow == FLOW_RETURN ? X30 : register_at(i, RN);
    emit_save();
    if (target == X18) emit_access(LOAD_64, X17, X18, PROGRAM_X18);
    else if (target != X17) emit_move(X17, target);
    if (is_signed) emit_authentication(i);
    if (i->flow == FLOW_CALL_INDIRECT) emit_load_constant(X30, end_of(i));
    emit_lookup();
}

/* Where the entry of a linkage table at `pc` has its pointer; 0 if the code is something else. */
static u64 linkage_slot(u64 pc) {
    enum { BTI_C = 0xd503245f, PAGE_IN_X16 = 0x90000010, LOAD_X17 = 0xf9400211, ADD_TO_X16 = 0x91000210 };
    if (out.mapping->generated || !in_own_mapping(pc) || !in_own_mapping(pc + 16)) return 0;
    const u32 *code = (const u32 *)pc + (*(const u32 *)pc == BTI_C);
    u32 offset = BITS(code[2], 21, 10);
    if (!MATCHES(code[0], 0x9f00001f, PAGE_IN_X16) || code[1] != (LOAD_X17 | offset / 8 << 10) ||
        code[2] != (ADD_TO_X16 | offset << 10) || code[3] != jump_through(X17))
        return 0;
    Instruction page;
    decode((const u8 *)code, &page);
    return address_in(&page) + offset;
}

/* The entry would leave the pointer in X17 and its address in X16, and so does this. */
static void emit_bound_jump(u64 stub, u64 slot) {
    u64 *expected = add_expected_target();
    emit_load_constant(X17, slot & -4096), emit_access(LOAD_64, X17, X17, slot % 4096);
    emit_load_constant(X16, (u64)expected & -4096), emit_access(LOAD_64, X16, X16, (u64)expected % 4096);
    emit_registers(XOR, X16, X16, X17, 0);
    emit_unless_bound(if_not_zero(X16), stub, expected);
    emit_load_constant(X16, slot);
    emit_jump_if_bound(stub);
}

/* Until the jump, the call has changed nothing that it would not change again. */
static void emit_call(const Instruction *i) {
    u64 slot = is_stepping() ? 0 : linkage_slot(target_of(i));
    emit_load_constant(X30, end_of(i));
    if (slot) emit_bound_jump(target_of(i), slot);
    else emit_jump_to_key(key_pc(target_of(i)));
}

/* It tests X18. Both ways give X16 back, and the program has not moved until then. */
static void emit_short_branch(const Instruction *i, const u8 *top) {
    emit_save();
    emit_access(LOAD_64, X16, X18, PROGRAM_X18);
    emit_branch((opposite_of(i) & ~31) | X16, out.at);
    u8 *not_taken = out.at;
    emit_restore();
    emit_local_branch(ALWAYS, target_of(i), top);
    patch_branch(not_taken, out.at);
    change_state(SPILLED, 0);
    emit_restore();
}

void emit_transfer(const Instruction *i, const u8 *top) {
    change_state(0, IN_COPY);
    switch (i->flow) {
    case FLOW_JUMP: return emit_local_branch(ALWAYS, target_of(i), top);
    case FLOW_BRANCH: return emit_local_branch(condition_of(i), target_of(i), top);
    case FLOW_SHORT_BRANCH: return emit_short_branch(i, top);
    case FLOW_CALL: return emit_call(i);
    case FLOW_JUMP_INDIRECT: case FLOW_CALL_INDIRECT: case FLOW_RETURN: return emit_indirect(i);
    case FLOW_SYSCALL: return emit_exit(EXIT_SYSCALL);
    case FLOW_REFUSED: return emit_refusal(GAP_MATRIX_UNIT);
    default: return emit_refusal(GAP_UNKNOWN_INSTRUCTION);
    }
}
