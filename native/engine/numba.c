#include "numba.h"

#include "state.h"
#include "symbols.h"

extern __attribute__((weak, visibility("default"))) int PyRun_SimpleStringFlags(const char *, void *);

u64 numba_initialiser;

static void note(Elf elf, const Elf64_Sym *symbol, const char *name, const void *library) {
    if (starts_with(name, "PyInit__internal")) numba_initialiser = symbol_address(elf, symbol, library);
}

void find_numba(const Mapping *library, const char *path) {
    if (*settings.numba_hook && PyRun_SimpleStringFlags && contains(path, "/numba/np/ufunc/_internal."))
        each_symbol_of(library, path, STT_FUNC, note);
}

/* This runs as the program's own code does: translated, on its stack, and with the GIL. */
static void *initialise_with_hook(void) {
    PyRun_SimpleStringFlags(settings.numba_hook, NULL);
    return ((void *(*)(void))numba_initialiser)();
}

u64 numba_detour(void) {
    static bool taken;
    return taken ? 0 : (taken = true, (u64)initialise_with_hook);
}
