/* Numba emits no line tables by itself. So as it is imported, the program is sent through a piece
 * of the launcher's Python, flopline/capture/compiled/numba_lines.py. That needs no variable in
 * the environment, and reaches every child process. */
#pragma once
#include "mappings.h"

/* The initialiser of an extension module that Numba imports after its compiler; 0 until then. */
extern u64 numba_initialiser;

/* Looks for it in a library that has just been found. Needs the lock. */
void find_numba(const Mapping *library, const char *path);
/* The function that a thread should run in its place; 0 once one has. */
u64 numba_detour(void);
