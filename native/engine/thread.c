#include "thread.h"

/* flopline/capture/exact/records.py knows these. */
CHECK_OFFSET(slot_mask, 56);
CHECK_OFFSET(tid, 88);
CHECK_OFFSET(in_gate, 92);
CHECK_OFFSET(stop_coming, 93);
CHECK_OFFSET(origin, 96);
CHECK_OFFSET(slots, PAGE);

Thread *threads[MOST_THREADS];
u32 thread_count;
const u64 no_context = CONTEXT_NONE;

Thread *thread_find(u32 tid) {
    for (u32 index = 0; index < LOAD(thread_count); index++)
        if (threads[index]->tid == tid) return threads[index];
    return NULL;
}

void thread_claim(Thread *thread) {
    thread->tid = SYS(gettid);
    set_thread_register(thread);
}

/* `root` is made to lead to itself. */
void follow_word(Thread *thread, const volatile u64 *word) {
    thread->root = thread->frame = thread->top = (u64)thread->no_frames;
    thread->no_frames[0] = thread->no_frames[1] = thread->root;
    thread->position = thread->outline = word;
    thread->seed = thread->bias = thread->depth = thread->named = 0;
}

void let_go_of_frame(Thread *thread) {
    thread->position = thread->outline = &thread->fixed_outline;
    spoil_context(thread);
}

void forget_frames(Thread *thread) {
    follow_word(thread, &no_context);
    spoil_context(thread);
}

u64 set_signal_mask(u64 mask) {
    u64 old;
    SYS(rt_sigprocmask, MASK_SET, &mask, &old, 8);
    return old;
}

u64 block_signals(u64 signals) {
    u64 old;
    SYS(rt_sigprocmask, MASK_BLOCK, &signals, &old, 8);
    return old;
}

void hold_signals(Thread *thread) {
    u64 mask = block_signals(HELD_SIGNALS);
    if (!LOAD(thread->held)) thread->mask = mask, thread->held = true;
}
