/* Does 10 FLOPs, then what its argument names, then 10 more. All its registers survive that. */
#include "../common.h"

#include <sys/prctl.h>

__attribute__((weak)) long flopline_request(long request, long argument);

long use_matrix_unit(void);
__asm__("use_matrix_unit: mov x16, 1; mov x17, 2; mov x18, 4; fmov d7, x18; cmp x16, x16\n"
        ".inst 0xd503457f; .inst 0xd503447f\n" /* smstart za; smstop za */
        "fmov x0, d7; add x0, x0, x16; add x0, x0, x17; adc x0, x0, x18; ret\n");

static void skip(int signal, siginfo_t *info, void *context) { (void)signal, (void)info, PC_IN(context) += 4; }

int main(int count, char **words) {
    enum { SET_VECTOR_LENGTH = 50, START = 0 };
    CHECK(count == 2);
    handle(SIGILL, skip, 0);
    flops(10);
    if (!strcmp(words[1], "matrix")) CHECK(use_matrix_unit() == 12);
    if (!strncmp(words[1], "length", 6)) CHECK(prctl(SET_VECTOR_LENGTH, 16) == 16);
    if (!strcmp(words[1], "length, then a block")) CHECK(flopline_request(START, 0));
    if (!strcmp(words[1], "unknown")) __asm__ volatile(".inst 0x02000000");
    flops(10);
    return executed(20);
}
