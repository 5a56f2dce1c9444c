/* Starting and stopping the engine, in a preloaded program or around a block of Python. */
#pragma once
#include "records.h"

struct Thread;

/* Where CPython keeps what the engine reads. Filled from flopline/capture/cpython.py. */
typedef struct {
    int32_t version; /* major << 8 | minor */
    int32_t thread_frame, cframe_frame, thread_recursion;
    int32_t frame_previous, frame_code, frame_instruction, frame_owner, first_shim_owner;
    int32_t code_filename, code_qualname, code_first_line, code_line_table, code_instructions;
    int32_t ascii_data, compact_data;
} Layout;

typedef struct {
    Layout layouts[8];
    u32 shrink; /* halves every capacity this many times */
    /* Lists for `contains_any`. A Python file is a library's if its path has a part from the second
     * and none from the first. It imports or compiles if it also has one from the third. */
    char included_paths[2048], library_paths[256], set_up_paths[256];
} Settings;

extern Settings settings;
/* While this is false, each thread goes back to native code at its next stop in the engine. */
extern bool running;
/* Counts the times that the engine was started. A thread copies it to say that it has joined. */
extern u32 session;

#define PRELOAD_VARIABLE "LD_PRELOAD="
#define PRELOAD_NAME "/flopline-engine.so"

/* Lets the program carry on uncounted. Safe with or without the lock. */
void give_up(enum Gap why);
/* Finishes a stop that `give_up` or a request began. Call without the lock. */
void settle(struct Thread *thread);
/* Serves flopline_request for a thread that is running translated. */
u64 serve_request(struct Thread *thread, u64 request, u64 argument);
