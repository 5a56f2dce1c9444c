/* A loop with every shape of code that the translator rewrites. Its result depends on the flags
 * and on each register that the engine borrows. A round has BUSY_FLOPS FLOPs. */
#define BUSY_FLOPS 7
extern char busy_start[], busy_end[];
long busy_loop(long rounds, long flags);
#ifdef __x86_64__
__asm__(".data; busy_data: .quad 3, 5, 0, 0; .text\n"
        "busy_loop: xor %eax, %eax; mov $7, %r11d; mov %rdi, %r8; pushf; or %rsi, (%rsp); popf\n"
        "busy_start: addsd %xmm7, %xmm7; add busy_data(%rip), %rax; mulsd %xmm7, %xmm7\n"
        "mov %r8, %rcx; ror $1, %rcx; call 3f; adc %rcx, %rax\n"
        "lea 3f(%rip), %rdx; bt $1, %r8; call *%rdx; adc %r11, %rax; lea 1(%r11), %r11\n"
        "lea busy_data(%rip), %rsi; lea 16(%rsi), %rdi; mov $9, %ecx; rep movsb\n"
        "mov $3, %ecx; 1: addsd %xmm7, %xmm7; lea (%rax,%rcx), %rax; loop 1b\n"
        "dec %r8; jnz busy_start; pushf; andq $-257, (%rsp); popf; ret\n"
        "3: subsd %xmm7, %xmm7; ret\n"
        "busy_end:\n");
#else
__asm__(".data; .balign 16; busy_data: .quad 0, 0; .text\n"
        "busy_loop: mov x9, x30; mov x8, x0; mov x0, 0; mov x18, 7; adrp x14, busy_data\n"
        "add x14, x14, :lo12:busy_data\n"
        "busy_start: fadd d7, d7, d7; ldr x15, 4f; add x0, x0, x15; fmul d7, d7, d7\n"
        "ror x16, x8, 1; and x17, x8, 1; cmp x17, 1; bl 3f; adc x0, x0, x16\n"
        "adr x17, 3f; ubfx x16, x8, 1, 1; cmp x16, 1; blr x17; adc x0, x0, x18; add x18, x18, 1\n"
        "str x0, [x14]; 2: ldxr x0, [x14]; tbnz x18, 63, 2b; stxr w15, x0, [x14]; cbnz w15, 2b\n"
        "mov x15, 3; 1: fadd d7, d7, d7; add x0, x0, x15; subs x15, x15, 1; b.ne 1b\n"
        "sub x8, x8, 1; cbnz x8, busy_start; ret x9\n"
        "3: fsub d7, d7, d7; ret\n"
        "4: .quad 3\n"
        "busy_end:\n");
#endif

static inline long busy_expected(long rounds) {
    unsigned long sum = 0, extra = 7;
    for (unsigned long left = rounds; left; left--)
        sum += 3 + (left >> 1 | left << 63) + (left & 1) + extra++ + (left >> 1 & 1) + 6;
    return sum;
}
