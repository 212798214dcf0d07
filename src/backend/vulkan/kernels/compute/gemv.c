/* Launches gemv.comp. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "base/integer.h"
#include "shaders.h"

enum { MOST_ROWS = 16, LEAST_DEPTH = 256, LEAST_LANES = 4, THREADS = 128, SUM_BYTES = 16 };

typedef struct gemv_shape {
    uint32_t rows, columns, depth, batches;
    uint32_t units, tiles;
    dn_vk_divisor by_tiles;
} gemv_shape;

bool dn_vk_gemv_suits(const dn_vk_limits *limits, const dn_job *job, const dn_problem *problem)
{
    return job->kind == DN_JOB_MATMUL && !limits->software && problem->whole.rows <= MOST_ROWS &&
           problem->depth >= LEAST_DEPTH &&
           problem->depth / (4 * LEAST_LANES) <= 8 * DN_VK_MAX_TURNS &&
           dn_dtype_is_compute_float(job->operands[DN_INPUT].dtype) &&
           dn_vk_parameters_in_runs(job, problem);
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
    return 128U / (format ? format->levels.low.bits
                          : (uint32_t)dunnage_dtype_bits(job->operands[DN_WEIGHTS].dtype));
}

static bool lies_along_depth(const dn_job *job, const dn_problem *problem)
{
    const dn_view *weights = &job->operands[DN_WEIGHTS];
    const int axis = weights->rank - 2;
    return !job->matmul.panels && weights->strides[axis] == 1 &&
           problem->depth % unit_of(job) == 0 && dn_vk_run_alignment(job, DN_WEIGHTS, axis) > 0;
}

static bool has_input_octets(const dn_job *job, const dn_problem *problem)
{
    const dn_view *input = &job->operands[DN_INPUT];
    return dunnage_dtype_bits(input->dtype) == 16 && unit_of(job) >= 8 &&
           problem->depth % unit_of(job) == 0 &&
           dn_matrix_has_vectors(&problem->operands[DN_INPUT], 8);
}

/* As few as keep the device busy, since adding up their sums takes time. Where a team has several
 * quads, which share its work on the input, it is a whole workgroup. The lanes fix the order of
 * summation, so they follow from the whole job, and not from any layout. */
static uint32_t choose_lanes(const dn_vk_limits *limits, const dn_problem *problem, int64_t units,
                             bool several_quads)
{
    enum { BUSY_THREADS = 768 }; /* For each compute unit. */
    const int64_t quads = problem->whole.batches * dn_divide_up(problem->whole.columns, 4);
    const int64_t to_fill = dn_divide_up((int64_t)limits->compute_units * BUSY_THREADS, quads);
    const int64_t wanted =
        several_quads ? THREADS : DN_MAX(to_fill, problem->whole.rows > 2 ? 64 : 32);
    return power_of_two_from(DN_MAX(DN_MIN(DN_MIN(wanted, units), THREADS), LEAST_LANES));
}

/* So many that all the workgroups run at once: a second wave of them would be mostly empty. */
static uint32_t choose_quads(const dn_vk_limits *limits, const dn_problem *problem, uint32_t rows,
                             uint32_t lanes)
{
    enum { RESIDENT_THREADS = 512 }; /* In a compute unit, at the registers that they take. */
    const int64_t threads = problem->batches * dn_divide_up(problem->columns, 4) * lanes;
    const int64_t resident = (int64_t)limits->compute_units * RESIDENT_THREADS;
    /* They are added up in one round, with a thread for each segment of each. */
    const int64_t most = (lanes > 32 ? 8 : 4) / rows;
    const int64_t fitting = limits->shared_bytes / (2 * THREADS * SUM_BYTES * rows);
    return (uint32_t)DN_MAX(DN_MIN(dn_divide_up(threads, resident), DN_MIN(most, fitting)), 1);
}

/* Teams that lie side by side in memory should cover a few sectors of it. */
static uint32_t choose_teams(const dn_vk_limits *limits, uint32_t rows, uint32_t lanes,
                             bool along_depth)
{
    enum { TEAMS_ACROSS = 16, ROUND = 4 };
    const uint32_t fitting = limits->shared_bytes / (2 * SUM_BYTES * DN_MIN(rows, ROUND));
    uint32_t threads = along_depth ? THREADS : DN_MIN(TEAMS_ACROSS * lanes, rows > 2 ? 256U : 512U);
    while (threads > THREADS && threads > DN_MIN(limits->group_threads, fitting))
        threads /= 2;
    return DN_MAX(threads / lanes, 1);
}

dunnage_status dn_vk_encode_gemv(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem)
{
    const dn_job *job = work->job;
    const dn_vk_limits *limits = encoder->limits;
    const int64_t units = dn_divide_up(problem->depth, unit_of(job));
    const bool along_depth = lies_along_depth(job, problem);
    const uint32_t rows = power_of_two_from(problem->whole.rows);
    const bool several_quads = rows <= 2 && unit_of(job) >= 32 && dn_job_is_packed(job);
    const uint32_t lanes = choose_lanes(limits, problem, units, several_quads);
    const uint32_t quads =
        several_quads && along_depth ? choose_quads(limits, problem, rows, lanes) : 1;
    const uint32_t teams = choose_teams(limits, rows, lanes, along_depth);

    const int64_t tiles = dn_divide_up(problem->columns, 4 * quads * teams);
    struct {
        gemv_shape shape;
        dn_vk_matrices matrices;
    } parameters = {.shape = {(uint32_t)problem->rows, (uint32_t)problem->columns,
                              (uint32_t)problem->depth, (uint32_t)problem->batches, (uint32_t)units,
                              (uint32_t)tiles, dn_vk_divisor_of(tiles)}};
    dn_vk_launch launch = {.shader = &dn_shader_gemv,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)(tiles * problem->batches)};
    dn_vk_bind_matrices(work, problem, 1, &parameters.matrices, &launch);
    const uint32_t constants[] = {
        0,
        lanes * teams,
        rows,
        quads,
        lanes,
        teams,
        unit_of(job),
        problem->depth % unit_of(job) == 0,
        along_depth,
        has_input_octets(job, problem),
    };
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    dn_vk_bind_packing(job, problem, &parameters.matrices, &launch);
    return encoder->launch(encoder, &launch);
}
