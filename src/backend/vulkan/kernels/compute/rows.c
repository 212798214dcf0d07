/* Launches rows.comp, or its kin for the types that float32 cannot hold. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "base/integer.h"
#include "shaders.h"

#include <inttypes.h>

enum { MAX_TURN_QUADS = 4, MAX_PASSES = 3, MAX_ROLLED_QUADS = 1024 };

static const dn_vk_shader *shader_for(dunnage_dtype dtype)
{
    if (dn_dtype_is_compute_float(dtype))
        return &dn_shader_rows;
    return dtype == DUNNAGE_FLOAT64 ? &dn_shader_rows_float64 : &dn_shader_rows_integer;
}

/* How many quads a thread can take within its loops' turns. lavapipe keeps the steps of a job that
 * writes whole rows as loops, and remainders and powers hold more loops. */
static int64_t most_quads(const dn_vk_limits *limits, const dn_job *job)
{
    enum { STEP_TURNS = 32, LOOPING_STEP_TURNS = 192 };
    int64_t turns = dn_job_keeps_shape(job) || job->reduce.reduction == DUNNAGE_REDUCE_VARIANCE
                        ? MAX_PASSES
                        : 1;
    for (int s = 0; limits->software && dn_job_keeps_shape(job) && s < job->step_count; s++) {
        const bool loops = dn_steps[job->steps[s].op].cost == DN_COST_ITERATIVE;
        turns += MAX_TURN_QUADS * (loops ? LOOPING_STEP_TURNS : STEP_TURNS);
    }
    return DN_VK_MAX_TURNS / turns * MAX_TURN_QUADS;
}

/* The quads that a row's threads have room for. A softmax's rows are often a length that varies,
 * and then come in a few sizes. */
static int64_t quads_provided(const dn_job *job, const dn_problem *problem)
{
    enum { FEWEST = 16, FACTOR = 4, MOST = 1024 };
    const int64_t quads = dn_divide_up(problem->depth, 4);
    if (!problem->whole.varying || job->kind != DN_JOB_SOFTMAX || quads > MOST)
        return quads;
    int64_t provided = FEWEST;
    while (provided < quads)
        provided *= FACTOR;
    return provided;
}

/* Joining lanes costs barriers, so a row gets as few as keep the device busy and its reads whole,
 * and hold it in their registers if its elements are neighbours.
 */
static uint32_t choose_lanes(const dn_vk_limits *limits, const dn_problem *problem, int64_t quads,
                             bool by_rows, uint32_t threads)
{
    enum { BUSY_THREADS = 512, WHOLE_LINE = 8, SHORT_LOOP = 64 };
    const int64_t to_fill = dn_divide_up(limits->compute_units * BUSY_THREADS, problem->whole.rows);
    int64_t wanted = dn_divide_up(quads, MAX_TURN_QUADS * (by_rows ? SHORT_LOOP : 1));
    wanted = DN_MAX(wanted, DN_MIN(DN_MAX(to_fill, by_rows ? 1 : WHOLE_LINE), quads));
    uint32_t lanes = 1;
    while (lanes < wanted && lanes < threads)
        lanes *= 2;
    return lanes;
}

dunnage_status dn_vk_encode_rows(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem)
{
    const dn_vk_limits *limits = encoder->limits;
    const dn_matrix *input = &problem->operands[DN_INPUT];
    if (input->dtype == DUNNAGE_FLOAT64 && !limits->float64)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the device cannot compute in float64");

    const bool by_rows = problem->whole.column_major;
    const uint32_t threads = limits->group_threads >= 256 ? 256 : 128;
    const int64_t quads = dn_divide_up(problem->depth, 4), most = most_quads(limits, work->job);
    if (quads > most * threads)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the axes hold %" PRId64 " elements; the limit on this device is %" PRId64,
                       problem->depth, 4 * most * threads);
    const bool rolled = limits->software && quads <= DN_MIN(most, MAX_ROLLED_QUADS);
    const int64_t provided = quads_provided(work->job, problem);
    uint32_t lanes = rolled ? 1 : choose_lanes(limits, problem, provided, by_rows, threads);
    while (quads > most * lanes)
        lanes *= 2;
    const int64_t lane_quads = rolled ? 1 : DN_MAX(dn_divide_up(provided, lanes), 1);

    struct {
        uint32_t rows, depth;
        float epsilon;
        dn_vk_matrices matrices;
    } parameters = {.rows = (uint32_t)problem->rows,
                    .depth = (uint32_t)problem->depth,
                    .epsilon = work->job->reduce.epsilon};
    dn_vk_launch launch = {.shader = shader_for(input->dtype),
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)dn_divide_up(problem->rows, threads / lanes)};
    dn_vk_bind_matrices(work, problem, lanes, &parameters.matrices, &launch);
    const uint32_t constants[] = {
        0,
        threads,
        work->job->kind == DN_JOB_REDUCE ? work->job->reduce.reduction : 0,
        lanes,
        threads / lanes,
        (uint32_t)DN_MIN(lane_quads, MAX_TURN_QUADS),
        by_rows,
        !rolled && lane_quads <= MAX_TURN_QUADS,
        work->job->kind,
        work->job->reduce.magnitudes,
    };
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    return encoder->launch(encoder, &launch);
}
