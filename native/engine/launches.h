/* Notices when the program sends a kernel to a device, whose work the engine cannot count. */
#pragma once
#include "mappings.h"
#include "thread.h"

/* Looks for the functions that launch kernels in a library that has just been found. */
void find_launch_functions(Mapping *library, const char *path);
/* Both need the lock. */
bool is_launch_function(const Mapping *library, u64 pc);
/* Call it as the thread enters such a function. */
void count_launch(Thread *thread, u64 pc);
