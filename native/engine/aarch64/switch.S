/* Switches between the program and the engine. The engine has a stack of its own, and uses no vector
 * register. While its C runs, X19 keeps the Thread. */
#include <asm/unistd.h>

#include "offsets.h"

#define SAVED(number) [x18, THREAD_REGISTERS + 8 * number]
#define LABEL(name) .globl name; .hidden name; name:
#define ADDRESS(register, name) adrp register, name; add register, register, :lo12:name

    .arch armv8-a+sve

/* All but X16 to X18 and SP. */
.macro registers pair, single
    \pair x0, x1, SAVED(0)
    \pair x2, x3, SAVED(2)
    \pair x4, x5, SAVED(4)
    \pair x6, x7, SAVED(6)
    \pair x8, x9, SAVED(8)
    \pair x10, x11, SAVED(10)
    \pair x12, x13, SAVED(12)
    \pair x14, x15, SAVED(14)
    \single x19, SAVED(19)
    \pair x20, x21, SAVED(20)
    \pair x22, x23, SAVED(22)
    \pair x24, x25, SAVED(24)
    \pair x26, x27, SAVED(26)
    \pair x28, x29, SAVED(28)
    \single x30, SAVED(30)
.endm

    .text
    .balign 4
/* X16 and X17 are saved already, and W16 has the exit. */
LABEL(enter_engine)
    str w16, [x18, THREAD_EXIT]
    registers stp, str
    mov x0, sp
    mrs x1, nzcv
    stp x0, x1, SAVED(31) /* the flags follow the registers */
    ldr x0, [x18, THREAD_STACK_TOP]
    mov sp, x0
    mov x19, x18
    mov x0, x18
    bl dispatch
leave_engine:
    mov x0, x19
    bl leave_if_native
    mov x18, x19
    isb /* another thread may have just written the code */
    ldp x16, x17, SAVED(16)
    stp x16, x17, [x18, THREAD_SPILLS]
    ldp x0, x1, SAVED(31)
    msr nzcv, x1
    mov sp, x0
/* From here the thread's saved state is the program's, so a signal can be delivered. One that came
 * earlier was put back and blocked. */
LABEL(leaving)
    ldr x0, [x18, THREAD_HELD]
    cbnz x0, 1f
    registers ldp, ldr
    ldr x17, [x18, THREAD_NEXT]
    sub x17, x17, 4 /* see emit.h */
    br x17
    ldp x16, x17, [x18, THREAD_SPILLS]
LABEL(leaving_end)

/* The program's system calls are made here, with its own registers, stack and signal mask. */
LABEL(syscall_gate)
    svc 0
LABEL(syscall_gate_return)
    stp x16, x17, SAVED(16)
    mov w16, EXIT_SYSCALL_DONE
    b enter_engine

1:  mov x0, x18
    mov x1, x18
    ADDRESS(x2, leave_through_frame)
LABEL(run_in_engine)
    mov x19, x0
    ldr x3, [x0, THREAD_STACK_TOP]
    mov sp, x3
    blr x2
    b leave_engine

LABEL(clone_into)
    mov x9, x1
    mov x10, x2
    mov x11, x3
    mov x12, sp
    ldr x8, [x0, 8 * 8]
    ldr x4, [x0, 8 * 4]
    ldp x2, x3, [x0, 8 * 2]
    ldp x0, x1, [x0]
    svc 0
    cbz x0, 1f
    ret
1:  mov x1, sp
    cmp x1, x12
    csel x1, xzr, x1, eq
    mov sp, x10
    mov x19, x9
    mov x0, x9
    blr x11
    b leave_engine

LABEL(end_thread)
    stlr wzr, [x0]
    mov x0, x1
    mov x8, __NR_exit
    svc 0

LABEL(resume_context)
    sub sp, x0, INFO_SIZE
LABEL(return_from_signal)
    mov x8, __NR_rt_sigreturn
    svc 0

LABEL(jump_to_handler)
    stp x0, x1, [sp, -48]!
    stp x2, x3, [sp, 16]
    str x4, [sp, 32]
    mov x0, x2
    bl frame_record_of
    mov x29, x0
    ldr x30, [sp, 32]
    ldp x2, x16, [sp, 16]
    ldp x0, x1, [sp]
    sub sp, x2, INFO_SIZE
    br x16

/* Loads or stores the first `count` registers of a kind, in a row from X0. */
.macro each operation, kind, count
    .irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    .if \number < \count
    \operation \kind\number, [x0, \number, mul vl]
    .endif
    .endr
.endm

LABEL(save_sve)
    each str, z, 32
    incb x0, all, mul 16
    incb x0, all, mul 16
    each str, p, 16
    rdffr p0.b
    str p0, [x0, 16, mul vl]
    ldr p0, [x0]
    ret

LABEL(load_sve)
    each ldr, z, 32
    incb x0, all, mul 16
    incb x0, all, mul 16
    ldr p0, [x0, 16, mul vl]
    wrffr p0.b
    each ldr, p, 16
    ret

LABEL(save_neon)
    .irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    str q\number, [x0, 16 * \number]
    .endr
    ret

/* u64 flopline_request(u64 request, u64 argument). Only native callers run this code:
 * the translator turns it into EXIT_REQUEST. */
    .globl flopline_request
    .type flopline_request, %function
flopline_request:
LABEL(request_entry)
    ADDRESS(x9, request_natively)
    b 1f
constructor:
    ADDRESS(x9, start_preloaded)
1:  stp x29, x30, [sp, -16]!
    blr x9
    ldp x29, x30, [sp], 16
    cbz x1, 2f
    str x18, [x1, THREAD_REGISTERS + 8 * 18]
    mov x18, x1
    stp x16, x17, SAVED(16)
    mov w16, EXIT_RETURN
    b enter_engine
2:  ret

/* Where the launcher starts a static program, with the program's own entry point in X19. */
    .globl flopline_injected
    .type flopline_injected, %function
flopline_injected:
    mov x0, sp
    ADDRESS(x9, start_injected)
    bl 1b
    mov x0, 0 /* no function for atexit */
    mov x30, 0
    ret x19 /* which BTI does not check, as it does not check a program's start */
    .size flopline_injected, . - flopline_injected

    .section .init_array, "aw"
    .balign 8
    .quad constructor

    .section .note.GNU-stack, "", %progbits
