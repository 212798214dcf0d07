#include "backend/vulkan/kernels/move/program.h"
#include "backend/vulkan/kernels/move/tiling.h"

#include "shaders.h"

/* These mirror shaders/tile.glsl. */
typedef struct tile_level {
    uint32_t reciprocal;
    uint32_t weights[DN_MAX_OPERANDS];
} tile_level;

typedef struct tile_side {
    dn_vk_divisor per_row;
    uint32_t chunks_per_row, chunks, run;
} tile_side;

typedef struct tile_parameters {
    dn_vk_program program;
    tile_side source, destination;
    uint32_t groups;
    uint32_t run_start;
    struct {
        uint32_t reciprocal, memory_weight, tile_weight;
    } source_levels[DN_MAX_RANK];
    tile_level run_levels[DN_MAX_RANK], row_levels[DN_MAX_RANK];
    struct grid_axis {
        dn_vk_divisor per_count;
        uint32_t count, tile, last_start;
        uint32_t strides[DN_MAX_OPERANDS];
    } grid[DN_MAX_RANK];
    struct tile_walk {
        uint32_t count, period, turns;
    } walk;
} tile_parameters;

enum {
    /* Sizes are rounded to these, to keep pipelines few. */
    SHARED_GRAIN = 1024,
    THREAD_GRAIN = 32,
};

/* When a workgroup walks over several tiles, as shaders/move_shuffle.comp does. */
enum {
    WALK_LEVELS = 3, /* With fewer in a run, places are cheaper to find than to keep. */
    WALK_STORES = 2, /* The chunks whose places fit a thread's registers. */
    FEWEST_TURNS = 5,
    MOST_TURNS = 16,
    GROUPS_PER_UNIT = 16, /* With fewer, too much of the device waits for the last. */
};

static uint32_t reciprocal_of(const dn_vk_tiling *tiling, const dn_axis_list *list, int level)
{
    int64_t size = 1;
    for (int i = 0; i < level; i++)
        size *= tiling->extents[list->axes[i]];
    return (uint32_t)dn_divide_up((int64_t)1 << 32, size);
}

/* What a step on this level adds, beyond the whole lap of the level below that it stands for. */
static uint32_t weight_of(const dn_vk_tiling *tiling, const dn_axis_list *list, int level,
                          const int64_t *strides)
{
    const int below = level > 0 ? list->axes[level - 1] : 0;
    const int64_t lap = level > 0 ? tiling->extents[below] * strides[below] : 0;
    return (uint32_t)(strides[list->axes[level]] - lap);
}

static void set_levels(tile_level *levels, const dn_job *job, const dn_vk_tiling *tiling,
                       const dn_axis_list *list)
{
    for (int level = 0; level < list->count; level++) {
        levels[level].reciprocal = reciprocal_of(tiling, list, level);
        for (int i = 0; i < job->operand_count; i++) {
            const int64_t *strides =
                i == job->move.source ? tiling->strides : job->operands[i].strides;
            levels[level].weights[i] = weight_of(tiling, list, level, strides);
        }
    }
}

static void set_source_levels(tile_parameters *parameters, const dn_view *from,
                              const dn_vk_tiling *tiling)
{
    const dn_axis_list *list = &tiling->source.row_axes;
    for (int level = 0; level < list->count; level++) {
        parameters->source_levels[level].reciprocal = reciprocal_of(tiling, list, level);
        parameters->source_levels[level].memory_weight =
            weight_of(tiling, list, level, from->strides) * (uint32_t)dn_view_element_bytes(from);
        parameters->source_levels[level].tile_weight =
            weight_of(tiling, list, level, tiling->strides);
    }
}

static tile_side side_of(const dn_tile_side *side, int64_t run)
{
    return (tile_side){dn_vk_divisor_of(side->chunks_per_row), (uint32_t)side->chunks_per_row,
                       (uint32_t)(side->rows * side->chunks_per_row), (uint32_t)run};
}

/* Tiles that continue each other's runs come close together, so that the cache joins the lines
 * that they share. Returns the number of axes. */
static uint32_t set_grid(tile_parameters *parameters, const dn_job *job, const dn_vk_tiling *tiling)
{
    const dn_view *to = dn_move_destination(job);
    int order[DN_MAX_RANK + 2] = {tiling->destination.growing_axis, tiling->source.growing_axis};
    for (int i = 0; i < to->rank; i++)
        order[2 + i] = to->rank - 1 - i;

    uint32_t used = 0, seen = 0;
    parameters->groups = 1;
    for (int i = 0; i < 2 + to->rank; i++) {
        const int axis = order[i];
        if (axis < 0 || seen >> axis & 1 || tiling->extents[axis] == to->shape[axis])
            continue;
        seen |= 1U << axis;
        const int64_t extent = tiling->extents[axis], count = dn_divide_up(to->shape[axis], extent);
        struct grid_axis *entry = &parameters->grid[used++];
        *entry = (struct grid_axis){.per_count = dn_vk_divisor_of(count),
                                    .count = (uint32_t)count,
                                    .tile = (uint32_t)extent,
                                    .last_start = (uint32_t)(to->shape[axis] - extent)};
        for (int k = 0; k < job->operand_count; k++)
            entry->strides[k] = (uint32_t)job->operands[k].strides[axis];
        parameters->groups *= entry->count;
    }
    return used;
}

