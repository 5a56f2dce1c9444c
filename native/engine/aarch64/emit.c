#include "emit.h"

#define MOST_JUMPS 2048
#define MOST_CONSTANTS 4096

enum { LOAD_LITERAL = 0x58000000 };

/* What the tail is to hold. */
static struct Jump {
    u8 *branch_end;
    const void *target;
    u64 pc;
    State state;
    u8 rounds;
    enum { PLAIN, LINKABLE, RESTORING } kind;
} jumps[MOST_JUMPS], *jumps_end;
static struct Constant {
    u32 *load;
    u64 value;
} constants[MOST_CONSTANTS], *constants_end;
static u8 *first_exit;

void emit_access(u32 opcode, int reg, int base, u32 offset) {
    emit_word(opcode | offset >> (opcode >> 30) << 10 | base << RN | reg);
}

void emit_pair(u32 opcode, int first, int base, u32 offset) {
    emit_word(opcode | offset / 8 << 15 | (first + 1) << RT2 | base << RN | first);
}

void emit_registers(u32 opcode, int to, int left, int right, int shift) {
    emit_word(opcode | right << RM | shift << 10 | left << RN | to);
}

void emit_move(int to, int from) { emit_registers(OR, to, ZERO, from, 0); }

void emit_add(int to, int from, int amount) {
    enum { ADD_IMMEDIATE = 0x91000000, SUBTRACT = 1 << 30, SHIFTED = 1 << 22 };
    u32 size = amount < 0 ? -amount : amount;
    u32 immediate = size >> 12 ? SHIFTED | size >> 12 << 10 : size << 10;
    emit_word(ADD_IMMEDIATE | (amount < 0 ? SUBTRACT : 0) | immediate | from << RN | to);
}

static bool fits(i64 value, int bits) { return value >> (bits - 1) == value >> 63; }

void emit_load_constant(int reg, u64 value) {
    enum { MOVE_WIDE = 0xd2800000, PAGE_ADDRESS = 0x90000000 };
    i64 pages = (value >> 12) - ((u64)out.at >> 12);
    if (value < 1 << 16) return emit_word(MOVE_WIDE | value << 5 | reg);
    if (value % 4096 == 0 && fits(pages, 21))
        return emit_word(PAGE_ADDRESS | (pages & 3) << 29 | BITS(pages, 20, 2) << 5 | reg);
    *constants_end++ = (struct Constant){(u32 *)out.at, value};
    emit_word(LOAD_LITERAL | reg);
}

u32 emit_reach(int reg, u32 offset) {
    emit_add(reg, X18, offset & -4096);
    return offset % 4096;
}

static u32 aimed(u32 branch, const u8 *at, const void *target) {
    int bits = distance_bits(branch), low = bits == 26 ? 0 : 5;
    u32 field = ((1u << bits) - 1) << low, words = ((const u8 *)target - at) / 4;
    return (branch & ~field) | (words << low & field);
}

static void add_jump(Condition condition, const void *target, int kind) {
    emit_word(condition);
    *jumps_end++ = (struct Jump){out.at, target, out.pc, out.state & ~IN_COPY, out.rounds, kind};
}

static bool reaches(u32 branch, const u8 *at, const u8 *target) {
    if (in_stubs((u64)target)) return false;
    bool in_this_fragment = target >= cache.hot;
    return fits((target - at) / 4, RARE_PATHS && !in_this_fragment ? 9 : distance_bits(branch));
}

static u64 arrival_at(const void *target) { return (u64)target - (in_stubs((u64)target) ? 0 : 4); }

static void emit_load_from(int reg, const u8 *literal) {
    emit_word(LOAD_LITERAL | BITS((literal - out.at) / 4, 18, 0) << 5 | reg);
}

/* A far jump's address follows its three instructions. */
static u64 *literal_of(const u8 *far_jump) { return (u64 *)ROUND_UP((u64)far_jump + 12, sizeof(u64)); }

static void emit_far_jump(const void *target) {
    State state = out.state & ~IN_COPY;
    if (state & PC_IN_REGISTER) /* X17 goes to the engine as it is */
        return emit_load_constant(X16, (u64)target + 4), emit_word(jump_through(X16));
    u64 *literal = literal_of(out.at);
    out.state |= FAR_JUMP;
    if (!(state & SPILLED)) emit_save();
    emit_load_from(X17, (u8 *)literal), emit_word(jump_through(X17));
    *literal = arrival_at(target);
    out.at = (u8 *)(literal + 1), out.state = state;
}

void emit_branch(Condition condition, const void *target) {
    if (reaches(condition, out.at, target)) emit_word(aimed(condition, out.at, target));
    else if (condition == ALWAYS) emit_far_jump(target);
    else add_jump(condition, target, PLAIN);
}

/* A jump to the target if that is in reach, and otherwise to the far jump that follows it. */
void emit_linkable_branch(Condition condition, Exit *exit) {
    if (condition != ALWAYS) return add_jump(condition, exit, LINKABLE);
    emit_word(ALWAYS | 1);
    exit->site = cache_offset(out.at);
    emit_far_jump(exit);
}

void emit_pad_miss(void) {
    *(u64 *)out.at = (u64)cache.lookup_miss, out.at += sizeof(u64);
    emit_load_from(X16, out.at - sizeof(u64)), emit_word(jump_through(X16));
}

