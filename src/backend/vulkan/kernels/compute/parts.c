/* Launches the shaders that sort or sum the parts of rows. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "base/integer.h"
#include "shaders.h"

enum { TURN_QUADS = 2, TURN = 4 * TURN_QUADS };

/* A part gets one of four counts of lanes, so that few of its lengths make a new pipeline. It gets
 * enough to be read in one turn, unless neighbouring threads take neighbouring rows, and there are
 * rows enough for the device. */
static uint32_t choose_lanes(const dn_vk_limits *limits, int64_t parts, int64_t length,
                             bool by_rows, uint32_t threads)
{
    enum { BUSY_THREADS = 512, SOFTWARE_TURNS = 256 };
    int64_t wanted = dn_divide_up(length, TURN);
    if (by_rows)
        wanted = DN_MIN(wanted, dn_divide_up(limits->compute_units * BUSY_THREADS, parts));
    if (limits->software)
        wanted = dn_divide_up(length, TURN * SOFTWARE_TURNS);
    return wanted <= 1 ? 1 : wanted <= 8 ? 8 : wanted <= 32 ? 32 : threads;
}

static const dn_vk_shader *shader_for(const dn_job *job, const dn_problem *problem)
{
    if (problem->kind == DN_PROBLEM_SCAN)
        return job->operands[DN_INPUT].dtype == DUNNAGE_FLOAT64 ? &dn_shader_scan_float64
                                                                : &dn_shader_scan;
    if (job->parts.length > DN_LONGEST_SORT)
        return &dn_shader_sort_merge;
    return job->parts.keep == 1 ? &dn_shader_sort_first : &dn_shader_sort;
}

/* How many parts a workgroup of sort.comp takes. */
static int64_t parts_in_tile(int64_t length)
{
    int64_t parts = 1;
    while (2 * parts * length <= DN_LONGEST_SORT)
        parts *= 2;
    return parts;
}

dunnage_status dn_vk_encode_parts(dn_vk_encoder *encoder, const dn_work *work,
                                  const dn_problem *problem)
{
    const dn_vk_limits *limits = encoder->limits;
    const dn_job *job = work->job;
    const dn_parting *parts = &job->parts;
    const dn_vk_shader *shader = shader_for(job, problem);
    if (shader == &dn_shader_scan_float64 && !limits->float64)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the device cannot compute in float64");

    const int64_t row_parts = dn_divide_up(problem->depth, parts->length);
    const int64_t count = problem->rows * row_parts;
    const uint32_t threads = limits->group_threads >= 256 ? 256 : 128;
    const bool in_lanes = shader != &dn_shader_sort && shader != &dn_shader_sort_merge;
    const bool by_rows = in_lanes && problem->whole.column_major && job->kind != DN_JOB_MERGE;
    const uint32_t lanes = in_lanes ? choose_lanes(limits, problem->whole.rows * row_parts,
                                                   parts->length, by_rows, threads)
                                    : 1;
    const int64_t groups = in_lanes ? dn_divide_up(count, threads / lanes)
                           : shader == &dn_shader_sort
                               ? dn_divide_up(count, parts_in_tile(parts->length))
                               : dn_divide_up(problem->rows * problem->depth, threads);
    struct {
        uint32_t count, length, rows, row_parts, row_length, keep, run;
        dn_vk_matrices matrices;
    } parameters = {.count = (uint32_t)count,
                    .length = (uint32_t)parts->length,
                    .rows = (uint32_t)problem->rows,
                    .row_parts = (uint32_t)row_parts,
                    .row_length = (uint32_t)problem->depth,
                    .keep = (uint32_t)parts->keep,
                    .run = (uint32_t)parts->run};
    dn_vk_launch launch = {.shader = shader,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)groups};
    dn_vk_bind_matrices(work, problem, 1, &parameters.matrices, &launch);
    const uint32_t constants[] = {
        0, threads, 0, lanes, threads / lanes, TURN_QUADS, by_rows, job->operand_count > DN_EARLIER,
    };
    const uint32_t of_scans[] = {parts->exclusive, job->kind == DN_JOB_TOTALS, 0};
    const uint32_t of_sorts[] = {parts->smallest, parts->nan_first, parts->last};
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    dn_vk_add_constants(&launch, DN_COUNT_OF(of_sorts),
                        problem->kind == DN_PROBLEM_SCAN ? of_scans : of_sorts);
    return encoder->launch(encoder, &launch);
}
