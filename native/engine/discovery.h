/* Learns from the kernel which memory holds code, and drops what the program takes away.
 * All of this needs the lock. */
#pragma once
#include "mappings.h"

/* Asks the kernel about an address that is not yet known. NULL if it is not executable. */
Mapping *mapping_at(u64 address);
/* Drops the translations of every mapping that overlaps the range. */
void mappings_changed(u64 start, u64 size);
/* Drops whatever may have changed while the engine was stopped. */
void mappings_recheck(void);
