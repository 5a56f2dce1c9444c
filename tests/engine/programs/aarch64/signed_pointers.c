/* Calls, jumps and returns that authenticate their target, into pages that BTI guards. A forged
 * pointer still fails. */
#include "../common.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { HAS_SIGNATURES = 1 << 30, HAS_BTI = 1 << 17, GUARDED = 0x10 };

long every_form(void), forge(void);
__asm__(".arch armv8.3-a\n"
        "every_form: pacibsp; stp x29, x30, [sp, -16]!; mov x0, 0\n"
        "adr x1, 5f; paciza x1; blraaz x1; adr x17, 5f; pacizb x17; blrabz x17\n"
        "adr x16, 5f; mov x17, 9; pacia x16, x17; blraa x16, x17\n"
        "adr x17, 5f; mov x18, 8; pacib x17, x18; blrab x17, x18\n"
        "adr x18, 5f; pacia x18, sp; blraa x18, sp; adr x30, 5f; blr x30\n"
        "adr x17, 1f; mov x16, 7; pacia1716; braa x17, x16; brk 0\n"
        "1: adr x2, 2f; pacizb x2; brabz x2; brk 0\n"
        "2: ldp x29, x30, [sp], 16; retab\n"
        "5: paciasp; fadd d7, d7, d7; add x0, x0, 1; retaa\n"
        "forge: mov x2, 0; adr x3, 1f; 2: mov x1, x3; pacia x1, x2; add x2, x2, 1\n"
        "mov x4, x3; pacia x4, x2; cmp x1, x4; b.eq 2b; braa x1, x2; 1: ret\n");

static long call_guarded_code(void) {
    static const unsigned code[] = {0xd503245f, 0x1e6728e7, 0xd65f03c0}; /* bti c; fadd; ret */
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code), __builtin___clear_cache(page, page + sizeof code);
    CHECK(!mprotect(page, 4096, PROT_READ | PROT_EXEC | GUARDED));
    return ((void (*)(void))page)(), 1;
}

static void on_fault(int signal, siginfo_t *info, void *context) { (void)signal, (void)info, (void)context, _exit(7); }

int main(void) {
    long total = getauxval(AT_HWCAP2) & HAS_BTI ? call_guarded_code() : 0;
    if (!(getauxval(AT_HWCAP) & HAS_SIGNATURES)) return executed(total);
    for (int round = 0; round < 5; round++, total += 6) CHECK(every_form() == 6);
    int status;
    handle(SIGSEGV, on_fault, 0), handle(SIGILL, on_fault, 0);
    if (!fork()) forge(), _exit(0);
    CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 7);
    return executed(total);
}
