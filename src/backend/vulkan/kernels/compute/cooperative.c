/* Launches shaders/cooperative/gemm.glsl. */
#include "backend/vulkan/kernels/compute/cooperative.h"

#include "base/integer.h"
#include "shaders.h"

/* Below these, so much of each matrix would be padding that the other kernels are faster. */
enum { LEAST_ROWS = 5, LEAST_COLUMNS = 8, LEAST_DEPTH = 24 };

/* Up to this many rows, the kernel for a few rows is also faster unless the weights are large. */
enum { FEW_ROWS = 8, MANY_WEIGHTS = 1 << 20 };

/* No stage is shorter than 32, and a driver may make a loop of each product of matrices. */
enum { MOST_DEPTH = 4 * DN_VK_MAX_TURNS };

/* Packed weights that share their scale, and are loaded together. */
enum { RUN = 16 };

typedef struct cooperative_shape {
    dn_vk_product product;
    uint32_t inner_tiles, tiles;
    uint32_t rows_first;
    dn_vk_divisor by_inner_tiles, by_tiles, by_channels;
    dn_vk_sliding sliding;
} cooperative_shape;

static dn_matrix transposed(const dn_matrix *matrix)
{
    return (dn_matrix){matrix->dtype, matrix->offset, matrix->columns, matrix->rows};
}

/* The most of a matrix's columns that one load can take, without straddling two runs of them. */
static uint32_t widest_load(const dn_matrix *matrix, int64_t run)
{
    uint32_t width = DN_VK_OCTET;
    while (width > 1 && (run % width != 0 || !dn_matrix_has_vectors(matrix, width)))
        width /= 2;
    return width;
}

/* For a matrix whose columns are the depth. A load must stay within `depth_run` of its columns, or
 * `side_run` of its rows. */
static dn_vk_loading plain_loading(const dn_matrix *matrix, int64_t depth_run, int64_t side_run)
{
    const dn_matrix turned = transposed(matrix);
    const uint32_t along = widest_load(matrix, depth_run), across = widest_load(&turned, side_run);
    const dn_walk *depth = &matrix->columns;
    const int64_t run = dn_gcd(depth_run, depth->rank > 1 ? depth->extents[depth->rank - 1] : 0);
    if (across > along)
        return (dn_vk_loading){DN_VK_ACROSS, across, run};
    const bool by_lines = along == 1 && dn_matrix_is_column_major(matrix);
    return (dn_vk_loading){by_lines ? DN_VK_ALONG_BY_LINES : DN_VK_ALONG, along, run};
}

static dn_vk_loading input_loading(const dn_problem *problem)
{
    /* Neighbouring places of a window do not reach the padding together. */
    return plain_loading(&problem->operands[DN_INPUT], problem->channels,
                         problem->padded ? 1 : problem->rows);
}

static dn_vk_loading weight_loading(const dn_job *job, const dn_problem *problem)
{
    const dn_matrix weights = transposed(&problem->operands[DN_WEIGHTS]);
    if (!dn_job_is_packed(job))
        return plain_loading(&weights, problem->depth, DN_VK_OCTET);
    const bool in_runs = !dn_dtype_is_float(weights.dtype) && problem->depth % RUN == 0 &&
                         dn_vk_parameters_in_runs(job, problem) &&
                         dn_matrix_has_vectors(&weights, RUN);
    if (job->packing.format || in_runs)
        return (dn_vk_loading){DN_VK_ALONG, RUN, 0};
    const bool across = dn_matrix_is_column_major(&weights);
    return (dn_vk_loading){across ? DN_VK_ACROSS : DN_VK_ALONG, DN_VK_OCTET, 0};
}

