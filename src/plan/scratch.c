#include "plan/scratch.h"

#include "base/integer.h"

#include <stdlib.h>

union dn_scratch_block {
    union dn_scratch_block *older;
    max_align_t alignment;
};

void *dn_scratch_take(dn_scratch *scratch, size_t count, size_t item_size)
{
    union dn_scratch_block *block = NULL;
    size_t size;
    if (DN_MUL_FITS(count, item_size, &size) && DN_ADD_FITS(size, sizeof *block, &size))
        block = calloc(1, size);
    if (!block) {
        scratch->failed = true;
        return NULL;
    }
    block->older = scratch->newest;
    scratch->newest = block;
    return block + 1;
}

void dn_scratch_free(dn_scratch *scratch)
{
    while (scratch->newest) {
        union dn_scratch_block *block = scratch->newest;
        scratch->newest = block->older;
        free(block);
    }
}
