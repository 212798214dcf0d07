/* The loops that copy a plane whose source runs down its rows and whose destination runs along its
 * columns. One that returns false has done nothing: the plane is not of its kind. */
#ifndef DN_BACKEND_CPU_SIMD_TRANSPOSE_H
#define DN_BACKEND_CPU_SIMD_TRANSPOSE_H

#include "backend/cpu/kernels/simd/lanes.h"
#include "base/integer.h"

/* Starts of blocks that cover `extent`. The last steps back and repeats some work, so that no loop
 * needs a remainder. */
#define FOR_BLOCKS(at, extent, block)                                                              \
    for (int64_t next_##at = 0, at; next_##at < (extent) && /* NOLINT(*-macro-parentheses) */      \
                                    ((at) = DN_MIN(next_##at, (extent) - (block)), true);          \
         next_##at += (block))

DN_INLINE dn_plane with_axes_exchanged(dn_plane p)
{
    return (dn_plane){p.to,     p.from,        p.columns,  p.rows, p.to_column,
                      p.to_row, p.from_column, p.from_row, p.size};
}

DN_INLINE dn_plane after_rows(dn_plane p, int64_t rows)
{
    p.to += rows * p.to_row * p.size;
    p.from += rows * p.from_row * p.size;
    p.rows -= rows;
    return p;
}

/* Turns the square of elements in each lane: every round of zips moves one bit of the row's number
 * into the column's. */
DN_INLINE void turn_squares(dn_lanes *vectors, int size)
{
    const int side = DN_LANE_BYTES / size;
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz((unsigned)side); round++) {
        dn_lanes zipped[DN_LANE_BYTES];
#pragma GCC unroll 8
        for (int i = 0; i < side / 2; i++) {
            zipped[2 * i] = dn_lanes_zip_low(vectors[i], vectors[i + side / 2], size);
            zipped[2 * i + 1] = dn_lanes_zip_high(vectors[i], vectors[i + side / 2], size);
        }
#pragma GCC unroll 16
        for (int i = 0; i < side; i++)
            vectors[i] = zipped[i];
    }
}

/* A vector's width of the source's rows, which are `from_pitch` bytes apart. */
DN_INLINE void transpose_strip(uint8_t *to, int64_t to_pitch, const uint8_t *from,
                               int64_t from_pitch, int64_t rows, int size)
{
    const int side = DN_LANE_BYTES / size;
    FOR_BLOCKS (row, rows, side) {
        dn_lanes vectors[DN_LANE_BYTES];
#pragma GCC unroll 16
        for (int i = 0; i < side; i++)
            vectors[i] =
                dn_lanes_load_spaced(from + row * size + i * from_pitch, side * from_pitch);
        turn_squares(vectors, size);
#pragma GCC unroll 16
        for (int i = 0; i < side; i++)
            dn_lanes_store(to + (row + i) * to_pitch, vectors[i]);
    }
}

DN_INLINE bool transpose_squares(const dn_plane *plane, int size)
{
    enum { CACHE_WAYS = 8, CACHE_WAY_BYTES = 4096, COPIED_BYTES = 256 };
    const dn_plane p = *plane;
    const int side = DN_LANE_BYTES / size, width = DN_VECTOR_BYTES / size;
    if (p.rows < side || p.columns < width)
        return false;

    /* A strip comes back to each line four times. Rows whose distance is a large power of two would
     * have pushed each other out of the cache by then, so they are copied closer first. They are
     * too many streams for the processor to prefetch. */
    const int64_t to_pitch = p.to_row * size, from_pitch = p.from_column * size;
    const int64_t alignment = DN_MIN(from_pitch & -from_pitch, CACHE_WAY_BYTES);
    const bool crowded =
        width * alignment > CACHE_WAYS * CACHE_WAY_BYTES && p.rows * size >= DN_LINE_BYTES;
    const int64_t rows = crowded ? DN_MIN(p.rows, COPIED_BYTES / size) : p.rows;
    dn_lanes closer[DN_VECTOR_BYTES][COPIED_BYTES / DN_VECTOR_BYTES];

    FOR_BLOCKS (column, p.columns, width) {
        FOR_BLOCKS (row, p.rows, rows) {
            const uint8_t *from = p.from + column * from_pitch + row * size;
            for (int i = 0; crowded && i < width; i++) {
                FOR_BLOCKS (at, rows * size, DN_VECTOR_BYTES) {
                    const uint8_t *source = from + i * from_pitch + at;
                    dn_prefetch((const void *)((uintptr_t)source + COPIED_BYTES));
                    dn_lanes_store((uint8_t *)closer[i] + at, dn_lanes_load(source));
                }
            }
            transpose_strip(p.to + row * to_pitch + column * size, to_pitch,
                            crowded ? (const uint8_t *)closer : from,
                            crowded ? COPIED_BYTES : from_pitch, rows, size);
        }
    }
    return true;
}

#ifdef DN_PICKS_BYTES

enum { MOST_CHANNELS = 4 };

/* Part `part` of the pixels that a lane from each channel makes. */
DN_INLINE dn_lanes weave(const dn_lanes *planes, int part, int channels, int size)
{
    const dn_lanes byte = dn_lanes_positions() + (uint8_t)(part * DN_LANE_BYTES);
    const dn_lanes element = byte / (uint8_t)size;
    const dn_lanes position = element / (uint8_t)channels * (uint8_t)size + byte % (uint8_t)size;
    dn_lanes result = {0};
#pragma GCC unroll 4
    for (int c = 0; c < channels; c++) {
        const dn_lanes elsewhere = (dn_lanes)(element % (uint8_t)channels != (uint8_t)c);
        result |= dn_lanes_pick(planes[c], position | elsewhere);
    }
    return result;
}

/* The reverse: one channel of the pixels in these parts. */
DN_INLINE dn_lanes unweave(const dn_lanes *parts, int channel, int channels, int size)
{
    const dn_lanes position = dn_lanes_positions();
    const dn_lanes element = position / (uint8_t)size * (uint8_t)channels + (uint8_t)channel;
    const dn_lanes byte = element * (uint8_t)size + position % (uint8_t)size;
    dn_lanes result = {0};
#pragma GCC unroll 4
    for (int part = 0; part < channels; part++) {
        const dn_lanes elsewhere = (dn_lanes)(byte / DN_LANE_BYTES != (uint8_t)part);
        result |= dn_lanes_pick(parts[part], byte % DN_LANE_BYTES | elsewhere);
    }
    return result;
}

/* A few columns, which the destination packs. */
DN_INLINE bool interleave(const dn_plane *plane, int channels, int size)
{
    const dn_plane p = *plane;
    const int width = DN_VECTOR_BYTES / size;
    if (p.columns != channels || p.to_row != channels || p.rows < width)
        return false;
    FOR_BLOCKS (row, p.rows, width) {
        dn_lanes planes[MOST_CHANNELS];
#pragma GCC unroll 4
        for (int c = 0; c < channels; c++)
            planes[c] = dn_lanes_load(p.from + (c * p.from_column + row) * size);
#pragma GCC unroll 4
        for (int part = 0; part < channels; part++)
            dn_lanes_store_spaced(p.to + row * channels * size + part * DN_LANE_BYTES,
                                  channels * DN_LANE_BYTES, weave(planes, part, channels, size));
    }
    return true;
}

DN_INLINE void load_pixels(dn_lanes *parts, const uint8_t *from, int channels)
{
#pragma GCC unroll 4
    for (int part = 0; part < channels; part++)
        parts[part] = dn_lanes_load_spaced(from + part * DN_LANE_BYTES, channels * DN_LANE_BYTES);
}

/* A few rows, which the source packs. */
DN_INLINE bool deinterleave(const dn_plane *plane, int channels, int size)
{
    const dn_plane p = *plane;
    const int width = DN_VECTOR_BYTES / size;
    if (p.rows != channels || p.from_column != channels || p.columns < width)
        return false;
    FOR_BLOCKS (column, p.columns, width) {
        dn_lanes parts[MOST_CHANNELS];
        load_pixels(parts, p.from + column * channels * size, channels);
#pragma GCC unroll 4
        for (int c = 0; c < channels; c++)
            dn_lanes_store(p.to + (c * p.to_row + column) * size,
                           unweave(parts, c, channels, size));
    }
    return true;
}

#endif

#if DN_VECTOR_BYTES == 16

/* A plane that is thinner than a square on its packed side. Whole lanes are moved all the same, and
 * run on into the neighbours, so the last of those are left. Returns what is left. */
DN_INLINE dn_plane transpose_thin(dn_plane p, int size)
{
    const int side = DN_LANE_BYTES / size;
    dn_lanes vectors[DN_LANE_BYTES];
    if (p.columns < side && p.to_row == p.columns) {
        for (; (p.rows - side) * p.columns >= side - p.columns; p = after_rows(p, side)) {
#pragma GCC unroll 16
            for (int i = 0; i < side; i++)
                vectors[i] =
                    dn_lanes_load(p.from + DN_MIN(i, p.columns - 1) * p.from_column * size);
            turn_squares(vectors, size);
#pragma GCC unroll 16
            for (int i = 0; i < side; i++)
                dn_lanes_store(p.to + i * p.to_row * size, vectors[i]);
        }
    } else if (p.rows < side && p.from_column > 0) {
        p = with_axes_exchanged(p);
        for (; (p.rows - side) * p.from_row >= side; p = after_rows(p, side)) {
#pragma GCC unroll 16
            for (int i = 0; i < side; i++)
                vectors[i] = dn_lanes_load(p.from + i * p.from_row * size);
            turn_squares(vectors, size);
#pragma GCC unroll 16
            for (int i = 0; i < side; i++) {
                if (i < p.columns)
                    dn_lanes_store(p.to + i * p.to_column * size, vectors[i]);
            }
        }
    }
    return p;
}

#endif

DN_INLINE bool transpose(const dn_plane *plane, int size)
{
#ifdef DN_PICKS_BYTES
    if (interleave(plane, 2, size) || interleave(plane, 3, size) || interleave(plane, 4, size) ||
        deinterleave(plane, 2, size) || deinterleave(plane, 3, size) ||
        deinterleave(plane, 4, size))
        return true;
#endif
    return transpose_squares(plane, size);
}

#endif
