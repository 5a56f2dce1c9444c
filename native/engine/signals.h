/* Delivers signals so that handlers run translated and see the program's own state.
 * The kernel builds the frame where the program asked for it; the engine only corrects it. */
#pragma once
#include "thread.h"

void on_signal(int signal, SignalInfo *info, Context *context);
