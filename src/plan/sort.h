/* A stable sort of indices. Sort by the least important key first to order by several. */
#ifndef DN_PLAN_SORT_H
#define DN_PLAN_SORT_H

#include "base/status.h"

/* Reorders `indices` so that `keys[index]` ascends. */
dunnage_status dn_sort_indices(uint32_t *indices, size_t count, const uint64_t *keys);

/* The same, from the indices 0 to `count` - 1. */
dunnage_status dn_sort_all(uint32_t *indices, size_t count, const uint64_t *keys);

#endif
