// The steps' arithmetic in float64. GLSL has no exp or log for it, so they are series.
#ifndef DOUBLE_GLSL
#define DOUBLE_GLSL

const double LN2_HIGH = 0.693147180369123816490lf, LN2_LOW = 1.90821492927058770002e-10lf;
const uvec2 DOUBLE_INFINITY = uvec2(0, 0x7ff00000), DOUBLE_NAN = uvec2(0, 0x7ff80000);

uvec2 magnitude_bits(double x)
{
    return unpackDouble2x32(x) & uvec2(~0u, ~SIGN_BIT);
}

bool is_nan(double x)
{
    return wide_less(DOUBLE_INFINITY, magnitude_bits(x));
}

double with_sign_of(double magnitude, double x)
{
    return packDouble2x32(magnitude_bits(magnitude) | unpackDouble2x32(x) & uvec2(0, SIGN_BIT));
}

double power_of_two(int exponent)
{
    return packDouble2x32(uvec2(0, exponent + 1023 << 20));
}

double exp_of(double x)
{
    const double held = clamp(x, -750.0lf, 710.0lf);
    const int k = int(roundEven(held * 1.4426950408889634lf));
    precise double r = (held - k * LN2_HIGH) - k * LN2_LOW;
    double sum = 1;
    for (int n = 14; n > 0; n--)
        sum = 1 + sum * r / n;
    precise double scaled = sum * power_of_two(k / 2) * power_of_two(k - k / 2);
    return is_nan(x) ? x : scaled;
}

// For x > 0, by the series of atanh on a mantissa near 1.
double log_of(double x)
{
    const Number number = to_number(unpackDouble2x32(x), FLOAT64);
    const int top = wide_top_bit(number.mantissa);
    const uvec2 fraction = wide_left(number.mantissa, 52 - top) & wide_mask(52);
    const bool halved = fraction.y > 0x6a09e;
    const double m = packDouble2x32(fraction | uvec2(0, halved ? 0x3fe00000 : 0x3ff00000));
    const double z = (m - 1) / (m + 1), k = number.exponent + top + int(halved);
    double sum = 0;
    for (int n = 23; n > 0; n -= 2)
        sum = sum * z * z + 1.0lf / n;
    return k * LN2_HIGH + (2 * z * sum + k * LN2_LOW);
}

double erf_of(double x)
{
    if (abs(x) > 6)
        return with_sign_of(1.0lf, x);
    double term = x, sum = x;
    for (int n = 3; abs(term) > 1e-17lf * abs(sum); n += 2) {
        term *= 2 * x * x / n;
        sum += term;
    }
    return 1.1283791670955126lf * exp_of(-x * x) * sum;
}

double sigmoid_of(double x)
{
    const double small = exp_of(-abs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

// Lambert's continued fraction near zero, where the closed form cancels.
double tanh_of(double x)
{
    double fraction = 19;
    for (int n = 17; n > 0; n -= 2)
        fraction = n + x * x / fraction;
    return abs(x) < 0.5 ? x / fraction : 2 * sigmoid_of(2 * x) - 1;
}

double remainder_of(double x, double y)
{
    const uvec2 top = magnitude_bits(x), bottom = magnitude_bits(y);
    if (!wide_less(top, DOUBLE_INFINITY) || bottom == WIDE_ZERO || is_nan(y))
        return packDouble2x32(DOUBLE_NAN);
    if (wide_less(top, bottom))
        return x;
    Number rest = to_number(unpackDouble2x32(x), FLOAT64);
    const Number divisor = to_number(bottom, FLOAT64);
    do {
        const int shift = min(rest.exponent - divisor.exponent, 11);
        wide_divide(wide_left(rest.mantissa, shift), divisor.mantissa, rest.mantissa);
        rest.exponent -= shift;
    } while (rest.exponent > divisor.exponent);
    return packDouble2x32(number_to_float(rest, FLOAT64, false));
}

double power_of(double x, double y)
{
    if (magnitude_bits(y) == WIDE_ZERO || unpackDouble2x32(x) == unpackDouble2x32(1.0lf))
        return 1;
    const bool whole = y == floor(y), odd = whole && fract(y * 0.5) == 0.5;
    if (is_nan(x) || is_nan(y) || (x < 0 && !whole && magnitude_bits(x) != DOUBLE_INFINITY))
        return packDouble2x32(DOUBLE_NAN);

    double result = 1;
    if (whole && abs(y) < 64) {
        double base = y < 0 ? 1 / abs(x) : abs(x);
        for (uint n = uint(abs(y)); n != 0; n >>= 1, base *= base)
            result *= (n & 1) != 0 ? base : 1;
    } else if (x == 0 || magnitude_bits(x) == DOUBLE_INFINITY) {
        result = (x == 0) == (y < 0) ? packDouble2x32(DOUBLE_INFINITY) : 0;
    } else if (abs(x) != 1) {
        result = exp_of(y * log_of(abs(x)));
    }
    return odd ? with_sign_of(result, x) : result;
}

double unit_interval(double x)
{
    return is_nan(x) ? x : x < 0 ? 0 : x > 1 ? 1 : x;
}

// As the float32 one of steps.glsl.
double apply_step(uint op, double x, double a, double b)
{
    switch (op) {
    case STEP_RELU: return is_nan(x) ? x : x < 0 ? 0 : x;
    case STEP_SQRT: return sqrt(x);
    case STEP_EXP: return exp_of(x);
    case STEP_ERF: return erf_of(x);
    case STEP_TANH: return tanh_of(x);
    case STEP_SIGMOID: return sigmoid_of(x);
    case STEP_GELU: return 0.5 * x * (1 + erf_of(x * 0.7071067811865476lf));
    case STEP_GELU_TANH: return x * sigmoid_of(1.5957691216057308lf * (x + 0.044715lf * x * x * x));
    case STEP_HARD_SWISH: return x * unit_interval(x / 6 + 0.5);
    case STEP_LEAKY_RELU: return x < 0 ? a * x : x;
    case STEP_HARD_SIGMOID: return unit_interval(a * x + b);
    case STEP_ADD: { precise double sum = x + a; return sum; }
    case STEP_SUBTRACT: { precise double difference = x - a; return difference; }
    case STEP_MULTIPLY: { precise double product = x * a; return product; }
    case STEP_DIVIDE: { precise double quotient = x / a; return quotient; }
    case STEP_MOD:
    case STEP_FMOD: {
        const double rest = remainder_of(x, a);
        if (op == STEP_FMOD)
            return rest;
        return rest == 0 ? with_sign_of(0.0lf, a) : (rest < 0) != (a < 0) ? rest + a : rest;
    }
    case STEP_MIN: return is_nan(a) ? a : is_nan(x) ? x : a < x ? a : x;
    case STEP_MAX: return is_nan(a) ? a : is_nan(x) ? x : a > x ? a : x;
    case STEP_POW: return power_of(x, a);
    default: return x;
    }
}

#endif
