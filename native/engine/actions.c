#include "actions.h"

#include <asm/errno.h>

#include "faults.h"

Action process_actions[LAST_SIGNAL + 1];
static bool taken_over;
static u64 engine_handler;

/* Faults are wanted whatever the program does with them, because the engine's reads can fault. */
static bool is_intercepted(int signal, const Action *action) {
    return action->handler > HANDLER_IGNORE || signal == SIGNAL_TAKEOVER ||
           SIGNAL_BIT(signal) & FAULT_SIGNALS;
}

long action_set(Action *table, int signal, Action action) {
    Action given = action;
    if (taken_over && is_intercepted(signal, &action)) {
        u64 flags = action.handler > HANDLER_IGNORE ? action.flags : ACTION_RESTART;
        flags = (flags & ~(u64)(ACTION_RESETHAND | ACTION_RESTORER)) | ACTION_SIGINFO | OWN_RESTORER;
        given = (Action){engine_handler, flags, (u64)return_from_signal, ~0ul};
    }
    action.mask &= ~(SIGNAL_BIT(SIGNAL_KILL) | SIGNAL_BIT(SIGNAL_STOP));
    long result = SYS(rt_sigaction, signal, &given, NULL, 8);
    if (!result) table[signal] = action;
    return result;
}

void actions_take_over(u64 handler) {
    taken_over = true, engine_handler = handler;
    for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
        Action action;
        if (SYS(rt_sigaction, signal, NULL, &action, 8) || action.handler == handler) continue;
        process_actions[signal] = action;
        if (is_intercepted(signal, &action)) action_set(process_actions, signal, action);
    }
}

/* A takeover signal may still be on its way, so that one handler stays. The others now run natively, even
 * on a thread that has yet to leave the engine or sleeps in its gate. The next takeover must wait
 * for such a handler to return, or it would overwrite the state that the thread returns to. */
void actions_give_back(void) {
    taken_over = false;
    for (int signal = 1; signal <= LAST_SIGNAL; signal++) {
        Action action = process_actions[signal];
        if (signal == SIGNAL_TAKEOVER || !is_intercepted(signal, &action)) continue;
        if (action.handler > HANDLER_IGNORE && thread_count > 1)
            action.mask |= SIGNAL_BIT(SIGNAL_TAKEOVER);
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
    int signal = syscall_argument(thread, 0);
    Action *wanted = (Action *)syscall_argument(thread, 1), action;
    Action *previous = (Action *)syscall_argument(thread, 2);
    if (syscall_argument(thread, 3) != 8 || signal < 1 || signal > LAST_SIGNAL) return -EINVAL;
    if (wanted && !copy_guarded(thread, &action, wanted, sizeof action)) return -EFAULT;
    lock();
    Action old = thread->actions[signal], now;
    /* A JVM sets actions behind the engine's back. */
    if (serves_jvm && !SYS(rt_sigaction, signal, NULL, &now, 8) && now.handler != engine_handler) old = now;
    long result = wanted ? action_set(thread->actions, signal, action) : 0;
    unlock();
    if (!result && previous && !copy_guarded(thread, previous, &old, sizeof old)) return -EFAULT;
    return result;
}
