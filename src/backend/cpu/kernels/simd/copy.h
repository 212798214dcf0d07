/* The loops that copy a plane, and the choice among them by its strides. */
#ifndef DN_BACKEND_CPU_SIMD_COPY_H
#define DN_BACKEND_CPU_SIMD_COPY_H

#include "backend/cpu/kernels/simd/transpose.h"
#include "backend/cpu/kernels/simd/vector.h"

/* Far enough ahead to cover the time that memory takes. */
enum { PREFETCH_BYTES = 4096, PREFETCH_ROWS = 48 };

static int64_t rows_ahead(int64_t row_bytes)
{
    return DN_MIN(dn_divide_up(PREFETCH_BYTES, row_bytes), PREFETCH_ROWS);
}

DN_INLINE const uint8_t *source_row(const dn_plane *p, const int64_t *shifts, int64_t row)
{
    return p->from + (row * p->from_row + (shifts ? shifts[row] : 0)) * p->size;
}

DN_INLINE void prefetch_row(const dn_plane *p, const int64_t *shifts, int64_t row)
{
    const uint8_t *from = source_row(p, shifts, row);
    const int64_t last = DN_MIN(p->columns * p->size, PREFETCH_BYTES) - 1;
    for (int64_t at = 0; at < last; at += DN_LINE_BYTES)
        dn_prefetch(from + at);
    dn_prefetch(from + last);
}

/* Rows of at least `piece` bytes, and if that is less than a vector, of less than twice that. */
DN_INLINE void copy_rows_by(const dn_plane *plane, const int64_t *shifts, int piece)
{
    const dn_plane p = *plane;
    const int64_t last = p.columns * p.size - piece;
    const int64_t ahead = shifts ? rows_ahead(last + piece) : 0;
    for (int64_t row = 0; row < DN_MIN(ahead, p.rows); row++)
        prefetch_row(&p, shifts, row);
    for (int64_t row = 0; row < p.rows; row++) {
        if (shifts && row + ahead < p.rows)
            prefetch_row(&p, shifts, row + ahead);
        uint8_t *to = p.to + row * p.to_row * p.size;
        const uint8_t *from = source_row(&p, shifts, row);
        if (piece == DN_VECTOR_BYTES) {
#pragma GCC unroll 2
            for (int64_t at = 0; at < last; at += piece)
                dn_lanes_store(to + at, dn_lanes_load(from + at));
            dn_lanes_store(to + last, dn_lanes_load(from + last));
        } else {
            if (last)
                memcpy(to, from, (size_t)piece);
            memcpy(to + last, from + last, (size_t)piece);
        }
    }
}

DN_INLINE void copy_rows(const dn_plane *plane, const int64_t *shifts)
{
    const int64_t bytes = plane->columns * plane->size;
    if (bytes >= DN_VECTOR_BYTES)
        copy_rows_by(plane, shifts, DN_VECTOR_BYTES); /* NOLINT(bugprone-branch-clone) */
    else if (bytes >= 32)
        copy_rows_by(plane, shifts, 32);
    else if (bytes >= 16)
        copy_rows_by(plane, shifts, 16);
    else if (bytes >= 8)
        copy_rows_by(plane, shifts, 8);
    else if (bytes >= 4)
        copy_rows_by(plane, shifts, 4);
    else if (bytes >= 2)
        copy_rows_by(plane, shifts, 2);
    else
        copy_rows_by(plane, shifts, 1);
}

static void gather_rows(const dn_plane *plane, const int64_t *shifts)
{
    copy_rows(plane, shifts);
}

#ifdef DN_X86
/* Elements of 4 bytes, picked from the first `span` at `from`. No others are read. */
DN_INLINE dn_floats load_picked(const float *from, int span, dn_ints picks)
{
#if DN_VECTOR_BYTES == 64
    return _mm512_permutexvar_ps((__m512i)picks,
                                 _mm512_maskz_loadu_ps((__mmask16)((1U << span) - 1), from));
#else
    const dn_ints read = (dn_ints){0, 1, 2, 3, 4, 5, 6, 7} < span;
    return _mm256_permutevar8x32_ps(_mm256_maskload_ps(from, (__m256i)read), (__m256i)picks);
#endif
}
#endif

static int64_t gather_near(const dn_plane *plane, const int64_t *shifts)
{
    int64_t column = 0;
#ifdef DN_X86
    const dn_plane p = *plane;
    for (; p.size == 4 && column + DN_VECTOR_VALUES <= p.columns; column += DN_VECTOR_VALUES) {
        const int64_t *shift = shifts + column;
        const int64_t first = DN_MIN(shift[0], shift[DN_VECTOR_VALUES - 1]);
        const int64_t span = dn_abs(shift[DN_VECTOR_VALUES - 1] - shift[0]) + 1;
        int32_t picks[DN_VECTOR_VALUES];
        bool near = span <= DN_VECTOR_VALUES;
        for (int i = 0; i < DN_VECTOR_VALUES; i++) {
            near &= (uint64_t)(shift[i] - first) < (uint64_t)span;
            picks[i] = (int32_t)(shift[i] - first);
        }
        if (!near)
            break;
        for (int64_t row = 0; row < p.rows; row++)
            dn_floats_store(p.to + (row * p.to_row + column) * 4,
                            load_picked((const float *)p.from + row * p.from_row + first, (int)span,
                                        (dn_ints)dn_floats_load(picks)));
    }
#endif
    (void)plane, (void)shifts;
    return column;
}

