#include "resume.h"

#include "actions.h"
#include "denormals.h"
#include "faults.h"
#include "fragments.h"
#include "jvm.h"
#include "protection.h"
#include "signal_stack.h"
#include "takeover.h"

/* With no code at `pc`, the thread goes there natively to take its fault, and the handler brings
 * it back. The gap stands unless that happens. */
u64 entry_or_escape(Thread *thread, Fragment *fragment, u64 pc) {
    if (!LOAD(running)) return pc;
    if (fragment) return (u64)entry_of(fragment);
    if (stays_native(pc)) return leave_for_jvm(thread, pc);
    header->gap_address = thread->escaped_to = pc;
    thread->escaped = true;
    __sync_fetch_and_add(&header->gaps[GAP_UNKNOWN_INSTRUCTION], 1);
    return pc;
}

bool can_translate(u64 pc) { return LOAD(running) && pc == key_pc(pc); }

u64 code_for(Thread *thread, u64 pc) {
    Fragment *fragment = NULL;
    if (can_translate(pc) && !(fragment = cache_find(pc))) {
        lock();
        fragment = fragment_for(pc, false);
        unlock();
    }
    return entry_or_escape(thread, fragment, pc);
}

static void finish_stop(Thread *thread) {
    if (!LOAD(stopping) || thread->borrowed) return;
    lock();
    if (stopping && !running) stop_protecting(), actions_give_back(), release_threads();
    stopping = false;
    unlock();
}

void prepare_to_leave(Thread *thread) {
    if (thread->stepping) resume_stepping(thread), thread->stepping = false;
    if (LOAD(protecting) && thread->next != (u64)syscall_gate) faults_allow(thread);
    if (LOAD(running)) return;
    denormals_end_probe(thread);
    faults_block_again(thread);
    end_stand_in(thread);
    finish_stop(thread);
}

_Noreturn void resume_at_pc(Thread *thread, Context *context) {
    thread->step_pc = context->pc;
    thread->cached = (CachedState){0};
    context->pc = code_for(thread, context->pc);
    faults_forget(thread);
    thread->next = context->pc, thread->mask = context->mask, thread->held = true;
    prepare_to_leave(thread);
    keep_stand_in(thread, context);
    if (in_fragments(context->pc)) translate_context(thread, context);
    context->mask = thread->mask, thread->held = false;
    resume_context(context);
}
