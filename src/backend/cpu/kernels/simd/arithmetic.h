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
        EACH(DN_STEP_SILU, dn_floats, dn_sigmoid(x) * x);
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
        EACH(DN_STEP_MOD, dn_floats, dn_mod(x, a));
        EACH(DN_STEP_FMOD, dn_floats, dn_fmod(x, a));
        EACH(DN_STEP_MIN, dn_floats, dn_floats_select(dn_is_nan(a), a, dn_at_most(x, a)));
        EACH(DN_STEP_MAX, dn_floats, dn_floats_select(dn_is_nan(a), a, dn_at_least(x, a)));
        EACH(DN_STEP_POW, dn_floats, dn_power(x, a));
        EACH(DN_STEP_PRELU, dn_floats, dn_floats_select(x < 0.0F, x * a, x));
        EACH(DN_STEP_EQUAL, dn_floats, one_where(x == a));
        EACH(DN_STEP_LESS, dn_floats, one_where(x < a));
        EACH(DN_STEP_GREATER, dn_floats, one_where(x > a));
        DN_CASES_NOT_OF_FLOATS
        assert(!"the step takes no floats");
    }
}

DN_INLINE void quantize_all(uint8_t *to, float lowest, const dn_input *inputs, int64_t count,
                            bool divides)
{
    const dn_input in[] = {inputs[0], inputs[1], inputs[2]};
    for (int64_t i = 0; i < count; i += DN_VECTOR_VALUES) {
        dn_floats x = (dn_floats)load_input(in[0], i, 4);
        if (divides)
            x /= (dn_floats)load_input(in[1], i, 4);
        x = dn_clamp(round_or_zero(x) + (dn_floats)load_input(in[2], i, 4), lowest,
                     lowest + UINT8_MAX);
        dn_store_narrowed(to + i, __builtin_convertvector(x, dn_ints), 1);
    }
}

/* Requantizing has multiplied already, and leaves a scale of 1. Division is the slowest part. */
static void quantize_bytes(void *to, dunnage_dtype dtype, const dn_input *inputs, int64_t count)
{
    const float lowest = dtype == DUNNAGE_INT8 ? INT8_MIN : 0;
    if (inputs[1].mask == 0 && dn_floats_load(inputs[1].values)[0] == 1)
        quantize_all(to, lowest, inputs, count, false);
    else
        quantize_all(to, lowest, inputs, count, true);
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
        EACH(DN_STEP_PRELU, dn_ints,
             dn_ints_select(x < 0, (dn_ints)((dn_uints)x * (dn_uints)a), x));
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

/* One row of the terms. A bit of `varying` for each whose columns differ. */
typedef struct affine_row {
    dn_floats same[3], low, high;
    const float *from, *terms[3];
    unsigned varying;
    bool divides;
} affine_row;

DN_INLINE dn_floats term_at(const affine_row *row, int k, int64_t i)
{
    return row->varying >> k & 1 ? dn_floats_load(row->terms[k] + i) : row->same[k];
}

DN_INLINE dn_floats affine_vector(const affine_row *row, int64_t i)
{
    dn_floats x = dn_floats_load(row->from + i);
    x = row->divides ? x / term_at(row, 0, i) : x * term_at(row, 0, i);
    x = x + term_at(row, 1, i) + term_at(row, 2, i);
    return dn_at_most(dn_at_least(x, row->low), row->high);
}

DN_INLINE float affine_value(const affine_row *row, int64_t i)
{
    const float factor = row->terms[0][row->varying & 1 ? i : 0];
    float x = row->divides ? row->from[i] / factor : row->from[i] * factor;
    x = x + row->terms[1][row->varying & 2 ? i : 0] + row->terms[2][row->varying & 4 ? i : 0];
    x = x < row->low[0] ? row->low[0] : x;
    return x > row->high[0] ? row->high[0] : x;
}

DN_INLINE void affine_rows(const dn_affine *affine, unsigned varying)
{
    const dn_affine job = *affine;
    const int64_t last = job.columns - DN_VECTOR_VALUES;
    affine_row row = {.low = dn_floats_of(job.low),
                      .high = dn_floats_of(job.high),
                      .varying = varying,
                      .divides = job.divides};
    for (int64_t r = 0; r < job.rows; r++) {
        float *to = job.to + r * job.to_row;
        row.from = job.from + r * job.from_row;
#pragma GCC unroll 3
        for (int k = 0; k < 3; k++) {
            row.terms[k] = job.terms[k].values + r * job.terms[k].row_stride;
            row.same[k] = dn_floats_of(*row.terms[k]);
        }
        if (last < 0) {
            for (int64_t i = 0; i < job.columns; i++)
                to[i] = affine_value(&row, i);
            continue;
        }
        /* The last vector may overlap the one before, so it is read before a row changes in place.
         */
        const dn_floats end = affine_vector(&row, last);
        for (int64_t i = 0; i < last; i += DN_VECTOR_VALUES)
            dn_floats_store(to + i, affine_vector(&row, i));
        dn_floats_store(to + last, end);
    }
}

static void affine_tile(const dn_affine *affine)
{
    unsigned varying = 0;
    for (int k = 0; k < 3; k++)
        varying |= (unsigned)affine->terms[k].column_stride << k;
    /* A bias, with or without a shortcut, is what nearly every convolution ends in; one of integers
     * ends in a scale. */
    if (varying == 1)
        affine_rows(affine, 1);
    else if (varying == 2)
        affine_rows(affine, 2);
    else if (varying == 6)
        affine_rows(affine, 6);
    else
        affine_rows(affine, varying);
}

#endif
