/* Takes a fault every few instructions, in loops all over its code, as a collector's barrier does. */
#include "../../engine/programs/common.h"

#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#ifdef __x86_64__
#define LOAD_LENGTH 2
#define LOOP __asm__ volatile("mov $2000, %%ecx; 1: addsd %%xmm7, %%xmm7; dec %%ecx; jnz 1b;" \
                              "mov (%0), %%eax; .balign 128" : : "D"(page) : "rax", "rcx", "xmm7");
#else
#define LOAD_LENGTH 4
#define LOOP __asm__ volatile("mov x9, 2000; 1: fadd d7, d7, d7; sub x9, x9, 1; cbnz x9, 1b;" \
                              "ldr w9, [%0]; .balign 128" : : "r"(page) : "x9", "v7");
#endif

static void skip_the_load(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    PC_IN(context) += LOAD_LENGTH;
}

#define TEN(each) each each each each each each each each each each

int main(void) {
    void *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = skip_the_load, .sa_flags = SA_SIGINFO}, NULL);
    long rounds = 0;
    for (; clock() < CLOCKS_PER_SEC; rounds++) { TEN(TEN(LOOP)) }
    printf("%ld\n", rounds * 100 * 2000);
}
