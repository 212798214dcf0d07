#include "bench/problem.h"

#include <inttypes.h>

/* A concat's inputs start at multiples of this many elements, as separate tensors would. */
enum { PART_ALIGNMENT = 256 };

int bench_rank(const bench_problem *problem)
{
    int rank = 0;
    while (rank < BENCH_MAX_RANK && problem->shape[rank])
        rank++;
    return rank;
}

int64_t bench_count(const bench_view *view)
{
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++)
        count *= view->shape[axis];
    return count;
}

static void pack(bench_view *view)
{
    int64_t stride = 1;
    for (int axis = view->rank - 1; axis >= 0; stride *= view->shape[axis--])
        view->strides[axis] = stride;
}

static bench_view whole_part(const bench_problem *problem, bool later)
{
    bench_view view = {.rank = bench_rank(problem)};
    for (int axis = 0; axis < view.rank; axis++)
        view.shape[axis] =
            later && axis == problem->axis ? problem->later_extent : problem->shape[axis];
    pack(&view);
    return view;
}

static int64_t part_start(const bench_problem *problem, int64_t part)
{
    const bench_view first = whole_part(problem, false), later = whole_part(problem, true);
    const int64_t first_room = (bench_count(&first) / PART_ALIGNMENT + 1) * PART_ALIGNMENT;
    const int64_t later_room = (bench_count(&later) / PART_ALIGNMENT + 1) * PART_ALIGNMENT;
    return problem->input_offset + (part ? first_room + (part - 1) * later_room : 0);
}

static int64_t source_axis(const bench_problem *problem, int axis)
{
    return problem->order[0] || problem->order[1] ? problem->order[axis] : axis;
}

bench_view bench_input(const bench_problem *problem, int64_t part)
{
    const bench_view whole = whole_part(problem, part > 0);
    bench_view view = {.rank = whole.rank, .offset = part_start(problem, part)};
    for (int axis = 0; axis < view.rank; axis++) {
        const int64_t from = source_axis(problem, axis), crop = problem->crops[from];
        const int64_t step = problem->steps[from] ? problem->steps[from] : 1;
        const int64_t kept = whole.shape[from] - 2 * crop;
        view.offset += (crop + (step < 0 ? kept - 1 : 0)) * whole.strides[from];
        view.shape[axis] = (kept - 1) / llabs(step) + 1;
        view.strides[axis] = step * whole.strides[from];
    }
    return view;
}

int64_t bench_input_span(const bench_problem *problem)
{
    return part_start(problem, problem->op == BENCH_CONCAT ? problem->parts : 1);
}

bench_view bench_output(const bench_problem *problem)
{
    bench_view view = bench_input(problem, 0);
    for (int axis = 0; axis < view.rank; axis++)
        view.shape[axis] += 2 * problem->margins[axis];
    if (problem->op == BENCH_CONCAT)
        view.shape[problem->axis] += (problem->parts - 1) * problem->later_extent;
    if (problem->picks)
        view.shape[problem->axis] = problem->picks;
    if (problem->op == BENCH_PIXEL_SHUFFLE) {
        view.shape[1] /= 4;
        view.shape[2] *= 2;
        view.shape[3] *= 2;
    }
    view.offset = problem->output_offset;
    pack(&view);
    return view;
}

dunnage_dtype bench_output_dtype(const bench_problem *problem)
{
    return problem->normalised ? problem->normalised : problem->dtype;
}

uint64_t bench_useful_bytes(const bench_problem *problem)
{
    const bench_view output = bench_output(problem), input = bench_input(problem, 0);
    const int64_t read = bench_count(problem->normalised ? &input : &output);
    return (uint64_t)(read * dunnage_dtype_bits(problem->dtype) +
                      bench_count(&output) * dunnage_dtype_bits(bench_output_dtype(problem))) /
           8;
}

/* For margins no wider than the axis. */
static int64_t unpad(dunnage_pad_mode mode, int64_t at, int64_t extent)
{
    if (at >= 0 && at < extent)
        return at;
    switch (mode) {
    case DUNNAGE_PAD_EDGE:
        return at < 0 ? 0 : extent - 1;
    case DUNNAGE_PAD_REFLECT:
        return at < 0 ? -at : 2 * (extent - 1) - at;
    case DUNNAGE_PAD_WRAP:
        return (at + extent) % extent;
    default:
        return -1;
    }
}

int64_t bench_origin_of(const bench_problem *problem, const int64_t *indices, int64_t element)
{
    const bench_view output = bench_output(problem);
    int64_t at[BENCH_MAX_RANK] = {0}, part = 0;
    for (int axis = 0; axis < output.rank; axis++)
        at[axis] = element / output.strides[axis] % output.shape[axis];

    int64_t *along = &at[problem->axis];
    if (problem->op == BENCH_GATHER) {
        *along = indices[*along];
    } else if (problem->op == BENCH_CONCAT && *along >= problem->shape[problem->axis]) {
        *along -= problem->shape[problem->axis];
        part = 1 + *along / problem->later_extent;
        *along %= problem->later_extent;
    } else if (problem->op == BENCH_PIXEL_SHUFFLE) {
        at[1] = at[1] * 4 + at[2] % 2 * 2 + at[3] % 2;
        at[2] /= 2;
        at[3] /= 2;
    }

    const bench_view input = bench_input(problem, part);
    int64_t origin = input.offset;
    for (int axis = 0; axis < input.rank; axis++) {
        const int64_t i =
            unpad(problem->pad_mode, at[axis] - problem->margins[axis], input.shape[axis]);
        if (i < 0)
            return -1;
        origin += i * input.strides[axis];
    }
    return origin;
}

cli_text bench_input_text(const bench_problem *problem)
{
    cli_text result;
    int length =
        snprintf(result.text, sizeof result.text, "%s", dunnage_dtype_name(problem->dtype));
    for (int axis = 0; axis < bench_rank(problem); axis++)
        length += snprintf(result.text + length, sizeof result.text - (size_t)length, "%c%" PRId64,
                           axis ? 'x' : ' ', problem->shape[axis]);
    return result;
}

static json_t *list_json(int count, const int64_t *values)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(values[i]));
    return list;
}

json_t *bench_problem_json(const bench_problem *problem)
{
    static const char *const ops[] = {"copy", "pad", "concat", "gather", "pixel_shuffle"};
    static const char *const pad_modes[] = {"constant", "edge", "reflect", "wrap"};
    static const char *const indices[] = {"shuffled", "scattered", "hot", "consecutive"};
    const int rank = bench_rank(problem);
    int64_t order[BENCH_MAX_RANK], steps[BENCH_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = source_axis(problem, axis);
        steps[axis] = problem->steps[axis] ? problem->steps[axis] : 1;
    }
    return json_pack("{ss ss ss so sI sI so so so so ss si sI sI ss sI ss?}", "name", problem->name,
                     "op", ops[problem->op], "dtype", dunnage_dtype_name(problem->dtype), "shape",
                     list_json(rank, problem->shape), "input_offset",
                     (json_int_t)problem->input_offset, "output_offset",
                     (json_int_t)problem->output_offset, "crops", list_json(rank, problem->crops),
                     "steps", list_json(rank, steps), "order", list_json(rank, order), "margins",
                     list_json(rank, problem->margins), "pad_mode", pad_modes[problem->pad_mode],
                     "axis", problem->axis, "parts", (json_int_t)problem->parts, "later_extent",
                     (json_int_t)problem->later_extent, "indices", indices[problem->indices],
                     "picks", (json_int_t)problem->picks, "normalised",
                     problem->normalised ? dunnage_dtype_name(problem->normalised) : NULL);
}
