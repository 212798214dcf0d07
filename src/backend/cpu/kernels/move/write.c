/* Lists a box's runs in the destination, and the next box's in the inputs, for the stage. */
#include "backend/cpu/kernels/move/walk.h"
#include "layout/normalise.h"

/* Evenly spaced places on several axes, the innermost first. Strides count bytes. */
typedef struct grid {
    int rank;
    int64_t extents[2 * DN_MAX_RANK], strides[2 * DN_MAX_RANK], at[2 * DN_MAX_RANK];
    int64_t offset;
} grid;

static void grid_add_axis(grid *g, int64_t extent, int64_t stride)
{
    if (extent == 1)
        return;
    g->extents[g->rank] = extent;
    g->strides[g->rank] = stride;
    g->at[g->rank++] = 0;
}

static void grid_begin(grid *g, int64_t offset)
{
    g->rank = 0;
    g->offset = offset;
}

/* False after the last place. */
DN_INLINE bool grid_next(grid *g)
{
    for (int k = 0; k < g->rank; k++) {
        g->offset += g->strides[k];
        if (++g->at[k] < g->extents[k])
            return true;
        g->offset -= g->strides[k] * g->extents[k];
        g->at[k] = 0;
    }
    return false;
}

static int64_t position_of(const dn_view *view, const dn_box *box)
{
    int64_t position = view->offset;
    for (int axis = 0; axis < view->rank; axis++)
        position += box->at[axis] * view->strides[axis];
    return position;
}

/* Narrows a box's axis to the coordinates that a map reads without folding back. */
static void follow_map(const dn_axis_map *map, int64_t limit, int64_t *at, int64_t *extent)
{
    int64_t first = map->start + map->step * *at;
    first = map->mode == DN_MAP_WRAP ? dn_floor_mod(first, limit) : first;
    const int64_t last = first + (map->step < 0 ? 1 - *extent : *extent - 1);
    *at = DN_MAX(DN_MIN(first, last), 0);
    *extent = DN_MIN(DN_MAX(first, last) + 1, limit) - *at;
}

/* What a box reads of an operand: runs of `bytes` at the places of a grid. */
typedef struct footprint {
    grid places;
    int64_t bytes;
} footprint;

static void footprint_add_axis(footprint *f, int64_t extent, int64_t stride)
{
    f->places.offset += DN_MIN((extent - 1) * stride, 0);
    if (f->places.rank == 0 && dn_abs(stride) <= f->bytes + DN_LINE_BYTES)
        f->bytes += (extent - 1) * dn_abs(stride);
    else if (stride != 0)
        grid_add_axis(&f->places, extent, dn_abs(stride));
}

/* Leaves out the `skipped` axes. False if nothing is read. */
static bool find_footprint(const dn_walk *walk, const dn_box *box, int operand, uint32_t skipped,
                           footprint *f)
{
    const dn_view *view = &walk->job.operands[operand];
    const int size = dn_value_size(view->dtype);
    for (int k = 0; k < view->rank; k++) {
        const int axis = (int)walk->axis_orders[operand][k];
        const dn_axis_map *map = &walk->job.move.maps[axis];
        int64_t at = box->at[axis], extent = skipped >> axis & 1 ? 1 : box->extents[axis];
        if (operand == walk->job.move.source && map->mode != DN_MAP_NONE)
            follow_map(map, view->shape[axis], &at, &extent);
        if (extent <= 0)
            return false;
        f->places.offset += at * view->strides[axis] * size;
        footprint_add_axis(f, extent, view->strides[axis] * size);
    }
    return true;
}

static void begin_footprint(const dn_walk *walk, int operand, footprint *f)
{
    const dn_view *view = &walk->job.operands[operand];
    f->bytes = dn_value_size(view->dtype);
    grid_begin(&f->places, (int64_t)walk->work.addresses[operand] + view->offset * f->bytes);
}

static void expect_footprint(footprint *f, dn_stage *stage)
{
    do
        dn_stage_expect(stage, (uint64_t)f->places.offset, f->bytes);
    while (grid_next(&f->places) && stage->flow.ahead_count < DN_STAGE_RUNS);
}

