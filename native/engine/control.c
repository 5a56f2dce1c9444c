#include "control.h"

#include <linux/fcntl.h>

#include "actions.h"
#include "cache.h"
#include "counts.h"
#include "discovery.h"
#include "files.h"
#include "jvm.h"
#include "python.h"
#include "scopes.h"
#include "signals.h"
#include "takeover.h"
#include "thread_lifecycle.h"

/* The requests of flopline/capture/exact/control.py. */
enum Request {
    REQUEST_START, REQUEST_STOP, REQUEST_HARVEST, REQUEST_MUTE,
    REQUEST_LABEL, REQUEST_SHARED_LABEL, REQUEST_THREADS
};

static bool preloaded;

/* A hash of the sources. Another install of flopline can use this engine if it has the same. */
#ifndef SOURCES
#define SOURCES 0
#endif
__attribute__((visibility("default"))) const u64 flopline_sources = SOURCES;

/* How often to halve `size`, for it to be within `limit`. */
static unsigned shrink_to(u64 limit, u64 size, unsigned shrink) {
    while (shrink < 8 && size >> shrink > limit) shrink++;
    return shrink;
}

/* The engine takes about an eighth of a limit on address space, and half of one on file size. */
static bool open_engine(const char *folder) {
    Limits limits = current_limits();
    unsigned shrink = shrink_to(limits.address_space / 8, 1536 * MEGABYTE, settings.shrink);
    python_detect();
    if (!cache_open(shrink)) return false;
    if (folder) shrink = shrink_to(limits.file_size / 2, 512 * MEGABYTE, shrink);
    if (!records_open(folder, shrink)) return false;
    header->cache_start = (u64)cache.start, header->cache_end = (u64)cache.hot_end;
    header->burst_entry = (u64)cache.burst_entry;
    return true;
}

/* Makes the calling thread, which is native, ready to go on translated. */
static Thread *start(void) {
    u64 mask = block_signals(HELD_SIGNALS);
    lock();
    Thread *thread = thread_find(SYS(gettid)) ?: thread_create();
    if (thread) {
        thread_claim(thread);
        thread->mask = mask, thread->held = true;
        thread->session = ++session;
        thread->leader = NULL, thread->in_gate = false, thread->cached = (CachedState){0};
        forget_frames(thread);
        python_forget_codes();
        mappings_recheck();
        actions_take_over((u64)on_signal);
        stopping = false, header->stop = (struct Stop){0};
        __atomic_store_n(&running, true, __ATOMIC_SEQ_CST);
    }
    unlock();
    if (!thread) set_signal_mask(mask);
    return thread;
}

static u64 harvest(void) {
    lock();
    const Total *totals = counts_harvest();
    unlock();
    return (u64)totals;
}

static void mute(Thread *thread, bool muted) {
    if (thread) thread->muted = muted, forget_frames(thread);
}

u64 serve_request(Thread *thread, u64 request, u64 argument) {
    switch (request) {
    case REQUEST_START: return (u64)header;
    case REQUEST_STOP:
        if (!preloaded) begin_stop();
        return 0;
    case REQUEST_HARVEST: return harvest();
    case REQUEST_MUTE: return mute(thread, argument), 0;
    case REQUEST_LABEL:
    case REQUEST_SHARED_LABEL: return set_label(thread, argument, request == REQUEST_SHARED_LABEL), 0;
    case REQUEST_THREADS: return (u64)threads;
    case REQUEST_JVM: return let_jvm_go((const Jvm *)argument), true;
    default: return 0;
    }
}

/* After a fork that the engine did not see. The parent's threads are retired with the others that
 * have ended. A record in a file stays the parent's. */
static bool adopt_process(void) {
    u64 pid = SYS(getpid);
    if (header->pid == pid) return true;
    if (preloaded) return false;
    header->pid = pid;
    unlock(); /* whoever held it is not here */
    return true;
}

