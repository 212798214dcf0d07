/* Facts about element types, from dtype_table.h. */
#ifndef DN_LAYOUT_DTYPE_H
#define DN_LAYOUT_DTYPE_H

#include "layout/dtype_table.h"

#include <dunnage/core.h>

/* The types' numbers run from 1 to below DN_DTYPE_COUNT. */
#define DN_DTYPE_ROW(number, NAME, ...) DN_DTYPE_ROW_##NAME,
enum { DN_DTYPE_ROW_NONE, DN_EACH_DTYPE(DN_DTYPE_ROW) DN_DTYPE_COUNT };

enum { DN_TRAIT_NONE, DN_TRAIT_NO_INFINITY, DN_TRAIT_COMPUTES };

/* Fails unless `dtype` is an element type. */
dunnage_status dn_dtype_check(dunnage_dtype dtype);

static inline bool dn_dtype_is_among(dunnage_dtype dtype, uint32_t set)
{
    return (unsigned)dtype < DN_DTYPE_COUNT && (set >> dtype & 1);
}

static inline bool dn_dtype_is_float(dunnage_dtype dtype)
{
    return dn_dtype_is_among(dtype, DN_FLOAT_DTYPES);
}

#define DN_DTYPE_BIT_IF_COMPUTES(number, NAME, name, bits, fraction, trait, ...)                   \
    | (uint32_t)(DN_TRAIT_##trait == DN_TRAIT_COMPUTES) << (number)

/* The types that compute jobs work on in float32. */
static inline bool dn_dtype_is_compute_float(dunnage_dtype dtype)
{
    return dn_dtype_is_among(dtype, 0U DN_EACH_FLOAT_DTYPE(DN_DTYPE_BIT_IF_COMPUTES));
}

/* Those of them that are narrower than float32. */
static inline bool dn_dtype_is_half_float(dunnage_dtype dtype)
{
    return dtype == DUNNAGE_FLOAT16 || dtype == DUNNAGE_BFLOAT16;
}

static inline bool dn_dtype_is_integer(dunnage_dtype dtype)
{
    return dn_dtype_is_among(dtype, DN_SIGNED_DTYPES) ||
           dn_dtype_is_among(dtype, DN_UNSIGNED_DTYPES);
}

static inline bool dn_dtype_is_signed_integer(dunnage_dtype dtype)
{
    return dn_dtype_is_among(dtype, DN_SIGNED_DTYPES);
}

/* The type that kernels add its elements in. */
static inline dunnage_dtype dn_sum_dtype(dunnage_dtype dtype)
{
    if (dn_dtype_is_float(dtype))
        return dtype == DUNNAGE_FLOAT64 ? dtype : DUNNAGE_FLOAT32;
    return dn_dtype_is_signed_integer(dtype) ? DUNNAGE_INT64 : DUNNAGE_UINT64;
}

/* The unsigned type that moves elements of this many bits: 4, 8, 16, 32 or 64. */
dunnage_dtype dn_dtype_unsigned(int bits);

/* The bytes that hold `count` packed elements. */
static inline uint64_t dn_dtype_bytes(dunnage_dtype dtype, int64_t count)
{
    return ((uint64_t)count * (uint64_t)dunnage_dtype_bits(dtype) + 7) / 8;
}

#endif
