/* All that an architecture supplies to the engine. Every file outside their folders is portable.
 * Each folder has the functions below, and two headers. machine.h has:
 *
 *   PAGE                             a multiple of the page size, in which records are laid out
 *   ELF_MACHINE, PC_BITS             e_machine, and the bits of a code address
 *   SYSCALL_LENGTH, EXIT_STUB_SIZE   of the instruction, and of the code at the start of an Exit
 *   RED_ZONE, FRAME_ALIGNMENT        where a signal's frame may go
 *   OWN_RESTORER                     ACTION_RESTORER, unless the kernel has a restorer to offer
 *   DESCRIPTOR_SIZE                  the bytes to read at `thread_descriptor`
 *   DENORMAL_FLAG                    in the floating-point status; 0 if none tells of denormals
 *   REGISTERS, SYSCALL_REGISTERS     how many Thread.registers there are; a call's six arguments
 *   STACK_POINTER, FIRST_ARGUMENT, SECOND_ARGUMENT, THIRD_ARGUMENT, RESULT, SYSCALL_NUMBER
 *   BRANCH_TARGET                    holds the address when an indirect branch stops in the engine
 *   Spills, MachineState             three words of scratch, and whatever else each Thread needs
 *   CachedState                      what probes keep, zero when unknown
 *   State, MOST_CORRECTIONS          the bits of a recovery point; what `correct_block` may add
 *   Context                          the kernel's ucontext, with `pc`, `mask` and `stack`
 *   system_call, spin_pause, cycle_count, vector_bytes; and memcpy and memset, which copy upwards
 *
 * decode.h has Instruction (see flow.h), decode, LONGEST_INSTRUCTION, MOST_INSTRUCTIONS of a fragment,
 * LONGEST_COPIED_BLOCK of a loop, and a branch's Condition, with ALWAYS and opposite_of.
 */
#pragma once
#include "system.h"

#if defined(__x86_64__)
#include "x86_64/decode.h"
#elif defined(__aarch64__)
#include "aarch64/decode.h"
#endif

typedef struct Thread Thread;
typedef struct Mapping Mapping;
typedef struct Fragment Fragment;
typedef struct Exit Exit;
typedef struct RecoveryPoint RecoveryPoint;
typedef struct Corrections Corrections;

/* A memory operand, without its displacement. Either register may be NO_REGISTER. */
enum { NO_REGISTER = -1 };
typedef struct {
    int8_t base, index, extension, shift;
} Operand;

#pragma GCC visibility push(hidden)

/* Kinds of instruction. What one computes is left to flopline/instructions/, after the run. */

/* The common floating-point arithmetic: a hint, never a count. */
bool looks_arithmetic(const Instruction *i);
/* True of every counted instruction that has FLOPs, and of a few more. */
bool may_have_flops(const Instruction *i);
/* The most lanes of an instruction whose work is known only as it runs; 0 for the others. */
int varying_lanes(const Instruction *i);
/* An atomic operation that may hand work to another thread. Reference counts use additions,
 * so those qualify only in an OpenMP runtime. */
bool may_hand_over(const Instruction *i, bool openmp);
/* A 32-bit store or update at this offset from a register other than the stack pointer. */
bool updates_field(const Instruction *i, int offset);
/* It has no registers if there is none, or if it is relative to the pc. */
Operand memory_operand(const Instruction *i);
/* In writable code, the instructions that follow may have changed once this has run. */
bool may_rewrite_next(const Instruction *i);

/* Translation, at `out` (output.h). All of this needs the lock. */

/* Writes the stubs that all fragments share, and makes `cache.lookup`. False if memory ran out. */
bool prepare_cache(void);
/* Sets `probed`, and says whether the instruction takes up much room. */
bool plan_probes(Instruction *i);
/* Where a fragment starts, at or after `at`. */
u8 *place_fragment(u8 *at, bool has_pad, bool loops);
/* What stands before its entry. A landing pad checks that an indirect branch was meant for it. */
void begin_fragment(bool has_pad);
/* After this, its code and its exits can run. */
void end_fragment(void);
/* Counts and runs one block. `top` is where a loop starts over. */
void emit_block(const Instruction *first, const Instruction *end, const u8 *top);
/* Runs an instruction that is not probed and transfers no control, without counting it. */
void emit_copy(const Instruction *i);
/* Counts `out.rounds` executions of the fragment's first block, which ends with `latch`. */
void emit_count_rounds(const Instruction *latch);
/* Goes to `out.pc` inside the region, or on to what is emitted next if its tag is another. */
void emit_region_entry(u32 region);
/* Leaves through EXIT_CHANGED if the fragment's bytes are no longer the ones translated. */
void emit_verification(void);
void emit_branch(Condition condition, const void *target);
/* One that can be redirected while other threads run it. Sets the exit's site. */
void emit_linkable_branch(Condition condition, Exit *exit);
/* Enters the engine, with `exit` in the Thread. */
void emit_stub(u32 exit);
/* A thread that has taken the exit goes on here. */
void resume_here(Exit *exit);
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
/* The operand's base plus its scaled index. */
u64 accessed_address(const Thread *thread, Operand operand);
/* Serves EXIT_MACHINE, which is the back end's own. */
void serve_machine_exit(Thread *thread);

/* Recovering the program's state in the middle of a fragment. */

/* Undoes what the point says of the thread's registers, `offset` bytes into the fragment. Gives the
 * program's pc. */
u64 restore_state(Thread *thread, const Fragment *fragment, const RecoveryPoint *point, u32 offset);

/* Whether the code there is a probe or a lookup. */
bool is_added_code(State state);
/* Lists how to mend the counts of the block at `pc`. Needs the lock. */
void correct_block(const Thread *thread, const Fragment *fragment, u64 pc, State state, Corrections *all);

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
/* Lets translated code find the calling thread's Thread. */
void set_thread_register(Thread *thread);
/* The C library's descriptor of the calling thread; NULL if it has none. */
const u64 *thread_descriptor(void);

/* Signal frames. */

void load_context(Thread *thread, const Context *context);
void store_context(Thread *thread, Context *context);
/* The context has the program's registers, and is about to resume in translated code. */
void translate_context(Thread *thread, Context *context);
u64 stack_pointer_in(const Context *context);
/* The frame's lowest address; and the change to its inner pointers before it moves that far. */
u64 frame_start(const Context *context);
void rebase_frame(Context *context, u64 distance);
/* The frame that the sigreturn call in the thread's registers names. */
Context *returning_frame(const Thread *thread);
/* Makes the thread's registers those that a handler starts with. */
void set_handler_arguments(Thread *thread, int signal, void *info, Context *context, u64 restorer);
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
_Noreturn void jump_to_handler(int signal, void *info, Context *context, u64 handler, u64 restorer);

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
