#include "base/sized.h"

#include "base/integer.h"

#include <string.h>

/* Far above any struct of the API: a larger size was never set. */
enum { LARGEST_STRUCT = 1 << 16 };

static dunnage_status size_of(const void *given, size_t *size)
{
    memcpy(size, given, sizeof *size);
    DN_REQUIRE(*size >= sizeof *size && *size <= LARGEST_STRUCT,
               "struct_size is %zu; expected the struct's sizeof", *size);
    return DUNNAGE_OK;
}

dunnage_status dn_sized_read(const void *given, void *known, size_t known_size)
{
    return dn_sized_read_item(given, 0, known, known_size);
}

dunnage_status dn_sized_read_item(const void *array, size_t index, void *known, size_t known_size)
{
    memset(known, 0, known_size);
    if (!array)
        return DUNNAGE_OK;

    size_t size;
    DN_TRY(size_of(array, &size));
    const uint8_t *given = (const uint8_t *)array + index * size;
    for (size_t i = known_size; i < size; i++) {
        if (given[i])
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "an option is set that Dunnage %s does not know",
                           dunnage_version());
    }
    memcpy(known, given, DN_MIN(size, known_size));
    return DUNNAGE_OK;
}

dunnage_status dn_sized_write(void *given, const void *known, size_t known_size)
{
    DN_REQUIRE(given, "the struct to fill is NULL");
    size_t size;
    DN_TRY(size_of(given, &size));
    memset(given, 0, size);
    memcpy(given, known, DN_MIN(size, known_size));
    memcpy(given, &size, sizeof size);
    return DUNNAGE_OK;
}
