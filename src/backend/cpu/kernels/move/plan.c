/* Chooses a tiling's route, box and tile, from the strides of the normalised move. */
#include "backend/cpu/kernels/move/tiling.h"
#include "layout/normalise.h"

enum {
    /* Memory is nearly at its best with runs this long, if they are asked for in time. */
    SOURCE_RUN_BYTES = 512,
    FAR_SOURCE_RUN_BYTES = 2048,
    DESTINATION_RUN_BYTES = 256,
    LONG_RUN_BYTES = 4096,
    UNSTAGED_BOX_BYTES = 64 << 10,
    STREAMED_BOX_BYTES = 256 << 10,
    CACHED_BYTES = 256 << 10,    /* What any processor's second cache holds. */
    TURNED_BYTES = 32 << 10,     /* And its first. */
    GATHER_BOX_BYTES = 32 << 10, /* Each box starts with nothing prefetched. */
    /* In values. Below this, choosing a tile's loops outweighs running them. */
    SMALL_PLAIN_TILE = 64,
    SMALL_TILE = 256,
    TILE_SIDE = 32, /* In values: whole vectors for the loops that transpose. */
    SHARED_INDEX_ROWS = 8,
};

static const dn_view *destination_of(const dn_cpu_tiling *tiling)
{
    return &tiling->job.operands[DN_DESTINATION];
}

/* Gives a job of rank 1 an axis for its one row. */
static void add_row_axis(dn_job *job)
{
    for (int i = 0; i < job->operand_count; i++) {
        dn_view *view = &job->operands[i];
        *view = (dn_view){view->dtype, 2, view->offset, {1, view->shape[0]}, {0, view->strides[0]}};
    }
    job->move.maps[1] = job->move.maps[0];
    job->move.maps[0] = (dn_axis_map){0};
    for (int s = 0; s < job->step_count; s++)
        job->steps[s].axes <<= 1;
}

static int64_t bytes_reached(const dn_job *job, int operand)
{
    const dn_range range = dn_job_range(job, operand);
    return (int64_t)(range.end - range.begin);
}

/* How far a step along an axis is likely to move in an operand. Neighbouring indices of a gather
 * often are neighbours too, as in resizing. */
static int64_t likely_stride(const dn_job *job, int operand, int axis)
{
    const dn_indexing *indexing = &job->move.indexing;
    const int64_t stride = job->operands[operand].strides[axis];
    const bool gathered = operand == job->move.source && indexing->operand != DN_NO_OPERAND &&
                          !indexing->scatter && indexing->count == 1 &&
                          job->operands[indexing->operand].strides[axis] != 0;
    return gathered && stride == 0 ? indexing->strides[0] : stride;
}

static void survey_operands(dn_cpu_tiling *tiling)
{
    tiling->far_operands = 0;
    for (int i = 0; i < tiling->job.operand_count; i++) {
        dn_view view = tiling->job.operands[i];
        for (int axis = 0; axis < view.rank; axis++)
            view.strides[axis] = likely_stride(&tiling->job, i, axis);
        int order[DN_MAX_RANK];
        dn_view_axis_order(&view, order);
        for (int k = 0; k < view.rank; k++)
            tiling->axis_orders[i][k] =
                (int8_t)(i == DN_DESTINATION ? view.rank - 1 - k : order[view.rank - 1 - k]);
        if (i != DN_DESTINATION && bytes_reached(&tiling->job, i) > CACHED_BYTES)
            tiling->far_operands |= 1U << i;
    }
}

/* A part of `extent` that is about `wanted`, and leaves no small remainder. */
static int64_t even_share(int64_t extent, int64_t wanted)
{
    if (wanted >= extent)
        return extent;
    const int64_t share = dn_divide_up(extent, dn_divide_up(extent, wanted));
    const int64_t multiple = wanted >= 2 * TILE_SIDE ? TILE_SIDE : wanted >= 16 ? 8 : 1;
    return DN_MIN((int64_t)dn_round_up((uint64_t)share, (uint64_t)multiple), extent);
}