bool dn_vk_cooperative_suits(const dn_vk_limits *limits, const dn_job *job,
                             const dn_problem *problem, dn_vk_cooperative_plan *plan)
{
    const dunnage_dtype dtype = job->operands[DN_INPUT].dtype;
    const dn_vk_matrix_shape *matrix =
        dtype == DUNNAGE_FLOAT16 ? &limits->cooperation.float16 : &limits->cooperation.bfloat16;
    /* Packed weights would lose too much in bfloat16. */
    const bool alike =
        dn_job_is_packed(job) ? dtype == DUNNAGE_FLOAT16 : dtype == job->operands[DN_WEIGHTS].dtype;
    const dn_whole *whole = &problem->whole;
    if (whole->rows <= FEW_ROWS && whole->columns * problem->depth < MANY_WEIGHTS &&
        dn_vk_gemv_suits(limits, job, problem))
        return false;
    if (!dn_dtype_is_half_float(dtype) || !alike || !matrix->rows || whole->rows < LEAST_ROWS ||
        whole->columns < LEAST_COLUMNS || problem->depth < LEAST_DEPTH ||
        problem->depth > MOST_DEPTH)
        return false;
    plan->input = input_loading(problem);
    plan->weights = weight_loading(job, problem);
    return dn_vk_choose_cooperative_tile(limits, matrix, problem, plan);
}

/* Workgroups that run together go along the shorter side, and so read the larger operand once. */
static cooperative_shape shape_of(const dn_problem *problem, const dn_vk_cooperative_tile *tile)
{
    const int64_t row_tiles = dn_divide_up(problem->rows, tile->rows);
    const int64_t column_tiles = dn_divide_up(problem->columns, tile->columns);
    const bool rows_first = problem->rows < problem->columns;
    const int64_t inner_tiles = rows_first ? row_tiles : column_tiles;
    return (cooperative_shape){
        .product = dn_vk_product_of(problem),
        .inner_tiles = (uint32_t)inner_tiles,
        .tiles = (uint32_t)(row_tiles * column_tiles),
        .rows_first = rows_first,
        .by_inner_tiles = dn_vk_divisor_of(inner_tiles),
        .by_tiles = dn_vk_divisor_of(row_tiles * column_tiles),
        .by_channels = dn_vk_divisor_of(problem->channels),
        .sliding = dn_vk_sliding_of(problem),
    };
}

dunnage_status dn_vk_encode_cooperative(dn_vk_encoder *encoder, const dn_work *work,
                                        const dn_problem *problem,
                                        const dn_vk_cooperative_plan *plan)
{
    const dn_job *job = work->job;
    const dn_vk_cooperative_tile *tile = &plan->tile;
    struct {
        cooperative_shape shape;
        dn_vk_matrices matrices;
    } parameters = {.shape = shape_of(problem, tile)};
    const bool float16 = job->operands[DN_INPUT].dtype == DUNNAGE_FLOAT16;
    dn_vk_launch launch = {.shader = float16 ? &dn_shader_gemm_float16 : &dn_shader_gemm_bfloat16,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = parameters.shape.tiles * parameters.shape.product.batches};
    dn_vk_bind_matrices(work, problem, 1, &parameters.matrices, &launch);

    const dn_vk_loading input = plan->input, weights = plan->weights;
    const bool input_across = input.order == DN_VK_ACROSS;
    const bool weights_across = weights.order == DN_VK_ACROSS;
    const uint32_t constants[] = {
        problem->padded ? (uint32_t)problem->spatial_rank : 0,
        tile->threads,
        tile->matrix.rows,
        tile->matrix.columns,
        tile->matrix.depth,
        encoder->limits->cooperation.subgroup_size,
        tile->kind->down,
        tile->kind->across,
        tile->kind->slices,
        tile->kind->patch_rows,
        tile->kind->patch_columns,
        tile->kind->stage,
        problem->depth > tile->kind->stage ? tile->kind->buffers : 0,
        dn_vk_cooperative_shared_quads(tile, input_across, weights_across),
        dn_matrix_is_column_major(&problem->operands[DN_DESTINATION]),
        input.order,
        input.width,
        dn_vk_line_pitch(tile, tile->rows, input_across),
        weights.order,
        weights.width,
        dn_vk_line_pitch(tile, tile->columns, weights_across),
        dn_vk_is_regular(&input, tile->kind->stage),
        dn_vk_is_regular(&weights, tile->kind->stage),
    };
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    if (dn_job_is_packed(job))
        dn_vk_bind_packing(job, problem, &parameters.matrices, &launch);
    return encoder->launch(encoder, &launch);
}
