#include "base/scratch.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

enum { SHARED_BLOCK_BYTES = 8 << 10 };

/* AddressSanitizer sees an overrun only at the end of a block. */
#ifdef __SANITIZE_ADDRESS__
enum { LARGEST_SHARER = 0 };
#else
enum { LARGEST_SHARER = SHARED_BLOCK_BYTES / 8 };
#endif

union dn_scratch_block {
    union dn_scratch_block *older;
    max_align_t alignment;
};

static void *add_block(dn_scratch *scratch, size_t size, bool zeroed)
{
    union dn_scratch_block *block = NULL;
    if (DN_ADD_FITS(size, sizeof *block, &size))
        block = zeroed ? calloc(1, size) : malloc(size);
    scratch->failed |= !block;
    if (!block)
        return NULL;
    block->older = scratch->newest;
    scratch->newest = block;
    return block + 1;
}

void *dn_scratch_take(dn_scratch *scratch, size_t count, size_t item_size)
{
    size_t size;
    if (!DN_MUL_FITS(count, item_size, &size))
        size = SIZE_MAX;
    if (size == 0 || size > LARGEST_SHARER)
        return add_block(scratch, size, true);

    size = dn_round_up(size, _Alignof(max_align_t));
    if (size > scratch->spare_bytes) {
        char *block = add_block(scratch, SHARED_BLOCK_BYTES, false);
        if (!block)
            return NULL;
        scratch->spare = block;
        scratch->spare_bytes = SHARED_BLOCK_BYTES;
    }
    scratch->spare_bytes -= size;
    scratch->spare += size;
    return memset(scratch->spare - size, 0, size);
}

void dn_scratch_free(dn_scratch *scratch)
{
    while (scratch->newest) {
        union dn_scratch_block *block = scratch->newest;
        scratch->newest = block->older;
        free(block);
    }
    *scratch = (dn_scratch){0};
}
