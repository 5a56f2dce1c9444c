/* Reads the symbols of ELF files, which may be damaged. */
#pragma once
#include <elf.h>

#include "mappings.h"

typedef struct {
    const u8 *bytes;
    u64 size;
} Elf;

typedef void Visitor(Elf elf, const Elf64_Sym *symbol, const char *name, const void *argument);

/* NULL if there is no such section. */
const Elf64_Shdr *elf_section(Elf elf, u64 number);
/* Visits the symbols of one type, such as STT_FUNC, that the file defines. */
void each_symbol(Elf elf, int type, Visitor *visit, const void *argument);
/* The same for a library that is loaded. The visitor's argument is the mapping of its code. */
void each_symbol_of(const Mapping *library, const char *path, int type, Visitor *visit);
u64 symbol_address(Elf elf, const Elf64_Sym *symbol, const Mapping *library);

/* A list of these ends with one that has no name. A name may be the start of a longer one. */
typedef struct {
    const char *name;
    u64 address;
} Wanted;
/* Fills in the address of each function that the library defines. Needs the lock. */
void find_functions(const Mapping *library, const char *path, Wanted *functions);
bool is_wanted(const Wanted *functions, u64 pc);
