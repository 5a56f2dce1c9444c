/* Each thread's state and counters. Translated code reaches them through a register that the back
 * end keeps for that. */
#pragma once
#include "backend.h"
#include "kernel_signals.h"
#include "records.h"

#define MOST_THREADS 4096
#define MOST_SLOTS (1 << 17)
#define MOST_COUNTERS (1 << 18)
#define DEEPEST_STACK (1 << 14)
#define MOST_STEPS 8192 /* of a burst */
#define LONGEST_PRELOAD (1 << 17) /* the kernel's limit on one variable */

/* Contexts that are no Python stack. Real ones are even and larger. */
enum { CONTEXT_NONE = 0, CONTEXT_INVALID = 1, CONTEXT_MUTED = 2, FIRST_CONTEXT = 16 };

/* With this, a thread's context comes out odd, and is neither a real one nor CONTEXT_INVALID. */
#define SPOILED_BIAS 3

/* Why a thread entered the engine, if not through an Exit. The assembly has the same numbers. */
enum { EXIT_LOOKUP_MISS = 1, EXIT_SYSCALL_DONE, EXIT_RETURN, EXIT_BURST };

/* Outside loops, a block counts in the slot that its context and number hash to. */
typedef struct {
    u64 key;
    i64 count;
} Slot;

/* What a walk of one stack left in the Thread: see recall.h. */
typedef struct {
    u64 signature, frame, top;
    const volatile u64 *position, *outline;
    u64 fixed_outline, bias;
} __attribute__((aligned(64))) Recalled;
#define RECALLED_BITS 12
#define DEEPEST_RECALLED 48 /* frames */

typedef struct SignalStack SignalStack;

/* What a thread needs that the launcher does not. */
typedef struct {
    u8 stack[1 << 17];
    u8 signal_stack[1 << 16]; /* stands in for the program's: see signal_stack.h */
    Action actions[65]; /* for a vfork child, which has handlers of its own */
    struct Callee {
        struct Code *code;
        u64 context;
        struct Node *node;
    } callees[2048];
    struct KnownCode {
        u64 object, epoch;
        struct Code *code;
    } codes[2048];
    struct Level {
        u64 frame, object, bytecode, epoch;
        struct Code *code;
        bool in_outline;
        u64 caller; /* the context from which the rest was worked out */
        struct Node *node;
        u64 bias;
        u64 fixed_context; /* non-zero for a frame that is left out of the stack */
    } levels[DEEPEST_STACK];
    u64 scratch[DEEPEST_STACK];
    Recalled recalled[1 << RECALLED_BITS];
    Step steps[MOST_STEPS];
    char preload_variable[LONGEST_PRELOAD + 2 * PATH_SIZE]; /* for a program that this thread executes */
    i64 harvested_slots[MOST_SLOTS], harvested_counters[MOST_COUNTERS];
} Private;

struct Thread {
    /* Used by translated code. The context is *position + bias, while the running Python frame
     * that `root` leads to is still `frame`. Its outline (nodes.h) is *outline + bias. */
    Spills spills;
    u64 root, frame;
    const volatile u64 *position;
    u64 bias;
    u64 slot_mask;    /* in bytes */
    u64 frame_events; /* at least the number of frames pushed or popped since the last walk */
    i64 weight;       /* what a weighted probe adds */
    u64 probing;      /* the denormal flag is on loan: see denormals.c */

    /* Used by the launcher, which starts bursts. */
    u32 tid;
    bool in_gate;     /* a system call is in progress */
    bool stop_coming; /* the launcher is about to stop this thread */

    /* See scopes.h. The launcher reads `origin`. */
    u64 origin, backward_call; /* the latter is a bytecode pointer */
    struct Node *scope;
    u32 label, scope_label;

    /* Used by the back end's assembly. */
    u64 registers[REGISTERS], flags;
    struct Thread *self;
    u8 *stack_top;
    u64 next;       /* where to go on leaving the engine */
    u64 held, mask; /* signals are blocked, and `mask` is to be restored on leaving */
    u32 exit;
    MachineState machine;

    u32 index, session;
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
    u64 syscall_pc, syscall_number, program_environment;
    u64 first_syscall_argument; /* whose register the result may take */
    u32 exec_record;

    SignalStack signal_stack; /* the program's alternate stack, while the kernel has a stand-in */
    u64 escaped_to;           /* an address without code, where it was sent to fault natively */
    u64 step_pc;              /* where a program that single-steps itself last stopped */
    bool stepping, escaped;

    const volatile u64 *outline;
    u64 fixed_outline;
    u64 depth, named; /* how many levels there are, and how many of them have their node */
    u64 walked;       /* frames, in the last walk */
    u64 top; /* the running frame at the last walk; `frame` too, once all levels have nodes */
    u64 no_frames[2];
    u64 seed, signature; /* see recall.h; without a seed, nothing is recalled */
    u64 slot_misses;
    i64 until_protection; /* bytes of writable code yet to compare: see protection.h */
    u64 releases_seen;

    /* Whom this thread works for, or who works for it: see workers.c. */
    volatile u64 published;
    struct Thread *leader;
    struct Pool *home, *last_pool;
    u32 tags[16], tag_count;
    bool home_known, waiting;

    CachedState cached; /* forgotten whenever a signal, a burst or native code could have changed it */

    u64 probe_context, probe_started, probe_owed;
    struct Region *probe_region; /* NULL in a burst */

    u64 burst_context;
    u32 burst_steps;
    bool met_denormal;

    u8 rest_of_page[PAGE - SMALLEST_PAGE] __attribute__((aligned(SMALLEST_PAGE)));
    Slot slots[MOST_SLOTS];
    i64 counters[MOST_COUNTERS];
};

/* For the fields that assembly or the launcher finds by their offsets. */
#define CHECK_OFFSET(field, offset) _Static_assert(offsetof(Thread, field) == offset, #field)

#define SYSCALL_ARGUMENTS 6
static inline int syscall_register(int argument) {
    return (const u8[SYSCALL_ARGUMENTS])SYSCALL_REGISTERS[argument];
}
static inline u64 syscall_argument(const Thread *thread, int number) {
    return number ? thread->registers[syscall_register(number)] : thread->first_syscall_argument;
}
static inline u64 first_argument(const Thread *thread) { return thread->registers[FIRST_ARGUMENT]; }
static inline u64 stack_pointer(const Thread *thread) { return thread->registers[STACK_POINTER]; }

extern Thread *threads[MOST_THREADS];
extern u32 thread_count;

/* The register is inherited by threads that the engine never saw, so a handler cannot trust it. */
Thread *thread_find(u32 tid);
void thread_claim(Thread *thread);

extern const u64 no_context;
/* For a thread without Python frames: its context is whatever `word` holds. */
void follow_word(Thread *thread, const volatile u64 *word);
/* Keeps translated code from reading the last running frame again. */
void let_go_of_frame(Thread *thread);
/* Drops what is known of the thread's frames. */
void forget_frames(Thread *thread);
/* Makes the next counted block stop in the engine, which then looks at the frames again. */
static inline void spoil_context(Thread *thread) { STORE(thread->seed, 0), STORE(thread->bias, SPOILED_BIAS); }
/* Whether the last context came from the thread's own frames. */
static inline bool has_frames(const Thread *thread) { return thread->depth; }

/* Blocks signals until the thread leaves the engine. */
void hold_signals(Thread *thread);
/* These give the mask from before. */
u64 set_signal_mask(u64 mask);
u64 block_signals(u64 signals);