/* Widens the box until it holds the `count` elements that lie closest in an operand. */
static void grow_box(dn_cpu_tiling *tiling, int operand, int64_t count)
{
    const dn_view *to = destination_of(tiling);
    for (int k = 0; k < to->rank && count > 1; k++) {
        const int axis = (int)tiling->axis_orders[operand][k];
        if (operand != DN_DESTINATION && likely_stride(&tiling->job, operand, axis) == 0)
            continue;
        const int64_t extent = even_share(to->shape[axis], count);
        tiling->box[axis] = DN_MAX(tiling->box[axis], extent);
        count = extent < to->shape[axis] ? 0 : (count + extent / 2) / extent;
    }
}

static int64_t box_volume(const dn_cpu_tiling *tiling)
{
    int64_t volume = 1;
    for (int axis = 0; axis <= tiling->column_axis; axis++)
        volume *= tiling->box[axis];
    return volume;
}

/* Lays a box out in the stage. False if it does not fit. */
static bool lay_out_stage(dn_cpu_tiling *tiling)
{
    const dn_view *to = destination_of(tiling);
    const int size = dn_value_size(to->dtype);
    int64_t run = 1;
    int axis = tiling->column_axis;
    for (bool whole = true; whole && axis >= 0; axis--) {
        if (to->strides[axis] != run && to->shape[axis] > 1)
            break;
        tiling->staged_strides[axis] = run;
        run *= tiling->box[axis];
        whole = tiling->box[axis] == to->shape[axis];
    }
    tiling->run_axis = axis + 1;

    const int64_t pitch = dn_stage_pitch(run * size) / size;
    int64_t runs = 1;
    for (; axis >= 0; axis--) {
        tiling->staged_strides[axis] = runs * pitch;
        runs *= tiling->box[axis];
    }
    return runs <= DN_STAGE_RUNS && runs * pitch * size <= DN_STAGE_BYTES;
}

/* Whether rows share their indices, which are then worth resolving for several at once. */
static bool rows_share_indices(const dn_cpu_tiling *tiling)
{
    const dn_indexing *indexing = &tiling->job.move.indexing;
    const int64_t *strides = tiling->job.operands[indexing->operand].strides;
    return indexing->operand != DN_NO_OPERAND && strides[tiling->column_axis] != 0 &&
           strides[tiling->column_axis - 1] == 0;
}

/* The `first` input to be read decides which runs a box must keep whole. */
static void size_box(dn_cpu_tiling *tiling, int first, int64_t source_run, int64_t destination_run,
                     int64_t volume)
{
    for (int axis = 0; axis <= tiling->column_axis; axis++)
        tiling->box[axis] = 1;
    if (first != DN_NO_OPERAND)
        grow_box(tiling, first, source_run);
    grow_box(tiling, DN_DESTINATION, destination_run);

    const int64_t count = dn_view_count(destination_of(tiling));
    for (int64_t run = destination_run; box_volume(tiling) * 4 < volume * 3 && run < count;) {
        run = DN_MAX(run * 3 / 2 + 1, run * volume / box_volume(tiling));
        grow_box(tiling, DN_DESTINATION, run);
    }
}

/* The axis along which an operand's elements lie closest; the last if it is broadcast there. */
static int innermost_axis(const dn_cpu_tiling *tiling, int operand)
{
    return (int)tiling->axis_orders[operand][0];
}

/* The input that runs across the destination, else the source, if there is one. */
static int leading_input(const dn_cpu_tiling *tiling)
{
    for (int i = 1; i < tiling->job.operand_count; i++) {
        if (innermost_axis(tiling, i) != tiling->column_axis)
            return i;
    }
    return tiling->job.move.source;
}

/* Where short rows make a box one run of the destination, only the source's runs hold it back. */
static int64_t source_run_bytes(const dn_cpu_tiling *tiling)
{
    const dn_view *to = destination_of(tiling);
    const int64_t row = to->shape[tiling->column_axis] * dn_value_size(to->dtype);
    return tiling->streaming && tiling->plain && row <= DESTINATION_RUN_BYTES ? FAR_SOURCE_RUN_BYTES
                                                                              : SOURCE_RUN_BYTES;
}

