/* What the engine was told, and whether it is running. */
#pragma once
#include "../common/python_frames.h"
#include "system.h"

/* flopline/capture/exact/control.py fills this. */
typedef struct {
    Layout layouts[8];
    u32 shrink; /* halves every capacity this many times */
    /* Lists for `contains_any`. A Python file is a library's if its path has a part from the second
     * and none from the first. It imports or compiles if it also has one from the third. */
    char included_paths[1920], library_paths[256], set_up_paths[256];
    char doubtful_paths[512]; /* of files that may prove not to be the user's after all */
    char numba_hook[3584]; /* Python source; see numba.h */
    char torch_hook[1000]; /* the same, as PyTorch is imported; see torch.h */
} Settings;

extern Settings settings;
/* While this is false, each thread goes back to native code at its next stop in the engine. */
extern bool running;
/* A stop has begun, and the first thread to leave the engine is to finish it. */
extern bool stopping;
/* Counts the times that the engine was started. A thread copies it to say that it has joined. */
extern u32 session;

/* The process is a JVM that runs natively, and enters the engine for its JNI calls: see jvm.h. */
extern bool serves_jvm;

#define PRELOAD_VARIABLE "LD_PRELOAD="
#define PRELOAD_NAME "/flopline-engine.so"

/* The tests set this. Every branch then goes through the engine, as it does the first time. */
#ifndef NO_LINKING
#define NO_LINKING 0
#endif

/* Without these, no stack is recalled, only loops enter regions, every lookup spills its registers
 * and a burst looks up each step. Build with CFLAGS=-DSHORTCUTS=0 to rule them out as a fault's cause. */
#ifndef SHORTCUTS
#define SHORTCUTS (!NO_LINKING)
#endif

/* The tests also set this, to run what their machine would not: on x86-64 the other vendor's landing
 * pads, and on AArch64 the links between distant fragments. */
#ifndef RARE_PATHS
#define RARE_PATHS 0
#endif

static inline void begin_stop(void) {
    STORE(stopping, true);
    __atomic_store_n(&running, false, __ATOMIC_SEQ_CST);
}
