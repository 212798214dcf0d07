/* The inner loops of a recurrence, at the vector width of the including file. */
#ifndef DN_BACKEND_CPU_COMPUTE_RECUR_KERNELS_H
#define DN_BACKEND_CPU_COMPUTE_RECUR_KERNELS_H

#include "backend/cpu/kernels/compute/micro.h"
#include "backend/cpu/kernels/compute/micro_width.h"
#include "backend/cpu/kernels/compute/recur.h"
#include "backend/cpu/kernels/simd/functions.h"

enum {
    BLOCK_VECTORS = DN_BLOCK_UNITS / WIDTH,
    STRIP_VECTORS = DN_STRIP_UNITS / WIDTH,
    /* A single row needs this many sums to hide the latency of adding to one. */
    MOST_VECTORS = DN_MIN(BLOCK_VECTORS, 8),
};

/* ---- Products ---- */

DN_INLINE void multiply_tile(const dn_gate_product *product, int64_t row, int rows, int64_t unit,
                             int vectors)
{
    const dn_gate_product p = *product;
    const int64_t strip = p.depth * DN_STRIP_UNITS;
    const float *states = p.states + row * p.state_pitch;
    const float *weights = p.weights + unit / DN_STRIP_UNITS * strip + unit % DN_STRIP_UNITS;
    dn_floats sums[DN_PRODUCT_ROWS][MOST_VECTORS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] = (dn_floats){0};
    }
#pragma GCC unroll 1
    for (int64_t k = 0; k < p.depth; k++, weights += DN_STRIP_UNITS) {
        dn_floats line[MOST_VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++)
            line[j] =
                dn_floats_load(weights + j / STRIP_VECTORS * strip + j % STRIP_VECTORS * WIDTH);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            const dn_floats state = dn_floats_of(states[i * p.state_pitch + k]);
            UNROLLED
            for (int j = 0; j < vectors; j++)
                sums[i][j] = dn_multiply_add(state, line[j], sums[i][j]);
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            dn_floats_store(&p.sums[row + i][unit + j * WIDTH], sums[i][j]);
    }
}

DN_INLINE void multiply_rows(const dn_gate_product *product, int64_t row, int rows)
{
    enum { FEW_VECTORS = DN_MIN((int)STRIP_VECTORS, PANEL_VECTORS) };
    const int vectors = rows == 1 ? MOST_VECTORS : rows == 2 ? 4 : PANEL_VECTORS;
    const int64_t end = dn_divide_up(product->units, DN_STRIP_UNITS) * DN_STRIP_UNITS;
    int64_t unit = 0;
    for (; unit + vectors * WIDTH <= end; unit += vectors * WIDTH)
        multiply_tile(product, row, rows, unit, vectors);
    for (; unit < end; unit += FEW_VECTORS * WIDTH)
        multiply_tile(product, row, rows, unit, FEW_VECTORS);
}

static void multiply(const dn_gate_product *product)
{
    int64_t row = 0;
    for (; row + DN_PRODUCT_ROWS <= product->rows; row += DN_PRODUCT_ROWS)
        multiply_rows(product, row, DN_PRODUCT_ROWS);
    const int64_t rest = product->rows - row;
    if (rest & 4)
        multiply_rows(product, row, 4);
    if (rest & 2)
        multiply_rows(product, row, 2);
    if (rest & 1)
        multiply_rows(product, product->rows - 1, 1);
}

/* ---- Cells ---- */

/* log(1 + small) is log(sum) × small / (sum − 1), which undoes the rounding of the sum. */
DN_INLINE dn_floats softplus(dn_floats x)
{
    const dn_floats small = dn_exp(-dn_magnitude(x)), sum = 1.0F + small, kept = sum - 1.0F;
    return dn_at_least(x, dn_floats_of(0)) +
           dn_floats_select(kept == 0.0F, small, dn_log(sum) * small / kept);
}

static dn_floats activate_otherwise(const dunnage_activation *activation, dn_floats x)
{
    const float alpha = activation->alpha, beta = activation->beta;
    switch (activation->kind) {
    case DUNNAGE_ACTIVATION_DEFAULT:
    case DUNNAGE_ACTIVATION_SIGMOID:
    case DUNNAGE_ACTIVATION_TANH:
        break;
    case DUNNAGE_ACTIVATION_RELU:
        return dn_at_least(x, dn_floats_of(0));
    case DUNNAGE_ACTIVATION_AFFINE:
        return alpha * x + beta;
    case DUNNAGE_ACTIVATION_LEAKY_RELU:
        return dn_floats_select(x < 0.0F, alpha * x, x);
    case DUNNAGE_ACTIVATION_THRESHOLDED_RELU:
        return dn_floats_select(x <= alpha, dn_floats_of(0), x);
    case DUNNAGE_ACTIVATION_SCALED_TANH:
        return alpha * dn_tanh(beta * x);
    case DUNNAGE_ACTIVATION_HARD_SIGMOID:
        return dn_clamp(alpha * x + beta, 0, 1);
    case DUNNAGE_ACTIVATION_ELU:
        return dn_floats_select(x < 0.0F, alpha * (dn_exp(x) - 1.0F), x);
    case DUNNAGE_ACTIVATION_SOFTSIGN:
        return x / (1.0F + dn_magnitude(x));
    case DUNNAGE_ACTIVATION_SOFTPLUS:
        return softplus(x);
    }
    return x;
}

