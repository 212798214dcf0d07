#include "backend/vulkan/kernels/move/tiling.h"

#include "backend/vulkan/kernels/move/program.h"

#include <limits.h>

enum {
    SECTOR_BYTES = 32,       /* The least that memory transfers: a smaller gap is loaded anyway. */
    TILE_BYTES = 8192,       /* Several fit a compute unit, so that some load while others store. */
    MOST_ELEMENTS = 1 << 15, /* The shader's divisions are exact below twice this. */
    BANKS = 32,
    LEAST_BANK_SHIFT = 5,
    MOST_BANK_SHIFT = 7,
};

static int64_t stride_bytes(const dn_view *view, int axis)
{
    return view->strides[axis] * dn_view_element_bytes(view);
}

static void append(dn_axis_list *list, int axis)
{
    list->axes[list->count++] = axis;
}

/* Sorts the tile's axes into a run and rows. A run may hold gaps of less than `gap` bytes. */
static dn_tile_side measure_side(const dn_view *view, const int64_t *extents, int64_t gap)
{
    int order[DN_MAX_RANK];
    dn_view_axis_order(view, order);
    dn_tile_side side = {.run_bytes = dn_view_element_bytes(view), .rows = 1, .growing_axis = -1};
    int64_t starts = view->offset * dn_view_element_bytes(view);
    for (int i = view->rank - 1; i >= 0; i--) {
        const int axis = order[i];
        const int64_t stride = stride_bytes(view, axis), extent = extents[axis];
        if (stride == 0)
            continue;
        const bool joins =
            side.rows == 1 && side.growing_axis < 0 && dn_abs(stride) < side.run_bytes + gap;
        if (extent < view->shape[axis]) {
            starts |= (extent * stride | view->shape[axis] * stride) & (DN_VK_CHUNK_BYTES - 1);
            if (joins)
                side.growing_axis = axis;
        }
        if (extent > 1 && joins) {
            append(&side.run_axes, axis);
            side.run_bytes += (extent - 1) * dn_abs(stride);
        } else if (extent > 1) {
            append(&side.row_axes, axis);
            side.rows *= extent;
            starts |= stride & (DN_VK_CHUNK_BYTES - 1);
        }
    }
    side.aligned = starts % DN_VK_CHUNK_BYTES == 0;
    for (int i = 0; i < side.run_axes.count; i++)
        side.aligned &= view->strides[side.run_axes.axes[i]] > 0;
    const int64_t lead = side.aligned ? 0 : DN_VK_CHUNK_BYTES - dn_view_element_bytes(view);
    side.chunks_per_row = dn_divide_up(lead + side.run_bytes, DN_VK_CHUNK_BYTES);
    return side;
}

/* Rows lie in the tile as they do in memory, modulo a chunk, and no chunk holds parts of two. */
static void lay_out(dn_vk_tiling *tiling, const dn_view *from, int64_t padding)
{
    const dn_tile_side *side = &tiling->source;
    tiling->run_start = 0;
    for (int axis = 0; axis < from->rank; axis++)
        tiling->strides[axis] = 0;
    for (int i = 0; i < side->run_axes.count; i++) {
        const int axis = side->run_axes.axes[i];
        tiling->strides[axis] = stride_bytes(from, axis);
        tiling->run_start -= DN_MIN(tiling->strides[axis], 0) * (tiling->extents[axis] - 1);
    }
    int64_t size = side->run_bytes + (side->aligned ? 0 : DN_VK_CHUNK_BYTES - 1) + padding;
    for (int i = 0; i < side->row_axes.count; i++) {
        const int axis = side->row_axes.axes[i];
        size += dn_floor_mod(stride_bytes(from, axis) - size, DN_VK_CHUNK_BYTES);
        tiling->strides[axis] = size;
        size *= tiling->extents[axis];
    }
    size += 2 * DN_VK_CHUNK_BYTES;
    tiling->bytes = size + size / BANKS;
}

static int64_t volume_of(const dn_vk_tiling *tiling, const dn_job *job)
{
    const dn_tile_side *side = &tiling->destination;
    return side->rows * side->run_bytes / dn_view_element_bytes(dn_move_destination(job));
}

/* Gives an axis this extent, if the tile then still fits. */
static bool resize(dn_vk_tiling *tiling, const dn_job *job, int axis, int64_t extent, int64_t limit)
{
    dn_vk_tiling resized = *tiling;
    resized.extents[axis] = extent;
    resized.source = measure_side(dn_move_source(job), resized.extents, SECTOR_BYTES - 7);
    resized.destination = measure_side(dn_move_destination(job), resized.extents, 1);
    lay_out(&resized, dn_move_source(job), 0);
    if (resized.bytes > limit || volume_of(&resized, job) > MOST_ELEMENTS)
        return false;
    *tiling = resized;
    return true;
}

/* The side with the shorter run goes first. When neither can grow, any axis adds rows. */
static int axis_to_grow(const dn_vk_tiling *tiling, const dn_view *to)
{
    const dn_tile_side *source = &tiling->source, *destination = &tiling->destination;
    if (source->growing_axis >= 0 &&
        (destination->growing_axis < 0 || source->run_bytes < destination->run_bytes))
        return source->growing_axis;
    int axis = to->rank - 1;
    while (axis >= 0 && tiling->extents[axis] == to->shape[axis])
        axis--;
    return axis;
}

static void grow(dn_vk_tiling *tiling, const dn_job *job, int64_t elements, int64_t limit)
{
    const dn_view *to = dn_move_destination(job);
    while (volume_of(tiling, job) * 4 < elements * 3) {
        const int axis = axis_to_grow(tiling, to);
        if (axis < 0)
            return;
        const int64_t extent = tiling->extents[axis], whole = to->shape[axis];
        if (!(whole <= 3 * extent && resize(tiling, job, axis, whole, limit)) &&
            !(whole > 2 * extent && resize(tiling, job, axis, 2 * extent, limit)))
            return;
    }
}

