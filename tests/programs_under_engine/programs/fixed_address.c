/* Linked to a fixed address, with its arrays and heap across the first few gigabytes. */
#include <stdio.h>
#include <unistd.h>

static volatile char arrays[MEGABYTES * (1ul << 20)];

int main(void) {
    int grown = 0;
    while (grown < 20 && sbrk(100 << 20) != (void *)-1) grown++;
    __asm__ volatile("addsd %%xmm7, %%xmm7" ::: "xmm7");
    printf("%d %d\n", grown, arrays[sizeof arrays - 1]);
}
