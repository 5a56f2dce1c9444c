/* Hot code in writable pages is changed in every way: by stores, with the fault blocked, by another
 * thread, by system calls and in a child. The engine may have write-protected it meanwhile. */
#include "common.h"

#include "generated_code.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>

enum { ADDITIONS = 100, HEATING = 20000 };

static char *code, *result_at;
static long calls;
static int channel[2];

/* Runs it for long enough to become hot. */
static void expect(int result) {
    for (int done = 0; done < HEATING; done++, calls++) CHECK(call(code) == result);
}

static void *store(void *result) { return memcpy(result_at, &(int){encoded((long)result)}, 4); }

static void send_result(int result) { CHECK(write(channel[1], &(int){encoded(result)}, 4) == 4); }

static void *receive(void *unused) {
    CHECK(read(channel[0], result_at, 4) == 4);
    return unused;
}

static void store_in_handler(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info, (void)context, store((void *)7);
}

int main(void) {
    sigset_t all, before, now;
    pthread_t thread;
    int status;
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    result_at = write_function(code, ADDITIONS, 0);
    CHECK(!pipe(channel));
    expect(0);
    store((void *)1), expect(1);

    sigfillset(&all), sigprocmask(SIG_BLOCK, &all, &before), expect(1);
    store((void *)2), expect(2);
    pthread_create(&thread, NULL, store, (void *)3), pthread_join(thread, NULL), expect(3);
    sigprocmask(SIG_SETMASK, &before, &now);
    CHECK(sigismember(&now, SIGSEGV));

    send_result(4), receive(NULL), expect(4);
    send_result(5);
    CHECK(readv(channel[0], &(struct iovec){result_at, 4}, 1) == 4);
    expect(5);
    pthread_create(&thread, NULL, receive, NULL), expect(5); /* it waits while the code is hot */
    send_result(6), pthread_join(thread, NULL), expect(6);

    struct sigaction action = {.sa_sigaction = store_in_handler, .sa_mask = all};
    sigaction(SIGUSR1, &action, NULL), raise(SIGUSR1), expect(7);

    if (!fork()) store((void *)8), expect(8), _exit(0);
    CHECK(wait(&status) > 0 && !status);
    calls += HEATING;

    /* The program's own protection must still stop it. */
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    if (!fork()) prctl(PR_SET_DUMPABLE, 0), store(NULL), _exit(0);
    CHECK(wait(&status) > 0 && WTERMSIG(status) == SIGSEGV);
    return executed(calls * ADDITIONS);
}
