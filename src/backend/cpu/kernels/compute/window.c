/* Pooling and depthwise convolution. Places of the window are taken in runs along the last spatial
 * axis, for all of which the same taps fall inside the input. */
#include "backend/cpu/kernels/compute/window.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/workspace.h"

#include <math.h>

enum { RUN_ROWS = 32, RUN_COLUMNS = 256, BATCH_TAPS = 32 };

/* The taps that fall between two coordinates, on each axis. */
typedef struct tap_box {
    int64_t first[DN_MAX_SPATIAL], extents[DN_MAX_SPATIAL];
    int64_t count;
} tap_box;

static tap_box find_taps(const dn_problem *problem, const int64_t *corner, bool with_padding)
{
    tap_box box = {.count = 1};
    for (int axis = 0; axis < problem->spatial_rank; axis++) {
        const dn_tap_range taps =
            dn_taps_inside(&problem->slides[axis], corner[axis], with_padding);
        box.first[axis] = taps.first;
        box.extents[axis] = taps.count;
        box.count *= taps.count;
    }
    return box;
}

/* The number in the whole window of the box's tap at `at`, which then moves on to the next. */
static int64_t next_tap(const dn_problem *problem, const tap_box *box, int64_t *at)
{
    int64_t tap = 0;
    for (int axis = 0; axis < problem->spatial_rank; axis++)
        tap = tap * problem->slides[axis].taps + box->first[axis] + at[axis];
    for (int axis = problem->spatial_rank - 1; axis >= 0 && ++at[axis] == box->extents[axis];
         axis--)
        at[axis] = 0;
    return tap;
}

static int64_t run_length(const dn_problem *problem, int64_t row, const int64_t *corner)
{
    const int last = problem->spatial_rank - 1;
    const dn_slide *slide = &problem->slides[last];
    return dn_places_alike(slide, corner[last], slide->places - row % slide->places);
}

typedef struct run_room {
    _Alignas(64) float totals[RUN_ROWS * RUN_COLUMNS], input[RUN_ROWS * RUN_COLUMNS];
    _Alignas(64) float weights[BATCH_TAPS][RUN_COLUMNS];
} run_room;

static void join_run(const dn_computation *c, dn_patch run, const tap_box *box, run_room *room)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *input = &problem->operands[DN_INPUT];
    const bool in_place = input->dtype == DUNNAGE_FLOAT32 &&
                          (dn_matrix_has_float_rows(input) || problem->columns == 1);
    const int64_t start = input->offset + dn_walk_offset(&input->rows, run.row);
    const int64_t row_stride = dn_walk_stride(&input->rows);
    const float *inputs[BATCH_TAPS], *weights[BATCH_TAPS];
    dn_taps taps = {.totals = room->totals,
                    .inputs = inputs,
                    .weights = weights,
                    .total_pitch = RUN_COLUMNS,
                    .input_pitch = in_place ? row_stride : RUN_COLUMNS,
                    .rows = run.rows,
                    .columns = run.columns,
                    .length = 1,
                    .mode = dn_tap_mode_of(c->work->job)};

    int64_t at[DN_MAX_SPATIAL] = {0}, left = box->count;
    do {
        taps.count = DN_MIN(left, in_place ? BATCH_TAPS : 1);
        for (int64_t i = 0; i < taps.count; i++) {
            const int64_t tap = next_tap(problem, box, at);
            const int64_t offset =
                start + dn_walk_offset(&input->columns, tap * problem->columns + run.column);
            inputs[i] =
                in_place ? (float *)dn_computation_storage(c, DN_INPUT) + offset : room->input;
            for (int64_t row = 0; !in_place && row < run.rows; row++)
                dn_computation_read(c, DN_INPUT, offset + row * row_stride,
                                    dn_walk_stride(&input->columns), run.columns,
                                    room->input + row * RUN_COLUMNS);
            if (taps.mode == DN_TAPS_WEIGHTED)
                weights[i] = dn_computation_row(c, DN_WEIGHTS, tap, run.column, run.columns,
                                                room->weights[i]);
        }
        c->micro->join_taps(&taps);
        taps.continued = true;
        left -= taps.count;
    } while (left > 0);
}

/* Rows of an operand's bytes: where they are if each lies together, else copied into `room`. */
static const uint8_t *read_bytes(const dn_computation *c, int operand, int64_t offset,
                                 dn_patch size, void *room)
{
    const dn_matrix *matrix = &c->problem.operands[operand];
    const uint8_t *bytes = (const uint8_t *)dn_computation_storage(c, operand) + offset;
    if (dn_walk_stride(&matrix->columns) == 1)
        return bytes;
    c->epilogue.simd->copy(&(dn_plane){room, bytes, size.rows, size.columns, RUN_COLUMNS, 1,
                                       dn_walk_stride(&matrix->rows),
                                       dn_walk_stride(&matrix->columns), 1});
    return room;
}

