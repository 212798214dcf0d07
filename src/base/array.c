#include "base/array.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

dunnage_status dn_array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    const size_t grown = DN_MAX(needed, *capacity + *capacity / 2 + 4);
    size_t size;
    if (!DN_MUL_FITS(grown, item_size, &size))
        return DN_FAIL_MEMORY();

    /* `items` points at a pointer of the array's own type, which memcpy may alias. */
    void *block;
    memcpy(&block, items, sizeof block);
    block = realloc(block, size);
    if (!block)
        return DN_FAIL_MEMORY();
    memcpy(items, &block, sizeof block);
    *capacity = grown;
    return DUNNAGE_OK;
}
