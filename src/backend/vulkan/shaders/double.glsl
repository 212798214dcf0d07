// The steps' arithmetic in float64. GLSL has no elementary functions for it, so they are series.
#ifndef DOUBLE_GLSL
#define DOUBLE_GLSL

const double LN2_HIGH = 0.693147180369123816490lf, LN2_LOW = 1.90821492927058770002e-10lf;
const double HALF_PI = 1.5707963267948966lf;
const uvec2 DOUBLE_INFINITY = uvec2(0, 0x7ff00000), DOUBLE_NAN = uvec2(0, 0x7ff80000);

uvec2 magnitude_bits(double x)
{
    return unpackDouble2x32(x) & uvec2(~0u, ~SIGN_BIT);
}

bool is_nan(double x)
{
    return wide_less(DOUBLE_INFINITY, magnitude_bits(x));
}

bool has_sign(double x)
{
    return wide_is_negative(unpackDouble2x32(x));
}

bool is_finite_nonzero(uvec2 magnitude)
{
    return magnitude != WIDE_ZERO && wide_less(magnitude, DOUBLE_INFINITY);
}

double with_sign_of(double magnitude, double x)
{
    return packDouble2x32(magnitude_bits(magnitude) | unpackDouble2x32(x) & uvec2(0, SIGN_BIT));
}

// Finite whatever x is: NaN gives the limit too.
double limit_magnitude(double x, double limit)
{
    const uvec2 most = unpackDouble2x32(limit), magnitude = magnitude_bits(x);
    return with_sign_of(packDouble2x32(wide_less(magnitude, most) ? magnitude : most), x);
}

double sqrt_of(double x)
{
    const uvec2 bits = unpackDouble2x32(x);
    if (is_finite_nonzero(bits))
        return sqrt(x);
    return packDouble2x32(wide_less(uvec2(0, SIGN_BIT), bits) ? DOUBLE_NAN : bits);
}

double power_of_two(int exponent)
{
    return packDouble2x32(uvec2(0, exponent + 1023 << 20));
}

double exp_of(double x)
{
    const double held = limit_magnitude(x, 750.0lf);
    const int k = int(roundEven(held * 1.4426950408889634lf));
    precise double r = (held - k * LN2_HIGH) - k * LN2_LOW;
    double sum = 1;
    for (int n = 14; n > 0; n--)
        sum = 1 + sum * r / n;
    precise double scaled = sum * power_of_two(k / 2) * power_of_two(k - k / 2);
    return is_nan(x) ? x : scaled;
}