/* The same for int8 and uint8. */
static void join_integer_run(const dn_computation *c, dn_patch run, const tap_box *box,
                             run_room *room)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *input = &problem->operands[DN_INPUT], *filter = &problem->operands[DN_WEIGHTS];
    const bool in_place = dn_walk_stride(&input->columns) == 1;
    const uint8_t *inputs[BATCH_TAPS], *weights[BATCH_TAPS];
    uint32_t input_zeros[RUN_ROWS], weight_zeros[RUN_COLUMNS], bias[RUN_COLUMNS];
    dn_computation_offsets(c, run, input_zeros, weight_zeros, bias);
    dn_dot_taps taps = {.totals = (void *)room->totals,
                        .inputs = inputs,
                        .weights = weights,
                        .total_pitch = RUN_COLUMNS,
                        .input_pitch = in_place ? dn_walk_stride(&input->rows) : RUN_COLUMNS,
                        .rows = run.rows,
                        .columns = run.columns,
                        .input_flip = input->dtype == DUNNAGE_INT8 ? 0x80 : 0,
                        .weight_flip = filter->dtype == DUNNAGE_INT8 ? 0x80 : 0,
                        .input_zero = input_zeros[0],
                        .weight_zeros = weight_zeros,
                        .bias = bias};

    int64_t at[DN_MAX_SPATIAL] = {0}, left = box->count;
    do {
        taps.count = DN_MIN(left, in_place ? BATCH_TAPS : 1);
        for (int64_t i = 0; i < taps.count; i++) {
            const int64_t tap = next_tap(problem, box, at);
            const int64_t column = tap * problem->columns + run.column;
            inputs[i] =
                read_bytes(c, DN_INPUT, dn_matrix_offset(input, run.row, column), run, room->input);
            weights[i] =
                read_bytes(c, DN_WEIGHTS, dn_matrix_offset(filter, tap, run.column),
                           (dn_patch){.rows = 1, .columns = run.columns}, room->weights[i]);
        }
        left -= taps.count;
        taps.to_floats = left == 0 && c->epilogue.dtype == DUNNAGE_FLOAT32;
        c->dot->join_taps(&taps);
        taps.continued = true;
    } while (left > 0);
}

static void slide_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const dn_problem *problem = &c->problem;
    const dn_job *job = c->work->job;
    const bool mean = dn_window_is_mean(job);
    run_room *room = dn_workspace_take(sizeof *room);

    for (dn_patch run = {.row = first}; run.row < end; run.row += run.rows) {
        int64_t corner[DN_MAX_SPATIAL];
        dn_problem_corner(problem, run.row, corner);
        const tap_box box = find_taps(problem, corner, false);
        const int64_t alike = run_length(problem, run.row, corner);
        const int64_t counted =
            mean ? find_taps(problem, corner, job->pool.count_padding).count : 0;
        run.rows = DN_MIN(DN_MIN(alike, RUN_ROWS), end - run.row);
        for (run.column = 0; run.column < problem->columns; run.column += RUN_COLUMNS) {
            run.columns = DN_MIN(RUN_COLUMNS, problem->columns - run.column);
            (dn_job_sums_integers(job) ? join_integer_run : join_run)(c, run, &box, room);
            for (int64_t row = 0; counted > 1 && row < run.rows; row++)
                c->micro->scale(room->totals + row * RUN_COLUMNS, run.columns, 1 / (float)counted);
            dn_computation_finish(c, run, room->totals, RUN_COLUMNS);
        }
    }
    dn_workspace_give_back(room);
}

void dn_cpu_window(const dn_computation *c)
{
    if (!dn_cpu_window_planes(c) && !dn_cpu_window_lines(c))
        dn_computation_for_rows(c, c->problem.columns * c->problem.depth, slide_rows);
}

/* The tap with the first maximum, or -1 if there is none. */
static int64_t find_largest(const dn_computation *c, int64_t row, int64_t channel,
                            const tap_box *box)
{
    int64_t at[DN_MAX_SPATIAL] = {0}, best = -1;
    float largest = 0, room;
    for (int64_t i = 0; i < box->count && !isnan(largest); i++) {
        const int64_t tap = next_tap(&c->problem, box, at);
        const float x =
            *dn_computation_row(c, DN_INPUT, row, tap * c->problem.columns + channel, 1, &room);
        if (best < 0 || x > largest || isnan(x)) {
            largest = x;
            best = tap;
        }
    }
    return best;
}

static int64_t position_of(const dn_computation *c, int64_t image, int64_t channel,
                           const int64_t *corner, int64_t tap)
{
    const dn_pooling *pool = &c->work->job->pool;
    int64_t reach[DN_MAX_SPATIAL];
    dn_problem_reach(&c->problem, tap, reach);
    int64_t position = pool->index_origin + image * pool->index_strides[0] +
                       channel * pool->index_strides[DN_CHANNEL_AXIS];
    for (int i = 0; i < c->problem.spatial_rank; i++)
        position += (corner[i] + reach[i]) * pool->index_strides[DN_FIRST_SPATIAL_AXIS + i];
    return position;
}

static void locate_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const dn_problem *problem = &c->problem;
    const int64_t image_rows = problem->rows / c->work->job->operands[DN_INPUT].shape[0];
    int64_t *positions = dn_computation_storage(c, DN_DESTINATION);
    for (int64_t row = first; row < end; row++) {
        int64_t corner[DN_MAX_SPATIAL];
        dn_problem_corner(problem, row, corner);
        const tap_box box = find_taps(problem, corner, false);
        for (int64_t channel = 0; channel < problem->columns; channel++) {
            const int64_t tap = find_largest(c, row, channel, &box);
            positions[dn_matrix_offset(&problem->operands[DN_DESTINATION], row, channel)] =
                tap < 0 ? -1 : position_of(c, row / image_rows, channel, corner, tap);
        }
    }
}

void dn_cpu_argmax(const dn_computation *c)
{
    dn_computation_for_rows(c, c->problem.columns * c->problem.depth, locate_rows);
}
