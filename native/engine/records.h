/* The record of one process: a header, some append-only streams, then one area per thread.
 * Under a launcher it is a shared file, so that it outlives exit, exec and SIGKILL.
 * flopline/capture/exact/records.py reads it, and must match the structs here. */
#pragma once
#include "state.h"

/* Why something went uncounted. */
enum Gap {
    GAP_CACHE_FULL,
    GAP_STREAM_FULL,
    GAP_NO_DISK_SPACE,
    GAP_FILE_SIZE,
    GAP_FILE_REFUSED,
    GAP_NO_MEMORY,
    GAP_TOO_MANY_THREADS,
    GAP_UNKNOWN_INSTRUCTION,
    GAP_THREAD_REGISTER,
    GAP_MATRIX_UNIT,
    GAP_VECTOR_LENGTH,
    GAP_THREAD_UNREACHED,
    GAP_CHILD_UNRECORDED,
    GAP_CHILD_PROCESS,
    GAP_KINDS,
};

enum StreamName {
    BYTES, MAPPINGS, PLACES, BLOCKS, COUNTERS, CODES, NODES, EXECS, SYMBOLS, TOTALS,
    BURSTS, STEPS, ADDED, COPIES, STREAMS
};

typedef struct {
    u32 start, size; /* in the BYTES stream */
} Text;

/* The process's own limits, in bytes. */
typedef struct {
    u64 address_space, file_size;
} Limits;

typedef struct {
    u64 pid, parent_pid;
    u64 forked_from; /* the number in the name of the parent's record; 0 after an exec */
    u64 started, ended;
    u64 threads_started, thread_areas, first_thread_area;
    u64 cache_start, cache_end, burst_entry;
    u64 gaps[GAP_KINDS], gap_address;
    /* The first time that the engine gave up since it was started; a forked child with no record. */
    struct Stop {
        u64 why;
        u64 detail; /* the stream that was full, or the error with which the file was refused */
        u64 time, tid, context;
    } stop, lost_child;
    Limits limits; /* from which the capacities were worked out */
    Text command, folder, rank_variables;
    u16 machine;      /* ELF_MACHINE */
    u16 vector_bytes; /* where instructions leave that open */
    u32 page;         /* PAGE */
    struct Stream {
        u64 start, capacity, used;
        u64 inherited; /* the bytes before this are in the parent's record */
        u64 backed;    /* the bytes before this have their disk space */
    } streams[STREAMS];
} Header;

typedef struct {
    u64 inode, size, modified;
} FileVersion;

typedef struct {
    u64 start, file_offset;
    FileVersion version;
    Text path;
} MappingRecord;

/* One per fragment, in the order of their code: maps a sampled address back. */
typedef struct {
    u64 pc;
    u32 cache_offset, mapping;
} PlaceRecord;

/* A run of instructions that the engine added, in the order of their code. Samples there are not
 * the program's time. */
typedef struct {
    u32 cache_offset;
    u16 size;
    u16 transfers; /* it stands in for a return or an indirect branch of the program's */
} AddedRecord;

/* A run of the program's own instructions, in the order of their code. */
typedef struct {
    u32 cache_offset;
    u16 size;
    int16_t pc; /* from the fragment's */
} CopyRecord;

enum BlockKind {
    BLOCK_PLAIN,    /* counts executions */
    BLOCK_ELEMENTS, /* one repeated string instruction; counts its elements */
    BLOCK_LANES,    /* one masked or tile instruction; counts its active lanes */
    BLOCK_LAUNCHES, /* a function of a device's driver; counts the kernels sent through it */
    BLOCK_STEP,     /* any one instruction that a burst met; counts nothing */
};
/* The first block numbers stand for events. */
enum { BLOCK_NONE, BLOCK_DENORMAL_PROBE, BLOCK_DENORMAL_HIT, FIRST_BLOCK };

typedef struct {
    u64 pc;
    Text code; /* the instructions that count, without those between them */
    u32 mapping;
    u16 kind;
    union {
        u16 lanes;         /* BLOCK_LANES: the most that can be active */
        u16 varying_bytes; /* BLOCK_PLAIN: `code` ends with instructions that count lanes apart */
    };
} BlockRecord;

/* Each thread's counter of this number counts `block`, in the context held by counter `tag`. */
typedef struct {
    u32 block, tag;
} CounterRecord;

typedef struct {
    Text file, name, line_table;
    u32 first_line;
    u16 file_width, name_width; /* bytes per character */
} CodeRecord;

/* A code object called from the context `parent`. Its bytecode offsets are contexts from `base`. */
typedef struct {
    u64 base, parent;
    u32 code, size;
    struct Node *node;
} NodeRecord;
#define FOLDED_CALLS 0xfffffe /* in place of a code's number: see nodes.h */
#define FIRST_SCOPE 0x800000   /* the same, plus a label: see scopes.h */
#define LOST_LABEL 0x7ffff0    /* stands for those that there was no room for */

typedef struct {
    u64 pid, time, failed;
    Text path;
    Limits limits;
} ExecRecord;

/* A function that a compiler generated while the program ran. */
typedef struct {
    u64 start, size;
    Text name;
} SymbolRecord;

typedef struct {
    u64 pc, address; /* of the memory operand, without its displacement; 0 if there is none */
} Step;

typedef struct {
    u64 context, first_step;
    u32 steps, met_denormal;
} BurstRecord;

/* A context and a block, as context << BLOCK_BITS | block, with its count. */
#define BLOCK_BITS 24
typedef struct {
    u64 key;
    i64 count;
    u64 threads; /* a bit for each thread area that took part, modulo 64 */
    i64 fresh;   /* the count since the last harvest */
} Total;

extern Header *header;

/* Lets the program carry on uncounted. Safe with or without the lock. */
void give_up(enum Gap why);
/* The same, for the reason that the records last failed to grow. */
void give_up_on_records(void);
/* All of a record's blocks are for one length. Gives up if the calling thread has another. */
void check_vector_length(void);
Limits current_limits(void);
/* `folder` is NULL when the record is for this process's own eyes. */
bool records_open(const char *folder, unsigned shrink);
/* Around a fork, with the lock held: the child gets a record of its own. */
void records_prepare_fork(void);
void records_restart_in_child(void);
const char *records_folder(void);
/* Maps the next thread area, at `where` unless that is NULL. */
void *records_add_thread_area(void *where, size_t size);
/* Gives untouched pages their disk space now, since a later store could only raise SIGBUS.
 * On tmpfs so could the launcher's read, so the header must count nothing that lacks its space. */
bool records_back(void *start, size_t size);

/* These need the lock. On failure they give up counting. `record` returns the entry's index. */
#define NOT_RECORDED UINT32_MAX
u32 record(enum StreamName name, const void *entry, size_t size);
Text record_text(const void *bytes, size_t size);
/* For what counting can do without. */
bool record_if_room(enum StreamName name, const void *entries, size_t size);

static inline void *stream_start(enum StreamName name) {
    return (u8 *)header + header->streams[name].start;
}

/* From then on, detail is given up to make the rest last. */
static inline bool is_half_full(enum StreamName name) {
    return header->streams[name].used > header->streams[name].capacity / 2;
}
