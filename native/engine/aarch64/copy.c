/* Copies a block's instructions, and places the probes among them.
 *
 * Any store between an exclusive load and its store may make that fail, for ever. A pair in straight
 * code is copied with nothing in between. Otherwise the load notes what it saw, and just before the
 * store the engine loads exclusively again: the store then succeeds if the value is the same. */
#include "branches.h"
#include "emit.h"
#include "probes.h"

#define EXCLUSIVE(field) IN_THREAD(cached.exclusive_##field)

static bool is_exclusive(const Instruction *i) {
    return i->form == FORM_LOAD_EXCLUSIVE || i->form == FORM_STORE_EXCLUSIVE;
}

static bool starts_group(const Instruction *i) {
    int group = group_of(i);
    while (group != NO_GROUP && i > out.first && !ends_block(--i))
        if (group_of(i) == group) return false;
    return group != NO_GROUP;
}

bool plan_probes(Instruction *i) {
    i->probed = is_exclusive(i) || hands_over(i);
    return i->probed || names_x18(i) || i->form == FORM_LITERAL || starts_group(i);
}

static void advance(const Instruction *i) { out.pc = end_of(i); }

/* Emits the one instruction that does the work of the program's. `spare` is for a FORM_LITERAL. */
static void emit_equivalent(const Instruction *i, int spare) {
    /* The same loads from a register, by their V and `opc` bits. The last one is not allocated. */
    static const u32 loads[] = {LOAD_32, LOAD_64, 0xb9800000, 0xf9800000, 0xbd400000, 0xfd400000, 0x3dc00000, 0};
    int reg = register_at(i, RT);
    if (i->form == FORM_ADDRESS) emit_load_constant(reg, address_in(i));
    else if (i->form == FORM_LITERAL) emit_word(loads[4 * BIT(i->word, 26) + (i->word >> 30)] | spare << RN | reg);
    else emit_word(i->word);
}

/* In these two, `thread` is the register that holds the Thread. */
static void emit_noting_load(const Instruction *i, int spare, int thread) {
    bool pair = BIT(i->word, 21);
    int first = register_at(i, RT), second = register_at(i, RT2);
    if (first == ZERO) first = spare;
    if (second == ZERO && pair) second = spare + 1;
    emit_add(spare, register_at(i, RN), 0), emit_access(STORE_64, spare, thread, EXCLUSIVE(address));
    emit_word((i->word & ~(31 << RT2 | 31)) | second << RT2 | first);
    advance(i), add_recovery_point();
    emit_access(STORE_64, first, thread, EXCLUSIVE(values[0]));
    if (pair) emit_access(STORE_64, second, thread, EXCLUSIVE(values[1]));
}

static void emit_load_again(const Instruction *store, int spare, int thread) {
    enum { SUBTRACT_FROM_ADDRESS = 0xcb206000, ACQUIRING_LOAD = 1 << 22 | 31 << RM | 1 << 15, CLREX = 0xd5033f5f };
    bool pair = BIT(store->word, 21);
    emit_access(LOAD_64, spare, thread, EXCLUSIVE(address));
    emit_registers(SUBTRACT_FROM_ADDRESS, spare, register_at(store, RN), spare, 0);
    emit_branch(if_not_zero(spare), out.at);
    u8 *not_noted = out.at;
    emit_access(STORE_64, ZERO, thread, EXCLUSIVE(address));
    emit_access(LOAD_64, spare + 2, thread, EXCLUSIVE(values[0]));
    if (pair) emit_access(LOAD_64, spare + 3, thread, EXCLUSIVE(values[1]));
    emit_word((store->word & ~(31 << RT2 | 31)) | ACQUIRING_LOAD | (pair ? spare + 1 : ZERO) << RT2 | spare);
    emit_registers(XOR, spare, spare, spare + 2, 0);
    if (pair) emit_registers(XOR, spare + 1, spare + 1, spare + 3, 0), emit_registers(OR, spare, spare, spare + 1, 0);
    emit_branch(if_zero(spare), out.at + 8), emit_word(CLREX);
    patch_branch(not_noted, out.at);
}

