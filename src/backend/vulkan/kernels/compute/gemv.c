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

/* A team with several quads shares its work on the input among them, but leaves the device fewer
 * threads to hide its waits with. That pays for an input of float32, whose loads crowd the cache,
 * and for blocks with groups, which take many registers anyway. */
static bool takes_several_quads(const dn_job *job, const dn_problem *problem)
{
    const dn_block_format *format = job->packing.format;
    return problem->whole.rows <= 2 && dn_job_is_packed(job) && unit_of(job) >= 32 &&
           (job->operands[DN_INPUT].dtype == DUNNAGE_FLOAT32 ||
            (format && format->grouping != DN_UNGROUPED));
}

/* As few as keep the device busy, since adding up their sums takes time. A team with several quads
 * is a whole workgroup. The lanes fix the order of summation, so they follow from the whole job,
 * and not from any layout. */
static uint32_t choose_lanes(const dn_vk_limits *limits, const dn_job *job,
                             const dn_problem *problem, int64_t units)
{
    /* For each compute unit. Threads that decode long units wait for memory less often. */
    const bool long_units = unit_of(job) >= 32;
    const int64_t busy = long_units ? 384 : 768;
    const int64_t quads = problem->whole.batches * dn_divide_up(problem->whole.columns, 4);
    const int64_t to_fill = dn_divide_up(limits->compute_units * busy, quads);
    const int64_t fewest = problem->whole.rows > 2 || long_units ? 64 : 32;
    const int64_t wanted = takes_several_quads(job, problem) ? THREADS : DN_MAX(to_fill, fewest);
    return power_of_two_from(DN_MAX(DN_MIN(DN_MIN(wanted, units), THREADS), LEAST_LANES));
}

/* So many that all the workgroups run at once: a second wave of them would be mostly empty. */
static uint32_t choose_quads(const dn_vk_limits *limits, const dn_problem *problem, uint32_t rows,
                             uint32_t lanes)
{
    enum { THREAD_REGISTERS = 128 };
    const int64_t threads = problem->batches * dn_divide_up(problem->columns, 4) * lanes;
    const int64_t resident = (int64_t)limits->compute_units *
                             dn_vk_units[limits->architecture].registers / THREAD_REGISTERS;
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

/* A product that the same launch computes first: see gemv.comp. */
typedef struct earlier_product {
    uint32_t result; /* The operand of the second product that it writes. */
    uint32_t step_count;
    uint64_t weights_apart; /* In bytes, from the second product's. It wraps. */
} earlier_product;

/* Its steps end the job's list, and its weights take the place after the job's operands. */
static void bind_earlier(const dn_job *job, const earlier_product *earlier,
                         dn_vk_matrices *matrices, dn_vk_launch *launch)
{
    enum { STEP_COUNT = DN_MAX_OPERANDS + DN_MAX_STEPS };
    matrices->operands[job->operand_count] = matrices->operands[DN_WEIGHTS];
    matrices->operands[job->operand_count].address += earlier->weights_apart;
    launch->constants[job->operand_count] = launch->constants[DN_WEIGHTS];
    launch->constants[STEP_COUNT] -= earlier->step_count;
}

static dunnage_status launch_gemv(dn_vk_encoder *encoder, const dn_work *work,
                                  const dn_problem *problem, const earlier_product *earlier)
{
    const dn_job *job = work->job;
    const dn_vk_limits *limits = encoder->limits;
    const int64_t units = dn_divide_up(problem->depth, unit_of(job));
    const bool along_depth = lies_along_depth(job, problem);
    const uint32_t rows = power_of_two_from(problem->whole.rows);
    const uint32_t lanes = choose_lanes(limits, job, problem, units);
    const uint32_t quads = along_depth && takes_several_quads(job, problem)
                               ? choose_quads(limits, problem, rows, lanes)
                               : 1;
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
    if (earlier->result)
        bind_earlier(job, earlier, &parameters.matrices, &launch);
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
        earlier->result,
        earlier->result ? (uint32_t)job->operand_count : 0,
    };
    dn_vk_add_constants(&launch, DN_COUNT_OF(constants), constants);
    dn_vk_bind_packing(job, problem, &parameters.matrices, &launch);
    return encoder->launch(encoder, &launch);
}

dunnage_status dn_vk_encode_gemv(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem)
{
    return launch_gemv(encoder, work, problem, &(earlier_product){0});
}

/* ---- Pairs ---- */

static dn_range addresses_of(const dn_work *work, int operand)
{
    return dn_range_shift(dn_job_range(work->job, operand), work->addresses[operand]);
}

/* Whether two operands differ only in where they are, and by whole chunks. */
static bool lie_alike(const dn_work *a, int i, const dn_work *b, int k, uint64_t *apart)
{
    dn_view moved = a->job->operands[i];
    const dn_view *view = &b->job->operands[k];
    const int64_t bits = (moved.offset - view->offset) * dunnage_dtype_bits(view->dtype);
    moved.offset = view->offset;
    *apart = a->addresses[i] - b->addresses[k] + (uint64_t)(bits / 8);
    return bits % 128 == 0 && dn_view_equal(&moved, view);
}

static bool are_same(const dn_work *a, int i, const dn_work *b, int k)
{
    uint64_t apart;
    return lie_alike(a, i, b, k, &apart) && apart == 0;
}

/* Whether the first product reads nothing but the second one's input and weights like its own. */
static bool are_twins(const dn_work *first, const dn_work *second, uint64_t *weights_apart)
{
    const dn_job *a = first->job, *b = second->job;
    return a->operand_count == DN_WEIGHTS + 1 && !b->packing.parameters &&
           a->packing.format == b->packing.format && a->matmul.panels == b->matmul.panels &&
           !a->whole.rows && !b->whole.rows && a->whole.varying == b->whole.varying &&
           are_same(first, DN_INPUT, second, DN_INPUT) &&
           lie_alike(first, DN_WEIGHTS, second, DN_WEIGHTS, weights_apart);
}

/* The argument through which the second product reads the first, if they meet nowhere else. A
 * thread then reads only what it has written itself. */
static uint32_t find_link(const dn_work *first, const dn_work *second)
{
    const dn_range written = addresses_of(first, DN_DESTINATION);
    uint32_t link = DN_NO_OPERAND;
    for (int i = DN_INPUT; i < second->job->operand_count; i++) {
        if (!link && i > DN_WEIGHTS && are_same(first, DN_DESTINATION, second, i))
            link = (uint32_t)i;
        else if (dn_ranges_overlap(written, addresses_of(second, i)))
            return DN_NO_OPERAND;
    }
    return dn_ranges_overlap(addresses_of(first, DN_WEIGHTS), addresses_of(second, DN_DESTINATION))
               ? DN_NO_OPERAND
               : link;
}

dunnage_status dn_vk_encode_gemv_pair(dn_vk_encoder *encoder, const dn_work works[2],
                                      const dn_problem *problem)
{
    const dn_job *first = works[0].job, *second = works[1].job;
    earlier_product earlier = {.result = find_link(&works[0], &works[1]),
                               .step_count = (uint32_t)first->step_count};
    if (!earlier.result || !are_twins(&works[0], &works[1], &earlier.weights_apart) ||
        second->operand_count == DN_MAX_OPERANDS ||
        first->step_count + second->step_count > DN_MAX_STEPS)
        return DUNNAGE_OK;

    dn_job both;
    dn_job_assign(&both, second);
    for (int s = 0; s < first->step_count; s++)
        both.steps[both.step_count++] = first->steps[s];
    dn_work work = works[1];
    work.job = &both;
    return launch_gemv(encoder, &work, problem, &earlier);
}
