#include "backend/vulkan/kernels/move/move.h"

#include "shaders.h"

enum {
    /* In a transpose, 32 neighbouring threads cover this many chunks of each side's rows: reading
     * needs whole lines, and writing only whole sectors. A workgroup covers a square of the last.
     */
    DESTINATION_LANES = 4,
    SOURCE_LANES = 8,
    GROUP_SIDE = 16,
};

/* Mirrors shaders/move_turn.comp. */
typedef struct turn_parameters {
    uint64_t source, destination;
    uint32_t source_origin, destination_origin;
    uint32_t source_step, destination_step;
    uint32_t count;
    struct turn_axis {
        dn_vk_divisor per_extent;
        uint32_t extent, source_stride, destination_stride;
    } axes[DN_MAX_RANK + 4];
} turn_parameters;

/* An axis along which threads differ. The strides count elements. */
typedef struct walk {
    int64_t extent, from_stride, to_stride;
} walk;

/* A thread's block spans the two axes that are contiguous in the source and in the destination. */
typedef struct turn {
    int from_axis, to_axis;
    int64_t from_extent, to_extent; /* The block's, on those axes. */
    int64_t width;                  /* The elements in a chunk. */
} turn;

/* All of an axis of few channels that lie interleaved, or else a chunk's width of it. */
static int64_t block_extent(const dn_view *view, int axis, int other_axis, int64_t width)
{
    const int64_t extent = view->shape[axis];
    return extent <= DN_VK_FEW_CHANNELS && view->strides[other_axis] == extent ? extent : width;
}

static bool side_aligns(const dn_view *view, int axis, int other_axis, int64_t extent,
                        int64_t width)
{
    const bool interleaved = extent == view->shape[axis] && view->strides[other_axis] == extent;
    int64_t edges =
        view->offset | (interleaved ? 0 : view->shape[axis] | view->strides[other_axis]);
    for (int outer = 0; outer < view->rank; outer++)
        edges |= outer == axis || outer == other_axis ? 0 : view->strides[outer];
    return edges % width == 0 && view->shape[axis] % extent == 0;
}

static bool find_turn(const dn_job *job, turn *found)
{
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    const int to_axis = to->rank - 1;
    int from_axis = to_axis - 1;
    while (from_axis >= 0 && from->strides[from_axis] != 1)
        from_axis--;
    if (!dn_move_is_plain_copy(job) || from_axis < 0 || to->strides[to_axis] != 1)
        return false;

    const int64_t width = DN_VK_CHUNK_BYTES / dn_view_element_bytes(to);
    *found = (turn){from_axis, to_axis, block_extent(from, from_axis, to_axis, width),
                    block_extent(to, to_axis, from_axis, width), width};
    return (found->from_extent == width || found->to_extent == width) &&
           side_aligns(from, from_axis, to_axis, found->from_extent, width) &&
           side_aligns(to, to_axis, from_axis, found->to_extent, width);
}

bool dn_vk_turn_suits(const dn_job *job)
{
    turn block;
    if (!find_turn(job, &block))
        return false;
    const int64_t *shape = dn_move_destination(job)->shape;
    if (block.from_extent == shape[block.from_axis] && block.from_extent <= DN_VK_FEW_CHANNELS)
        return true;
    /* Interleaving stores parts of sectors, which more than two planes make too small. */
    if (block.to_extent == shape[block.to_axis] && block.to_extent <= DN_VK_FEW_CHANNELS)
        return block.to_extent == 2;
    return (shape[block.from_axis] | shape[block.to_axis]) % (DESTINATION_LANES * block.width) == 0;
}

/* Splits off up to `most` leading positions, as far as a power of two divides the extent. */
static walk take(walk *rest, int64_t most)
{
    const int64_t factors = rest->extent | most, extent = factors & -factors;
    const walk taken = {extent, rest->from_stride, rest->to_stride};
    *rest = (walk){rest->extent / extent, rest->from_stride * extent, rest->to_stride * extent};
    return taken;
}

static walk walk_of(const dn_job *job, int axis, int64_t block)
{
    return (walk){dn_move_destination(job)->shape[axis] / block,
                  dn_move_source(job)->strides[axis] * block,
                  dn_move_destination(job)->strides[axis] * block};
}

/* Returns the number of axes. */
static uint32_t set_axes(turn_parameters *parameters, const dn_job *job, const turn *block)
{
    walk along_to = walk_of(job, block->to_axis, block->to_extent);
    walk along_from = walk_of(job, block->from_axis, block->from_extent);
    walk walks[DN_COUNT_OF(parameters->axes)];
    int count = 0;
    if (along_to.extent > 1 && along_from.extent > 1) {
        walks[count++] = take(&along_to, DESTINATION_LANES);
        walks[count++] = take(&along_from, GROUP_SIDE);
        walks[count++] = take(&along_to, GROUP_SIDE / DESTINATION_LANES);
    }
    walks[count++] = along_to;
    walks[count++] = along_from;
    for (int axis = block->to_axis - 1; axis >= 0; axis--) {
        if (axis != block->from_axis)
            walks[count++] = walk_of(job, axis, 1);
    }

    uint32_t rank = 0;
    parameters->count = 1;
    for (int i = 0; i < count; i++) {
        if (walks[i].extent == 1)
            continue;
        parameters->count *= (uint32_t)walks[i].extent;
        parameters->axes[rank++] =
            (struct turn_axis){dn_vk_divisor_of(walks[i].extent), (uint32_t)walks[i].extent,
                               (uint32_t)(walks[i].from_stride / block->width),
                               (uint32_t)(walks[i].to_stride / block->width)};
    }
    return rank;
}

dunnage_status dn_vk_encode_turn(dn_vk_encoder *encoder, const dn_work *work)
{
    const dn_job *job = work->job;
    turn block;
    if (!find_turn(job, &block))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the move is no aligned transpose");
    const int64_t from_step = dn_move_source(job)->strides[block.to_axis];
    const int64_t to_step = dn_move_destination(job)->strides[block.from_axis];
    const dn_vk_place source = dn_vk_place_operand(work, job->move.source);
    const dn_vk_place destination = dn_vk_place_operand(work, DN_DESTINATION);
    turn_parameters parameters = {
        .source = source.base,
        .destination = destination.base,
        .source_origin = (uint32_t)(source.origin / block.width),
        .destination_origin = (uint32_t)(destination.origin / block.width),
        .source_step = block.from_extent == block.width ? (uint32_t)(from_step / block.width) : 1,
        .destination_step = block.to_extent == block.width ? (uint32_t)(to_step / block.width) : 1};
    const uint32_t rank = set_axes(&parameters, job, &block);

    const uint32_t threads = dn_vk_move_threads(encoder->limits);
    dn_vk_launch launch = {.shader = &dn_shader_move_turn,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)dn_divide_up(parameters.count, threads)};
    DN_VK_SPECIALISE(&launch, threads, (uint32_t)(DN_VK_CHUNK_BITS / block.width),
                     (uint32_t)(block.from_extent * block.to_extent / block.width),
                     block.from_extent == block.width, rank);
    return encoder->launch(encoder, &launch);
}
