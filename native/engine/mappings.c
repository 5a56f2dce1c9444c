#include "mappings.h"

Mapping *first_mapping;
static Mapping *last_used;

Mapping *known_mapping(u64 address) {
    if (last_used && address >= last_used->start && address < last_used->end) return last_used;
    for (Mapping *each = first_mapping; each; each = each->next)
        if (address >= each->start && address < each->end) return last_used = each;
    return NULL;
}

void remove_mapping(Mapping **link) { *link = (*link)->next, last_used = NULL; }
