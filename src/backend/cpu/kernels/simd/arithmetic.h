/* The loops that compute steps in float32 and int32. */
#ifndef DN_BACKEND_CPU_SIMD_ARITHMETIC_H
#define DN_BACKEND_CPU_SIMD_ARITHMETIC_H

#include "backend/cpu/kernels/simd/functions.h"

DN_INLINE dn_ints load_input(dn_input input, int64_t i, int size)
{
    return dn_load_widened((const uint8_t *)input.values + (i & input.mask) * size, size);
}

/* Stores an expression of the vectors x, a and b, for every value. */
#define FOR_ALL(type, expression)                                                                  \
    for (int64_t i = 0; i < count; i += DN_VECTOR_VALUES) {                                        \
        const type x = (type)load_input(in[0], i, 4), a = (type)load_input(in[1], i, 4),           \
                   b = (type)load_input(in[2], i, 4);                                              \
        (void)a, (void)b;                                                                          \
        dn_floats_store((float *)to + i, (dn_floats)(expression));                                 \
    }

/* The same, as the case of a switch. */
#define EACH(step, type, expression)                                                               \
    case step:                                                                                     \
        FOR_ALL(type, expression)                                                                  \
        break

DN_INLINE dn_floats one_where(dn_ints holds)
{
    return (dn_floats)(holds & (dn_ints)dn_floats_of(1.0F));
}

DN_INLINE dn_floats round_or_zero(dn_floats x)
{
    return (dn_floats)((dn_ints)dn_round(x) & ~dn_is_nan(x));
}

static void float_step(dn_step_op op, void *to, const dn_input *inputs, int64_t count)
{
    const dn_input in[] = {inputs[0], inputs[1], inputs[2]};
    if (op == DN_STEP_QUANTIZE) {
        FOR_ALL(dn_floats, round_or_zero(x / a));
        return;
    }
    switch (op) {
        EACH(DN_STEP_NEGATE, dn_floats, -x);
        EACH(DN_STEP_RELU, dn_floats, dn_at_least(x, dn_floats_of(0.0F)));
        EACH(DN_STEP_SQRT, dn_floats, dn_sqrt(x));
        EACH(DN_STEP_EXP, dn_floats, dn_exp(x));
        EACH(DN_STEP_ERF, dn_floats, dn_erf(x));
        EACH(DN_STEP_TANH, dn_floats, dn_tanh(x));
        EACH(DN_STEP_SIGMOID, dn_floats, dn_sigmoid(x));
        EACH(DN_STEP_GELU, dn_floats, dn_gelu(x));
        EACH(DN_STEP_GELU_TANH, dn_floats, dn_gelu_tanh(x));
        EACH(DN_STEP_HARD_SWISH, dn_floats, dn_clamp(x * (1.0F / 6) + 0.5F, 0.0F, 1.0F) * x);
        EACH(DN_STEP_LEAKY_RELU, dn_floats, dn_floats_select(x < 0.0F, x * a, x));
        EACH(DN_STEP_HARD_SIGMOID, dn_floats, dn_clamp(x * a + b, 0.0F, 1.0F));
        EACH(DN_STEP_LOG, dn_floats, dn_log(x));
        EACH(DN_STEP_SIN, dn_floats, dn_sine(x, false));
        EACH(DN_STEP_COS, dn_floats, dn_sine(x, true));
        EACH(DN_STEP_ATAN, dn_floats, dn_atan(x));
        EACH(DN_STEP_ADD, dn_floats, x + a);
        EACH(DN_STEP_SUBTRACT, dn_floats, x - a);
        EACH(DN_STEP_MULTIPLY, dn_floats, (x * a));
        EACH(DN_STEP_DIVIDE, dn_floats, x / a);
        EACH(DN_STEP_MIN, dn_floats, dn_floats_select(dn_is_nan(a), a, dn_at_most(x, a)));
        EACH(DN_STEP_MAX, dn_floats, dn_floats_select(dn_is_nan(a), a, dn_at_least(x, a)));
        EACH(DN_STEP_EQUAL, dn_floats, one_where(x == a));
        EACH(DN_STEP_LESS, dn_floats, one_where(x < a));
        EACH(DN_STEP_GREATER, dn_floats, one_where(x > a));
    case DN_STEP_MOD:
    case DN_STEP_FMOD:
    case DN_STEP_POW:
        DN_CASES_NOT_OF_FLOATS
        assert(!"the step has no float32 loop");
    }
}

