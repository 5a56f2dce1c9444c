/* The ways between the JVM and the engine. Each is at a call or a return, where R10 and R11 are free. */
#include "agent.h"

    .text
    .balign ENTRANCE_SIZE
LABEL(entrances)
    .set number, 0
    .rept MOST_METHODS
    mov $number, %r11d
    jmp enter
    .balign ENTRANCE_SIZE
    .set number, number + 1
    .endr

enter:
    lea on_entrance(%rip), %r10
    jmp cross

/* The engine translates nothing from here to stubs_end. */
LABEL(leave)
    lea on_leave(%rip), %r10
    jmp cross
LABEL(go_native)
    ret
LABEL(stubs_end)

LABEL(come_back)
    lea on_come_back(%rip), %r10

/* Calls R10 with R11, the stack pointer, the first argument and the place of the return address, and
 * goes where it says. The registers that hold arguments and results stay as they were. */
cross:
    push %rbp
    mov %rsp, %rbp
    .irp register, rax, rdi, rsi, rdx, rcx, r8, r9
    push %\register
    .endr
    sub $8 * 16 + 8, %rsp
    and $-16, %rsp
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
    movaps %xmm\number, 16 * \number(%rsp)
    .endr
    mov %rdi, %rdx
    mov %r11, %rdi
    lea 8(%rbp), %rsi
    mov %rsi, %rcx
    call *%r10
    mov %rax, -64(%rbp)
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
    movaps 16 * \number(%rsp), %xmm\number
    .endr
    test %rdx, %rdx
    jz 1f
    mov $JNI_CALL, %edi
    mov %rdx, %rsi
    call *engine_request(%rip) /* It leaves the vector registers alone, and returns translated. */
1:  lea -64(%rbp), %rsp
    .irp register, r11, r9, r8, rcx, rdx, rsi, rdi, rax, rbp
    pop %\register
    .endr
    jmp *%r11

    .section .note.GNU-stack, "", @progbits