// By the series of atanh on a mantissa near 1.
double log_of(double x)
{
    const uvec2 bits = unpackDouble2x32(x);
    if (magnitude_bits(x) == WIDE_ZERO)
        return packDouble2x32(DOUBLE_INFINITY | uvec2(0, SIGN_BIT));
    if (!is_finite_nonzero(bits))
        return packDouble2x32(bits == DOUBLE_INFINITY ? bits : DOUBLE_NAN);
    const Number number = to_number(bits, FLOAT64);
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

// As the float32 one of functions.glsl, with 192 bits of 2/π.
double reduce_angle(uvec2 magnitude, out uint quarters)
{
    const uint first = (magnitude.y >> 20) - 1013;
    const uvec2 mantissa = magnitude & wide_mask(52) | uvec2(0, 1 << 20);
    // Long multiplication, from the lowest word up. The last four words of the product are kept.
    uvec2 carried = WIDE_ZERO;
    uvec4 turns = uvec4(0);
    for (uint word = first / 32 + 6; word > first / 32; word--) {
        const uint factor = wide_left(uvec2(TWO_OVER_PI[word], TWO_OVER_PI[word - 1]), first % 32).y;
        const uvec2 low = wide_add(wide_multiply(uvec2(mantissa.x, 0), uvec2(factor, 0)),
                                   uvec2(carried.x, 0));
        carried = wide_add(wide_multiply(uvec2(mantissa.y, 0), uvec2(factor, 0)),
                           wide_add(uvec2(low.y, 0), uvec2(carried.y, 0)));
        turns = uvec4(turns.yzw, low.x);
    }
    quarters = turns.w + (1 << 29) >> 30;
    precise double rest = double(int(turns.w << 2) >> 2) + turns.z * power_of_two(-32) +
                          turns.y * power_of_two(-64) + turns.x * power_of_two(-96);
    return rest * power_of_two(-30) * HALF_PI;
}

double sine_of(double x, bool cosine)
{
    const uvec2 magnitude = magnitude_bits(x);
    if (!wide_less(magnitude, DOUBLE_INFINITY))
        return packDouble2x32(DOUBLE_NAN);
    uint quarters = 0;
    double r = packDouble2x32(magnitude);
    if (r > HALF_PI / 2)
        r = reduce_angle(magnitude, quarters);
    quarters += cosine ? 1 : 2 * uint(has_sign(x));

    const bool even = (quarters & 1) != 0;
    double sum = 1;
    for (int n = even ? 18 : 19; n > 1; n -= 2)
        sum = 1 - sum * r * r / (n * (n - 1));
    return packDouble2x32(unpackDouble2x32(even ? sum : sum * r) ^ uvec2(0, quarters >> 1 << 31));
}

// Gauss's continued fraction, which gains 2.5 bits a term up to 1.
double atan_of(double x)
{
    const double size = abs(limit_magnitude(x, 1e20lf)), t = size > 1 ? 1 / size : size;
    double fraction = 45;
    for (int n = 22; n > 0; n--)
        fraction = 2 * n - 1 + n * n * t * t / fraction;
    return is_nan(x) ? x : with_sign_of(size > 1 ? HALF_PI - t / fraction : t / fraction, x);
}

double erf_of(double x)
{
    if (wide_less(unpackDouble2x32(6.0lf), magnitude_bits(x)))
        return is_nan(x) ? x : with_sign_of(1.0lf, x);
    double term = x, sum = x;
    for (int n = 3; abs(term) > 1e-17lf * abs(sum); n += 2) {
        term *= 2 * x * x / n;
        sum += term;
    }
    return with_sign_of(1.1283791670955126lf * exp_of(-x * x) * sum, x);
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
    const double size = abs(x) < 0.5 ? x / fraction : 2 * sigmoid_of(2 * abs(x)) - 1;
    return is_nan(x) ? x : with_sign_of(size, x);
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
    // Every exponent from here on is even, and takes any magnitude but 1 to zero or infinity.
    const double exponent = limit_magnitude(y, 1e20lf);
    const bool whole = exponent == floor(exponent), odd = fract(abs(exponent) * 0.5) == 0.5;
    const uvec2 magnitude = magnitude_bits(x);
    if (is_nan(x) || is_nan(y) || (has_sign(x) && is_finite_nonzero(magnitude) && !whole))
        return packDouble2x32(DOUBLE_NAN);

    double result = 1;
    if (!is_finite_nonzero(magnitude)) {
        const bool infinite = (magnitude == WIDE_ZERO) == has_sign(y);
        result = packDouble2x32(infinite ? DOUBLE_INFINITY : WIDE_ZERO);
    } else if (whole && abs(exponent) < 64) {
        double base = has_sign(y) ? 1 / abs(x) : abs(x);
        for (uint n = uint(abs(exponent)); n != 0; n >>= 1, base *= base)
            result *= (n & 1) != 0 ? base : 1;
    } else {
        result = exp_of(exponent * log_of(packDouble2x32(magnitude)));
    }
    return packDouble2x32(unpackDouble2x32(result) | unpackDouble2x32(x) & uvec2(0, uint(odd) << 31));
}

double unit_interval(double x)
{
    return is_nan(x) ? x : x < 0 ? 0 : x > 1 ? 1 : x;
}

double modulo_of(double x, double a)
{
    const double rest = remainder_of(x, a);
    return rest == 0 ? with_sign_of(0.0lf, a) : (rest < 0) != (a < 0) ? rest + a : rest;
}

double sum_of(double x, double a) { precise double sum = x + a; return sum; }
double difference_of(double x, double a) { precise double difference = x - a; return difference; }
double product_of(double x, double a) { precise double product = x * a; return product; }
double quotient_of(double x, double a) { precise double quotient = x / a; return quotient; }

// As those of float32 in steps.glsl.
#define DOUBLE_NEGATE -x
#define DOUBLE_RELU has_sign(x) && !is_nan(x) && magnitude_bits(x) != WIDE_ZERO ? 0 : x
#define DOUBLE_SQRT sqrt_of(x)
#define DOUBLE_EXP exp_of(x)
#define DOUBLE_ERF erf_of(x)
#define DOUBLE_TANH tanh_of(x)
#define DOUBLE_SIGMOID sigmoid_of(x)
#define DOUBLE_SILU x * sigmoid_of(x)
#define DOUBLE_GELU 0.5 * x * (1 + erf_of(x * 0.7071067811865476lf))
#define DOUBLE_GELU_TANH x * sigmoid_of(1.5957691216057308lf * (x + 0.044715lf * x * x * x))
#define DOUBLE_HARD_SWISH x * unit_interval(x / 6 + 0.5)
#define DOUBLE_LEAKY_RELU x < 0 ? a * x : x
#define DOUBLE_HARD_SIGMOID unit_interval(a * x + b)
#define DOUBLE_LOG log_of(x)
#define DOUBLE_SIN sine_of(x, false)
#define DOUBLE_COS sine_of(x, true)
#define DOUBLE_ATAN atan_of(x)
#define DOUBLE_ADD sum_of(x, a)
#define DOUBLE_SUBTRACT difference_of(x, a)
#define DOUBLE_MULTIPLY product_of(x, a)
#define DOUBLE_DIVIDE quotient_of(x, a)
#define DOUBLE_MOD modulo_of(x, a)
#define DOUBLE_FMOD remainder_of(x, a)
#define DOUBLE_MIN FLOAT_MIN
#define DOUBLE_MAX FLOAT_MAX
#define DOUBLE_POW power_of(x, a)
#define DOUBLE_PRELU x < 0 ? a * x : x

#define DOUBLE_CASE(number, NAME, name, onnx, arity, parameters, cost, traits) \
    case number: return DOUBLE_##NAME;

double apply_step(uint op, double x, double a, double b)
{
    switch (op) {
        DN_EACH_FLOAT_STEP(DOUBLE_CASE)
    }
    return x;
}

#endif
