/* Elementary functions on vectors, within a few units in the last place. The polynomials are
 * minimax fits of the relative error. */
#ifndef DN_BACKEND_CPU_SIMD_FUNCTIONS_H
#define DN_BACKEND_CPU_SIMD_FUNCTIONS_H

#include "backend/cpu/kernels/simd/vector.h"

#include <float.h>

/* As many as a vector of floats has. No function takes one, since it is wider than a register. */
typedef double dn_doubles __attribute__((vector_size(2 * DN_VECTOR_BYTES)));

/* The coefficients go from the highest power to the constant. */
DN_INLINE dn_floats dn_polynomial(dn_floats x, const float *coefficients, size_t count)
{
    dn_floats sum = dn_floats_of(coefficients[0]);
#pragma GCC unroll 16
    for (size_t i = 1; i < count; i++)
        sum = dn_multiply_add(sum, x, dn_floats_of(coefficients[i]));
    return sum;
}

/* To the nearest whole number, and to the even one from halfway. */
DN_INLINE dn_floats dn_round(dn_floats x)
{
#if DN_VECTOR_BYTES == 64
    return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT);
#elif DN_VECTOR_BYTES == 32
    return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT);
#elif defined(DN_NEON)
    return vrndnq_f32(x);
#else
    const dn_floats size = dn_magnitude(x);
    return dn_floats_select(size < 0x1p23F, dn_with_sign_of(size + 0x1p23F - 0x1p23F, x), x);
#endif
}

/* 2^n as two factors, so that scaling by both reaches denormals and infinity. */
DN_INLINE void dn_split_scale(dn_uints n, dn_floats factors[2])
{
    const dn_uints biased = n + 2 * 127, half = biased >> 1;
    factors[0] = (dn_floats)(half << 23);
    factors[1] = (dn_floats)((biased - half) << 23);
}

/* e^(x + rest), for |x| up to 170 and a small rest that x has no bits for. */
DN_INLINE dn_floats dn_exp_of_sum(dn_floats x, dn_floats rest)
{
    static const float series[] = {0.00139553519F, 0.00837169588F, 0.0416661315F, 0.166664943F,
                                   0.5F};
    /* Adding this leaves a whole number in the low bits. */
    const dn_floats shifter = dn_floats_of(0x1.8p23F);
    const dn_floats shifted = dn_multiply_add(x + rest, dn_floats_of(1.44269504F), shifter);
    const dn_floats twos = shifted - shifter;

    /* ln 2 in two parts, of which the first multiplies exactly. */
    dn_floats r = dn_multiply_add(twos, dn_floats_of(-0.693359375F), x);
    r += dn_multiply_add(twos, dn_floats_of(2.12194440e-4F), rest);
    const dn_floats power =
        dn_multiply_add(dn_polynomial(r, series, DN_COUNT_OF(series)), r * r, r) + 1.0F;

#if DN_VECTOR_BYTES == 64
    return _mm512_scalef_ps(power, twos);
#else
    dn_floats scale[2];
    dn_split_scale((dn_uints)shifted - (dn_uints)shifter, scale);
    return power * scale[0] * scale[1];
#endif
}

DN_INLINE dn_floats dn_exp(dn_floats x)
{
    return dn_exp_of_sum(dn_clamp(x, -128.0F, 128.0F), dn_floats_of(-0.0F));
}

/* The mantissa of a positive x, between √½ and √2, and the power of two that scales it to x. */
DN_INLINE dn_floats dn_mantissa(dn_floats x, dn_floats *twos)
{
    const dn_ints denormal = x < FLT_MIN;
    const dn_uints bits = (dn_uints)dn_floats_select(denormal, x * 0x1p23F, x);
    const dn_uints power = (bits - (dn_uints)dn_floats_of(0.707106781F)) & 0xff800000;
    *twos = __builtin_convertvector(((dn_ints)power >> 23) - (denormal & 23), dn_floats);
    return (dn_floats)(bits - power);
}

/* With a mantissa 1 + f near 1, its logarithm is 2 atanh(s) for s = f / (2 + f), and 2s = f - sf.
 */
DN_INLINE dn_floats dn_log(dn_floats x)
{
    static const float series[] = {2 / 9.0F, 2 / 7.0F, 2 / 5.0F, 2 / 3.0F};
    dn_floats twos;
    const dn_floats f = dn_mantissa(x, &twos) - 1.0F, s = f / (2.0F + f), square = s * s;
    const dn_floats tail = dn_polynomial(square, series, DN_COUNT_OF(series)) * square;
    const dn_floats small = dn_multiply_add(s, tail - f, twos * -2.12194440e-4F);
    const dn_floats finite = dn_multiply_add(twos, dn_floats_of(0.693359375F), f + small);
    const dn_floats other = dn_floats_select(x == 0.0F, dn_floats_of(-INFINITY),
                                             dn_floats_select(x < 0.0F, dn_floats_of(NAN), x));
    return dn_floats_select((x > 0.0F) & (x < INFINITY), finite, other);
}

