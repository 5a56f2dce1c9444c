/* Counts a JVM's native libraries, while the JVM itself runs natively.
 *
 * The agent (native/jvm) brings a thread in as it calls such a library, with the number of its Java
 * stack for a context, which is kept as the thread's `origin`. The thread leaves again at any branch
 * to the JVM's code. Threads that a library starts are in the engine from birth, and work for
 * the Java threads as they would for Python's (workers.h). */
#pragma once
#include "../common/jni_calls.h"
#include "thread.h"

void let_jvm_go(const Jvm *given);
bool stays_native(u64 pc);
/* Gives where the thread goes on, natively, in place of such a `pc`. */
u64 leave_for_jvm(Thread *thread, u64 pc);

/* These two are called natively. NULL if the thread has to stay native. */
Thread *enter_from_jvm(JniCall *call);
void end_java_thread(JniCall *call);
