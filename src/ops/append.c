/* Appending to a cache's pool: a scatter of whole tokens, which converts them on the way. */
#include "ops/compute.h"
#include "ops/parameters.h"
#include "ops/selection.h"

#include <dunnage/cache.h>
#include <dunnage/view.h>

enum { RANK = 4, HEADS = 2, SIZE = 3, LARGEST_LEVEL = 127, LARGEST_SIZE = 1 << 16 };

static dunnage_status check_pool(const dunnage_queue *queue, const dunnage_tensor *pool)
{
    DN_TRY(dn_op_check_source(queue, "pool", pool));
    const dn_view *view = &pool->view;
    DN_REQUIRE(view->rank == RANK, "pool has shape %s; expected [pages, page_tokens, heads, size]",
               dn_shape_text(view->rank, view->shape).text);
    DN_TRY(dn_tensor_check_writable("pool", pool));
    if (!dn_tensor_is_quantized(pool))
        return dn_compute_check_float(queue, "pool", pool);

    dn_view rows = *view;
    rows.shape[SIZE] = 1;
    const dunnage_tensor *scale = pool->quantization.parameters[DN_SCALE];
    if (view->dtype != DUNNAGE_INT8 || pool->quantization.parameters[DN_ZERO_POINT] ||
        !dn_view_same_shape(&scale->view, &rows))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "a quantized pool must be int8, with one scale for each "
                       "token and head, and no zero point");
    if (view->shape[SIZE] > LARGEST_SIZE)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "an int8 pool's entries have at most %d elements",
                       LARGEST_SIZE);
    return dn_tensor_check_writable("the pool's scale", scale);
}

static dunnage_status check(const dunnage_queue *queue, const dunnage_tensor *pool,
                            const dunnage_tensor *slots, const dunnage_tensor *entries)
{
    DN_TRY(check_pool(queue, pool));
    DN_TRY(dn_op_check_input(queue, "slots", slots));
    DN_REQUIRE(slots->view.dtype == DUNNAGE_INT32 && slots->view.rank == 2,
               "slots is %s %s; expected int32 [batch, tokens]",
               dunnage_dtype_name(slots->view.dtype),
               dn_shape_text(slots->view.rank, slots->view.shape).text);
    DN_TRY(dn_compute_check_float(queue, "entries", entries));
    const dn_view expected = {.rank = RANK,
                              .shape = {slots->view.shape[0], pool->view.shape[HEADS],
                                        slots->view.shape[1], pool->view.shape[SIZE]}};
    DN_REQUIRE(dn_view_same_shape(&entries->view, &expected),
               "entries has shape %s; expected %s, by the slots and the pool",
               dn_shape_text(entries->view.rank, entries->view.shape).text,
               dn_shape_text(RANK, expected.shape).text);
    return DUNNAGE_OK;
}

/* Writes `rows`, [batch, tokens, heads, size], to the pool's stored elements: cast to their type,
 * or quantized by `scales`. */
static dunnage_status scatter_rows(dunnage_queue *queue, const dunnage_tensor *pool,
                                   const dunnage_tensor *slots, const dunnage_tensor *rows,
                                   const dunnage_tensor *scales)
{
    dunnage_tensor *tokens;
    const dunnage_tensor stored = {.storage = pool->storage, .view = pool->view};
    DN_TRY(dn_within("pool", dunnage_tensor_flatten(&stored, 0, 1, &tokens)));
    dn_selection selection;
    dunnage_status status = dn_selection_create(
        queue, DN_SELECT_SLICES, tokens, slots, 0,
        DUNNAGE_OPTIONS(dunnage_index_options, .mode = DUNNAGE_INDEX_DROP), &selection);
    if (!status) {
        dn_task task;
        dn_task_move(&task, tokens, rows);
        dn_selection_lower(&selection, true, &task);
        dn_step step = {.op = scales ? DN_STEP_QUANTIZE : DN_STEP_CAST, .dtype = stored.view.dtype};
        if (scales)
            step.a = dn_task_argument(&task, scales);
        if (step.dtype != rows->view.dtype)
            dn_task_step(&task, step);
        status = dn_op_run(queue, 1, &task);
    }
    dunnage_tensor_release(selection.indices);
    dunnage_tensor_release(tokens);
    return status;
}

static dunnage_status find_scales(dunnage_queue *queue, const dunnage_tensor *rows,
                                  dunnage_dtype dtype, dunnage_tensor **scales)
{
    dn_task task;
    dn_compute_begin(&task, DN_JOB_REDUCE, rows, &rows->view);
    task.job.reduce =
        (dn_reduce){.axes = 1U << SIZE, .reduction = DUNNAGE_REDUCE_MAX, .magnitudes = true};
    dn_task_step(&task, (dn_step){.op = DN_STEP_DIVIDE,
                                  .a = dn_constant(dunnage_real(LARGEST_LEVEL), DUNNAGE_FLOAT32)});
    const int64_t *shape = rows->view.shape;
    dn_view view;
    DN_TRY(dn_view_contiguous(dtype, DUNNAGE_LIST(shape[0], shape[1], shape[2], 1), &view));
    return dn_compute_finish(queue, &task, &view, scales);
}

static dunnage_status quantize_rows(dunnage_queue *queue, const dunnage_tensor *pool,
                                    const dunnage_tensor *slots, const dunnage_tensor *rows)
{
    const dunnage_tensor *kept = pool->quantization.parameters[DN_SCALE];
    dunnage_tensor *scales = NULL;
    dunnage_status status = find_scales(queue, rows, kept->view.dtype, &scales);
    if (!status)
        status = scatter_rows(queue, kept, slots, scales, NULL);
    if (!status)
        status = scatter_rows(queue, pool, slots, rows, scales);
    dunnage_tensor_release(scales);
    return status;
}

static dunnage_status append(dunnage_queue *queue, const dunnage_tensor *pool,
                             const dunnage_tensor *slots, const dunnage_tensor *entries)
{
    DN_TRY(check(queue, pool, slots, entries));
    if (dn_view_count(&pool->view) == 0 || dn_view_count(&entries->view) == 0)
        return DUNNAGE_OK;
    dunnage_tensor *rows;
    DN_TRY(dunnage_tensor_permute(entries, DUNNAGE_LIST(0, 2, 1, 3), &rows));
    const dunnage_status status = dn_tensor_is_quantized(pool)
                                      ? quantize_rows(queue, pool, slots, rows)
                                      : scatter_rows(queue, pool, slots, rows, NULL);
    dunnage_tensor_release(rows);
    return status;
}

dunnage_status dunnage_op_append(dunnage_queue *queue, dunnage_tensor *pool,
                                 const dunnage_tensor *slots, const dunnage_tensor *entries)
{
    return dn_within("append", append(queue, pool, slots, entries));
}
