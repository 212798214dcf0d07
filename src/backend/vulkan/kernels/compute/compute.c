/* Cuts a compute job into parts that 32-bit indices can address, and hands each to its kernel. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "backend/vulkan/kernels/compute/cooperative.h"
#include "base/array.h"
#include "base/integer.h"
#include "layout/narrow.h"

#include <stdlib.h>

/* So that a sum of two indices can still be divided, and an offset in bytes fits 32 bits. */
#define MAX_INDEX DN_GIB
#define MAX_BYTES ((uint64_t)(4 * DN_GIB - 64))

/* Where extents vary, kernels are chosen for a class of row counts. By the model in gemm_tile.c,
 * that costs the layers of common networks 3 to 5% on average, against the best tile for each
 * count. */
static const struct {
    int64_t most, typical;
} row_classes[] = {{1, 1},      {2, 2},       {4, 4},
                   {8, 8},      {16, 16},     {128, 64},
                   {1024, 384}, {8192, 3072}, {INT64_MAX, 32768}};

/* The kernels for a few rows have those first classes of their own, and a decoder needs their best.
 */
enum { FEW_ROWS = 16 };

static int64_t typical_rows(int64_t rows)
{
    size_t i = 0;
    while (rows > row_classes[i].most)
        i++;
    return rows <= FEW_ROWS ? rows : row_classes[i].typical;
}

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

/* The elements that the operands hold and span, of which the parts of a job must have fewer. */
static double size_of(const dn_job *job)
{
    double size = 0;
    for (int i = 0; i < job->operand_count; i++) {
        const dn_span span = dn_view_span(&job->operands[i]);
        size += (double)dn_view_count(&job->operands[i]) + (double)(span.last - span.first);
    }
    return size;
}

/* Halves the axis along which that shrinks the job most. False if it has none to halve. */
static bool halve(const dn_job *job, dn_job halves[2])
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    bool found = false;
    for (int axis = 0; axis < destination->rank; axis++) {
        const int64_t extent = destination->shape[axis], grain = dn_job_grain(job, axis);
        const int64_t middle = dn_divide_up(extent, grain) / 2 * grain;
        if (middle == 0)
            continue;
        dn_job first = *job;
        dn_job_narrow_axis(&first, axis, 0, middle);
        if (found && size_of(&first) >= size_of(&halves[0]))
            continue;
        found = true;
        halves[0] = first;
        halves[1] = *job;
        dn_job_narrow_axis(&halves[1], axis, middle, extent - middle);
    }
    return found;
}

typedef enum product_kernel { GEMM, GEMV, COOPERATIVE } product_kernel;

/* `plan` is only filled in for the last. */
static product_kernel choose_kernel(const dn_vk_limits *limits, const dn_job *job,
                                    const dn_problem *problem, dn_vk_cooperative_plan *plan)
{
    if (dn_vk_cooperative_suits(limits, job, problem, plan))
        return COOPERATIVE;
    return dn_vk_gemv_suits(limits, job, problem) ? GEMV : GEMM;
}

static dunnage_status encode_product(dn_vk_encoder *encoder, const dn_work *work,
                                     const dn_problem *problem)
{
    dn_vk_cooperative_plan plan;
    const product_kernel kernel = choose_kernel(encoder->limits, work->job, problem, &plan);
    if (kernel == COOPERATIVE)
        return dn_vk_encode_cooperative(encoder, work, problem, &plan);
    return kernel == GEMV ? dn_vk_encode_gemv(encoder, work, problem)
                          : dn_vk_encode_gemm(encoder, work, problem);
}

static dunnage_status encode_problem(dn_vk_encoder *encoder, const dn_work *work,
                                     const dn_problem *problem)
{
    switch (problem->kind) {
    case DN_PROBLEM_GEMM:
        return encode_product(encoder, work, problem);
    case DN_PROBLEM_BLOCKS:
        return dn_vk_encode_unpack(encoder, work, problem);
    case DN_PROBLEM_ATTENTION:
        return dn_vk_encode_attention(encoder, work, problem);
    case DN_PROBLEM_JOIN:
        return dn_vk_encode_join(encoder, work, problem);
    case DN_PROBLEM_WINDOW:
        return dn_vk_encode_window(encoder, work, problem);
    case DN_PROBLEM_SORT:
    case DN_PROBLEM_SCAN:
        return dn_vk_encode_parts(encoder, work, problem);
    case DN_PROBLEM_RECURRENCE:
        return dn_vk_encode_recurrence(encoder, work, problem);
    case DN_PROBLEM_SUPPRESSION:
        return dn_vk_encode_suppression(encoder, work, problem);
    case DN_PROBLEM_ROWS:
        break;
    }
    return dn_vk_encode_rows(encoder, work, problem);
}

