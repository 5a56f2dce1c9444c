#include "branches.h"

#include <cpuid.h>
#include <linux/mman.h>

#include "emit.h"
#include "links.h"
#include "python.h"
#include "recaller.h"

#define LOOKING_UP (RCX_SPILLED | R11_SPILLED)

extern const u8 enter_engine[] __attribute__((visibility("hidden")));

static void emit_shared_stubs(void) {
    out.at = cache.enter = cache.cold;
    emit_far_jump((u64)enter_engine);
    cache.lookup_miss = out.at;
    emit_stub(EXIT_LOOKUP_MISS);
    cache.burst_entry = out.at;
    emit_stub(EXIT_BURST);
    if (python && SHORTCUTS) emit_recaller();
    cache.cold = (u8 *)ROUND_UP((u64)out.at, 64);
}

/* Lookups need the table below 2 GB.
 * The kernel's own choice is above 1 GB. There the table would be in the way of the data and heap
 * of a program that is linked to a fixed address, so it goes just below such a program: under 4 MB
 * for GNU's linkers, or 2 MB for LLVM's. */
static long map_lookup(void) {
    const u64 size = BUCKETS * sizeof(u8 *), access = PROT_READ | PROT_WRITE;
    const u64 flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    bool low_heap = (u64)SYS(brk, 0) < 1ul << 44;
    for (u64 program = 4 * MEGABYTE; low_heap && program >= 2 * MEGABYTE; program /= 2) {
        u64 start = SYS(mmap, program - size, size, access, flags, -1, 0);
        if (start == program - size) return start;
        SYS(munmap, start, size);
    }
    return SYS(mmap, 0, size, access, flags | MAP_32BIT, -1, 0);
}

bool prepare_cache(void) {
    long lookup = map_lookup();
    if (FAILED(lookup)) return false;
    cache.lookup = (u8 **)lookup;
    u32 leaves, vendor, unused_c, unused_d;
    __cpuid(0, leaves, vendor, unused_c, unused_d);
    tuned_for_amd = (vendor == signature_AMD_ebx) != RARE_PATHS;
    emit_shared_stubs();
    return true;
}

static void emit_push_constant(u64 value) {
    if (fits_32(value)) return emit_byte(PUSH_32), emit_32(value);
    *cache.literals = value;
    emit_near(OP_GROUP_FF, DO_PUSH, cache.literals++);
}

/* Needs the target in R11. Nothing from here to the end of the landing pad touches the flags. */
static void emit_lookup(void) {
    change_state(PC_IN_REGISTER, 0);
    if (is_stepping()) return emit_branch(ALWAYS, add_exit(EXIT_STEP_INDIRECT, 0));
    emit_registers(OP_MOVZX_16, RCX, R11);
    emit_scaled(OP_GROUP_FF, DO_JUMP, RCX, (u64)cache.lookup);
}

/* RCX becomes the difference from this fragment's address, which `loop` or `jrcxz` tests.
 * `loop` is one operation on AMD, and seven on Intel. */
static void emit_landing_pad(void) {
    static const u8 add_r11_to_rcx[] = {0x4a, OP_LEA, 0x0c, 0x19}; /* lea rcx, [rcx + r11] */
    u8 *start = out.at;
    change_state(LOOKING_UP | PC_IN_REGISTER, 0);
    if (tuned_for_amd) emit_branch(ALWAYS, cache.lookup_miss);
    emit_load_constant(RCX, tuned_for_amd - out.pc);
    emit_bytes(add_r11_to_rcx, sizeof add_r11_to_rcx);
    if (tuned_for_amd) {
        emit_byte(LOOP), emit_byte(start - (out.at + 1));
    } else {
        emit_byte(JRCXZ), emit_byte(5);
        emit_branch(ALWAYS, cache.lookup_miss);
    }
    emit_restore(LOOKING_UP);
    out.still_spilled = SHORTCUTS ? LOOKING_UP : 0;
}

/* How far into a pad indirect branches arrive. */
static int pad_start(void) { return tuned_for_amd ? 5 : 0; }

u8 *place_fragment(u8 *at, bool has_pad, bool loops) {
    int offset = has_pad ? pad_start() : 0;
    return (u8 *)ROUND_UP((u64)at + offset, has_pad ? 16 : loops ? 64 : 1) - offset;
}

void begin_fragment(bool has_pad) {
    add_recovery_point();
    if (has_pad) emit_landing_pad();
}

void end_fragment(void) {}

u8 *pad_entry(const Fragment *fragment) { return cache.start + fragment->start + pad_start(); }

u8 *pad_miss(const Fragment *fragment) {
    return cache.start + fragment->start + (tuned_for_amd ? 5 : 21);
}

