/* A thread that notes which stack the watched threads are in. It needs no GIL and sends no signal,
 * so it neither favours the lines that release the GIL nor interrupts a system call. */
#include "allocations.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { MOST_THREADS = 4, FIRST_PAUSE_NS = 1000000, LONGEST_PAUSE_NS = 10000000 };
enum { MOMENT_NS = 30000 };

static struct followed {
    void *state;
    pthread_t thread;
    clockid_t clock; /* of its CPU time */
} followed[MOST_THREADS];

static pthread_t sampler;
static pid_t sampling_process; /* 0 while stopped; a forked child has no sampler */
static sem_t stop_request;
size_t last_sampled_site;

/* The frames change, and may be unmapped, as they are read. The kernel makes that safe. */
static bool read_other(void *to, uintptr_t from, size_t size) {
    struct iovec local = {to, size}, remote = {(void *)from, size};
    return process_vm_readv(sampling_process, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

/* 0 once the thread has ended. */
static int64_t cpu_ns(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* The CPU time that a thread uses in the next moment tells whether this stack computes or waits.
 * The time since the last sample would not: most of that belongs to other stacks. */
static void sample(struct followed thread) {
    if (!thread.state || pthread_equal(thread.thread, ignored_thread))
        return;
    struct place places[SITE_DEPTH];
    read_stack(thread.state, read_other, places);
    int64_t before = cpu_ns(thread.clock);
    pthread_mutex_lock(&lock);
    size_t site = site_of(places);
    sites[site].counters[SAMPLES]++;
    if (site)
        last_sampled_site = site;
    pthread_mutex_unlock(&lock);
    nanosleep(&(struct timespec){.tv_nsec = MOMENT_NS}, NULL);
    int64_t used = cpu_ns(thread.clock) - before;
    if (used > 0)
        __atomic_fetch_add(&sites[site].counters[SAMPLED_CPU_NS],
                           used < MOMENT_NS ? used : MOMENT_NS, __ATOMIC_RELAXED);
}

static bool asked_to_stop_within(long nanoseconds) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += nanoseconds;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    return sem_timedwait(&stop_request, &until) == 0;
}

/* A long run needs fewer samples a second. The pauses vary so as not to beat with the loop. */
static void *keep_sampling(void *unused) {
    long pause = FIRST_PAUSE_NS;
    for (uintptr_t count = 0; !asked_to_stop_within(pause + scatter(count, 20)); count++) {
        for (int index = 0; index < MOST_THREADS; index++)
            sample(followed[index]);
        if (pause < LONGEST_PAUSE_NS)
            pause += pause / 160;
    }
    return unused;
}

/* Samples the calling thread from now on. Says whether the sampler's thread runs. */
EXPORT bool sample_this_thread(void) {
    static size_t next;
    struct followed me = {this_thread_state(), pthread_self(), 0};
    pthread_getcpuclockid(me.thread, &me.clock);
    bool known = false;
    for (int index = 0; index < MOST_THREADS; index++)
        known |= followed[index].state == me.state;
    if (!known)
        followed[next++ % MOST_THREADS] = me;
    if (sampling_process != getpid()) {
        /* The program's signals must go to its own threads. */
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        sem_init(&stop_request, 0, 0);
        sampling_process = getpid();
        if (pthread_create(&sampler, NULL, keep_sampling, NULL))
            sampling_process = 0;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    return sampling_process != 0;
}

EXPORT void stop_sampling(void) {
    if (sampling_process == getpid()) {
        sem_post(&stop_request);
        pthread_join(sampler, NULL);
    }
    sampling_process = 0;
    for (int index = 0; index < MOST_THREADS; index++)
        followed[index].state = NULL;
}
