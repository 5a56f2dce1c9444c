#include "jvm.h"

#include "denormals.h"
#include "discovery.h"
#include "thread_lifecycle.h"

bool serves_jvm;
static Jvm jvm;

/* What has been translated so far knows no contexts, and some of it is the JVM's. */
void let_jvm_go(const Jvm *given) {
    lock();
    jvm = *given;
    STORE(serves_jvm, true);
    mappings_changed(0, UINT64_MAX);
    unlock();
}

static bool is_stub(u64 pc) { return pc >= jvm.leave && pc < jvm.stubs_end; }

bool stays_native(u64 pc) {
    return LOAD(serves_jvm) && (is_stub(pc) || (pc >= jvm.library_start && pc < jvm.library_end) ||
                                (pc >= *jvm.generated_start && pc < *jvm.generated_end));
}

u64 leave_for_jvm(Thread *thread, u64 pc) {
    denormals_end_probe(thread);
    thread->origin = CONTEXT_NONE;
    thread->can_fault = true; /* a JVM never blocks faults, since it relies on its own */
    if (is_stub(pc)) return pc;
    thread->registers[BRANCH_TARGET] = pc;
    return jvm.leave;
}

static Thread *join(void) {
    u64 mask = block_signals(HELD_SIGNALS);
    lock();
    Thread *thread = thread_find(SYS(gettid)) ?: thread_create();
    if (thread) thread_claim(thread), thread->session = session;
    unlock();
    set_signal_mask(mask);
    return thread;
}

Thread *enter_from_jvm(JniCall *call) {
    if (!LOAD(running)) return NULL;
    Thread *thread = call->thread ?: (call->thread = join());
    if (!thread) return NULL;
    /* Translated code then reads the context where it did in the last call. */
    if (thread->position != &thread->origin || !call->context) forget_frames(thread);
    thread->origin = call->context;
    thread->cached = (CachedState){0};
    return thread;
}

/* Signals stay blocked, as they soon would be anyway. */
void end_java_thread(JniCall *call) {
    Thread *thread = call->thread;
    if (!thread) return;
    block_signals(HELD_SIGNALS);
    lock();
    thread_retire(thread), thread->in_use = false;
    unlock();
}
