#include "thread_lifecycle.h"

#include <linux/fcntl.h>

#include "actions.h"
#include "counts.h"
#include "protection.h"

/* Under a limit on address space, the threads' areas take at most half of what the program has left,
 * since it would otherwise fail where it does not natively. */
static bool may_add_area(void) {
    u64 limit = current_limits().address_space;
    long file = limit == UINT64_MAX ? -1 : open_file("/proc/self/statm", O_RDONLY);
    if (FAILED(file)) return true;
    char sizes[32] = {0};
    const char *pages = sizes;
    SYS(read, file, sizes, sizeof sizes - 1), SYS(close, file);
    u64 area = sizeof(Thread) + sizeof(Private);
    return parse_number(&pages, 10) * page_size() + (thread_count + 2) * area <= limit;
}

static Thread *add_area(void) {
    if (thread_count == MOST_THREADS) return give_up(GAP_TOO_MANY_THREADS), NULL;
    Private *private = may_add_area() ? reserve(sizeof *private) : NULL;
    if (!private) return give_up(GAP_NO_MEMORY), NULL;
    Thread *thread = records_add_thread_area(NULL, sizeof *thread);
    if (thread && !counts_prepare(thread)) header->thread_areas--, thread = NULL;
    if (!thread) return give_up_on_records(), NULL;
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
    forget_frames(thread);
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
    thread->index = thread->burst_steps = 0, thread->stop_coming = false;
    thread->leader = NULL;
    if (!header->thread_areas || !counts_prepare(thread))
        header->thread_areas = 0, give_up_on_records();
}
