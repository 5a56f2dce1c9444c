#include "recall.h"

#include "workers.h"

u64 context_to_recall(Thread *thread, bool whole) {
    u64 signature = thread->signature, seed = LOAD(thread->seed), root = thread->root;
    u64 context = whole ? context_of(thread) : outline_for(thread);
    Recalled found = {signature,        thread->frame,         thread->top,       thread->position,
                      thread->outline, thread->fixed_outline, LOAD(thread->bias)};
    thread->signature = 0;
    bool same_stack = signature && seed && seed == LOAD(thread->seed) && root == thread->root;
    if (same_stack && found.bias != SPOILED_BIAS)
        thread->private->recalled[signature >> (64 - RECALLED_BITS)] = found;
    return context;
}
