/* The live blocks that are tracked: large ones always, small ones if born in a window. */
#include "allocations.h"

#include <sys/mman.h>

enum { TABLE_BITS = 17, SLOTS = 1 << TABLE_BITS, MOST_BLOCKS = SLOTS / 4 * 3 };

/* Open addressing with linear probing. A table that is full tracks no more blocks. */
static struct table {
    struct block *slots; /* mapped, so that they do not count as the program's heap */
    size_t count;
} large, small;

bool tracking, window_open;
pthread_t ignored_thread; /* is running flopline's own code */
size_t large_size;

static struct block *slot_of(struct table *table, uintptr_t address) {
    size_t slot = scatter(address, TABLE_BITS);
    while (table->slots[slot].address && table->slots[slot].address != address)
        slot = (slot + 1) % SLOTS;
    return &table->slots[slot];
}

static void charge(struct table *table, struct block block, int64_t sign) {
    int64_t *counters = sites[block.site].counters;
    counters[(table == &large ? LARGE : SMALL) + block.kind] += sign * (int64_t)block.size;
    if (block.kind == OBJECT)
        counters[OBJECTS] += sign;
    table->count += sign;
}

void note_block(void *address, size_t size, enum kind kind) {
    if (!address || !tracking || pthread_equal(pthread_self(), ignored_thread))
        return;
    pthread_mutex_lock(&lock);
    struct table *table = size >= large_size && large.count < MOST_BLOCKS ? &large : &small;
    if (table == &large || (window_open && small.count < MOST_BLOCKS)) {
        struct block *slot = slot_of(table, (uintptr_t)address);
        if (slot->address) /* it was freed by code that is not hooked */
            charge(table, *slot, -1);
        *slot = (struct block){(uintptr_t)address, size, site_here(), kind};
        charge(table, *slot, 1);
    }
    pthread_mutex_unlock(&lock);
}

/* Closes the gap by moving later blocks back. Only the last hole is ever zeroed, so the home slot
 * of a block that is present never looks empty to a reader who does not hold the lock. */
static void vacate(struct table *table, size_t hole) {
    for (size_t next = (hole + 1) % SLOTS; table->slots[next].address; next = (next + 1) % SLOTS) {
        size_t home = scatter(table->slots[next].address, TABLE_BITS);
        if ((next - home) % SLOTS >= (next - hole) % SLOTS) {
            table->slots[hole] = table->slots[next];
            hole = next;
        }
    }
    table->slots[hole].address = 0;
}

static inline bool may_hold(struct table *table, uintptr_t address) {
    uintptr_t *home = &table->slots[scatter(address, TABLE_BITS)].address;
    return table->count && __atomic_load_n(home, __ATOMIC_RELAXED);
}

static struct block take(struct table *table, uintptr_t address) {
    pthread_mutex_lock(&lock);
    struct block *slot = slot_of(table, address), found = *slot;
    if (found.address) {
        charge(table, found, -1);
        vacate(table, slot - table->slots);
    }
    pthread_mutex_unlock(&lock);
    return found;
}

/* Gives the block that was tracked there, or one whose address is 0. */
struct block forget_block(void *pointer) {
    uintptr_t address = (uintptr_t)pointer;
    struct block found = {0};
    if (tracking && may_hold(&large, address))
        found = take(&large, address);
    if (tracking && !found.address && may_hold(&small, address))
        found = take(&small, address);
    return found;
}

/* The site of the tracked block that starts at `address` or a header's length before it, or -1. */
EXPORT long site_of_block(uintptr_t address, size_t *size) {
    enum { LONGEST_HEADER = 32 }; /* Python puts up to this much before an object */
    long site = -1;
    pthread_mutex_lock(&lock);
    for (size_t header = 0; large.slots && header <= LONGEST_HEADER && site < 0; header += 16) {
        struct block *slot = slot_of(&large, address - header);
        if (!slot->address)
            slot = slot_of(&small, address - header);
        if (slot->address && header < slot->size) {
            site = slot->site;
            *size = slot->size;
        }
    }
    pthread_mutex_unlock(&lock);
    return site;
}

/* While a thread is ignored, its allocations are not tracked and it is not sampled. */
EXPORT void ignore_this_thread(bool ignored) { ignored_thread = ignored ? pthread_self() : 0; }

EXPORT void open_window(void) {
    hook_python_allocator();
    window_open = true;
}

/* Stops adding small blocks, but goes on seeing which of them are freed. */
EXPORT void close_window(void) { window_open = false; }

static void empty(struct table *table, enum column first, enum column end) {
    pthread_mutex_lock(&lock);
    for (size_t site = 0; site < site_count; site++)
        for (enum column column = first; column < end; column++)
            sites[site].counters[column] = 0;
    table->count = 0;
    if (table->slots)
        madvise(table->slots, SLOTS * sizeof(struct block), MADV_DONTNEED); /* now all zeros */
    pthread_mutex_unlock(&lock);
}

EXPORT void forget_window(void) {
    window_open = false;
    unhook_python_allocator();
    empty(&small, SMALL, COLUMNS);
}

/* Frees go unseen from now on, so every block is forgotten. */
EXPORT void stop_tracking(void) {
    tracking = false;
    forget_window();
    empty(&large, LARGE, SMALL);
}

/* The thread that held the lock does not exist in the child. */
static void after_fork(void) {
    tracking = window_open = false;
    pthread_mutex_init(&lock, NULL);
}

bool make_tables(void) {
    if (large.slots)
        return true;
    struct block *slots = mmap(NULL, 2 * SLOTS * sizeof *slots, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slots == MAP_FAILED)
        return false;
    large.slots = slots;
    small.slots = slots + SLOTS;
    pthread_atfork(NULL, NULL, after_fork);
    return true;
}
