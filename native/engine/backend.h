/* All that an architecture supplies to the engine. Its folder has these functions, and a machine.h
 * with the following. Every file outside those folders is portable.
 *
 *   PAGE, ELF_MACHINE, PC_BITS       the page size, e_machine, and the bits of a code address
 *   SYSCALL_LENGTH, EXIT_STUB_SIZE   of the instruction, and of the code at the start of an Exit
 *   RED_ZONE, FRAME_ALIGNMENT        where a signal's frame may go
 *   DENORMAL_FLAG                    in the floating-point status
 *   REGISTERS, SYSCALL_REGISTERS     how many Thread.registers there are; a call's six arguments
 *   STACK_POINTER, FIRST_ARGUMENT, SECOND_ARGUMENT, THIRD_ARGUMENT, RESULT, SYSCALL_NUMBER
 *   BRANCH_TARGET                    holds the address when an indirect branch stops in the engine
 *   Spills, CachedState              three words of scratch; what probes cache, zero when unknown
 *   Context                          the kernel's ucontext, with `pc`, `mask` and `stack`
 *   system_call, spin_pause, cycle_count; and memcpy and memset, which copy upwards
 */
#pragma once
#include "system.h"

typedef struct Thread Thread;
typedef struct Mapping Mapping;
typedef struct Fragment Fragment;
typedef struct Exit Exit;
typedef struct RecoveryPoint RecoveryPoint;

#pragma GCC visibility push(hidden)

/* Translation. All of this needs the lock. */

/* Writes the stubs that all fragments share, and makes `cache.lookup`. False if memory ran out. */
bool prepare_cache(void);
/* Decodes the fragment that starts at a key, and gives the bytes that it spans; 0 if none. */
u64 decode_fragment(u64 key, Mapping *mapping);
/* Translates what was last decoded, at the cache's end. Sets the fragment's start and entry. */
void emit_fragment(Fragment *fragment, Mapping *mapping);
/* Redirects the branch that ends at `end`, while other threads may be running it. */
void patch_branch(u8 *end, const void *target);
/* Makes the jump that ends there a no-operation, if one atomic store can. */
bool remove_jump(u8 *end);
/* In an indirect branch's landing pad: where to arrive, and the end of its branch for a miss. */
u8 *pad_entry(const Fragment *fragment);
u8 *pad_miss(const Fragment *fragment);

/* Stops in the engine. The thread's registers are those that it left translated code with. */

/* Ends a lookup that missed: restores the registers that it borrowed, and gives the target. */
u64 take_branch_target(Thread *thread);
/* Does what a return instruction would, and gives its target. */
u64 take_return_address(Thread *thread);
/* The base plus the scaled index of the memory operand of the instruction at `pc`; 0 if none. */
u64 accessed_address(const Thread *thread, u64 pc);
/* Serves EXIT_MACHINE, which is the back end's own. */
void serve_machine_exit(Thread *thread);

/* Recovering the program's state in the middle of a fragment. */

/* Undoes what the point says of the thread's registers, `offset` bytes into the fragment. Gives the
 * program's pc. */
u64 restore_state(Thread *thread, const Fragment *fragment, const RecoveryPoint *point, u32 offset);

/* How to mend the counts of a block that was interrupted. Each block may be BLOCK_NONE. */
typedef struct {
    u32 counted; /* as a whole, though only this part of it ran: */
    u32 ran;
    u32 weighed; /* the instruction that has not ended, with too much weight by: */
    i64 excess;
} Correction;
/* These need the lock. */
Correction correction_at(const Thread *thread, const Fragment *fragment, u64 pc, u16 state);
/* How many iterations of the fragment's loop have ended and are not yet counted, and its block. */
int uncounted_rounds(const Fragment *fragment, u16 state, u32 *block);

/* System calls. */

/* Leaves the registers as the instruction at `syscall_pc` would, and gives the pc after it. */
u64 finish_syscall(Thread *thread, long result);
/* Makes the registers fit for making the interrupted call again. */
void rewind_syscall(Thread *thread, u64 number);
/* `code` is the 8 bytes before a pc. Whether they end with a system call, and its number if they
 * show it, else -1. */
bool ends_with_syscall(const u8 *code, long *number);
/* Whether the call would take away the register through which translated code finds its Thread. */
bool takes_thread_register(const Thread *thread);
void set_thread_register(Thread *thread);
/* The C library's descriptor of the calling thread; NULL if it has none. */
const u64 *thread_descriptor(void);

/* Signal frames. */

void load_context(Thread *thread, const Context *context);
void store_context(const Thread *thread, Context *context);
u64 stack_pointer_in(const Context *context);
/* The frame's lowest address; and the change to its inner pointers before it moves that far. */
u64 frame_start(const Context *context);
void rebase_frame(Context *context, u64 distance);
/* The frame that the sigreturn call in the thread's registers names. */
Context *returning_frame(const Thread *thread);
void set_restorer(Context *context, u64 restorer);
/* Makes the thread's registers those that a handler starts with. */
void set_handler_arguments(Thread *thread, int signal, void *info, Context *context);
/* Makes the context resume in `function(argument)`. */
void redirect_context(Context *context, void (*function)(void *), void *argument);
/* For a program that single-steps itself, which must not step through the engine. */
void pause_stepping(Context *context);
void resume_stepping(Thread *thread);
u32 *float_status_in(Context *context);
u32 read_float_status(void);
void write_float_status(u32 status);

/* Switching between the program and the engine, in assembly. */

/* Between `leaving` and its end, the thread's saved registers are the program's. The gate is the
 * instruction that makes the program's system calls. */
extern const u8 leaving[], leaving_end[], syscall_gate[], syscall_gate_return[];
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
_Noreturn void resume_context(Context *context);
_Noreturn void jump_to_handler(int signal, void *info, Context *context, u64 handler);

/* The assembly calls these four, which are portable. The last three are the ways in from native
 * code; if they give a thread, the caller goes on translated. */
typedef struct {
    u64 value;
    Thread *thread;
} Entered;
void dispatch(Thread *thread);
Entered request_natively(u64 request, u64 argument);
Entered start_preloaded(int argument_count, char **arguments, char **environment);
Entered start_injected(u64 *stack);

#pragma GCC visibility pop
