/* Launches shaders/cooperative/gemm.glsl. */
#include "backend/vulkan/kernels/compute/cooperative.h"

#include "base/integer.h"
#include "shaders.h"

/* Below these, so much of each matrix would be padding that the other kernels are faster. */
enum { LEAST_ROWS = 3, LEAST_COLUMNS = 8, LEAST_DEPTH = 24 };

/* No stage is shorter than 32, and a driver may make a loop of each product of matrices. */
enum { MOST_DEPTH = 4 * DN_VK_MAX_TURNS };

enum { OCTET = 8, RUN = 16 };

typedef struct cooperative_shape {
    dn_vk_product product;
    uint32_t inner_tiles, tiles;
    uint32_t rows_first;
    dn_vk_divisor by_inner_tiles, by_tiles, by_channels;
    dn_vk_sliding sliding;
} cooperative_shape;

/* How an operand is brought into shared memory: see staging.glsl. */
typedef struct load_pattern {
    enum {
        ALONG,          /* Lines run along the depth, and neighbouring threads share one. */
        ALONG_BY_LINES, /* The same, but neighbouring threads take neighbouring lines. */
        ACROSS,         /* Each line is one position of the depth. */
    } order;
    uint32_t width; /* The elements of one load. */
} load_pattern;

bool dn_vk_cooperative_suits(const dn_vk_limits *limits, const dn_job *job,
                             const dn_problem *problem, dn_vk_cooperative_tile *tile)
{
    const dunnage_dtype dtype = job->operands[DN_INPUT].dtype;
    const dn_vk_matrix_shape *matrix =
        dtype == DUNNAGE_FLOAT16 ? &limits->cooperation.float16 : &limits->cooperation.bfloat16;
    /* Packed weights would lose too much in bfloat16. */
    const bool alike =
        dn_job_is_packed(job) ? dtype == DUNNAGE_FLOAT16 : dtype == job->operands[DN_WEIGHTS].dtype;
    return dn_dtype_is_half_float(dtype) && alike && matrix->rows &&
           problem->whole.rows >= LEAST_ROWS && problem->whole.columns >= LEAST_COLUMNS &&
           problem->depth >= LEAST_DEPTH && problem->depth <= MOST_DEPTH &&
           dn_vk_choose_cooperative_tile(limits, matrix, problem, tile);
}

static dn_matrix transposed(const dn_matrix *matrix)
{
    return (dn_matrix){matrix->dtype, matrix->offset, matrix->columns, matrix->rows};
}

/* The most of a matrix's columns that one load can take, without straddling two runs of them. */
static uint32_t widest_load(const dn_matrix *matrix, int64_t run)
{
    uint32_t width = OCTET;
    while (width > 1 && (run % width != 0 || !dn_matrix_has_vectors(matrix, width)))
        width /= 2;
    return width;
}

/* For a matrix whose columns are the depth. A load must stay within `depth_run` of its columns, or
 * `side_run` of its rows. */
static load_pattern plain_pattern(const dn_matrix *matrix, int64_t depth_run, int64_t side_run)
{
    const dn_matrix turned = transposed(matrix);
    const uint32_t along = widest_load(matrix, depth_run), across = widest_load(&turned, side_run);
    if (across > along)
        return (load_pattern){ACROSS, across};
    return (load_pattern){along == 1 && dn_matrix_is_column_major(matrix) ? ALONG_BY_LINES : ALONG,
                          along};
}

static load_pattern input_pattern(const dn_problem *problem)
{
    /* Neighbouring places of a window do not reach the padding together. */
    return plain_pattern(&problem->operands[DN_INPUT], problem->channels,
                         problem->padded ? 1 : problem->rows);
}

static load_pattern weight_pattern(const dn_job *job, const dn_problem *problem)
{
    const dn_matrix weights = transposed(&problem->operands[DN_WEIGHTS]);
    if (!dn_job_is_packed(job))
        return plain_pattern(&weights, problem->depth, OCTET);
    const bool in_runs = !dn_dtype_is_float(weights.dtype) && problem->depth % RUN == 0 &&
                         dn_vk_parameters_in_runs(job, problem) &&
                         dn_matrix_has_vectors(&weights, RUN);
    if (job->packing.format || in_runs)
        return (load_pattern){ALONG, RUN};
    return (load_pattern){dn_matrix_is_column_major(&weights) ? ACROSS : ALONG, OCTET};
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
                                        const dn_vk_cooperative_tile *tile)
{
    const dn_job *job = work->job;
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

    const load_pattern input = input_pattern(problem), weights = weight_pattern(job, problem);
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
        tile->kind->buffers,
        dn_vk_cooperative_shared_quads(tile, input.order == ACROSS, weights.order == ACROSS),
        dn_matrix_is_column_major(&problem->operands[DN_DESTINATION]),
        input.order,
        input.width,
        dn_vk_line_pitch(tile, tile->rows, input.order == ACROSS),
        weights.order,
        weights.width,
        dn_vk_line_pitch(tile, tile->columns, weights.order == ACROSS),
    };
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    if (dn_job_is_packed(job))
        dn_vk_bind_packing(job, problem, &parameters.matrices, &launch);
    return encoder->launch(encoder, &launch);
}
