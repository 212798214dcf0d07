/* Lists a box's runs in the destination, and the next box's in the inputs, for the stage. */
#include "backend/cpu/kernels/move/grid.h"
#include "backend/cpu/kernels/move/tiling.h"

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
    dn_grid places;
    int64_t bytes;
} footprint;

static void footprint_add_axis(footprint *f, int64_t extent, int64_t stride)
{
    f->places.from += DN_MIN((extent - 1) * stride, 0);
    if (f->places.rank == 0 && dn_abs(stride) <= f->bytes + DN_LINE_BYTES)
        f->bytes += (extent - 1) * dn_abs(stride);
    else if (stride != 0)
        dn_grid_add_axis(&f->places, extent, 0, dn_abs(stride));
}

/* A gather of rows prefetches for itself. One along the rows reads nearly every line of the indexed
 * axis, unless that is much longer. */
static bool add_indexed_axis(const dn_cpu_tiling *tiling, const dn_cpu_box *box, footprint *f)
{
    const dn_indexing *indexing = &tiling->job.move.indexing;
    if (indexing->count != 1 || indexing->extents[0] > 2 * box->extents[tiling->column_axis] ||
        tiling->job.operands[indexing->operand].strides[tiling->column_axis] == 0)
        return false;
    footprint_add_axis(f, indexing->extents[0], indexing->strides[0] * f->bytes);
    return true;
}

/* False if nothing is worth asking for. */
static bool find_footprint(const dn_cpu_tiling *tiling, const dn_cpu_box *box, int operand,
                           footprint *f)
{
    const dn_move *move = &tiling->job.move;
    const dn_view *view = &tiling->job.operands[operand];
    const int size = dunnage_dtype_bits(view->dtype) / 8;
    f->bytes = size;
    dn_grid_begin(&f->places, 0, (int64_t)tiling->work.addresses[operand] + view->offset * size);
    const bool gathered = operand == move->source && move->indexing.operand != DN_NO_OPERAND;
    if (size == 0 || (gathered && !add_indexed_axis(tiling, box, f)))
        return false;

    for (int k = 0; k < view->rank; k++) {
        const int axis = (int)tiling->axis_orders[operand][k];
        int64_t at = box->at[axis], extent = box->extents[axis];
        if (operand == move->source && move->maps[axis].mode != DN_MAP_NONE)
            follow_map(&move->maps[axis], view->shape[axis], &at, &extent);
        if (extent <= 0)
            return false;
        f->places.from += at * view->strides[axis] * size;
        footprint_add_axis(f, extent, view->strides[axis] * size);
    }
    return true;
}

static void expect_inputs(const dn_cpu_tiling *tiling, const dn_cpu_box *box, dn_stage *stage)
{
    for (int i = 1; i < tiling->job.operand_count; i++) {
        footprint f;
        if (!(tiling->far_operands >> i & 1) || !find_footprint(tiling, box, i, &f))
            continue;
        do
            dn_stage_expect(stage, (uint64_t)f.places.from, f.bytes);
        while (dn_grid_next(&f.places) && stage->flow.ahead_count < DN_STAGE_RUNS);
    }
}

void dn_box_write(const dn_cpu_tiling *tiling, const dn_cpu_box *box, const dn_cpu_box *next,
                  dn_stage *stage)
{
    const dn_view *view = &tiling->job.operands[DN_DESTINATION];
    const int size = dn_value_size(view->dtype);
    const int64_t first = dn_box_position(view, box);
    int64_t run = 1;
    for (int axis = tiling->run_axis; axis < view->rank; axis++)
        run *= box->extents[axis];

    bool continues = next && dn_box_position(view, next) == first + run;
    dn_grid runs;
    dn_grid_begin(&runs, first, 0);
    for (int axis = tiling->run_axis - 1; axis >= 0; axis--) {
        dn_grid_add_axis(&runs, box->extents[axis], view->strides[axis],
                         tiling->staged_strides[axis]);
        continues = continues && next->extents[axis] == box->extents[axis];
    }
    uint8_t *to = dn_elements_of(&tiling->work, DN_DESTINATION).bytes;
    do
        dn_stage_add_run(stage, to + runs.to * size, runs.from * size);
    while (dn_grid_next(&runs));

    if (next)
        expect_inputs(tiling, next, stage);
    dn_stage_write(stage, tiling->simd, run * size, continues);
}
