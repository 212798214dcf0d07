/* Reading through maps. Every map is made of straight runs, so a tile is a few plain copies. */
#include "backend/cpu/kernels/move/tiling.h"
#include "base/integer.h"
#include "layout/normalise.h"

/* Destination coordinates whose source coordinates are first, first + step, and so on. */
typedef struct run {
    int64_t length, first, step;
    bool outside;
} run;

/* The run from coordinate `i` of an axis, of at most `length`. */
static run run_from(const dn_job *job, int axis, int64_t i, int64_t length)
{
    const dn_axis_map *map = &job->move.maps[axis];
    if (map->mode == DN_MAP_NONE)
        return (run){length, 0, 1, false};

    const int64_t extent = job->operands[job->move.source].shape[axis];
    const int64_t at = map->start + map->step * i, first = dn_map_apply(map, extent, i);
    run result = {length, first, map->step, first < 0};
    if (map->step == 0)
        return result;

    const bool repeats = map->mode == DN_MAP_REFLECT || map->mode == DN_MAP_WRAP;
    if (!repeats && (at < 0 || at >= extent)) {
        result.step = 0;
        if ((at < 0) == (map->step > 0)) {
            const int64_t gap = at < 0 ? -at : at - (extent - 1);
            result.length = DN_MIN(length, dn_divide_up(gap, dn_abs(map->step)));
        }
        return result;
    }
    if (map->mode == DN_MAP_REFLECT && first != at && dn_floor_mod(at, 2 * extent - 2) >= extent)
        result.step = -map->step;
    const int64_t room = result.step > 0 ? extent - 1 - first : first;
    result.length = DN_MIN(length, room / dn_abs(map->step) + 1);
    return result;
}

/* Moves `*offset` by the maps of the axes that a tile does not span, and returns a bit for each of
 * them that is outside the source. */
static uint32_t map_outer_axes(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor,
                               int64_t *offset)
{
    const dn_view *source = &tiling->job.operands[tiling->job.move.source];
    uint32_t outside = 0;
    for (int axis = 0; axis < tiling->column_axis; axis++) {
        const dn_axis_map *map = &tiling->job.move.maps[axis];
        if (axis == tiling->row_axis || map->mode == DN_MAP_NONE)
            continue;
        const int64_t at = dn_map_apply(map, source->shape[axis], cursor->at[axis]);
        outside |= (uint32_t)(at < 0) << axis;
        *offset += at * source->strides[axis];
    }
    return outside;
}

static uint64_t border_value(const dn_cpu_tiling *tiling, uint32_t outside)
{
    for (int s = tiling->job.step_count - 1; tiling->bitwise && s >= 0; s--) {
        if (tiling->job.steps[s].axes & outside)
            return tiling->job.steps[s].a.bits;
    }
    return 0;
}

static void measure_margins(const dn_job *job, int64_t *before, int64_t *after)
{
    const dn_view *to = &job->operands[DN_DESTINATION], *from = &job->operands[job->move.source];
    const int last = to->rank - 1;
    const int64_t start = job->move.maps[last].start;
    *before = DN_MAX(-start, 0);
    *after = DN_MAX(start + to->shape[last] - from->shape[last], 0);
}

bool dn_has_narrow_margins(const dn_job *job)
{
    const dn_view *to = &job->operands[DN_DESTINATION];
    const int last = to->rank - 1, size = dn_value_size(to->dtype);
    int64_t before, after;
    measure_margins(job, &before, &after);
    return job->move.maps[last].mode != DN_MAP_NONE && job->move.maps[last].step == 1 &&
           job->operands[job->move.source].strides[last] == 1 &&
           DN_MAX(before, after) <= DN_MOST_MARGIN &&
           (to->shape[last] - before - after) * size >= 4 * DN_LINE_BYTES &&
           to->shape[last] * size <= DN_MOST_PADDED_BYTES;
}

