/* What the agent in a JVM (native/jvm) and the engine (native/engine/jvm.h) tell each other. */
#pragma once
#include <stdint.h>

/* For flopline_request, beside those of native/engine/control.c. */
enum {
    REQUEST_JVM = 32,        /* a Jvm; answers 1 if the engine was running */
    REQUEST_JNI_CALL,        /* a JniCall; the caller goes on translated */
    REQUEST_JAVA_THREAD_END, /* the same thread's JniCall */
};

/* A context of a call from the JVM whose Java stack is unknown. Those of stacks are even and larger. */
#define NO_JAVA_FRAMES 16

/* The code that is never translated. */
typedef struct {
    uint64_t library_start, library_end;
    const volatile uint64_t *generated_start, *generated_end; /* 0 until the JVM has made room */
    /* The agent's. A branch to the JVM goes to `leave`, with its target in the back end's
     * BRANCH_TARGET, which no call or return needs. */
    uint64_t leave, stubs_end;
} Jvm;

typedef struct {
    uint64_t context; /* 0 for a thread that only works for others */
    void *thread;     /* the engine's, once it has seen this thread */
} JniCall;
