/* Code changes in writable pages, between calls of mprotect, and through a second view. */
#include "common.h"

#include "generated_code.h"

#include <sys/mman.h>

enum { READ_WRITE = PROT_READ | PROT_WRITE, RUN = PROT_READ | PROT_EXEC };

static char *map(int protection, int file) {
    return mmap(NULL, 4096, protection, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
}

int main(void) {
    int file = memfd_create("code", 0);
    CHECK(!ftruncate(file, 4096));
    map(PROT_NONE, -1); /* or QEMU lists the next page as part of the data before it */
    char *open = map(READ_WRITE | RUN, -1), *flipped = map(RUN, -1);
    char *written = map(READ_WRITE, file), *viewed = map(RUN, file);
    long total = 0;
    for (int round = 0; round < 50; round++) {
        int additions = round % 7;
        char *fresh = map(READ_WRITE, -1);
        write_function(fresh, additions, additions), mprotect(fresh, 4096, RUN);
        write_function(open, additions, additions), write_function(written, additions, additions);
        mprotect(flipped, 4096, READ_WRITE), write_function(flipped, additions, additions);
        mprotect(flipped, 4096, RUN);
        CHECK(call(open) == additions && call(flipped) == additions);
        CHECK(call(viewed) == additions && call(fresh) == additions);
        munmap(fresh, 4096);
        total += 4 * additions;
    }
#ifdef __x86_64__
    /* incb 1(%rip), which changes the next instruction; mov $0, %eax; ret */
    memcpy(open, "\xfe\x05\x01\0\0\0\xb8\0\0\0\0\xc3", 12);
#else
    /* 1: adr x1, 2f; ldr w2, [x1]; add w2, w2, 32; str w2, [x1], which changes the instruction at 2;
     * dc cvau, x1; dsb ish; ic ivau, x1; dsb ish; isb; 2: mov w0, 0; ret */
    static const unsigned changes_itself[] = {0x10000121, 0xb9400022, 0x11008042, 0xb9000022, 0xd50b7b21, 0xd5033b9f,
                                              0xd50b7521, 0xd5033b9f, 0xd5033fdf, 0x52800000, 0xd65f03c0};
    memcpy(open, changes_itself, sizeof changes_itself);
#endif
    for (int round = 1; round < 5; round++) CHECK(call(open) == round);
    /* So many versions that a search through the earlier ones would take many minutes. */
    for (int value = 0; value < 300000 / SLOWNESS / SLOWNESS; value++) {
        write_function(open, value / 65536, value % 65536), total += value / 65536;
        CHECK(call(open) == value % 65536);
    }
    return executed(total);
}
