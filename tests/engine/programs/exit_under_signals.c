/* A signal for the process is not lost with a thread that ends just as it arrives. */
#include "common.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>

static sigset_t queued;
static volatile long received, started, ended;

static void on_signal(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
    one_flop(), received++;
}

/* It ends by the bare system call, since newer C libraries block all signals first. */
static void *end_soon(void *delay) {
    pthread_sigmask(SIG_UNBLOCK, &queued, NULL);
    started++;
    for (volatile long left = (long)delay; left; left--) {}
    syscall(SYS_exit, 0);
    return NULL;
}

int main(void) {
    sigemptyset(&queued), sigaddset(&queued, SIGRTMIN);
    handle(SIGRTMIN, on_signal, 0);
    sigprocmask(SIG_BLOCK, &queued, NULL);
    for (; ended < 1000 / SLOWNESS; ended++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, end_soon, (void *)(ended * 10)));
        while (started == ended) sched_yield();
        CHECK(!sigqueue(getpid(), SIGRTMIN, (union sigval){0}) && !pthread_join(thread, NULL));
    }
    sigprocmask(SIG_UNBLOCK, &queued, NULL);
    CHECK(received == ended);
    return executed(received);
}
