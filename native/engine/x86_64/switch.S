/* Switches between the program and the engine. The engine has a stack of its own, so the program's
 * red zone is safe, and it uses no vector register, so those need no saving. */
#include <asm/unistd.h>

#include "offsets.h"

#define SAVED(number) %gs:THREAD_REGISTERS + 8 * number
#define LABEL(name) .globl name; .hidden name; name:
#define SIG_SETMASK 2
#define OVERFLOW 0x800
#define BEYOND_ARITHMETIC 0x244500 /* the other flags that a program can set; clear in the engine */

    .text
LABEL(enter_engine)
    mov %rsp, SAVED(4)
    mov %gs:THREAD_STACK_TOP, %rsp
    pushfq
    popq %gs:THREAD_FLAGS
    .set number, 0
    .irp register, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .if number != 4
    mov %\register, SAVED(number)
    .endif
    .set number, number + 1
    .endr
    testl $BEYOND_ARITHMETIC, %gs:THREAD_FLAGS
    jz 1f
    pushq $0
    popfq
1:  mov %gs:THREAD_SELF, %rdi
    call dispatch
leave_engine:
    mov %gs:THREAD_FLAGS, %eax
    test $BEYOND_ARITHMETIC, %eax
    jnz 1f
    mov %eax, %ecx
    and $OVERFLOW, %ecx
    shl $20, %ecx
    add %ecx, %ecx
    mov %al, %ah
    sahf
    jmp 2f
1:  push %rax
    popfq /* It is slow. A trap flag takes effect after the next instruction. */
2:  mov SAVED(4), %rsp
/* From here the thread's saved state is the program's, so a signal can be delivered. One that came
 * earlier was put back and blocked, and arrives at the system call below. No flag may change. */
LABEL(leaving)
    mov %gs:THREAD_HELD, %rcx
    jrcxz 1f
    mov $__NR_rt_sigprocmask, %eax
    mov $SIG_SETMASK, %edi
    mov %gs:THREAD_SELF, %rsi
    lea THREAD_MASK(%rsi), %rsi
    mov $0, %edx
    mov $8, %r10d
    syscall
    movq $0, %gs:THREAD_HELD
1:  .set number, 0
    .irp register, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .if number != 4
    mov SAVED(number), %\register
    .endif
    .set number, number + 1
    .endr
    jmp *%gs:THREAD_NEXT
LABEL(leaving_end)

/* The program's system calls are made here, with its own registers, stack and signal mask. */
LABEL(syscall_gate)
    syscall
LABEL(syscall_gate_return)
    movl $EXIT_SYSCALL_DONE, %gs:THREAD_EXIT
    jmp enter_engine

LABEL(run_in_engine)
    mov THREAD_STACK_TOP(%rdi), %rsp
    pushq $0
    popfq
    call *%rdx
    jmp leave_engine

LABEL(clone_into)
    push %r12
    push %r13
    push %r14
    push %r15
    mov %rsi, %r12
    mov %rdx, %r13
    mov %rcx, %r14
    mov %rsp, %r15
    mov 8 * 0(%rdi), %rax
    mov 8 * 6(%rdi), %rsi
    mov 8 * 2(%rdi), %rdx
    mov 8 * 10(%rdi), %r10
    mov 8 * 8(%rdi), %r8
    mov 8 * 7(%rdi), %rdi
    syscall
    test %rax, %rax
    jz 1f
    pop %r15
    pop %r14
    pop %r13
    pop %r12
    ret
1:  mov %rsp, %rsi
    cmp %r15, %rsp
    cmove %rax, %rsi
    mov %r12, %rdi
    mov %r13, %rsp
    call *%r14
    jmp leave_engine

LABEL(end_thread)
    movl $0, (%rdi)
    mov %rsi, %rdi
    mov $__NR_exit, %eax
    syscall

LABEL(resume_context)
    mov %rdi, %rsp
LABEL(return_from_signal)
    mov $__NR_rt_sigreturn, %eax
    syscall

/* The kernel's frame has the handler's return address just below the context. */
LABEL(jump_to_handler)
    lea -8(%rdx), %rsp
    mov %r8, (%rsp)
    xor %eax, %eax
    jmp *%rcx

/* u64 flopline_request(u64 request, u64 argument). Only native callers run this code:
 * the translator turns it into EXIT_REQUEST. */
    .globl flopline_request
    .type flopline_request, @function
flopline_request:
LABEL(request_entry)
    lea request_natively(%rip), %rax
    jmp 1f
constructor:
    lea start_preloaded(%rip), %rax
1:  sub $8, %rsp
    call *%rax
    add $8, %rsp
    test %rdx, %rdx
    jz 2f
    movl $EXIT_RETURN, %gs:THREAD_EXIT
    jmp enter_engine
2:  ret

/* Where the launcher starts a static program, with the program's own entry point in RBX. */
    .globl flopline_injected
    .type flopline_injected, @function
flopline_injected:
    mov %rsp, %rdi
    lea start_injected(%rip), %rax
    call 1b
    xor %edx, %edx /* no function for atexit */
    jmp *%rbx
    .size flopline_injected, . - flopline_injected

    .section .init_array, "aw"
    .balign 8
    .quad constructor

    .section .note.GNU-stack, "", @progbits
