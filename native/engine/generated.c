#include "generated.h"

#include <elf.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <linux/uio.h>

#include "records.h"

#define LIST_NAME "__jit_debug_descriptor"
#define LIST_HEAD_OFFSET 16
#define LARGEST_OBJECT (64 * MEGABYTE)

typedef struct {
    u64 next, previous, start, size;
} Object;

static u64 list_heads[8];
static u32 list_count;

typedef struct {
    const u8 *bytes;
    u64 size;
} Elf;

static const void *part(Elf elf, u64 offset, u64 size) {
    return offset <= elf.size && size <= elf.size - offset ? elf.bytes + offset : NULL;
}

static const Elf64_Shdr *section(Elf elf, u64 number) {
    const Elf64_Ehdr *head = part(elf, 0, sizeof *head);
    if (!head || !starts_with((char *)head->e_ident, ELFMAG) || number >= head->e_shnum) return NULL;
    return part(elf, head->e_shoff + number * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr));
}

typedef void Visitor(Elf elf, const Elf64_Sym *symbol, const char *name, const void *argument);

static void each_symbol(Elf elf, int type, Visitor *visit, const void *argument) {
    const Elf64_Shdr *table;
    for (u64 number = 0; (table = section(elf, number)); number++) {
        if (table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) continue;
        const Elf64_Shdr *texts = section(elf, table->sh_link);
        const char *names = texts ? part(elf, texts->sh_offset, texts->sh_size) : NULL;
        const Elf64_Sym *symbols = part(elf, table->sh_offset, table->sh_size);
        if (!names || !symbols || !texts->sh_size || names[texts->sh_size - 1]) continue;
        for (const Elf64_Sym *s = symbols; s < symbols + table->sh_size / sizeof *s; s++)
            if (ELF64_ST_TYPE(s->st_info) == type && s->st_size && s->st_name < texts->sh_size)
                visit(elf, s, names + s->st_name, argument);
    }
}

static void note_list(Elf elf, const Elf64_Sym *symbol, const char *name, const void *argument) {
    const Mapping *code = argument;
    if (symbol->st_size != LIST_HEAD_OFFSET + 8 || !starts_with(name, LIST_NAME)) return;
    const Elf64_Shdr *each;
    for (u64 number = 0; (each = section(elf, number)); number++) {
        if (!(each->sh_flags & SHF_EXECINSTR) || list_count == LENGTH(list_heads)) continue;
        u64 load_bias = code->start - code->file_offset + each->sh_offset - each->sh_addr;
        u64 head = load_bias + symbol->st_value + LIST_HEAD_OFFSET;
        for (u32 list = 0; list < list_count; list++)
            if (list_heads[list] == head) return;
        list_heads[list_count++] = head;
        return;
    }
}

static bool has_llvm(const char *path) {
    static const char *const names[] = {"/libllvmlite", "/libLLVM", "/libjax_common", "/xla_extension"};
    for (size_t at = 0; at < LENGTH(names); at++)
        if (contains(path, names[at])) return true;
    return false;
}

/* llvmlite and JAX do not export the list, so the file has to be read. */
void find_object_list(const Mapping *library, const char *path) {
    enum { FROM_END = 2 };
    if (!has_llvm(path)) return;
    long file = SYS(open, path, O_RDONLY | O_CLOEXEC);
    if (FAILED(file)) return;
    long size = SYS(lseek, file, 0, FROM_END);
    long start = SYS(mmap, 0, size, PROT_READ, MAP_PRIVATE, file, 0);
    SYS(close, file);
    if (FAILED(start)) return;
    each_symbol((Elf){(u8 *)start, size}, STT_OBJECT, note_list, library);
    SYS(munmap, start, size);
}

/* Another thread may be freeing the object, and this read fails instead of faulting. */
static bool fetch(void *to, u64 from, u64 size) {
    struct iovec here = {to, size}, there = {(void *)from, size};
    return SYS(process_vm_readv, header->pid, &here, 1, &there, 1, 0) == (long)size;
}

static void note_function(Elf elf, const Elf64_Sym *symbol, const char *name, const void *unused) {
    (void)unused;
    const Elf64_Shdr *home = section(elf, symbol->st_shndx);
    if (!home) return;
    SymbolRecord entry = {home->sh_addr + symbol->st_value, symbol->st_size,
                          record_text(name, text_length(name))};
    record(SYMBOLS, &entry, sizeof entry);
}

static void record_object(const Object *object) {
    u8 *copy = object->size <= LARGEST_OBJECT ? reserve(object->size) : NULL;
    if (!copy) return;
    if (fetch(copy, object->start, object->size))
        each_symbol((Elf){copy, object->size}, STT_FUNC, note_function, NULL);
    SYS(munmap, copy, object->size);
}

/* The newest object stands first, so the walk ends at the first one that is known. */
void record_new_objects(void) {
    static Map seen;
    for (u32 list = 0; list < list_count; list++) {
        Object object;
        if (!fetch(&object.next, list_heads[list], sizeof object.next)) continue;
        for (u64 at; (at = object.next) && fetch(&object, at, sizeof object);) {
            u64 *known = map_slot(&seen, hash_bytes(at, &object.start, 2 * sizeof(u64)));
            if (!known || (*known)++) break;
            record_object(&object);
        }
    }
}
