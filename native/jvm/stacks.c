/* Gives each distinct Java stack a number, its context, and logs what each number stands for. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent.h"

#define MOST_STACKS (1 << 20) /* each caller's is one too */
#define MOST_PROBES 64

/* The hash of each stack that has been logged. Its place gives its context. */
static uint64_t known[MOST_STACKS];
static int log_file;

bool open_log(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/java-%d", folder, getpid());
    return (log_file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) >= 0;
}

/* One write keeps an entry whole among other threads'. A JVM's strings have no zero or 0xff byte. */
#define END "\xff"
static void log_entry(const char *text, int length) {
    if (length > 0 && write(log_file, text, length) != length) return; /* the stack is then unknown */
}

void log_code_cache(uint64_t start, uint64_t end) {
    char text[64];
    log_entry(text, sprintf(text, "code%c%" PRIu64 "%c%" PRIu64 END, 0, start, 0, end));
}

void log_missed_method(void) { log_entry("missed" END, sizeof "missed"); }

static void log_frame(Environment *jni, uint64_t context, uint64_t caller, JavaFrame frame) {
    char *signature = NULL, *file = NULL, *name = NULL, *text;
    Class class;
    if (!CALL(GetMethodDeclaringClass, tool, frame.method, &class)) {
        CALL(GetClassSignature, tool, class, &signature, NULL);
        CALL(GetSourceFileName, tool, class, &file);
        CALL(DeleteLocalRef, jni, class);
    }
    CALL(GetMethodName, tool, frame.method, &name, NULL, NULL);
    LineEntry *lines = NULL, at = {-1, 0};
    int32_t count = 0, first = 0;
    if (CALL(GetLineNumberTable, tool, frame.method, &count, &lines)) count = 0;
    for (LineEntry *each = lines; count--; each++) {
        if (!first || each->line < first) first = each->line;
        if (each->start <= frame.location && each->start > at.start) at = *each;
    }
    int length = asprintf(&text, "frame%c%" PRIu64 "%c%" PRIu64 "%c%d%c%d%c%s%c%s%c%s" END, 0, context, 0, caller,
                          0, at.line, 0, first, 0, signature ?: "", 0, name ?: "", 0, file ?: "");
    if (length >= 0) log_entry(text, length), free(text);
    void *lent[] = {signature, file, name, lines};
    for (size_t each = 0; each < sizeof lent / sizeof *lent; each++) CALL(Deallocate, tool, lent[each]);
}

static uint64_t hash_with(uint64_t callers, JavaFrame frame) {
    uint64_t hash = (callers ^ (uint64_t)frame.method) * 0x9e3779b97f4a7c15;
    hash = ((hash ^ hash >> 32) + frame.location) * 0xd6e8feb86659fd93;
    return (hash ^ hash >> 32) ?: 1;
}

/* Gives 0 if the stack is not there. With `added`, it is put there if there is room. */
static uint64_t context_of(uint64_t hash, bool *added) {
    for (uint64_t probe = 0; probe < MOST_PROBES; probe++) {
        uint64_t place = (hash + probe) % MOST_STACKS, held = __atomic_load_n(&known[place], __ATOMIC_RELAXED);
        if (!held && !added) return 0;
        if (!held) held = __sync_val_compare_and_swap(&known[place], 0, hash), *added = !held;
        if (!held || held == hash) return NO_JAVA_FRAMES + 2 * (place + 1);
    }
    return 0;
}

uint64_t java_context(Environment *jni, JavaFrame frames[DEEPEST_JAVA_STACK]) {
    int32_t count = 0;
    if (CALL(GetStackTrace, tool, NULL, 0, DEEPEST_JAVA_STACK, frames, &count) || !count) return NO_JAVA_FRAMES;
    uint64_t hash = 0, context = 0;
    for (int32_t at = count; at--;) hash = hash_with(hash, frames[at]);
    if ((context = context_of(hash, NULL))) return context;
    for (hash = 0; count--;) {
        bool added = false;
        uint64_t callee = context_of(hash = hash_with(hash, frames[count]), &added);
        if (!callee) return NO_JAVA_FRAMES;
        if (added) log_frame(jni, callee, context, frames[count]);
        context = callee;
    }
    return context;
}
