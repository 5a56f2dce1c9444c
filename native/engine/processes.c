#include "processes.h"

#include <linux/fcntl.h>
#include <linux/sched.h>

#include "actions.h"
#include "counts.h"
#include "faults.h"
#include "resume.h"
#include "static_programs.h"
#include "thread_lifecycle.h"
#include "workers.h"

#define CLEARS_HANDLERS (1ul << 32) /* CLONE_CLEAR_SIGHAND, which old headers lack */

static void return_in_child(Thread *child, void *stack) {
    if (stack) child->registers[STACK_POINTER] = (u64)stack;
    child->next = code_for(child, finish_syscall(child, 0));
    prepare_to_leave(child);
}

static void begin_thread(Thread *child, void *stack) {
    thread_claim(child);
    return_in_child(child, stack);
}

/* The child starts with signals held, and sets its parent's mask as it leaves the engine. */
static bool share_memory(Thread *thread, u64 flags, long *result) {
    publish(thread, NULL);
    lock();
    Thread *child = thread_create();
    if (child && !(flags & CLONE_THREAD)) {
        child->borrowed = true, header->threads_started--;
        header->gaps[GAP_CHILD_PROCESS]++;
    }
    unlock();
    if (!child) return false;
    memcpy(child->registers, thread->registers, sizeof thread->registers);
    child->flags = thread->flags, child->syscall_pc = thread->syscall_pc;
    child->mask = thread->mask | thread->unblocked, child->held = true;
    child->session = session;
    child->actions = thread->actions;
    if (!(flags & CLONE_SIGHAND))
        child->actions = memcpy(child->private->actions, thread->actions, sizeof process_actions);
    if (flags & CLEARS_HANDLERS) actions_clear(child->actions);
    adopt_leader(child, thread);

    *result = clone_into(thread->registers, child, child->stack_top, begin_thread);
    if (FAILED(*result) || flags & CLONE_VFORK) {
        lock();
        thread_retire(child);
        child->in_use = false;
        unlock();
    }
    return true;
}

/* The thread's state lies in the record, which the parent goes on changing. */
static u8 state_at_fork[PAGE];
static u64 fork_flags;

static void begin_process(Thread *thread, void *stack) {
    records_restart_in_child();
    threads_restart_in_child(thread, state_at_fork);
    counts_restart_in_child();
    workers_restart_in_child();
    if (fork_flags & CLEARS_HANDLERS) actions_clear(thread->actions);
    header->threads_started = 1;
    unlock();
    begin_thread(thread, stack);
}

static long fork_process(Thread *thread, u64 flags) {
    lock();
    records_prepare_fork();
    memcpy(state_at_fork, thread, PAGE);
    fork_flags = flags;
    long result = clone_into(thread->registers, thread, thread->stack_top, begin_process);
    if (!FAILED(result)) header->gaps[GAP_CHILD_PROCESS]++;
    unlock();
    return result;
}

bool serve_clone(Thread *thread, long *result) {
    u64 number = thread->syscall_number, first = syscall_argument(thread, 0), flags = (u32)first;
#ifdef __NR_fork
    if (number == __NR_fork) flags = 0;
    if (number == __NR_vfork) flags = CLONE_VM | CLONE_VFORK;
#endif
    if (number == __NR_clone3 && !copy_guarded(thread, &flags, (void *)first, 8))
        flags = 0; /* the call will fail too */
    hold_signals(thread);
    if (flags & CLONE_VM) return share_memory(thread, flags, result);
    *result = fork_process(thread, flags);
    return true;
}

void serve_exit(Thread *thread) {
    u32 kept_by_parent;
    long status = syscall_argument(thread, 0);
    set_signal_mask(~0ul);
    if (LOAD(thread->held)) return (void)(thread->next = code_for(thread, thread->syscall_pc));
    if (thread->borrowed) end_thread(&kept_by_parent, status);
    lock();
    thread_retire(thread);
    unlock();
    end_thread(&thread->in_use, status);
}

void note_exit(Thread *thread) {
    if (thread->borrowed) return;
    header->ended = nanoseconds();
    lock(), counts_compact(thread), unlock();
}

static u64 *environment_register(Thread *thread) {
    return &thread->registers[syscall_register(thread->syscall_number == __NR_execve ? 2 : 3)];
}

static const char *program_path(const Thread *thread) {
    return (char *)syscall_argument(thread, thread->syscall_number == __NR_execve ? 0 : 1);
}

static void record_exec(Thread *thread, void *unused) {
    (void)unused;
    const char *path = program_path(thread);
    size_t length = text_length(path);
    lock();
    ExecRecord entry = {SYS(getpid), nanoseconds(), false, record_text(path, length),
                        current_limits()};
    thread->exec_record = record(EXECS, &entry, sizeof entry);
    unlock();
}

/* The scratch area holds the new list of variables. */
static void add_preload(Thread *thread, void *unused) {
    (void)unused;
    char **given = (char **)thread->program_environment, **list = (char **)thread->private->scratch;
    char *variable = thread->private->preload_variable;
    size_t count = 0, at = DEEPEST_STACK;
    for (; given && given[count]; count++) {
        if (count + 2 >= DEEPEST_STACK) return;
        if (starts_with(list[count] = given[count], PRELOAD_VARIABLE)) at = count;
    }
    bool present = at < count;
    /* Another flopline, started under this one, counts its own target. */
    if (present && (contains(given[at], PRELOAD_NAME) || text_length(given[at]) > LONGEST_PRELOAD))
        return;
    char *path = present ? append_text(append_text(variable, given[at]), ":")
                         : append_text(variable, PRELOAD_VARIABLE);
    append_text(append_text(path, records_folder()), PRELOAD_NAME);
    /* The launcher may be gone, or out of this user's reach. The loader would then complain. */
    enum { READABLE = 4 };
    if (SYS(faccessat, AT_FDCWD, path, READABLE)) return;
    list[present ? at : count++] = variable;
    list[count] = NULL;
    *environment_register(thread) = (u64)list;
    int folder = thread->syscall_number == __NR_execve ? AT_FDCWD : (int)syscall_argument(thread, 0);
    await_launcher_if_static(folder, program_path(thread));
}

void before_exec(Thread *thread) {
    thread->program_environment = *environment_register(thread);
    thread->exec_record = NOT_RECORDED;
    if (records_folder() && guarded(thread, record_exec, NULL)) guarded(thread, add_preload, NULL);
    faults_block_again(thread);
    lock(), actions_for_exec(thread->actions, true), unlock();
}

void after_failed_exec(Thread *thread) {
    lock(), actions_for_exec(thread->actions, false), unlock();
    *environment_register(thread) = thread->program_environment;
    if (thread->exec_record != NOT_RECORDED)
        ((ExecRecord *)stream_start(EXECS))[thread->exec_record].failed = true;
}