static void choose_box(dn_cpu_tiling *tiling)
{
    const dn_job *job = &tiling->job;
    const dn_view *to = destination_of(tiling);
    const int size = dn_value_size(to->dtype);
    const int input = job->move.indexing.scatter ? DN_NO_OPERAND : leading_input(tiling);
    const int input_size = dn_value_size(job->operands[input].dtype);

    int64_t volume =
        (tiling->route == DN_ROUTE_STAGED ? DN_STAGE_USUAL_BYTES : UNSTAGED_BOX_BYTES) / size;
    if (tiling->route == DN_ROUTE_STAGED && !tiling->bitwise)
        volume = DN_TILE_VALUES;
    if (tiling->bitwise && job->move.indexing.operand != DN_NO_OPERAND)
        volume = DN_MAX(volume, GATHER_BOX_BYTES / size);
    if (tiling->route == DN_ROUTE_STREAMED)
        volume = STREAMED_BOX_BYTES / size;
    if (rows_share_indices(tiling))
        volume = DN_MAX(volume, SHARED_INDEX_ROWS * to->shape[tiling->column_axis]);
    int64_t source_run = source_run_bytes(tiling) / input_size;
    const int64_t destination_run = DESTINATION_RUN_BYTES / size;
    for (;;) {
        size_box(tiling, input, source_run, destination_run, volume);
        if (tiling->route != DN_ROUTE_STAGED || lay_out_stage(tiling))
            break;
        source_run /= 2;
        volume = volume * 3 / 4;
    }

    tiling->box_count = 1;
    for (int axis = 0; axis <= tiling->column_axis; axis++)
        tiling->box_count *= dn_divide_up(to->shape[axis], tiling->box[axis]);
}

static int choose_row_axis(const dn_cpu_tiling *tiling)
{
    const int last = tiling->column_axis, input = leading_input(tiling);
    if (tiling->job.move.indexing.scatter ||
        (tiling->route == DN_ROUTE_STREAMED && dn_move_has_maps(&tiling->job)))
        return last - 1;
    const int crossing = input == DN_NO_OPERAND ? last : innermost_axis(tiling, input);
    const int64_t least = tiling->plain ? SMALL_PLAIN_TILE : SMALL_TILE;
    int row_axis = crossing == last ? last - 1 : crossing;
    for (int axis = last - 1; axis >= 0; axis--) {
        const bool small = tiling->box[row_axis] * tiling->box[last] < least;
        if ((small || crossing == last) && tiling->box[axis] > tiling->box[row_axis])
            row_axis = axis;
    }
    return row_axis;
}

static void choose_tile(dn_cpu_tiling *tiling)
{
    const dn_job *job = &tiling->job;
    const int last = tiling->column_axis, row_axis = tiling->row_axis = choose_row_axis(tiling);
    int64_t rows = tiling->box[row_axis], columns = tiling->box[last];

    const int indices = job->move.indexing.operand;
    if (!tiling->bitwise) {
        const bool crosses = innermost_axis(tiling, leading_input(tiling)) == row_axis;
        const bool shares = rows_share_indices(tiling) && row_axis == last - 1;
        const int64_t least_rows =
            (crosses || shares) && !job->move.indexing.scatter ? DN_MIN(rows, TILE_SIDE) : 1;
        columns = DN_MIN(columns, DN_TILE_VALUES / least_rows / TILE_SIDE * TILE_SIDE);
        rows = DN_MIN(rows, DN_TILE_VALUES / columns);
    } else if (indices != DN_NO_OPERAND) {
        /* Only the indices are buffered. */
        const int64_t *strides = job->operands[indices].strides;
        columns = strides[last] ? DN_MIN(columns, DN_TILE_VALUES) : columns;
        rows =
            strides[row_axis] ? DN_MIN(rows, DN_TILE_VALUES / (strides[last] ? columns : 1)) : rows;
    }
    for (int axis = 0; axis <= last; axis++)
        tiling->tile[axis] = axis == last ? columns : axis == row_axis ? rows : 1;
}

