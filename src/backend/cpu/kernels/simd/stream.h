/* The loops that copy rows straight from the source with streaming stores. They need no stage,
 * since they make the destination's lines whole and in order. */
#ifndef DN_BACKEND_CPU_SIMD_STREAM_H
#define DN_BACKEND_CPU_SIMD_STREAM_H

#include "backend/cpu/kernels/simd/copy.h"

static int64_t bytes_to_next_line(const uint8_t *at)
{
    return (int64_t)(-(uintptr_t)at % DN_LINE_BYTES);
}

/* Rows of a line or more. Where one ends and the next begins in the same line, that line is put
 * together first. */
static void stream_runs(const dn_plane *plane, const int64_t *shifts)
{
    const dn_plane p = *plane;
    const int64_t bytes = p.columns * p.size;
    const bool packed = p.to_row == p.columns;
    const int64_t lead = rows_ahead(bytes);
    for (int64_t row = 0; row < DN_MIN(lead, p.rows); row++)
        prefetch_row(&p, shifts, row);

    uint8_t seam[2 * DN_LINE_BYTES];
    for (int64_t row = 0; row < p.rows; row++) {
        uint8_t *to = p.to + row * p.to_row * p.size;
        const uint8_t *from = source_row(&p, shifts, row);
        const uint8_t *later = source_row(&p, shifts, DN_MIN(row + lead, p.rows - 1));
        int64_t at = bytes_to_next_line(to);
        if (at && packed && row > 0) {
            memcpy(seam + DN_LINE_BYTES, from, DN_LINE_BYTES);
            dn_line_copy(to + at - DN_LINE_BYTES, seam + at, true);
        } else if (at) {
            memcpy(to, from, (size_t)at);
        }

        for (; at + PREFETCH_BYTES < bytes; at += DN_LINE_BYTES) {
            dn_prefetch(from + at + PREFETCH_BYTES);
            dn_line_copy(to + at, from + at, true);
        }
        dn_prefetch(later + DN_MIN(bytes, PREFETCH_BYTES) - 1);
        for (; at + DN_LINE_BYTES <= bytes; at += DN_LINE_BYTES, later += DN_LINE_BYTES) {
            dn_prefetch(later);
            dn_line_copy(to + at, from + at, true);
        }

        if (at < bytes && packed && row + 1 < p.rows) {
            dn_prefetch(later);
            memcpy(seam, from + bytes - DN_LINE_BYTES, DN_LINE_BYTES);
        } else if (at < bytes) {
            memcpy(to + at, from + at, (size_t)(bytes - at));
        }
    }
}

static void copy_part_of_row(dn_plane p, int64_t row, int64_t begin, int64_t end)
{
    p = after_rows(p, row);
    p.to += begin * p.size;
    p.from += begin * p.from_column * p.size;
    p.rows = 1;
    p.columns = end - begin;
    if (begin < end)
        copy_plane(&p);
}

DN_INLINE bool stream_stepping_rows(const dn_plane *plane, int step, int size)
{
    const dn_plane p = *plane;
    if (!has_vector_step(step) || p.from_column != step)
        return false;
    const int width = DN_LINE_BYTES / size;
    const int64_t lead = step < 0 ? -PREFETCH_BYTES : PREFETCH_BYTES;
    for (int64_t row = 0; row < p.rows; row++) {
        uint8_t *to = p.to + row * p.to_row * size;
        const uint8_t *from = source_row(&p, NULL, row);
        const uint8_t *next = source_row(&p, NULL, DN_MIN(row + 1, p.rows - 1));
        int64_t column = DN_MIN(bytes_to_next_line(to) / size, p.columns);
        copy_part_of_row(p, row, 0, column);
        for (; column + width + (step > 1) <= p.columns; column += width) {
            /* Near its end, a row asks for the start of the next. */
            const int64_t ahead = column * step * size + lead,
                          past = ahead - p.columns * step * size;
            const uintptr_t wanted = past * step < 0 ? (uintptr_t)from + (uintptr_t)ahead
                                                     : (uintptr_t)next + (uintptr_t)past;
            for (int line = 0; line < dn_abs(step); line++)
                dn_prefetch((const void *)(wanted + (uintptr_t)line * DN_LINE_BYTES));
#pragma GCC unroll 4
            for (int at = 0; at < DN_LINE_BYTES; at += DN_VECTOR_BYTES)
                dn_lanes_stream(to + column * size + at,
                                load_stepping(from + (column * size + at) * step, step, size));
        }
        copy_part_of_row(p, row, column, p.columns);
    }
    return true;
}

DN_INLINE bool stream_sized(const dn_plane *plane, int size)
{
    return stream_stepping_rows(plane, -1, size) || stream_stepping_rows(plane, 2, size);
}

static void stream_rows(const dn_plane *plane, const int64_t *shifts)
{
    const bool runs = plane->from_column == 1;
    if (runs && plane->columns * plane->size >= DN_LINE_BYTES)
        stream_runs(plane, shifts);
    else if (shifts)
        gather_rows(plane, shifts);
    else if (!DN_FOR_SIZE(plane->size, stream_sized, plane))
        copy_plane(plane);
}

DN_INLINE void fill_margin(uint8_t *to, const uint8_t *row, const dn_margins *margins,
                           int64_t first, int64_t count, int size)
{
    for (int64_t i = 0; i < count; i++)
        dn_bits_set(to, i, size,
                    margins->constant ? margins->bits
                                      : dn_bits_get(row, margins->offsets[first + i], size));
}

/* Rows are made in a buffer, and its whole lines are written some way behind: reading what was only
 * just stored would wait for every streaming store before it. */
DN_INLINE void stream_padded_sized(const dn_plane *plane, const dn_margins *margins, int size)
{
    enum { LAG = 2048, ROOM = 2 * DN_MOST_PADDED_BYTES };
    const dn_plane p = *plane;
    const int64_t bytes = p.columns * size, before = margins->before, after = margins->after;
    const uintptr_t lead = (uintptr_t)(rows_ahead(bytes) * p.from_row * size);
    _Alignas(DN_LINE_BYTES) uint8_t lines[ROOM];
    const int64_t head = bytes_to_next_line(p.to);
    int64_t made = (DN_LINE_BYTES - head) % DN_LINE_BYTES, written = made + head;
    uint8_t *to = p.to + head;

    for (int64_t row = 0; row < p.rows; row++) {
        if (made + p.to_row * size > ROOM) {
            memmove(lines, lines + written, (size_t)(made - written));
            made -= written;
            written = 0;
        }
        const uint8_t *from = source_row(&p, NULL, row);
        uint8_t *middle = lines + made + before * size;
        fill_margin(lines + made, from, margins, 0, before, size);
        FOR_BLOCKS (at, bytes, DN_LINE_BYTES) {
            dn_prefetch((const void *)((uintptr_t)(from + at) + lead));
            dn_line_copy(middle + at, from + at, false);
        }
        fill_margin(middle + bytes, from, margins, before, after, size);
        if (row == 0)
            memcpy(p.to, lines + made, (size_t)head);
        made += p.to_row * size;

        const int64_t lag = row + 1 < p.rows ? LAG : DN_LINE_BYTES;
        for (; written + lag <= made; written += DN_LINE_BYTES, to += DN_LINE_BYTES)
            dn_line_copy(to, lines + written, true);
    }
    memcpy(to, lines + written, (size_t)(made - written));
}

static void stream_padded(const dn_plane *plane, const dn_margins *margins)
{
    DN_FOR_SIZE(plane->size, stream_padded_sized, plane, margins);
}

#endif
