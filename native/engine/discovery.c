#include "discovery.h"

#include <linux/fcntl.h>

#include "cache.h"
#include "counts.h"
#include "files.h"
#include "generated.h"
#include "jax.h"
#include "launches.h"
#include "numba.h"
#include "torch.h"
#include "protection.h"
#include "python.h"
#include "workers.h"

static Mapping *spare;

typedef struct {
    u64 start, end, file_offset, inode;
    bool executable, writable, shared;
    const char *path;
} Line;

static Line parse_line(const char *text) {
    Line line;
    line.start = parse_number(&text, 16), text++;
    line.end = parse_number(&text, 16), text++;
    line.executable = text[0] == 'r' && text[2] == 'x';
    line.shared = text[3] == 's';
    line.writable = text[1] == 'w' || line.shared;
    text += 5;
    line.file_offset = parse_number(&text, 16), text++;
    while (*text++ != ' ') {} /* the device */
    line.inode = parse_number(&text, 10);
    while (*text == ' ') text++;
    line.path = text;
    return line;
}

/* False if the file has no lines. */
static bool read_lines(const char *path, bool (*visit)(const Line *, u64), u64 argument) {
    enum { PIECE = 1024 }; /* the kernel writes out all that is asked for, and new libraries come early */
    static char buffer[2 * PATH_SIZE + PIECE];
    long file = open_file(path, O_RDONLY), filled = 0, got;
    if (FAILED(file)) return false;
    bool done = false, any = false;
    while (!done && filled < 2 * PATH_SIZE && (got = SYS(read, file, buffer + filled, PIECE)) > 0) {
        char *start = buffer, *end = buffer + filled + got;
        for (char *at = buffer + filled; at < end && !done; at++) {
            if (*at != '\n') continue;
            *at = 0;
            Line line = parse_line(start);
            done = visit(&line, argument), any = true;
            start = at + 1;
        }
        memcpy(buffer, start, filled = end - start);
    }
    SYS(close, file);
    return any;
}

/* Shows `visit` each line of the process's map, until it returns true. An emulator knows only the
 * first of these files, which is empty once the main thread has ended. */
static bool read_map(bool (*visit)(const Line *, u64), u64 argument) {
    return read_lines("/proc/self/maps", visit, argument) ||
           read_lines("/proc/thread-self/maps", visit, argument);
}

static const char *file_name(const char *path) {
    const char *name = path;
    for (; *path; path++)
        if (*path == '/') name = path + 1;
    return name;
}

static bool is_runtime(const char *name) {
    static const char *const runtimes[] = {"libc.", "libc-", "libpthread", "ld-", "libstdc++"};
    for (size_t at = 0; at < LENGTH(runtimes); at++)
        if (starts_with(name, runtimes[at])) return true;
    return false;
}

static Pool *make_pool(const char *name) {
    Pool *pool = allocate(sizeof *pool);
    if (!pool || !(pool->tag = add_tag())) return NULL;
    classify_pool(pool, name);
    return pool;
}

/* Memory that is mapped and unmapped again and again keeps one record. */
static u32 mapping_number(const Line *line, FileVersion version, bool generated) {
    static Map known;
    MappingRecord entry = {0};
    if (!generated) entry = (MappingRecord){line->start, line->file_offset, version, {0, 0}};
    size_t length = generated ? 0 : text_length(line->path);
    u64 key = hash_bytes(hash_bytes(0, &entry, sizeof entry), line->path, length);
    u64 *number = map_slot(&known, key);
    if (number && !*number) {
        entry.path = record_text(line->path, length);
        *number = (u64)record(MAPPINGS, &entry, sizeof entry) + 1;
    }
    return number ? *number - 1 : NOT_RECORDED;
}

static void add_mapping(const Line *line, u64 address) {
    static u64 interpreter_inode;
    Mapping *mapping = spare ? spare : allocate(sizeof *mapping);
    if (!mapping) return give_up(GAP_NO_MEMORY);
    if (spare) spare = spare->next;
    bool anonymous = !line->inode && !starts_with(line->path, "[vdso]");
    FileVersion version = files_keep(line->path);
    bool deleted = line->inode && !version.inode; /* another could take its place unnoticed */
    *mapping = (Mapping){.start = line->start, .end = line->end, .file_offset = line->file_offset,
                         .inode = line->inode, .next = first_mapping, .writable = line->writable,
                         .shared = line->shared, .version = version,
                         .generated = anonymous || deleted || line->writable};
    /* The kernel joins neighbours into one line. */
    for (Mapping *each = first_mapping; each; each = each->next) {
        if (each->end <= address && each->end > mapping->start) mapping->start = each->end;
        if (each->start > address && each->start < mapping->end) mapping->end = each->start;
    }
    mapping->number = mapping_number(line, version,
                                     anonymous || starts_with(line->path, "/memfd:") ||
                                         starts_with(line->path, "/dev/zero"));
    if (python_evaluator >= line->start && python_evaluator < line->end)
        interpreter_inode = line->inode;
    mapping->interpreter = python && line->inode && line->inode == interpreter_inode;
    mapping->runtime = is_runtime(file_name(line->path));
    if (has_callers() && line->inode && !mapping->generated && !mapping->interpreter && !mapping->runtime)
        mapping->pool = make_pool(file_name(line->path));
    first_mapping = mapping;
    if (!anonymous) find_object_list(mapping, line->path), find_launch_functions(mapping, line->path);
    if (!python || anonymous) return;
    find_numba(mapping, line->path), find_torch(mapping, line->path), find_jax(mapping, line->path);
}

static bool add_if_there(const Line *line, u64 address) {
    if (address >= line->end) return false;
    if (address >= line->start && line->executable) add_mapping(line, address);
    return true;
}

Mapping *mapping_at(u64 address) {
    Mapping *known = known_mapping(address);
    if (known) return known;
    if (!read_map(add_if_there, address)) {
        /* Out of descriptors, or without /proc: take a mapped page for code that may change. */
        u64 page = address & -page_size();
        u8 resident;
        if (!SYS(mincore, page, page_size(), &resident))
            add_mapping(&(Line){page, page + page_size(), 0, 0, true, true, true, ""}, address);
    }
    return known_mapping(address);
}

static void drop(Mapping **link) {
    Mapping *mapping = *link;
    unprotect(mapping->start, mapping->end - mapping->start);
    cache_drop_all(mapping);
    remove_mapping(link);
    mapping->next = spare, spare = mapping;
}

void mappings_changed(u64 start, u64 size) {
    for (Mapping **link = &first_mapping; *link;)
        if ((*link)->start < start + size && start < (*link)->end) drop(link);
        else link = &(*link)->next;
}

static bool confirm(const Line *line, u64 unused) {
    (void)unused;
    if (!line->executable) return false;
    Mapping *mapping = known_mapping(line->start);
    if (mapping && mapping->start == line->start && mapping->end == line->end &&
        mapping->inode == line->inode && mapping->file_offset == line->file_offset &&
        mapping->writable == line->writable)
        mapping->confirmed = !mapping->generated && files_unchanged(line->path, mapping->version);
    /* A pool's threads may be adopted before any code of their library has run. */
    if (!mapping && line->inode) add_mapping(line, line->start), first_mapping->confirmed = true;
    return false;
}

void mappings_recheck(void) {
    if (python) mapping_at(python_evaluator);
    for (Mapping *each = first_mapping; each; each = each->next) each->confirmed = false;
    read_map(confirm, 0);
    for (Mapping **link = &first_mapping; *link;)
        if ((*link)->confirmed) link = &(*link)->next;
        else drop(link);
}
