/* Depthwise convolution and the maximum, on float32 with the channels innermost. Such operands are
 * read where they lie, so a whole line of places along the last spatial axis shares the work of
 * finding its taps, and is finished at once. The results are window.c's, bit for bit. */
#include "backend/cpu/kernels/compute/window.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/workspace.h"

enum {
    MOST_PLACES = 128,
    MOST_TAP_LINES = 64,
    TOTALS = 4096,
    /* What a line's windows read of this many channels stays in the first cache. */
    BAND = 64,
    TILE_PLACES = 4, /* The micro-kernel takes this many at a time. */
};

/* Places for all of which the same taps of the last axis fall inside the input. */
typedef struct place_run {
    int64_t places;
    dn_tap_range taps;
} place_run;

typedef struct line_room {
    _Alignas(64) float totals[TOTALS];
    /* Of each line of taps that falls inside the input: its start there, and its first weights. */
    const float *inputs[MOST_TAP_LINES], *weights[MOST_TAP_LINES];
    place_run runs[MOST_PLACES];
} line_room;

static int64_t stride_of(const dn_computation *c, int operand, int axis)
{
    return c->work->job->operands[operand].strides[DN_FIRST_SPATIAL_AXIS + axis];
}

static bool is_weighted(const dn_computation *c)
{
    return c->work->job->kind == DN_JOB_CONV;
}

/* Lists the lines of taps from `axis` on, given the offsets that earlier axes lead to. */
static void find_tap_lines(const dn_computation *c, const int64_t *corner, int axis, int64_t input,
                           int64_t weight, line_room *room, int64_t *count)
{
    if (axis + 1 >= DN_MIN(c->problem.spatial_rank, DN_MAX_SPATIAL)) {
        room->inputs[*count] = (const float *)dn_computation_storage(c, DN_INPUT) + input;
        if (is_weighted(c))
            room->weights[*count] = (const float *)dn_computation_storage(c, DN_WEIGHTS) + weight;
        ++*count;
        return;
    }
    const dn_slide *slide = &c->problem.slides[axis];
    for (int64_t tap = 0, at = corner[axis]; tap < slide->taps; tap++, at += slide->dilation) {
        if (at >= 0 && at < slide->extent)
            find_tap_lines(c, corner, axis + 1, input + at * stride_of(c, DN_INPUT, axis),
                           is_weighted(c) ? weight + tap * stride_of(c, DN_WEIGHTS, axis) : 0, room,
                           count);
    }
}

static void find_runs(const dn_slide *slide, int64_t corner, int64_t places, place_run *run)
{
    for (; places > 0; places -= run->places, corner += run++->places * slide->stride)
        *run = (place_run){dn_places_alike(slide, corner, places),
                           dn_taps_inside(slide, corner, false)};
}

/* `taps` has the line's taps, and the totals and the starts of its first place and channel. */
static void join_band(const dn_computation *c, dn_taps taps, const place_run *run, int64_t places)
{
    const int64_t weight_start = taps.weight_start;
    for (int64_t start = taps.input_start; places > 0; places -= run++->places) {
        taps.rows = run->places;
        taps.length = run->taps.count;
        taps.input_start = start + run->taps.first * taps.input_step;
        taps.weight_start = weight_start + run->taps.first * taps.weight_step;
        c->micro->join_taps(&taps);
        taps.totals += taps.rows * taps.total_pitch;
        start += taps.rows * taps.input_pitch;
    }
}

/* The totals hold all the channels rather than many places, so that the input is read in order. */
static int64_t total_pitch(const dn_computation *c)
{
    return DN_MIN(dn_divide_up(c->problem.columns, DN_SIMD_VALUES) * DN_SIMD_VALUES,
                  TOTALS / TILE_PLACES);
}

static void take_line(const dn_computation *c, int64_t row, int64_t places, line_room *room)
{
    const dn_problem *problem = &c->problem;
    const dn_view *input = &c->work->job->operands[DN_INPUT];
    const int last = problem->spatial_rank - 1;
    const dn_slide *slide = &problem->slides[last];
    const int64_t stride = stride_of(c, DN_INPUT, last);
    const int64_t pitch = total_pitch(c);
    dn_taps taps = {.inputs = room->inputs,
                    .weights = room->weights,
                    .total_pitch = pitch,
                    .input_pitch = slide->stride * stride,
                    .input_step = slide->dilation * stride,
                    .weight_step = is_weighted(c) ? stride_of(c, DN_WEIGHTS, last) : 0,
                    .mode = dn_tap_mode_of(c->work->job)};

    int64_t corner[DN_MAX_SPATIAL];
    dn_problem_corner(problem, row, corner);
    const int64_t image = row / (problem->rows / input->shape[0]);
    find_tap_lines(c, corner, 0, input->offset + image * input->strides[0],
                   problem->operands[DN_WEIGHTS].offset, room, &taps.count);
    find_runs(slide, corner[last], places, room->runs);

    for (dn_patch patch = {row, places, 0, 0}; patch.column < problem->columns;
         patch.column += pitch) {
        patch.columns = DN_MIN(pitch, problem->columns - patch.column);
        for (int64_t band = 0; band < patch.columns; band += BAND) {
            taps.totals = room->totals + band;
            taps.columns = DN_MIN(BAND, patch.columns - band);
            taps.weight_start = patch.column + band;
            taps.input_start = patch.column + band + corner[last] * stride;
            join_band(c, taps, room->runs, places);
        }
        dn_computation_finish(c, patch, room->totals, pitch);
    }
}

static void take_lines(const dn_computation *c, int64_t first, int64_t end)
{
    const int64_t length = c->problem.slides[c->problem.spatial_rank - 1].places;
    const int64_t most = DN_MIN(TOTALS / total_pitch(c) / TILE_PLACES * TILE_PLACES, MOST_PLACES);
    line_room *room = dn_workspace_take(sizeof *room);
    for (int64_t row = first, places; row < end; row += places) {
        places = DN_MIN(DN_MIN(length - row % length, end - row), most);
        take_line(c, row, places, room);
    }
    dn_workspace_give_back(room);
}

bool dn_cpu_window_lines(const dn_computation *c)
{
    const dn_problem *problem = &c->problem;
    const dn_job *job = c->work->job;
    const int64_t tap_lines = problem->depth / problem->slides[problem->spatial_rank - 1].taps;
    if (!dn_matrix_has_float_rows(&problem->operands[DN_INPUT]) || tap_lines > MOST_TAP_LINES ||
        dn_view_count(&job->operands[DN_INPUT]) == 0 ||
        !(is_weighted(c) ? dn_matrix_has_float_rows(&problem->operands[DN_WEIGHTS])
                         : job->pool.reduction == DUNNAGE_REDUCE_MAX))
        return false;
    dn_computation_for_rows(c, problem->columns * problem->depth, take_lines);
    return true;
}
