/* The native methods of lab/Calls.java. */
#define _GNU_SOURCE
#include <jni.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <ucontext.h>

#define METHOD(name, ...) Java_lab_Calls_##name(JNIEnv *jni, jclass class, ##__VA_ARGS__)

#ifdef __x86_64__
#define ONE_FLOP "addsd %%xmm7, %%xmm7" ::: "xmm7"
#define STORE "movl $0, (%0)"
#define PC gregs[REG_RIP]
#else
#define ONE_FLOP "fadd d7, d7, d7" ::: "v7"
#define STORE "str wzr, [%0]"
#define PC pc
#endif

static JavaVM *vm;
static jclass calls;

static void flops(long count) {
    while (count--) __asm__ volatile(ONE_FLOP);
}

/* A pool that starts as the library is loaded, as OpenBLAS's does. */
static sem_t asked, done;
static volatile int amount;

static void *serve(void *unused) {
    for (;; sem_post(&done)) sem_wait(&asked), flops(amount);
}

__attribute__((constructor)) static void start_pool(void) {
    pthread_t thread;
    sem_init(&asked, 0, 0), sem_init(&done, 0, 0);
    pthread_create(&thread, NULL, serve, NULL);
}

jint JNI_OnLoad(JavaVM *given, void *unused) { return vm = given, flops(9), JNI_VERSION_1_8; }

void METHOD(work, jint count) { flops(count); }

/* Gives the last argument if each is its own place. Some come on the stack. */
jdouble METHOD(weigh, jint a, jdouble b, jlong c, jfloat d, jint e, jint f, jint g, jint h, jdouble i,
               jdouble j, jdouble k, jdouble l, jdouble m, jdouble n, jdouble o, jint p) {
    double all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p};
    for (int at = 0; at < 16; at++)
        if (all[at] != at + 1) return -1;
    return p;
}

jdouble METHOD(around, jint depth) {
    flops(100);
    jmethodID callback = (*jni)->GetStaticMethodID(jni, class, "callback", "(I)D");
    jdouble result = (*jni)->CallStaticDoubleMethod(jni, class, callback, depth);
    return flops(100), result;
}

/* It ends in a jump to the JVM, not a call. */
void METHOD(fail) {
    jclass kind = (*jni)->FindClass(jni, "java/lang/IllegalStateException");
    flops(11);
    (*jni)->ThrowNew(jni, kind, "thrown in C");
}

void METHOD(inPool, jint count) {
    amount = count;
    __sync_fetch_and_add(&amount, 0); /* a hand-over that the engine sees, even if the worker is awake */
    sem_post(&asked), sem_wait(&done);
}

static void *attach(void *unused) {
    JNIEnv *jni;
    flops(250);
    (*vm)->AttachCurrentThread(vm, (void **)&jni, NULL);
    (*jni)->CallStaticVoidMethod(jni, calls, (*jni)->GetStaticMethodID(jni, calls, "attached", "()V"));
    (*vm)->DetachCurrentThread(vm);
    return flops(250), NULL;
}

void METHOD(fromOwnThread) {
    pthread_t thread;
    calls = (*jni)->NewGlobalRef(jni, class);
    pthread_create(&thread, NULL, attach, NULL), pthread_join(thread, NULL);
}

/* Runtimes such as Go's and WebAssembly's look at where a fault came from. */
extern char faulting[] __attribute__((visibility("hidden"))), after_fault[] __attribute__((visibility("hidden")));
static struct sigaction before;
static volatile jboolean recognised;

static void on_fault(int signal, siginfo_t *info, void *context) {
    char **pc = (char **)&((ucontext_t *)context)->uc_mcontext.PC;
    if (*pc == faulting) recognised = 1, *pc = after_fault;
    else before.sa_sigaction(signal, info, context);
}

jboolean METHOD(faultIsAtItsOwnAddress) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, &before);
    __asm__ volatile("faulting: " STORE "; after_fault:" ::"r"(0l) : "memory");
    return recognised;
}
