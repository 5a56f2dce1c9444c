/* Names generated code. LLVM, and so Numba and JAX, hands each object file that it loads to
 * debuggers through a list in the process's memory: GDB's JIT interface. oneDNN passes each kernel
 * to one function of its own, which the engine listens at. These need the lock. */
#pragma once
#include "mappings.h"
#include "thread.h"

/* Looks for the list, and for that function, in a library that has just been found. */
void find_object_list(const Mapping *library, const char *path);
/* Records the functions of the objects that joined the list since the last call. */
void record_new_objects(void);

bool is_kernel_registrar(u64 pc);
/* At that function's entry. It takes the lock itself. */
void record_kernel(const Thread *thread);
