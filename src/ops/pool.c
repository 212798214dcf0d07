/* Pooling. */
#include "ops/compute.h"

#include "base/sized.h"

static dunnage_status check_input(const dunnage_queue *queue, dunnage_reduction reduction,
                                  const dunnage_tensor *x)
{
    DN_REQUIRE(reduction >= DUNNAGE_REDUCE_SUM && reduction <= DUNNAGE_REDUCE_MAX,
               "reduction is %d; expected the sum, the mean or the maximum", (int)reduction);
    DN_TRY(dn_op_check_input(queue, "x", x));
    const bool bytes = x->view.dtype == DUNNAGE_INT8 || x->view.dtype == DUNNAGE_UINT8;
    if (!bytes || reduction != DUNNAGE_REDUCE_MAX)
        DN_TRY(dn_compute_check_float(queue, "x", x));
    return dn_window_check_rank(&x->view);
}

/* Such a pool is a reduction, whose kernels share a large window among threads. */
static bool covers_input(const dn_window *window, const dn_view *x)
{
    bool covers = true;
    for (int i = 0; i < x->rank - 2; i++)
        covers &= window->extents[i] == x->shape[2 + i] && window->dilations[i] == 1 &&
                  window->pad_before[i] == 0 && window->pad_after[i] == 0;
    return covers;
}

/* In row-major order, except that `column_major` reverses that of the spatial axes. */
static void number_elements(const dn_view *x, bool column_major, int64_t *strides)
{
    int64_t count = 1;
    for (int k = x->rank - 1; k >= 0; k--) {
        const bool reversed = column_major && k >= DN_FIRST_SPATIAL_AXIS;
        const int axis = reversed ? x->rank - 1 + DN_FIRST_SPATIAL_AXIS - k : k;
        strides[axis] = count;
        count *= x->shape[axis];
    }
}

static dunnage_status pool(dunnage_queue *queue, dn_pooling pooling, const dunnage_tensor *x,
                           const int64_t *window, const dunnage_window_options *given,
                           dunnage_tensor **result)
{
    dunnage_window_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_TRY(check_input(queue, pooling.reduction, x));
    DN_REQUIRE(window, "window is NULL; expected an extent for each spatial axis");
    pooling.count_padding = options.count_padding;

    dn_view wanted = x->view;
    DN_TRY(dn_window_resolve(&x->view, window, &options, &pooling.window, wanted.shape));
    dn_view_pack_like(&wanted, &x->view);
    if (pooling.indices) {
        wanted.dtype = DUNNAGE_INT64;
        number_elements(&x->view, options.column_major, pooling.index_strides);
    }

    dn_task task;
    if (!pooling.indices && covers_input(&pooling.window, &x->view)) {
        dn_compute_begin(&task, DN_JOB_REDUCE, x, &x->view);
        task.job.reduce.axes = (1U << x->view.rank) - (1U << 2);
        task.job.reduce.reduction = pooling.reduction;
    } else {
        dn_compute_begin(&task, DN_JOB_POOL, x, &x->view);
        task.job.pool = pooling;
    }
    return dn_compute_finish(queue, &task, &wanted, result);
}

dunnage_status dunnage_op_pool(dunnage_queue *queue, dunnage_reduction reduction,
                               const dunnage_tensor *x, const int64_t *window,
                               const dunnage_window_options *options, dunnage_tensor **result)
{
    const dn_pooling pooling = {.reduction = reduction};
    return dn_within("pool", pool(queue, pooling, x, window, options, result));
}

dunnage_status dunnage_op_pool_argmax(dunnage_queue *queue, const dunnage_tensor *x,
                                      const int64_t *window, const dunnage_window_options *options,
                                      dunnage_tensor **result)
{
    const dn_pooling pooling = {.reduction = DUNNAGE_REDUCE_MAX, .indices = true};
    return dn_within("pool_argmax", pool(queue, pooling, x, window, options, result));
}
