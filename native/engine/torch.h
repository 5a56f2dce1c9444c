/* Follows PyTorch. As it is imported, the program is sent through the Python that labels its
 * modules, as in numba.h. And the engine sees autograd make and run each node, which gives backward
 * work its origin (scopes.h). */
#pragma once
#include "mappings.h"
#include "thread.h"

/* Looks for PyTorch's functions in a library that has just been found. Needs the lock. */
void find_torch(const Mapping *library, const char *path);
bool is_torch_function(u64 pc);
/* A thread has come to one of those. Gives a function to run in its place, or 0. */
u64 visit_torch(Thread *thread, u64 pc);
