#include "signal_stack.h"

#include <asm/errno.h>

#include "faults.h"

enum { STACK_IN_USE = 1, STACK_AUTODISARM = 1u << 31 };

/* A stack grows down, so its end is on it and its start is not. */
static bool is_on(SignalStack stack, u64 pointer) { return pointer - stack.start - 1 < stack.size; }

static SignalStack stand_in(const Thread *thread) {
    return (SignalStack){(u64)thread->private->signal_stack, 0, sizeof thread->private->signal_stack};
}

/* The frame runs from its start to the end of the stand-in. */
static Context *move_frame(Thread *thread, Context *context) {
    SignalStack from = stand_in(thread), to = thread->signal_stack;
    u64 below = stack_pointer(thread) - RED_ZONE;
    u64 end = (is_on(to, below) ? below : to.start + to.size) & -FRAME_ALIGNMENT;
    u64 start = frame_start(context), size = from.start + from.size - start;
    if (!is_on(to, end - size)) return NULL;
    u64 distance = end - size - start;
    rebase_frame(context, distance);
    memcpy((void *)(start + distance), (void *)start, size);
    return (Context *)((u64)context + distance);
}

Context *place_frame(Thread *thread, Context *context) {
    SignalStack ours = stand_in(thread), given = context->stack;
    if (given.start == ours.start) {
        context->stack = thread->signal_stack;
        return is_on(ours, (u64)context) ? move_frame(thread, context) : context;
    }
    if (is_on(given, (u64)context) && !(given.flags & STACK_AUTODISARM)) {
        thread->signal_stack = given;
        SYS(sigaltstack, &ours, NULL);
    }
    return context;
}

void keep_stand_in(Thread *thread, Context *context) {
    SignalStack *own = &thread->signal_stack, *next = &context->stack;
    if (own->size && next->start == own->start && next->size == own->size) *next = stand_in(thread);
    else own->size = 0;
}

void end_stand_in(Thread *thread) {
    if (!thread->signal_stack.size) return;
    hold_signals(thread); /* a handler may be running there */
    SYS(sigaltstack, &thread->signal_stack, NULL);
    thread->signal_stack.size = 0;
}

bool serve_sigaltstack(Thread *thread, long *result) {
    SignalStack stack = thread->signal_stack;
    if (!is_on(stack, stack_pointer(thread))) return end_stand_in(thread), false;
    void *old = (void *)syscall_argument(thread, 1);
    stack.flags = STACK_IN_USE;
    if (syscall_argument(thread, 0)) *result = -EPERM;
    else *result = old && !copy_guarded(thread, old, &stack, sizeof stack) ? -EFAULT : 0;
    return true;
}
