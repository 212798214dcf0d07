// One step on one element of any type. float64 arithmetic is there only under WITH_FLOAT64.
#ifndef ELEMENT_GLSL
#define ELEMENT_GLSL

#include "cast.glsl"
#include "steps.glsl"
#ifdef WITH_FLOAT64
#include "double.glsl"
#endif

uvec2 integer_division(uint op, uvec2 x, uvec2 a, bool signed)
{
    if (a == WIDE_ZERO)
        return WIDE_ZERO;
    const bool x_negative = signed && wide_is_negative(x);
    const bool a_negative = signed && wide_is_negative(a);
    uvec2 rest;
    const uvec2 quotient =
        wide_divide(wide_negate_if(x_negative, x), wide_negate_if(a_negative, a), rest);
    if (op == STEP_DIVIDE)
        return wide_negate_if(x_negative != a_negative, quotient);
    rest = wide_negate_if(x_negative, rest);
    const bool crosses = op == STEP_MOD && rest != WIDE_ZERO && x_negative != a_negative;
    return crosses ? wide_add(rest, a) : rest;
}

uvec2 integer_power(uvec2 x, uvec2 a, bool signed)
{
    // A negative exponent leaves something only of 1 and -1, and of those by its parity.
    if (signed && wide_is_negative(a)) {
        if (x != WIDE_ONE && x != uvec2(~0u))
            return WIDE_ZERO;
        a &= WIDE_ONE;
    }
    uvec2 result = WIDE_ONE;
    for (; a != WIDE_ZERO; a = wide_right(a, 1), x = wide_multiply(x, x))
        result = (a.x & 1) != 0 ? wide_multiply(result, x) : result;
    return result;
}

// On values extended to 64 bits.
uvec2 integer_step(uint op, uvec2 x, uvec2 a, bool signed)
{
    const uvec2 flip = uvec2(0, signed ? SIGN_BIT : 0);
    const bool less = wide_less(x ^ flip, a ^ flip);
    switch (op) {
    case STEP_NEGATE: return wide_negate_if(true, x);
    case STEP_RELU: return signed && wide_is_negative(x) ? WIDE_ZERO : x;
    case STEP_NOT: return uvec2(x == WIDE_ZERO, 0);
    case STEP_ADD: return wide_add(x, a);
    case STEP_SUBTRACT: return wide_subtract(x, a);
    case STEP_MULTIPLY: return wide_multiply(x, a);
    case STEP_DIVIDE:
    case STEP_MOD:
    case STEP_FMOD: return integer_division(op, x, a, signed);
    case STEP_MIN: return less ? x : a;
    case STEP_MAX: return less ? a : x;
    case STEP_POW: return integer_power(x, a, signed);
    case STEP_EQUAL: return uvec2(x == a, 0);
    case STEP_LESS: return uvec2(less, 0);
    case STEP_GREATER: return uvec2(!less && x != a, 0);
    case STEP_AND: return uvec2(x != WIDE_ZERO && a != WIDE_ZERO, 0);
    default: return uvec2(x != WIDE_ZERO || a != WIDE_ZERO, 0);
    }
}

// By the bits, which needs no float64 and keeps denormals apart.
bool compare_floats(uint op, uvec2 x, uvec2 a, uint dtype)
{
    const uvec2 mask = wide_mask(bits_of(dtype) - 1);
    const uvec2 x_rank = wide_negate_if((x & mask) != x, x & mask);
    const uvec2 a_rank = wide_negate_if((a & mask) != a, a & mask);
    const uvec2 flip = uvec2(0, SIGN_BIT);
    if (to_number(x, dtype).nan || to_number(a, dtype).nan)
        return false;
    if (op == STEP_EQUAL || x_rank == a_rank)
        return op == STEP_EQUAL && x_rank == a_rank;
    return wide_less(x_rank ^ flip, a_rank ^ flip) == (op == STEP_LESS);
}

// The steps from NEGATE on. `dtype` is x's; `a` has it too, unless it is a float32 parameter.
uvec2 arithmetic_step(uint op, uint dtype, uvec2 x, uvec2 a, uvec2 b)
{
    if (!is_float(dtype)) {
        const uvec2 result = integer_step(op, extend_integer(x, dtype), extend_integer(a, dtype),
                                          is_signed_integer(dtype));
        return dtype == BOOL ? uvec2(result != WIDE_ZERO, 0) : result & wide_mask(bits_of(dtype));
    }
    if (op >= STEP_EQUAL)
        return uvec2(compare_floats(op, x, a, dtype), 0);
    if (op == STEP_NEGATE)
        return x ^ wide_left(WIDE_ONE, bits_of(dtype) - 1);

    const float beta = uintBitsToFloat(b.x);
#ifdef WITH_FLOAT64
    if (dtype == FLOAT64) {
        const double argument = op < STEP_ADD ? uintBitsToFloat(a.x) : packDouble2x32(a);
        return unpackDouble2x32(apply_step(op, packDouble2x32(x), argument, double(beta)));
    }
#endif
    const float argument = to_float(a.x, op < STEP_ADD ? FLOAT32 : dtype);
    return uvec2(from_float(apply_step(op, to_float(x.x, dtype), argument, beta), dtype, false), 0);
}

uvec2 quantize(float x, float scale, uvec2 zero_point, uint dtype)
{
    // Only a quotient near a tie needs the exact division.
    float quotient = x / scale;
    const bool clear = abs(fract(quotient) - 0.5) > abs(quotient) * exp2(-20.0) &&
                       magnitude_bits(x) >= 1 << 23 && magnitude_bits(scale) - (1 << 23) < 252 << 23;
    [[dont_flatten]] if (is_float(dtype) || !(clear || magnitude_bits(x) == 0 && scale > 0))
        quotient = divide_exactly(x, scale);

    if (is_float(dtype)) {
        precise float sum = quotient + to_float(zero_point.x, dtype);
        return is_nan(quotient) ? zero_point : uvec2(from_float(sum, dtype, true), 0);
    }
    if (is_nan(quotient))
        return zero_point;
    if (float_holds(dtype))
        return uvec2(truncate_to(roundEven(quotient) + to_float(zero_point.x, dtype), dtype), 0);

    const float whole = clamp(roundEven(quotient), -exp2(33.0), exp2(33.0));
    const uvec2 steps = number_to_integer(to_number(uvec2(floatBitsToUint(whole), 0), FLOAT32), INT64);
    return number_to_integer(to_number(wide_add(steps, extend_integer(zero_point, dtype)), INT64), dtype);
}

float dequantize(uvec2 x, uint dtype, float scale, uvec2 zero_point)
{
    precise float difference = to_float(x.x, dtype) - to_float(zero_point.x, dtype);
    if (!float_holds(dtype)) {
        const uvec2 exact = wide_subtract(extend_integer(x, dtype), extend_integer(zero_point, dtype));
        difference = uintBitsToFloat(number_to_float(to_number(exact, INT64), FLOAT32, false).x);
    }
    precise float product = difference * scale;
    return product;
}

#endif
