/* The assembly in switch.S, and the functions that it calls. */
#pragma once
#include "offsets.h"
#include "thread.h"

#pragma GCC visibility push(hidden)
extern const u8 enter_engine[], leaving[], leaving_end[], syscall_gate[], syscall_gate_return[];
extern const u8 return_from_signal[];
/* The linker's bounds of this library's code. */
extern const u8 __ehdr_start[], __etext[];
/* The exported entry for Python, by a name that cannot be interposed. */
extern const u8 flopline_request[] __asm__("request_entry");

/* Calls `function` on the thread's engine stack, then leaves the engine for `thread->next`. */
_Noreturn void run_in_engine(Thread *thread, void *argument, void (*function)(Thread *, void *));
/* Makes the clone system call in `registers`. The child runs `function` on `stack_top`, with the
 * stack pointer that the call gave it, or NULL, and then leaves the engine. */
long clone_into(const u64 *registers, Thread *child, u8 *stack_top,
                void (*function)(Thread *, void *));
/* Clears `in_use` and ends the thread, without touching its stack in between. */
_Noreturn void end_thread(u32 *in_use, long status);
_Noreturn void resume_context(void *context);
_Noreturn void jump_to_handler(int signal, void *info, void *context, u64 handler);

void dispatch(Thread *thread);
/* What a call from native code gives back. With a thread, the caller goes on translated. */
typedef struct {
    u64 value;
    Thread *thread;
} Entered;
Entered request_natively(u64 request, u64 argument);
Entered start_preloaded(int argument_count, char **arguments, char **environment);
Entered start_injected(u64 *stack);
#pragma GCC visibility pop
