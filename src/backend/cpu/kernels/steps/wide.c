#include "backend/cpu/kernels/steps/wide.h"

#include <math.h>

typedef double __attribute__((may_alias)) real;
typedef uint64_t __attribute__((may_alias)) word;

#define INPUT(type, k) (((const type *)in[k].values)[i & in[k].mask])

/* The case of a switch that stores an expression of x, a and b, for every value. */
#define EACH(step, type, expression)                                                               \
    case step:                                                                                     \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const type x = INPUT(type, 0), a = INPUT(type, 1), b = INPUT(type, 2);                 \
            (void)a, (void)b;                                                                      \
            to[i] = (expression);                                                                  \
        }                                                                                          \
        break

static double sigmoid(double x)
{
    const double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

static double within_unit(double x)
{
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

static double real_modulo(double x, double divisor)
{
    const double remainder = fmod(x, divisor);
    if (remainder == 0)
        return copysign(0, divisor);
    return (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

static void real_step(dn_step_op op, real *to, const dn_input *inputs, int64_t count)
{
    const dn_input in[] = {inputs[0], inputs[1], inputs[2]};
    switch (op) {
        EACH(DN_STEP_NEGATE, real, -x);
        EACH(DN_STEP_RELU, real, x < 0 ? 0 : x);
        EACH(DN_STEP_SQRT, real, sqrt(x));
        EACH(DN_STEP_EXP, real, exp(x));
        EACH(DN_STEP_ERF, real, erf(x));
        EACH(DN_STEP_TANH, real, tanh(x));
        EACH(DN_STEP_SIGMOID, real, sigmoid(x));
        EACH(DN_STEP_SILU, real, sigmoid(x) * x);
        EACH(DN_STEP_GELU, real, 0.5 * x * erfc(-x * M_SQRT1_2));
        EACH(DN_STEP_GELU_TANH, real,
             sigmoid(M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x)) * x);
        EACH(DN_STEP_HARD_SWISH, real, within_unit(x / 6 + 0.5) * x);
        EACH(DN_STEP_LEAKY_RELU, real, x < 0 ? x * a : x);
        EACH(DN_STEP_HARD_SIGMOID, real, within_unit(x * a + b));
        EACH(DN_STEP_LOG, real, log(x));
        EACH(DN_STEP_SIN, real, sin(x));
        EACH(DN_STEP_COS, real, cos(x));
        EACH(DN_STEP_ATAN, real, atan(x));
        EACH(DN_STEP_ADD, real, x + a);
        EACH(DN_STEP_SUBTRACT, real, x - a);
        EACH(DN_STEP_MULTIPLY, real, (x * a));
        EACH(DN_STEP_DIVIDE, real, x / a);
        EACH(DN_STEP_MOD, real, real_modulo(x, a));
        EACH(DN_STEP_FMOD, real, fmod(x, a));
        EACH(DN_STEP_MIN, real, x > a || isnan(a) ? a : x);
        EACH(DN_STEP_MAX, real, x < a || isnan(a) ? a : x);
        EACH(DN_STEP_POW, real, a == 2 ? x * x : pow(x, a));
        EACH(DN_STEP_PRELU, real, x < 0 ? x * a : x);
        EACH(DN_STEP_EQUAL, real, x == a);
        EACH(DN_STEP_LESS, real, x < a);
        EACH(DN_STEP_GREATER, real, x > a);
        DN_CASES_NOT_OF_FLOATS
        assert(!"the step takes no floats");
    }
}

/* Below, `sign` is the top bit for int64 and 0 for uint64. */
static uint64_t magnitude(uint64_t x, uint64_t sign)
{
    return x & sign ? -x : x;
}

static uint64_t quotient(uint64_t x, uint64_t divisor, uint64_t sign)
{
    const uint64_t size = divisor ? magnitude(x, sign) / magnitude(divisor, sign) : 0;
    return (x ^ divisor) & sign ? -size : size;
}

static uint64_t remainder_of(uint64_t x, uint64_t divisor, uint64_t sign)
{
    return divisor ? x - quotient(x, divisor, sign) * divisor : 0;
}

static uint64_t modulo(uint64_t x, uint64_t divisor, uint64_t sign)
{
    const uint64_t remainder = remainder_of(x, divisor, sign);
    return remainder && (remainder ^ divisor) & sign ? remainder + divisor : remainder;
}

/* A negative power truncates to 0, but for the bases 1 and -1. */
static uint64_t power(uint64_t base, uint64_t exponent, uint64_t sign)
{
    if (exponent & sign && magnitude(base, sign) != 1)
        return 0;
    uint64_t result = 1;
    for (; exponent; exponent /= 2, base *= base)
        result *= exponent % 2 ? base : 1;
    return result;
}

static uint64_t shifted_right(uint64_t x, uint64_t places, uint64_t sign)
{
    const uint64_t fill = x & sign ? UINT64_MAX : 0;
    return places < 64 ? (x ^ fill) >> places ^ fill : fill;
}

static void integer_step(dn_step_op op, uint64_t sign, word *to, const dn_input *inputs,
                         int64_t count)
{
    const dn_input in[] = {inputs[0], inputs[1], inputs[2]};
    switch (op) {
        EACH(DN_STEP_NEGATE, word, -x);
        EACH(DN_STEP_RELU, word, (x & sign) ? 0 : x);
        EACH(DN_STEP_ADD, word, x + a);
        EACH(DN_STEP_SUBTRACT, word, x - a);
        EACH(DN_STEP_MULTIPLY, word, (x * a));
        EACH(DN_STEP_DIVIDE, word, quotient(x, a, sign));
        EACH(DN_STEP_MOD, word, modulo(x, a, sign));
        EACH(DN_STEP_FMOD, word, remainder_of(x, a, sign));
        EACH(DN_STEP_MIN, word, (x ^ sign) > (a ^ sign) ? a : x);
        EACH(DN_STEP_MAX, word, (x ^ sign) < (a ^ sign) ? a : x);
        EACH(DN_STEP_POW, word, power(x, a, sign));
        EACH(DN_STEP_PRELU, word, (x & sign) ? x * a : x);
        EACH(DN_STEP_EQUAL, word, x == a);
        EACH(DN_STEP_LESS, word, (x ^ sign) < (a ^ sign));
        EACH(DN_STEP_GREATER, word, (x ^ sign) > (a ^ sign));
        EACH(DN_STEP_NOT, word, !x);
        EACH(DN_STEP_AND, word, (x && a));
        EACH(DN_STEP_OR, word, x || a);
        EACH(DN_STEP_BITWISE_NOT, word, ~x);
        EACH(DN_STEP_BITWISE_AND, word, (x & a));
        EACH(DN_STEP_BITWISE_OR, word, x | a);
        EACH(DN_STEP_BITWISE_XOR, word, x ^ a);
        EACH(DN_STEP_SHIFT_LEFT, word, a < 64 ? x << a : 0);
        EACH(DN_STEP_SHIFT_RIGHT, word, shifted_right(x, a, sign));
        DN_CASES_NOT_OF_INTEGERS
        assert(!"the step takes no integers");
    }
}

void dn_wide_step(dn_step_op op, dunnage_dtype dtype, void *to, const dn_input *inputs,
                  int64_t count)
{
    if (dtype == DUNNAGE_FLOAT64)
        real_step(op, to, inputs, count);
    else
        integer_step(op, (uint64_t)(dtype == DUNNAGE_INT64) << 63, to, inputs, count);
}
