#include "symbols.h"

#include <linux/fcntl.h>
#include <linux/mman.h>

static const void *part(Elf elf, u64 offset, u64 size) {
    return offset <= elf.size && size <= elf.size - offset ? elf.bytes + offset : NULL;
}

const Elf64_Shdr *elf_section(Elf elf, u64 number) {
    const Elf64_Ehdr *head = part(elf, 0, sizeof *head);
    if (!head || !starts_with((char *)head->e_ident, ELFMAG) || number >= head->e_shnum) return NULL;
    return part(elf, head->e_shoff + number * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr));
}

void each_symbol(Elf elf, int type, Visitor *visit, const void *argument) {
    const Elf64_Shdr *table;
    for (u64 number = 0; (table = elf_section(elf, number)); number++) {
        if (table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) continue;
        const Elf64_Shdr *texts = elf_section(elf, table->sh_link);
        const char *names = texts ? part(elf, texts->sh_offset, texts->sh_size) : NULL;
        const Elf64_Sym *symbols = part(elf, table->sh_offset, table->sh_size);
        if (!names || !symbols || !texts->sh_size || names[texts->sh_size - 1]) continue;
        for (const Elf64_Sym *s = symbols; s < symbols + table->sh_size / sizeof *s; s++)
            if (ELF64_ST_TYPE(s->st_info) == type && s->st_size && s->st_name < texts->sh_size)
                visit(elf, s, names + s->st_name, argument);
    }
}

void each_symbol_of(const Mapping *library, const char *path, int type, Visitor *visit) {
    enum { FROM_END = 2 };
    long file = open_file(path, O_RDONLY);
    if (FAILED(file)) return;
    long size = SYS(lseek, file, 0, FROM_END);
    long start = SYS(mmap, 0, size, PROT_READ, MAP_PRIVATE, file, 0);
    SYS(close, file);
    if (FAILED(start)) return;
    each_symbol((Elf){(u8 *)start, size}, type, visit, library);
    SYS(munmap, start, size);
}

u64 symbol_address(Elf elf, const Elf64_Sym *symbol, const Mapping *library) {
    const Elf64_Shdr *code;
    for (u64 number = 0; (code = elf_section(elf, number)); number++)
        if (code->sh_flags & SHF_EXECINSTR)
            return library->start - library->file_offset + code->sh_offset - code->sh_addr +
                   symbol->st_value;
    return 0;
}

static Wanted *wanted;

static void note_if_wanted(Elf elf, const Elf64_Sym *symbol, const char *name, const void *library) {
    for (Wanted *each = wanted; each->name; each++)
        if (starts_with(name, each->name) && !contains(name, ".")) /* such as a cold part */
            each->address = symbol_address(elf, symbol, library);
}

void find_functions(const Mapping *library, const char *path, Wanted *functions) {
    wanted = functions;
    each_symbol_of(library, path, STT_FUNC, note_if_wanted);
}

bool is_wanted(const Wanted *functions, u64 pc) {
    while (functions->name && functions->address != pc) functions++;
    return functions->name;
}
