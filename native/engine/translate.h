/* Turns a run of the program's instructions into a fragment. This needs the lock. */
#pragma once
#include "cache.h"

/* Decodes the fragment that starts at a key, and gives the bytes that it spans; 0 if none. */
u64 decode_fragment(u64 key, Mapping *mapping);
/* Translates what was last decoded, at the cache's end. Sets the fragment's start and entry. */
void emit_fragment(Fragment *fragment, Mapping *mapping);
/* False if no path leads from `head` back to it without a call or an indirect branch, which would
 * leave a region. Compilers also jump backwards out of the blocks that they put out of line. */
bool may_start_loop(u64 head, Mapping *mapping);
