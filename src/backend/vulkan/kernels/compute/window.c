/* Launches window.comp. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "base/integer.h"
#include "shaders.h"

#include <inttypes.h>

enum { THREADS = 128, MAX_TURN_TAPS = 9 };

/* After those of dunnage_reduction. */
enum { PADDED_MEAN = 4, ARGMAX = 5, WEIGHTED = 6 };

typedef struct window_shape {
    uint32_t rows, channels, taps, inner_count;
    dn_vk_divisor by_inner_count, by_image_rows;
    uint32_t index_strides[3], channel_stride, image_stride, origin;
    dn_vk_sliding sliding;
} window_shape;

static uint32_t mode_of(const dn_job *job)
{
    if (job->kind == DN_JOB_CONV)
        return WEIGHTED;
    if (job->pool.indices)
        return ARGMAX;
    const bool padded = job->pool.reduction == DUNNAGE_REDUCE_MEAN && job->pool.count_padding;
    return padded ? PADDED_MEAN : job->pool.reduction;
}

static dunnage_status number_positions(const dn_job *job, const dn_problem *problem,
                                       window_shape *shape)
{
    const dn_view *input = &job->operands[DN_INPUT];
    const int64_t *strides = job->pool.index_strides;
    dn_span positions = {.last = job->pool.index_origin};
    for (int axis = 0; axis < input->rank; axis++)
        dn_span_extend(&positions, input->shape[axis], strides[axis]);
    if (positions.last > INT32_MAX)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "on Vulkan, a maximum's position must be below 2^31");

    shape->by_image_rows = dn_vk_divisor_of(problem->rows / input->shape[0]);
    shape->origin = (uint32_t)job->pool.index_origin;
    shape->image_stride = (uint32_t)strides[0];
    shape->channel_stride = (uint32_t)strides[DN_CHANNEL_AXIS];
    for (int i = 0; i < problem->spatial_rank; i++)
        shape->index_strides[i] = (uint32_t)strides[input->rank - 1 - i];
    return DUNNAGE_OK;
}

dunnage_status dn_vk_encode_window(dn_vk_encoder *encoder, const dn_work *work,
                                   const dn_problem *problem)
{
    const bool rolled = encoder->limits->software && problem->depth <= DN_VK_MAX_TURNS;
    const int64_t turn_taps = rolled ? 1 : DN_MIN(problem->depth, MAX_TURN_TAPS);
    if (problem->depth > turn_taps * DN_VK_MAX_TURNS)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the window has %" PRId64 " elements; the limit on Vulkan is %d",
                       problem->depth, MAX_TURN_TAPS * DN_VK_MAX_TURNS);

    const bool by_rows = dn_matrix_is_column_major(&problem->operands[DN_INPUT]);
    const int64_t quads = dn_divide_up(problem->columns, 4);
    const int64_t inner_count = by_rows ? problem->rows : quads;
    struct {
        window_shape shape;
        dn_vk_matrices matrices;
    } parameters = {.shape = {.rows = (uint32_t)problem->rows,
                              .channels = (uint32_t)problem->columns,
                              .taps = (uint32_t)problem->depth,
                              .inner_count = (uint32_t)inner_count,
                              .by_inner_count = dn_vk_divisor_of(inner_count),
                              .sliding = dn_vk_sliding_of(problem)}};
    const uint32_t mode = mode_of(work->job);
    if (mode == ARGMAX)
        DN_TRY(number_positions(work->job, problem, &parameters.shape));

    dn_vk_launch launch = {.shader = &dn_shader_window,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)dn_divide_up(problem->rows * quads, THREADS)};
    dn_vk_bind_matrices(work, problem, 1, &parameters.matrices, &launch);
    const uint32_t constants[] = {
        problem->padded || mode == ARGMAX ? (uint32_t)problem->spatial_rank : 0,
        THREADS,
        mode,
        (uint32_t)turn_taps,
        by_rows,
    };
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    return encoder->launch(encoder, &launch);
}