/* An index that is out of range, or negative, only makes a useless hint. */
DN_INLINE void expect_rows(const dn_walk *walk, const dn_box *box, const footprint *f,
                           dn_stage *stage, int index_size)
{
    const dn_job *job = &walk->job;
    const dn_indexing *indexing = &job->move.indexing;
    const dn_view *indices = &job->operands[indexing->operand];
    const dn_view *source = &job->operands[job->move.source];
    const uint8_t *stored = dn_elements_of(&walk->work, indexing->operand).bytes;
    const uint64_t size = (uint64_t)dn_value_size(source->dtype);
    const int axis = walk->row_axis, count = indexing->count;
    const int64_t first = position_of(indices, box);
    for (int64_t row = 0; row < box->extents[axis]; row++) {
        uint64_t shift = (uint64_t)(row * source->strides[axis]);
        for (int k = 0; k < count; k++) {
            const int64_t position = first + row * indices->strides[axis] + k * indexing->spacing;
            shift += dn_bits_get(stored, position, index_size) * (uint64_t)indexing->strides[k];
        }
        dn_stage_expect(stage, (uint64_t)f->places.offset + shift * size, f->bytes);
    }
}

static void expect_gathered(const dn_walk *walk, const dn_box *box, dn_stage *stage)
{
    const dn_job *job = &walk->job;
    const dn_indexing *indexing = &job->move.indexing;
    const dn_view *indices = &job->operands[indexing->operand];
    footprint f;
    begin_footprint(walk, job->move.source, &f);
    if (indices->strides[walk->column_axis] == 0) {
        find_footprint(walk, box, job->move.source, 1U << walk->row_axis, &f);
        DN_FOR_SIZE(dn_value_size(indices->dtype), expect_rows, walk, box, &f, stage);
    } else if (indexing->count == 1 &&
               indexing->extents[0] <= 2 * box->extents[walk->column_axis]) {
        /* The indices of one row reach nearly every line of the indexed axis. */
        footprint_add_axis(&f, indexing->extents[0], indexing->strides[0] * f.bytes);
        find_footprint(walk, box, job->move.source, 0, &f);
        expect_footprint(&f, stage);
    }
}

static void expect_inputs(const dn_walk *walk, const dn_box *box, dn_stage *stage)
{
    const dn_job *job = &walk->job;
    for (int i = 1; i < job->operand_count; i++) {
        if (!(walk->far_operands >> i & 1) || dunnage_dtype_bits(job->operands[i].dtype) < 8)
            continue;
        footprint f;
        begin_footprint(walk, i, &f);
        if (i == job->move.source && job->move.indexing.operand != DN_NO_OPERAND)
            expect_gathered(walk, box, stage);
        else if (find_footprint(walk, box, i, 0, &f))
            expect_footprint(&f, stage);
    }
}

void dn_box_write(const dn_walk *walk, const dn_box *box, const dn_box *next, dn_stage *stage)
{
    const dn_view *view = &walk->job.operands[DN_DESTINATION];
    const int size = dn_value_size(view->dtype);
    const int64_t first = position_of(view, box);
    int64_t run = 1;
    for (int axis = walk->run_axis; axis < view->rank; axis++)
        run *= box->extents[axis];

    bool continues = next && position_of(view, next) == first + run;
    grid to, staged;
    grid_begin(&to, first * size);
    grid_begin(&staged, 0);
    for (int axis = walk->run_axis - 1; axis >= 0; axis--) {
        grid_add_axis(&to, box->extents[axis], view->strides[axis] * size);
        grid_add_axis(&staged, box->extents[axis], walk->staged_strides[axis] * size);
        continues = continues && next->extents[axis] == box->extents[axis];
    }
    uint8_t *bytes = dn_elements_of(&walk->work, DN_DESTINATION).bytes;
    do
        dn_stage_add_run(stage, bytes + to.offset, staged.offset);
    while (grid_next(&to) && grid_next(&staged));

    if (next)
        expect_inputs(walk, next, stage);
    dn_stage_write(stage, walk->simd, run * size, continues);
}
