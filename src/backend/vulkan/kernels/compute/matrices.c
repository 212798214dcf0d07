/* The parameters that all compute shaders share. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "backend/vulkan/kernels/step_word.h"
#include "layout/element.h"

void dn_vk_add_constants(dn_vk_launch *launch, size_t count, const uint32_t *constants)
{
    for (size_t i = 0; i < count; i++)
        launch->constants[launch->constant_count++] = constants[i];
}

/* Appends a walk's inner axes, and returns the rank that the shader is to count through. */
static uint32_t add_inner_axes(const dn_walk *walk, dn_vk_matrices *matrices, uint32_t *count)
{
    if (dn_walk_count(walk) == 0 || (walk->rank == 1 && walk->strides[0] == 0))
        return 0;
    for (int axis = walk->rank - 1; axis > 0; axis--)
        matrices->inner_axes[(*count)++] =
            (struct dn_vk_axis){dn_vk_divisor_of(walk->extents[axis]),
                                (uint32_t)walk->extents[axis], (uint32_t)walk->strides[axis]};
    return (uint32_t)walk->rank;
}

static bool is_weights(const dn_job *job, int operand)
{
    return operand > DN_INPUT && operand < dn_job_first_argument(job);
}

/* A quad must not straddle two taps or two groups. Panels are filled up, so weights may end early.
 */
static bool has_quads(const dn_job *job, const dn_problem *problem, int operand)
{
    if (dn_job_kinds[job->kind].form == DN_FORM_PARTS)
        return false;
    const bool is_result = operand == DN_DESTINATION || operand >= dn_job_first_argument(job);
    const int64_t run = is_result ? problem->columns : operand == DN_INPUT ? problem->channels : 4;
    const dn_matrix *matrix = &problem->operands[operand];
    const int bits = dunnage_dtype_bits(matrix->dtype);
    /* Quads of narrower types can be loaded, but not stored. */
    const int least = operand == DN_DESTINATION ? 16 : 4;
    return bits >= least && bits <= 32 && run % 4 == 0 && dn_matrix_has_vectors(matrix, 4);
}

/* Only where the results are written one by one, although their rows are contiguous. A product's
 * input has other columns, and so has no part in this. */
static uint32_t spacing_of(const dn_job *job, const dn_problem *problem, int operand,
                           uint32_t across)
{
    /* Spacing changes the order in which a row is summed, which must follow from its depth alone.
     */
    if (problem->kind == DN_PROBLEM_ROWS)
        return dn_job_keeps_shape(job) && problem->depth % 4 != 0 ? across : 1;
    const bool ragged = dn_walk_stride(&problem->operands[DN_DESTINATION].columns) == 1 &&
                        !has_quads(job, problem, DN_DESTINATION);
    return ragged && !(problem->kind == DN_PROBLEM_GEMM && operand == DN_INPUT) ? across : 1;
}

static uint32_t bind_operand(const dn_work *work, const dn_problem *problem, int operand,
                             uint32_t across, dn_vk_matrices *matrices, uint32_t *axis_count)
{
    const dn_matrix *matrix = &problem->operands[operand];
    const int bits = dunnage_dtype_bits(matrix->dtype);
    const int64_t base = dn_view_span(&work->job->operands[operand]).first & -(128 / bits);
    matrices->operands[operand].address = work->addresses[operand] + (uint64_t)(base * bits / 8);
    matrices->operands[operand].origin = (uint32_t)(matrix->offset - base);
    matrices->operands[operand].row_stride = (uint32_t)matrix->rows.strides[0];
    matrices->operands[operand].column_stride = (uint32_t)matrix->columns.strides[0];

    const uint32_t first_axis = *axis_count;
    /* A single row has no axis, but is not worth a pipeline of its own where the rows vary. */
    const uint32_t least_rank = problem->whole.varying && !is_weights(work->job, operand);
    const uint32_t found_rank = add_inner_axes(&matrix->rows, matrices, axis_count);
    const uint32_t row_rank = DN_MAX(found_rank, least_rank);
    const uint32_t column_rank = add_inner_axes(&matrix->columns, matrices, axis_count);
    const uint32_t spacing = spacing_of(work->job, problem, operand, across);
    const uint32_t quads = spacing == 1 && has_quads(work->job, problem, operand);
    return matrix->dtype | row_rank << 8 | column_rank << 12 | first_axis << 16 | quads << 24 |
           (uint32_t)__builtin_ctz(spacing) << 25;
}

