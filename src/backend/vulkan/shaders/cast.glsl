// Conversions between all element types, to the bits that layout/element.c gives. An element is its
// stored bits, zero-extended to a uvec2.
#ifndef CAST_GLSL
#define CAST_GLSL

#include "dtype.glsl"
#include "float.glsl"
#include "wide.glsl"

uvec2 extend_integer(uvec2 bits, uint dtype)
{
    return is_signed_integer(dtype) ? wide_sign_extend(bits, bits_of(dtype)) : bits;
}

uvec2 largest_integer(uint dtype)
{
    return wide_mask(bits_of(dtype) - uint(is_signed_integer(dtype)));
}

int exponent_bias(uint dtype)
{
    return (1 << bits_of(dtype) - fraction_bits(dtype) - 2) - 1;
}

// The code above the largest finite one: infinity, or in a type that has none, NaN.
uvec2 overflow_code(uint dtype)
{
    const uvec2 ones = wide_mask(bits_of(dtype) - 1);
    return lacks_infinity(dtype) ? ones : ones & ~wide_mask(fraction_bits(dtype));
}

// A value of any type, exactly: mantissa × 2^exponent. Infinity has an exponent past every type's.
struct Number {
    bool negative, nan;
    int exponent;
    uvec2 mantissa;
};

Number to_number(uvec2 bits, uint dtype)
{
    if (!is_float(dtype)) {
        const uvec2 value = extend_integer(bits, dtype);
        const bool negative = is_signed_integer(dtype) && wide_is_negative(value);
        return Number(negative, false, 0, wide_negate_if(negative, value));
    }
    const uint fraction = fraction_bits(dtype);
    const uvec2 magnitude = bits & wide_mask(bits_of(dtype) - 1);
    const int biased = max(int(wide_right(magnitude, fraction).x), 1);
    const bool finite = wide_less(magnitude, overflow_code(dtype));
    return Number(magnitude != bits,
                  !finite && (lacks_infinity(dtype) || magnitude != overflow_code(dtype)),
                  finite ? biased - exponent_bias(dtype) - int(fraction) : 4096,
                  wide_subtract(magnitude, wide_left(uvec2(biased - 1, 0), fraction)));
}

uvec2 shift_to_nearest_even(uvec2 mantissa, int shift)
{
    if (shift <= 0)
        return wide_left(mantissa, uint(min(-shift, 63)));
    if (shift > 63) // Only a float's mantissa, of 53 bits at most, is shifted this far.
        return WIDE_ZERO;
    const uvec2 kept = wide_right(mantissa, shift), lost = wide_left(mantissa, 64 - shift);
    const bool up = wide_is_negative(lost) && (lost != uvec2(0, SIGN_BIT) || (kept.x & 1) != 0);
    return wide_add(kept, uvec2(up, 0));
}

uvec2 number_to_float(Number number, uint dtype, bool saturate)
{
    const uint fraction = fraction_bits(dtype);
    const uvec2 sign = wide_left(uvec2(number.negative, 0), bits_of(dtype) - 1);
    const uvec2 overflow = overflow_code(dtype);
    if (number.nan)
        return sign | overflow | wide_left(WIDE_ONE, fraction - 1);
    if (number.mantissa == WIDE_ZERO)
        return sign;

    const int bias = exponent_bias(dtype);
    const int biased = max(wide_top_bit(number.mantissa) + number.exponent + bias, 1);
    const int shift = biased - bias - int(fraction) - number.exponent;
    const uvec2 code = wide_add(wide_left(uvec2(min(biased - 1, 2 * bias + 1), 0), fraction),
                                shift_to_nearest_even(number.mantissa, shift));
    return sign | (wide_less(code, overflow) ? code : overflow - uvec2(saturate, 0));
}

