/* Names generated code. LLVM, and so Numba and JAX, hands each object file that it loads to
 * debuggers through a list in the process's memory: GDB's JIT interface. These need the lock. */
#pragma once
#include "mappings.h"

/* Looks for the list in a library that has just been found. */
void find_object_list(const Mapping *library, const char *path);
/* Records the functions of the objects that joined the list since the last call. */
void record_new_objects(void);
