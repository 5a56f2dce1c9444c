/* Each thread's state and counters. Translated code reaches them through the GS base, which
 * x86-64 Linux programs leave unused. */
#pragma once
#include "records.h"

enum Register { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, REGISTERS = 16 };

#define MOST_THREADS 4096
#define MOST_SLOTS (1 << 17)
#define MOST_COUNTERS (1 << 18)
#define DEEPEST_STACK (1 << 14)
#define LONGEST_PRELOAD (32 * PAGE) /* the kernel's limit on one variable */

/* Outside loops, a block counts in the slot that its context and number hash to. */
typedef struct {
    u64 key;
    i64 count;
} Slot;

typedef struct {
    u64 handler, flags, restorer, mask;
} Action;

typedef struct {
    u64 start, flags, size;
} SignalStack;

/* What a thread needs that the launcher does not. */
typedef struct {
    u8 stack[1 << 17];
    u8 signal_stack[1 << 16]; /* stands in for the program's: see signal_stack.h */
    Action actions[65]; /* for a vfork child, which has handlers of its own */
    struct Callee {
        u64 code, context, epoch;
        struct Node *node;
    } callees[512];
    struct Level {
        u64 frame, bias;
        struct Node *node;
        u64 fixed_context; /* non-zero for a frame that is left out of the stack */
        u64 code, caller, epoch; /* what `node` and its context were worked out from */
    } levels[DEEPEST_STACK];
    u64 scratch[DEEPEST_STACK];
    char preload_variable[LONGEST_PRELOAD + 2 * PAGE]; /* for a program that this thread executes */
    i64 harvested_slots[MOST_SLOTS], harvested_counters[MOST_COUNTERS];
} Private;

typedef struct Thread {
    /* Used by translated code. The context is *position + bias, while the running Python frame
     * that `root` leads to is still `frame`. */
    u64 spilled_rcx, spilled_r11, spilled_other;
    u64 root, frame;
    const volatile u64 *position;
    u64 bias;
    u64 slot_mask;    /* in bytes */
    u64 frame_events; /* at least the number of frames pushed or popped since the last walk */
    i64 weight;       /* what a weighted probe adds */
    u64 probing;      /* the denormal flag is on loan: see denormals.c */
    u64 unused[5];

    /* Used by switch.S. */
    u64 registers[REGISTERS], flags;
    struct Thread *self;
    u8 *stack_top;
    u64 next;       /* where to go on leaving the engine */
    u64 held, mask; /* signals are blocked, and `mask` is to be restored on leaving */
    u32 exit;

    u32 tid, index, session;
    u32 in_use;
    u32 visits; /* to the engine */
    bool borrowed; /* a vfork child: another process in the same memory */
    bool muted;    /* it is doing flopline's own work */
    Private *private;
    Action *actions;

    /* Guarded reads: see faults.h. */
    void *recovery[5]; /* where a fault lands */
    bool guarded;
    bool locked;    /* it holds the lock within one */
    bool can_fault; /* the kernel's mask is known to let faults through */
    u64 unblocked;  /* the signals that the program has blocked, and the kernel has not */

    /* The system call in progress. */
    bool in_gate;
    u64 syscall_pc, syscall_number, program_environment;
    u32 exec_record;

    SignalStack signal_stack; /* the program's alternate stack, while the kernel has a stand-in */
    u64 escaped_to;           /* an address without code, where it was sent to fault natively */
    u64 step_pc;              /* where a program that single-steps itself last stopped */
    bool stepping, escaped;

    u64 no_frames[2], fixed_context, depth;
    u64 slot_misses;
    i64 until_protection; /* bytes of writable code yet to compare: see protection.h */
    u64 releases_seen;

    /* Whom this thread works for, or who works for it: see workers.c. */
    volatile u64 published;
    struct Thread *leader;
    struct Pool *home, *last_pool;
    u32 tags[16], tag_count;
    bool home_known, waiting;

    /* The shapes of the AMX tiles, in 32-bit lanes. Signals and native code can change them. */
    u32 tiles_known, tile_lanes[8], row_lanes[8];

    u64 probe_context, probe_started, probe_owed;
    struct Region *probe_region;

    Slot slots[MOST_SLOTS] __attribute__((aligned(PAGE)));
    i64 counters[MOST_COUNTERS];
} Thread;

#define SYSCALL_ARGUMENTS 6
static inline u64 syscall_argument(const Thread *thread, int number) {
    static const u8 order[SYSCALL_ARGUMENTS] = {RDI, RSI, RDX, R10, R8, R9};
    return thread->registers[order[number]];
}
static inline u64 first_argument(const Thread *thread) { return thread->registers[RDI]; }
static inline u64 stack_pointer(const Thread *thread) { return thread->registers[RSP]; }

extern Thread *threads[MOST_THREADS];
extern u32 thread_count;

/* These need the lock. */
Thread *thread_create(void);
void thread_retire(Thread *thread);
/* Makes `thread` the only one, in a new area at the same address. `saved` is its first page. */
void threads_restart_in_child(Thread *thread, const void *saved);

/* GS is inherited by threads that the engine never saw, so a signal handler cannot trust it. */
Thread *thread_find(u32 tid);
void thread_claim(Thread *thread);
