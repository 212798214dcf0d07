/* The matrix product. */
#include "base/sized.h"
#include "ops/compute.h"
#include "ops/integer.h"
#include "ops/parameters.h"

static void insert_unit_axis(dn_view *view, int at)
{
    for (int axis = view->rank++; axis > at; axis--) {
        view->shape[axis] = view->shape[axis - 1];
        view->strides[axis] = view->strides[axis - 1];
    }
    view->shape[at] = 1;
    view->strides[at] = 0;
}

/* Gives both the same batch axes, and makes a vector a matrix. False if their shapes disagree. */
static bool align_operands(dn_view *a, dn_view *b)
{
    if (a->rank == 0 || b->rank == 0)
        return false;
    if (b->rank == 1)
        insert_unit_axis(b, 1);
    while (a->rank != b->rank)
        insert_unit_axis(a->rank < b->rank ? a : b, 0);
    for (int axis = 0; axis < a->rank - 2; axis++) {
        if (a->shape[axis] == b->shape[axis])
            continue;
        dn_view *unit = a->shape[axis] == 1 ? a : b;
        if (unit->shape[axis] != 1)
            return false;
        unit->shape[axis] = (unit == a ? b : a)->shape[axis];
        unit->strides[axis] = 0;
    }
    return a->shape[a->rank - 1] == b->shape[b->rank - 2];
}

static bool is_encoded(const dunnage_tensor *tensor)
{
    return tensor && (dn_tensor_is_packed(tensor) || dn_tensor_is_quantized(tensor));
}

/* Its view, with the shape in elements where that is not what the strides count. */
static dn_view elements_of(const dunnage_tensor *tensor)
{
    dn_view view = tensor->view;
    for (int axis = 0; axis < view.rank; axis++)
        view.shape[axis] = dunnage_tensor_shape(tensor)[axis];
    return view;
}

static void transpose(dn_view *view)
{
    int from[DN_MAX_RANK];
    for (int axis = 0; axis < view->rank; axis++)
        from[axis] = axis < view->rank - 2 ? axis : 2 * view->rank - 3 - axis;
    *view = dn_view_rearrange(view, view->rank, from);
}

/* The operand that kernels decode, and its axis that is summed over. */
typedef struct weights_side {
    const dunnage_tensor *tensor;
    int depth_axis;
    bool left;   /* Kernels then compute the transposed product. */
    bool rounds; /* They may round the other operand. */
} weights_side;

/* Lays out a view with the weights' own axes as [batch..., depth, columns]. It keeps its extent on
 * the depth, which may count bytes or blocks, and is broadcast to `like` on the other axes. */
static dn_view align_like(dn_view view, weights_side side, const dn_view *like)
{
    const int64_t depth = view.shape[side.depth_axis];
    if (view.rank == 1)
        insert_unit_axis(&view, 1);
    else if (side.left)
        transpose(&view);
    dn_view shape = *like;
    shape.shape[shape.rank - 2] = depth;
    dn_view_broadcast(&view, shape.rank, shape.shape, &view);
    return view;
}

static void add_weights(dn_task *task, weights_side side, const dn_view *aligned)
{
    const dn_quantization *quantization = &side.tensor->quantization;
    dn_view views[1 + DN_PARAMETER_COUNT] = {align_like(side.tensor->view, side, aligned)};
    for (int i = 0; i < DN_PARAMETER_COUNT && quantization->parameters[i]; i++)
        views[1 + i] = align_like(quantization->parameters[i]->view, side, aligned);
    dn_compute_add_weights(task, side.tensor, views);
    task->job.matmul.rounds = side.rounds && is_encoded(side.tensor);
    if (dn_tensor_is_quantized(side.tensor))
        task->job.packing.block = dn_axes_hold(dn_quantization_axes(quantization), side.depth_axis)
                                      ? dn_quantization_block(quantization, side.depth_axis)
                                      : DN_MAX(aligned->shape[aligned->rank - 2], 1);
}

