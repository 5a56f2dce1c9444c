#include "signals.h"

#include <asm/errno.h>

#include "actions.h"
#include "control.h"
#include "denormals.h"
#include "dispatch.h"
#include "faults.h"
#include "protection.h"
#include "recover.h"
#include "signal_stack.h"
#include "summons.h"
#include "switch.h"
#include "syscalls.h"

static const u8 context_order[REGISTERS] = {8, 9, 10, 11, 12, 13, 14, 15,
                                            RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP};
enum { CONTEXT_RDI = 8, CONTEXT_RSP = 15 };

typedef struct {
    int signal;
    SignalInfo *info;
    Context *context;
} Arrival;

static bool is_summons(const Arrival *a) {
    return a->signal == SIGNAL_SUMMONS && a->info->code == CODE_QUEUED &&
           a->info->address == SUMMONS_MARK;
}

static bool is_fault(const Arrival *a) {
    return SIGNAL_BIT(a->signal) & FAULT_SIGNALS && a->info->code > 0;
}

static bool is_step(const Arrival *a) {
    return a->signal == SIGNAL_TRAP && a->info->code == CODE_TRACE;
}

static bool hit_protected_code(Thread *thread, const Arrival *a) {
    return a->signal == SIGNAL_SEGV && a->info->code == CODE_NO_ACCESS &&
           protection_explains_fault(thread, a->info->address);
}

static void allow_write(const Arrival *a) { lock(), unprotect(a->info->address, 1), unlock(); }

static bool is_leaving(u64 rip) { return rip >= (u64)leaving && rip < (u64)leaving_end; }

static bool is_in_gate(u64 rip) {
    return rip == (u64)syscall_gate || rip == (u64)syscall_gate_return;
}

static bool is_busy_in_engine(const Thread *thread, const Context *context) {
    u64 rip = context->rip, stack = context->registers[CONTEXT_RSP];
    if (is_leaving(rip) || is_in_gate(rip)) return false;
    return in_stubs(rip) || (rip >= (u64)__ehdr_start && rip < (u64)__etext) ||
           (stack >= (u64)thread->private->stack && stack <= (u64)thread->stack_top);
}

static void send_again(const Arrival *a) {
    long process = SYS(getpid), thread = SYS(gettid);
    SYS(rt_tgsigqueueinfo, process, thread, a->signal, a->info);
}

/* The signal comes again as the context resumes, and the kernel's default then applies. */
_Noreturn static void act_by_default(const Arrival *a) {
    set_signal_mask(~0ul);
    SYS(rt_sigaction, a->signal, &(Action){HANDLER_DEFAULT}, NULL, 8);
    a->context->mask &= ~SIGNAL_BIT(a->signal);
    send_again(a);
    resume_context(a->context);
}

static void land_after_fault(void **recovery) { __builtin_longjmp(recovery, 1); }

static void while_busy(Thread *thread, const Arrival *a) {
    Context *context = a->context;
    if (is_fault(a) && !thread->guarded) act_by_default(a);
    if (is_fault(a)) {
        context->rip = (u64)land_after_fault;
        context->registers[CONTEXT_RDI] = (u64)thread->recovery;
    } else if (is_step(a)) {
        context->flags &= ~FLAG_TRAP, thread->stepping = true;
    } else {
        if (!thread->held) thread->mask = context->mask, thread->held = true;
        context->mask |= HELD_SIGNALS | SIGNAL_BIT(a->signal);
        send_again(a);
    }
}

/* Takes the action for this delivery, and sets the frame up to return as the program's would. */
static Action begin_delivery(Action *table, const Arrival *a) {
    Action action = table[a->signal];
    if (action.handler == HANDLER_DEFAULT || (action.handler == HANDLER_IGNORE && is_fault(a)))
        act_by_default(a);
    if (action.handler == HANDLER_IGNORE) return action;
    if (action.flags & ACTION_RESETHAND) {
        lock();
        action_set(table, a->signal, (Action){HANDLER_DEFAULT, action.flags, 0, action.mask});
        unlock();
    }
    ((u64 *)a->context)[-1] = action.restorer;
    if (!(action.flags & ACTION_NODEFER)) action.mask |= SIGNAL_BIT(a->signal);
    return action;
}

_Noreturn static void deliver_natively(const Arrival *a) {
    Action action = begin_delivery(process_actions, a);
    if (action.handler == HANDLER_IGNORE) resume_context(a->context);
    set_signal_mask(a->context->mask | action.mask);
    jump_to_handler(a->signal, a->info, a->context, action.handler);
}

_Noreturn static void resume_at_pc(Thread *thread, Context *context) {
    thread->step_pc = context->rip;
    thread->tiles_known = false;
    context->rip = code_for(thread, context->rip);
    faults_forget(thread);
    thread->next = context->rip, thread->mask = context->mask, thread->held = true;
    prepare_to_leave(thread);
    keep_stand_in(thread, context);
    context->mask = thread->mask, thread->held = false;
    resume_context(context);
}

