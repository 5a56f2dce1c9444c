/* Tells which Python call stack allocated the memory that is still live, and where time goes.
 *
 * Python loads this library with ctypes.PyDLL, so every EXPORT runs with the GIL held. The hooks
 * run inside malloc on any thread, and so never allocate and never call into Python.
 */
#ifndef FLOPLINE_ALLOCATIONS_H
#define FLOPLINE_ALLOCATIONS_H

#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../common/import_tables.h"
#include "../common/python_frames.h"

#define EXPORT __attribute__((visibility("default")))
#pragma GCC visibility push(hidden)

/* Who asked for a block. OBJECT is a block of Python's own small-object allocator. */
enum kind { PYTHON, ARRAY, NATIVE, OBJECT };

/* A site's counters. LARGE and SMALL each begin one column of live bytes for each kind. */
enum column {
    SAMPLES,
    CPU_SAMPLES,
    LARGE,
    SMALL = LARGE + OBJECT,
    OBJECTS = SMALL + OBJECT + 1,
    COLUMNS
};

enum { SITE_DEPTH = 12 };

struct place {
    uintptr_t code, instruction;
};

/* A stack of the user's own frames, innermost first. Site 0 is the empty stack. */
struct site {
    struct place places[SITE_DEPTH];
    int64_t counters[COLUMNS];
};

static inline size_t scatter(uintptr_t value, int bits) {
    return (value * 0x9E3779B97F4A7C15u) >> (64 - bits);
}

/* sites.c. The lock guards the sites and the tables of blocks. */
extern pthread_mutex_t lock;
extern struct site sites[];
extern size_t site_count;
void *this_thread_state(void);
void read_stack(void *thread_state, WordReader *read, struct place *places);
size_t site_of(const struct place *places);
size_t site_here(void);

/* blocks.c */
struct block {
    uintptr_t address;
    uint64_t size : 44, site : 16, kind : 4;
};
extern bool tracking, window_open;
extern pthread_t ignored_thread;
extern size_t large_size;
bool make_tables(void);
void note_block(void *address, size_t size, enum kind kind);
struct block forget_block(void *address);

/* sampler.c */
extern size_t last_sampled_site;

/* patch.c */
void find_originals(const struct hook *hooks);
void patch_new_libraries(const struct hook *hooks);
enum kind kind_of_caller(void *return_address);

/* objects.c */
void hook_python_allocator(void);
void unhook_python_allocator(void);

#pragma GCC visibility pop
#endif
