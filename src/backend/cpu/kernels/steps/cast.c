/* Casts of packed values. Most go through float32, int32 or 64 bits, where that rounds only once.
 */
#include "backend/cpu/kernels/epilogue.h"
#include "backend/cpu/kernels/steps/values.h"
#include "base/integer.h"
#include "base/workspace.h"
#include "layout/element.h"

#include <math.h>

typedef double __attribute__((may_alias)) any_double;
typedef float __attribute__((may_alias)) any_float;
typedef int64_t __attribute__((may_alias)) any_int64;

/* Whether the vector loops convert it with float32. */
static bool is_vector_type(dunnage_dtype dtype)
{
    return dunnage_dtype_bits(dtype) <= 32 && dtype != DUNNAGE_UINT32;
}

DN_INLINE void extend_integers(any_int64 *to, const void *from, uint64_t sign, int64_t count,
                               int size)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = (int64_t)((dn_bits_get(from, i, size) ^ sign) - sign);
}

DN_INLINE void truncate_integers(void *to, const any_int64 *from, uint64_t mask, int64_t count,
                                 int size)
{
    for (int64_t i = 0; i < count; i++)
        dn_bits_set(to, i, size, (uint64_t)from[i] & mask);
}

DN_INLINE void cast_each(void *to, dunnage_dtype to_dtype, const any_int64 *from,
                         dunnage_dtype from_dtype, bool saturate, int64_t count, int size)
{
    for (int64_t i = 0; i < count; i++)
        dn_bits_set(to, i, size,
                    dn_element_cast((uint64_t)from[i], from_dtype, to_dtype, saturate));
}

/* From int64, uint64 or float64. */
static void cast_wide(void *to, dunnage_dtype to_dtype, const void *from, dunnage_dtype from_dtype,
                      bool saturate, int64_t count)
{
    const any_int64 *integers = from;
    const any_double *reals = from;
    const int size = dn_value_size(to_dtype);
    if (from_dtype != DUNNAGE_FLOAT64 && dn_dtype_is_integer(to_dtype)) {
        const uint64_t mask = UINT64_MAX >> (64 - dunnage_dtype_bits(to_dtype));
        DN_FOR_SIZE(size, truncate_integers, to, from, mask, count);
    } else if (to_dtype == DUNNAGE_BOOL) {
        const int64_t nonzero = from_dtype == DUNNAGE_FLOAT64 ? INT64_MAX : -1;
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)to)[i] = (integers[i] & nonzero) != 0;
    } else if (from_dtype == DUNNAGE_INT64 && to_dtype == DUNNAGE_FLOAT64) {
        for (int64_t i = 0; i < count; i++)
            ((any_double *)to)[i] = (double)integers[i];
    } else if (from_dtype == DUNNAGE_INT64 && to_dtype == DUNNAGE_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            ((any_float *)to)[i] = (float)integers[i];
    } else if (from_dtype == DUNNAGE_FLOAT64 && to_dtype == DUNNAGE_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            ((any_float *)to)[i] = (float)(isnan(reals[i]) ? copysign(NAN, reals[i]) : reals[i]);
    } else if (from_dtype == DUNNAGE_FLOAT64 && to_dtype == DUNNAGE_INT64) {
        for (int64_t i = 0; i < count; i++)
            ((any_int64 *)to)[i] =
                fabs(reals[i]) < 0x1p63
                    ? (int64_t)reals[i]
                    : (int64_t)dn_element_cast((uint64_t)integers[i], from_dtype, to_dtype, false);
    } else {
        DN_FOR_SIZE(size, cast_each, to, to_dtype, from, from_dtype, saturate, count);
    }
}

/* A type that holds every value of `from` and is a step nearer `to`. */
static dunnage_dtype halfway(dunnage_dtype from, dunnage_dtype to)
{
    const bool integers = !dn_dtype_is_float(from) && !dn_dtype_is_float(to);
    if (from == DUNNAGE_FLOAT32)
        return DUNNAGE_FLOAT64;
    if (dunnage_dtype_bits(from) == 32 || (integers && from != DUNNAGE_BOOL && !is_vector_type(to)))
        return DUNNAGE_INT64;
    return integers ? DUNNAGE_INT32 : DUNNAGE_FLOAT32;
}

