/* Random problems, as users bring them: odd and prime extents, short inner axes and unaligned
 * offsets. */
#include "bench/problem.h"
#include "bench/random.h"

#include <math.h>

static bool one_in(uint64_t *state, int64_t chances)
{
    return bench_between(state, 1, chances) == 1;
}

static int64_t next_prime(int64_t number)
{
    for (int64_t divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0) {
            number++;
            divisor = 1;
        }
    }
    return number;
}

/* At least `size`: as it comes, odd, prime, or a multiple of 8. */
static int64_t roughen(uint64_t *state, double size)
{
    const int64_t extent = (int64_t)fmax(ceil(size), 2);
    switch (bench_between(state, 0, 3)) {
    case 0:
        return extent | 1;
    case 1:
        return next_prime(extent);
    case 2:
        return extent < 16 ? extent : (extent + 7) / 8 * 8;
    default:
        return extent;
    }
}

/* From the last axis to the first, each takes a random share of what is left. */
static void draw_shape(uint64_t *state, bench_problem *problem, int rank, double elements)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        const double share = (double)bench_between(state, 60, 140) / 100 / (axis + 1);
        const bool is_short = axis > 0 && one_in(state, axis == rank - 1 ? 4 : 8);
        problem->shape[axis] = is_short ? bench_between(state, 2, 7)
                                        : roughen(state, axis ? pow(elements, share) : elements);
        elements /= (double)problem->shape[axis];
    }
}

static void draw_order(uint64_t *state, bench_problem *problem, int rank)
{
    for (bool moved = false; !moved;) {
        for (int axis = 0; axis < rank; axis++) {
            const int64_t other = bench_between(state, 0, axis);
            problem->order[axis] = problem->order[other];
            problem->order[other] = axis;
        }
        for (int axis = 0; axis < rank; axis++)
            moved |= problem->order[axis] != axis;
    }
}

/* Each axis but the first gets a chance; the last has one if no other took it. */
static void draw_edges(uint64_t *state, const bench_problem *problem, int64_t *widths)
{
    const int rank = bench_rank(problem);
    bool any = false;
    for (int axis = 1; axis < rank; axis++) {
        if (problem->shape[axis] >= 24 && (one_in(state, 2) || (axis == rank - 1 && !any))) {
            widths[axis] = bench_between(state, 1, 3);
            any = true;
        }
    }
    widths[0] = !any;
}

static void draw_op(uint64_t *state, bench_problem *problem, int rank)
{
    const int64_t kind = bench_between(state, 0, 19);
    if (kind < 12) {
        problem->name = "Permute";
        draw_order(state, problem, rank);
    } else if (kind < 14) {
        problem->name = "Flip";
        problem->steps[bench_between(state, 0, rank - 1)] = -1;
        problem->steps[bench_between(state, 0, rank - 1)] = -1;
    } else if (kind < 16) {
        problem->name = "Crop";
        problem->shape[0] += 2;
        draw_edges(state, problem, problem->crops);
    } else if (kind < 18) {
        problem->name = "Pad";
        problem->op = BENCH_PAD;
        problem->pad_mode = (dunnage_pad_mode)bench_between(state, 0, 3);
        draw_edges(state, problem, problem->margins);
    } else if (kind < 19) {
        problem->name = "Concat";
        problem->op = BENCH_CONCAT;
        problem->axis = (int)bench_between(state, 0, rank - 1);
        problem->parts = bench_between(state, 2, 6);
        problem->later_extent = (problem->shape[problem->axis] - 1) / problem->parts + 1;
        problem->shape[problem->axis] = problem->later_extent + bench_between(state, 0, 1);
    } else {
        problem->name = "Gather";
        problem->op = BENCH_GATHER;
        problem->axis = (int)bench_between(state, 0, rank - 1);
    }
}

bench_problem bench_random_problem(uint64_t *state, int64_t bytes)
{
    static const dunnage_dtype dtypes[] = {DUNNAGE_UINT8, DUNNAGE_FLOAT16, DUNNAGE_FLOAT32,
                                           DUNNAGE_FLOAT64};
    bench_problem problem = {.dtype = dtypes[bench_between(state, 0, 3)]};
    const int rank = (int)bench_between(state, 2, BENCH_MAX_RANK);
    draw_shape(state, &problem, rank, (double)bytes * 8 / dunnage_dtype_bits(problem.dtype));
    problem.input_offset = one_in(state, 2) ? bench_between(state, 1, 15) : 0;
    problem.output_offset = one_in(state, 4) ? bench_between(state, 1, 15) : 0;
    draw_op(state, &problem, rank);
    return problem;
}