/* The tiles along an axis that lie alike within a chunk on both sides. */
static struct tile_walk walk_along(const struct grid_axis *axis, const dn_job *job, int64_t most)
{
    const int64_t strides = axis->strides[DN_DESTINATION] | axis->strides[job->move.source];
    const int64_t period =
        dn_vk_chunk_period(strides * axis->tile * dn_view_element_bytes(dn_move_source(job)));
    const int64_t alike = dn_divide_up(axis->count, period);
    return (struct tile_walk){axis->count, (uint32_t)period,
                              (uint32_t)dn_divide_up(alike, dn_divide_up(alike, most))};
}

/* Makes the axis with the longest walks the grid's last, if there are tiles enough. */
static bool set_walk(tile_parameters *parameters, const dn_vk_limits *limits, const dn_job *job,
                     uint32_t grid_axes)
{
    const int64_t spare = parameters->groups / (GROUPS_PER_UNIT * (int64_t)limits->compute_units);
    if (spare < FEWEST_TURNS)
        return false;
    struct tile_walk best = {0};
    uint32_t chosen = 0;
    for (uint32_t axis = 0; axis < grid_axes; axis++) {
        const struct tile_walk walk =
            walk_along(&parameters->grid[axis], job, DN_MIN(spare, MOST_TURNS));
        if (walk.turns >= best.turns) {
            best = walk;
            chosen = axis;
        }
    }
    if (best.turns < FEWEST_TURNS)
        return false;
    const struct grid_axis walked = parameters->grid[chosen];
    for (uint32_t axis = chosen; axis + 1 < grid_axes; axis++)
        parameters->grid[axis] = parameters->grid[axis + 1];
    parameters->grid[grid_axes - 1] = walked;
    parameters->walk = best;
    parameters->groups = parameters->groups / best.count * best.period *
                         (uint32_t)dn_divide_up(best.count, best.period * best.turns);
    return true;
}

static uint32_t threads_for(const dn_vk_limits *limits, const dn_view *to, uint32_t chunks,
                            bool walks)
{
    if (walks) {
        const uint64_t wanted = (uint64_t)dn_divide_up(chunks, WALK_STORES);
        return (uint32_t)DN_MIN(dn_round_up(wanted, THREAD_GRAIN), limits->group_threads);
    }
    /* Bytes cost the most instructions, so fewer threads share the cost of finding the tile. */
    return dn_view_element_bytes(to) == 1 ? 128 : dn_vk_move_threads(limits);
}

dunnage_status dn_vk_encode_tile(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_vk_tiling *tiling)
{
    const dn_job *job = work->job;
    const dn_view *to = dn_move_destination(job);
    const dn_tile_side *source = &tiling->source, *destination = &tiling->destination;
    tile_parameters parameters = {
        .program = dn_vk_program_of(work),
        .source = side_of(source, source->run_bytes),
        .destination = side_of(destination, destination->run_bytes / dn_view_element_bytes(to)),
        .run_start = (uint32_t)tiling->run_start};
    set_source_levels(&parameters, dn_move_source(job), tiling);
    set_levels(parameters.run_levels, job, tiling, &destination->run_axes);
    set_levels(parameters.row_levels, job, tiling, &destination->row_axes);
    const uint32_t grid_axes = set_grid(&parameters, job, tiling);
    const bool walks = !job->step_count && dn_view_element_bytes(to) < 4 &&
                       destination->run_axes.count >= WALK_LEVELS &&
                       set_walk(&parameters, encoder->limits, job, grid_axes);

    const uint32_t threads = threads_for(encoder->limits, to, parameters.destination.chunks, walks);
    const int64_t values = DN_VK_CHUNK_BYTES / dn_view_element_bytes(to);
    const bool aligned = destination->aligned && destination->run_bytes % DN_VK_CHUNK_BYTES == 0;
    const bool straight = aligned && tiling->extents[to->rank - 1] % values == 0;
    const uint64_t shared_bytes =
        DN_MIN(dn_round_up((uint64_t)tiling->bytes, SHARED_GRAIN), encoder->limits->shared_bytes);
    dn_vk_launch launch = {.shader = walks                 ? &dn_shader_move_shuffle
                                     : dn_vk_is_plain(job) ? &dn_shader_move_tile_plain
                                                           : &dn_shader_move_tile,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = parameters.groups};
    dn_vk_program_specialise(&parameters.program, &launch);
    DN_VK_SPECIALISE(&launch, threads, (uint32_t)values, (uint32_t)shared_bytes / 4,
                     grid_axes - walks, (uint32_t)source->row_axes.count,
                     (uint32_t)destination->run_axes.count, (uint32_t)destination->row_axes.count,
                     (uint32_t)dn_divide_up(parameters.source.chunks, threads), aligned, straight,
                     straight && tiling->strides[to->rank - 1] % 4 == 0,
                     (uint32_t)tiling->bank_shift);
    if (walks)
        DN_VK_SPECIALISE(&launch, (uint32_t)dn_divide_up(parameters.destination.chunks, threads));
    return encoder->launch(encoder, &launch);
}