/* False if no one loop does it. */
static bool cast_directly(const dn_simd *simd, void *to, dunnage_dtype to_dtype, const void *from,
                          dunnage_dtype from_dtype, bool saturate, int64_t count)
{
    const int from_bits = dunnage_dtype_bits(from_dtype), to_bits = dunnage_dtype_bits(to_dtype);
    const bool integers = !dn_dtype_is_float(from_dtype) && !dn_dtype_is_float(to_dtype);
    if (from_dtype == to_dtype) {
        memcpy(to, from, (size_t)(count * dn_value_size(to_dtype)));
    } else if (from_bits == 64) {
        cast_wide(to, to_dtype, from, from_dtype, saturate, count);
    } else if (from_dtype == DUNNAGE_FLOAT32 && is_vector_type(to_dtype)) {
        simd->from_floats(to, from, to_dtype, saturate, count);
    } else if (to_dtype == DUNNAGE_FLOAT32 && is_vector_type(from_dtype)) {
        simd->to_floats(to, from, from_dtype, count);
    } else if (integers && to_bits == 32) {
        simd->to_ints(to, from, from_dtype, count);
    } else if (integers && from_bits == 32 && to_bits < 32) {
        simd->from_ints(to, from, to_dtype, count);
    } else if (integers && to_bits == 64 && from_dtype != DUNNAGE_BOOL) {
        const uint64_t sign = (uint64_t)dn_dtype_is_signed_integer(from_dtype) << (from_bits - 1);
        DN_FOR_SIZE(dn_value_size(from_dtype), extend_integers, to, from, sign, count);
    } else if (from_dtype == DUNNAGE_FLOAT32 && to_dtype == DUNNAGE_FLOAT64) {
        const any_float *reals = from;
        for (int64_t i = 0; i < count; i++)
            ((any_double *)to)[i] = isnan(reals[i]) ? copysignf(NAN, reals[i]) : reals[i];
    } else {
        return false;
    }
    return true;
}

void dn_values_cast(const dn_simd *simd, void *to, dunnage_dtype to_dtype, const void *from,
                    dunnage_dtype from_dtype, bool saturate, int64_t count)
{
    if (cast_directly(simd, to, to_dtype, from, from_dtype, saturate, count))
        return;
    dn_values *room = dn_workspace_take(sizeof *room);
    const dunnage_dtype next = halfway(from_dtype, to_dtype);
    dn_values_cast(simd, room, next, from, from_dtype, false, count);
    dn_values_cast(simd, to, to_dtype, room, next, saturate, count);
    dn_workspace_give_back(room);
}

void dn_cpu_cast(dn_isa isa, void *to, dunnage_dtype to_dtype, const void *from,
                 dunnage_dtype from_dtype, int64_t count)
{
    const dn_simd *simd = dn_simd_for(isa);
    const int to_size = dn_value_size(to_dtype), from_size = dn_value_size(from_dtype);
    const int64_t rest = count % DN_SIMD_VALUES, whole = count - rest;
    for (int64_t i = 0; i < whole; i += DN_TILE_VALUES)
        dn_values_cast(simd, (uint8_t *)to + i * to_size, to_dtype,
                       (const uint8_t *)from + i * from_size, from_dtype, false,
                       DN_MIN(whole - i, DN_TILE_VALUES));
    if (rest) {
        uint64_t before[DN_SIMD_VALUES] = {0}, after[DN_SIMD_VALUES];
        memcpy(before, (const uint8_t *)from + whole * from_size, (size_t)(rest * from_size));
        dn_values_cast(simd, after, to_dtype, before, from_dtype, false, rest);
        memcpy((uint8_t *)to + whole * to_size, after, (size_t)(rest * to_size));
    }
}
