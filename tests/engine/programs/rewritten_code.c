/* Code changes in writable pages, between calls of mprotect, and through a second view. */
#include "common.h"

#include <sys/mman.h>

enum { READ_WRITE = PROT_READ | PROT_WRITE, RUN = PROT_READ | PROT_EXEC };

static void write_function(char *at, int additions) {
    for (int done = 0; done < additions; done++) at = mempcpy(at, "\xf2\x0f\x58\xff", 4); /* addsd */
    *at++ = '\xb8', at = mempcpy(at, &additions, 4), *at = '\xc3'; /* mov $additions, %eax; ret */
}

static int call(char *code) { return ((int (*)(void))code)(); }

static char *map(int protection, int file) {
    return mmap(NULL, 4096, protection, file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
}

int main(void) {
    int file = memfd_create("code", 0);
    CHECK(!ftruncate(file, 4096));
    char *open = map(READ_WRITE | RUN, -1), *flipped = map(RUN, -1);
    char *written = map(READ_WRITE, file), *viewed = map(RUN, file);
    long total = 0;
    for (int round = 0; round < 50; round++) {
        int additions = round % 7;
        char *fresh = map(READ_WRITE, -1);
        write_function(fresh, additions), mprotect(fresh, 4096, RUN);
        write_function(open, additions), write_function(written, additions);
        mprotect(flipped, 4096, READ_WRITE), write_function(flipped, additions);
        mprotect(flipped, 4096, RUN);
        CHECK(call(open) == additions && call(flipped) == additions);
        CHECK(call(viewed) == additions && call(fresh) == additions);
        munmap(fresh, 4096);
        total += 4 * additions;
    }
    /* incb 1(%rip), which changes the next instruction; mov $0, %eax; ret */
    memcpy(open, "\xfe\x05\x01\0\0\0\xb8\0\0\0\0\xc3", 12);
    for (int round = 1; round < 5; round++) CHECK(call(open) == round);
    /* So many versions that a search through the earlier ones would take many minutes. */
    write_function(open, 0);
    for (int value = 0; value < 300000; value++) {
        memcpy(open + 1, &value, 4);
        CHECK(call(open) == value);
    }
    return executed(total);
}
