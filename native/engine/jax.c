#include "jax.h"

#include "symbols.h"
#include "workers.h"

enum { QUEUE }; /* the others wait */
static Wanted functions[] = {
    [QUEUE] = {"_ZN3xla4ifrt20PjRtLoadedExecutable7ExecuteE", 0},
    {"_ZN3jax17AwaitBuffersReadyE", 0},
    {"_ZN3jax25BlockUntilReadyWithCancelE", 0},
    {"_ZN3jax12_GLOBAL__N_120PyArray_bf_getbufferE", 0},
    {NULL, 0},
};
static Pool *pool;

void find_jax(const Mapping *library, const char *path) {
    if (!library->pool || !contains(path, "/libjax_common")) return;
    pool = library->pool;
    find_functions(library, path, functions);
}

bool is_jax_function(u64 pc) { return is_wanted(functions, pc); }

void visit_jax(Thread *thread, u64 pc) {
    publish(thread, NULL);
    if (!has_frames(thread)) return;
    if (pc != functions[QUEUE].address) pool->awaited = true;
    else if (pool->awaited || !pool->busy) begin_work(pool, thread);
}
