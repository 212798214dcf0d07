#include "support/reference_move.h"

#include "layout/element.h"

#include <math.h>
#include <stdlib.h>

/* Holds the values of every integer type. */
__extension__ typedef __int128 whole;

static whole to_whole(uint64_t bits, dunnage_dtype dtype)
{
    if (dn_dtype_is_signed_integer(dtype))
        return (int64_t)dn_element_cast(bits, dtype, DUNNAGE_INT64, false);
    return bits;
}

static uint64_t from_real(double value, dunnage_dtype dtype)
{
    return dn_element_from_scalar(dunnage_real(value), dtype);
}

static whole whole_power(whole base, whole exponent)
{
    if (exponent < 0)
        return base == 1 || base == -1 ? whole_power(base, -exponent) : 0;
    if (exponent == 0)
        return 1;
    const uint64_t root = (uint64_t)whole_power(base, exponent / 2);
    return root * root * (exponent % 2 ? (uint64_t)base : 1);
}

static whole whole_step(dn_step_op op, whole x, whole a)
{
    /* clang-format off */
    switch (op) {
    case DN_STEP_NEGATE:   return -x;
    case DN_STEP_RELU:     return x < 0 ? 0 : x;
    case DN_STEP_NOT:      return !x;
    case DN_STEP_ADD:      return x + a;
    case DN_STEP_SUBTRACT: return x - a;
    case DN_STEP_MULTIPLY: return (uint64_t)((uint64_t)x * (uint64_t)a);
    case DN_STEP_DIVIDE:   return a ? x / a : 0;
    case DN_STEP_MOD:      return a ? (x % a + a) % a : 0;
    case DN_STEP_FMOD:     return a ? x % a : 0;
    case DN_STEP_MIN:      return x < a ? x : a;
    case DN_STEP_MAX:      return x > a ? x : a;
    case DN_STEP_POW:      return whole_power(x, a);
    case DN_STEP_PRELU:    return x < 0 ? (whole)(uint64_t)((uint64_t)x * (uint64_t)a) : x;
    case DN_STEP_EQUAL:    return x == a;
    case DN_STEP_LESS:     return x < a;
    case DN_STEP_GREATER:  return x > a;
    case DN_STEP_AND:      return x && a;
    case DN_STEP_OR:       return x || a;
    case DN_STEP_BITWISE_NOT: return -1 - x;
    case DN_STEP_BITWISE_AND: return x & a;
    case DN_STEP_BITWISE_OR:  return x | a;
    case DN_STEP_BITWISE_XOR: return x ^ a;
    case DN_STEP_SHIFT_LEFT:  return a < 0 || a > 63 ? 0 : x * ((whole)1 << a);
    case DN_STEP_SHIFT_RIGHT: return x >> (a < 0 || a > 64 ? 64 : a);
    DN_CASES_NOT_OF_INTEGERS break;
    }
    abort();
    /* clang-format on */
}

static double floored_remainder(double x, double a)
{
    const double rest = fmod(x, a);
    return rest == 0 ? copysign(0, a) : signbit(rest) == signbit(a) ? rest : rest + a;
}

static double unit_clamp(double x)
{
    return isnan(x) ? x : fmin(fmax(x, 0), 1);
}

