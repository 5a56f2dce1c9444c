/* A program that blocks or ignores SIGSEGV keeps seeing it so, although the engine needs it. */
#include "common.h"

#include <errno.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static sigset_t faults;
static long made;

/* The engine reads a system call's argument itself, and then the frames for the count. */
static void make_the_engine_fault(void) {
    CHECK(syscall(SYS_rt_sigaction, SIGUSR2, 8, NULL, 8) == -1 && errno == EFAULT);
    one_flop(), __sync_fetch_and_add(&made, 1);
}

static void *check_blocked(void *unused) {
    sigset_t now;
    make_the_engine_fault();
    CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &now));
    CHECK(sigismember(&now, SIGSEGV) && sigismember(&now, SIGBUS));
    make_the_engine_fault();
    return unused;
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    CHECK(sigismember(&((ucontext_t *)context)->uc_sigmask, SIGSEGV));
    check_blocked(NULL);
}

static void never_called(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context;
    _exit(2);
}

static void *wait_for_fault_signal(void *unused) {
    int signal;
    CHECK(!sigwait(&faults, &signal) && signal == SIGBUS);
    return unused;
}

static int status_of(void (*child)(void), int child_flops) {
    int status;
    if (!fork()) child(), _exit(0);
    CHECK(wait(&status) > 0);
    made += child_flops;
    return status;
}

static void fault(void) { make_the_engine_fault(), *(volatile int *)sigaddset = 0; }

static void execute_self(void) {
    CHECK(execl("/no/such/program", "", NULL) == -1);
    make_the_engine_fault();
    execl("/proc/self/exe", "", "inherited", NULL);
}

static void execute_with_one_waiting(void) {
    raise(SIGBUS);
    execl("/proc/self/exe", "", "waiting", "signal", NULL);
}

static void check_sleep_goes_on(void) {
    pid_t parent = getpid();
    if (!fork()) usleep(20000), _exit(kill(parent, SIGSEGV));
    CHECK(!usleep(100000) && wait(NULL) > 0);
}

int main(int count, char **words) {
    (void)words;
    pthread_t thread;
    sigset_t pending;
    if (count == 2) return check_blocked(NULL), signal(SIGSEGV, SIG_DFL) != SIG_IGN;
    if (count == 3) return sigpending(&pending) || !sigismember(&pending, SIGBUS);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigemptyset(&faults), sigaddset(&faults, SIGSEGV), sigaddset(&faults, SIGBUS);
    handle(SIGUSR1, on_signal, 0), handle(SIGSEGV, never_called, 0);
    sigprocmask(SIG_BLOCK, &faults, NULL);

    check_blocked(NULL);
    CHECK(!kill(getpid(), SIGUSR1));
    check_blocked(NULL);
    CHECK(!pthread_create(&thread, NULL, check_blocked, NULL) && !pthread_join(thread, NULL));
    CHECK(WTERMSIG(status_of(fault, 1)) == SIGSEGV);

    /* One that is sent waits, for whichever thread asks. */
    make_the_engine_fault();
    CHECK(!kill(getpid(), SIGBUS) && !sigpending(&pending) && sigismember(&pending, SIGBUS));
    CHECK(!pthread_create(&thread, NULL, wait_for_fault_signal, NULL) && !pthread_join(thread, NULL));

    signal(SIGSEGV, SIG_IGN);
    CHECK(status_of(execute_self, 3) == 0);
    CHECK(status_of(execute_with_one_waiting, 0) == 0);
    sigprocmask(SIG_UNBLOCK, &faults, NULL);
    make_the_engine_fault();
    CHECK(!raise(SIGSEGV));
    check_sleep_goes_on();
    CHECK(WTERMSIG(status_of(fault, 1)) == SIGSEGV);
    return executed(made);
}