/* Aligns the operands' views, and finds the result's, without the axes that vectors are given. */
static dunnage_status find_shapes(const dunnage_tensor *a, const dunnage_tensor *b,
                                  dunnage_dtype dtype, dn_view *left, dn_view *right,
                                  dn_view *wanted)
{
    *left = elements_of(a);
    *right = elements_of(b);
    DN_REQUIRE(align_operands(left, right),
               "shapes %s and %s do not fit; expected [..., M, K] and [..., K, N]",
               dn_shape_text(a->view.rank, dunnage_tensor_shape(a)).text,
               dn_shape_text(b->view.rank, dunnage_tensor_shape(b)).text);
    DN_TRY(dn_shape_check(left->rank, left->shape));
    DN_TRY(dn_shape_check(right->rank, right->shape));
    const int batch_rank = left->rank - 2, rows = a->view.rank > 1, columns = b->view.rank > 1;
    dn_view shape = *left;
    shape.shape[batch_rank + rows] = right->shape[batch_rank + 1];
    return dn_view_contiguous(dtype, batch_rank + rows + columns, shape.shape, wanted);
}

/* Gives a view in the result's shape those axes. */
static void restore_axes(dn_view *view, const dunnage_tensor *a, const dunnage_tensor *b)
{
    if (b->view.rank == 1)
        insert_unit_axis(view, view->rank);
    if (a->view.rank == 1)
        insert_unit_axis(view, view->rank - 1);
}

static dunnage_status multiply(dunnage_queue *queue, const dunnage_tensor *a,
                               const dunnage_tensor *b, weights_side side, dunnage_dtype dtype,
                               dunnage_tensor **result)
{
    dn_view left, right, wanted;
    DN_TRY(find_shapes(a, b, dtype, &left, &right, &wanted));
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin(queue, &wanted, result, &destination));
    dn_view product = destination->view;
    restore_axes(&product, a, b);
    if (side.left) {
        transpose(&left);
        transpose(&right);
        transpose(&product);
    }

    dn_task task;
    dn_compute_begin(&task, DN_JOB_MATMUL, side.left ? b : a, side.left ? &right : &left);
    add_weights(&task, side, side.left ? &left : &right);
    task.storages[DN_DESTINATION] = destination->storage;
    task.job.operands[DN_DESTINATION] = product;
    return dn_op_end(dn_compute_run(queue, &task), destination, result);
}

/* Whether a product of floats is w @ x: many long rows of narrow floats against a few columns.
 * Transposed, that is a product of a few rows, whose kernels read the weights at memory speed. */
static bool is_faster_transposed(const dunnage_tensor *a, const dunnage_tensor *b,
                                 dunnage_dtype dtype)
{
    enum { FEW_ROWS = 16, LEAST_DEPTH = 256 };
    const dn_view *w = &a->view, *x = &b->view;
    if (!dn_dtype_is_half_float(w->dtype) || w->rank < 2 || is_encoded(b) ||
        (x->dtype != dtype && dtype != DUNNAGE_FLOAT32))
        return false;
    return w->shape[w->rank - 2] > FEW_ROWS && w->shape[w->rank - 1] >= LEAST_DEPTH &&
           w->strides[w->rank - 1] == 1 && (x->rank < 2 || x->shape[x->rank - 1] <= FEW_ROWS);
}

static dunnage_status multiply_checked(dunnage_queue *queue, const dunnage_tensor *a,
                                       const dunnage_tensor *b, bool rounds, dunnage_dtype dtype,
                                       dunnage_tensor **result)
{
    const bool left = is_encoded(a) && !is_encoded(b);
    const dunnage_tensor *weights = left ? a : b;
    if (is_faster_transposed(a, b, dtype))
        return multiply(queue, a, b, (weights_side){a, a->view.rank - 1, true, false}, dtype,
                        result);

    weights_side side = {weights, DN_MAX(weights->view.rank - (left ? 1 : 2), 0), left, rounds};
    if (dn_compute_can_decode(weights, side.depth_axis, ~0U) &&
        (!is_encoded(weights) ||
         dunnage_tensor_shape(weights)[side.depth_axis] <= DN_LONGEST_DEPTH))
        return multiply(queue, a, b, side, dtype, result);

    dunnage_tensor *real = NULL;
    DN_TRY(dunnage_op_dequantize(queue, weights, DUNNAGE_FLOAT32, &real));
    side.tensor = real;
    const dunnage_status status =
        multiply(queue, left ? real : a, left ? b : real, side, dtype, result);
    dunnage_tensor_release(real);
    return status;
}

