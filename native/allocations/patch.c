/* Points the import tables of loaded libraries at the hooks. Unlike LD_PRELOAD, this works in a
 * process that is already running, and does not pass to its children. */
#include "allocations.h"

#include <dlfcn.h>
#include <string.h>

enum { MOST_LIBRARIES = 4096, MOST_OWNERS = 16 };

static struct library libraries[MOST_LIBRARIES];
static size_t library_count;

/* The libraries whose allocations are not just "native". */
static struct owner {
    struct span span;
    enum kind kind;
} owners[MOST_OWNERS];
static size_t owner_count;

static const char *const array_libraries[] = {"_multiarray_umath", "libc10.so", "libjax_common",
                                              "xla_extension", NULL};

enum kind kind_of_caller(void *return_address) {
    for (size_t index = 0; index < owner_count; index++)
        if (within(owners[index].span, (uintptr_t)return_address))
            return owners[index].kind;
    return NATIVE;
}

static void *open_loaded(const char *name) {
    return dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD);
}

/* The first definition in load order. Plain dlsym will not do: in a fixed-address executable it
 * gives a stub that jumps through a slot which is about to be patched. */
static void *definition_of(const char *name) {
    struct link_map *map, *owner;
    const Elf64_Sym *symbol;
    Dl_info info;
    for (dlinfo(open_loaded(""), RTLD_DI_LINKMAP, &map); map; map = map->l_next) {
        void *handle = open_loaded(map->l_name);
        void *found = handle ? dlsym(handle, name) : NULL;
        if (handle)
            dlclose(handle);
        if (found && dladdr1(found, &info, (void **)&owner, RTLD_DL_LINKMAP) && owner == map &&
            dladdr1(found, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
            symbol->st_shndx != SHN_UNDEF)
            return found;
    }
    return NULL;
}

void find_originals(const struct hook *hooks) {
    for (; hooks->name; hooks++)
        *hooks->original = definition_of(hooks->name);
}

static void note_owner(const struct library *library) {
    enum kind kind = NATIVE;
    if (within(library->whole, (uintptr_t)dlsym(RTLD_DEFAULT, "PyMem_RawMalloc")))
        kind = PYTHON;
    for (const char *const *part = array_libraries; *part; part++)
        if (strstr(library->name, *part))
            kind = ARRAY;
    if (kind != NATIVE && owner_count < MOST_OWNERS) {
        owners[owner_count] = (struct owner){library->whole, kind};
        __atomic_store_n(&owner_count, owner_count + 1, __ATOMIC_RELEASE);
    }
}

static int list_if_new(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    struct library found = describe_library(info);
    for (size_t index = 0; index < library_count; index++)
        if (libraries[index].dynamic == found.dynamic && libraries[index].name == found.name)
            return 0;
    bool own = within(found.whole, (uintptr_t)libraries);
    if (found.dynamic && !own && library_count < MOST_LIBRARIES)
        libraries[library_count++] = found;
    return 0;
}

static int read_load_count(struct dl_phdr_info *info, size_t size, void *count) {
    (void)size;
    *(unsigned long long *)count = info->dlpi_adds;
    return 1;
}

void patch_new_libraries(const struct hook *hooks) {
    static unsigned long long seen;
    unsigned long long loads;
    dl_iterate_phdr(read_load_count, &loads);
    if (loads == seen)
        return;
    seen = loads;
    size_t first = library_count;
    dl_iterate_phdr(list_if_new, NULL);
    for (struct library *library = libraries + first; library < libraries + library_count;
         library++) {
        /* This waits for a thread that is still loading it, and keeps it loaded meanwhile. */
        void *handle = open_loaded(library->name);
        if (!handle)
            continue;
        note_owner(library);
        patch_imports(library, hooks);
        dlclose(handle);
    }
}
