#include "graph/fit/piece.h"

#include "layout/strides.h"

#include <string.h>

/* The search reads a piece's indices each time that it tries one. */
enum { MOST_TABLE_BYTES = 1 << 20 };

const void *dn_piece_table(const dn_ir *ir, const dn_term *term)
{
    const dn_indexing *indexing = &term->job.move.indexing;
    if (!dn_job_is_indexed(&term->job) || indexing->scatter || indexing->count != 1)
        return NULL;
    const dunnage_dtype dtype = term->job.operands[indexing->operand].dtype;
    const dn_value *table = &ir->values.items[term->values[indexing->operand]];
    const bool usable = (dtype == DUNNAGE_INT32 || dtype == DUNNAGE_INT64) &&
                        table->kind == DN_VALUE_GIVEN && table->size <= MOST_TABLE_BYTES &&
                        dn_job_argument_uses(&term->job, indexing->operand) == 0;
    return usable ? table->data : NULL;
}

void dn_piece_align(const dn_job *job, dn_box *box)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    for (int axis = 0; axis < destination->rank; axis++) {
        const int64_t grain = dn_job_grain(job, axis);
        if (grain == 1)
            continue;
        const int64_t end = dn_divide_up(box->start[axis] + box->extent[axis], grain) * grain;
        box->start[axis] -= box->start[axis] % grain;
        box->extent[axis] = DN_MIN(end, destination->shape[axis]) - box->start[axis];
    }
}

/* What a map reads of a source with this extent, from the coordinates `asked`. An edge that the map
 * crosses stays an edge of the span, so the map means the same there. */
static dn_span map_span(dn_map_mode mode, dn_span asked, int64_t extent)
{
    const int64_t last = extent - 1;
    const bool under = asked.first < 0;
    const bool over = asked.last > last;
    if (!under && !over)
        return asked;
    switch (mode) {
    case DN_MAP_BORDER:
    case DN_MAP_EDGE:
        return (dn_span){DN_MIN(DN_MAX(asked.first, 0), last), DN_MIN(DN_MAX(asked.last, 0), last)};
    case DN_MAP_REFLECT:
        if (!over)
            return (dn_span){0, DN_MIN(DN_MAX(-asked.first, asked.last), last)};
        if (!under)
            return (dn_span){DN_MAX(DN_MIN(asked.first, 2 * last - asked.last), 0), last};
        break;
    case DN_MAP_WRAP:
    case DN_MAP_NONE:
        break;
    }
    return (dn_span){0, last};
}

static void trim_map(dn_job *job, int axis)
{
    dn_axis_map *map = &job->move.maps[axis];
    dn_view *source = &job->operands[job->move.source];
    dn_span asked = {map->start, map->start};
    dn_span_extend(&asked, job->operands[DN_DESTINATION].shape[axis], map->step);
    const int64_t laps =
        map->mode == DN_MAP_WRAP ? asked.first - dn_floor_mod(asked.first, source->shape[axis]) : 0;
    const dn_span read =
        map_span(map->mode, (dn_span){asked.first - laps, asked.last - laps}, source->shape[axis]);
    dn_view_narrow(source, axis, read.first, read.last + 1 - read.first);
    map->start -= laps + read.first;
}

static int64_t index_at(const char *table, dunnage_dtype dtype, int64_t at)
{
    int32_t narrow;
    int64_t wide;
    if (dtype == DUNNAGE_INT64) {
        memcpy(&wide, table + at * (int64_t)sizeof wide, sizeof wide);
        return wide;
    }
    memcpy(&narrow, table + at * (int64_t)sizeof narrow, sizeof narrow);
    return narrow;
}

/* The span of the indices that start at element `at`, and run along `axes`. */
static dn_span scan_indices(const char *table, const dn_view *view, uint32_t axes, int64_t at)
{
    const int64_t index = index_at(table, view->dtype, at);
    dn_span span = {index, index};
    if (!axes)
        return span;
    const int axis = __builtin_ctz(axes);
    const uint32_t rest = axes & (axes - 1);
    for (int64_t i = 0; i < view->shape[axis]; i++, at += view->strides[axis]) {
        const int64_t next = index_at(table, view->dtype, at);
        const dn_span more = rest ? scan_indices(table, view, rest, at) : (dn_span){next, next};
        span = (dn_span){DN_MIN(span.first, more.first), DN_MAX(span.last, more.last)};
    }
    return span;
}

static int64_t trim_gather(dn_job *job, const void *table)
{
    dn_indexing *indexing = &job->move.indexing;
    const dn_view *indices = &job->operands[indexing->operand];
    uint32_t axes = 0;
    for (int axis = 0; axis < indices->rank; axis++)
        axes |= indices->strides[axis] && indices->shape[axis] > 1 ? 1U << axis : 0;
    const dn_span span = scan_indices(table, indices, axes, indices->offset);
    if (span.first < 0 || span.last >= indexing->extents[0])
        return 0;
    job->operands[job->move.source].offset += span.first * indexing->strides[0];
    indexing->extents[0] = span.last + 1 - span.first;
    return span.first;
}

int64_t dn_piece_make(const dn_job *job, const void *table, const dn_box *box, dn_job *piece)
{
    dn_job_assign(piece, job);
    dn_job_narrow(piece, box);
    for (uint32_t axes = dn_job_mapped_axes(piece); axes; axes &= axes - 1)
        trim_map(piece, __builtin_ctz(axes));
    return table ? trim_gather(piece, table) : 0;
}
