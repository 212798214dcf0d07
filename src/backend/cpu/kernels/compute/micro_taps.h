/* The micro-kernel of pooling and depthwise convolution, at the vector width of the including file.
 */
#ifndef DN_BACKEND_CPU_COMPUTE_MICRO_TAPS_H
#define DN_BACKEND_CPU_COMPUTE_MICRO_TAPS_H

#include "backend/cpu/kernels/compute/micro.h"
#include "backend/cpu/kernels/compute/micro_width.h"

DN_INLINE dn_ints first_lanes(int64_t count)
{
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (dn_ints)dn_floats_load(lanes) < (int32_t)count;
}

/* Reads no more than `count` values, and gives zeros for the rest. */
DN_INLINE dn_floats load_first(const float *from, int64_t count)
{
    if (count >= WIDTH)
        return dn_floats_load(from);
#if DN_VECTOR_BYTES == 64
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif DN_VECTOR_BYTES == 32
    return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
#else
    return (dn_floats){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

/* The larger, or NaN if either is. */
DN_INLINE dn_floats larger(dn_floats a, dn_floats b)
{
    return dn_floats_select(dn_is_nan(b), b, dn_at_least(a, b));
}

enum { TAP_ROWS = 4, TAP_VECTORS = 4 };

typedef dn_floats tap_totals[TAP_ROWS][TAP_VECTORS];

/* A tile's rows share their weights, and all its vectors hide each other's latency. Each vector has
 * `width` columns. */
typedef struct tap_tile {
    dn_tap_mode mode;
    int rows, vectors;
    int64_t width;
} tap_tile;

DN_INLINE bool has_weights(tap_tile tile)
{
    return tile.mode == DN_TAPS_WEIGHTED || tile.mode == DN_TAPS_SCALED;
}

DN_INLINE void join_tap(tap_totals totals, tap_tile tile, const float *from, int64_t pitch,
                        const float *weights)
{
    UNROLLED
    for (int j = 0; j < tile.vectors; j++) {
        const dn_floats weight = tile.mode == DN_TAPS_WEIGHTED
                                     ? load_first(weights + j * WIDTH, tile.width)
                                     : dn_floats_of(tile.mode == DN_TAPS_SCALED ? *weights : 0);
        UNROLLED
        for (int i = 0; i < tile.rows; i++) {
            const dn_floats x = load_first(from + i * pitch + j * WIDTH, tile.width);
            if (has_weights(tile))
                totals[i][j] = dn_multiply_add(x, weight, totals[i][j]);
            else
                totals[i][j] =
                    tile.mode == DN_TAPS_MAX ? larger(totals[i][j], x) : totals[i][j] + x;
        }
    }
}

DN_INLINE void join_tile(const dn_taps *t, tap_tile tile, int64_t row, int64_t column)
{
    float *const to = t->totals + row * t->total_pitch + column;
    tap_totals totals;
    UNROLLED
    for (int i = 0; i < tile.rows; i++) {
        UNROLLED
        for (int j = 0; j < tile.vectors; j++)
            totals[i][j] = t->continued ? dn_floats_load(to + i * t->total_pitch + j * WIDTH)
                                        : dn_floats_of(tile.mode == DN_TAPS_MAX ? -INFINITY : 0);
    }
    for (int64_t line = 0; line < t->count; line++) {
        int64_t at = t->input_start + row * t->input_pitch + column,
                weight = t->weight_start + (tile.mode == DN_TAPS_WEIGHTED ? column : 0);
        for (int64_t tap = 0; tap < t->length; tap++, at += t->input_step, weight += t->weight_step)
            join_tap(totals, tile, t->inputs[line] + at, t->input_pitch,
                     has_weights(tile) ? t->weights[line] + weight : NULL);
    }
    /* A sum that underflows to −0 becomes 0, whether or not a kernel added padding to it. */
    UNROLLED
    for (int i = 0; i < tile.rows; i++) {
        UNROLLED
        for (int j = 0; j < tile.vectors; j++)
            dn_floats_store(to + i * t->total_pitch + j * WIDTH,
                            has_weights(tile) ? totals[i][j] + 0.0F : totals[i][j]);
    }
}

DN_INLINE void join_columns(const dn_taps *taps, dn_tap_mode mode, int64_t column, int vectors,
                            int64_t width)
{
    const int rows = DN_MIN(TAP_ROWS * PANEL_VECTORS / vectors, TAP_ROWS);
    int64_t row = 0;
    for (; row + rows <= taps->rows; row += rows)
        join_tile(taps, (tap_tile){mode, rows, vectors, width}, row, column);
    for (; row < taps->rows; row++)
        join_tile(taps, (tap_tile){mode, 1, vectors, width}, row, column);
}

DN_INLINE void join_block(const dn_taps *taps, dn_tap_mode mode)
{
    int64_t column = 0;
    for (; column + TAP_VECTORS * WIDTH <= taps->columns; column += TAP_VECTORS * WIDTH)
        join_columns(taps, mode, column, TAP_VECTORS, WIDTH);
    for (; column + 2 * WIDTH <= taps->columns; column += 2 * WIDTH)
        join_columns(taps, mode, column, 2, WIDTH);
    for (; column + WIDTH <= taps->columns; column += WIDTH)
        join_columns(taps, mode, column, 1, WIDTH);
    if (column < taps->columns)
        join_columns(taps, mode, column, 1, taps->columns - column);
}

static void join_taps(const dn_taps *given)
{
    const dn_taps taps = *given; /* A copy, which no store can be thought to change. */
    if (taps.mode == DN_TAPS_WEIGHTED)
        join_block(&taps, DN_TAPS_WEIGHTED);
    else if (taps.mode == DN_TAPS_SCALED)
        join_block(&taps, DN_TAPS_SCALED);
    else if (taps.mode == DN_TAPS_MAX)
        join_block(&taps, DN_TAPS_MAX);
    else
        join_block(&taps, DN_TAPS_SUM);
}

#endif
