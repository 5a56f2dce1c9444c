/* How AArch64 Linux passes registers in calls and system calls. */
#include "offsets.h"
#include "switch.h"

CHECK_OFFSET(spills, THREAD_SPILLS);
CHECK_OFFSET(registers, THREAD_REGISTERS);
CHECK_OFFSET(flags, THREAD_FLAGS);
CHECK_OFFSET(self, THREAD_SELF);
CHECK_OFFSET(stack_top, THREAD_STACK_TOP);
CHECK_OFFSET(next, THREAD_NEXT);
CHECK_OFFSET(held, THREAD_HELD);
CHECK_OFFSET(exit, THREAD_EXIT);
/* Probes load these in pairs. */
CHECK_OFFSET(frame, offsetof(Thread, root) + 8);
CHECK_OFFSET(bias, offsetof(Thread, position) + 8);

typedef u64 __attribute__((aligned(1), may_alias)) Word;

void *memcpy(void *to, const void *from, size_t size) {
    size_t done = 0;
    for (; done + 8 <= size; done += 8) *(Word *)((u8 *)to + done) = *(const Word *)((const u8 *)from + done);
    for (; done < size; done++) ((u8 *)to)[done] = ((const u8 *)from)[done];
    return to;
}

void *memset(void *to, int byte, size_t size) {
    size_t done = 0;
    for (; done + 8 <= size; done += 8) *(Word *)((u8 *)to + done) = (u8)byte * 0x0101010101010101ul;
    for (; done < size; done++) ((u8 *)to)[done] = byte;
    return to;
}

/* The kernel answers for this register, and shows only what it supports. */
int vector_bytes(void) {
    static enum { NOT_ASKED, WITHOUT, WITH } sve;
    u64 features;
    if (!sve) {
        __asm__ volatile("mrs %0, id_aa64pfr0_el1" : "=r"(features));
        sve = features >> 32 & 15 ? WITH : WITHOUT;
    }
    if (sve == WITHOUT) return 0;
    register u64 bytes __asm__("x0");
    __asm__ volatile(".inst 0x04bf5020" : "=r"(bytes)); /* rdvl x0, 1 */
    return bytes;
}

long system_call(long number, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f) {
    int vector = vector_bytes();
    u8 state[sve_state_size(vector) + 1] __attribute__((aligned(16)));
    if (vector) save_sve(state);
    register u64 x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                    x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    long result = x0;
    if (vector) load_sve(state);
    return result;
}

u64 take_branch_target(Thread *thread) {
    u64 target = thread->registers[X17];
    thread->registers[X16] = thread->spills.x16, thread->registers[X17] = thread->spills.x17;
    return target;
}

u64 take_return_address(Thread *thread) { return thread->registers[X30]; }

void serve_machine_exit(Thread *thread) { (void)thread; } /* no probe has one */

u64 finish_syscall(Thread *thread, long result) {
    if (thread->syscall_number == __NR_prctl) check_vector_length();
    thread->registers[X0] = result;
    return thread->syscall_pc + SYSCALL_LENGTH;
}

void rewind_syscall(Thread *thread, u64 number) {
    (void)number; /* it is still in X8 */
    thread->registers[X0] = thread->first_syscall_argument;
}

bool ends_with_syscall(const u8 *code, long *number) {
    enum { SVC = 0xd4000001 };
    u32 last;
    __builtin_memcpy(&last, code + 4, sizeof last);
    *number = -1; /* the first argument is lost as well */
    return last == SVC;
}

bool takes_thread_register(const Thread *thread) { return (void)thread, false; }

/* X18 is set on each way out of the engine. */
void set_thread_register(Thread *thread) { (void)thread, check_vector_length(); }

/* glibc keeps it just below the thread pointer. */
const u64 *thread_descriptor(void) {
    u64 pointer;
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer ? (const u64 *)(pointer - DESCRIPTOR_SIZE) : NULL;
}

u32 read_float_status(void) {
    u64 status;
    __asm__ volatile("mrs %0, fpsr" : "=r"(status));
    return status;
}

void write_float_status(u32 status) { __asm__ volatile("msr fpsr, %0" : : "r"((u64)status)); }
