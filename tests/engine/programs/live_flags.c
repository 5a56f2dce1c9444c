/* The flags and the registers that the engine borrows stay live across every kind of branch and probe. */
#include "common.h"

long carry_through(long flags);
#ifdef __x86_64__
enum { ARITHMETIC_FLAGS = 0x8d5, DIRECTION_FLAG = 0x400, ALIGNMENT_FLAG = 0x40000 };
enum { FLAGS = ARITHMETIC_FLAGS | DIRECTION_FLAG | ALIGNMENT_FLAG };
__asm__("carry_through: mov $1, %eax; mov $2, %ecx; mov $4, %r11d; push %rdi; popf\n"
        "addsd %xmm7, %xmm7; jmp 1f\n"
        "1: addsd %xmm7, %xmm7; jc 2f\n"
        "2: call 5f; lea 5f(%rip), %rdx; call *%rdx; lea 3f(%rip), %rdx; jmp *%rdx\n"
        "3: mov $40, %r11d; lea 6f(%rip), %rdx; call *%rdx; mov $4, %r11d; call 6f; stmxcsr -8(%rsp)\n"
        "4: addsd %xmm7, %xmm7; loop 4b\n"
        "lea (%rax,%r11), %rdx; pushf; pop %rax; pushq $0; popf; shl $32, %rdx; or %rdx, %rax; ret\n"
        "5: addsd %xmm7, %xmm7\n"
        "6: ret\n");
#else
enum { FLAGS = 15 };
__asm__("carry_through: mov x9, x30; lsl x0, x0, 28; msr nzcv, x0; mov x1, 2\n"
        "mov x14, 1; mov x15, 16; mov x16, 256; mov x17, -4096; mov x18, 3828\n"
        "fadd d7, d7, d7; b 1f\n"
        "1: fadd d7, d7, d7; b.cs 2f\n"
        "2: bl 5f; adr x2, 5f; blr x2; adr x2, 3f; br x2\n"
        "3: cbz x18, 5f; tbnz x18, 2, 4f; brk 0\n"
        "4: fadd d7, d7, d7; sub x1, x1, 1; cbnz x1, 4b\n"
        "add x1, x14, x15; add x1, x1, x16; add x1, x1, x17; add x1, x1, x18\n"
        "mrs x0, nzcv; lsr x0, x0, 28; orr x0, x0, x1, lsl 32; ret x9\n"
        "5: fadd d7, d7, d7; ret\n");
#endif

int main(void) {
    long rounds = 0, kept = FLAGS;
    for (long flags = kept; flags >= 0; flags--) {
        if (flags & ~kept) continue;
        long after = carry_through(flags);
        CHECK((after & kept) == flags && after >> 32 == 5);
        rounds++;
    }
    return executed(rounds * 6);
}
