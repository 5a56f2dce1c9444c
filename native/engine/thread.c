#include "thread.h"

#include <asm/prctl.h>

#include "actions.h"
#include "control.h"
#include "counts.h"
#include "protection.h"
#include "python.h"
#include "x86_64/offsets.h"

#define CHECK_OFFSET(field, offset) _Static_assert(offsetof(Thread, field) == offset, #field)
CHECK_OFFSET(registers, THREAD_REGISTERS);
CHECK_OFFSET(flags, THREAD_FLAGS);
CHECK_OFFSET(self, THREAD_SELF);
CHECK_OFFSET(stack_top, THREAD_STACK_TOP);
CHECK_OFFSET(next, THREAD_NEXT);
CHECK_OFFSET(held, THREAD_HELD);
CHECK_OFFSET(mask, THREAD_MASK);
CHECK_OFFSET(exit, THREAD_EXIT);
CHECK_OFFSET(slot_mask, 56); /* records.py reads these two */
CHECK_OFFSET(slots, PAGE);

Thread *threads[MOST_THREADS];
u32 thread_count;

static Thread *add_area(void) {
    Private *private = thread_count < MOST_THREADS ? reserve(sizeof *private) : NULL;
    Thread *thread = private ? records_add_thread_area(NULL, sizeof *thread) : NULL;
    if (thread && !counts_prepare(thread)) header->thread_areas--, thread = NULL;
    if (!thread) {
        give_up(private ? GAP_RECORDS_FULL : GAP_NO_MEMORY);
        return NULL;
    }
    thread->private = private;
    thread->index = thread_count;
    threads[thread_count] = thread;
    STORE(thread_count, thread_count + 1);
    return thread;
}

Thread *thread_create(void) {
    Thread *thread = NULL;
    for (u32 index = 0; index < thread_count && !thread; index++)
        if (!LOAD(threads[index]->in_use)) thread = threads[index];
    if (!thread && !(thread = add_area())) return NULL;

    Private *private = thread->private;
    u64 index = thread->index, slot_mask = thread->slot_mask;
    memset(thread, 0, PAGE);
    thread->private = private, thread->index = index, thread->slot_mask = slot_mask;
    thread->self = thread;
    thread->stack_top = private->stack + sizeof private->stack;
    thread->in_use = true;
    thread->until_protection = BYTES_BETWEEN_PROTECTIONS;
    thread->actions = process_actions;
    header->threads_started++;
    python_forget(thread);
    return thread;
}

void thread_retire(Thread *thread) {
    counts_flush(thread);
    thread->tid = 0;
    thread->last_pool = NULL;
}

void threads_restart_in_child(Thread *thread, const void *saved) {
    for (u32 index = 0; index < thread_count; index++)
        if (threads[index] != thread) SYS(munmap, threads[index], sizeof(Thread));
    records_add_thread_area(thread, sizeof *thread);
    memcpy(thread, saved, PAGE);
    threads[0] = thread, thread_count = 1;
    thread->index = 0;
    thread->leader = NULL;
    if (!header->thread_areas || !counts_prepare(thread))
        header->thread_areas = 0, give_up(GAP_RECORDS_FULL);
}

Thread *thread_find(u32 tid) {
    for (u32 index = 0; index < LOAD(thread_count); index++)
        if (threads[index]->tid == tid) return threads[index];
    return NULL;
}

void thread_claim(Thread *thread) {
    thread->tid = SYS(gettid);
    SYS(arch_prctl, ARCH_SET_GS, thread);
}
