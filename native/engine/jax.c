#include "jax.h"

#include "symbols.h"
#include "workers.h"

enum { QUEUE }; /* the others wait */
static const char *const names[] = {
    [QUEUE] = "_ZN3xla4ifrt20PjRtLoadedExecutable7ExecuteE",
    "_ZN3jax17AwaitBuffersReadyE",
    "_ZN3jax25BlockUntilReadyWithCancelE",
    "_ZN3jax12_GLOBAL__N_120PyArray_bf_getbufferE",
};
static u64 functions[LENGTH(names)];
static Pool *pool;

static void note(Elf elf, const Elf64_Sym *symbol, const char *name, const void *library) {
    for (size_t each = 0; each < LENGTH(names); each++)
        if (starts_with(name, names[each]) && !contains(name, ".")) /* such as a cold part */
            functions[each] = symbol_address(elf, symbol, library);
}

void find_jax(const Mapping *library, const char *path) {
    if (!library->pool || !contains(path, "/libjax_common")) return;
    pool = library->pool;
    each_symbol_of(library, path, STT_FUNC, note);
}

bool is_jax_function(u64 pc) {
    for (size_t each = 0; each < LENGTH(functions); each++)
        if (functions[each] == pc) return true;
    return false;
}

void visit_jax(Thread *thread, u64 pc) {
    publish(thread, NULL);
    if (!has_frames(thread)) return;
    if (pc != functions[QUEUE]) pool->awaited = true;
    else if (pool->awaited || !pool->busy) begin_work(pool, thread);
}
