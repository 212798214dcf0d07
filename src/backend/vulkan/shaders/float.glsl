// float32 by its bits: tests, conversions, division and remainders that give the CPU's results.
#ifndef FLOAT_GLSL
#define FLOAT_GLSL

#include "common.glsl"

const uint SIGN_BIT = 0x80000000u, INFINITY_BITS = 0x7f800000u, NAN_BITS = 0x7fc00000u;

uint magnitude_bits(float x)
{
    return floatBitsToUint(x) & ~SIGN_BIT;
}

// By the bits, since a driver may assume that isnan() is never true.
bool is_nan(float x)
{
    return magnitude_bits(x) > INFINITY_BITS;
}

bool has_sign(float x)
{
    return floatBitsToUint(x) >= SIGN_BIT;
}

float with_sign_of(float magnitude, float x)
{
    return uintBitsToFloat(magnitude_bits(magnitude) | floatBitsToUint(x) & SIGN_BIT);
}

// Finite whatever x is: NaN gives the limit too.
float limit_magnitude(float x, float limit)
{
    const uint magnitude = min(magnitude_bits(x), floatBitsToUint(limit));
    return uintBitsToFloat(magnitude | floatBitsToUint(x) & SIGN_BIT);
}

// These two take infinity and NaN around a function, on a device whose compiler may assume that
// there are none. The function must have levelled off by the limit.
float or_limit(float x, float limit)
{
    return KEEPS_SPECIALS ? x : limit_magnitude(x, limit);
}

float or_nan(float x, float result)
{
    return !KEEPS_SPECIALS && is_nan(x) ? x : result;
}

// The conversions go from bits to bits, since a device may flush any denormal that it holds as a
// float. A NaN's sign may be lost here.
uint float16_to_float32(uint bits)
{
    if (UNPACKS_EXACTLY)
        return floatBitsToUint(unpackHalf2x16(bits).x);
    const uint magnitude = bits & 0x7fff;
    const uint denormal = floatBitsToUint(float(magnitude) * exp2(-24.0));
    const uint normal = (magnitude << 13) + (magnitude < 0x7c00 ? 112 << 23 : 224 << 23);
    return (magnitude < 0x400 ? denormal : normal) | bits >> 15 << 31;
}

uint float32_to_float16(uint bits)
{
    const uint magnitude = bits & ~SIGN_BIT, sign = bits >> 16 & 0x8000;
    if (PACKS_TO_NEAREST)
        return magnitude > INFINITY_BITS ? sign | 0x7e00
                                         : packHalf2x16(vec2(uintBitsToFloat(bits), 0));
    const uint denormal = uint(roundEven(uintBitsToFloat(min(magnitude, 113 << 23)) * exp2(24.0)));
    const uint normal = magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1) >> 13;
    const uint number = magnitude < 113 << 23 ? denormal : min(normal, 0x7c00);
    return sign | (magnitude > INFINITY_BITS ? 0x7e00 : number);
}

uint float32_to_bfloat16(uint bits)
{
    const bool nan = (bits & ~SIGN_BIT) > INFINITY_BITS;
    return nan ? bits >> 16 & 0x8000 | 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// A finite, non-zero magnitude as mantissa × 2^(exponent - 150), with bit 23 of the mantissa set.
uint split_float(uint magnitude, out int exponent)
{
    const int shift = max(23 - findMSB(magnitude), 0);
    exponent = max(int(magnitude >> 23), 1) - shift;
    return magnitude << shift & 0x7fffff | 0x800000;
}

// The reverse, to nearest even, for a mantissa with bit 25 set: two bits more than a float holds.
uint join_float(uint mantissa, int exponent)
{
    const uint shift = min(2 + max(1 - exponent, 0), 27);
    const uint rounded = (mantissa + (1u << shift - 1) - 1 + (mantissa >> shift & 1)) >> shift;
    return min((uint(clamp(exponent, 1, 255) - 1) << 23) + rounded, INFINITY_BITS);
}

bool is_finite_nonzero(uint magnitude)
{
    return magnitude - 1 < INFINITY_BITS - 1;
}

bool is_normal(uint magnitude)
{
    return magnitude - (1 << 23) < INFINITY_BITS - (1 << 23);
}

// Vulkan's division may be 2.5 ULP off. Its estimate leaves a remainder that fits 32 bits, from
// which the exact quotient follows.
float divide_exactly(float x, float y)
{
    const uint sign = (floatBitsToUint(x) ^ floatBitsToUint(y)) & SIGN_BIT;
    const uint top = magnitude_bits(x), bottom = magnitude_bits(y);
    if (!is_finite_nonzero(top) || !is_finite_nonzero(bottom)) {
        const bool undefined = top == bottom || max(top, bottom) > INFINITY_BITS;
        return uintBitsToFloat(undefined ? NAN_BITS : sign | (top > bottom ? INFINITY_BITS : 0));
    }
    int top_exponent, bottom_exponent;
    uint n = split_float(top, top_exponent);
    const uint d = split_float(bottom, bottom_exponent);
    const int exponent = top_exponent - bottom_exponent + 127 - int(n < d);
    n <<= uint(n < d);

    const float reciprocal = 1.0 / float(d);
    uint quotient = uint(float(n) * reciprocal * float(1 << 25));
    quotient += uint(int(roundEven(float(int((n << 25) - quotient * d)) * reciprocal)));
    const int remainder = int((n << 25) - quotient * d);
    quotient = (quotient - uint(remainder < 0)) | uint(remainder != 0);
    return uintBitsToFloat(sign | join_float(quotient, exponent));
}

// Only a quotient near a tie, or of extreme operands, needs the exact division to round rightly.
bool rounds_rightly(float quotient, float x, float scale)
{
    const bool ordinary = magnitude_bits(x) - 1 >= 1 << 23 && magnitude_bits(scale) - (1 << 23) < 252 << 23;
    return ordinary && abs(fract(quotient) - 0.5) > abs(quotient) * exp2(-20.0);
}

// The whole number that quantizing makes of x, before the zero point. NaN gives 0.
float nearest_level(float x, float scale)
{
    float quotient = x / scale;
    [[dont_flatten]] if (!rounds_rightly(quotient, x, scale))
        quotient = divide_exactly(x, scale);
    return is_nan(quotient) ? 0 : roundEven(quotient);
}

// C's fmod, which is exact: long division of the mantissas, eight bits at a time.
float remainder_of(float x, float y)
{
    const uint top = magnitude_bits(x), bottom = magnitude_bits(y);
    if (top >= INFINITY_BITS || bottom == 0 || bottom > INFINITY_BITS)
        return uintBitsToFloat(NAN_BITS);
    if (top < bottom)
        return x;
    int top_exponent, exponent;
    const uint d = split_float(bottom, exponent);
    uint rest = split_float(top, top_exponent) % d;
    for (int left = top_exponent - exponent; left > 0; left -= 8)
        rest = (rest << min(left, 8)) % d;
    const int shift = 25 - findMSB(rest);
    const uint bits = rest == 0 ? 0 : join_float(rest << shift, exponent + 2 - shift);
    return uintBitsToFloat(bits | floatBitsToUint(x) & SIGN_BIT);
}

#endif
