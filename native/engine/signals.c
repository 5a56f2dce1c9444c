#include "signals.h"

#include <asm/errno.h>

#include "actions.h"
#include "denormals.h"
#include "faults.h"
#include "fragments.h"
#include "protection.h"
#include "resume.h"
#include "signal_stack.h"
#include "syscalls.h"
#include "takeover.h"

typedef struct {
    int signal;
    SignalInfo *info;
    Context *context;
    u64 restorer; /* the one that the engine's handler was given */
} Arrival;

static bool is_takeover(const Arrival *a) {
    return a->signal == SIGNAL_TAKEOVER && a->info->code == CODE_QUEUED &&
           a->info->address == TAKEOVER_COOKIE;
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

static bool is_leaving(u64 pc) { return pc >= (u64)leaving && pc < (u64)leaving_end; }

static bool is_in_gate(u64 pc) {
    return pc == (u64)syscall_gate || pc == (u64)syscall_gate_return;
}

static bool is_busy_in_engine(const Thread *thread, const Context *context) {
    u64 pc = context->pc, stack = stack_pointer_in(context);
    if (is_leaving(pc) || is_in_gate(pc)) return false;
    return in_stubs(pc) || (pc >= (u64)__ehdr_start && pc < (u64)__etext) ||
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

static void land_after_fault(void *recovery) { __builtin_longjmp(recovery, 1); }

static void while_busy(Thread *thread, const Arrival *a) {
    Context *context = a->context;
    /* The thread must go on into the engine, which alone can deliver the signal later. */
    bool recalling = context->pc >= (u64)cache.recaller && context->pc < (u64)cache.recaller_end;
    if (in_stubs(context->pc)) spoil_context(thread);
    if (recalling) context->pc = (u64)cache.enter;
    if (recalling && is_fault(a)) return;
    if (is_fault(a) && !thread->guarded) act_by_default(a);
    if (is_fault(a)) {
        redirect_context(context, land_after_fault, thread->recovery);
    } else if (is_step(a)) {
        pause_stepping(context), thread->stepping = true;
    } else {
        if (!thread->held) thread->mask = context->mask, thread->held = true;
        context->mask |= HELD_SIGNALS | SIGNAL_BIT(a->signal);
        send_again(a);
    }
}

/* Takes the action for this delivery. */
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
    if (!(action.flags & ACTION_RESTORER)) action.restorer = a->restorer;
    if (!(action.flags & ACTION_NODEFER)) action.mask |= SIGNAL_BIT(a->signal);
    return action;
}

_Noreturn static void deliver_natively(const Arrival *a) {
    Action action = begin_delivery(process_actions, a);
    if (action.handler == HANDLER_IGNORE) resume_context(a->context);
    set_signal_mask(a->context->mask | action.mask);
    jump_to_handler(a->signal, a->info, a->context, action.handler, action.restorer);
}

static void deliver(Thread *thread, const Arrival *a, u64 mask) {
    Action action = begin_delivery(thread->actions, a);
    if (action.handler == HANDLER_IGNORE) resume_at_pc(thread, a->context);
    set_handler_arguments(thread, a->signal, a->info, a->context, action.restorer);
    thread->cached = (CachedState){0};
    faults_forget(thread);
    thread->mask = mask | action.mask, thread->held = true;
    thread->next = code_for(thread, action.handler);
    prepare_to_leave(thread);
}

static void load_registers(Thread *thread, Context *context) {
    if (is_leaving(context->pc)) {
        context->pc = thread->next;
        if (thread->held) context->mask = thread->mask, thread->held = false;
        return store_context(thread, context);
    }
    load_context(thread, context);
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
    u64 raised_at = context->pc;
    load_registers(thread, context);
    u64 pc = context->pc;
    Position position = in_fragments(pc) ? recover(thread, pc) : (Position){.pc = pc};
    if (is_in_gate(pc)) position.pc = thread->syscall_pc + (pc - (u64)syscall_gate);
    /* A program that steps itself stops once for each of its own instructions. */
    if (is_step(a) && position.pc == thread->step_pc) resume_context(context);

    secure_frame(thread, a), context = a->context;
    u64 unblocked = faults_forget(thread), mask = context->mask |= unblocked;
    bool wrote_code = hit_protected_code(thread, a);
    bool own = is_takeover(a) || wrote_code || (is_fault(a) && position.state & READS_FRAMES);
    bool blocked = !own && unblocked & SIGNAL_BIT(a->signal);
    bool ignored = thread->actions[a->signal].handler == HANDLER_IGNORE && !is_fault(a);
    bool unseen = own || blocked || ignored;
    if (blocked) keep_out(a);

    if (is_in_gate(pc)) {
        bool made = pc == (u64)syscall_gate_return;
        bool interrupted = made && (long)thread->registers[RESULT] == -EINTR;
        if (made) end_syscall(thread);
        else abandon_syscall(thread);
        if (interrupted) mask = mask_during_syscall(thread, mask);
        if (interrupted && unseen)
            rewind_syscall(thread, thread->syscall_number), position.pc = thread->syscall_pc;
    } else if (!position.fragment) {
        bring_in(thread, pc);
        if (is_takeover(a)) position.pc = undo_interruption(thread, pc, a->info);
    }
    denormals_end_probe_in(thread, float_status_in(context));
    if (position.fragment) correct_counts(thread, position);
    if (wrote_code) allow_write(a);
    store_context(thread, context);
    context->pc = position.pc;

    if (is_takeover(a)) STORE(thread->session, session);
    if (unseen) resume_at_pc(thread, context);
    if (a->info->code > 0 && a->info->address == raised_at) a->info->address = position.pc;
    deliver(thread, a, mask);
}

void on_signal(int signal, SignalInfo *info, Context *context) {
    Arrival arrival = {signal, info, context, (u64)__builtin_return_address(0)};
    Thread *thread = thread_find(SYS(gettid));
    /* The launcher may have stopped the thread just as it faulted. That burst is called off. */
    if (thread && context->pc == (u64)cache.burst_entry) context->pc = thread->next;
    if (thread && is_busy_in_engine(thread, context)) return while_busy(thread, &arrival);
    u64 pc = context->pc;
    bool translated = thread && (in_fragments(pc) || is_leaving(pc) || is_in_gate(pc));
    if (!thread && LOAD(running) && is_takeover(&arrival)) thread = adopt_this_thread();
    bool joins = thread && LOAD(running) && (is_takeover(&arrival) || thread->escaped);
    if (!translated && !joins) {
        if (is_takeover(&arrival)) return;
        if (hit_protected_code(thread, &arrival)) return allow_write(&arrival);
        deliver_natively(&arrival);
    }
    run_in_engine(thread, &arrival, handle);
}
