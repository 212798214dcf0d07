/* Pooling and depthwise convolution whose channels are few, or lie apart as in NCHW. Here the lanes
 * take places along the last spatial axis. A block of one channel's plane is copied with its
 * padding, so that all of its places have the same taps. The results are window.c's, bit for bit.
 */
#include "backend/cpu/kernels/compute/window.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/workspace.h"

#include <math.h>

enum {
    FEWEST_PLACES = 4,
    BLOCK_PLACES = 1024,
    BLOCK_WIDTH = 128,   /* Unless the plane has too few lines to fill a block. */
    BLOCK_CHANNELS = 16, /* They are finished together, in case they lie together there. */
    MOST_TAPS = 1024,
    COPY_FLOATS = 1 << 15,
};

/* One of the last two spatial axes, and how many places a block takes of it. */
typedef struct block_axis {
    dn_slide slide;
    int64_t input_stride, share;
} block_axis;

typedef struct plane_blocking {
    const dn_computation *c;
    block_axis down, across;
    /* The copy is [phases, height, pitch]. A phase has the columns that leave the same remainder by
     * the stride, so that what a tap reads at neighbouring places lies together. */
    int64_t phases, height, pitch;
    int64_t total_pitch;
} plane_blocking;

typedef struct plane_block {
    int64_t row, lines, places, channel, channels;
    int64_t corner[DN_MAX_SPATIAL], top, left; /* The last two are of the plane's axes. */
} plane_block;

typedef struct plane_room {
    _Alignas(64) float copy[COPY_FLOATS], totals[BLOCK_PLACES];
    _Alignas(64) float results[BLOCK_CHANNELS][BLOCK_PLACES], factors[BLOCK_PLACES];
    float filters[MOST_TAPS][BLOCK_CHANNELS];
    const float *inputs[MOST_TAPS], *weights[MOST_TAPS];
} plane_room;

static int64_t plane_taps(const plane_blocking *b)
{
    return b->down.slide.taps * b->across.slide.taps;
}

/* Fills the copy with padding, which is at the same positions for each channel, and finds the taps.
 */
static void prepare_block(const plane_blocking *b, const plane_block *block, plane_room *room)
{
    const dn_computation *c = b->c;
    const dn_slide *down = &b->down.slide, *across = &b->across.slide;
    const dn_tap_mode mode = dn_tap_mode_of(c->work->job);
    const float padding = mode == DN_TAPS_MAX ? -INFINITY : 0;
    c->epilogue.simd->copy(&(dn_plane){(uint8_t *)room->copy, (const uint8_t *)&padding, 1,
                                       b->phases * b->height * b->pitch, 0, 1, 0, 0,
                                       sizeof padding});
    for (int64_t tap = 0; tap < plane_taps(b); tap++) {
        const int64_t y = tap / across->taps * down->dilation,
                      x = tap % across->taps * across->dilation;
        room->inputs[tap] =
            room->copy + (x % across->stride * b->height + y) * b->pitch + x / across->stride;
    }
    for (int64_t tap = 0; mode == DN_TAPS_WEIGHTED && tap < c->problem.depth; tap++)
        room->weights[tap] = dn_computation_row(c, DN_WEIGHTS, tap, block->channel, block->channels,
                                                room->filters[tap]);
}

/* `corner` is the offset of what the block's first tap reads, which may be padding. */
static void copy_plane(const plane_blocking *b, const plane_block *block, int64_t corner, float *to)
{
    const dn_slide *slide = &b->across.slide;
    const dn_slide lines = {.taps = b->height, .dilation = 1, .extent = b->down.slide.extent};
    const dn_slide columns = {.taps = block->places + dn_slide_reach(slide) / slide->stride,
                              .dilation = slide->stride,
                              .extent = slide->extent};
    const dn_tap_range y = dn_taps_inside(&lines, block->top, false);
    for (int64_t phase = 0; phase < b->phases; phase++) {
        const dn_tap_range x = dn_taps_inside(&columns, block->left + phase, false);
        if (y.count == 0 || x.count == 0)
            continue;
        const dn_tile_strides from = {corner + y.first * b->down.input_stride +
                                          (phase + x.first * slide->stride) *
                                              b->across.input_stride,
                                      b->down.input_stride, slide->stride * b->across.input_stride};
        const int64_t start = (phase * b->height + y.first) * b->pitch + x.first;
        dn_computation_read_plane(b->c, DN_INPUT, from, y.count, x.count, to,
                                  (dn_tile_strides){start, b->pitch, 1});
    }
}