static float constant_of(const dn_argument *argument)
{
    return argument->bits ? (float)dn_element_to_double(argument->bits, argument->dtype) : 0;
}

/* No float32 holds every int32, so an addend of that type comes in two halves. */
static void set_constants(const dn_step *step, float constants[2])
{
    const bool halves = step->op == DN_STEP_ADD && step->dtype == DUNNAGE_INT32;
    constants[0] = halves ? (float)(step->a.bits >> 16) : constant_of(&step->a);
    constants[1] = halves ? (float)(step->a.bits & 0xffff) : constant_of(&step->b);
}

void dn_vk_bind_matrices(const dn_work *work, const dn_problem *problem, uint32_t across,
                         dn_vk_matrices *matrices, dn_vk_launch *launch)
{
    const dn_job *job = work->job;
    uint32_t formats[DN_MAX_OPERANDS] = {0}, axis_count = 0;
    for (int i = 0; i < job->operand_count; i++)
        formats[i] = bind_operand(work, problem, i, across, matrices, &axis_count);
    dn_vk_add_constants(launch, DN_COUNT_OF(formats), formats);
    /* They end the parameters, most of which are room for axes that no operand has. */
    launch->parameter_size = (size_t)((const char *)&matrices->inner_axes[axis_count] -
                                      (const char *)launch->parameters);

    uint32_t steps[DN_MAX_STEPS + 1] = {[DN_MAX_STEPS] = (uint32_t)job->step_count};
    for (int s = 0; s < job->step_count; s++) {
        const dn_step *step = &job->steps[s];
        steps[s] = dn_vk_step_word(step, s ? job->steps[s - 1].dtype : dn_job_result_dtype(job));
        set_constants(step, matrices->step_constants[s]);
    }
    dn_vk_add_constants(launch, DN_COUNT_OF(steps), steps);
}

dn_vk_product dn_vk_product_of(const dn_problem *problem)
{
    return (dn_vk_product){
        .rows = (uint32_t)problem->rows,
        .columns = (uint32_t)problem->columns,
        .depth = (uint32_t)problem->depth,
        .batches = (uint32_t)problem->batches,
        .batch_rows = problem->grouped ? 0 : (uint32_t)problem->rows,
        .batch_columns = problem->grouped ? (uint32_t)problem->columns : 0,
        .batch_depth = problem->grouped ? (uint32_t)problem->depth : 0,
    };
}

dn_vk_sliding dn_vk_sliding_of(const dn_problem *problem)
{
    dn_vk_sliding sliding = {0};
    for (int i = 0; i < problem->spatial_rank; i++) {
        const dn_slide *slide = &problem->slides[problem->spatial_rank - 1 - i];
        sliding.places[i] = (uint32_t)slide->places;
        sliding.taps[i] = (uint32_t)slide->taps;
        sliding.stride[i] = (uint32_t)slide->stride;
        sliding.dilation[i] = (uint32_t)slide->dilation;
        sliding.before[i] = (uint32_t)slide->before;
        sliding.extent[i] = (uint32_t)slide->extent;
        sliding.padded_extent[i] = (uint32_t)(slide->before + slide->extent + slide->after);
        sliding.by_places[i] = dn_vk_divisor_of(slide->places);
        sliding.by_taps[i] = dn_vk_divisor_of(slide->taps);
    }
    return sliding;
}
