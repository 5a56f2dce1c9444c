#include "system.h"

#include <linux/fcntl.h>
#include <linux/futex.h>
#include <linux/mman.h>
#include <linux/time.h>

size_t text_length(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

bool starts_with(const char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return false;
    return true;
}

bool contains(const char *text, const char *part) {
    for (; *text; text++)
        if (*text == *part && starts_with(text, part)) return true;
    return false;
}

static bool matches(const char *text, const char *part) {
    while (*text && (*text == *part || *part == '?')) text++, part++;
    return !*part;
}

bool contains_any(const char *text, const char *parts) {
    for (; *parts; parts += text_length(parts) + 1)
        for (const char *at = text; *at; at++)
            if (matches(at, parts)) return true;
    return false;
}

char *append_text(char *to, const char *text) {
    while ((*to = *text++)) to++;
    return to;
}

char *append_number(char *to, u64 number) {
    if (number >= 10) to = append_number(to, number / 10);
    *to++ = '0' + number % 10;
    *to = 0;
    return to;
}

u64 parse_number(const char **text, unsigned base) {
    for (u64 number = 0;; ++*text) {
        char c = **text;
        unsigned digit = c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : 99;
        if (digit >= base) return number;
        number = number * base + digit;
    }
}

u64 hash_bytes(u64 seed, const void *bytes, size_t size) {
    const u8 *cursor = bytes;
    u64 hash = mix(seed ^ seed >> 29) + size;
    while (size) {
        u64 word = 0;
        if (size >= 8) {
            __builtin_memcpy(&word, cursor, 8);
            cursor += 8, size -= 8;
        } else {
            for (; size; size--) word = word << 8 | *cursor++;
        }
        hash = mix(hash ^ word);
        hash ^= hash >> 32;
    }
    return hash ? hash : 1;
}

u64 nanoseconds(void) {
    struct timespec now;
    SYS(clock_gettime, CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ul + now.tv_nsec;
}

/* Advice for no bytes fails only at an address that is not a page's. */
u64 page_size(void) {
    static u64 found;
    if (PAGE == SMALLEST_PAGE || found) return found ?: PAGE;
    u64 size = SMALLEST_PAGE;
    while (size < PAGE && SYS(madvise, size, 0, MADV_NORMAL)) size *= 2;
    return found = size;
}

long open_file(const char *path, int flags) {
    return SYS(openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

/* Only a hint: the kernel goes its own way if the place is taken. */
u64 out_of_the_way(size_t size) {
    static u64 taken;
    u64 below = __sync_add_and_fetch(&taken, ROUND_UP(size, 2 * MEGABYTE)) + 65536 * MEGABYTE;
    return below < (u64)&taken ? ((u64)&taken - below) & -(2 * MEGABYTE) : 0;
}

void *reserve(size_t size) {
    long start = SYS(mmap, out_of_the_way(size), size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return FAILED(start) ? NULL : (void *)start;
}

void *allocate(size_t size) {
    static u8 *next;
    static size_t left;
    size = ROUND_UP(size, 8);
    if (size > left) {
        u8 *chunk = reserve(4 * MEGABYTE);
        if (!chunk) return NULL;
        next = chunk, left = 4 * MEGABYTE;
    }
    next += size, left -= size;
    return next - size;
}

static enum { FREE, HELD, CONTENDED } the_lock;

void lock(void) {
    for (int spins = 0; spins < 100; spins++) {
        if (__sync_bool_compare_and_swap(&the_lock, FREE, HELD)) return;
        spin_pause();
    }
    while (__atomic_exchange_n(&the_lock, CONTENDED, __ATOMIC_ACQUIRE) != FREE)
        SYS(futex, &the_lock, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void unlock(void) {
    if (__atomic_exchange_n(&the_lock, FREE, __ATOMIC_RELEASE) == CONTENDED)
        SYS(futex, &the_lock, FUTEX_WAKE_PRIVATE, 1);
}

static struct MapEntry *probe(Map *map, u64 key) {
    for (u64 at = mix(key) >> 32;; at++) {
        struct MapEntry *entry = &map->entries[at & (map->capacity - 1)];
        if (entry->key == key || !entry->key) return entry;
    }
}

static bool grow(Map *map) {
    Map larger = {.capacity = map->capacity ? map->capacity * 2 : 256, .used = map->used};
    if (!(larger.entries = reserve(larger.capacity * sizeof *larger.entries))) return false;
    for (u64 at = 0; at < map->capacity; at++)
        if (map->entries[at].key) *probe(&larger, map->entries[at].key) = map->entries[at];
    map_clear(map);
    *map = larger;
    return true;
}

u64 *map_slot(Map *map, u64 key) {
    if (map->used * 4 >= map->capacity * 3 && !grow(map)) return NULL;
    struct MapEntry *entry = probe(map, key);
    map->used += !entry->key;
    entry->key = key;
    return &entry->value;
}

u64 map_value(Map *map, u64 key) { return map->capacity ? probe(map, key)->value : 0; }

void map_clear(Map *map) {
    if (map->entries) SYS(munmap, map->entries, map->capacity * sizeof *map->entries);
    *map = (Map){0};
}
