/* The ways between the JVM and the engine. Each is at a call or a return, where X16 and X17 are free. */
#include "agent.h"

#define ADDRESS(register, name) adrp register, name; add register, register, :lo12:name
#define FRAME 224

/* The registers that hold arguments and results, above the frame record. */
.macro vectors pair
    \pair q0, q1, [sp, 96]
    \pair q2, q3, [sp, 128]
    \pair q4, q5, [sp, 160]
    \pair q6, q7, [sp, 192]
.endm
.macro words pair
    \pair x0, x1, [sp, 16]
    \pair x2, x3, [sp, 32]
    \pair x4, x5, [sp, 48]
    \pair x6, x7, [sp, 64]
    \pair x8, x17, [sp, 80]
.endm

    .text
    .balign ENTRANCE_SIZE
LABEL(entrances)
    .set number, 0
    .rept MOST_METHODS
    mov x17, number
    b enter
    .balign ENTRANCE_SIZE
    .set number, number + 1
    .endr

enter:
    ADDRESS(x16, on_entrance)
    b cross

/* The engine translates nothing from here to stubs_end. */
LABEL(leave)
    ADDRESS(x16, on_leave)
    b cross
LABEL(go_native)
    ret
LABEL(stubs_end)

LABEL(come_back)
    ADDRESS(x16, on_come_back)

/* Calls X16 with X17, the stack pointer, the first argument and the place of the return address, and
 * goes where it says. */
cross:
    stp x29, x30, [sp, -FRAME]!
    mov x29, sp
    words stp
    vectors stp
    mov x2, x0
    mov x0, x17
    add x1, sp, FRAME
    add x3, sp, 8
    blr x16
    str x0, [sp, 88]
    cbz x1, 1f
    mov x0, JNI_CALL
    adrp x16, engine_request
    ldr x16, [x16, :lo12:engine_request]
    blr x16 /* It returns translated. */
1:  vectors ldp
    words ldp
    ldp x29, x30, [sp], FRAME
    br x17

    .section .note.GNU-stack, "", @progbits