/* What wraps is computed without a sign. */
static void int_step(dn_step_op op, void *to, const dn_input *inputs, int64_t count)
{
    const dn_input in[] = {inputs[0], inputs[1], inputs[2]};
    switch (op) {
        EACH(DN_STEP_NEGATE, dn_uints, -x);
        EACH(DN_STEP_RELU, dn_ints, (x > 0) & x);
        EACH(DN_STEP_NOT, dn_ints, -(x == 0));
        EACH(DN_STEP_ADD, dn_uints, x + a);
        EACH(DN_STEP_SUBTRACT, dn_uints, x - a);
        EACH(DN_STEP_MULTIPLY, dn_uints, (x * a));
        EACH(DN_STEP_MIN, dn_ints, dn_ints_select(x > a, a, x));
        EACH(DN_STEP_MAX, dn_ints, dn_ints_select(x < a, a, x));
        EACH(DN_STEP_EQUAL, dn_ints, -(x == a));
        EACH(DN_STEP_LESS, dn_ints, -(x < a));
        EACH(DN_STEP_GREATER, dn_ints, -(x > a));
        EACH(DN_STEP_AND, dn_ints, (x & a));
        EACH(DN_STEP_OR, dn_ints, x | a);
        EACH(DN_STEP_BITWISE_NOT, dn_ints, ~x);
        EACH(DN_STEP_BITWISE_AND, dn_ints, (x & a));
        EACH(DN_STEP_BITWISE_OR, dn_ints, x | a);
        EACH(DN_STEP_BITWISE_XOR, dn_ints, x ^ a);
        EACH(DN_STEP_SHIFT_LEFT, dn_uints, x << (a & 31) & (dn_uints)(a < 32));
        EACH(DN_STEP_SHIFT_RIGHT, dn_ints, x >> ((a | ((dn_uints)a > 31)) & 31));
    case DN_STEP_DIVIDE:
    case DN_STEP_MOD:
    case DN_STEP_FMOD:
    case DN_STEP_POW:
        DN_CASES_NOT_OF_INTEGERS
        assert(!"the step has no int32 loop");
    }
}

#undef EACH
#undef FOR_ALL

DN_INLINE void select_sized(uint8_t *to, const dn_input *inputs, int64_t count, int size)
{
    const dn_input x = inputs[0], a = inputs[1], b = inputs[2];
    for (int64_t i = 0; size < 8 && i < count; i += DN_VECTOR_VALUES) {
        const dn_ints holds = load_input(b, i, 1) != 0;
        dn_store_narrowed(to + i * size,
                          dn_ints_select(holds, load_input(x, i, size), load_input(a, i, size)),
                          size);
    }
    for (int64_t i = 0; size == 8 && i < count; i++) {
        const uint64_t holds = -(uint64_t)(dn_bits_get(b.values, i & b.mask, 1) != 0);
        dn_bits_set(to, i, size,
                    (holds & dn_bits_get(x.values, i & x.mask, size)) |
                        (~holds & dn_bits_get(a.values, i & a.mask, size)));
    }
}

static void select_values(int size, void *to, const dn_input *inputs, int64_t count)
{
    DN_FOR_SIZE(size, select_sized, to, inputs, count);
}

/* A bit of `varying` for each term whose columns differ. */
DN_INLINE void affine_rows(const dn_affine *affine, unsigned varying)
{
    const dn_affine job = *affine;
    const dn_floats low = dn_floats_of(job.low), high = dn_floats_of(job.high);
    for (int64_t row = 0; row < job.rows; row++) {
        const float *from = job.from + row * job.from_row;
        const float *a = job.terms[0].values + row * job.terms[0].row_stride;
        const float *b = job.terms[1].values + row * job.terms[1].row_stride;
        const float *c = job.terms[2].values + row * job.terms[2].row_stride;
        const dn_floats same[] = {dn_floats_of(*a), dn_floats_of(*b), dn_floats_of(*c)};
        float *to = job.to + row * job.to_row;

        int64_t i = 0;
        for (; i + DN_VECTOR_VALUES <= job.columns; i += DN_VECTOR_VALUES) {
            dn_floats x = dn_floats_load(from + i);
            const dn_floats factor = varying & 1 ? dn_floats_load(a + i) : same[0];
            x = job.divides ? x / factor : x * factor;
            x += varying & 2 ? dn_floats_load(b + i) : same[1];
            x += varying & 4 ? dn_floats_load(c + i) : same[2];
            dn_floats_store(to + i, dn_at_most(dn_at_least(x, low), high));
        }
        for (; i < job.columns; i++) {
            const float factor = a[varying & 1 ? i : 0];
            float x = (job.divides ? from[i] / factor : from[i] * factor) + b[varying & 2 ? i : 0];
            x += c[varying & 4 ? i : 0];
            x = x < job.low ? job.low : x;
            to[i] = x > job.high ? job.high : x;
        }
    }
}

static void affine_tile(const dn_affine *affine)
{
    unsigned varying = 0;
    for (int k = 0; k < 3; k++)
        varying |= (unsigned)affine->terms[k].column_stride << k;
    /* A bias, with or without a shortcut, is what nearly every convolution ends in. */
    if (varying == 2)
        affine_rows(affine, 2);
    else if (varying == 6)
        affine_rows(affine, 6);
    else
        affine_rows(affine, varying);
}

#endif
