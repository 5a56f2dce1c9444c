/* A thread that notes which stack the watched threads are in. It needs no GIL and sends no signal,
 * so it neither favours the lines that release the GIL nor interrupts a system call. */
#include "allocations.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { MOST_THREADS = 4, FIRST_PAUSE_NS = 1000000, LONGEST_PAUSE_NS = 10000000 };
enum { LATE_NS = 200000, SECOND_NS = 1000000000 };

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
/* The piece of memory that was read last, since a frame's fields lie close together. */
static uint64_t window[32], window_start;

static uint64_t read_other(uint64_t address) {
    if (address - window_start >= sizeof window) {
        window_start = address & -sizeof window;
        struct iovec local = {window, sizeof window}, remote = {(void *)window_start, sizeof window};
        if (process_vm_readv(sampling_process, &local, 1, &remote, 1, 0) < 0)
            return window_start = UINT64_MAX / 2, 0;
    }
    return window[(address - window_start) / sizeof *window];
}

/* 0 for the clock of a thread that has ended. */
static int64_t now_ns(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* A sample shows where CPU time goes if the thread's CPU clock advances while its stack is read.
 * It must also be on time: a sampler that has waited for a CPU gets one when the program blocks. */
static void sample(struct followed thread, bool on_time) {
    if (!thread.state || pthread_equal(thread.thread, ignored_thread))
        return;
    struct place places[SITE_DEPTH];
    int64_t before = now_ns(thread.clock);
    window_start = UINT64_MAX / 2; /* no address is near this */
    read_stack(thread.state, read_other, places);
    bool running = on_time && now_ns(thread.clock) > before;
    pthread_mutex_lock(&lock);
    size_t site = site_of(places);
    sites[site].counters[SAMPLES]++;
    sites[site].counters[CPU_SAMPLES] += running;
    if (site)
        last_sampled_site = site;
    pthread_mutex_unlock(&lock);
}

/* A long run needs fewer samples a second. The pauses vary so as not to beat with the loop. */
static void *keep_sampling(void *unused) {
    long pause = FIRST_PAUSE_NS;
    for (uintptr_t count = 0;; count++) {
        int64_t due = now_ns(CLOCK_REALTIME) + pause + scatter(count, 20);
        if (!sem_timedwait(&stop_request, &(struct timespec){due / SECOND_NS, due % SECOND_NS}))
            return unused;
        bool on_time = now_ns(CLOCK_REALTIME) < due + LATE_NS;
        for (int index = 0; index < MOST_THREADS; index++)
            sample(followed[index], on_time);
        if (pause < LONGEST_PAUSE_NS)
            pause += pause / 160;
    }
}

/* On the caller's CPU the sampler would interrupt it, and never find it running. */
static void keep_off_this_cpu(void) {
    cpu_set_t others;
    int cpu = sched_getcpu();
    if (cpu < 0 || sched_getaffinity(0, sizeof others, &others) || CPU_COUNT(&others) < 2)
        return;
    CPU_CLR(cpu, &others);
    pthread_setaffinity_np(sampler, sizeof others, &others);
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
    if (sampling_process)
        keep_off_this_cpu();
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