static void deliver(Thread *thread, const Arrival *a, u64 mask) {
    Action action = begin_delivery(thread->actions, a);
    if (action.handler == HANDLER_IGNORE) resume_at_pc(thread, a->context);
    u64 *registers = thread->registers;
    registers[RDI] = a->signal, registers[RSI] = (u64)a->info, registers[RDX] = (u64)a->context;
    registers[RAX] = 0, registers[RSP] = (u64)a->context - 8;
    thread->flags &= ~(FLAG_TRAP | FLAG_DIRECTION | FLAG_RESUME);
    thread->tiles_known = false;
    faults_forget(thread);
    thread->mask = mask | action.mask, thread->held = true;
    thread->next = code_for(thread, action.handler);
    prepare_to_leave(thread);
}

static void store_registers(const Thread *thread, Context *context) {
    for (int at = 0; at < REGISTERS; at++)
        context->registers[at] = thread->registers[context_order[at]];
    context->flags = thread->flags;
}

static void load_registers(Thread *thread, Context *context) {
    if (is_leaving(context->rip)) {
        context->rip = thread->next;
        if (thread->held) context->mask = thread->mask, thread->held = false;
        return store_registers(thread, context);
    }
    for (int at = 0; at < REGISTERS; at++)
        thread->registers[context_order[at]] = context->registers[at];
    thread->flags = context->flags;
}

/* The thread was running native code: it is new to the engine, or it was sent off to fault. */
static void bring_in(Thread *thread, u64 pc) {
    thread_claim(thread);
    thread->in_gate = false;
    if (thread->escaped && thread->escaped_to == pc)
        __sync_fetch_and_sub(&header->gaps[GAP_UNKNOWN_INSTRUCTION], 1);
    thread->escaped = false;
}

/* From here on a fault in the engine cannot land on the frame. */
static void secure_frame(Thread *thread, Arrival *a) {
    Context *placed = place_frame(thread, a->context);
    if (!placed) a->signal = SIGNAL_SEGV, act_by_default(a);
    a->info = (SignalInfo *)((u64)a->info + (u64)placed - (u64)a->context);
    a->context = placed;
}

/* The program has blocked this signal, and only the engine let it in: see faults.h. */
static void keep_out(const Arrival *a) {
    if (is_fault(a)) act_by_default(a);
    long process = SYS(getpid);
    if (a->info->code == CODE_TO_THREAD) send_again(a);
    else SYS(kill, process, a->signal);
}

static void handle(Thread *thread, void *argument) {
    Arrival arrival = *(Arrival *)argument, *a = &arrival;
    Context *context = a->context;
    u64 raised_at = context->rip;
    load_registers(thread, context);
    u64 rip = context->rip;
    Position position = in_fragments(rip) ? recover(thread, rip) : (Position){.pc = rip};
    if (is_in_gate(rip)) position.pc = thread->syscall_pc + (rip - (u64)syscall_gate);
    /* A program that steps itself stops once for each of its own instructions. */
    if (is_step(a) && position.pc == thread->step_pc) resume_context(context);

    secure_frame(thread, a), context = a->context;
    u64 unblocked = faults_forget(thread), mask = context->mask |= unblocked;
    bool wrote_code = hit_protected_code(thread, a);
    bool own = is_summons(a) || wrote_code || (is_fault(a) && position.state & READS_FRAMES);
    bool blocked = !own && unblocked & SIGNAL_BIT(a->signal);
    bool ignored = thread->actions[a->signal].handler == HANDLER_IGNORE && !is_fault(a);
    bool unseen = own || blocked || ignored;
    if (blocked) keep_out(a);

    if (is_in_gate(rip)) {
        bool made = rip == (u64)syscall_gate_return;
        bool interrupted = made && (long)thread->registers[RAX] == -EINTR;
        if (made) end_syscall(thread);
        else abandon_syscall(thread);
        if (interrupted) mask = mask_during_syscall(thread, mask);
        if (interrupted && unseen)
            thread->registers[RAX] = thread->syscall_number, position.pc = thread->syscall_pc;
    } else if (!position.fragment) {
        bring_in(thread, rip);
        if (is_summons(a)) position.pc = undo_interruption(thread, rip, a->info);
    }
    denormals_end_probe_in(thread, &context->floating->mxcsr);
    if (position.fragment) correct_counts(thread, position);
    if (wrote_code) allow_write(a);
    store_registers(thread, context);
    context->rip = position.pc;

    if (is_summons(a)) STORE(thread->session, session);
    if (unseen) resume_at_pc(thread, context);
    if (a->info->code > 0 && a->info->address == raised_at) a->info->address = position.pc;
    deliver(thread, a, mask);
}

void on_signal(int signal, SignalInfo *info, Context *context) {
    Arrival arrival = {signal, info, context};
    Thread *thread = thread_find(SYS(gettid));
    if (thread && is_busy_in_engine(thread, context)) return while_busy(thread, &arrival);
    u64 rip = context->rip;
    bool translated = thread && (in_fragments(rip) || is_leaving(rip) || is_in_gate(rip));
    if (!thread && LOAD(running) && is_summons(&arrival)) thread = answer_first_summons();
    bool joins = thread && LOAD(running) && (is_summons(&arrival) || thread->escaped);
    if (!translated && !joins) {
        if (is_summons(&arrival)) return;
        if (hit_protected_code(thread, &arrival)) return allow_write(&arrival);
        deliver_natively(&arrival);
    }
    run_in_engine(thread, &arrival, handle);
}

_Noreturn void serve_sigreturn(Thread *thread) {
    Context *context = (Context *)thread->registers[RSP];
    hold_signals(thread);
    thread->stepping = false;
    resume_at_pc(thread, context);
}
