/* How x86-64 Linux passes registers: in calls, system calls and signal frames. */
#include <asm/prctl.h>

#include "offsets.h"
#include "thread.h"

CHECK_OFFSET(registers, THREAD_REGISTERS);
CHECK_OFFSET(flags, THREAD_FLAGS);
CHECK_OFFSET(self, THREAD_SELF);
CHECK_OFFSET(stack_top, THREAD_STACK_TOP);
CHECK_OFFSET(next, THREAD_NEXT);
CHECK_OFFSET(held, THREAD_HELD);
CHECK_OFFSET(mask, THREAD_MASK);
CHECK_OFFSET(exit, THREAD_EXIT);

enum { FLAG_TRAP = 0x100, FLAG_DIRECTION = 0x400, FLAG_RESUME = 0x10000 };

void *memcpy(void *to, const void *from, size_t size) {
    void *cursor = to;
    __asm__ volatile("rep movsb" : "+D"(cursor), "+S"(from), "+c"(size) : : "memory");
    return to;
}

void *memset(void *to, int byte, size_t size) {
    void *cursor = to;
    __asm__ volatile("rep stosb" : "+D"(cursor), "+c"(size) : "a"(byte) : "memory");
    return to;
}

u64 take_branch_target(Thread *thread) {
    u64 target = thread->registers[R11];
    thread->registers[RCX] = thread->spills.rcx, thread->registers[R11] = thread->spills.r11;
    return target;
}

u64 take_return_address(Thread *thread) { return ((u64 *)(thread->registers[RSP] += 8))[-1]; }

/* The instruction leaves its end in RCX and the flags in R11. */
u64 finish_syscall(Thread *thread, long result) {
    thread->registers[RAX] = result, thread->registers[R11] = thread->flags;
    return thread->registers[RCX] = thread->syscall_pc + SYSCALL_LENGTH;
}

void rewind_syscall(Thread *thread, u64 number) { thread->registers[RAX] = number; }

bool ends_with_syscall(const u8 *code, long *number) {
    enum { LOAD_EAX = 0xb8, SYSCALL = 0x050f };
    const struct __attribute__((packed)) {
        u8 unused, load;
        u32 number;
        u16 syscall;
    } *last = (const void *)code;
    *number = last->load == LOAD_EAX && last->number < 1024 ? (long)last->number : -1;
    return last->syscall == SYSCALL;
}

/* Translated code finds its Thread through the GS base, which Linux programs leave unused. */
bool takes_thread_register(const Thread *thread) {
    u64 request = thread->registers[RDI];
    return thread->registers[RAX] == __NR_arch_prctl &&
           (request == ARCH_SET_GS || request == ARCH_GET_GS);
}

void set_thread_register(Thread *thread) { SYS(arch_prctl, ARCH_SET_GS, thread); }

const u64 *thread_descriptor(void) {
    const u64 *descriptor = NULL;
    SYS(arch_prctl, ARCH_GET_FS, &descriptor);
    return descriptor;
}

static const u8 context_order[REGISTERS] = {8, 9, 10, 11, 12, 13, 14, 15,
                                            RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP};
enum { CONTEXT_RDI = 8, CONTEXT_RSP = 15 };

void load_context(Thread *thread, const Context *context) {
    for (int at = 0; at < REGISTERS; at++)
        thread->registers[context_order[at]] = context->registers[at];
    thread->flags = context->flags;
}

void store_context(Thread *thread, Context *context) {
    for (int at = 0; at < REGISTERS; at++)
        context->registers[at] = thread->registers[context_order[at]];
    context->flags = thread->flags;
}

void translate_context(Thread *thread, Context *context) { (void)thread, (void)context; }

u64 stack_pointer_in(const Context *context) { return context->registers[CONTEXT_RSP]; }

/* The handler's return address lies just below the context. */
u64 frame_start(const Context *context) { return (u64)context - 8; }

void rebase_frame(Context *context, u64 distance) {
    context->floating = (void *)((u64)context->floating + distance);
}

Context *returning_frame(const Thread *thread) { return (Context *)thread->registers[RSP]; }

void set_handler_arguments(Thread *thread, int signal, void *info, Context *context, u64 restorer) {
    u64 *registers = thread->registers;
    *(u64 *)frame_start(context) = restorer;
    registers[RDI] = signal, registers[RSI] = (u64)info, registers[RDX] = (u64)context;
    registers[RAX] = 0, registers[RSP] = frame_start(context);
    thread->flags &= ~(FLAG_TRAP | FLAG_DIRECTION | FLAG_RESUME);
}

void redirect_context(Context *context, void (*function)(void *), void *argument) {
    context->pc = (u64)function, context->registers[CONTEXT_RDI] = (u64)argument;
}

void pause_stepping(Context *context) { context->flags &= ~FLAG_TRAP; }

void resume_stepping(Thread *thread) { thread->flags |= FLAG_TRAP; }

u32 *float_status_in(Context *context) { return &context->floating->mxcsr; }

u32 read_float_status(void) {
    u32 status;
    __asm__ volatile("stmxcsr %0" : "=m"(status));
    return status;
}

void write_float_status(u32 status) { __asm__ volatile("ldmxcsr %0" : : "m"(status)); }