/* 2^(a log₂ x) for a positive x. It is computed in double precision to 2^-35 or so, and so is
 * nearly always the nearest float. */
DN_INLINE dn_floats dn_positive_power(dn_floats x, dn_floats a)
{
    dn_floats twos;
    const dn_doubles mantissa = __builtin_convertvector(dn_mantissa(x, &twos), dn_doubles);
    const dn_doubles s = (mantissa - 1) / (mantissa + 1), square = s * s;
    dn_doubles series = {0};
#pragma GCC unroll 16
    for (int k = 17; k > 0; k -= 2)
        series = series * square + 2 * M_LOG2E / k;
    const dn_doubles exponent = (series * s + __builtin_convertvector(twos, dn_doubles)) *
                                __builtin_convertvector(a, dn_doubles);

    const dn_floats rough = __builtin_convertvector(exponent, dn_floats);
    const dn_floats whole = dn_round(dn_clamp(rough, -160.0F, 160.0F));
    const dn_doubles r = (exponent - __builtin_convertvector(whole, dn_doubles)) * M_LN2;
    dn_doubles power = {0};
#pragma GCC unroll 16
    for (int k = 9; k > 0; k--)
        power = (power + 1) * (r * (1.0 / k));

    dn_floats scale[2];
    dn_split_scale((dn_uints) __builtin_convertvector(whole, dn_ints), scale);
    power = (power + 1) * __builtin_convertvector(scale[0], dn_doubles) *
            __builtin_convertvector(scale[1], dn_doubles);
    return dn_floats_select(rough < -160.0F, dn_floats_of(0),
                            __builtin_convertvector(power, dn_floats));
}

/* Infinities, NaN, and results that are not real are left to the C library. */
DN_INLINE dn_floats dn_power(dn_floats x, dn_floats a)
{
    if (!dn_any(a != 2.0F))
        return x * x;
    const dn_floats size = dn_magnitude(x);
    const dn_ints whole = dn_round(a) == a, odd = whole & (dn_round(a * 0.5F) != a * 0.5F);
    const dn_ints ordinary = (size < INFINITY) & (dn_magnitude(a) < INFINITY) &
                             (whole | (x >= 0.0F)) & ((x != 0.0F) | (a > 0.0F));
    dn_floats result = (dn_floats)((dn_ints)dn_positive_power(size, a) & (x != 0.0F));
    result = dn_floats_select(a == 2.0F, x * x,
                              dn_floats_select(odd, dn_with_sign_of(result, x), result));
    if (dn_any(~ordinary)) {
        for (int i = 0; i < DN_VECTOR_VALUES; i++)
            result[i] = ordinary[i] ? result[i] : powf(x[i], a[i]);
    }
    return result;
}

/* Exact, with the sign of x. Below 2^24 a quotient in double precision has the right whole part,
 * and that multiplies exactly. Larger ones are left to the C library. */
DN_INLINE dn_floats dn_fmod(dn_floats x, dn_floats a)
{
    const dn_floats divisor = dn_magnitude(a);
    const dn_ints ordinary = (dn_magnitude(x) * 0x1p-24F < divisor) & (divisor < INFINITY);
    const dn_doubles size =
        __builtin_convertvector((dn_floats)((dn_ints)dn_magnitude(x) & ordinary), dn_doubles);
    const dn_doubles unit =
        __builtin_convertvector(dn_floats_select(ordinary, divisor, dn_floats_of(1)), dn_doubles);
    const dn_floats whole =
        __builtin_convertvector(__builtin_convertvector(size / unit, dn_ints), dn_floats);
    const dn_doubles rest = size - __builtin_convertvector(whole, dn_doubles) * unit;
    dn_floats result = dn_with_sign_of(__builtin_convertvector(rest, dn_floats), x);
    if (dn_any(~ordinary)) {
        for (int i = 0; i < DN_VECTOR_VALUES; i++)
            result[i] = ordinary[i] ? result[i] : fmodf(x[i], a[i]);
    }
    return result;
}

/* The remainder with the sign of a. */
DN_INLINE dn_floats dn_mod(dn_floats x, dn_floats a)
{
    const dn_floats rest = dn_fmod(x, a);
    const dn_ints wraps = (rest != 0.0F) & ((rest < 0.0F) != (a < 0.0F));
    return dn_with_sign_of(dn_magnitude(dn_floats_select(wraps, rest + a, rest)), a);
}

/* Whole quarter turns are taken off in double precision, by π/2 in two parts. The first multiplies
 * exactly for angles below 2^24; larger ones are left to the C library. */
