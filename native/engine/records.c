#include "records.h"

#include <asm/errno.h>
#include <elf.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/resource.h>

#include "state.h"

#define SPARE (128 * MEGABYTE) /* holes at the end of the file, for some threads to come */

Header *header;

static const u8 stream_megabytes[STREAMS] = {
    [BYTES] = 64, [MAPPINGS] = 2, [PLACES] = 48, [BLOCKS] = 32,  [COUNTERS] = 2,
    [CODES] = 8,  [NODES] = 48,   [EXECS] = 8,   [SYMBOLS] = 4, [TOTALS] = 192,
    [BURSTS] = 1, [STEPS] = 32, [ADDED] = 32, [COPIES] = 48,
};

static char folder[PATH_SIZE / 2], path[PATH_SIZE];
static u64 file_number, file_size;
static bool in_file; /* or else in memory; a program that this one starts may still get a file */

static struct Stop refusal;

static void *refuse(enum Gap why, u64 detail) {
    refusal.why = why, refusal.detail = detail;
    return NULL;
}

static void *refuse_with_error(long error) {
    if (error == -ENOSPC || error == -EDQUOT) return refuse(GAP_NO_DISK_SPACE, 0);
    return refuse(error == -ENOMEM ? GAP_NO_MEMORY : GAP_FILE_REFUSED, -error);
}

void give_up(enum Gap why) {
    __sync_fetch_and_add(&header->gaps[why], 1);
    u64 now = nanoseconds();
    if (__sync_bool_compare_and_swap(&header->stop.time, 0, now))
        header->stop = (struct Stop){why, refusal.detail, now, SYS(gettid), 0};
    begin_stop();
}

void give_up_on_records(void) { give_up(refusal.why); }

void check_vector_length(void) {
    if (LOAD(running) && vector_bytes() != header->vector_bytes) give_up(GAP_VECTOR_LENGTH);
}

Limits current_limits(void) {
    struct rlimit space, file;
    SYS(getrlimit, RLIMIT_AS, &space);
    SYS(getrlimit, RLIMIT_FSIZE, &file);
    return (Limits){space.rlim_cur, file.rlim_cur};
}

const char *records_folder(void) { return *folder ? folder : NULL; }

/* The file is open only for a moment, because programs count and close their descriptors. */
static void *map_file(void *where, size_t size, u64 offset) {
    /* Growing past the limit would raise SIGXFSZ. The program may lower it, so there is some spare. */
    u64 limit = current_limits().file_size, end = offset + size, wanted = end + SPARE;
    if (end > file_size && end > limit) return refuse(GAP_FILE_SIZE, 0);
    long file = open_file(path, O_RDWR), start = 0;
    if (FAILED(file)) return refuse_with_error(file);
    if (wanted > limit) wanted = limit;
    if (end > file_size && !(start = SYS(ftruncate, file, wanted))) file_size = wanted;
    if (!start)
        start = SYS(mmap, (u64)where ?: out_of_the_way(size), size, PROT_READ | PROT_WRITE,
                    MAP_SHARED | (where ? MAP_FIXED : 0), file, offset);
    SYS(close, file);
    if (FAILED(start)) return refuse_with_error(start);
    SYS(madvise, start, size, MADV_RANDOM); /* reading ahead in a sparse file only makes zeros */
    SYS(madvise, start, size, MADV_DONTDUMP);
    return (void *)start;
}

