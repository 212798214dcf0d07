// Elementary functions in float32, where GLSL lacks them or promises too little: its logarithm may
// be 2^-21 off near 1, and its sine 2^-11 off within ±π and anything beyond.
#ifndef FUNCTIONS_GLSL
#define FUNCTIONS_GLSL

#include "float.glsl"
#include "wide.glsl"

// ln 2 in two parts, of which the first multiplies exactly.
const float LN2_HEAD = 0.693359375, LN2_REST = -2.12194440e-4;

float sqrt_of(float x)
{
    const uint bits = floatBitsToUint(x);
    if (KEEPS_SPECIALS || bits - 1 < INFINITY_BITS - 1)
        return sqrt(x);
    return uintBitsToFloat(bits > SIGN_BIT ? NAN_BITS : bits);
}

float exp_of(float x)
{
    if (KEEPS_SPECIALS || magnitude_bits(x) < floatBitsToUint(88.72284))
        return exp(x);
    return or_nan(x, uintBitsToFloat(has_sign(x) ? 0 : INFINITY_BITS));
}

vec4 exp_of(vec4 x)
{
    return vec4(exp_of(x.x), exp_of(x.y), exp_of(x.z), exp_of(x.w));
}

// The upper 12 bits. Two such multiply exactly, whether or not the device fuses fma().
float head_of(float x)
{
    return uintBitsToFloat(floatBitsToUint(x) & ~0xfffu);
}

// The logarithm of a finite, non-zero magnitude to 28 bits, as a head and a rest. With a mantissa
// 1 + f near 1, it is 2 atanh(s) for s = f / (2 + f).
vec2 split_log(uint magnitude)
{
    int exponent;
    const uint mantissa = split_float(magnitude, exponent);
    const bool halved = mantissa > 0xb504f3; // √2
    const float k = float(exponent - 127 + int(halved));
    const float f = float(int(mantissa << uint(!halved)) - (1 << 24)) * exp2(-24.0);

    const float reciprocal = 1.0 / (2.0 + f), s_head = head_of(f * reciprocal);
    precise float s_rest =
        (f - 2.0 * s_head - s_head * head_of(f) - s_head * (f - head_of(f))) * reciprocal;
    const float s = s_head + s_rest, z = s * s;
    const float tail = s * z * (2 / 3.0 + z * (2 / 5.0 + z * (2 / 7.0 + z * (2 / 9.0))));
    const float small = 2.0 * s_rest + tail + k * LN2_REST;

    const float head = head_of(k * LN2_HEAD + 2.0 * s_head + small);
    precise float rest = k * LN2_HEAD - head + 2.0 * s_head + small;
    return vec2(head, rest);
}

float log_of(float x)
{
    const uint bits = floatBitsToUint(x);
    if (!is_finite_nonzero(bits)) {
        const uint other = bits == INFINITY_BITS ? bits : NAN_BITS;
        return uintBitsToFloat(magnitude_bits(x) == 0 ? SIGN_BIT | INFINITY_BITS : other);
    }
    const vec2 parts = split_log(bits);
    return parts.x + parts.y;
}

// e^(x + rest), for a small rest that x has no bits for.
float exp_of_sum(float x, float rest)
{
    const float twos = roundEven((x + rest) * 1.44269504);
    if (abs(twos) > 160)
        return uintBitsToFloat(twos < 0 ? 0 : INFINITY_BITS);
    precise float r = (x - twos * LN2_HEAD) + (rest - twos * LN2_REST);
    const float tail = 1 / 24.0 + r * (1 / 120.0 + r * (1 / 720.0 + r * (1 / 5040.0)));
    const float power = 1.0 + r * (1.0 + r * (0.5 + r * (1 / 6.0 + r * tail)));
    int exponent;
    const uint mantissa = split_float(floatBitsToUint(power), exponent);
    return uintBitsToFloat(join_float(mantissa << 2, exponent + int(twos)));
}

// For a finite y. Small whole exponents multiply, so that 10^3 is exactly 1000.
float power_of_magnitude(uint magnitude, float y)
{
    if (!is_finite_nonzero(magnitude))
        return uintBitsToFloat((magnitude == 0) == has_sign(y) ? INFINITY_BITS : 0);
    if (y == floor(y) && abs(y) < 16) {
        float product = 1.0, base = uintBitsToFloat(magnitude);
        for (uint n = uint(abs(y)); n != 0; n >>= 1, base *= base)
            product *= (n & 1) != 0 ? base : 1.0;
        if (!has_sign(y))
            return product;
        if (is_normal(floatBitsToUint(product)))
            return divide_exactly(1.0, product);
    }
    const vec2 ln = split_log(magnitude);
    precise float rest = (y - head_of(y)) * ln.x + y * ln.y;
    return exp_of_sum(head_of(y) * ln.x, rest);
}

// C's pow. Every exponent from 2^32 on is even, and takes any magnitude but 1 to zero or infinity.
float power_of(float x, float y)
{
    const uint bits = floatBitsToUint(x);
    if (magnitude_bits(y) == 0 || bits == floatBitsToUint(1.0))
        return 1.0;
    const float exponent = limit_magnitude(y, exp2(32.0));
    if (is_nan(x) || is_nan(y) || (is_finite_nonzero(bits ^ SIGN_BIT) && fract(abs(exponent)) != 0))
        return uintBitsToFloat(NAN_BITS);
    // Mesa 22 miscompiles a choice between a value and its signed copy under AVX-512.
    const uint sign = bits & uint(fract(abs(exponent) * 0.5) == 0.5) << 31;
    return uintBitsToFloat(floatBitsToUint(power_of_magnitude(magnitude_bits(x), exponent)) | sign);
}

