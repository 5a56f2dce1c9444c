/* A statically linked program has no dynamic linker to preload the engine. So the launcher traces
 * its exec, copies the engine in, and lets go: see flopline/capture/exact/injection.py. */
#pragma once
#include "system.h"

/* If the program that is about to be executed is static, waits until the launcher traces this
 * thread. `folder` and `path` are as for execveat. */
void await_launcher_if_static(int folder, const char *path);