static void *map_private(void *where, size_t size) {
    if (!where) return reserve(size) ?: refuse(GAP_NO_MEMORY, 0);
    return (void *)SYS(mmap, where, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

/* Records are named PID-N, since a process that calls exec keeps its id. */
static bool create_file(void) {
    for (file_size = 0, file_number = 1;; file_number++) {
        char *end = append_number(append_text(append_text(path, folder), "/"), SYS(getpid));
        append_number(append_text(end, "-"), file_number);
        long file = open_file(path, O_RDWR | O_CREAT | O_EXCL);
        if (file == -EEXIST) continue;
        if (FAILED(file)) return refuse_with_error(file);
        SYS(fchmod, file, 0600); /* whatever the target's umask is */
        return !SYS(close, file);
    }
}

bool records_back(void *start, size_t size) {
    if (!in_file) return true;
    for (u64 *page = start; (u8 *)page < (u8 *)start + ROUND_UP(size, PAGE); page += page_size() / 8) {
        /* Where a store would raise SIGBUS, the kernel's own store fails with EFAULT. */
        if (SYS(rt_sigprocmask, 0, NULL, page, 8)) return refuse(GAP_NO_DISK_SPACE, 0);
        *page = 0;
    }
    return true;
}

bool records_open(const char *in_folder, unsigned shrink) {
    Header first = {.pid = SYS(getpid), .parent_pid = SYS(getppid), .started = nanoseconds()};
    first.limits = current_limits();
    first.machine = ELF_MACHINE, first.vector_bytes = vector_bytes(), first.page = PAGE;
    u64 size = PAGE;
    for (int name = 0; name < STREAMS; name++) {
        u64 capacity = ROUND_UP(stream_megabytes[name] * MEGABYTE >> shrink, PAGE);
        first.streams[name] = (struct Stream){.start = size, .capacity = capacity};
        size += capacity;
    }
    first.first_thread_area = size;
    if (in_folder) {
        if (text_length(in_folder) >= sizeof folder) return false;
        append_text(folder, in_folder), in_file = true;
    }
    Header *mapped = !in_folder ? reserve(size) : create_file() ? map_file(NULL, size, 0) : NULL;
    if (!mapped || !records_back(mapped, PAGE)) return false;
    *(header = mapped) = first;
    return true;
}

/* Moves what a stream has not yet filled to the child's file. The parent's full pages stay
 * mapped, so that this process can still read the whole stream. */
static void take_over(struct Stream *stream, u8 *from_child) {
    u64 kept = stream->used & ~(PAGE - 1), size = stream->capacity - kept;
    u8 *old = (u8 *)header + stream->start + kept, *new = from_child + stream->start + kept;
    stream->inherited = stream->used;
    stream->backed = ROUND_UP(stream->used, PAGE);
    memcpy(new, old, stream->used - kept);
    SYS(mremap, new, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, old);
}

static bool back_partial_pages(const Header *child, u8 *start) {
    for (const struct Stream *each = child->streams; each < child->streams + STREAMS; each++)
        if (each->used % PAGE && !records_back(start + each->start + each->used / PAGE * PAGE, 1))
            return false;
    return records_back(start, PAGE);
}

static Header at_fork;

void records_prepare_fork(void) { at_fork = *header; }

void records_restart_in_child(void) {
    Header child = at_fork;
    child.parent_pid = child.pid, child.pid = SYS(getpid), child.forked_from = file_number;
    child.started = nanoseconds();
    child.threads_started = child.thread_areas = 0;
    memset(child.gaps, 0, sizeof child.gaps);
    child.stop = (struct Stop){0};
    child.streams[TOTALS].used = child.streams[EXECS].used = 0;

    u64 size = child.first_thread_area;
    u8 *start = in_file && create_file() ? map_file(NULL, size, 0) : NULL;
    if (in_file && !(start && back_partial_pages(&child, start))) {
        header->lost_child = refusal; /* the header is still the parent's */
        __sync_fetch_and_add(&header->gaps[GAP_CHILD_UNRECORDED], 1);
        start = NULL, in_file = false;
    }
    if (!start) start = reserve(size);
    for (int name = 0; name < STREAMS; name++) take_over(&child.streams[name], start);
    SYS(mremap, start, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, header);
    SYS(munmap, start, size);
    *header = child;
}

void *records_add_thread_area(void *where, size_t size) {
    u64 offset = header->first_thread_area + header->thread_areas * size;
    void *area = in_file ? map_file(where, size, offset) : map_private(where, size);
    if (area && !records_back(area, PAGE)) area = NULL;
    if (area) header->thread_areas++;
    return area ? area : where ? map_private(where, size) : NULL;
}

bool record_if_room(enum StreamName name, const void *entries, size_t size) {
    struct Stream *stream = &header->streams[name];
    u8 *start = (u8 *)header + stream->start;
    u64 end = stream->used + size;
    if (end > stream->backed) {
        u64 more = ROUND_UP(end - stream->backed, PAGE);
        if (end > stream->capacity) return refuse(GAP_STREAM_FULL, name);
        if (!records_back(start + stream->backed, more)) return false;
        stream->backed += more;
    }
    memcpy(start + stream->used, entries, size);
    STORE(stream->used, end);
    return true;
}

static bool append(enum StreamName name, const void *entry, size_t size) {
    return record_if_room(name, entry, size) || (give_up_on_records(), false);
}

u32 record(enum StreamName name, const void *entry, size_t size) {
    struct Stream *stream = &header->streams[name];
    return append(name, entry, size) ? stream->used / size - 1 : NOT_RECORDED;
}

Text record_text(const void *bytes, size_t size) {
    struct Stream *stream = &header->streams[BYTES];
    return append(BYTES, bytes, size) ? (Text){stream->used - size, size} : (Text){0, 0};
}