/* Whether a tap falls inside the input on the axes before the plane's. */
static bool has_plane(const dn_problem *problem, const plane_block *block, int64_t tap)
{
    int64_t reach[DN_MAX_SPATIAL];
    dn_problem_reach(problem, tap, reach);
    bool inside = true;
    for (int axis = 0; axis < problem->spatial_rank - 2; axis++) {
        const int64_t at = block->corner[axis] + reach[axis];
        inside &= at >= 0 && at < problem->slides[axis].extent;
    }
    return inside;
}

static void join_channel(const plane_blocking *b, const plane_block *block, int64_t channel,
                         plane_room *room)
{
    const dn_computation *c = b->c;
    const dn_problem *problem = &c->problem;
    const dn_tap_mode mode = dn_tap_mode_of(c->work->job);
    dn_taps taps = {.totals = room->totals,
                    .inputs = room->inputs,
                    .total_pitch = b->total_pitch,
                    .input_pitch = b->down.slide.stride * b->pitch,
                    .rows = block->lines,
                    .columns = dn_divide_up(block->places, c->micro->width) * c->micro->width,
                    .length = 1,
                    .weight_start = channel,
                    .mode = mode == DN_TAPS_WEIGHTED ? DN_TAPS_SCALED : mode};
    for (int64_t tap = 0; tap < problem->depth; tap += plane_taps(b)) {
        const int64_t column = tap * problem->columns + block->channel + channel;
        taps.count = has_plane(problem, block, tap) ? plane_taps(b) : 0;
        if (taps.count > 0)
            copy_plane(b, block, dn_matrix_offset(&problem->operands[DN_INPUT], block->row, column),
                       room->copy);
        taps.weights = room->weights + tap;
        taps.continued = tap > 0;
        c->micro->join_taps(&taps);
    }
    c->epilogue.simd->copy(&(dn_plane){(uint8_t *)room->results[channel], (uint8_t *)room->totals,
                                       block->lines, block->places, block->places, 1,
                                       b->total_pitch, 1, sizeof(float)});
}

static float count_taps(const plane_blocking *b, const dn_slide *slide, int64_t corner)
{
    return (float)dn_taps_inside(slide, corner, b->c->work->job->pool.count_padding).count;
}

static void divide_by_counts(const plane_blocking *b, const plane_block *block, plane_room *room)
{
    const dn_problem *problem = &b->c->problem;
    const dn_slide *down = &b->down.slide, *across = &b->across.slide;
    float planes = 1, *const widths = room->totals, *factor = room->factors;
    for (int axis = 0; axis < problem->spatial_rank - 2; axis++)
        planes *= count_taps(b, &problem->slides[axis], block->corner[axis]);
    for (int64_t x = 0; x < block->places; x++)
        widths[x] = count_taps(b, across, block->left + x * across->stride);
    for (int64_t y = 0; y < block->lines; y++) {
        const float lines = planes * count_taps(b, down, block->top + y * down->stride);
        for (int64_t x = 0; x < block->places; x++)
            *factor++ = 1 / DN_MAX(lines * widths[x], 1);
    }
    for (int64_t channel = 0; channel < block->channels; channel++) {
        for (int64_t i = 0; i < block->lines * block->places; i++)
            room->results[channel][i] *= room->factors[i];
    }
}

/* Takes one axis off a block's index, and gives the block's first position there and its size. */
static int64_t take_share(int64_t *index, int64_t extent, int64_t share, int64_t *size)
{
    const int64_t count = dn_divide_up(extent, share), first = *index % count * share;
    *index /= count;
    *size = DN_MIN(share, extent - first);
    return first;
}

static plane_block block_at(const plane_blocking *b, int64_t index)
{
    const dn_problem *problem = &b->c->problem;
    const int64_t height = b->down.slide.places, width = b->across.slide.places;
    plane_block block;
    block.channel = take_share(&index, problem->columns, BLOCK_CHANNELS, &block.channels);
    const int64_t place = take_share(&index, width, b->across.share, &block.places);
    const int64_t line = take_share(&index, height, b->down.share, &block.lines);
    block.row = (index * height + line) * width + place;
    dn_problem_corner(problem, block.row, block.corner);
    block.top = line * b->down.slide.stride - b->down.slide.before;
    block.left = place * b->across.slide.stride - b->across.slide.before;
    return block;
}