/* A vector of the elements that are `step` apart, for the steps that has_vector_step names. */
DN_INLINE dn_lanes load_stepping(const uint8_t *from, int step, int size)
{
#ifdef DN_PICKS_BYTES
    if (step == -1)
        return dn_lanes_pick(dn_lanes_load_spaced(from + size - DN_LANE_BYTES, -DN_LANE_BYTES),
                             dn_lanes_positions() ^ (uint8_t)(DN_LANE_BYTES - size));
    if (step > 1) {
        dn_lanes parts[MOST_CHANNELS];
        load_pixels(parts, from, step);
        return unweave(parts, 0, step, size);
    }
#endif
    (void)step;
    return dn_lanes_of(from, size);
}

DN_INLINE bool has_vector_step(int step)
{
#ifdef DN_PICKS_BYTES
    (void)step;
    return true;
#else
    return step == 0;
#endif
}

DN_INLINE bool copy_stepping_rows(const dn_plane *plane, int step, int size)
{
    const dn_plane p = *plane;
    const int width = DN_VECTOR_BYTES / size;
    /* A vector reads the gap after each element too, and after the last there may be none. */
    const int64_t columns = p.columns - (step > 1);
    if (!has_vector_step(step) || p.from_column != step || columns < width)
        return false;
    for (int64_t row = 0; row < p.rows; row++) {
        uint8_t *to = p.to + row * p.to_row * size;
        const uint8_t *from = p.from + row * p.from_row * size;
        FOR_BLOCKS (column, columns, width)
            dn_lanes_store(to + column * size,
                           load_stepping(from + column * step * size, step, size));
        if (step > 1)
            dn_bits_set(to, columns, size, dn_bits_get(from, columns * step, size));
    }
    return true;
}

DN_INLINE void copy_elements(const dn_plane *plane, int size)
{
    const dn_plane p =
        plane->columns < 8 && plane->rows > plane->columns ? with_axes_exchanged(*plane) : *plane;
    for (int64_t row = 0; row < p.rows; row++) {
        uint8_t *to = p.to + row * p.to_row * size;
        const uint8_t *from = p.from + row * p.from_row * size;
#pragma GCC unroll 4
        for (int64_t column = 0; column < p.columns; column++)
            dn_bits_set(to, column * p.to_column, size,
                        dn_bits_get(from, column * p.from_column, size));
    }
}

/* Packed rows of a few bytes, out of such rows, as from BGR or RGBA to RGB: one shuffle makes
 * several. It reads and writes past them, so it leaves the last ones, and returns how many it did.
 */
static int64_t shuffle_rows(const dn_plane *plane)
{
#ifdef DN_PICKS_BYTES
    const dn_plane p = *plane;
    const int64_t to_pitch = p.columns * p.size, from_pitch = p.from_row * p.size;
    const int64_t reach = (p.columns - 1) * p.from_column * p.size, span = dn_abs(reach) + p.size;
    if (p.to_row != p.columns || p.to_column != 1 || p.rows < 4 * DN_LANE_BYTES ||
        from_pitch <= 0 || 2 * to_pitch > DN_LANE_BYTES || from_pitch + span > DN_LANE_BYTES)
        return 0;

    const int64_t rows = DN_MIN(DN_LANE_BYTES / to_pitch, (DN_LANE_BYTES - span) / from_pitch + 1);
    uint8_t order[DN_LANE_BYTES] = {0}, *next = order;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < p.columns; column++) {
            for (int byte = 0; byte < p.size; byte++)
                *next++ = (uint8_t)(row * from_pitch + column * p.from_column * p.size + byte -
                                    DN_MIN(reach, 0));
        }
    }
    const uint8_t *from = p.from + DN_MIN(reach, 0);
    const int64_t end = p.rows - DN_LANE_BYTES / DN_MIN(to_pitch, from_pitch);
    int64_t row = 0;
    for (; row < end; row += rows)
        dn_lane_pick(p.to + row * to_pitch, from + row * from_pitch, order);
    return row;
#else
    (void)plane;
    return 0;
#endif
}

DN_INLINE void copy_sized(const dn_plane *plane, int size)
{
    if (plane->to_column == 1) {
        if ((plane->from_row == 1 && plane->from_column != 0 && transpose(plane, size)) ||
            copy_stepping_rows(plane, 0, size) || copy_stepping_rows(plane, -1, size) ||
            copy_stepping_rows(plane, 2, size) || copy_stepping_rows(plane, 3, size) ||
            copy_stepping_rows(plane, 4, size))
            return;
    }
    /* What is too small for these vectors may fit narrower ones. */
#if DN_VECTOR_BYTES == 64
    dn_simd_avx2.copy(plane);
#elif DN_VECTOR_BYTES == 32
    dn_simd_portable.copy(plane);
#else
    const dn_plane rest =
        plane->to_column == 1 && plane->from_row == 1 ? transpose_thin(*plane, size) : *plane;
    copy_elements(&rest, size);
#endif
}

static void copy_plane(const dn_plane *plane)
{
    dn_plane p = *plane;
    if (p.columns == 1 || (p.to_column != 1 && p.to_row == 1 && p.rows > 1))
        p = with_axes_exchanged(p);
    if (p.to_row == p.columns * p.to_column && p.from_row == p.columns * p.from_column) {
        p.columns *= p.rows;
        p.rows = 1;
    }
    if (p.columns * p.size < DN_LANE_BYTES)
        p = after_rows(p, shuffle_rows(&p));
    if (p.to_column == 1 && p.from_column == 1)
        copy_rows(&p, NULL);
    else
        DN_FOR_SIZE(p.size, copy_sized, &p);
}

#endif
