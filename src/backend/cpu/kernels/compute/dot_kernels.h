/* The loops of integer products, at the vector width of the including file. */
#ifndef DN_BACKEND_CPU_COMPUTE_DOT_KERNELS_H
#define DN_BACKEND_CPU_COMPUTE_DOT_KERNELS_H

#include "backend/cpu/kernels/compute/dot.h"
#include "backend/cpu/kernels/compute/quads.h"
#include "base/integer.h"

/* A panel is as wide as the float kernels'. Widened bytes take the registers of two rows of sums.
 */
enum { WIDTH = DN_VECTOR_VALUES, PANEL_VECTORS = DN_VECTOR_REGISTERS / 8 };
#ifdef DOT_INSTRUCTION
enum { TILE_ROWS = 6 };
#else
enum { TILE_ROWS = 4 };
#endif

#define UNROLLED _Pragma("GCC unroll 8")

DN_INLINE dn_uints load(const void *from)
{
    return (dn_uints)dn_floats_load(from);
}

DN_INLINE void store(void *to, dn_uints sums, bool as_floats)
{
    dn_floats_store(to, as_floats ? __builtin_convertvector((dn_ints)sums, dn_floats)
                                  : (dn_floats)sums);
}

DN_INLINE dn_uints add_products(dn_uints sums, dn_uints input, dn_uints weights,
                                bool signed_weights)
{
#ifdef DN_NEON
    return signed_weights ? add_quads(sums, input, weights)
                          : add_unsigned_quads(sums, input, weights);
#else
    return signed_weights ? add_quads(sums, input, weights) : add_quads(sums, weights, input);
#endif
}

/* A quad of a panel is this many lines of cache, or less. Each tile prefetches half as many. */
enum {
    QUAD_BYTES = PANEL_VECTORS * DN_VECTOR_BYTES,
    AHEAD_BYTES = QUAD_BYTES / 2,
};

DN_INLINE void multiply_tile(const dn_dot_product *product, int rows, int vectors,
                             bool signed_weights)
{
    const dn_dot_product p = *product;
    dn_uints sums[TILE_ROWS][PANEL_VECTORS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] = p.continued ? load(p.sums + i * p.sum_pitch + j * WIDTH) : (dn_uints){0};
    }
#pragma GCC unroll 1
    for (int64_t quad = 0; quad < p.quads; quad++) {
        UNROLLED
        for (int byte = 0; byte < AHEAD_BYTES; byte += DN_LINE_BYTES)
            dn_prefetch((const void *)(p.upcoming + (uintptr_t)(quad * AHEAD_BYTES + byte)));
        dn_uints weights[PANEL_VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++)
            weights[j] = load(p.weights + quad * QUAD_BYTES + j * DN_VECTOR_BYTES);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            const dn_uints input =
                (uint32_t)dn_bits_get(p.input + i * p.input_pitch, quad, DN_QUAD) + (dn_uints){0};
            UNROLLED
            for (int j = 0; j < vectors; j++)
                sums[i][j] = add_products(sums[i][j], input, weights[j], signed_weights);
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++)
            store(p.sums + i * p.sum_pitch + j * WIDTH, sums[i][j], false);
    }
}

DN_INLINE void multiply_columns(const dn_dot_product *product, int rows, bool signed_weights)
{
    if (product->columns <= PANEL_VECTORS / 2 * WIDTH)
        multiply_tile(product, rows, PANEL_VECTORS / 2, signed_weights);
    else
        multiply_tile(product, rows, PANEL_VECTORS, signed_weights);
}

#define WITH_ROWS(count)                                                                           \
    if ((count) <= TILE_ROWS && tile->rows == (count))                                             \
    (tile->signed_weights ? multiply_columns(tile, count, true)                                    \
                          : multiply_columns(tile, count, false))

static void multiply_rows(const dn_dot_product *tile)
{
    WITH_ROWS(1);
    WITH_ROWS(2);
    WITH_ROWS(3);
    WITH_ROWS(4);
    WITH_ROWS(5);
    WITH_ROWS(6);
}