// The bits of 2/π, after two words of zeros. float64 needs them all.
const uint TWO_OVER_PI[] = {
    0,          0,          0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
    0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
    0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
    0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
    0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046};

// Splits an angle of 0.5 or more into whole quarter turns and a rest within ±π/4, by Payne and
// Hanek's method: the mantissa times the 96 bits of 2/π that are neither whole turns nor too small.
float reduce_angle(uint magnitude, out uint quarters)
{
    const uint first = (magnitude >> 23) - 120, mantissa = magnitude & 0x7fffff | 0x800000;
    uvec4 words = uvec4(TWO_OVER_PI[1], TWO_OVER_PI[2], TWO_OVER_PI[3], TWO_OVER_PI[4]);
    if (first >= 32) words = uvec4(words.yzw, TWO_OVER_PI[5]);
    if (first >= 64) words = uvec4(words.yzw, TWO_OVER_PI[6]);
    if (first >= 96) words = uvec4(words.yzw, TWO_OVER_PI[7]);
    if (first >= 128) words = uvec4(words.yzw, TWO_OVER_PI[8]);
    const uvec3 window = words.xyz << (first & 31) | words.yzw >> 1 >> 31 - (first & 31);

    uint carried, lost;
    umulExtended(mantissa, window.z, carried, lost);
    const uvec2 turns = wide_add(wide_multiply(window.yx, uvec2(mantissa, 0)), uvec2(carried, 0));
    quarters = turns.y + (1 << 29) >> 30;
    const uvec2 rest = wide_left(turns, 2), size = wide_negate_if(wide_is_negative(rest), rest);
    const float angle = (float(size.y) + float(size.x) * exp2(-32.0)) * 3.65729520e-10;
    return uintBitsToFloat(floatBitsToUint(angle) | rest.y & SIGN_BIT);
}

// The polynomials of this and of atan_of() are minimax fits of the relative error.
float sine_of(float x, bool cosine)
{
    const uint magnitude = magnitude_bits(x);
    uint quarters = 0;
    float r = uintBitsToFloat(magnitude);
    if (magnitude > floatBitsToUint(0.785398163))
        r = reduce_angle(magnitude, quarters);
    quarters += cosine ? 1 : floatBitsToUint(x) >> 31 << 1;

    const float z = r * r;
    const float odd = r + r * z * (-0.166666552 + z * (0.0083321603 - z * 0.000195152825));
    const float even =
        1.0 + z * (-0.5 + z * (0.0416666195 + z * (-0.0013886682 + z * 2.43835675e-5)));
    const uint bits = floatBitsToUint((quarters & 1) != 0 ? even : odd) ^ quarters >> 1 << 31;
    return uintBitsToFloat(magnitude < INFINITY_BITS ? bits : NAN_BITS);
}

float atan_of(float x)
{
    const float size = abs(limit_magnitude(x, 1e10)), t = size > 1 ? 1.0 / size : size, z = t * t;
    const float tail = -0.0755221248 + z * (0.0432118364 + z * (-0.0163679123 + z * 0.0029206879));
    const float middle = -0.142110556 + z * (0.106660038 + z * tail);
    const float near = t + t * z * (-0.333331525 + z * (0.199937731 + z * middle));
    return is_nan(x) ? x : with_sign_of(size > 1 ? 1.57079633 - near : near, x);
}

// For x >= 0: a Chebyshev fit with a relative error of 1.2e-7 (Numerical Recipes, 6.2).
float erfc_of(float x)
{
    const float fit[] = {0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807,
                         -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223};
    x = or_limit(x, 11);
    const float t = 1.0 / (1.0 + 0.5 * x);
    float sum = fit[0];
    [[unroll]] for (int i = 1; i < fit.length(); i++)
        sum = sum * t + fit[i];
    return t * exp(sum - x * x);
}

// Near zero these two take their Taylor series, where the closed forms cancel.
float erf_of(float x)
{
    const float held = or_limit(x, 11), s = held * held;
    const float series =
        1 + s * (-1 / 3.0 + s * (1 / 10.0 + s * (-1 / 42.0 + s * (1 / 216.0 - s / 1320.0))));
    return or_nan(x, with_sign_of(s < 0.25 ? 1.1283791671 * x * series : 1.0 - erfc_of(abs(x)), x));
}

float tanh_of(float x)
{
    const float held = or_limit(x, 11), s = held * held;
    const float series =
        1 + s * (-1 / 3.0 + s * (2 / 15.0 + s * (-17 / 315.0 + s * (62 / 2835.0))));
    const float far = 1.0 - 2.0 / (exp(2.0 * abs(held)) + 1.0);
    return or_nan(x, with_sign_of(s < 0.09 ? x * series : far, x));
}

float sigmoid_of(float x)
{
    const float small = exp(-abs(or_limit(x, 110)));
    return or_nan(x, (x < 0 ? small : 1.0) / (1.0 + small));
}

#endif
