/* Does 3,000 FLOPs in two threads and a child, and prints what it can see of how it was started.
 * With the argument "again", a thread then executes the program once more. */
#include "../../engine/programs/common.h"

#include <pthread.h>
#include <sys/auxv.h>

__attribute__((noinline)) void *add(void *unused) {
    for (int step = 0; step < 1000; step++) one_flop();
    return unused;
}

static void *run_again(void *name) { return execl("/proc/self/exe", name, NULL), NULL; }

int main(int count, char **arguments) {
    pthread_t thread;
    char path[4096] = "";
    int preloads = 0;
    pthread_create(&thread, NULL, add, NULL), pthread_join(thread, NULL);
    if (!fork()) add(NULL), _exit(0);
    wait(NULL), add(NULL);
    for (char **each = environ; *each; each++) preloads += !strncmp(*each, "LD_PRELOAD=", 11);
    if (readlink("/proc/self/exe", path, sizeof path - 1) < 0) return 1;
    printf("%s %s %lu %d\n", path, (char *)getauxval(AT_EXECFN), getauxval(AT_PAGESZ), preloads);
    fflush(stdout);
    if (count < 2 || strcmp(arguments[1], "again")) return 0;
    pthread_create(&thread, NULL, run_again, arguments[0]), pthread_join(thread, NULL);
    return 1;
}
