// The steps' arithmetic in float32.
#ifndef STEPS_GLSL
#define STEPS_GLSL

#include "dtype.glsl"
#include "functions.glsl"
#include "step_word.glsl"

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

float modulo_of(float x, float a)
{
    const float rest = remainder_of(x, a);
    return rest == 0 ? with_sign_of(0, a) : (rest < 0) != (a < 0) ? rest + a : rest;
}

// `precise` keeps one step's product from fusing with the next one's sum.
float sum_of(float x, float a) { precise float sum = x + a; return sum; }
float difference_of(float x, float a) { precise float difference = x - a; return difference; }
float product_of(float x, float a) { precise float product = x * a; return product; }

// Each step of floats has an expression of x, a and b here, or the switch below does not compile.
#define FLOAT_NEGATE uintBitsToFloat(floatBitsToUint(x) ^ SIGN_BIT)
#define FLOAT_RELU relu_of(x)
#define FLOAT_SQRT sqrt_of(x)
#define FLOAT_EXP exp_of(x)
#define FLOAT_ERF erf_of(x)
#define FLOAT_TANH tanh_of(x)
#define FLOAT_SIGMOID sigmoid_of(x)
#define FLOAT_SILU x * sigmoid_of(x)
#define FLOAT_GELU gelu_of(x)
#define FLOAT_GELU_TANH x * sigmoid_of(1.5957691216 * (x + 0.044715 * x * x * x))
#define FLOAT_HARD_SWISH x * unit_interval(x * (1 / 6.0) + 0.5)
#define FLOAT_LEAKY_RELU x < 0 ? a * x : x
#define FLOAT_HARD_SIGMOID unit_interval(a * x + b)
#define FLOAT_LOG log_of(x)
#define FLOAT_SIN sine_of(x, false)
#define FLOAT_COS sine_of(x, true)
#define FLOAT_ATAN atan_of(x)
#define FLOAT_ADD sum_of(x, a)
#define FLOAT_SUBTRACT difference_of(x, a)
#define FLOAT_MULTIPLY product_of(x, a)
#define FLOAT_DIVIDE divide_exactly(x, a)
#define FLOAT_MOD modulo_of(x, a)
#define FLOAT_FMOD remainder_of(x, a)
#define FLOAT_MIN is_nan(a) ? a : is_nan(x) ? x : a < x ? a : x
#define FLOAT_MAX is_nan(a) ? a : is_nan(x) ? x : a > x ? a : x
#define FLOAT_POW power_of(x, a)
#define FLOAT_PRELU x < 0 ? product_of(x, a) : x

#define FLOAT_CASE(number, NAME, name, onnx, arity, parameters, cost, traits) \
    case number: return FLOAT_##NAME;

// A cast gives x, which the caller then rounds. For a swapped step, the caller swaps x and a.
float apply_step(uint op, float x, float a, float b)
{
    switch (op) {
        DN_EACH_FLOAT_STEP(FLOAT_CASE)
    }
    return x;
}

#endif
