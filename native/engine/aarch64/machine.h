/* The types and constants of AArch64 Linux that backend.h asks for. They let the portable files
 * compile for it. Its functions are not written, so the engine does not run there. */
#pragma once
#include <stdint.h>

#define PAGE 65536ul /* a multiple of every page size that a kernel may use */
#define ELF_MACHINE EM_AARCH64
#define PC_BITS 48
#define SYSCALL_LENGTH 4
#define RED_ZONE 0
#define FRAME_ALIGNMENT 16
#define EXIT_STUB_SIZE 16
#define DENORMAL_FLAG 0x80u /* IDC, in FPSR */

enum Register { X0, X1, X2, X3, X4, X5, X8 = 8, X16 = 16, SP = 31, REGISTERS };
enum {
    STACK_POINTER = SP,
    FIRST_ARGUMENT = X0,
    SECOND_ARGUMENT = X1,
    THIRD_ARGUMENT = X2,
    RESULT = X0,
    SYSCALL_NUMBER = X8,
    BRANCH_TARGET = X16,
};
#define SYSCALL_REGISTERS {X0, X1, X2, X3, X4, X5}

typedef struct {
    uint64_t x16, x17, other;
} Spills;

typedef struct {
    uint32_t vector_length;
} CachedState;

typedef struct {
    uint64_t context_flags, link;
    struct SignalStack {
        uint64_t start, flags, size;
    } stack;
    uint64_t mask, unused[16];
    uint64_t fault_address, registers[REGISTERS], pc, flags;
    uint8_t extensions[4096] __attribute__((aligned(16)));
} Context;

static inline long system_call(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                               uint64_t e, uint64_t f) {
    register uint64_t x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                         x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                         x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

int vector_bytes(void);

static inline void spin_pause(void) { __asm__ volatile("yield"); }

static inline uint64_t cycle_count(void) {
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
}
