// float32 functions that GLSL lacks, or leaves too loose for results that match the CPU's.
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

float with_sign_of(float magnitude, float x)
{
    return uintBitsToFloat(magnitude_bits(magnitude) | floatBitsToUint(x) & SIGN_BIT);
}

float from_float16(uint bits)
{
    return unpackHalf2x16(bits).x;
}

// packHalf2x16 rounds as the driver likes, so most are given a value that needs no rounding. Adding
// 2^13 times the value's own power of two pushes the surplus bits out, to nearest even.
uint to_float16(float x)
{
    if (PACKS_TO_NEAREST)
        return is_nan(x) ? floatBitsToUint(x) >> 16 & 0x8000 | 0x7e00 : packHalf2x16(vec2(x, 0));
    const uint power = clamp(floatBitsToUint(x) & INFINITY_BITS, 113u << 23, 143u << 23);
    const float push = uintBitsToFloat(power + (13u << 23));
    precise float rounded = (abs(x) + push) - push;
    const uint special = is_nan(x) ? 0x7e00 : 0x7c00;
    const uint finite = packHalf2x16(vec2(rounded, 0));
    return (magnitude_bits(x) < 0x477ff000u ? finite : special) | floatBitsToUint(x) >> 16 & 0x8000;
}

float from_bfloat16(uint bits)
{
    return uintBitsToFloat(bits << 16);
}

uint to_bfloat16(float x)
{
    const uint bits = floatBitsToUint(x);
    return is_nan(x) ? bits >> 16 & 0x8000 | 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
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

// C's pow. Small whole exponents multiply, so that 2^3 is exactly 8.
float power_of(float x, float y)
{
    if (magnitude_bits(y) == 0 || floatBitsToUint(x) == floatBitsToUint(1.0))
        return 1.0;
    const bool whole = y == floor(y), odd = whole && fract(y * 0.5) == 0.5;
    if (is_nan(x) || is_nan(y) || (x < 0 && !whole && magnitude_bits(x) != INFINITY_BITS))
        return uintBitsToFloat(NAN_BITS);

    float result = 1.0;
    if (whole && abs(y) < 32) {
        float base = y < 0 ? 1.0 / abs(x) : abs(x);
        for (uint n = uint(abs(y)); n != 0; n >>= 1, base *= base)
            result *= (n & 1) != 0 ? base : 1.0;
    } else if (x == 0 || magnitude_bits(x) == INFINITY_BITS) {
        result = uintBitsToFloat((x == 0) == (y < 0) ? INFINITY_BITS : 0);
    } else if (abs(x) != 1.0) {
        result = exp2(clamp(y * log2(abs(x)), -150.0, 128.0));
    }
    return uintBitsToFloat(magnitude_bits(result) | floatBitsToUint(x) & uint(odd) << 31);
}

// For x >= 0: a Chebyshev fit with a relative error of 1.2e-7 (Numerical Recipes, 6.2).
float erfc_of(float x)
{
    const float fit[] = {0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807,
                         -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223};
    const float t = 1.0 / (1.0 + 0.5 * x);
    float sum = fit[0];
    [[unroll]] for (int i = 1; i < fit.length(); i++)
        sum = sum * t + fit[i];
    return t * exp(sum - x * x);
}

// Near zero these two take their Taylor series, where the closed forms cancel.
float erf_of(float x)
{
    const float s = x * x;
    const float series =
        1 + s * (-1 / 3.0 + s * (1 / 10.0 + s * (-1 / 42.0 + s * (1 / 216.0 - s / 1320.0))));
    return s < 0.25 ? 1.1283791671 * x * series : with_sign_of(1.0 - erfc_of(abs(x)), x);
}

float tanh_of(float x)
{
    const float s = x * x;
    const float series =
        1 + s * (-1 / 3.0 + s * (2 / 15.0 + s * (-17 / 315.0 + s * (62 / 2835.0))));
    return s < 0.09 ? x * series : with_sign_of(1.0 - 2.0 / (exp(2.0 * abs(x)) + 1.0), x);
}

float sigmoid_of(float x)
{
    const float small = exp(-abs(x));
    return (x < 0 ? small : 1.0) / (1.0 + small);
}

#endif