/* Turns the branch's operand into that of a load of R11. */
static void emit_load_target(const Instruction *i) {
    if (i->rip_relative && within_reach(target_of(i)))
        return emit_near(WIDE | OP_LOAD, R11, (void *)target_of(i));
    if (i->rip_relative) {
        emit_load_constant(R11, target_of(i));
        return emit_memory(WIDE | OP_LOAD, R11, R11, 0);
    }
    if (i->fs) emit_byte(PREFIX_FS);
    if (i->address32) emit_byte(PREFIX_ADDRESS32);
    emit_byte(REX | REX_W | REX_R | (i->rex & (REX_X | REX_B)));
    emit_byte(OP_LOAD);
    emit_byte((i->modrm & 0xc7) | (R11 & 7) << 3);
    emit_bytes(i->bytes + i->modrm_at + 1, i->length - i->modrm_at - 1);
}

static void emit_indirect(const Instruction *i, u64 return_address) {
    emit_save(LOOKING_UP);
    emit_load_target(i);
    if (return_address) emit_push_constant(return_address);
    emit_lookup();
}

static void emit_return(const Instruction *i) {
    emit_save(LOOKING_UP);
    if (i->opcode & 1) {
        emit_pop(R11);
    } else {
        u16 arguments = i->bytes[i->length - 2] | i->bytes[i->length - 1] << 8;
        emit_memory(WIDE | OP_LOAD, R11, RSP, 0);
        emit_memory(WIDE | OP_LEA, RSP, RSP, 8 + arguments);
    }
    emit_lookup();
}

/* Whether the code at `pc` only jumps through a pointer, as an entry of a linkage table does. */
static bool is_linkage_stub(u64 pc, Instruction *jump) {
    if (out.mapping->generated || !in_own_mapping(pc) || !in_own_mapping(pc + 32)) return false;
    decode((const u8 *)pc, jump);
    if (jump->map == 1 && jump->opcode == 0x1e) decode((const u8 *)end_of(jump), jump); /* endbr */
    return jump->flow == FLOW_JUMP_INDIRECT && jump->rip_relative;
}

/* The ABI leaves R11 and the flags to the dynamic linker here. */
static void emit_bound_jump(u64 stub, const Instruction *jump) {
    u64 *expected = add_expected_target();
    emit_load_target(jump);
    emit_near(WIDE | OP_CMP, R11, expected);
    emit_unless_bound(IF_NOT_EQUAL, stub, expected);
    emit_jump_if_bound(stub);
}

static void emit_call(const Instruction *i) {
    Instruction jump;
    emit_push_constant(end_of(i));
    change_state(RETURN_PUSHED, 0);
    if (!is_stepping() && is_linkage_stub(target_of(i), &jump)) emit_bound_jump(target_of(i), &jump);
    else emit_jump_to_key(key_pc(target_of(i)));
}

/* These reach only 127 bytes, so they hop to a jump that goes further. */
static void emit_short_branch(const Instruction *i, const u8 *top) {
    emit_bytes(i->bytes, i->length - 1), emit_byte(2);
    out.still_spilled = 0;
    out.pc = end_of(i), change_state(0, BLOCK_COUNTED);
    emit_byte(JUMP_SHORT), emit_byte(0);
    u8 *skipped = out.at;
    u64 after = out.pc;
    out.pc = target_of(i), change_state(BETWEEN_BLOCKS, 0);
    emit_local_branch(ALWAYS, out.pc, top);
    out.pc = after, out.state &= ~BETWEEN_BLOCKS;
    skipped[-1] = out.at - skipped;
}

void emit_transfer(const Instruction *i, const u8 *top) {
    change_state(0, IN_COPY);
    switch (i->flow) {
    case FLOW_JUMP: return emit_local_branch(ALWAYS, target_of(i), top);
    case FLOW_BRANCH: return emit_local_branch(i->opcode & 15, target_of(i), top);
    case FLOW_SHORT_BRANCH: return emit_short_branch(i, top);
    case FLOW_CALL: return emit_call(i);
    case FLOW_JUMP_INDIRECT: return emit_indirect(i, 0);
    case FLOW_CALL_INDIRECT: return emit_indirect(i, end_of(i));
    case FLOW_RETURN: return emit_return(i);
    case FLOW_SYSCALL: return emit_exit(EXIT_SYSCALL);
    case FLOW_TRANSACTION: /* a transaction may always abort, with no reason given in EAX */
        emit_load_constant(RAX, 0);
        return emit_local_branch(ALWAYS, target_of(i), top);
    case FLOW_REFUSED: return emit_refusal(GAP_THREAD_REGISTER);
    default: return emit_refusal(GAP_UNKNOWN_INSTRUCTION);
    }
}