/* In tiles of nearly equal height. */
static void multiply(const dn_dot_product *product)
{
    const int64_t tiles = dn_divide_up(product->rows, TILE_ROWS);
    const int64_t height = product->rows / tiles, taller = product->rows % tiles;
    dn_dot_product tile = *product;
    for (int64_t i = 0; i < tiles; i++) {
        tile.rows = height + (i < taller);
        tile.sums = product->sums + (i * height + DN_MIN(i, taller)) * tile.sum_pitch;
        tile.input = product->input + (i * height + DN_MIN(i, taller)) * tile.input_pitch;
        tile.upcoming = product->upcoming + (uintptr_t)(i > 0 ? tile.quads * AHEAD_BYTES : 0);
        multiply_rows(&tile);
    }
}

static uint32_t flip_and_sum(uint8_t *row, int64_t count, uint8_t flip, bool signed_weights)
{
    const dn_uints ones = 0x01010101 + (dn_uints){0};
    dn_uints sums = {0};
    for (int64_t i = 0; i < count; i += DN_VECTOR_BYTES) {
        const dn_uints bytes = load(row + i) ^ ones * flip;
        store(row + i, bytes, false);
        sums = add_products(sums, bytes, ones, signed_weights);
    }
    uint32_t sum = 0;
    for (int lane = 0; lane < WIDTH; lane++)
        sum += sums[lane];
    return sum;
}

static void correct(const dn_dot_correction *correction)
{
    const dn_dot_correction c = *correction;
    for (int64_t row = 0; row < c.rows; row++) {
        uint32_t *sums = c.sums + row * c.pitch;
        const uint32_t zero = c.row_zeros[row], sum = c.row_sums[row];
        for (int64_t i = 0; i < c.columns; i += WIDTH) {
            const dn_uints excess = zero * load(c.column_sums + i) + sum * load(c.column_zeros + i);
            store(sums + i, load(sums + i) + load(c.bias + i) - excess, c.to_floats);
        }
    }
}

/* Reads no more than `count` bytes. */
DN_INLINE dn_uints load_bytes(const uint8_t *from, int64_t count)
{
    uint8_t first[WIDTH] = {0};
    return (dn_uints)dn_load_widened(count < WIDTH ? memcpy(first, from, (size_t)count) : from, 1);
}

enum { TAP_ROWS = 4 };

/* One vector of columns in a few rows, which share its weights. */
DN_INLINE void join_vector(const dn_dot_taps *t, int64_t row, int rows, int64_t column,
                           int64_t width)
{
    uint32_t *const to = t->totals + row * t->total_pitch + column;
    /* Flipping a signed byte's top bit makes it unsigned, and 128 more. */
    const dn_uints weight_zeros = load(t->weight_zeros + column) + t->weight_flip;
    const uint32_t input_zero = t->input_zero + t->input_flip;
    dn_uints totals[TAP_ROWS];
    UNROLLED
    for (int i = 0; i < rows; i++)
        totals[i] = t->continued ? load(to + i * t->total_pitch) : load(t->bias + column);
    for (int64_t tap = 0; tap < t->count; tap++) {
        const uint8_t *from = t->inputs[tap] + row * t->input_pitch + column;
        const dn_uints weights =
            (load_bytes(t->weights[tap] + column, width) ^ t->weight_flip) - weight_zeros;
        UNROLLED
        for (int i = 0; i < rows; i++) {
            const dn_uints bytes = load_bytes(from + i * t->input_pitch, width);
            totals[i] += ((bytes ^ t->input_flip) - input_zero) * weights;
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++)
        store(to + i * t->total_pitch, totals[i], t->to_floats);
}

DN_INLINE void join_rows(const dn_dot_taps *taps, int64_t row, int rows)
{
    int64_t column = 0;
    for (; column + WIDTH <= taps->columns; column += WIDTH)
        join_vector(taps, row, rows, column, WIDTH);
    if (column < taps->columns)
        join_vector(taps, row, rows, column, taps->columns - column);
}

static void join_taps(const dn_dot_taps *given)
{
    const dn_dot_taps taps = *given;
    int64_t row = 0;
    for (; row + TAP_ROWS <= taps.rows; row += TAP_ROWS)
        join_rows(&taps, row, TAP_ROWS);
    for (; row < taps.rows; row++)
        join_rows(&taps, row, 1);
}

#define DN_DOT_KERNELS                                                                             \
    {                                                                                              \
        multiply, flip_and_sum, correct, join_taps, SAME_SIGNS                                     \
    }

#endif
