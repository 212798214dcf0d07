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

// A negative count is a large one, and so moves every bit out.
uvec2 integer_shift_right(uvec2 x, uvec2 a, bool signed)
{
    const uvec2 fill = uvec2(signed && wide_is_negative(x) ? ~0u : 0);
    return wide_less(a, uvec2(64, 0)) ? wide_right(x ^ fill, a.x) ^ fill : fill;
}

// Each step of integers or bools has an expression here, or the switch below does not compile.
#define INTEGER_NEGATE wide_negate_if(true, x)
#define INTEGER_RELU signed && wide_is_negative(x) ? WIDE_ZERO : x
#define INTEGER_NOT uvec2(x == WIDE_ZERO, 0)
#define INTEGER_ADD wide_add(x, a)
#define INTEGER_SUBTRACT wide_subtract(x, a)
#define INTEGER_MULTIPLY wide_multiply(x, a)
#define INTEGER_DIVIDE divided
#define INTEGER_MOD divided
#define INTEGER_FMOD divided
#define INTEGER_MIN less ? x : a
#define INTEGER_MAX less ? a : x
#define INTEGER_POW integer_power(x, a, signed)
#define INTEGER_PRELU signed && wide_is_negative(x) ? wide_multiply(x, a) : x
#define INTEGER_EQUAL uvec2(x == a, 0)
#define INTEGER_LESS uvec2(less, 0)
#define INTEGER_GREATER uvec2(!less && x != a, 0)
#define INTEGER_AND uvec2(x != WIDE_ZERO && a != WIDE_ZERO, 0)
#define INTEGER_OR uvec2(x != WIDE_ZERO || a != WIDE_ZERO, 0)
#define INTEGER_BITWISE_NOT ~x
#define INTEGER_BITWISE_AND x & a
#define INTEGER_BITWISE_OR x | a
#define INTEGER_BITWISE_XOR x ^ a
#define INTEGER_SHIFT_LEFT wide_less(a, uvec2(64, 0)) ? wide_left(x, a.x) : WIDE_ZERO
#define INTEGER_SHIFT_RIGHT integer_shift_right(x, a, signed)

#define INTEGER_CASE(number, NAME, name, onnx, arity, parameters, cost, traits) \
    case number: return INTEGER_##NAME;

// On values extended to 64 bits. The long division is inlined once, for its three steps.
uvec2 integer_step(uint op, uvec2 x, uvec2 a, bool signed)
{
    const uvec2 flip = uvec2(0, signed ? SIGN_BIT : 0);
    const bool less = wide_less(x ^ flip, a ^ flip);
    const bool divides = op == STEP_DIVIDE || op == STEP_MOD || op == STEP_FMOD;
    const uvec2 divided = divides ? integer_division(op, x, a, signed) : x;
    switch (op) {
        DN_EACH_INTEGER_STEP(INTEGER_CASE)
    }
    return x;
}

// By the bits, which needs no float64 and keeps denormals apart.
bool compare_floats(uint op, uvec2 x, uvec2 a, uint dtype)
{
    const uvec2 mask = wide_mask(bits_of(dtype) - 1), flip = uvec2(0, SIGN_BIT);
    const uvec2 x_rank = wide_negate_if((x & mask) != x, x & mask) ^ flip;
    const uvec2 a_rank = wide_negate_if((a & mask) != a, a & mask) ^ flip;
    const uvec2 largest = overflow_code(dtype) - uvec2(lacks_infinity(dtype), 0);
    if (wide_less(largest, x & mask) || wide_less(largest, a & mask))
        return false;
    return x_rank == a_rank ? op == STEP_EQUAL
                            : op == (wide_less(x_rank, a_rank) ? STEP_LESS : STEP_GREATER);
}

// What a step gives before it is rounded to its type.
struct Result {
    uvec2 bits;
    uint dtype;
};

Result float_result(float x)
{
    return Result(uvec2(floatBitsToUint(x), 0), FLOAT32);
}

// A step that is a function. `a` has x's type, unless it is a float32 parameter.
Result arithmetic_step(uint op, uint dtype, uvec2 x, uint a_dtype, uvec2 a, uvec2 b)
{
    if (!is_float(dtype)) {
        return Result(integer_step(op, extend_integer(x, dtype), extend_integer(a, dtype),
                                   is_signed_integer(dtype)), UINT64);
    }
    if (is_comparison(op))
        return Result(uvec2(compare_floats(op, x, a, dtype), 0), BOOL);
    if (op == STEP_NEGATE)
        return Result(x ^ wide_left(WIDE_ONE, bits_of(dtype) - 1), dtype);

    const float beta = uintBitsToFloat(b.x);
#ifdef WITH_FLOAT64
    if (dtype == FLOAT64) {
        const double argument = a_dtype == FLOAT32 ? uintBitsToFloat(a.x) : packDouble2x32(a);
        return Result(unpackDouble2x32(apply_step(op, packDouble2x32(x), argument, double(beta))), dtype);
    }
#endif
    return float_result(apply_step(op, to_float(x.x, dtype), to_float(a.x, a_dtype), beta));
}

// The 33-bit sum of a whole float and a 32-bit zero point, saturated.
uvec2 add_zero_point(float whole, uvec2 zero_point, uint dtype)
{
    const uint magnitude = abs(whole) < exp2(32.0) ? uint(abs(whole)) : ~0u;
    const uvec2 sum = wide_add(wide_negate_if(whole < 0, uvec2(magnitude, 0)),
                               uvec2(zero_point.x ^ (dtype == INT32 ? SIGN_BIT : 0), 0));
    const uint held = sum.y == 0 ? sum.x : wide_is_negative(sum) ? 0 : ~0u;
    return uvec2(held ^ (dtype == INT32 ? SIGN_BIT : 0), 0);
}

// The result is cast with saturation.
Result quantize(float x, float scale, uvec2 zero_point, uint dtype)
{
    const float quotient = is_float(dtype) ? divide_exactly(x, scale) : nearest_level(x, scale);
    if (!float_holds(dtype))
        return Result(add_zero_point(quotient, zero_point, dtype), dtype);
    precise float sum = quotient + to_float(zero_point.x, dtype);
    return float_result(sum);
}

Result dequantize(uvec2 x, uint dtype, float scale, uvec2 zero_point)
{
    precise float difference = to_float(x.x, dtype) - to_float(zero_point.x, dtype);
    if (!float_holds(dtype)) {
        const bool below = dtype == INT32 ? int(x.x) < int(zero_point.x) : x.x < zero_point.x;
        difference = below ? -float(zero_point.x - x.x) : float(x.x - zero_point.x);
    }
    precise float product = difference * scale;
    return float_result(product);
}

#endif
