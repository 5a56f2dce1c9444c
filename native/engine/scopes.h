/* Keeps the work of regions, of PyTorch's modules and of backward passes apart.
 *
 * A thread's stack stands on a scope: a node with no code, whose number is a label. The program's
 * Python sets the label (flopline/capture/scopes/in_target.py), and only the launcher knows what
 * it means.
 *
 * In a backward pass the scope stands in turn on its origin: the context in which autograd made the
 * node that it now runs. The frames below the call of autograd's engine are then left out. */
#pragma once
#include "nodes.h"
#include "thread.h"

/* `shared` sets the label of all threads that have none of their own. */
void set_label(Thread *thread, u64 label, bool shared);
/* Whether the thread's known frames stand on another label than it now has. */
bool label_has_changed(const Thread *thread);
/* Sets the thread's `scope`, before its outermost frame is pushed. */
void find_scope(Thread *thread, bool backward);
