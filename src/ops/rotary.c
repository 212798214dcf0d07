/* Rotary embedding, as a move. So it is one launch, and a graph can merge it with what follows. */
#include "base/sized.h"
#include "ops/compute.h"

#include <inttypes.h>

/* The last axis's first elements as two axes: which member of a pair, and which pair. */
static dn_view in_pairs(const dn_view *view, int64_t pairs, bool interleaved)
{
    dn_view split = *view;
    const int member = split.rank - 1, pair = split.rank++;
    const int64_t stride = view->strides[member];
    split.shape[member] = 2;
    split.shape[pair] = pairs;
    split.strides[member] = interleaved ? stride : pairs * stride;
    split.strides[pair] = interleaved ? 2 * stride : stride;
    return split;
}

/* The cosines or the sines, for both members of each of the pairs of `x`. */
static dunnage_status stretch_table(const char *name, const dunnage_tensor *table, const dn_view *x,
                                    int64_t pairs, dn_view *stretched)
{
    dn_view shape = *x;
    shape.shape[x->rank - 1] = pairs;
    DN_TRY(dn_within(name, dn_op_broadcast(&table->view, shape.rank, shape.shape, &shape)));
    *stretched = in_pairs(&shape, pairs, false);
    stretched->strides[x->rank - 1] = 0;
    return DUNNAGE_OK;
}

static dn_argument argument_of(dn_task *task, const dunnage_tensor *tensor, const dn_view *view)
{
    return (dn_argument){dn_task_add(task, tensor->storage, view), view->dtype, 0};
}

/* Each element of (a, b) needs its partner in (−b, a). The source is b alone, and is negated; the
 * second member lies beyond it, on a border, whose value is a. */
static void begin_with_partners(dn_task *task, const dunnage_tensor *x, const dn_view *paired)
{
    const int member = paired->rank - 2;
    dn_view a = *paired, b = *paired;
    a.strides[member] = 0;
    dn_view_narrow(&b, member, 1, 1);
    task->job.move.source = dn_task_add(task, x->storage, &b);
    task->job.move.maps[member] = (dn_axis_map){DN_MAP_BORDER, 0, 1};
    dn_task_step(task, (dn_step){.op = DN_STEP_NEGATE, .dtype = a.dtype});
    dn_task_step(task, (dn_step){DN_STEP_BORDER, a.dtype, .a = argument_of(task, x, &a),
                                 .axes = 1U << member});
    if (a.dtype != DUNNAGE_FLOAT32)
        dn_task_step(task, (dn_step){.op = DN_STEP_CAST, .dtype = DUNNAGE_FLOAT32});
}

static void copy_rest(dn_task *task, const dunnage_tensor *destination, const dunnage_tensor *x,
                      int64_t first)
{
    const int last = x->view.rank - 1;
    dn_task_move(task, destination, x);
    for (int i = 0; i < task->job.operand_count; i++)
        dn_view_narrow(&task->job.operands[i], last, first, x->view.shape[last] - first);
    if (destination->view.dtype != x->view.dtype)
        dn_task_step(task, (dn_step){.op = DN_STEP_CAST, .dtype = destination->view.dtype});
}

static dunnage_status count_pairs(const dn_view *x, const dn_view *cos, const dn_view *sin,
                                  int64_t *pairs)
{
    DN_REQUIRE(x->rank > 0 && x->rank < DN_MAX_RANK, "x has rank %d; expected 1 to %d", x->rank,
               DN_MAX_RANK - 1);
    DN_REQUIRE(
        cos->rank > 0 && sin->rank > 0 && cos->shape[cos->rank - 1] == sin->shape[sin->rank - 1],
        "cos has shape %s and sin %s; expected the same last axis",
        dn_shape_text(cos->rank, cos->shape).text, dn_shape_text(sin->rank, sin->shape).text);
    *pairs = cos->shape[cos->rank - 1];
    DN_REQUIRE(*pairs <= x->shape[x->rank - 1] / 2,
               "cos has %" PRId64 " on its last axis; expected at most half of x's %" PRId64,
               *pairs, x->shape[x->rank - 1]);
    return DUNNAGE_OK;
}

static dunnage_status rotary(dunnage_queue *queue, const dunnage_tensor *x,
                             const dunnage_tensor *cos, const dunnage_tensor *sin,
                             const dunnage_rotary_options *given, dunnage_tensor **result)
{
    DN_TRY(dn_compute_check_float(queue, "x", x));
    DN_TRY(dn_compute_check_float(queue, "cos", cos));
    DN_TRY(dn_compute_check_float(queue, "sin", sin));
    dunnage_rotary_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    int64_t pairs;
    DN_TRY(count_pairs(&x->view, &cos->view, &sin->view, &pairs));
    dn_view cosines, sines;
    DN_TRY(stretch_table("cos", cos, &x->view, pairs, &cosines));
    DN_TRY(stretch_table("sin", sin, &x->view, pairs, &sines));

    dn_view wanted = x->view;
    wanted.dtype = dn_compute_given_dtype(wanted.dtype, result);
    dn_view_pack_like(&wanted, &x->view);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin(queue, &wanted, result, &destination));

    dn_task tasks[2], *turn = &tasks[0];
    const dn_view paired = in_pairs(&x->view, pairs, options.interleaved);
    dn_task_move(turn, destination, NULL);
    turn->job.operands[DN_DESTINATION] = in_pairs(&destination->view, pairs, options.interleaved);
    begin_with_partners(turn, x, &paired);
    dn_compute_add_step(turn, DN_STEP_MULTIPLY, sin, &sines);
    const dn_argument own = argument_of(turn, x, &paired);
    dn_task_step(turn, (dn_step){DN_STEP_MULTIPLY_ADD, wanted.dtype, .a = own,
                                 .b = argument_of(turn, cos, &cosines)});
    copy_rest(&tasks[1], destination, x, 2 * pairs);
    return dn_op_end(dn_op_run(queue, DN_COUNT_OF(tasks), tasks), destination, result);
}

dunnage_status dunnage_op_rotary(dunnage_queue *queue, const dunnage_tensor *x,
                                 const dunnage_tensor *cos, const dunnage_tensor *sin,
                                 const dunnage_rotary_options *options, dunnage_tensor **result)
{
    return dn_within("rotary", rotary(queue, x, cos, sin, options, result));
}
