#include "takeover.h"

#include <asm/errno.h>
#include <linux/fcntl.h>
#include <linux/time.h>

#include "discovery.h"
#include "faults.h"
#include "thread_lifecycle.h"

#define PATIENCE_NANOSECONDS 5000000000ul

static Thread *starter;

static bool exists(u32 tid) { return !SYS(tgkill, header->pid, tid, 0); }

/* The system call that a thread is in, as /proc has it. */
typedef struct {
    u64 number, arguments[SYSCALL_ARGUMENTS], stack_pointer, end;
} Call;

/* Tells two calls from one place apart. */
static u64 mark_of_call(u64 stack_pointer, u64 second_argument) { return mix(stack_pointer) ^ second_argument; }

static void send(u32 tid, const Call *call) {
    SignalInfo info = {SIGNAL_TAKEOVER, call->number, CODE_QUEUED, 0, TAKEOVER_COOKIE, call->end,
                       {call->arguments[0], mark_of_call(call->stack_pointer, call->arguments[1])}};
    SYS(rt_tgsigqueueinfo, header->pid, tid, SIGNAL_TAKEOVER, &info);
}

static bool read_about(u32 tid, const char *name, char *text, size_t size) {
    char path[64];
    append_text(append_number(append_text(path, "/proc/self/task/"), tid), name);
    long file = open_file(path, O_RDONLY), got = -1;
    if (!FAILED(file)) got = SYS(read, file, text, size - 1), SYS(close, file);
    text[got > 0 ? got : 0] = 0;
    return got > 0;
}

/* All zero if it is in none. */
static Call call_of(u32 tid) {
    char text[256];
    const char *cursor = text;
    Call call = {0};
    if (read_about(tid, "/syscall", text, sizeof text) && *text >= '0' && *text <= '9') {
        call.number = parse_number(&cursor, 10);
        for (u64 *word = (u64 *)&call + 1; word <= &call.end && starts_with(cursor, " 0x"); word++)
            cursor += 3, *word = parse_number(&cursor, 16);
    }
    return call;
}

/* A thread that has waited in the gate since the last session needs no signal: it will find the
 * engine running. So a sleeper is interrupted once at most, however many blocks are counted. */
static void take_over(u32 tid) {
    Call call = call_of(tid);
    Thread *thread = thread_find(tid);
    if (thread && call.end == (u64)syscall_gate_return) STORE(thread->session, session);
    else send(tid, &call);
}

static bool has_joined(u32 tid) {
    Thread *thread = thread_find(tid);
    return thread && LOAD(thread->session) == session;
}

/* The kernel's own workers, and a main thread that has ended, run no code and take no signal. */
static bool never_runs(u32 tid) {
    char text[128];
    return read_about(tid, "/stat", text, sizeof text) &&
           (contains(text, " (iou-") || contains(text, ") Z "));
}

/* An emulator such as qemu-user has a thread of its own, which sleeps outside the program's memory. */
static bool is_emulators(u32 tid) {
    u64 end = thread_find(tid) ? 0 : call_of(tid).end;
    lock();
    bool outside = end && !mapping_at(end);
    unlock();
    return outside;
}

static void await(u32 tid, u64 deadline) {
    for (int round = 0; !has_joined(tid) && exists(tid) && LOAD(running); round++) {
        if ((round == 8 && never_runs(tid)) || (round == 200 && is_emulators(tid))) return;
        if (nanoseconds() > deadline) return (void)header->gaps[GAP_THREAD_UNREACHED]++;
        SYS(nanosleep, (&(struct timespec){0, round < 100 ? 10000 : 1000000}), NULL);
    }
}

/* Adds to `tids` the threads that are not in it yet, and returns the new count. */
static u32 list_threads(u64 *tids, u32 count) {
    typedef struct {
        u64 inode, offset;
        u16 size;
        u8 type;
        char name[];
    } Entry;
    u64 buffer[512];
    long folder = open_file("/proc/self/task", O_RDONLY | O_DIRECTORY), got;
    if (FAILED(folder)) return header->gaps[GAP_THREAD_UNREACHED]++, count;
    while ((got = SYS(getdents64, folder, buffer, sizeof buffer)) > 0)
        for (u8 *at = (u8 *)buffer; at < (u8 *)buffer + got; at += ((Entry *)at)->size) {
            const char *name = ((Entry *)at)->name;
            u64 tid = parse_number(&name, 10), known = 0;
            while (known < count && tids[known] != tid) known++;
            if (tid && known == count && count < DEEPEST_STACK && !has_joined(tid))
                tids[count++] = tid;
        }
    SYS(close, folder);
    return count;
}

static void retire_ended_threads(void) {
    lock();
    for (u32 index = 0; index < thread_count; index++) {
        Thread *thread = threads[index];
        if (thread->tid && !thread->borrowed && !exists(thread->tid))
            thread_retire(thread), thread->in_use = false;
    }
    unlock();
}

void take_over_threads(Thread *caller) {
    u64 *tids = caller->private->scratch, deadline = nanoseconds() + PATIENCE_NANOSECONDS;
    starter = caller;
    retire_ended_threads();
    /* A thread can start another before it has joined, so look until there are no new ones. */
    for (u32 done = 0, count; (count = list_threads(tids, done)) > done; done = count) {
        for (u32 at = done; at < count; at++) take_over(tids[at]);
        for (u32 at = done; at < count; at++) await(tids[at], deadline);
    }
}

/* A thread in the gate goes native when its call returns. */
void release_threads(void) {
    for (u32 index = 0; index < LOAD(thread_count); index++) {
        Thread *thread = threads[index];
        if (thread->tid && !thread->borrowed && !LOAD(thread->in_gate)) send(thread->tid, &(Call){0});
    }
}

Thread *adopt_this_thread(void) {
    lock();
    Thread *thread = thread_create();
    if (thread) thread->tid = SYS(gettid), thread->leader = starter;
    unlock();
    return thread;
}

u64 undo_interruption(Thread *thread, u64 pc, const SignalInfo *info) {
    u8 code[8];
    long number;
    if ((long)thread->registers[RESULT] != -EINTR ||
        !copy_guarded(thread, code, (u8 *)pc - sizeof code, sizeof code) ||
        !ends_with_syscall(code, &number))
        return pc;
    /* The kernel does not tell a handler what the result has overwritten: the call's number, or its
     * first argument. The sender looked them up, unless the thread entered the call just afterwards. */
    u64 mark = mark_of_call(stack_pointer(thread), syscall_argument(thread, 1));
    if (number < 0 && (info->value != pc || info->rest[1] != mark)) return pc;
    thread->first_syscall_argument = info->rest[0];
    rewind_syscall(thread, number < 0 ? info->error : number);
    return pc - SYSCALL_LENGTH;
}
