#include "torch.h"

#include "nodes.h"
#include "python.h"
#include "symbols.h"
#include "workers.h"

extern __attribute__((weak, visibility("default"))) int PyRun_SimpleStringFlags(const char *, void *);

enum { INITIALISE, SET_EDGE, REBASE, EVALUATE };
static Wanted functions[] = {
    [INITIALISE] = {"PyInit__C", 0},
    [SET_EDGE] = {"_ZN5torch8autograd4impl17set_gradient_edgeERKN2at6TensorENS0_4EdgeE", 0},
    [REBASE] = {"_ZN5torch8autograd4impl14rebase_historyERKN2at6TensorENS0_4EdgeE", 0},
    [EVALUATE] = {"_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeE", 0},
    {NULL, 0},
};

void find_torch(const Mapping *library, const char *path) {
    bool hooked = *settings.torch_hook && PyRun_SimpleStringFlags;
    if (contains(path, "/libtorch_cpu.so") || (hooked && contains(path, "/torch/_C.cpython")))
        find_functions(library, path, functions);
}

bool is_torch_function(u64 pc) { return is_wanted(functions, pc); }

/* This runs as the program's own code does: translated, on its stack, and with the GIL. */
static void *initialise_with_hook(void) {
    PyRun_SimpleStringFlags(settings.torch_hook, NULL);
    return ((void *(*)(void))functions[INITIALISE].address)();
}

/* By the address of autograd's node: its origin, under a mark. A later node at that address may
 * have been made unseen, but is then of another class, or from another start of the engine. */
static Map origins;
enum { CONTEXT_BITS = 64 - BLOCK_BITS };

static u64 mark_of(u64 node) { return mix(read_own_word(node) + session) >> CONTEXT_BITS << CONTEXT_BITS; }

static void note_origin(Thread *thread, u64 node) {
    u64 context = context_of(thread), mark = mark_of(node);
    lock();
    u64 *origin = map_slot(&origins, node);
    if (origin) *origin = mark | (context < FIRST_CONTEXT ? CONTEXT_NONE : outline_of(context));
    unlock();
}

static void enter_backward(Thread *thread, u64 node) {
    u64 mark = mark_of(node);
    lock();
    u64 origin = map_value(&origins, node) ^ mark;
    unlock();
    context_of(thread);
    if (!has_frames(thread)) return; /* a device's thread */
    thread->backward_call = read_own_word(thread->frame + python->frame_instruction);
    thread->origin = origin >> CONTEXT_BITS ? CONTEXT_NONE : origin;
    forget_frames(thread);
}

u64 visit_torch(Thread *thread, u64 pc) {
    static bool initialised;
    if (pc == functions[INITIALISE].address) return initialised ? 0 : (initialised = true, (u64)initialise_with_hook);
    /* An edge is passed by its address, and starts with the pointer to its node. */
    bool evaluates = pc == functions[EVALUATE].address;
    u64 *registers = thread->registers;
    u64 node = evaluates ? registers[THIRD_ARGUMENT] : read_own_word(registers[SECOND_ARGUMENT]);
    if (node) (evaluates ? enter_backward : note_origin)(thread, node);
    return 0;
}