uvec2 number_to_integer(Number number, uint dtype)
{
    if (number.nan || number.exponent < -63 || (number.negative && !is_signed_integer(dtype)))
        return WIDE_ZERO;
    const uvec2 limit = wide_add(largest_integer(dtype), uvec2(number.negative, 0));
    uvec2 magnitude = number.exponent < 0 ? wide_right(number.mantissa, -number.exponent)
                                          : wide_left(number.mantissa, min(number.exponent, 63));
    if (wide_top_bit(number.mantissa) + number.exponent > 63 || wide_less(limit, magnitude))
        magnitude = limit;
    return wide_negate_if(number.negative, magnitude) & wide_mask(bits_of(dtype));
}

bool float_holds(uint dtype)
{
    return bits_of(dtype) <= (is_float(dtype) ? 32 : 16);
}

uint e4m3fn_to_float32(uint bits)
{
    const uint sign = (bits & 0x80) << 24, magnitude = bits & 0x7f;
    const float value = uintBitsToFloat(float16_to_float32(magnitude << 7)) * 256;
    return sign | (magnitude == 0x7f ? NAN_BITS : floatBitsToUint(value));
}

// Each float has an expression of its bits here, or the switch below does not compile.
#define WIDEN_FLOAT8_E4M3FN e4m3fn_to_float32(bits)
#define WIDEN_FLOAT8_E5M2 float16_to_float32(bits << 8)
#define WIDEN_FLOAT16 float16_to_float32(bits)
#define WIDEN_BFLOAT16 bits << 16
#define WIDEN_FLOAT32 bits
#define WIDEN_FLOAT64 NAN_BITS // float32 does not hold it.

#define WIDEN_CASE(number, NAME, name, size, fraction, trait, onnx, numpy, wider) \
    case number: return WIDEN_##NAME;

// These two are for a type that float32 holds.
uint to_float_bits(uint bits, uint dtype)
{
    switch (dtype) {
        DN_EACH_FLOAT_DTYPE(WIDEN_CASE)
    }
    return floatBitsToUint(float(int(extend_integer(uvec2(bits, 0), dtype).x)));
}

float to_float(uint bits, uint dtype)
{
    return uintBitsToFloat(to_float_bits(bits, dtype));
}

// For an integer type that float32 holds.
uint truncate_to(float x, uint dtype)
{
    const float most = float(largest_integer(dtype).x);
    const float least = is_signed_integer(dtype) ? -most - 1 : 0;
    const float held = clamp(or_limit(x, 65536), least, most);
    return is_nan(x) ? 0 : uint(int(held)) & wide_mask(bits_of(dtype)).x;
}

uvec2 cast_element(uvec2 bits, uint from, uint to, bool saturate)
{
    if (from == to)
        return bits;
    if (to == BOOL)
        return uvec2((bits & wide_mask(bits_of(from) - uint(is_float(from)))) != WIDE_ZERO, 0);
    if (!is_float(from) && !is_float(to))
        return extend_integer(bits, from) & wide_mask(bits_of(to));

    const bool has_shortcut = !is_float(to) || to == FLOAT32 || to == BFLOAT16 || to == FLOAT16;
    if (float_holds(from) && float_holds(to) && has_shortcut) {
        // Unpacking a float16 NaN may lose its sign.
        uint single = to_float_bits(bits.x, from);
        if (is_float(from) && from != FLOAT32 && (single & ~SIGN_BIT) > INFINITY_BITS)
            single = bits.x << 32 - bits_of(from) & SIGN_BIT | NAN_BITS;
        const float x = uintBitsToFloat(single);
        switch (to) {
        case FLOAT32: return uvec2(single, 0);
        case BFLOAT16: return uvec2(float32_to_bfloat16(single), 0);
        case FLOAT16: // A byte's value needs no rounding, and is no denormal.
            return uvec2(!is_float(from) && bits_of(from) <= 8 ? packHalf2x16(vec2(x, 0))
                                                               : float32_to_float16(single), 0);
        default: return uvec2(truncate_to(x, to), 0);
        }
    }
    const Number number = to_number(bits, from);
    return is_float(to) ? number_to_float(number, to, saturate) : number_to_integer(number, to);
}

#endif
