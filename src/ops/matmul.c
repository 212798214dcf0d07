/* The matrix product. */
#include "ops/compute.h"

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

static dunnage_status matmul(dunnage_queue *queue, const dunnage_tensor *a, const dunnage_tensor *b,
                             dunnage_tensor **result)
{
    DN_TRY(dn_compute_check_float(queue, "a", a));
    const dunnage_dtype dtype = dn_compute_result_dtype(a->view.dtype, result);
    const bool may_differ = result && *result && dtype == DUNNAGE_FLOAT32;
    DN_TRY(may_differ ? dn_compute_check_float(queue, "b", b)
                      : dn_compute_check_like(queue, "b", b, a));
    dn_view left = a->view, right = b->view;
    DN_REQUIRE(align_operands(&left, &right),
               "shapes %s and %s do not fit; expected [..., M, K] and [..., K, N]",
               dn_shape_text(a->view.rank, a->view.shape).text,
               dn_shape_text(b->view.rank, b->view.shape).text);
    DN_TRY(dn_shape_check(left.rank, left.shape));
    DN_TRY(dn_shape_check(right.rank, right.shape));

    /* The result lacks the axes that vectors were given. */
    const bool has_rows = a->view.rank > 1, has_columns = b->view.rank > 1;
    const int batch_rank = left.rank - 2;
    dn_view wanted = left;
    wanted.shape[batch_rank + has_rows] = right.shape[batch_rank + 1];
    DN_TRY(dn_view_contiguous(dtype, batch_rank + has_rows + has_columns, wanted.shape, &wanted));
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin(queue, &wanted, result, &destination));

    dn_task task;
    dn_compute_begin(&task, DN_JOB_MATMUL, a, &left);
    dn_task_add(&task, b->storage, &right);
    dn_view *product = &task.job.operands[DN_DESTINATION];
    task.storages[DN_DESTINATION] = destination->storage;
    *product = destination->view;
    if (!has_rows)
        insert_unit_axis(product, batch_rank);
    if (!has_columns)
        insert_unit_axis(product, batch_rank + 1);
    return dn_op_end(dn_compute_run(queue, &task), destination, result);
}

dunnage_status dunnage_op_matmul(dunnage_queue *queue, const dunnage_tensor *a,
                                 const dunnage_tensor *b, dunnage_tensor **result)
{
    return dn_within("matmul", matmul(queue, a, b, result));
}
