#include "faults.h"

/* One that somebody sent and that is still waiting must stay blocked, or it would arrive. */
void faults_allow(Thread *thread) {
    u64 pending;
    if (thread->can_fault) return;
    hold_signals(thread);
    SYS(rt_sigpending, &pending, 8);
    u64 faults = FAULT_SIGNALS & ~pending;
    thread->unblocked = thread->mask & faults;
    thread->mask &= ~faults;
    thread->can_fault = true;
    SYS(rt_sigprocmask, MASK_UNBLOCK, &faults, NULL, 8);
}

/* Translated code reads the frames only after a guarded read has found them. */
u64 faults_forget(Thread *thread) {
    u64 unblocked = thread->unblocked;
    thread->unblocked = 0, thread->can_fault = false;
    forget_frames(thread);
    return unblocked;
}

void faults_block_again(Thread *thread) {
    if (thread->unblocked) hold_signals(thread), thread->mask |= thread->unblocked;
    faults_forget(thread);
}

/* Not inlined, so that no caller keeps a value in a register across the jump. */
__attribute__((noinline)) bool guarded(Thread *thread, void (*work)(Thread *, void *),
                                       void *argument) {
    faults_allow(thread);
    if (__builtin_setjmp(thread->recovery)) {
        if (thread->locked) unlock();
        thread->guarded = thread->locked = false;
        return false;
    }
    STORE(thread->guarded, true);
    work(thread, argument);
    STORE(thread->guarded, false);
    return true;
}

struct Copy {
    void *to;
    const void *from;
    size_t size;
};

static void copy(Thread *thread, void *argument) {
    (void)thread;
    struct Copy *request = argument;
    memcpy(request->to, request->from, request->size);
}

bool copy_guarded(Thread *thread, void *to, const void *from, size_t size) {
    return guarded(thread, copy, &(struct Copy){to, from, size});
}
