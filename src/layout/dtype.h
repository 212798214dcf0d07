/* Facts about element types. */
#ifndef DN_LAYOUT_DTYPE_H
#define DN_LAYOUT_DTYPE_H

#include <dunnage/core.h>

enum { DN_DTYPE_COUNT = DUNNAGE_FLOAT64 + 1 };

/* Fails unless `dtype` is an element type. */
dunnage_status dn_dtype_check(dunnage_dtype dtype);

static inline bool dn_dtype_is_float(dunnage_dtype dtype)
{
    return dtype >= DUNNAGE_FLOAT8_E4M3FN;
}

/* The types that compute jobs work on in float32. */
static inline bool dn_dtype_is_compute_float(dunnage_dtype dtype)
{
    return dtype >= DUNNAGE_FLOAT16 && dtype <= DUNNAGE_FLOAT32;
}

/* Those of them that are narrower than float32. */
static inline bool dn_dtype_is_half_float(dunnage_dtype dtype)
{
    return dtype == DUNNAGE_FLOAT16 || dtype == DUNNAGE_BFLOAT16;
}

static inline bool dn_dtype_is_integer(dunnage_dtype dtype)
{
    return dtype >= DUNNAGE_INT4 && dtype <= DUNNAGE_UINT64;
}

/* Integer types alternate between signed and unsigned. */
static inline bool dn_dtype_is_signed_integer(dunnage_dtype dtype)
{
    return dn_dtype_is_integer(dtype) && (dtype - DUNNAGE_INT4) % 2 == 0;
}

/* The unsigned type that moves elements of this many bits: 4, 8, 16, 32 or 64. */
dunnage_dtype dn_dtype_unsigned(int bits);

/* The bytes that hold `count` packed elements. */
static inline uint64_t dn_dtype_bytes(dunnage_dtype dtype, int64_t count)
{
    return ((uint64_t)count * (uint64_t)dunnage_dtype_bits(dtype) + 7) / 8;
}

#endif
