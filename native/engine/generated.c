#include "generated.h"

#include <linux/uio.h>

#include "files.h"
#include "symbols.h"

#define LIST_NAME "__jit_debug_descriptor"
#define LIST_HEAD_OFFSET 16
#define LARGEST_OBJECT (64 * MEGABYTE)

typedef struct {
    u64 next, previous, start, size;
} Object;

static u64 list_heads[8];
static u32 list_count;
static u64 numba_list; /* the one among them that is llvmlite's */

static void note_list(Elf elf, const Elf64_Sym *symbol, const char *name, const void *library) {
    if (symbol->st_size != LIST_HEAD_OFFSET + 8 || !starts_with(name, LIST_NAME)) return;
    u64 head = symbol_address(elf, symbol, library) + LIST_HEAD_OFFSET;
    for (u32 list = 0; list < list_count; list++)
        if (list_heads[list] == head) return;
    if (list_count < LENGTH(list_heads)) list_heads[list_count++] = head;
}

#define REGISTRAR "_ZN4dnnl4impl3cpu9jit_utils17register_jit_codeEPKvmPKc"
static u64 registrars[8]; /* PyTorch, JAX and others each have a copy of oneDNN */
static u32 registrar_count;

bool is_kernel_registrar(u64 pc) {
    for (u32 each = 0; each < registrar_count; each++)
        if (registrars[each] == pc) return true;
    return false;
}

static void note_registrar(Elf elf, const Elf64_Sym *symbol, const char *name, const void *library) {
    if (!starts_with(name, REGISTRAR) || contains(name, ".cold")) return;
    u64 pc = symbol_address(elf, symbol, library);
    if (!is_kernel_registrar(pc) && registrar_count < LENGTH(registrars)) registrars[registrar_count++] = pc;
}

void record_kernel(const Thread *thread) {
    const char *name = (const char *)thread->registers[THIRD_ARGUMENT];
    char text[160], *end = append_text(text, "dnnl::");
    while (name && *name && end < text + sizeof text) *end++ = *name++;
    lock();
    SymbolRecord entry = {first_argument(thread), thread->registers[SECOND_ARGUMENT], record_text(text, end - text)};
    record(SYMBOLS, &entry, sizeof entry);
    unlock();
}

/* llvmlite and JAX do not export the list, so the file has to be read. */
void find_object_list(const Mapping *library, const char *path) {
    if (contains_any(path, "/libdnnl\0/libtorch_cpu\0/libtensorflow\0/libjax_common\0/xla_extension\0"))
        each_symbol_of(library, path, STT_FUNC, note_registrar);
    u32 known = list_count;
    if (contains_any(path, "/libllvmlite\0/libLLVM\0/libjax_common\0/xla_extension\0"))
        each_symbol_of(library, path, STT_OBJECT, note_list);
    if (list_count > known && contains(path, "/libllvmlite")) numba_list = list_heads[known];
}

/* Another thread may be freeing the object, and this read fails instead of faulting. */
static bool fetch(void *to, u64 from, u64 size) {
    struct iovec here = {to, size}, there = {(void *)from, size};
    return SYS(process_vm_readv, header->pid, &here, 1, &there, 1, 0) == (long)size;
}

static void note_function(Elf elf, const Elf64_Sym *symbol, const char *name, const void *unused) {
    (void)unused;
    const Elf64_Shdr *home = elf_section(elf, symbol->st_shndx);
    if (!home) return;
    SymbolRecord entry = {home->sh_addr + symbol->st_value, symbol->st_size,
                          record_text(name, text_length(name))};
    record(SYMBOLS, &entry, sizeof entry);
}

static void record_object(const Object *object, bool whole) {
    u8 *copy = object->size <= LARGEST_OBJECT ? reserve(object->size) : NULL;
    if (!copy) return;
    if (fetch(copy, object->start, object->size)) {
        each_symbol((Elf){copy, object->size}, STT_FUNC, note_function, NULL);
        if (whole) files_keep_object(copy, object->size);
    }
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
            record_object(&object, list_heads[list] == numba_list);
        }
    }
}
