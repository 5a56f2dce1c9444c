/* Checks what a careless tracer would break: signals all arrive, and waits are not cut short. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static volatile long received;
static void count(int number) { received += number == SIGUSR1; }
static void *brief(void *nothing) {
    for (volatile int i = 0; i < 20000; i++) {}
    return nothing;
}

int main(void) {
    long sent = 0, interrupted = 0;
    int poller = epoll_create1(0);
    struct epoll_event event;
    pthread_t thread;
    signal(SIGUSR1, count);
    while (clock() < 0.6 * CLOCKS_PER_SEC) {
        for (int i = 0; i < 200; i++, sent++) raise(SIGUSR1);
        for (int i = 0; i < 10; i++) brief(NULL); /* so that some samples fall outside the kernel */
        pthread_create(&thread, NULL, brief, NULL);
        pthread_join(thread, NULL);
#ifdef __x86_64__
        interrupted += epoll_wait(poller, &event, 1, sent % 2000 == 0) < 0;
#endif
    }
    for (int i = 0; i < 6000; i++) brief(NULL); /* on a busy machine, the threads take the samples above */
    printf("lost %ld, interrupted %ld\n", sent - received, interrupted);
    return 7;
}
