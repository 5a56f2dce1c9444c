/* A handler sees the faulting instruction's own address, and may skip it or mend its cause. */
#include "common.h"

#include <sys/mman.h>

extern char faulty_load[], undefined[], trap[];
void run_faults(void *page);
#ifdef __x86_64__
__asm__("run_faults: addsd %xmm7, %xmm7\n"
        "faulty_load: addsd (%rdi), %xmm7; addsd %xmm7, %xmm7; cmp %eax, %eax\n"
        "undefined: ud2; xor %ecx, %ecx; addsd %xmm7, %xmm7\n"
        "trap: div %ecx; addsd %xmm7, %xmm7; mov $16, %eax; call *%rax; ret\n");
enum { TRAP_SIGNAL = SIGFPE, TRAP_LENGTH = 2 };
static void return_in(mcontext_t *at) { at->gregs[REG_RIP] = *(greg_t *)at->gregs[REG_RSP], at->gregs[REG_RSP] += 8; }
#else
__asm__(".globl faulty_load, undefined, trap\n"
        "run_faults: mov x18, x0; mov x9, x30; fadd d7, d7, d7\n"
        "faulty_load: ldr d6, [x18]; fadd d7, d7, d6; fadd d7, d7, d7\n"
        "undefined: .inst 0; fadd d7, d7, d7\n"
        "trap: brk 0; fadd d7, d7, d7; mov x0, 16; blr x0; ret x9\n");
enum { TRAP_SIGNAL = SIGTRAP, TRAP_LENGTH = 4 };
static void return_in(mcontext_t *at) { at->pc = at->regs[30]; }
#endif

static char *page;
static int faults;

static void on_fault(int signal, siginfo_t *info, void *context) {
    char *pc = (char *)PC_IN(context);
    faults++;
    if (pc == (char *)16) { /* return from the call to nowhere */
        return_in(&((ucontext_t *)context)->uc_mcontext);
    } else if (signal == SIGSEGV) {
        CHECK(pc == faulty_load && info->si_addr == page);
        mprotect(page, 4096, PROT_READ);
    } else {
        CHECK(pc == (signal == SIGILL ? undefined : trap) && info->si_addr == pc);
        PC_IN(context) += TRAP_LENGTH;
    }
}

int main(void) {
    handle(SIGSEGV, on_fault, 0), handle(SIGILL, on_fault, 0), handle(TRAP_SIGNAL, on_fault, 0);
    for (int round = 0; round < 10; round++)
        run_faults(page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(faults == 10 * 4);
    return executed(10 * 5);
}
