/* Cuts a compute job into parts that 32-bit indices can address, and hands each to its kernel. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "base/integer.h"

/* So that a sum of two indices can still be divided, and an offset in bytes fits 32 bits. */
#define MAX_INDEX DN_GIB
#define MAX_BYTES ((uint64_t)(4 * DN_GIB - 64))

static bool is_addressable(const dn_job *job, const dn_problem *problem)
{
    bool fits = true;
    for (int i = 0; i < job->operand_count; i++) {
        const dn_range range = dn_view_range(&job->operands[i]);
        fits &= range.end - range.begin <= MAX_BYTES &&
                dn_view_count(&job->operands[i]) <= MAX_INDEX &&
                dn_walk_count(&problem->operands[i].columns) <= MAX_INDEX;
    }
    for (int i = 0; i < problem->spatial_rank; i++) {
        const dn_slide *slide = &problem->slides[i];
        fits &= slide->before + slide->extent + slide->after <= MAX_INDEX;
    }
    return fits;
}

/* Whether the positions along this axis of the destination are jobs of their own. */
static bool is_separable(const dn_job *job, int axis)
{
    switch (job->kind) {
    case DN_JOB_CONV:
        return axis == 0;
    case DN_JOB_POOL:
        return axis < 2 && !job->pool.indices;
    case DN_JOB_MATMUL:
        return axis < job->operands[DN_DESTINATION].rank - 1;
    default:
        return !(job->reduce.axes >> axis & 1);
    }
}

/* The separable axis that reaches furthest in any operand, or -1. */
static int axis_to_split(const dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    int best = -1;
    int64_t furthest = 0;
    for (int axis = 0; axis < destination->rank; axis++) {
        const int64_t stride = DN_MAX(dn_abs(destination->strides[axis]),
                                      dn_abs(job->operands[DN_INPUT].strides[axis]));
        const int64_t reach = (destination->shape[axis] - 1) * stride;
        if (is_separable(job, axis) && reach > furthest) {
            best = axis;
            furthest = reach;
        }
    }
    return best;
}

static void narrow(dn_job *job, int axis, int64_t start, int64_t extent)
{
    const bool batched_weights = job->kind == DN_JOB_MATMUL && !job->matmul.panels &&
                                 axis < job->operands[DN_WEIGHTS].rank - 2;
    for (int i = 0; i < job->operand_count; i++) {
        if (i == DN_WEIGHTS && i < dn_job_first_argument(job) && !batched_weights)
            continue;
        job->operands[i].offset += start * job->operands[i].strides[axis];
        job->operands[i].shape[axis] = extent;
    }
}

dunnage_status dn_vk_encode_compute(dn_vk_encoder *encoder, const dn_work *work)
{
    dn_problem problem;
    dn_problem_of(work->job, &problem);
    if (is_addressable(work->job, &problem)) {
        if (problem.kind == DN_PROBLEM_GEMM)
            return dn_vk_encode_gemm(encoder, work, &problem);
        if (problem.kind == DN_PROBLEM_WINDOW)
            return dn_vk_encode_window(encoder, work, &problem);
        return dn_vk_encode_rows(encoder, work, &problem);
    }

    const int axis = axis_to_split(work->job);
    if (axis < 0)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "one image, matrix or row is too large for Vulkan: the limits are 2^30 "
                       "elements and 4 GiB");
    const int64_t extent = work->job->operands[DN_DESTINATION].shape[axis];
    const int64_t bounds[] = {0, extent / 2, extent};
    for (int half = 0; half < 2; half++) {
        dn_job job = *work->job;
        dn_work part = *work;
        part.job = &job;
        narrow(&job, axis, bounds[half], bounds[half + 1] - bounds[half]);
        DN_TRY(dn_vk_encode_compute(encoder, &part));
    }
    return DUNNAGE_OK;
}

/* An encoder that only counts, so that a check is the encoding itself and cannot differ from it. */
typedef struct rehearsal {
    dn_vk_encoder encoder;
    int launches;
} rehearsal;

static dunnage_status count_launch(dn_vk_encoder *encoder, const dn_vk_launch *launch)
{
    enum { MAX_LAUNCHES = 4096 };
    (void)launch;
    if (++((rehearsal *)encoder)->launches > MAX_LAUNCHES)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the job is too large for Vulkan: it has over %d parts",
                       MAX_LAUNCHES);
    return DUNNAGE_OK;
}

dunnage_status dn_vk_check_compute(const dn_vk_limits *limits, const dn_job *job)
{
    if (dn_view_count(&job->operands[DN_DESTINATION]) == 0)
        return DUNNAGE_OK;
    rehearsal run = {.encoder = {.limits = limits, .launch = count_launch}};
    return dn_vk_encode_compute(&run.encoder, &(dn_work){.job = job});
}
