/* Points the slots through which a loaded library calls other libraries at hooks. */
#pragma once
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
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

struct span {
    uintptr_t start, end;
};

struct library {
    const char *name;
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    struct span whole, read_only;
};

struct hook {
    const char *name;
    void *replacement;
    void **original;
};

static inline bool within(struct span span, uintptr_t address) {
    return span.start <= address && address < span.end;
}

static inline struct library describe_library(const struct dl_phdr_info *info) {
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
    return found;
}

static inline bool write_slot(const struct library *library, void **slot, void *value) {
    uintptr_t page_size = sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)slot & -page_size);
    /* The loader protects only the whole pages of the read-only part. */
    struct span protected = {library->read_only.start & -page_size,
                             library->read_only.end & -page_size};
    bool locked = within(protected, (uintptr_t)slot);
    if (locked && mprotect(page, page_size, PROT_READ | PROT_WRITE))
        return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (locked)
        mprotect(page, page_size, PROT_READ);
    return true;
}

static inline uintptr_t dynamic_value(const struct library *library, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* glibc makes these entries absolute as it loads; musl does not. */
static inline const void *dynamic_table(const struct library *library, Elf64_Sxword tag) {
    uintptr_t value = dynamic_value(library, tag);
    return (void *)(value < library->base ? value + library->base : value);
}

static inline int patch_slots(const struct library *library, Elf64_Sxword table_tag,
                              Elf64_Sxword size_tag, size_t first, const struct hook *hooks) {
    const Elf64_Rela *relocations = dynamic_table(library, table_tag);
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    size_t count = dynamic_value(library, size_tag) / sizeof *relocations;
    int patched = 0;
    for (size_t index = first; index < count; index++) {
        int type = ELF64_R_TYPE(relocations[index].r_info);
        if (type != CALL_SLOT && type != ADDRESS_SLOT)
            continue;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[index].r_info)];
        void **slot = (void **)(library->base + relocations[index].r_offset);
        /* A slot that is bound to some other definition is left alone. */
        bool unbound = type == CALL_SLOT && within(library->whole, (uintptr_t)*slot) &&
                       symbol->st_shndx == SHN_UNDEF;
        for (const struct hook *hook = hooks; hook->replacement; hook++)
            if (*hook->original && (unbound || *slot == *hook->original) &&
                !strcmp(names + symbol->st_name, hook->name))
                patched += write_slot(library, slot, hook->replacement);
    }
    return patched;
}

/* `hooks` ends with one that has no replacement. Gives the number of slots that were changed. */
static inline int patch_imports(const struct library *library, const struct hook *hooks) {
    size_t relative = dynamic_value(library, DT_RELACOUNT);
    return patch_slots(library, DT_JMPREL, DT_PLTRELSZ, 0, hooks) +
           patch_slots(library, DT_RELA, DT_RELASZ, relative, hooks);
}