/* Shrinks the tile as far as the same number of tiles still cover an axis, so that the last one
 * repeats little, but keeps the alignment that the axis allows. */
static void balance(dn_vk_tiling *tiling, const dn_job *job, int64_t limit)
{
    const dn_view *to = dn_move_destination(job);
    for (int axis = 0; axis < to->rank; axis++) {
        const int64_t whole = to->shape[axis], extent = tiling->extents[axis];
        if (extent == 1 || extent == whole)
            continue;
        const int64_t least_stride =
            DN_MIN(stride_bytes(to, axis), dn_abs(stride_bytes(dn_move_source(job), axis)));
        int64_t grain = 1;
        while (grain * least_stride % SECTOR_BYTES != 0 && (whole | extent) % (2 * grain) == 0)
            grain *= 2;
        const int64_t even = dn_divide_up(whole, dn_divide_up(whole, extent));
        resize(tiling, job, axis, dn_divide_up(even, grain) * grain, limit);
    }
}

static int64_t place_in_tile(const dn_vk_tiling *tiling, const dn_axis_list *list, int64_t position)
{
    int64_t place = 0;
    for (int i = 0; i < list->count; position /= tiling->extents[list->axes[i++]])
        place += position % tiling->extents[list->axes[i]] * tiling->strides[list->axes[i]];
    return place;
}

/* The turns that shared memory takes to serve a word to each of as many threads as it has banks. */
static int turns_for(const int64_t *words, int shift)
{
    int64_t latest[BANKS];
    int turns[BANKS] = {0}, most = 0;
    for (int thread = 0; thread < BANKS; thread++) {
        const int64_t word = words[thread], bank = (word + (word >> shift)) & (BANKS - 1);
        if (turns[bank] == 0 || latest[bank] != word)
            turns[bank]++;
        latest[bank] = word;
        most = DN_MAX(most, turns[bank]);
    }
    return most;
}

/* The words that the first threads read first. */
static void find_first_words(const dn_vk_tiling *tiling, const dn_view *to, int64_t *words)
{
    const dn_tile_side *side = &tiling->destination;
    for (int64_t thread = 0; thread < BANKS; thread++) {
        const int64_t column =
            thread % side->chunks_per_row * DN_VK_CHUNK_BYTES / dn_view_element_bytes(to);
        words[thread] = (tiling->run_start + place_in_tile(tiling, &side->run_axes, column) +
                         place_in_tile(tiling, &side->row_axes, thread / side->chunks_per_row)) /
                        4;
    }
}

/* Pads the rows, and every so many words, so that reads meet least on a bank. */
static void spread_over_banks(dn_vk_tiling *tiling, const dn_job *job, int64_t limit)
{
    const dn_view *to = dn_move_destination(job);
    const int reads = (int)(DN_VK_CHUNK_BYTES / dn_view_element_bytes(to));
    int64_t best_padding = 0, words[BANKS];
    int least = INT_MAX;
    tiling->bank_shift = LEAST_BANK_SHIFT;
    for (int64_t padding = 0;
         padding <= DN_MIN(tiling->source.run_bytes / 2, 48) && least > 2 * reads + 4;
         padding += DN_VK_CHUNK_BYTES) {
        lay_out(tiling, dn_move_source(job), padding);
        find_first_words(tiling, to, words);
        for (int shift = LEAST_BANK_SHIFT; shift <= MOST_BANK_SHIFT; shift++) {
            /* A chunk is written as four words, which only the least shift spreads fully. */
            const int turns = reads * turns_for(words, shift) + (4 << (shift - LEAST_BANK_SHIFT));
            if (tiling->bytes <= limit && turns < least) {
                least = turns;
                best_padding = padding;
                tiling->bank_shift = shift;
            }
        }
    }
    lay_out(tiling, dn_move_source(job), best_padding);
}

/* Tiles overlap at the far edges, which is harmless unless the move reads what it writes. */
static bool works_in_place(const dn_work *work)
{
    const dn_view *views = work->job->operands;
    const uint64_t written =
        work->addresses[DN_DESTINATION] + dn_dtype_bytes(views->dtype, views->offset);
    for (int i = 1; i < work->job->operand_count; i++) {
        if (work->addresses[i] + dn_dtype_bytes(views[i].dtype, views[i].offset) == written)
            return true;
    }
    return false;
}

bool dn_tiling_choose(const dn_vk_limits *limits, const dn_work *work, dn_vk_tiling *tiling)
{
    const dn_job *job = work->job;
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    const int64_t to_bytes = dn_view_element_bytes(to), from_bytes = dn_view_element_bytes(from);
    if (job->move.source == DN_NO_OPERAND || dn_job_is_indexed(job) || dn_move_has_maps(job) ||
        !to_bytes || !from_bytes || dn_view_last_stride(to) != 1 || dn_vk_needs_float64(job) ||
        works_in_place(work))
        return false;

    const int64_t limit = DN_MIN(limits->shared_bytes, 2 * TILE_BYTES);
    *tiling = (dn_vk_tiling){0};
    for (int axis = 0; axis < to->rank; axis++)
        tiling->extents[axis] = 1;
    resize(tiling, job, to->rank - 1, DN_MIN(dn_view_last_extent(to), 2), limit);
    grow(tiling, job, TILE_BYTES / DN_MAX(to_bytes, from_bytes), limit);
    balance(tiling, job, limit);
    spread_over_banks(tiling, job, limit);
    return volume_of(tiling, job) * from_bytes * 6 >= tiling->bytes;
}
