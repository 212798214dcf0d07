/* The loops that convert values, with dn_element_cast's results. */
#ifndef DN_BACKEND_CPU_SIMD_CONVERT_H
#define DN_BACKEND_CPU_SIMD_CONVERT_H

#include "backend/cpu/kernels/simd/widen.h"

/* What a loop needs to know of an integer type, or of bool. */
typedef struct integer_format {
    int size;
    int32_t mask, sign; /* Its bits; the one that counts as negative, if any. */
    bool boolean;
} integer_format;

static integer_format integer_format_of(dunnage_dtype dtype)
{
    const int bits = dunnage_dtype_bits(dtype);
    return (integer_format){
        .size = (bits + 7) / 8,
        .mask = (int32_t)(UINT32_MAX >> (32 - bits)),
        .sign = (int32_t)((uint32_t)dn_dtype_is_signed_integer(dtype) << (bits - 1)),
        .boolean = dtype == DUNNAGE_BOOL,
    };
}

DN_INLINE dn_ints load_integers(const uint8_t *from, int64_t i, integer_format format)
{
    const dn_ints bits = format.size == 1   ? dn_load_widened(from + i, 1)
                         : format.size == 2 ? dn_load_widened(from + 2 * i, 2)
                                            : dn_load_widened(from + 4 * i, 4);
    if (format.boolean)
        return -(bits != 0);
    return (dn_ints)((dn_uints)(bits ^ format.sign) - (uint32_t)format.sign);
}

DN_INLINE void store_integers(uint8_t *to, int64_t i, dn_ints values, integer_format format)
{
    if (format.size == 1)
        dn_store_narrowed(to + i, format.boolean ? -(values != 0) : values & format.mask, 1);
    else if (format.size == 2)
        dn_store_narrowed(to + 2 * i, values, 2);
    else
        dn_store_narrowed(to + 4 * i, values, 4);
}

DN_INLINE dn_ints truncate_floats(dn_floats x, integer_format format)
{
    if (format.boolean)
        return x != 0.0F;
    x = (dn_floats)((dn_ints)x & ~dn_is_nan(x));
    if (format.size < 4)
        return __builtin_convertvector(
            dn_clamp(x, (float)-format.sign, (float)(format.mask - format.sign)), dn_ints);
    /* No float is INT32_MAX. */
    const dn_ints held = __builtin_convertvector(dn_clamp(x, -0x1p31F, 0x1.fffffep30F), dn_ints);
    return held | ((x >= 0x1p31F) & INT32_MAX);
}

DN_INLINE dn_floats quiet_nans(dn_floats x)
{
    return dn_floats_select(dn_is_nan(x), dn_with_sign_of((dn_floats)dn_ints_of(0x7fc00000), x), x);
}

DN_INLINE dn_floats load_floats(const void *from, dunnage_dtype dtype)
{
    const dn_floats x = dn_load_floats(from, dtype);
    return dn_dtype_is_half_float(dtype) ? quiet_nans(x) : x;
}

DN_INLINE void store_floats(void *to, dn_floats x, dunnage_dtype dtype, bool saturate)
{
#ifdef DN_X86
    if (dtype == DUNNAGE_FLOAT16) {
        long long halves __attribute__((vector_size(DN_VECTOR_BYTES / 2)));
        halves = DN_X86(cvtps_ph)(quiet_nans(x), _MM_FROUND_TO_NEAREST_INT);
        memcpy(to, &halves, sizeof halves);
        return;
    }
#elif defined(DN_NEON)
    if (dtype == DUNNAGE_FLOAT16) {
        const float16x4_t halves = vcvt_f16_f32(quiet_nans(x));
        memcpy(to, &halves, sizeof halves);
        return;
    }
#endif
    const dn_float_format format = dn_float_format_of(dtype);
    const int dropped = 23 - format.fraction_bits;
    const dn_uints wide = (dn_uints)dn_magnitude(x);
    const dn_uints rounded =
        (wide + ((1U << (dropped - 1)) - 1) + (wide >> dropped & 1)) >> dropped;
    dn_ints magnitude = (dn_ints)rounded - ((127 - format.bias) << format.fraction_bits);
    if (dtype != DUNNAGE_BFLOAT16) {
        const dn_floats shifter = dn_denormal_shifter(format);
        const dn_ints denormal = (dn_ints)((dn_floats)wide + shifter) - (dn_ints)shifter;
        const dn_ints limit = dn_ints_of((int32_t)format.largest + !saturate);
        magnitude = dn_ints_select((dn_ints)wide < (128 - format.bias) << 23, denormal, magnitude);
        magnitude = dn_ints_select(magnitude > limit, limit, magnitude);
    }
    magnitude = dn_ints_select(dn_is_nan(x), dn_ints_of((int32_t)format.quiet_nan), magnitude);
    dn_store_narrowed(to, magnitude | (dn_ints)((dn_uints)x >> 31 << format.sign_bit),
                      (format.sign_bit + 1) / 8);
}

