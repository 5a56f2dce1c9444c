#include "syscalls.h"

#include <asm/prctl.h>
#include <linux/mman.h>

#include "actions.h"
#include "control.h"
#include "dispatch.h"
#include "faults.h"
#include "mappings.h"
#include "processes.h"
#include "protection.h"
#include "signal_stack.h"
#include "switch.h"
#include "workers.h"

#define SYSCALL_LENGTH 2

static long call_directly(const u64 *r) {
    return system_call(r[RAX], r[RDI], r[RSI], r[RDX], r[R10], r[R8], r[R9]);
}

static long change_memory(Thread *thread) {
    const u64 *r = thread->registers;
    long result = call_directly(r);
    lock();
    if (r[RAX] != __NR_mmap) mappings_changed(r[RDI], r[RAX] == __NR_shmdt ? 1 : r[RSI]);
    if (r[RAX] == __NR_mmap && !FAILED(result)) mappings_changed(result, r[RSI]);
    if (r[RAX] == __NR_mremap && !FAILED(result)) mappings_changed(result, r[RDX]);
    unlock();
    return result;
}

/* As the instruction does, this leaves its end in RCX and the flags in R11. */
static void complete(Thread *thread, long result) {
    thread->registers[RAX] = result, thread->registers[R11] = thread->flags;
    thread->next = code_for(thread, thread->registers[RCX] = thread->syscall_pc + SYSCALL_LENGTH);
}

void begin_syscall(Thread *thread, u64 pc) {
    u64 *registers = thread->registers;
    long result;
    thread->syscall_pc = pc, thread->syscall_number = registers[RAX];
    if (!LOAD(running)) return (void)(thread->next = pc);
    unprotect_for_syscall(thread);
    switch (registers[RAX]) {
    case __NR_mmap: case __NR_munmap: case __NR_mremap: case __NR_mprotect:
    case __NR_pkey_mprotect: case __NR_shmdt:
        return complete(thread, change_memory(thread));
    case __NR_rt_sigaction: return complete(thread, serve_sigaction(thread));
    case __NR_rt_sigreturn: serve_sigreturn(thread);
    case __NR_rt_sigprocmask: faults_block_again(thread); break;
    case __NR_sigaltstack:
        if (serve_sigaltstack(thread, &result)) return complete(thread, result);
        break;
    case __NR_clone: case __NR_clone3: case __NR_fork: case __NR_vfork:
        if (serve_clone(thread, &result)) return complete(thread, result);
        return (void)(thread->next = pc);
    case __NR_exit: return serve_exit(thread);
    case __NR_exit_group: note_exit(thread); break;
    case __NR_execve: case __NR_execveat: before_exec(thread); break;
    case __NR_futex: before_futex(thread); break;
    case __NR_arch_prctl:
        if (registers[RDI] != ARCH_SET_GS && registers[RDI] != ARCH_GET_GS) break;
        header->gap_address = thread->next = pc;
        return give_up(GAP_SEGMENT_REGISTER);
    }
    STORE(thread->in_gate, true);
    thread->next = (u64)syscall_gate;
}

void abandon_syscall(Thread *thread) {
    /* A full barrier: either a stop sees that this thread needs dismissing, or it sees the stop. */
    __atomic_store_n(&thread->in_gate, false, __ATOMIC_SEQ_CST);
    u64 number = thread->syscall_number;
    if (number == __NR_futex) after_futex(thread);
    if (number == __NR_execve || number == __NR_execveat) after_failed_exec(thread);
}

u64 end_syscall(Thread *thread) {
    abandon_syscall(thread);
    return thread->registers[RCX] = thread->syscall_pc + SYSCALL_LENGTH;
}

u64 mask_during_syscall(Thread *thread, u64 usual) {
    const u64 *registers = thread->registers;
    u64 address = 0, mask;
    switch (thread->syscall_number) {
    case __NR_rt_sigsuspend: address = registers[RDI]; break;
    case __NR_ppoll: address = registers[R10]; break;
    case __NR_epoll_pwait: address = registers[R8]; break;
    case __NR_pselect6:
        if (registers[R9]) copy_guarded(thread, &address, (void *)registers[R9], 8);
    }
    return address && copy_guarded(thread, &mask, (void *)address, 8) ? mask : usual;
}