/* Whole rows of a bitwise move, where `at` places the source's. */
static void stream_padded(const dn_cpu_tiling *tiling, uint8_t *to, dn_tile_strides at,
                          int64_t rows)
{
    const dn_job *job = &tiling->job;
    const int last = tiling->column_axis;
    const dn_axis_map *map = &job->move.maps[last];
    const dn_elements source = dn_elements_of(&tiling->work, job->move.source);
    const int64_t width = job->operands[DN_DESTINATION].shape[last], first = DN_MAX(map->start, 0);

    dn_margins margins = {.constant = map->mode == DN_MAP_BORDER,
                          .bits = border_value(tiling, 1U << last)};
    measure_margins(job, &margins.before, &margins.after);
    const int64_t inside = width - margins.before - margins.after;
    for (int64_t i = 0; i < margins.before + margins.after; i++)
        margins.offsets[i] = dn_map_apply(map, job->operands[job->move.source].shape[last],
                                          i < margins.before ? i : i + inside) -
                             first;
    const int size = source.bits / 8;
    tiling->simd->stream_padded(&(dn_plane){to, source.bytes + (at.offset + first) * size, rows,
                                            inside, width, 1, at.row_stride, 1, size},
                                &margins);
}

void dn_read_mapped(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor, dn_target target)
{
    const dn_job *job = &tiling->job;
    const dn_tile *tile = &cursor->tile;
    const dn_elements source = dn_elements_of(&tiling->work, job->move.source);
    const int size = (source.bits + 7) / 8;
    dn_tile_strides origin = tile->operands[job->move.source];
    const uint32_t outer = map_outer_axes(tiling, cursor, &origin.offset);

    run down, along;
    for (int64_t row = 0; row < tile->rows; row += down.length) {
        down =
            run_from(job, tiling->row_axis, cursor->at[tiling->row_axis] + row, tile->rows - row);
        if (tiling->route == DN_ROUTE_STREAMED && !outer && !down.outside) {
            const dn_tile_strides at = {origin.offset + down.first * origin.row_stride,
                                        down.step * origin.row_stride, 1};
            stream_padded(tiling, target.values + row * target.row_stride * size, at, down.length);
            continue;
        }
        for (int64_t column = 0; column < tile->columns; column += along.length) {
            along = run_from(job, tiling->column_axis, cursor->at[tiling->column_axis] + column,
                             tile->columns - column);
            const uint32_t outside = outer | (uint32_t)down.outside << tiling->row_axis |
                                     (uint32_t)along.outside << tiling->column_axis;
            const dn_tile_strides at = {
                origin.offset + down.first * origin.row_stride + along.first * origin.column_stride,
                down.step * origin.row_stride, along.step * origin.column_stride};
            dn_target part = target;
            part.values += (row * target.row_stride + column * target.column_stride) * size;
            if (outside) {
                uint64_t value = border_value(tiling, outside);
                dn_values_load(tiling->simd, part, (dn_elements){(uint8_t *)&value, 8 * size},
                               (dn_tile_strides){0}, down.length, along.length);
            } else {
                dn_values_load(tiling->simd, part, source, at, down.length, along.length);
            }
        }
    }
}

/* The one run of a tile's axis that is inside the source, if `axes` has that axis. */
static void find_inside(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor, uint32_t axes,
                        int axis, int64_t *begin, int64_t *end)
{
    while (axes >> axis & 1 && *begin < *end) {
        const run next = run_from(&tiling->job, axis, cursor->at[axis] + *begin, *end - *begin);
        if (!next.outside) {
            *end = *begin + next.length;
            return;
        }
        *begin += next.length;
    }
}

dn_region dn_inside_borders(const dn_cpu_tiling *tiling, const dn_cpu_cursor *cursor, uint32_t axes)
{
    if (map_outer_axes(tiling, cursor, &(int64_t){0}) & axes)
        return (dn_region){0};
    dn_region inside = {0, cursor->tile.rows, 0, cursor->tile.columns};
    find_inside(tiling, cursor, axes, tiling->row_axis, &inside.row_begin, &inside.row_end);
    find_inside(tiling, cursor, axes, tiling->column_axis, &inside.column_begin,
                &inside.column_end);
    return inside;
}
