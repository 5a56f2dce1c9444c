/* The routine that recall.h describes. The probe that missed has freed RCX, R11 and the flags. */
#include "recaller.h"

#include "emit.h"
#include "python.h"

/* R11 is the hash so far. */
static void emit_mix(const u64 *factor) { emit_near(WIDE | OP_IMUL, R11, factor); }

static void emit_hash(int base, int32_t offset, const u64 *factor) {
    emit_memory(WIDE | OP_ADD, R11, base, offset);
    emit_mix(factor);
}

static void emit_signature(void) {
    u64 *factor = cache.literals++;
    u8 *ends[DEEPEST_RECALLED];
    *factor = mix(1);
    emit_thread(WIDE | OP_LOAD, R11, IN_THREAD(seed));
    emit_registers(WIDE | OP_TEST, R11, R11);
    emit_branch(IF_EQUAL, cache.enter);
    emit_mix(factor);
    emit_load_constant(RCX, (u64)&python_code_epoch);
    emit_hash(RCX, 0, factor);
    emit_thread(WIDE | OP_LOAD, RCX, IN_THREAD(root));
    emit_hash(RCX, python->thread_native_id - python->thread_frame, factor);
    emit_hash(RCX, python->thread_status - python->thread_frame, factor);
    emit_memory(WIDE | OP_LOAD, RCX, RCX, 0);
    if (python->cframe_frame >= 0) emit_memory(WIDE | OP_LOAD, RCX, RCX, python->cframe_frame);
    /* Not a loop: no register is left to count in, and frames that have been freed may form a ring. */
    for (int depth = 0; depth < DEEPEST_RECALLED; depth++) {
        emit_registers(WIDE | OP_TEST, RCX, RCX);
        emit_branch(IF_EQUAL, out.at), ends[depth] = out.at;
        emit_registers(WIDE | OP_XOR, R11, RCX);
        emit_hash(RCX, python->frame_instruction, factor);
        emit_memory(WIDE | OP_LOAD, RCX, RCX, python->frame_previous);
    }
    emit_branch(ALWAYS, cache.enter);
    for (int depth = 0; depth < DEEPEST_RECALLED; depth++) patch_branch(ends[depth], out.at);
}

#define IN_ENTRY(field) (offsetof(Private, recalled) + offsetof(Recalled, field))
#define PUT_BACK(field) \
    (emit_memory(WIDE | OP_LOAD, R11, RCX, IN_ENTRY(field)), emit_thread(WIDE | OP_STORE, R11, IN_THREAD(field)))

void emit_recaller(void) {
    cache.recaller = out.at;
    emit_signature();
    emit_registers(WIDE | OP_LOAD, RCX, R11);
    emit_registers(WIDE | OP_SHIFT, DO_SHR, RCX), emit_byte(64 - RECALLED_BITS);
    emit_registers(OP_SHIFT, DO_SHL, RCX), emit_byte(__builtin_ctz(sizeof(Recalled)));
    emit_thread(WIDE | OP_ADD, RCX, IN_THREAD(private));
    emit_memory(WIDE | OP_CMP, R11, RCX, IN_ENTRY(signature));
    emit_branch(IF_NOT_EQUAL, out.at);
    u8 *unknown = out.at;
    /* If the bias holds, the probe missed for another reason, and would again. */
    emit_thread(WIDE | OP_GROUP_8, DO_CMP, IN_THREAD(bias)), emit_byte(SPOILED_BIAS);
    emit_branch(IF_NOT_EQUAL, out.at);
    u8 *holds = out.at;
    PUT_BACK(frame), PUT_BACK(top), PUT_BACK(position), PUT_BACK(outline), PUT_BACK(fixed_outline);
    PUT_BACK(bias);
    emit_near(WIDE | OP_LEA, R11, cache.start);
    emit_thread(OP_LOAD, RCX, IN_THREAD(exit));
    emit_registers(WIDE | OP_ADD, RCX, R11);
    emit_memory(OP_LOAD, RCX, RCX, offsetof(Exit, retry));
    emit_registers(WIDE | OP_ADD, RCX, R11);
    emit_registers(OP_GROUP_FF, DO_JUMP, RCX);

    patch_branch(unknown, out.at), patch_branch(holds, out.at);
    emit_thread(WIDE | OP_STORE, R11, IN_THREAD(signature));
    emit_branch(ALWAYS, cache.enter);
    cache.recaller_end = out.at;
}

void recall_before(Exit *exit) {
    if (!cache.recaller) return;
    exit->retry = cache_offset(out.at);
    patch_branch(exit->stub + EXIT_STUB_SIZE, cache.recaller);
}
