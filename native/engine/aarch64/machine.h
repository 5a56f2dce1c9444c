/* The types and constants of AArch64 Linux that backend.h asks for.
 *
 * Translated code finds its Thread in X18, which compilers use last. The program's own X18 stays in
 * `registers`, and is swapped in around each instruction that may name it. Probes borrow X16 and
 * X17, and never touch the flags. */
#pragma once
#include <stdint.h>

#define PAGE 65536ul
#define ELF_MACHINE EM_AARCH64
#define PC_BITS 48
#define SYSCALL_LENGTH 4
#define RED_ZONE 0
#define FRAME_ALIGNMENT 16
#define EXIT_STUB_SIZE 24
#define OWN_RESTORER 0
#define DESCRIPTOR_SIZE 1792
#define DENORMAL_FLAG 0u /* FPSR tells only of those that were flushed to zero */
#define MOST_CORRECTIONS 99

enum Register {
    X0, X1, X2, X3, X4, X5, X8 = 8, X14 = 14, X15, X16, X17, X18, X29 = 29, X30,
    SP = 31, ZERO = 31, REGISTERS
};
enum {
    STACK_POINTER = SP,
    FIRST_ARGUMENT = X0,
    SECOND_ARGUMENT = X1,
    THIRD_ARGUMENT = X2,
    RESULT = X0,
    SYSCALL_NUMBER = X8,
    BRANCH_TARGET = X17,
};
#define SYSCALL_REGISTERS {X0, X1, X2, X3, X4, X5}

#define LONGEST_VECTOR 256 /* bytes */
#define GOVERNING_PREDICATES 8

typedef struct {
    uint64_t x16, x17;
    uint64_t x18; /* the CPU's, when a signal came */
} Spills;

typedef struct {
    uint64_t borrowed[5];
    /* As they were when a signal or a burst came, each a bit for each byte of a vector. */
    uint8_t predicates[GOVERNING_PREDICATES * LONGEST_VECTOR / 8];
} MachineState;

typedef struct {
    /* What the last exclusive load saw: see copy.c. */
    uint64_t exclusive_address, exclusive_values[2];
} CachedState;

typedef uint32_t State;

typedef struct {
    uint64_t context_flags, link;
    struct SignalStack {
        uint64_t start, flags, size;
    } stack;
    uint64_t mask, unused[16];
    uint64_t fault_address, registers[REGISTERS], pc, flags;
    uint8_t extensions[4096] __attribute__((aligned(16)));
} Context;

/* It keeps the SVE registers, which the kernel would cut down to NEON's. */
long system_call(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f);
/* The calling thread's; 0 without SVE. */
int vector_bytes(void);

static inline void spin_pause(void) { __asm__ volatile("yield"); }

static inline uint64_t cycle_count(void) {
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
}
