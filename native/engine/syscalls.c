#include "syscalls.h"

#include <linux/mman.h>

#include "actions.h"
#include "bursts.h"
#include "discovery.h"
#include "faults.h"
#include "processes.h"
#include "protection.h"
#include "resume.h"
#include "signal_stack.h"
#include "workers.h"

static long change_memory(Thread *thread) {
    u64 number = thread->syscall_number, a[SYSCALL_ARGUMENTS];
    for (int at = 0; at < SYSCALL_ARGUMENTS; at++) a[at] = syscall_argument(thread, at);
    long result = system_call(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    lock();
    if (number != __NR_mmap) mappings_changed(a[0], number == __NR_shmdt ? 1 : a[1]);
    if (number == __NR_mmap && !FAILED(result)) mappings_changed(result, a[1]);
    if (number == __NR_mremap && !FAILED(result)) mappings_changed(result, a[2]);
    unlock();
    return result;
}

static void complete(Thread *thread, long result) {
    thread->next = code_for(thread, finish_syscall(thread, result));
}

_Noreturn static void serve_sigreturn(Thread *thread) {
    Context *context = returning_frame(thread);
    hold_signals(thread);
    thread->stepping = false;
    resume_at_pc(thread, context);
}

void begin_syscall(Thread *thread, u64 pc) {
    long result;
    thread->syscall_pc = pc, thread->syscall_number = thread->registers[SYSCALL_NUMBER];
    thread->first_syscall_argument = thread->registers[syscall_register(0)];
    if (!LOAD(running)) return (void)(thread->next = pc);
    unprotect_for_syscall(thread);
    if (takes_thread_register(thread)) {
        header->gap_address = thread->next = pc;
        return give_up(GAP_THREAD_REGISTER);
    }
    switch (thread->syscall_number) {
    case __NR_mmap: case __NR_munmap: case __NR_mremap: case __NR_mprotect:
    case __NR_pkey_mprotect: case __NR_shmdt:
        let_go_of_frame(thread); /* which may have ended, in memory that CPython now gives back */
        return complete(thread, change_memory(thread));
    case __NR_rt_sigaction: return complete(thread, serve_sigaction(thread));
    case __NR_rt_sigreturn: serve_sigreturn(thread);
    case __NR_rt_sigprocmask: faults_block_again(thread); break;
    case __NR_sigaltstack:
        if (serve_sigaltstack(thread, &result)) return complete(thread, result);
        break;
#ifdef __NR_fork
    case __NR_fork: case __NR_vfork:
#endif
    case __NR_clone: case __NR_clone3:
        if (serve_clone(thread, &result)) return complete(thread, result);
        return (void)(thread->next = pc);
    case __NR_exit: return serve_exit(thread);
    case __NR_exit_group: note_exit(thread); break;
    case __NR_execve: case __NR_execveat: before_exec(thread); break;
    case __NR_futex: before_futex(thread); break;
    }
    __atomic_store_n(&thread->in_gate, true, __ATOMIC_SEQ_CST);
    end_burst_for_syscall(thread);
    thread->next = (u64)syscall_gate;
}

void abandon_syscall(Thread *thread) {
    /* A full barrier: either a stop sees that this thread needs releasing, or it sees the stop. */
    __atomic_store_n(&thread->in_gate, false, __ATOMIC_SEQ_CST);
    u64 number = thread->syscall_number;
    if (number == __NR_futex) after_futex(thread);
    if (number == __NR_execve || number == __NR_execveat) after_failed_exec(thread);
}

u64 end_syscall(Thread *thread) {
    abandon_syscall(thread);
    return finish_syscall(thread, thread->registers[RESULT]);
}

u64 mask_during_syscall(Thread *thread, u64 usual) {
    u64 address = 0, mask;
    switch (thread->syscall_number) {
    case __NR_rt_sigsuspend: address = syscall_argument(thread, 0); break;
    case __NR_ppoll: address = syscall_argument(thread, 3); break;
    case __NR_epoll_pwait: address = syscall_argument(thread, 4); break;
    case __NR_pselect6:
        if (syscall_argument(thread, 5))
            copy_guarded(thread, &address, (void *)syscall_argument(thread, 5), 8);
    }
    return address && copy_guarded(thread, &mask, (void *)address, 8) ? mask : usual;
}
