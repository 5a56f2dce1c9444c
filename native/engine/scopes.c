#include "scopes.h"

static u32 shared_label;

static u32 label_of(const Thread *thread) { return thread->label ?: LOAD(shared_label); }

void set_label(Thread *thread, u64 label, bool shared) {
    if (label >= LOST_LABEL) return;
    if (shared) {
        STORE(shared_label, label);
        for (u32 index = 0; index < LOAD(thread_count); index++) spoil_context(threads[index]);
    } else if (thread) {
        thread->label = label, forget_frames(thread);
    }
}

bool label_has_changed(const Thread *thread) { return thread->scope_label != label_of(thread); }

void find_scope(Thread *thread, bool backward) {
    if (!backward) thread->origin = CONTEXT_NONE;
    thread->scope_label = label_of(thread), thread->scope = NULL;
    if (!thread->scope_label && !thread->origin) return;
    lock();
    thread->scope = scope_node(thread->origin, thread->scope_label);
    unlock();
}