/* The usual two are inline, so that the gates of a vector overlap. */
DN_INLINE dn_floats activate(const dunnage_activation *activation, dn_floats x)
{
    if (activation->kind == DUNNAGE_ACTIVATION_SIGMOID)
        return dn_sigmoid(x);
    return activation->kind == DUNNAGE_ACTIVATION_TANH ? dn_tanh(x)
                                                       : activate_otherwise(activation, x);
}

enum { F, G, H };

DN_INLINE dn_floats gate(const dn_cell_turn *t, int role, dn_floats sum)
{
    return activate(&t->activations[role],
                    dn_clamp(sum, -t->recurrence->clip, t->recurrence->clip));
}

/* The vector from `unit` on, without what lies past the block. */
DN_INLINE dn_floats load_units(const dn_cell_turn *t, const float *from, int64_t unit)
{
    if (unit + WIDTH <= t->units)
        return dn_floats_load(from + unit);
    dn_floats vector = {0};
    memcpy(&vector, from + unit, (size_t)(t->units - unit) * sizeof *from);
    return vector;
}

DN_INLINE void store_units(const dn_cell_turn *t, float *to, int64_t unit, dn_floats vector)
{
    if (unit + WIDTH <= t->units)
        dn_floats_store(to + unit, vector);
    else
        memcpy(to + unit, &vector, (size_t)(t->units - unit) * sizeof *to);
}

DN_INLINE dn_floats gate_sum(const dn_cell_turn *t, int index, int64_t unit)
{
    return load_units(t, t->x + index * t->size, unit) + dn_floats_load(t->products[index] + unit);
}

DN_INLINE dn_floats peeping_gate(const dn_cell_turn *t, int index, int64_t unit, dn_floats c)
{
    const dn_floats sum = gate_sum(t, index, unit);
    return gate(t, F, t->extras ? sum + load_units(t, t->extras + index * t->size, unit) * c : sum);
}

/* In two loops, since a processor cannot look ahead over so long a chain. */
static void finish_lstm(const dn_cell_turn *t)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    for (int64_t unit = 0; unit < t->units; unit += WIDTH) {
        const dn_floats c = load_units(t, t->kept, unit), i = peeping_gate(t, INPUT, unit, c);
        const dn_floats f = t->recurrence->coupled ? 1.0F - i : peeping_gate(t, FORGET, unit, c);
        store_units(t, t->kept, unit, f * c + i * gate(t, G, gate_sum(t, CANDIDATE, unit)));
    }
    for (int64_t unit = 0; unit < t->units; unit += WIDTH) {
        const dn_floats c = load_units(t, t->kept, unit);
        store_units(t, t->after, unit,
                    peeping_gate(t, OUTPUT, unit, c) * activate(&t->activations[H], c));
    }
}

static void finish_gru(const dn_cell_turn *t)
{
    enum { UPDATE, RESET, CANDIDATE };
    for (int64_t unit = 0; unit < t->units; unit += WIDTH) {
        const dn_floats before = load_units(t, t->before, unit);
        dn_floats z, n;
        if (t->second) {
            z = load_units(t, t->kept, unit);
            n = gate_sum(t, CANDIDATE, unit);
        } else {
            z = gate(t, F, gate_sum(t, UPDATE, unit));
            const dn_floats r = gate(t, F, gate_sum(t, RESET, unit));
            if (t->recurrence->cell == DUNNAGE_CELL_GRU) {
                store_units(t, t->kept, unit, z);
                store_units(t, t->reset, unit, r * before);
                continue;
            }
            n = dn_floats_load(t->products[CANDIDATE] + unit);
            n = t->extras ? n + load_units(t, t->extras, unit) : n;
            n = load_units(t, t->x + CANDIDATE * t->size, unit) + r * n;
        }
        store_units(t, t->after, unit, z * before + (1.0F - z) * gate(t, G, n));
    }
}

static void finish(const dn_cell_turn *t)
{
    if (t->recurrence->cell == DUNNAGE_CELL_LSTM) {
        finish_lstm(t);
    } else if (t->recurrence->cell != DUNNAGE_CELL_PLAIN) {
        finish_gru(t);
    } else {
        for (int64_t unit = 0; unit < t->units; unit += WIDTH)
            store_units(t, t->after, unit, gate(t, F, gate_sum(t, 0, unit)));
    }
}

#define DN_RECUR_KERNELS                                                                           \
    {                                                                                              \
        multiply, finish                                                                           \
    }

#endif