Entered request_natively(u64 request, u64 argument) {
    if (request == REQUEST_JNI_CALL) return (Entered){0, enter_from_jvm((JniCall *)argument)};
    if (request == REQUEST_JAVA_THREAD_END) end_java_thread((JniCall *)argument);
    /* Another thread's block may have ended since this one was muted. */
    if (request == REQUEST_MUTE) mute(thread_find(SYS(gettid)), argument);
    if (request == REQUEST_SHARED_LABEL) set_label(NULL, argument, true);
    if (request == REQUEST_LABEL) set_label(thread_find(SYS(gettid)), argument, false);
    if (request == REQUEST_HARVEST && header) {
        u64 mask = block_signals(HELD_SIGNALS), totals = harvest();
        return set_signal_mask(mask), (Entered){totals, NULL};
    }
    if (request != REQUEST_START) return (Entered){0, NULL};
    if (!header) settings = *(Settings *)argument;
    Thread *thread = (header ? adopt_process() : open_engine(NULL)) ? start() : NULL;
    if (thread) take_over_threads(thread), check_vector_length();
    return (Entered){thread ? (u64)header : 0, thread};
}

/* Takes the engine's path off the end of LD_PRELOAD, so that the program sees the environment it
 * was given. Leaves the path's folder, where the launcher keeps the records, in `folder`. */
static bool take_folder(char **environment, char folder[PATH_SIZE]) {
    while (*environment && !(starts_with(*environment, PRELOAD_VARIABLE) &&
                             contains(*environment, PRELOAD_NAME)))
        environment++;
    if (!*environment) return false;
    char *value = *environment + text_length(PRELOAD_VARIABLE), *path = value;
    for (char *at = value; *at; at++)
        if (*at == ':') path = at + 1;
    if (!contains(path, PRELOAD_NAME) || text_length(path) >= PATH_SIZE - 16) return false;
    *(append_text(folder, path) - text_length(PRELOAD_NAME)) = 0;
    if (path > value) path[-1] = 0;
    else
        while ((environment[0] = environment[1])) environment++;
    return true;
}

static bool read_settings(char *folder) {
    char *end = folder + text_length(folder);
    append_text(end, "/settings");
    long file = open_file(folder, O_RDONLY);
    *end = 0;
    if (FAILED(file)) return false;
    long got = SYS(read, file, &settings, sizeof settings);
    files_note_start(file);
    SYS(close, file);
    return got == sizeof settings;
}

/* Covers the variables from which capture/mpi.py tells a rank. */
static bool tells_rank(const char *variable) {
    return contains(variable, "RANK") || contains(variable, "WORLD_SIZE") ||
           contains(variable, "SLURM_PROCID") || contains(variable, "SLURM_STEP_NUM_TASKS") ||
           contains(variable, "TORCHELASTIC_RUN_ID") || contains(variable, "ALPS_APP_PE");
}

/* Records all the strings, or those that tell a rank, each with its closing zero. */
static Text record_strings(char **strings, bool rank_only) {
    Text all = {header->streams[BYTES].used, 0};
    for (; *strings; strings++)
        if (!rank_only || tells_rank(*strings))
            all.size += record_text(*strings, text_length(*strings) + 1).size;
    return all;
}

/* Runs before every other constructor, libc's too. */
Entered start_preloaded(int argument_count, char **arguments, char **environment) {
    (void)argument_count;
    char path[PATH_SIZE];
    if (!environment || !take_folder(environment, path) || !read_settings(path) ||
        !open_engine(path))
        return (Entered){0, NULL};
    preloaded = true;
    header->command = record_strings(arguments, false);
    header->rank_variables = record_strings(environment, true);
    long length = SYS(getcwd, path, sizeof path);
    if (length > 0) header->folder = record_text(path, length - 1);
    return (Entered){0, start()};
}

/* The auxiliary vector must go on following the environment, where a static program looks. */
Entered start_injected(u64 *stack) {
    char **arguments = (char **)stack + 1, **environment = arguments + *stack + 1;
    u64 *end = (u64 *)environment;
    while (*end) end++;
    Entered entered = start_preloaded(*stack, arguments, environment);
    if (end == (u64 *)environment || end[-1]) return entered;
    do end[0] = end[1], end[1] = end[2], end += 2;
    while (end[-2]);
    return entered;
}

/* AddressSanitizer's runtime asks for this. It would refuse to start behind a preloaded library. */
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
