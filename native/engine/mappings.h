/* The executable memory that code was translated from. All of this needs the lock. */
#pragma once
#include "backend.h"
#include "records.h"

struct Mapping {
    u64 start, end, file_offset, inode;
    FileVersion version;
    struct Mapping *next;
    struct Pool *pool; /* NULL where no thread pool can live */
    u32 number;
    u32 fragments;    /* the first of a list */
    bool writable;    /* so its fragments compare their bytes on entry: see protection.h */
    bool shared;      /* another view of it may be writable */
    bool generated;   /* no file holds its code, or it is writable */
    bool interpreter; /* it is CPython's own code */
    bool runtime;     /* it is the C or C++ library, or the dynamic linker */
    bool launches;    /* it can send kernels to a device */
    bool confirmed;
};

extern Mapping *first_mapping;

Mapping *known_mapping(u64 address);
/* Takes the mapping that `link` points to out of the list. */
void remove_mapping(Mapping **link);
