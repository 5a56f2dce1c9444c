/* A JVMTI agent, which has the exact engine count a HotSpot JVM's native libraries and nothing else.
 *
 * The JVM starts in the engine like any program, and the agent lets it go. From then on a thread is
 * translated only while it is inside a JNI method from outside the JDK, or loads a library: so the
 * threads that libraries start are counted too. When such code calls the JVM, that call runs
 * natively, and its return address is replaced by one that leads back into the engine. */
#pragma once

#define MOST_METHODS 16384 /* each has an entrance of this many bytes */
#define ENTRANCE_SIZE 16

#ifdef __ASSEMBLER__
#define LABEL(name) .globl name; .hidden name; name:
#define JNI_CALL 33 /* REQUEST_JNI_CALL in jni_calls.h */
#else
#include <stdbool.h>

#include "../common/jni_calls.h"
#include "jvmti.h"

#pragma GCC visibility push(hidden)

/* agent.c */
extern Environment *tool;
extern uint64_t (*engine_request)(uint64_t request, void *argument);

/* crossings.c. The stubs call these with the program's registers put aside. `stack` is the program's
 * stack pointer, and `jni` its first argument. They say where to go on, and whether translated. */
typedef struct {
    uint64_t target;
    JniCall *call; /* NULL to go on natively */
} Onward;
Onward on_entrance(uint64_t number, uint64_t *stack, Environment *jni);
Onward on_leave(uint64_t target, uint64_t *stack, void *unused, uint64_t *return_address);
Onward on_come_back(void);
bool prepare_crossings(void);
/* Gives what to call in place of `function`; NULL if there are too many. */
void *entrance_for(void *function, bool has_java_stack);

/* stacks.c. Its log is read by flopline/capture/exact/java_calls.py. */
#define DEEPEST_JAVA_STACK 1024
bool open_log(const char *folder);
void log_code_cache(uint64_t start, uint64_t end);
void log_missed_method(void);
uint64_t java_context(Environment *jni, JavaFrame scratch[DEEPEST_JAVA_STACK]);

/* Each architecture's stubs.S */
extern char entrances[], leave[], come_back[], stubs_end[];
void go_native(void);

#pragma GCC visibility pop
#endif
