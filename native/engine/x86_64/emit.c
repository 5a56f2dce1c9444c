#include "emit.h"

bool tuned_for_amd;

void emit_bytes(const u8 *bytes, size_t size) {
    u8 *to = out.at;
    out.at += size;
    while (size--) *to++ = *bytes++;
}

static void emit_opcode(int opcode, int reg, int index, int base) {
    u8 rex = (opcode & WIDE ? REX_W : 0) | (reg & 8 ? REX_R : 0) | (index & 8 ? REX_X : 0) |
             (base & 8 ? REX_B : 0);
    if (rex) emit_byte(REX | rex);
    if (opcode & 0xff00) emit_byte(opcode >> 8);
    emit_byte(opcode);
}

static void emit_modrm(int mod, int reg, int rm) { emit_byte(mod | (reg & 7) << 3 | (rm & 7)); }

void emit_registers(int opcode, int reg, int other) {
    emit_opcode(opcode, reg, 0, other);
    emit_modrm(MOD_REGISTER, reg, other);
}

void emit_memory(int opcode, int reg, int base, int32_t offset) {
    int mod = offset != (int8_t)offset        ? MOD_OFFSET_32
              : offset || (base & 7) == RBP ? MOD_OFFSET_8
                                              : MOD_MEMORY;
    emit_opcode(opcode, reg, 0, base);
    emit_modrm(mod, reg, base);
    if ((base & 7) == RSP) emit_byte(SIB_NO_INDEX | RSP);
    if (mod == MOD_OFFSET_8) emit_byte(offset);
    if (mod == MOD_OFFSET_32) emit_32(offset);
}

/* A register that is borrowed again and again waits for its spill each time. Zen passes a stored
 * value on to a load at once, and not in seven cycles, unless the address is a bare number. So there
 * the same number is written relative to EIP. That form slows lookups, which keep the bare one. */
void emit_thread(int opcode, int reg, u32 offset) {
    bool relative = tuned_for_amd && offset == IN_THREAD(spills.other);
    emit_byte(PREFIX_GS);
    if (relative) emit_byte(PREFIX_ADDRESS32);
    emit_opcode(opcode, reg, 0, 0);
    emit_modrm(MOD_MEMORY, reg, relative ? RM_RIP : RM_SIB);
    if (relative) offset -= (u64)out.at + 4;
    else emit_byte(SIB_NO_INDEX | SIB_NO_BASE);
    emit_32(offset);
}

void emit_thread_indexed(int opcode, int reg, int index, u32 offset) {
    emit_byte(PREFIX_GS);
    emit_memory(opcode, reg, index, offset);
}

void emit_scaled(int opcode, int reg, int index, u32 offset) {
    emit_opcode(opcode, reg, index, 0);
    emit_modrm(MOD_MEMORY, reg, RM_SIB);
    emit_byte(SIB_TIMES_8 | (index & 7) << 3 | SIB_NO_BASE);
    emit_32(offset);
}

void emit_near(int opcode, int reg, const void *address) {
    emit_opcode(opcode, reg, 0, 0);
    emit_modrm(MOD_MEMORY, reg, RM_RIP);
    emit_32((const u8 *)address - (out.at + 4));
}

void emit_load_constant(int reg, u64 value) {
    bool wide = value >> 32;
    emit_opcode((LOAD_CONSTANT + (reg & 7)) | (wide ? WIDE : 0), 0, 0, reg);
    if (wide) emit_64(value);
    else emit_32(value);
}

void emit_pop(int reg) { emit_opcode(POP + (reg & 7), 0, 0, reg); }

/* kmovw, kmovd or kmovq. The longer ones need AVX512BW, as do all instructions with more lanes. */
void emit_load_mask(int reg, int mask, int lanes) {
    enum { VEX_3 = 0xc4, MAP_0F = 0xe1, NO_SOURCE = 0x78, WITH_F2 = 3, W = 0x80, KMOV = 0x93 };
    emit_byte(VEX_3), emit_byte(MAP_0F);
    emit_byte(NO_SOURCE | (lanes > 16 ? WITH_F2 : 0) | (lanes > 32 ? W : 0));
    emit_byte(KMOV);
    emit_modrm(MOD_REGISTER, reg, mask);
}

