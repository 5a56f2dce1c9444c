/* Points the import tables of loaded libraries at the hooks. Unlike LD_PRELOAD, this works in a
 * process that is already running, and does not pass to its children. */
#include "allocations.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT };
#elif defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT };
#else
enum { CALL_SLOT = -1, ADDRESS_SLOT = -2 }; /* nothing is patched */
#endif

enum { MOST_LIBRARIES = 4096, MOST_OWNERS = 16 };

struct span {
    uintptr_t start, end;
};

static struct library {
    const char *name;
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    struct span whole, read_only;
} libraries[MOST_LIBRARIES];
static size_t library_count;

/* The libraries whose allocations are not just "native". */
static struct owner {
    struct span span;
    enum kind kind;
} owners[MOST_OWNERS];
static size_t owner_count;

static const char *const array_libraries[] = {"_multiarray_umath", "libc10.so", "libjax_common",
                                              "xla_extension", NULL};

static bool within(struct span span, uintptr_t address) {
    return span.start <= address && address < span.end;
}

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

static void write_slot(const struct library *library, void **slot, void *value) {
    uintptr_t page_size = sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)slot & -page_size);
    /* The loader protects only the whole pages of the read-only part. */
    struct span protected = {library->read_only.start & -page_size,
                             library->read_only.end & -page_size};
    bool locked = within(protected, (uintptr_t)slot);
    if (locked && mprotect(page, page_size, PROT_READ | PROT_WRITE))
        return;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (locked)
        mprotect(page, page_size, PROT_READ);
}

static uintptr_t dynamic_value(const struct library *library, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* glibc makes these entries absolute as it loads; musl does not. */
static const void *dynamic_table(const struct library *library, Elf64_Sxword tag) {
    uintptr_t value = dynamic_value(library, tag);
    return (void *)(value < library->base ? value + library->base : value);
}

static void patch_slots(const struct library *library, Elf64_Sxword table_tag,
                        Elf64_Sxword size_tag, size_t first, const struct hook *hooks) {
    const Elf64_Rela *relocations = dynamic_table(library, table_tag);
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    size_t count = dynamic_value(library, size_tag) / sizeof *relocations;
    for (size_t index = first; index < count; index++) {
        int type = ELF64_R_TYPE(relocations[index].r_info);
        if (type != CALL_SLOT && type != ADDRESS_SLOT)
            continue;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[index].r_info)];
        void **slot = (void **)(library->base + relocations[index].r_offset);
        /* A slot that is bound to some other allocator is left alone. */
        bool unbound = type == CALL_SLOT && within(library->whole, (uintptr_t)*slot) &&
                       symbol->st_shndx == SHN_UNDEF;
        for (const struct hook *hook = hooks; hook->replacement; hook++)
            if (*hook->original && (unbound || *slot == *hook->original) &&
                !strcmp(names + symbol->st_name, hook->name))
                write_slot(library, slot, hook->replacement);
    }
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
    struct library found = {.name = info->dlpi_name, .base = info->dlpi_addr, .whole = {-1, 0}};
    for (int index = 0; index < info->dlpi_phnum; index++) {
        const Elf64_Phdr *header = &info->dlpi_phdr[index];
        uintptr_t start = found.base + header->p_vaddr, end = start + header->p_memsz;
        if (header->p_type == PT_DYNAMIC)
            found.dynamic = (const Elf64_Dyn *)start;
        if (header->p_type == PT_GNU_RELRO)
            found.read_only = (struct span){start, end};
        if (header->p_type == PT_LOAD && start < found.whole.start)
            found.whole.start = start;
        if (header->p_type == PT_LOAD && end > found.whole.end)
            found.whole.end = end;
    }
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
        patch_slots(library, DT_JMPREL, DT_PLTRELSZ, 0, hooks);
        patch_slots(library, DT_RELA, DT_RELASZ, dynamic_value(library, DT_RELACOUNT), hooks);
        dlclose(handle);
    }
}
