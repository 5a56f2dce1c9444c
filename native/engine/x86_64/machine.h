/* The types and constants of x86-64 Linux that backend.h asks for. */
#pragma once
#include <stdint.h>

#define PAGE 4096ul
#define ELF_MACHINE EM_X86_64
#define PC_BITS 47
#define SYSCALL_LENGTH 2
#define RED_ZONE 128
#define FRAME_ALIGNMENT 64
#define EXIT_STUB_SIZE 17
#define OWN_RESTORER ACTION_RESTORER
#define DESCRIPTOR_SIZE 2304
#define DENORMAL_FLAG 2u
#define MOST_CORRECTIONS 4

enum Register { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, REGISTERS = 16 };
enum {
    STACK_POINTER = RSP,
    FIRST_ARGUMENT = RDI,
    SECOND_ARGUMENT = RSI,
    THIRD_ARGUMENT = RDX,
    RESULT = RAX,
    SYSCALL_NUMBER = RAX,
    BRANCH_TARGET = R11,
};
#define SYSCALL_REGISTERS {RDI, RSI, RDX, R10, R8, R9}

typedef struct {
    uint64_t rcx, r11, other;
} Spills;

typedef struct {
} MachineState;

typedef uint16_t State;

typedef struct {
    /* The shapes of the AMX tiles, in 32-bit lanes. */
    uint32_t tiles_known, tile_lanes[8], row_lanes[8];
} CachedState;

typedef struct {
    uint64_t context_flags, link;
    struct SignalStack {
        uint64_t start, flags, size;
    } stack;
    uint64_t registers[REGISTERS], pc, flags, segments, error, trap, old_mask, fault_address;
    struct {
        uint8_t x87[24];
        uint32_t mxcsr;
    } *floating;
    uint64_t reserved[8], mask;
} Context;

static inline long system_call(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                               uint64_t e, uint64_t f) {
    register uint64_t r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline int vector_bytes(void) { return 0; }
static inline void spin_pause(void) { __builtin_ia32_pause(); }
static inline uint64_t cycle_count(void) { return __builtin_ia32_rdtsc(); }
