#include "layout/dtype.h"

#include "base/status.h"

static const struct {
    const char *name;
    int bits;
} dtypes[DN_DTYPE_COUNT] = {
    [DUNNAGE_DTYPE_DEFAULT] = {"unknown", 0},
    [DUNNAGE_BOOL] = {"bool", 8},
    [DUNNAGE_INT4] = {"int4", 4},
    [DUNNAGE_UINT4] = {"uint4", 4},
    [DUNNAGE_INT8] = {"int8", 8},
    [DUNNAGE_UINT8] = {"uint8", 8},
    [DUNNAGE_INT16] = {"int16", 16},
    [DUNNAGE_UINT16] = {"uint16", 16},
    [DUNNAGE_INT32] = {"int32", 32},
    [DUNNAGE_UINT32] = {"uint32", 32},
    [DUNNAGE_INT64] = {"int64", 64},
    [DUNNAGE_UINT64] = {"uint64", 64},
    [DUNNAGE_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8},
    [DUNNAGE_FLOAT8_E5M2] = {"float8_e5m2", 8},
    [DUNNAGE_FLOAT16] = {"float16", 16},
    [DUNNAGE_BFLOAT16] = {"bfloat16", 16},
    [DUNNAGE_FLOAT32] = {"float32", 32},
    [DUNNAGE_FLOAT64] = {"float64", 64},
};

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

dunnage_status dn_dtype_check(dunnage_dtype dtype)
{
    DN_REQUIRE(dunnage_dtype_bits(dtype), "dtype is %d; expected a dunnage_dtype", (int)dtype);
    return DUNNAGE_OK;
}

dunnage_dtype dn_dtype_unsigned(int bits)
{
    return (dunnage_dtype)(DUNNAGE_UINT4 + 2 * __builtin_ctz((unsigned)bits / 4));
}
