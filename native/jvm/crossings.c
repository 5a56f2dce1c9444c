/* Follows each thread into native libraries and back into the JVM, to any depth. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "agent.h"

/* Each level takes over 500 bytes of the thread's stack. Beyond these, a library runs uncounted. */
#define MOST_CALLBACKS (1 << 16)

typedef struct {
    JniCall call;
    uint64_t *entered_at; /* the stack pointer with which the JVM called the library */
    uint32_t depth;
    JavaFrame frames[DEEPEST_JAVA_STACK];
    struct Callback {
        uint64_t return_address, context, *entered_at;
    } callbacks[MOST_CALLBACKS];
} Crossings;

static struct {
    void *function;
    bool has_java_stack;
} methods[MOST_METHODS];

static pthread_key_t thread_end;
/* A crossing can happen in a signal's handler, where the C library must not allocate. */
static __thread Crossings *own __attribute__((tls_model("initial-exec")));

static Crossings *own_crossings(void) {
    if (own) return own;
    int error = errno;
    void *made = mmap(NULL, sizeof *own, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (made != MAP_FAILED) pthread_setspecific(thread_end, own = made);
    else log_missed_method();
    errno = error;
    return own;
}

static void on_thread_end(void *crossings) {
    engine_request(REQUEST_JAVA_THREAD_END, &own->call);
    own = NULL;
    munmap(crossings, sizeof *own);
}

bool prepare_crossings(void) { return !pthread_key_create(&thread_end, on_thread_end); }

void *entrance_for(void *function, bool has_java_stack) {
    static uint64_t count;
    uint64_t number = __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
    if (number >= MOST_METHODS) return NULL;
    methods[number].function = function, methods[number].has_java_stack = has_java_stack;
    return entrances + number * ENTRANCE_SIZE;
}

Onward on_entrance(uint64_t number, uint64_t *stack, Environment *jni) {
    Crossings *self = own_crossings();
    uint64_t target = (uint64_t)methods[number].function;
    if (!self) return (Onward){target, NULL};
    int error = errno;
    self->call.context = methods[number].has_java_stack ? java_context(jni, self->frames) : NO_JAVA_FRAMES;
    self->entered_at = stack;
    errno = error;
    return (Onward){target, &self->call};
}

/* After a return or a tail call, the library has nothing left to do. */
Onward on_leave(uint64_t target, uint64_t *stack, void *unused, uint64_t *return_address) {
    (void)unused;
    Crossings *self = own_crossings();
    if (!self || stack == self->entered_at || stack - 1 == self->entered_at) return (Onward){target, NULL};
    if (self->depth == MOST_CALLBACKS) return log_missed_method(), (Onward){target, NULL};
    /* The place is taken first, since a signal's handler may need the next. */
    struct Callback *callback = &self->callbacks[self->depth++];
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    *callback = (struct Callback){*return_address, self->call.context, self->entered_at};
    *return_address = (uint64_t)come_back;
    return (Onward){target, NULL};
}

Onward on_come_back(void) {
    struct Callback callback = own->callbacks[own->depth - 1];
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    own->depth--, own->call.context = callback.context, own->entered_at = callback.entered_at;
    return (Onward){callback.return_address, &own->call};
}