void emit_leave_if(Condition condition, Exit *exit) { add_jump(condition, exit, RESTORING); }

/* CTR_EL0 has the sizes of the lines, and says which caches keep up by themselves. */
static void make_fetchable(const u8 *start, const u8 *end) {
    static u64 type;
    if (!type) __asm__ volatile("mrs %0, ctr_el0" : "=r"(type));
    u64 data_line = 4ul << BITS(type, 19, 16), code_line = 4ul << BITS(type, 3, 0);
    for (u64 at = (u64)start & -data_line; !BIT(type, 28) && at < (u64)end; at += data_line)
        __asm__ volatile("dc cvau, %0" : : "r"(at) : "memory");
    __asm__ volatile("dsb ish" : : : "memory");
    for (u64 at = (u64)start & -code_line; !BIT(type, 29) && at < (u64)end; at += code_line)
        __asm__ volatile("ic ivau, %0" : : "r"(at) : "memory");
    __asm__ volatile("dsb ish" : : : "memory");
}

void patch_branch(u8 *end, const void *target) {
    u32 *branch = (u32 *)end - 1;
    if (*branch == jump_through(X16)) return STORE(*(u64 *)(end - PAD_MISS_SIZE), (u64)target);
    if (!reaches(*branch, (u8 *)branch, target)) STORE(*literal_of(end), arrival_at(target)), target = end;
    STORE(*branch, aimed(*branch, (u8 *)branch, target));
    if (end <= cache.hot) make_fetchable(end - 4, end); /* or else it is still being written */
}

/* A fragment's entry never follows a jump directly. */
bool remove_jump(u8 *end) { return (void)end, false; }

/* `cache.enter` starts a page, so this needs no constant. */
void emit_enter(void) { emit_load_constant(X17, (u64)cache.enter), emit_word(jump_through(X17)); }

void emit_stub(u32 exit) {
    enum { MOVE_LOW = 0x52800000, KEEP_AND_MOVE_HIGH = 0x72a00000 };
    emit_pair(LOAD_PAIR, X16, X18, IN_THREAD(spills.x16));
    emit_pair(STORE_PAIR, X16, X18, IN_THREAD(registers[X16]));
    emit_word(MOVE_LOW | (exit & 0xffff) << 5 | X16), emit_word(KEEP_AND_MOVE_HIGH | exit >> 16 << 5 | X16);
    emit_enter();
}

void emit_save(void) {
    change_state(0, IN_COPY);
    emit_pair(STORE_PAIR, X16, X18, IN_THREAD(spills.x16));
    change_state(SPILLED, 0);
}

static void emit_borrowed(u32 pair, u32 single, int first, int count) {
    for (int done = 0; done < count; done += 2) {
        u32 place = IN_THREAD(machine.borrowed) + sizeof(u64) * done;
        if (done + 1 < count) emit_pair(pair, first + done, X18, place);
        else emit_access(single, first + done, X18, place);
    }
}

void emit_borrow(int first, int count) {
    change_state(0, IN_COPY);
    emit_borrowed(STORE_PAIR, STORE_64, first, count);
    change_state(count << BORROWED_SHIFT | first << FIRST_BORROWED_SHIFT, 0);
}

void emit_give_back(void) {
    emit_borrowed(LOAD_PAIR, LOAD_64, first_borrowed_in(out.state), borrowed_in(out.state));
    change_state(0, BORROWING);
}

void emit_restore(void) {
    out.state &= ~READS_FRAMES;
    emit_give_back();
    emit_pair(LOAD_PAIR, X16, X18, IN_THREAD(spills.x16));
    change_state(0, SPILLED | PC_IN_REGISTER | FAR_JUMP);
}

/* In a probe, this also ends it. Elsewhere only the engine comes here. */
void resume_here(Exit *exit) {
    change_state(SPILLED, IN_COPY);
    emit_restore();
    exit->site = cache_offset(out.at);
}

void open_code(void) { jumps_end = jumps, constants_end = constants, first_exit = cache.cold; }

static void emit_jump(const struct Jump *jump) {
    out.pc = jump->pc, out.state = jump->state & ~READS_FRAMES, out.rounds = jump->rounds;
    add_recovery_point();
    if (jump->kind == RESTORING) emit_give_back();
    if (jump->kind == LINKABLE) emit_linkable_branch(ALWAYS, (Exit *)jump->target);
    else emit_branch(ALWAYS, jump->target);
}

void close_code(u8 *start) {
    u8 *place = NULL;
    for (const struct Jump *jump = jumps; jump < jumps_end; jump++) {
        bool same_probe = jump > jumps && jump->kind == RESTORING && jump->target == jump[-1].target;
        if (!same_probe) place = out.at, emit_jump(jump);
        patch_branch(jump->branch_end, place);
    }
    if (constants_end > constants) out.at = (u8 *)ROUND_UP((u64)out.at, sizeof(u64));
    for (const struct Constant *each = constants; each < constants_end; each++) {
        *each->load |= ((u32 *)out.at - each->load) << 5;
        emit_word(each->value), emit_word(each->value >> 32);
    }
    make_fetchable(start, out.at);
    make_fetchable(first_exit, cache.cold);
}