void emit_padding(int size) {
    static const u8 no_operation[][4] = {{0x90}, {0x66, 0x90}, {0x0f, 0x1f, 0x00}};
    if (size) emit_bytes(no_operation[size - 1], size);
}

void emit_branch(Condition condition, const void *target) {
    enum { JUMP = 0xe9, BRANCH = 0x0f80 };
    emit_opcode(condition == ALWAYS ? JUMP : BRANCH + condition, 0, 0, 0);
    emit_32((const u8 *)target - (out.at + 4));
}

/* A store is atomic to instruction fetch only within one fetch window. */
void emit_linkable_branch(Condition condition, Exit *exit) {
    int room = 32 - ((u64)out.at + (condition == ALWAYS ? 1 : 2)) % 32;
    emit_padding(room < 4 ? room : 0);
    emit_branch(condition, exit);
    resume_here(exit);
}

void resume_here(Exit *exit) { exit->site = cache_offset(out.at); }

static void patch_32(u8 *at, u32 value) {
    typedef u32 __attribute__((aligned(1))) Unaligned;
    __asm__ volatile("" : : : "memory"); /* the target's code is written first */
    *(volatile Unaligned *)at = value;
}

void patch_branch(u8 *end, const void *target) { patch_32(end - 4, (const u8 *)target - end); }

bool remove_jump(u8 *end) {
    enum { LONG_NO_OPERATION = 0x00441f0f }; /* its fifth byte is an offset that nothing reads */
    bool in_one_window = (u64)(end - 5) % 32 <= 32 - 5;
    if (in_one_window) patch_32(end - 5, LONG_NO_OPERATION);
    return in_one_window;
}

void emit_far_jump(u64 target) {
    u8 *literal = (u8 *)ROUND_UP((u64)out.at + 6, 8); /* the program may be checking alignment */
    emit_near(OP_GROUP_FF, DO_JUMP, literal);
    out.at = literal;
    emit_64(target);
}

void emit_stub(u32 exit) {
    emit_thread(OP_STORE_32, 0, IN_THREAD(exit)), emit_32(exit);
    emit_branch(ALWAYS, cache.enter);
}

/* Storing a register that a landing pad has just loaded would make each lookup wait for the last. */
void emit_save(u16 what) {
    change_state(0, IN_COPY);
    u16 stale = what & ~out.still_spilled;
    out.fragment->needs_pad |= stale != what;
    if (stale & RCX_SPILLED) emit_thread(WIDE | OP_STORE, RCX, IN_THREAD(spills.rcx));
    if (stale & R11_SPILLED) emit_thread(WIDE | OP_STORE, R11, IN_THREAD(spills.r11));
    if (what & FLAGS_IN_AX) {
        emit_thread(WIDE | OP_STORE, RAX, IN_THREAD(spills.other));
        change_state(OTHER_SPILLED | RAX << OTHER_SHIFT, 0);
        emit_byte(LAHF);
        emit_registers(OP_SETO, 0, RAX);
    }
    change_state(what, 0);
}

void emit_restore(u16 what) {
    if (what & RCX_SPILLED) emit_thread(WIDE | OP_LOAD, RCX, IN_THREAD(spills.rcx));
    if (what & R11_SPILLED) emit_thread(WIDE | OP_LOAD, R11, IN_THREAD(spills.r11));
    if (what & FLAGS_IN_AX) {
        emit_registers(OP_GROUP_BYTE, DO_ADD, RAX), emit_byte(0x7f); /* overflows if AL is 1 */
        emit_byte(SAHF);
        change_state(0, FLAGS_IN_AX);
        emit_thread(WIDE | OP_LOAD, RAX, IN_THREAD(spills.other));
        what |= OTHER_SPILLED;
    }
    change_state(0, what | PC_IN_REGISTER);
}