/* False for a job that is too large. */
static bool find_problem(const dn_job *job, dn_problem *problem)
{
    dn_problem_of(job, problem);
    if (problem->whole.varying)
        problem->whole.rows = typical_rows(problem->whole.rows);
    return is_addressable(job, problem);
}

static dunnage_status encode_whole(dn_vk_encoder *encoder, const dn_work *work, bool *encoded)
{
    dn_problem problem;
    *encoded = find_problem(work->job, &problem);
    return *encoded ? encode_problem(encoder, work, &problem) : DUNNAGE_OK;
}

dunnage_status dn_vk_encode_pair(dn_vk_encoder *encoder, const dn_work works[2])
{
    const dn_job *job = works[1].job;
    dn_problem problem;
    dn_vk_cooperative_plan unused;
    const bool suits = works[0].job->kind == DN_JOB_MATMUL && job->kind == DN_JOB_MATMUL &&
                       find_problem(job, &problem) &&
                       choose_kernel(encoder->limits, job, &problem, &unused) == GEMV;
    return suits ? dn_vk_encode_gemv_pair(encoder, works, &problem) : DUNNAGE_OK;
}

dunnage_status dn_vk_encode_compute(dn_vk_encoder *encoder, const dn_work *work)
{
    bool encoded;
    dunnage_status status = encode_whole(encoder, work, &encoded);
    if (encoded)
        return status;

    /* Halving may go fifty levels deep, which is more jobs than a small stack holds. */
    DN_ARRAY(dn_job) waiting = {0};
    status = DN_ARRAY_PUSH(&waiting, *work->job);
    while (!status && waiting.count > 0) {
        dn_work part = *work;
        part.job = &waiting.items[--waiting.count];
        status = encode_whole(encoder, &part, &encoded);
        if (encoded)
            continue;
        dn_job halves[2];
        if (!halve(part.job, halves))
            status = DN_FAIL(DUNNAGE_UNSUPPORTED,
                             "what one result reads is too large for Vulkan: the limits are 2^30 "
                             "elements and 4 GiB");
        for (int half = 1; !status && half >= 0; half--)
            status = DN_ARRAY_PUSH(&waiting, halves[half]);
    }
    free(waiting.items);
    return status;
}

dunnage_status dn_vk_foresee_compute(dn_vk_encoder *encoder, const dn_work *work)
{
    dn_problem problem;
    dn_problem_of(work->job, &problem);
    /* Jobs that take turns have one pipeline for all counts of rows. */
    if (!is_addressable(work->job, &problem) || dn_job_kinds[work->job->kind].form == DN_FORM_TURNS)
        return DUNNAGE_OK;
    /* A picture is seldom so small that a convolution has only a few places. */
    const int64_t fewest = work->job->kind == DN_JOB_CONV ? DN_MIN(problem.rows, FEW_ROWS) : 1;
    for (size_t i = 0; i < DN_COUNT_OF(row_classes); i++) {
        problem.whole.rows = row_classes[i].typical;
        if (problem.whole.rows >= fewest)
            DN_TRY(encode_problem(encoder, work, &problem));
    }
    return DUNNAGE_OK;
}

/* A piece runs in the tiles that were chosen for the whole, and may have too few to fill the
 * device. */
dn_estimate dn_vk_estimate_compute(const dn_vk_limits *limits, const dn_job *job)
{
    dn_problem problem;
    dn_problem_of(job, &problem);
    if (problem.kind == DN_PROBLEM_ATTENTION)
        return (dn_estimate){.tensor_cores = dn_vk_attention_cooperates(limits, job, &problem)};
    if (problem.kind != DN_PROBLEM_GEMM)
        return (dn_estimate){0};

    dn_vk_cooperative_plan plan;
    const product_kernel kernel = choose_kernel(limits, job, &problem, &plan);
    const dn_vk_tile *tile = kernel == GEMM ? dn_vk_choose_tile(limits, &problem) : NULL;
    problem.whole = (dn_whole){problem.rows, problem.columns, .batches = problem.batches};
    if (kernel == COOPERATIVE)
        return (dn_estimate){dn_vk_cooperative_cycles(limits, &problem, &plan), true};
    return (dn_estimate){.cycles = tile ? dn_vk_tile_cycles(limits, &problem, tile) : 0};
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

/* The launch after a barrier belongs to the same part. */
static dunnage_status discount_launch(dn_vk_encoder *encoder)
{
    ((rehearsal *)encoder)->launches--;
    return DUNNAGE_OK;
}

dunnage_status dn_vk_check_compute(const dn_vk_limits *limits, const dn_job *job)
{
    if (dn_view_count(&job->operands[DN_DESTINATION]) == 0)
        return DUNNAGE_OK;
    rehearsal run = {
        .encoder = {.limits = limits, .launch = count_launch, .barrier = discount_launch}};
    return dn_vk_encode_compute(&run.encoder, &(dn_work){.job = job});
}
