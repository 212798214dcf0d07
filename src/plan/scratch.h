/* Arrays that live and die together, so that one test covers all their allocations. */
#ifndef DN_PLAN_SCRATCH_H
#define DN_PLAN_SCRATCH_H

#include "base/status.h"

/* Zero-initialised, it is empty. */
typedef struct dn_scratch {
    union dn_scratch_block *newest;
    bool failed;
} dn_scratch;

/* Zeroed memory, or NULL with `failed` set. */
void *dn_scratch_take(dn_scratch *scratch, size_t count, size_t item_size);
void dn_scratch_free(dn_scratch *scratch);

#define DN_SCRATCH(scratch, type, count) ((type *)dn_scratch_take(scratch, count, sizeof(type)))

static inline dunnage_status dn_scratch_status(const dn_scratch *scratch)
{
    return scratch->failed ? DN_FAIL_MEMORY() : DUNNAGE_OK;
}

#endif
