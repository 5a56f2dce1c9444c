/* The fragment being built, at `out.at`. All of this needs the lock. */
#pragma once
#include "cache.h"
#include "thread.h"

typedef struct {
    u8 *at;
    Fragment *fragment;
    Mapping *mapping;
    u64 pc;      /* of the program's instruction that is next to run */
    State state; /* an enum RecoveryState */
    u8 rounds;   /* see ROUNDS_SHIFT */
    bool quiet;  /* as in its Fragment */
    const Instruction *first, *end;
    /* The registers whose spills a landing pad has just read, and that have not changed since. */
    State still_spilled;
} Output;
extern Output out;

#define IN_THREAD(field) offsetof(Thread, field)
#define COUNTER(number) (IN_THREAD(counters) + sizeof(i64) * (number))

static inline bool is_stepping(void) { return key_mode(out.fragment->key) == MODE_STEP; }
static inline bool in_own_mapping(u64 pc) { return pc >= out.mapping->start && pc < out.mapping->end; }

Exit *add_exit(enum ExitKind kind, u64 value);
/* Leaves for good, with `out.pc` as the exit's value. */
void emit_exit(enum ExitKind kind);
/* The program goes on uncounted from `out.pc`. */
void emit_refusal(enum Gap why);

/* Notes that `out.pc` and `out.state` hold from here on. */
void add_recovery_point(void);
static inline void change_state(State set, State cleared) {
    out.state = (out.state & ~cleared) | set, add_recovery_point();
}