static double real_step(dn_step_op op, double x, double a, double b)
{
    const double gelu_angle = sqrt(2 / M_PI) * (x + 0.044715 * x * x * x);
    /* clang-format off */
    switch (op) {
    case DN_STEP_NEGATE:       return -x;
    case DN_STEP_RELU:         return x < 0 ? 0 : x;
    case DN_STEP_SQRT:         return sqrt(x);
    case DN_STEP_EXP:          return exp(x);
    case DN_STEP_ERF:          return erf(x);
    case DN_STEP_TANH:         return tanh(x);
    case DN_STEP_SIGMOID:      return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
    case DN_STEP_SILU:         return x < 0 ? x * exp(x) / (1 + exp(x)) : x / (1 + exp(-x));
    case DN_STEP_GELU:         return x * (erfc(-x / sqrt(2)) / 2);
    case DN_STEP_GELU_TANH:    return x / (1 + exp(-2 * gelu_angle));
    case DN_STEP_HARD_SWISH:   return x * unit_clamp(x / 6 + 0.5);
    case DN_STEP_LEAKY_RELU:   return x < 0 ? a * x : x;
    case DN_STEP_HARD_SIGMOID: return unit_clamp(a * x + b);
    case DN_STEP_LOG:          return log(x);
    case DN_STEP_SIN:          return sin(x);
    case DN_STEP_COS:          return cos(x);
    case DN_STEP_ATAN:         return atan(x);
    case DN_STEP_ADD:          return x + a;
    case DN_STEP_SUBTRACT:     return x - a;
    case DN_STEP_MULTIPLY:     return x * a;
    case DN_STEP_DIVIDE:       return x / a;
    case DN_STEP_MOD:          return floored_remainder(x, a);
    case DN_STEP_FMOD:         return fmod(x, a);
    case DN_STEP_MIN:          return isnan(a) || a < x ? a : x;
    case DN_STEP_MAX:          return isnan(a) || a > x ? a : x;
    case DN_STEP_POW:          return pow(x, a);
    case DN_STEP_PRELU:        return x < 0 ? x * a : x;
    case DN_STEP_EQUAL:        return x == a;
    case DN_STEP_LESS:         return x < a;
    case DN_STEP_GREATER:      return x > a;
    DN_CASES_NOT_OF_FLOATS     break;
    }
    abort();
    /* clang-format on */
}

static uint64_t quantize(float x, float scale, uint64_t zero_point, dunnage_dtype dtype)
{
    const float ratio = x / scale;
    const double zero = dn_element_to_double(zero_point, dtype);
    if (dn_dtype_is_float(dtype))
        return dn_element_cast(from_real(ratio + (float)zero, DUNNAGE_FLOAT32), DUNNAGE_FLOAT32,
                               dtype, true);
    return isnan(ratio) ? zero_point : from_real(nearbyintf(ratio) + zero, dtype);
}

static double real_of(const dn_argument *argument, uint64_t bits)
{
    return bits ? dn_element_to_double(bits, argument->dtype) : 0;
}

uint64_t reference_step(const dn_step *step, dunnage_dtype dtype, uint64_t x, uint64_t a,
                        uint64_t b)
{
    const uint64_t first = step->swapped ? a : x, second = step->swapped ? x : a;
    switch (step->op) {
    case DN_STEP_SET:
        return a;
    case DN_STEP_WHERE:
        return b ? first : second;
    case DN_STEP_CAST:
    case DN_STEP_CAST_SATURATE:
        return dn_element_cast(x, dtype, step->dtype, step->op == DN_STEP_CAST_SATURATE);
    case DN_STEP_QUANTIZE:
        return quantize((float)dn_element_to_double(x, dtype), (float)real_of(&step->a, a), b,
                        step->dtype);
    case DN_STEP_DEQUANTIZE: {
        const double difference = dn_element_to_double(x, dtype) - real_of(&step->b, b);
        return from_real((float)difference * (float)real_of(&step->a, a), step->dtype);
    }
    case DN_STEP_MULTIPLY_ADD: {
        const float product = (float)real_of(&step->a, a) * (float)real_of(&step->b, b);
        return from_real((float)dn_element_to_double(x, dtype) + product, step->dtype);
    }
    default:
        break;
    }

    if (!dn_dtype_is_float(dtype)) {
        const whole result = whole_step(step->op, to_whole(first, dtype), to_whole(second, dtype));
        return dn_element_cast((uint64_t)result, DUNNAGE_UINT64, step->dtype, false);
    }
    /* A double has more than twice a float's digits, so rounding to it first changes nothing. */
    const double value = dn_element_to_double(x, dtype), argument = real_of(&step->a, a);
    const double result = real_step(step->op, step->swapped ? argument : value,
                                    step->swapped ? value : argument, real_of(&step->b, b));
    return from_real(dtype == DUNNAGE_FLOAT64 ? result : (float)result, step->dtype);
}