DN_INLINE dn_floats dn_sine(dn_floats x, bool cosine)
{
    static const float odd_series[] = {-0.000195152825F, 0.0083321603F, -0.166666552F};
    static const float even_series[] = {2.43835675e-05F, -0.0013886682F, 0.0416666195F, -0.5F, 1};
    const dn_floats size = dn_magnitude(x);
    const dn_ints ordinary = size < 0x1p24F;
    const dn_doubles angle =
        __builtin_convertvector((dn_floats)((dn_ints)size & ordinary), dn_doubles);
    const dn_ints whole = __builtin_convertvector(angle * M_2_PI + 0.5, dn_ints);
    /* Through floats, which hold it: unoptimised, GCC 12 crashes on 16 integers to doubles. */
    const dn_doubles times =
        __builtin_convertvector(__builtin_convertvector(whole, dn_floats), dn_doubles);
    const dn_floats r = __builtin_convertvector(
        angle - times * 0x1.921fb54p0 - times * 9.920935796805404e-10, dn_floats);

    const dn_floats square = r * r;
    const dn_floats odd =
        dn_multiply_add(dn_polynomial(square, odd_series, DN_COUNT_OF(odd_series)) * square, r, r);
    const dn_floats even = dn_polynomial(square, even_series, DN_COUNT_OF(even_series));
    const dn_uints quarters =
        cosine ? (dn_uints)whole + 1 : (dn_uints)whole + ((dn_uints)x >> 31 << 1);
    dn_floats result = (dn_floats)((dn_uints)dn_floats_select((quarters & 1) != 0, even, odd) ^
                                   quarters >> 1 << 31);
    if (dn_any(~ordinary)) {
        for (int i = 0; i < DN_VECTOR_VALUES; i++)
            result[i] = ordinary[i] ? result[i] : cosine ? cosf(x[i]) : sinf(x[i]);
    }
    return result;
}

DN_INLINE dn_floats dn_atan(dn_floats x)
{
    static const float series[] = {0.0029206879F, -0.0163679123F, 0.0432118364F, -0.0755221248F,
                                   0.106660038F,  -0.142110556F,  0.199937731F,  -0.333331525F};
    const dn_floats size = dn_magnitude(x);
    const dn_floats t = dn_floats_select(size > 1.0F, 1.0F / size, size), square = t * t;
    const dn_floats near =
        dn_multiply_add(dn_polynomial(square, series, DN_COUNT_OF(series)) * square, t, t);
    return dn_with_sign_of(dn_floats_select(size > 1.0F, 1.57079633F - near, near), x);
}

DN_INLINE dn_floats dn_sigmoid(dn_floats x)
{
    const dn_floats small = dn_exp(-dn_magnitude(x));
    return dn_floats_select(x < 0.0F, small, dn_floats_of(1.0F)) / (1.0F + small);
}

DN_INLINE dn_floats dn_tanh(dn_floats x)
{
    static const float series[] = {-0.00571703678F, 0.0206505787F, -0.0537434965F, 0.133314908F,
                                   -0.333332837F};
    const dn_floats size = dn_magnitude(x), square = x * x;
    const dn_floats near =
        dn_multiply_add(dn_polynomial(square, series, DN_COUNT_OF(series)) * square, size, size);
    const dn_floats far = 1.0F - 2.0F / (dn_exp(size + size) + 1.0F);
    return dn_with_sign_of(dn_floats_select(size < 0.625F, near, far), x);
}

/* The chance that a standard normal variable exceeds x, for x from 0. */
DN_INLINE dn_floats dn_normal_tail(dn_floats x)
{
    static const float series[] = {0.0169516169F, -0.0648666322F, 0.0566751324F, 0.0215182882F,
                                   0.0186731871F, 0.0833293498F,  0.0732003525F, 0.0952459276F,
                                   0.0995267406F, 0.099746041F};
    x = dn_at_most(x, dn_floats_of(15.0F));
    const dn_floats t = 4.0F / (4.0F + x);
    /* The exponential magnifies any rounding of x², so square 12 bits of x exactly. */
    const dn_floats head = (dn_floats)((dn_ints)x & ~0xfff);
    const dn_floats bell = dn_exp_of_sum(-0.5F * head * head, -0.5F * (x - head) * (x + head));
    return dn_polynomial(t, series, DN_COUNT_OF(series)) * t * bell;
}

DN_INLINE dn_floats dn_erf(dn_floats x)
{
    static const float series[] = {7.8891193e-05F, -0.000802084105F, 0.00518953521F, -0.0268544443F,
                                   0.112836003F,   -0.37612626F,     0.128379166F};
    const dn_floats size = dn_magnitude(x);
    const dn_floats near =
        dn_multiply_add(dn_polynomial(x * x, series, DN_COUNT_OF(series)), size, size);
    const dn_floats far = 1.0F - 2.0F * dn_normal_tail(size * 1.41421356F);
    return dn_with_sign_of(dn_floats_select(size < 1.0F, near, far), x);
}

DN_INLINE dn_floats dn_gelu(dn_floats x)
{
    const dn_floats tail = dn_normal_tail(dn_magnitude(x));
    return x * dn_floats_select(x < 0.0F, tail, 1.0F - tail);
}

/* (1 + tanh u) / 2 is the sigmoid of 2u, which loses no digits below zero. */
DN_INLINE dn_floats dn_gelu_tanh(dn_floats x)
{
    const dn_floats slope =
        dn_multiply_add(x * x, dn_floats_of(0.0713548163F), dn_floats_of(1.59576912F));
    return x * dn_sigmoid(x * slope);
}

#endif
