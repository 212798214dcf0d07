// The steps, numbered as dn_step_op, and their arithmetic in float32.
#ifndef STEPS_GLSL
#define STEPS_GLSL

#include "dtype.glsl"
#include "functions.glsl"

const uint STEP_SET = 1, STEP_BORDER = 2, STEP_WHERE = 3, STEP_CAST = 4, STEP_CAST_SATURATE = 5,
           STEP_QUANTIZE = 6, STEP_DEQUANTIZE = 7, STEP_NEGATE = 8, STEP_RELU = 9, STEP_NOT = 10,
           STEP_SQRT = 11, STEP_EXP = 12, STEP_ERF = 13, STEP_TANH = 14, STEP_SIGMOID = 15,
           STEP_GELU = 16, STEP_GELU_TANH = 17, STEP_HARD_SWISH = 18, STEP_LEAKY_RELU = 19,
           STEP_HARD_SIGMOID = 20, STEP_ADD = 21, STEP_SUBTRACT = 22, STEP_MULTIPLY = 23,
           STEP_DIVIDE = 24, STEP_MOD = 25, STEP_FMOD = 26, STEP_MIN = 27, STEP_MAX = 28,
           STEP_POW = 29, STEP_EQUAL = 30, STEP_LESS = 31, STEP_GREATER = 32, STEP_AND = 33,
           STEP_OR = 34;

// Drivers turn a choice between the two sides of a comparison into min() or max(), which lose NaN.
float relu_of(float x)
{
    return floatBitsToUint(x) - (SIGN_BIT + 1) < INFINITY_BITS ? 0 : x;
}

float unit_interval(float x)
{
    return is_nan(x) ? x : x < 0 ? 0 : x > 1 ? 1 : x;
}

float gelu_of(float x)
{
    const float tail = 0.5 * erfc_of(abs(x) * 0.7071067812);
    return x * (x < 0 ? tail : 1.0 - tail);
}

// The steps from NEGATE to POW; any other gives x. For a swapped step, the caller swaps x and a.
// `precise` keeps one step's product from fusing with the next one's sum.
float apply_step(uint op, float x, float a, float b)
{
    switch (op) {
    case STEP_NEGATE: return uintBitsToFloat(floatBitsToUint(x) ^ SIGN_BIT);
    case STEP_RELU: return relu_of(x);
    case STEP_SQRT: return sqrt_of(x);
    case STEP_EXP: return exp_of(x);
    case STEP_ERF: return erf_of(x);
    case STEP_TANH: return tanh_of(x);
    case STEP_SIGMOID: return sigmoid_of(x);
    case STEP_GELU: return gelu_of(x);
    case STEP_GELU_TANH: return x * sigmoid_of(1.5957691216 * (x + 0.044715 * x * x * x));
    case STEP_HARD_SWISH: return x * unit_interval(x * (1 / 6.0) + 0.5);
    case STEP_LEAKY_RELU: return x < 0 ? a * x : x;
    case STEP_HARD_SIGMOID: return unit_interval(a * x + b);
    case STEP_ADD: { precise float sum = x + a; return sum; }
    case STEP_SUBTRACT: { precise float difference = x - a; return difference; }
    case STEP_MULTIPLY: { precise float product = x * a; return product; }
    case STEP_DIVIDE: return divide_exactly(x, a);
    case STEP_MOD:
    case STEP_FMOD: {
        const float rest = remainder_of(x, a);
        if (op == STEP_FMOD)
            return rest;
        return rest == 0 ? with_sign_of(0, a) : (rest < 0) != (a < 0) ? rest + a : rest;
    }
    case STEP_MIN: return is_nan(a) ? a : is_nan(x) ? x : a < x ? a : x;
    case STEP_MAX: return is_nan(a) ? a : is_nan(x) ? x : a > x ? a : x;
    case STEP_POW: return power_of(x, a);
    default: return x;
    }
}

#endif
