/* Loops whose evidence is known by arithmetic. Each runs until it has had a fifth of a second. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define LOOP __attribute__((noipa)) static void
enum { WORDS = 1 << 22, STEPS = 50000 };
static double data[WORDS], total;
static unsigned order[STEPS], links[WORDS], hits;
static unsigned char coins[STEPS];

LOOP in_order(void) {
    for (int i = 0; i < STEPS; i++) data[i] += 1;
}

LOOP strided(void) {
    for (int i = 0; i < 4000; i++) hits += links[i * 1000];
}

LOOP unrolled(void) {
    for (int i = 0; i < 4000; i += 2) hits += links[i * 1000] ^ links[(i + 1) * 1000];
}

LOOP stencil(void) {
    for (int i = 200; i < STEPS; i++) hits += links[i - 200] ^ links[i] ^ links[i + 200];
}

LOOP column_stencil(void) {
    for (int i = 1; i < 4000; i++) hits += links[1000 * i - 1000] ^ links[1000 * i + 1000];
}

LOOP gather(void) {
    for (int i = 0; i < STEPS; i++) total += data[order[i]];
}

LOOP chase(void) {
    static unsigned at;
    for (int i = 0; i < STEPS; i++) at = links[at];
    hits += at;
}

LOOP chain(void) {
    double x = total;
    for (int i = 0; i < STEPS; i++) x = x * 0.5 + 1;
    total = x;
}

LOOP divide(void) {
    for (int i = 0; i < STEPS; i++) data[i] = 3 / data[i];
}

LOOP random_branch(void) {
    for (int i = 0; i < STEPS; i++)
        if (coins[i]) __asm__ volatile("nop");
}

LOOP periodic_branch(void) {
    for (int i = 0; i < STEPS; i++)
        if (i % 3) __asm__ volatile("nop");
}

static volatile int three = 3;
LOOP short_rows(void) {
    for (int i = 0, n = three; i < STEPS; i++)
        for (int j = 0; j < n; j++) data[3 * i + j] += 1;
}

static volatile double tiny = 1e-310;
LOOP subnormal(void) {
    for (int i = 0; i < 5000; i++) tiny = tiny * 1.0000001 * 0.9999999;
}

/* Hundredths of a second, without a system call. A busy kernel takes the CPU away in one, such as
 * `clock`, and no burst can begin there. */
static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 100 * time.tv_sec + time.tv_nsec / 10000000;
}

int main(void) {
    int slowness = atoi(getenv("SLOWNESS") ?: "1"); /* of an emulator */
    for (unsigned i = 0; i < WORDS; i++)
        data[i] = 1, links[i] = (i * 1664525u + 1013904223u) % WORDS;
    for (int i = 0; i < STEPS; i++) order[i] = random() % WORDS, coins[i] = random() >> 9 & 1;
#define RUN(loop)                                                                                 \
    {                                                                                             \
        long calls = 0;                                                                           \
        for (clock_t end = clock() + slowness * CLOCKS_PER_SEC / 5; clock() < end;)               \
            for (long start = now(); now() == start;)                                             \
                for (int i = 0; i < 40; i++) loop(), calls++;                                     \
        printf(#loop " %ld\n", calls);                                                            \
    }
    RUN(in_order) RUN(strided) RUN(gather) RUN(chase) RUN(chain) RUN(divide)
    printf("sum %.0f\n", total);
    RUN(random_branch) RUN(periodic_branch) RUN(short_rows) RUN(subnormal)
    RUN(unrolled) RUN(stencil) RUN(column_stencil)
}