/* The first of so many registers in a row that the instruction does not name. */
static int unnamed_registers(const Instruction *i, int count) {
    int first = 0;
    while ((i->registers | 1u << X18) >> first & ((1 << count) - 1)) first++;
    return first;
}

static void emit_with_spares(const Instruction *i) {
    bool swaps = names_x18(i);
    int spares = i->form == FORM_STORE_EXCLUSIVE ? 4 : is_exclusive(i) ? 2 : i->form == FORM_LITERAL;
    int spare = unnamed_registers(i, spares + swaps), thread = swaps ? spare + spares : X18;
    emit_borrow(spare, spares + swaps);
    if (swaps) emit_move(thread, X18), emit_access(LOAD_64, X18, thread, PROGRAM_X18), change_state(SWAPPED, 0);
    if (i->form == FORM_LITERAL) emit_load_constant(spare, address_in(i));
    if (i->form == FORM_STORE_EXCLUSIVE) emit_load_again(i, spare, thread);
    if (i->form == FORM_LOAD_EXCLUSIVE) emit_noting_load(i, spare, thread);
    else emit_equivalent(i, spare);
    advance(i);
    if (i->flow == FLOW_NEW_BLOCK) out.state &= ~PARTS;
    add_recovery_point();
    if (swaps) emit_access(STORE_64, X18, thread, PROGRAM_X18), emit_move(X18, thread), change_state(0, SWAPPED);
    emit_give_back();
}

static bool needs_spares(const Instruction *i) { return names_x18(i) || i->form == FORM_LITERAL; }

static void emit_unchanged(const Instruction *i) {
    change_state(IN_COPY, 0);
    emit_equivalent(i, 0);
    advance(i);
}

/* A shift by nothing, for a movprfx that is parted from its own instruction. */
static void emit_partner(const Instruction *prefix) {
    enum { SHIFT_LEFT = 0x04038000 };
    bool predicated = !BIT(prefix->word, 21);
    u32 size = predicated ? 1 << BITS(prefix->word, 23, 22) : 1, predicate = predicated ? prefix->word & 7 << 10 : 0;
    change_state(0, IN_COPY);
    emit_word(SHIFT_LEFT | size >> 2 << 22 | predicate | (size & 3) << 8 | register_at(prefix, RT));
}

void emit_copy(const Instruction *i) {
    if (needs_spares(i) || is_exclusive(i)) return emit_with_spares(i);
    emit_unchanged(i);
    if (i->form == FORM_PREFIX && (i + 1 == out.end || needs_spares(i + 1))) emit_partner(i);
}

/* The store of an exclusive load, if it comes before `end` and nothing would be added in between. */
static const Instruction *undisturbed_store(const Instruction *load, const Instruction *end) {
    if (load->form != FORM_LOAD_EXCLUSIVE || needs_spares(load)) return NULL;
    const Instruction *i = load + 1;
    while (i < end && !i->form && !i->probed && !needs_spares(i)) i++;
    return i < end && i->form == FORM_STORE_EXCLUSIVE && !needs_spares(i) ? i : NULL;
}

void emit_block(const Instruction *first, const Instruction *end, const u8 *top) {
    const Instruction *probes_at = end - 1, *store = NULL;
    if (probes_at > first && probes_at[-1].form == FORM_PREFIX) probes_at--;
    int events = 0;
    for (const Instruction *i = first; i < end; i++) events += is_frame_event(i);

    for (const Instruction *i = first; i < end; i++) {
        if (i == probes_at) emit_count(first, end, out.rounds + 1);
        if (i == probes_at && events) emit_frame_events(events);
        if (hands_over(i)) emit_hand_over(out.mapping->pool);
        if (!store) store = undisturbed_store(i, probes_at);
        if (store) emit_unchanged(i);
        else if (i->flow == FLOW_NEXT || i->flow == FLOW_NEW_BLOCK || i->flow == FLOW_TRAP) emit_copy(i);
        else emit_transfer(i, top);
        if (i == store) store = NULL;
    }
    out.rounds = 0;
    if (ends_block(end - 1)) out.pc = end_of(end - 1), out.state = 0;
}
