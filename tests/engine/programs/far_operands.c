/* An executable lies more than 2 GB from the cache, so operands that are relative to the pc
 * need a register, or an absolute address if the executable is linked to a low one. */
#include "common.h"

long value = 40;
double one = 1;

int main(void) {
    long a = 1, b = 2;
    double sum = 2;
#ifdef __x86_64__
    __asm__ volatile("add value(%%rip), %0; add value(%%rip), %1" : "+D"(a), "+S"(b));
    CHECK(a == 41 && b == 42);
    __asm__ volatile("addq $2, value(%%rip); pushq value(%%rip); pop %0" : "=r"(a)::"memory");
    CHECK(a == 42);
    __asm__ volatile("addsd one(%%rip), %0; fldl one(%%rip); faddl one(%%rip); fstpl one(%%rip)"
                     : "+x"(sum)::"memory");
    CHECK(sum == 3 && one == 2);
    if (__builtin_cpu_supports("bmi")) {
        __asm__ volatile("andn value(%%rip), %1, %0" : "=D"(a) : "S"(2l));
        CHECK(a == 40);
        /* The same, with the bits set that would extend a base and an index. */
        __asm__ volatile(".byte 0xc4, 0x82, 0xc8, 0xf2, 0x3d; .long value - . - 4" : "=D"(a) : "S"(8l));
        CHECK(a == 34);
    }
    __asm__ volatile(".byte 0x4b, 0x8b, 0x05; .long value - . - 4" : "=a"(a)); /* and in a load */
    CHECK(a == 42);
#else
    register long x18 __asm__("x18");
    __asm__ volatile("adrp %0, value; ldr %0, [%0, :lo12:value]; adr %1, value; ldr %1, [%1]" : "=r"(a), "=r"(x18));
    CHECK(a == 40 && x18 == 40);
    __asm__ volatile("prfm pldl1keep, value; ldr %0, value; ldr %w1, value" : "=r"(x18), "=r"(b));
    CHECK(x18 == 40 && b == 40);
    value = -3;
    __asm__ volatile("ldrsw %0, value; ldr s7, value; fmov %w1, s7" : "=r"(a), "=r"(b) : : "v7", "memory");
    CHECK(a == -3 && b == 0xfffffffd);
    __asm__ volatile("ldr d7, one; fadd %d0, %d0, d7; ldr q7, one; fadd %d0, %d0, d7" : "+w"(sum) : : "v7");
    CHECK(sum == 4);
#endif
    return executed(2);
}