/* The bytes that the destination's elements fill before their first gap. */
static int64_t unbroken_bytes(const dn_view *view)
{
    int64_t run = 1;
    for (int axis = view->rank - 1; axis >= 0 && view->strides[axis] == run; axis--)
        run *= view->shape[axis];
    return run * (dunnage_dtype_bits(view->dtype) / 8);
}

static bool reads_destination(const dn_cpu_tiling *tiling)
{
    for (int i = 1; i < tiling->job.operand_count; i++) {
        if (tiling->work.addresses[i] == tiling->work.addresses[DN_DESTINATION] &&
            dn_view_equal(&tiling->job.operands[i], destination_of(tiling)))
            return true;
    }
    return false;
}

static bool has_rows_to_stream(const dn_cpu_tiling *tiling)
{
    const dn_job *job = &tiling->job;
    const dn_view *to = destination_of(tiling);
    const int last = tiling->column_axis, indices = job->move.indexing.operand;
    const int64_t step = job->operands[job->move.source].strides[last];
    const int64_t bytes = to->shape[last] * dn_value_size(to->dtype);
    if (tiling->plain)
        return bytes >= LONG_RUN_BYTES && innermost_axis(tiling, job->move.source) == last &&
               (step == 1 || step == -1 || step == 2);
    if (tiling->bitwise && indices == DN_NO_OPERAND)
        return dn_has_narrow_margins(job) && to->strides[last - 1] == to->shape[last] &&
               bytes * to->shape[last - 1] >= LONG_RUN_BYTES;
    return tiling->bitwise && job->operands[indices].strides[last] == 0 && step == 1 &&
           bytes >= DN_LINE_BYTES;
}

static dn_route choose_route(const dn_cpu_tiling *tiling)
{
    const dn_job *job = &tiling->job;
    const dn_view *to = destination_of(tiling);
    const int last = tiling->column_axis, input = leading_input(tiling);
    if (job->move.indexing.scatter || unbroken_bytes(to) < DN_STAGE_LEAST_RUN ||
        reads_destination(tiling))
        return DN_ROUTE_DIRECT;
    if (!tiling->streaming) {
        /* A transposition keeps many lines half written, which a stage holds better. */
        const int crossing = innermost_axis(tiling, input);
        const bool wide =
            crossing != last && DN_MIN(to->shape[crossing], to->shape[last]) >= TILE_SIDE;
        return wide && bytes_reached(job, DN_DESTINATION) > TURNED_BYTES ? DN_ROUTE_STAGED
                                                                         : DN_ROUTE_DIRECT;
    }
    return has_rows_to_stream(tiling) ? DN_ROUTE_STREAMED : DN_ROUTE_STAGED;
}

void dn_tiling_plan(dn_cpu_tiling *tiling, const dn_simd *simd, const dn_work *work, bool streaming)
{
    dn_job *job = &tiling->job;
    *job = *work->job;
    tiling->simd = simd;
    tiling->work = *work;
    tiling->work.job = job;
    tiling->streaming = streaming;

    dn_move_normalise(job);
    const bool bitwise = dn_move_is_bitwise(job);
    if (bitwise)
        dn_move_widen(job, 64);
    if (destination_of(tiling)->rank == 1)
        add_row_axis(job);
    tiling->column_axis = destination_of(tiling)->rank - 1;
    tiling->bitwise = bitwise && dunnage_dtype_bits(destination_of(tiling)->dtype) >= 8 &&
                      !job->move.indexing.scatter;

    tiling->plain =
        tiling->bitwise && job->move.indexing.operand == DN_NO_OPERAND && !dn_move_has_maps(job);

    survey_operands(tiling);
    tiling->route = choose_route(tiling);
    choose_box(tiling);
    choose_tile(tiling);
}
