/* What the engine has in place of libc: raw system calls, memory, one lock and a hash map.
 * It runs between two instructions of the target, which may hold any of libc's locks. */
#pragma once
#include <asm/unistd.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#include "x86_64/machine.h"
#elif defined(__aarch64__)
#include "aarch64/machine.h"
#endif

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t i64;

#define SMALLEST_PAGE 4096ul
#define PATH_SIZE 4096
#define MEGABYTE (1ul << 20)
#define ROUND_UP(value, unit) (((value) + (unit)-1) & ~((u64)(unit)-1))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

#define SYS_PADDED(number, a, b, c, d, e, f, ...) \
    system_call(number, (u64)(a), (u64)(b), (u64)(c), (u64)(d), (u64)(e), (u64)(f))
#ifndef __NR_clone3 /* the headers of a manylinux image are older than Linux 5.3 */
#define __NR_clone3 435
#endif

#ifndef __NR_io_uring_enter
#define __NR_io_uring_enter 426
#endif

#define SYS(name, ...) SYS_PADDED(__NR_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define FAILED(result) ((u64)(result) > -4096ul)

void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
size_t text_length(const char *text);
bool starts_with(const char *text, const char *start);
bool contains(const char *text, const char *part);
/* Each of the parts ends with a zero, and the list with another. In a part, ? is any character. */
bool contains_any(const char *text, const char *parts);
/* These write at `to`, end the text with a zero, and return where that zero is. */
char *append_text(char *to, const char *text);
char *append_number(char *to, u64 number);
u64 parse_number(const char **text, unsigned base);
u64 hash_bytes(u64 seed, const void *bytes, size_t size);
u64 nanoseconds(void);
/* The kernel's, which divides PAGE. */
u64 page_size(void);
/* The descriptor is closed on exec, and a new file is for its owner alone. */
long open_file(const char *path, int flags);

/* Where to map the engine's own data, so that the program's libraries stay near the code cache. */
u64 out_of_the_way(size_t size);
/* Zeroed address space that costs memory only where it is touched. NULL if there is none. */
void *reserve(size_t size);
/* Zeroed memory that is never freed. Needs the lock. NULL if there is none. */
void *allocate(size_t size);

/* One lock guards all shared state. Signals that arrive while it is held are deferred. */
void lock(void);
void unlock(void);

/* From non-zero keys to values. Needs the lock. */
typedef struct {
    struct MapEntry {
        u64 key, value;
    } *entries;
    u64 capacity, used;
} Map;
/* The value of `key`, which starts as 0. NULL if memory ran out. */
u64 *map_slot(Map *map, u64 key);
/* The same, but 0 for a key that is not there, which it does not add. */
u64 map_value(Map *map, u64 key);
void map_clear(Map *map);

static inline u64 mix(u64 value) { return value * 0x9e3779b97f4a7c15; }
