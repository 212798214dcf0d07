/* Launches gemv.comp. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "base/integer.h"
#include "shaders.h"

#include <stdlib.h>

enum { MOST_ROWS = 16, LEAST_DEPTH = 256, LEAST_LANES = 4, THREADS = 128 };

typedef struct gemv_shape {
    uint32_t rows, columns, depth, batches;
    uint32_t units, tiles;
    dn_vk_divisor by_tiles;
} gemv_shape;

static int knob(const char *name, int otherwise)
{
    const char *text = getenv(name);
    return text && atoi(text) ? atoi(text) : otherwise;
}

bool dn_vk_gemv_suits(const dn_vk_limits *limits, const dn_job *job, const dn_problem *problem)
{
    return job->kind == DN_JOB_MATMUL && !limits->software && problem->whole.rows <= knob("K_ROWS", MOST_ROWS) &&
           problem->depth >= LEAST_DEPTH && problem->depth / (4 * LEAST_LANES) <= 8 * DN_VK_MAX_TURNS &&
           dn_dtype_is_compute_float(job->operands[DN_INPUT].dtype) && dn_vk_parameters_in_runs(job, problem);
}

static uint32_t power_of_two_from(int64_t least)
{
    uint32_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

/* The weights that 16 bytes hold, not counting a block's high bits and scales. */
static uint32_t unit_of(const dn_job *job)
{
    const dn_block_format *format = job->packing.format;
    return 128U / (format ? format->levels.low.bits : (uint32_t)dunnage_dtype_bits(job->operands[DN_WEIGHTS].dtype));
}

static bool lies_along_depth(const dn_job *job, const dn_problem *problem)
{
    const dn_view *weights = &job->operands[DN_WEIGHTS];
    const int axis = weights->rank - 2;
    return !job->matmul.panels && weights->strides[axis] == 1 && problem->depth % unit_of(job) == 0 &&
           dn_vk_run_alignment(job, DN_WEIGHTS, axis) > 0;
}

static bool has_input_octets(const dn_job *job, const dn_problem *problem)
{
    const dn_view *input = &job->operands[DN_INPUT];
    return dunnage_dtype_bits(input->dtype) == 16 && unit_of(job) >= 8 &&
           problem->depth % unit_of(job) == 0 && dn_matrix_has_vectors(&problem->operands[DN_INPUT], 8);
}

/* The lanes fix the order of summation, so they follow from the whole job, and not from any layout. */
static uint32_t choose_lanes(const dn_problem *problem, int64_t units)
{
    const int64_t most = knob("K_LANES", problem->whole.rows > 2 ? 32 : THREADS);
    return power_of_two_from(DN_MAX(DN_MIN(units, most), LEAST_LANES));
}

dunnage_status dn_vk_encode_gemv(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem)
{
    const dn_job *job = work->job;
    const int64_t units = dn_divide_up(problem->depth, unit_of(job));
    const bool along_depth = lies_along_depth(job, problem);
    const uint32_t rows = power_of_two_from(problem->whole.rows), lanes = choose_lanes(problem, units);
    const uint32_t column_quads = (uint32_t)knob("K_QUADS", 1);
    const uint32_t threads = (uint32_t)knob("K_THREADS", along_depth ? THREADS : (int)DN_MIN(rows > 2 ? 256 : 512, encoder->limits->group_threads));
    const uint32_t teams = DN_MAX(threads / lanes, 1);

    const int64_t tiles = dn_divide_up(problem->columns, 4 * column_quads * teams);
    struct {
        gemv_shape shape;
        dn_vk_matrices matrices;
    } parameters = {.shape = {(uint32_t)problem->rows, (uint32_t)problem->columns, (uint32_t)problem->depth,
                              (uint32_t)problem->batches, (uint32_t)units, (uint32_t)tiles, dn_vk_divisor_of(tiles)}};
    dn_vk_launch launch = {.shader = &dn_shader_gemv,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)(tiles * problem->batches)};
    dn_vk_bind_matrices(work, problem, 1, &parameters.matrices, &launch);
    const uint32_t constants[] = {
        0, lanes * teams, rows, column_quads, lanes, teams, unit_of(job), along_depth, has_input_octets(job, problem),
    };
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    dn_vk_bind_packing(job, problem, &parameters.matrices, &launch);
    return encoder->launch(encoder, &launch);
}