static dunnage_status multiply_floats(dunnage_queue *queue, const dunnage_tensor *a,
                                      const dunnage_tensor *b, dunnage_dtype precision,
                                      dunnage_tensor **result)
{
    const bool left = is_encoded(a) && !is_encoded(b);
    const dunnage_tensor *x = left ? b : a;
    DN_TRY(dn_compute_check_float(queue, left ? "b" : "a", x));
    const dunnage_dtype dtype = dn_compute_result_dtype(x->view.dtype, result);
    DN_TRY(dn_compute_check_weights(queue, left ? "a" : "b", left ? a : b, x, dtype));

    dunnage_tensor *first = NULL, *second = NULL;
    dunnage_status status = dn_compute_round(queue, a, precision, &first);
    if (!status)
        status = dn_compute_round(queue, b, precision, &second);
    if (!status)
        status = multiply_checked(queue, first, second, precision == DUNNAGE_INT8, dtype, result);
    dunnage_tensor_release(first);
    dunnage_tensor_release(second);
    return status;
}

/* A matrix's own axis, its rows or its columns, is `place` in the result. The batch axes end where
 * the result's do. */
static dn_factor factor_of(const char *name, const dunnage_tensor *tensor, int batch_rank, int own,
                           int place)
{
    dn_factor factor = {.name = name, .tensor = tensor};
    const int rank = tensor->view.rank, first = batch_rank - (rank - 2);
    for (int axis = 0; axis < DN_MAX_RANK; axis++)
        factor.from[axis] = axis >= first && axis < batch_rank ? axis - first : DN_NEW_AXIS;
    if (rank > 1)
        factor.from[place] = rank + own;
    return factor;
}

static dunnage_status multiply_integers(dunnage_queue *queue, const dunnage_tensor *a,
                                        const dunnage_tensor *b, dunnage_tensor **result)
{
    DN_TRY(dn_op_check_source(queue, "a", a));
    DN_TRY(dn_op_check_source(queue, "b", b));
    dn_view left, right, wanted;
    DN_TRY(find_shapes(a, b, DUNNAGE_INT32, &left, &right, &wanted));
    const int batch_rank = left.rank - 2;
    const dn_factor factors[] = {factor_of("a", a, batch_rank, -2, batch_rank),
                                 factor_of("b", b, batch_rank, -1, wanted.rank - 1)};
    dn_task task;
    dn_compute_begin(&task, DN_JOB_MATMUL, a, &left);
    dn_task_add(&task, b->storage, &right);
    dunnage_tensor *destination;
    DN_TRY(dn_integer_begin(queue, &task, &wanted, factors, result, &destination));
    for (int i = 0; i < task.job.operand_count; i = i ? i + 1 : dn_job_first_argument(&task.job))
        restore_axes(&task.job.operands[i], a, b);
    return dn_op_end(dn_compute_run(queue, &task), destination, result);
}

static dunnage_status matmul(dunnage_queue *queue, const dunnage_tensor *a, const dunnage_tensor *b,
                             const dunnage_matmul_options *given, dunnage_tensor **result)
{
    dunnage_matmul_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_TRY(dn_compute_check_precision(options.precision));
    if (dn_integer_is_operand(a) && dn_integer_is_operand(b))
        return multiply_integers(queue, a, b, result);
    return multiply_floats(queue, a, b, options.precision, result);
}

dunnage_status dunnage_op_matmul_with(dunnage_queue *queue, const dunnage_tensor *a,
                                      const dunnage_tensor *b,
                                      const dunnage_matmul_options *options,
                                      dunnage_tensor **result)
{
    return dn_within("matmul", matmul(queue, a, b, options, result));
}

dunnage_status dunnage_op_matmul(dunnage_queue *queue, const dunnage_tensor *a,
                                 const dunnage_tensor *b, dunnage_tensor **result)
{
    return dunnage_op_matmul_with(queue, a, b, NULL, result);
}
