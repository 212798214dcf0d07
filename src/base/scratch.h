/* Memory for things that live and die together. Small ones share blocks, so they cost no call to
 * the allocator, and one test covers all their allocations. */
#ifndef DN_BASE_SCRATCH_H
#define DN_BASE_SCRATCH_H

#include "base/status.h"

/* Zero-initialised, it is empty. */
typedef struct dn_scratch {
    union dn_scratch_block *newest;
    char *spare; /* What is left of the last shared block. */
    size_t spare_bytes;
    bool failed;
} dn_scratch;

/* Zeroed memory, or NULL with `failed` set. */
void *dn_scratch_take(dn_scratch *scratch, size_t count, size_t item_size);

/* Leaves it empty. */
void dn_scratch_free(dn_scratch *scratch);

#define DN_SCRATCH(scratch, type, count) ((type *)dn_scratch_take(scratch, count, sizeof(type)))

static inline dunnage_status dn_scratch_status(const dn_scratch *scratch)
{
    return scratch->failed ? DN_FAIL_MEMORY() : DUNNAGE_OK;
}

#endif
