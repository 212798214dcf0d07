/* Launches gemm.comp. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "base/integer.h"
#include "shaders.h"

#include <inttypes.h>

typedef struct gemm_shape {
    dn_vk_product product;
    uint32_t column_tiles, tiles;
    dn_vk_divisor by_column_tiles, by_tiles, by_channels;
    dn_vk_sliding sliding;
} gemm_shape;

int dn_vk_weight_panel(const dn_vk_limits *limits)
{
    /* A row of a panel is one 128-byte line of cache, on any device. */
    (void)limits;
    return 32;
}

static gemm_shape shape_of(const dn_problem *problem, const dn_vk_tile *tile)
{
    const int64_t column_tiles = dn_divide_up(problem->columns, tile->columns);
    const int64_t tiles = column_tiles * dn_divide_up(problem->rows, tile->rows);
    return (gemm_shape){
        .product = dn_vk_product_of(problem),
        .column_tiles = (uint32_t)column_tiles,
        .tiles = (uint32_t)tiles,
        .by_column_tiles = dn_vk_divisor_of(column_tiles),
        .by_tiles = dn_vk_divisor_of(tiles),
        .by_channels = dn_vk_divisor_of(DN_MAX(problem->channels, 1)),
        .sliding = dn_vk_sliding_of(problem),
    };
}

dunnage_status dn_vk_encode_gemm(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem)
{
    const dn_vk_tile *tile = dn_vk_choose_tile(encoder->limits, problem);
    if (!tile)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "each result sums %" PRId64 " products, which is too many for this device",
                       problem->depth);
    struct {
        gemm_shape shape;
        dn_vk_matrices matrices;
    } parameters = {.shape = shape_of(problem, tile)};
    dn_vk_launch launch = {.shader = &dn_shader_gemm,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = parameters.shape.tiles * parameters.shape.product.batches};
    dn_vk_bind_matrices(work, problem, tile->columns / 4, &parameters.matrices, &launch);

    const bool weights_by_rows =
        work->job->packing.format || dn_matrix_is_column_major(&problem->operands[DN_WEIGHTS]);
    const uint32_t constants[] = {
        problem->padded ? (uint32_t)problem->spatial_rank : 0,
        dn_vk_tile_threads(tile),
        tile->rows,
        tile->columns / 4,
        tile->thread_rows,
        tile->slices,
        tile->stage / 4,
        dn_vk_tile_input_pitch(tile),
        dn_vk_tile_weight_pitch(tile, weights_by_rows),
        dn_vk_tile_shared_quads(tile, weights_by_rows),
        dn_matrix_is_column_major(&problem->operands[DN_INPUT]),
        weights_by_rows,
        dn_matrix_is_column_major(&problem->operands[DN_DESTINATION]),
    };
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    if (dn_job_is_packed(work->job))
        dn_vk_bind_packing(work->job, problem, &parameters.matrices, &launch);
    return encoder->launch(encoder, &launch);
}
