#include "layout/element.h"

#include "base/integer.h"
#include "layout/dtype.h"
#include "layout/float_format.h"

#include <string.h>

/* Any type's value, exactly, so that a cast rounds once: ±significand × 2^exponent. */
typedef struct number {
    enum { FINITE, INFINITE, NOT_A_NUMBER } kind;
    bool negative;
    uint64_t significand;
    int exponent;
} number;

static uint64_t low_bits(int count)
{
    return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

static number decode_float(uint64_t bits, dn_float_format format)
{
    const uint64_t magnitude = bits & low_bits(format.sign_bit);
    number value = {.negative = bits >> format.sign_bit & 1};
    if (magnitude > format.largest) {
        const bool infinite =
            dn_float_format_has_infinity(format) && magnitude == format.largest + 1;
        value.kind = infinite ? INFINITE : NOT_A_NUMBER;
        return value;
    }
    const int field = (int)(magnitude >> format.fraction_bits);
    const uint64_t leading_one = (uint64_t)(field != 0) << format.fraction_bits;
    value.significand = (magnitude & low_bits(format.fraction_bits)) | leading_one;
    value.exponent = DN_MAX(field, 1) - format.bias - format.fraction_bits;
    return value;
}

static number decode(uint64_t bits, dunnage_dtype dtype)
{
    if (dn_dtype_is_float(dtype))
        return decode_float(bits, dn_float_format_of(dtype));
    if (dtype == DUNNAGE_BOOL)
        return (number){.significand = bits != 0};
    const uint64_t all = low_bits(dunnage_dtype_bits(dtype));
    const bool negative = dn_dtype_is_signed_integer(dtype) && bits > all / 2;
    return (number){.negative = negative, .significand = negative ? -bits & all : bits};
}

static uint64_t shift_to_nearest_even(uint64_t value, int shift)
{
    if (shift <= 0)
        return shift > -64 ? value << -shift : 0;
    if (shift > 64)
        return 0;
    const uint64_t kept = shift < 64 ? value >> shift : 0;
    const uint64_t dropped = value & low_bits(shift), half = (uint64_t)1 << (shift - 1);
    return kept + (dropped > half || (dropped == half && kept % 2));
}

/* The nearest magnitude, as if the format's exponents had no end. */
static uint64_t round_magnitude(number value, dn_float_format format)
{
    if (value.significand == 0)
        return 0;
    const int lowest = 1 - format.bias;
    const int leading = value.exponent + 63 - __builtin_clzll(value.significand);
    const int binade = DN_MAX(leading, lowest);
    /* The leading one, and a carry out of the fraction, both add to the exponent's field. */
    return ((uint64_t)(binade - lowest) << format.fraction_bits) +
           shift_to_nearest_even(value.significand, binade - format.fraction_bits - value.exponent);
}

static uint64_t encode_float(number value, dn_float_format format, bool saturate)
{
    const uint64_t sign = (uint64_t)value.negative << format.sign_bit;
    if (value.kind == NOT_A_NUMBER)
        return sign | format.quiet_nan;
    const uint64_t magnitude = value.kind == INFINITE ? UINT64_MAX : round_magnitude(value, format);
    return sign | DN_MIN(magnitude, format.largest + !saturate);
}

/* The magnitude without its fraction, or UINT64_MAX if that is less. */
static uint64_t whole_part(number value)
{
    if (value.kind != FINITE)
        return value.kind == INFINITE ? UINT64_MAX : 0;
    if (value.exponent <= -64 || value.significand == 0)
        return 0;
    if (value.exponent <= 0)
        return value.significand >> -value.exponent;
    const bool fits = value.exponent <= __builtin_clzll(value.significand);
    return fits ? value.significand << value.exponent : UINT64_MAX;
}

static uint64_t encode_integer(number value, dunnage_dtype dtype, bool saturate)
{
    const uint64_t all = low_bits(dunnage_dtype_bits(dtype));
    uint64_t magnitude = whole_part(value);
    if (saturate) {
        const uint64_t highest = dn_dtype_is_signed_integer(dtype) ? all / 2 : all;
        const uint64_t limit = value.negative ? all - highest : highest;
        magnitude = DN_MIN(magnitude, limit);
    }
    return (value.negative ? -magnitude : magnitude) & all;
}

uint64_t dn_element_cast(uint64_t bits, dunnage_dtype from, dunnage_dtype to, bool saturate)
{
    if (from == to)
        return bits;
    const number value = decode(bits, from);
    if (to == DUNNAGE_BOOL)
        return value.kind != FINITE || value.significand != 0;
    if (dn_dtype_is_float(to))
        return encode_float(value, dn_float_format_of(to), saturate && dunnage_dtype_bits(to) == 8);
    return encode_integer(value, to, dn_dtype_is_float(from));
}

uint64_t dn_element_from_scalar(dunnage_scalar scalar, dunnage_dtype dtype)
{
    const bool exact = scalar.dtype == DUNNAGE_INT64 || scalar.dtype == DUNNAGE_UINT64;
    return dn_element_cast(scalar.unsigned_integer, exact ? scalar.dtype : DUNNAGE_FLOAT64, dtype,
                           false);
}

double dn_element_to_double(uint64_t bits, dunnage_dtype dtype)
{
    const uint64_t wide = dn_element_cast(bits, dtype, DUNNAGE_FLOAT64, false);
    double value;
    memcpy(&value, &wide, sizeof value);
    return value;
}
