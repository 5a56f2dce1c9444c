#include "protection.h"

#include <linux/mman.h>

#include "cache.h"

#define MOST_PAGES 4096
#define LONGEST_BUFFER (1ul << 40) /* a larger argument is an address */

bool protecting;
static u64 pages[MOST_PAGES]; /* the protected ones, in order */
static u32 page_count;
static u64 releases;
static Map last_contents; /* for each page that has been hot, a hash of what it held then */

static u32 first_page_from(u64 address) {
    u32 low = 0, high = page_count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (pages[middle] + page_size() <= address) low = middle + 1;
        else high = middle;
    }
    return low;
}

bool is_protected(u64 start, u64 size) {
    u32 at = first_page_from(start);
    for (u64 page = start & -page_size(); page < start + size; page += page_size(), at++)
        if (at >= page_count || pages[at] != page) return false;
    return true;
}

void unprotect(u64 start, u64 size) {
    u32 first = first_page_from(start), end = first;
    for (; end < page_count && pages[end] < start + size; end++) {
        cache_drop_range(known_mapping(pages[end]), pages[end], page_size());
        SYS(mprotect, pages[end], page_size(), PROT_READ | PROT_WRITE | PROT_EXEC);
        releases++;
    }
    if (end == first) return;
    while (end < page_count) pages[first++] = pages[end++];
    page_count = first;
}

void stop_protecting(void) { unprotect(0, UINT64_MAX), protecting = false; }

/* Any argument of a system call may be a buffer, and the next one its length. */
static u64 buffer_size(const Thread *thread, int argument) {
    u64 next = argument + 1 < SYSCALL_ARGUMENTS ? syscall_argument(thread, argument + 1) : 0;
    return next && next < LONGEST_BUFFER ? next : 1;
}

/* These come often and last long, and no program keeps a futex among its code. */
static bool only_waits(u64 number) { return number == __NR_futex || number == __NR_sched_yield; }

static bool names_page(const Thread *thread, u64 page) {
    if (only_waits(thread->syscall_number)) return false;
    for (int argument = 0; argument < SYSCALL_ARGUMENTS; argument++) {
        u64 start = syscall_argument(thread, argument);
        if (start < page + page_size() && page < start + buffer_size(thread, argument)) return true;
    }
    return false;
}

/* The kernel cannot deliver a fault that is blocked, nor onto a protected stack. */
static bool is_safe_to_protect(const Mapping *mapping, u64 page) {
    for (u32 index = 0; index < thread_count; index++) {
        Thread *thread = threads[index];
        if (!thread->tid) continue;
        if (stack_pointer(thread) - mapping->start < mapping->end - mapping->start) return false;
        if (LOAD(thread->in_gate) ? names_page(thread, page) : !LOAD(thread->can_fault)) return false;
    }
    return true;
}

static void protect_page(Mapping *mapping, u64 page) {
    u64 *last = map_slot(&last_contents, page), contents = hash_bytes(0, (void *)page, page_size());
    if (!last) return;
    bool settled = *last == contents;
    *last = contents;
    if (!settled || page_count == MOST_PAGES || !is_safe_to_protect(mapping, page)) return;
    if (SYS(mprotect, page, page_size(), PROT_READ | PROT_EXEC)) return;
    u32 at = page_count++;
    for (; at && pages[at - 1] > page; at--) pages[at] = pages[at - 1];
    pages[at] = page;
    cache_drop_range(mapping, page, page_size()); /* they come back without their comparisons */
}

void protect_if_settled(Mapping *mapping, u64 start, u64 size) {
    if (!mapping || !mapping->writable || mapping->shared) return;
    if (!protecting) return STORE(protecting, true); /* first, the threads must hear of it */
    for (u64 page = start & -page_size(); page < start + size && page < mapping->end; page += page_size())
        if (!is_protected(page, 1)) protect_page(mapping, page);
}

/* Another thread may have released the page since the fault. If the fault is the program's own
 * after all, it comes again at once. */
bool protection_explains_fault(Thread *thread, u64 address) {
    lock();
    bool explained = is_protected(address, 1) || (thread && thread->releases_seen != releases);
    if (thread) thread->releases_seen = releases;
    unlock();
    return explained;
}

/* These calls find their buffers through a structure. */
static bool has_hidden_buffers(u64 number) {
    switch (number) {
    case __NR_readv: case __NR_preadv: case __NR_preadv2: case __NR_recvmsg: case __NR_recvmmsg:
    case __NR_process_vm_readv: case __NR_vmsplice: case __NR_ioctl: case __NR_io_submit:
    case __NR_io_uring_enter: return true;
    }
    return false;
}

void unprotect_for_syscall(const Thread *thread) {
    u64 number = thread->syscall_number;
    if (!LOAD(page_count) || only_waits(number)) return;
    lock();
    if (has_hidden_buffers(number)) unprotect(0, UINT64_MAX);
    for (int argument = 0; argument < SYSCALL_ARGUMENTS; argument++)
        unprotect(syscall_argument(thread, argument), buffer_size(thread, argument));
    unlock();
}
