/* Only the active lanes of SVE instructions count, at any vector length, wherever a signal stops
 * them. Whole vectors and predicates survive the engine's own system calls. */
#include "../common.h"

#include "../generated_code.h"

#include <sys/auxv.h>
#include <sys/mman.h>

enum { HAS_SVE = 1 << 22, LENGTH = 77 };

long doubles_in_vector(void), sum_of_ones(const double *values, long length), steady(long trips, long lanes);
long survive(void (*detour)(void));
__asm__(".arch armv8-a+sve\n"
        "doubles_in_vector: cntd x0; ret\n"
        /* 3 FLOPs for each value, and one for each lane. The predicate changes at every trip. */
        "sum_of_ones: mov x2, 0; mov z0.d, 0; fmov z2.d, 1.0; whilelo p1.d, x2, x1\n"
        "1: ld1d z1.d, p1/z, [x0, x2, lsl 3]; movprfx z3, z1; fmul z3.d, p1/m, z3.d, z2.d\n"
        "fmla z0.d, p1/m, z3.d, z2.d; incd x2; mov x18, x2; whilelo p1.d, x18, x1; b.first 1b\n"
        "ptrue p0.d; faddv d0, p0, z0.d; fcvtzs x0, d0; ret\n"
        /* Each trip has 4 FLOPs for each of `lanes`, and 2 for each double in a vector. */
        "steady: whilelo p2.d, xzr, x1; whilelo p5.s, xzr, x1; mov z0.d, 0; fmov z1.d, 1.0\n"
        "1: fmla z0.d, p2/m, z1.d, z1.d; fadd z4.s, p5/m, z4.s, z4.s; fsub z5.s, z5.s, z5.s\n"
        "subs x0, x0, 1; movprfx z6.s, p2/z, z4.s; fmax z6.s, p2/m, z6.s, z5.s; b.ne 1b\n"
        "fcvtzs x0, d0; ret\n"
        /* Gives 0 if nothing has changed across the call. */
        "survive: mov x9, x30; index z30.b, 1, 1; ptrue p15.h; setffr; blr x0\n"
        "ptrue p0.b; index z0.b, 1, 1; cmpne p1.b, p0/z, z0.b, z30.b; cntp x0, p0, p1.b\n"
        "ptrue p1.h; rdffr p2.b; eor p1.b, p0/z, p1.b, p15.b; incp x0, p1.b\n"
        "not p2.b, p0/z, p2.b; incp x0, p2.b; ret x9\n");

static volatile long ticks;

static void on_tick(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
    if (++ticks % 100 == 0) tick_every(0); /* so that a slow machine still gets on */
}

int main(void) {
    if (!(getauxval(AT_HWCAP) & HAS_SVE)) return executed(0);
    /* To find new code, the engine has to read the process's map. */
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    write_function(code, 0, 0), __builtin___clear_cache(code, code + 8), mprotect(code, 4096, PROT_READ | PROT_EXEC);
    CHECK(!survive((void (*)(void))code));

    static double ones[LENGTH];
    for (int at = 0; at < LENGTH; at++) ones[at] = 1;
    long total = 0, vector = doubles_in_vector();
    handle(SIGALRM, on_tick, 0);
    while (ticks < 5000 / SLOWNESS) {
        tick_every(30 * SLOWNESS);
        for (long round = 0; round < 2000; round++) {
            long length = round % LENGTH + 1, trips = round % 23 + 1, lanes = round % vector + 1;
            CHECK(sum_of_ones(ones, length) == length && steady(trips, lanes) == trips);
            total += 3 * length + vector + trips * (4 * lanes + 2 * vector);
        }
    }
    tick_every(0);
    return executed(total);
}
