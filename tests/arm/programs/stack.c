/* Faults three calls deep, and writes what the sampler would take: registers, then the stack. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static char *top;
static volatile char *nowhere;

static void dump(int signal, siginfo_t *info, void *context) {
    mcontext_t *m = &((ucontext_t *)context)->uc_mcontext;
    unsigned long registers[] = {m->regs[29], m->regs[30], m->sp, m->pc};
    _exit(write(1, registers, sizeof registers) < 0 || write(1, (void *)m->sp, top - (char *)m->sp) < 0);
}

APART int leaf(void) { return *nowhere; }

/* As a kernel in assembly is: it has a frame, and no rule for it. */
int bare(void);
__asm__(".globl bare; .type bare, %function; bare: sub sp, sp, #208; mov x0, #0; ldr w0, [x0];"
        ".size bare, . - bare");

APART int inner(int how) {
    volatile char room[100] = {1};
    return (how == 'l' ? leaf() : how == 'b' ? bare() : leaf == 0 ? 0 : *nowhere + rand()) + room[0];
}

APART int outer(int how, int size) {
    volatile char *room = alloca(size);
    room[0] = 1;
    return inner(how) + room[0];
}

int main(int count, char **words) {
    top = (char *)words;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = dump, .sa_flags = SA_SIGINFO}, 0);
    return outer(words[1][0], 50 * count) + 1;
}