static void take_block(void *context, size_t index)
{
    const plane_blocking *b = context;
    const plane_block block = block_at(b, (int64_t)index);
    plane_room *room = dn_workspace_take(sizeof *room);
    prepare_block(b, &block, room);
    for (int64_t channel = 0; channel < block.channels; channel++)
        join_channel(b, &block, channel, room);
    if (dn_window_is_mean(b->c->work->job))
        divide_by_counts(b, &block, room);

    /* Whole lines are consecutive rows of the problem. */
    const int64_t width = b->across.slide.places,
                  together = block.places == width ? block.lines : 1;
    for (int64_t line = 0; line < block.lines; line += together) {
        const dn_patch patch = {block.row + line * width, together * block.places, block.channel,
                                block.channels};
        dn_computation_finish_across(b->c, patch, room->results[0] + line * block.places,
                                     BLOCK_PLACES);
    }
    dn_workspace_give_back(room);
}

/* The spatial axis that is `back` from the end. A signal is a plane of one line. */
static block_axis axis_of(const dn_computation *c, int back)
{
    const int axis = c->problem.spatial_rank - back;
    if (axis < 0)
        return (block_axis){
            {.places = 1, .taps = 1, .stride = 1, .dilation = 1, .extent = 1}, 0, 1};
    const int64_t *strides = c->work->job->operands[DN_INPUT].strides;
    return (block_axis){c->problem.slides[axis], strides[DN_FIRST_SPATIAL_AXIS + axis], 1};
}

/* False if not even one line of a block fits the copy. */
static bool choose_blocks(plane_blocking *b)
{
    const dn_slide *down = &b->down.slide, *across = &b->across.slide;
    const int64_t vector = b->c->micro->width;
    const int64_t widest = DN_MAX(BLOCK_WIDTH, BLOCK_PLACES / down->places / vector * vector);
    b->across.share = DN_MIN(across->places, widest);
    b->total_pitch = dn_divide_up(b->across.share, vector) * vector;
    b->phases = DN_MIN(across->stride, dn_slide_reach(across) + 1);
    b->pitch = b->total_pitch + dn_slide_reach(across) / across->stride;

    const int64_t spare = COPY_FLOATS / b->phases / b->pitch - dn_slide_reach(down) - 1;
    b->down.share =
        DN_MIN(DN_MIN(down->places, BLOCK_PLACES / b->total_pitch), spare / down->stride + 1);
    b->height = (b->down.share - 1) * down->stride + dn_slide_reach(down) + 1;
    return spare >= 0;
}

/* window.c skips the padding. Multiplying it instead is the same only for finite weights. */
static bool can_multiply_padding(const dn_computation *c)
{
    bool finite = true;
    for (int64_t first = 0; first < c->problem.columns; first += BLOCK_CHANNELS) {
        const int64_t count = DN_MIN(BLOCK_CHANNELS, c->problem.columns - first);
        for (int64_t tap = 0; tap < c->problem.depth; tap++) {
            float room[BLOCK_CHANNELS];
            const float *weights = dn_computation_row(c, DN_WEIGHTS, tap, first, count, room);
            for (int64_t i = 0; i < count; i++)
                finite &= isfinite(weights[i]) != 0;
        }
    }
    return finite;
}

bool dn_cpu_window_planes(const dn_computation *c)
{
    const dn_problem *problem = &c->problem;
    const dn_job *job = c->work->job;
    const bool fills_lanes = job->operands[DN_INPUT].strides[DN_CHANNEL_AXIS] == 1 &&
                             2 * problem->columns > c->micro->width;
    plane_blocking b = {.c = c, .down = axis_of(c, 2), .across = axis_of(c, 1)};
    if (fills_lanes || b.across.slide.places < FEWEST_PLACES || problem->depth > MOST_TAPS ||
        dn_job_sums_integers(job) || !choose_blocks(&b) ||
        (job->kind == DN_JOB_CONV && problem->padded && !can_multiply_padding(c)))
        return false;
    const int64_t height = b.down.slide.places, width = b.across.slide.places;
    const int64_t blocks = problem->rows / (height * width) * dn_divide_up(height, b.down.share) *
                           dn_divide_up(width, b.across.share) *
                           dn_divide_up(problem->columns, BLOCK_CHANNELS);
    dn_pool_for(c->cpu->pool, (size_t)blocks, take_block, &b);
    return true;
}
