#include "actions.h"

#include <asm/errno.h>

#include "control.h"
#include "faults.h"
#include "x86_64/signals.h"
#include "x86_64/switch.h"

Action process_actions[LAST_SIGNAL + 1];
static bool taken_over;

/* Faults are wanted whatever the program does with them, because the engine's reads can fault. */
static bool is_intercepted(int signal, const Action *action) {
    return action->handler > HANDLER_IGNORE || signal == SIGNAL_SUMMONS ||
           SIGNAL_BIT(signal) & FAULT_SIGNALS;
}

long action_set(Action *table, int signal, Action action) {
    Action given = action;
    if (taken_over && is_intercepted(signal, &action)) {
        u64 flags = action.handler > HANDLER_IGNORE ? action.flags : ACTION_RESTART;
        flags = (flags & ~(u64)ACTION_RESETHAND) | ACTION_SIGINFO | ACTION_RESTORER;
        given = (Action){(u64)on_signal, flags, (u64)return_from_signal, ~0ul};
    }
    action.mask &= ~(SIGNAL_BIT(SIGNAL_KILL) | SIGNAL_BIT(SIGNAL_STOP));
    long result = SYS(rt_sigaction, signal, &given, NULL, 8);
    if (!result) table[signal] = action;
    return result;
}

void actions_take_over(void) {
    taken_over = true;
    for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
        Action action;
        if (SYS(rt_sigaction, signal, NULL, &action, 8) || action.handler == (u64)on_signal)
            continue;
        process_actions[signal] = action;
        if (is_intercepted(signal, &action)) action_set(process_actions, signal, action);
    }
}

/* A summons may still be on its way, so that one handler stays. The others now run natively, even
 * on a thread that has yet to leave the engine or sleeps in its gate. The next summons must wait
 * for such a handler to return, or it would overwrite the state that the thread returns to. */
void actions_give_back(void) {
    taken_over = false;
    for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
        Action action = process_actions[signal];
        if (signal == SIGNAL_SUMMONS || !is_intercepted(signal, &action)) continue;
        if (action.handler > HANDLER_IGNORE && thread_count > 1)
            action.mask |= SIGNAL_BIT(SIGNAL_SUMMONS);
        action_set(process_actions, signal, action);
    }
}

void actions_clear(Action *table) {
    for (int signal = 1; signal <= LAST_SIGNAL; signal++)
        if (table[signal].handler != HANDLER_IGNORE) table[signal] = (Action){0};
}

void actions_for_exec(Action *table, bool executing) {
    for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
        if (!(SIGNAL_BIT(signal) & FAULT_SIGNALS) || table[signal].handler != HANDLER_IGNORE) continue;
        if (executing) SYS(rt_sigaction, signal, &table[signal], NULL, 8);
        else action_set(table, signal, table[signal]);
    }
}

long serve_sigaction(Thread *thread) {
    u64 *registers = thread->registers;
    int signal = registers[RDI];
    Action *wanted = (Action *)registers[RSI], *previous = (Action *)registers[RDX], action;
    if (registers[R10] != 8 || signal < 1 || signal > LAST_SIGNAL) return -EINVAL;
    if (wanted && !copy_guarded(thread, &action, wanted, sizeof action)) return -EFAULT;
    lock();
    Action old = thread->actions[signal];
    long result = wanted ? action_set(thread->actions, signal, action) : 0;
    unlock();
    if (!result && previous && !copy_guarded(thread, previous, &old, sizeof old)) return -EFAULT;
    return result;
}

u64 set_signal_mask(u64 mask) {
    u64 old;
    SYS(rt_sigprocmask, MASK_SET, &mask, &old, 8);
    return old;
}

u64 block_signals(u64 signals) {
    u64 old;
    SYS(rt_sigprocmask, MASK_BLOCK, &signals, &old, 8);
    return old;
}

void hold_signals(Thread *thread) {
    u64 mask = block_signals(HELD_SIGNALS);
    if (!LOAD(thread->held)) thread->mask = mask, thread->held = true;
}
