#include "layout/dtype.h"

#include "base/status.h"

#include <dunnage/tools.h>

#define CHECK_NUMBER(number, NAME, ...)                                                            \
    _Static_assert(DUNNAGE_##NAME == (number) && (number) < DN_DTYPE_COUNT &&                      \
                       (number) < DN_DTYPE_LIMIT,                                                  \
                   "the row of " #NAME " has the wrong number");
DN_EACH_DTYPE(CHECK_NUMBER)

#define LOGICAL(number, NAME, name, bits, ...) [number] = {name, bits, 'b'},
#define SIGNED(number, NAME, name, bits, ...) [number] = {name, bits, 'i'},
#define UNSIGNED(number, NAME, name, bits, ...) [number] = {name, bits, 'u'},
#define FLOAT(number, NAME, name, bits, ...) [number] = {name, bits, 'f'},

static const struct {
    const char *name;
    int bits;
    char kind;
} dtypes[DN_DTYPE_COUNT] = {[DUNNAGE_DTYPE_DEFAULT] = {"unknown", 0, 0},
                            DN_DTYPES(LOGICAL, SIGNED, UNSIGNED, FLOAT)};

static size_t row_of(dunnage_dtype dtype)
{
    return (size_t)dtype < DN_DTYPE_COUNT ? (size_t)dtype : DUNNAGE_DTYPE_DEFAULT;
}

const char *dunnage_dtype_name(dunnage_dtype dtype)
{
    return dtypes[row_of(dtype)].name;
}

int dunnage_dtype_bits(dunnage_dtype dtype)
{
    return dtypes[row_of(dtype)].bits;
}

char dn_dtype_kind(dunnage_dtype dtype)
{
    return dtypes[row_of(dtype)].kind;
}

dunnage_status dn_dtype_check(dunnage_dtype dtype)
{
    DN_REQUIRE(dunnage_dtype_bits(dtype), "dtype is %d; expected a dunnage_dtype", (int)dtype);
    return DUNNAGE_OK;
}

#define BY_BITS(number, NAME, name, bits, ...) [(bits) / 4] = (number),

dunnage_dtype dn_dtype_unsigned(int bits)
{
    static const uint8_t types[] = {
        DN_DTYPES(DN_SKIP_DTYPE, DN_SKIP_DTYPE, BY_BITS, DN_SKIP_DTYPE)};
    assert((size_t)bits / 4 < DN_COUNT_OF(types) && types[bits / 4]);
    return (dunnage_dtype)types[bits / 4];
}