DN_INLINE void widen_floats(float *to, const uint8_t *from, dunnage_dtype dtype, int64_t count)
{
    const int size = (dn_float_format_of(dtype).sign_bit + 1) / 8;
    for (int64_t i = 0; i < count; i += DN_VECTOR_VALUES)
        dn_floats_store(to + i, load_floats(from + i * size, dtype));
}

DN_INLINE void narrow_floats(uint8_t *to, const float *from, dunnage_dtype dtype, bool saturate,
                             int64_t count)
{
    const int size = (dn_float_format_of(dtype).sign_bit + 1) / 8;
    for (int64_t i = 0; i < count; i += DN_VECTOR_VALUES)
        store_floats(to + i * size, dn_floats_load(from + i), dtype, saturate);
}

DN_INLINE void float_integers(float *to, const void *from, integer_format format, int64_t count)
{
    for (int64_t i = 0; i < count; i += DN_VECTOR_VALUES)
        dn_floats_store(to + i, __builtin_convertvector(load_integers(from, i, format), dn_floats));
}

DN_INLINE void truncate_all(void *to, const float *from, integer_format format, int64_t count)
{
    for (int64_t i = 0; i < count; i += DN_VECTOR_VALUES)
        store_integers(to, i, truncate_floats(dn_floats_load(from + i), format), format);
}

/* Pictures and quantized tensors are bytes, so those get loops that test nothing. */
DN_INLINE integer_format byte_format(dunnage_dtype dtype)
{
    const integer_format format = integer_format_of(dtype);
    return (integer_format){1, format.mask, format.sign, false};
}

static bool is_byte(dunnage_dtype dtype)
{
    return dn_dtype_is_integer(dtype) && dunnage_dtype_bits(dtype) <= 8;
}

/* Each float of 8 or 16 bits has loops of its own, in which its format is a constant. */
#define WIDEN(number, NAME, name, bits, ...)                                                       \
    if ((bits) < 32 && dtype == DUNNAGE_##NAME)                                                    \
        widen_floats(to, from, DUNNAGE_##NAME, count);
#define NARROW(number, NAME, name, bits, ...)                                                      \
    if ((bits) < 32 && dtype == DUNNAGE_##NAME)                                                    \
        narrow_floats(to, from, DUNNAGE_##NAME, (bits) == 8 && saturate, count);

static void to_floats(void *to, const void *from, dunnage_dtype dtype, int64_t count)
{
    if (dn_dtype_is_float(dtype)) {
        DN_EACH_FLOAT_DTYPE(WIDEN)
    } else if (is_byte(dtype)) {
        float_integers(to, from, byte_format(dtype), count);
    } else {
        float_integers(to, from, integer_format_of(dtype), count);
    }
}

static void from_floats(void *to, const void *from, dunnage_dtype dtype, bool saturate,
                        int64_t count)
{
    if (dn_dtype_is_float(dtype)) {
        DN_EACH_FLOAT_DTYPE(NARROW)
    } else if (is_byte(dtype)) {
        truncate_all(to, from, byte_format(dtype), count);
    } else {
        truncate_all(to, from, integer_format_of(dtype), count);
    }
}

#undef WIDEN
#undef NARROW

static void to_ints(void *to, const void *from, dunnage_dtype dtype, int64_t count)
{
    const integer_format format = integer_format_of(dtype);
    for (int64_t i = 0; i < count; i += DN_VECTOR_VALUES)
        dn_store_narrowed((int32_t *)to + i, load_integers(from, i, format), 4);
}

static void from_ints(void *to, const void *from, dunnage_dtype dtype, int64_t count)
{
    const integer_format format = integer_format_of(dtype);
    for (int64_t i = 0; i < count; i += DN_VECTOR_VALUES)
        store_integers(to, i, dn_load_widened((const int32_t *)from + i, 4), format);
}

#endif
