/* The 128 bytes below the stack pointer survive counting, indirect jumps and system calls. */
#include "common.h"

long sum_red_zone(void);
#ifdef __x86_64__
__asm__("sum_red_zone: mov $16, %ecx\n"
        "1: mov %rcx, -136(%rsp,%rcx,8); addsd %xmm7, %xmm7; loop 1b\n"
        "lea 2f(%rip), %rax; jmp *%rax\n"
        "2: mov $39, %eax; syscall\n" /* getpid */
        "xor %eax, %eax; mov $16, %ecx\n"
        "3: add -136(%rsp,%rcx,8), %rax; loop 3b; ret\n");
#else
__asm__("sum_red_zone: mov x1, 16; sub x2, sp, 136\n"
        "1: str x1, [x2, x1, lsl 3]; fadd d7, d7, d7; subs x1, x1, 1; b.ne 1b\n"
        "adr x0, 2f; br x0\n"
        "2: mov x8, 172; svc 0\n" /* getpid */
        "mov x0, 0; mov x1, 16\n"
        "3: ldr x3, [x2, x1, lsl 3]; add x0, x0, x3; subs x1, x1, 1; b.ne 3b; ret\n");
#endif

int main(void) {
    for (int round = 0; round < 10; round++) CHECK(sum_red_zone() == 16 * 17 / 2);
    return executed(10 * 16);
}
