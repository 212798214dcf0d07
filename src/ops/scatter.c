#include "ops/parameters.h"
#include "ops/selection.h"

#include <dunnage/elementwise.h>
#include <dunnage/view.h>

/* Copies the source to the destination, and then scatters into that. */
static dunnage_status scatter_stored(dunnage_queue *queue, const dunnage_tensor *source,
                                     const dn_selection *selection, const dunnage_tensor *updates,
                                     dunnage_tensor *destination)
{
    /* Where that copy would overwrite the indices or the updates, the result is made aside. */
    dunnage_tensor *target = NULL;
    const bool in_place =
        source->storage == destination->storage && dn_view_equal(&source->view, &destination->view);
    if (in_place || (!dunnage_tensor_can_overlap(selection->indices, destination) &&
                     !dunnage_tensor_can_overlap(updates, destination)))
        target = dunnage_tensor_retain(destination);

    dunnage_status status = dunnage_op_copy(queue, source, &target);
    if (!status) {
        dn_task task;
        dn_task_move(&task, target, updates);
        dn_selection_lower(selection, true, &task);
        status = dn_op_run(queue, 1, &task);
    }
    if (!status && target != destination)
        status = dunnage_op_copy(queue, target, &destination);
    dunnage_tensor_release(target);
    return status;
}

/* Scatters real values, and rounds the outcome to the destination's parameters. */
static dunnage_status scatter_real(dunnage_queue *queue, const dunnage_tensor *source,
                                   const dn_selection *selection, const dunnage_tensor *updates,
                                   dunnage_tensor *destination)
{
    dunnage_tensor *real = NULL, *real_updates = NULL;
    dunnage_status status = dunnage_op_dequantize(queue, source, DUNNAGE_FLOAT32, &real);
    if (!status)
        status = dn_tensor_is_quantized(updates)
                     ? dunnage_op_dequantize(queue, updates, DUNNAGE_FLOAT32, &real_updates)
                     : dunnage_op_cast(queue, updates, DUNNAGE_FLOAT32, NULL, &real_updates);
    if (!status)
        status = scatter_stored(queue, real, selection, real_updates, real);
    if (!status)
        status = dunnage_op_quantize(queue, real, destination->view.dtype, NULL, &destination);
    dunnage_tensor_release(real);
    dunnage_tensor_release(real_updates);
    return status;
}

/* Stored values can replace others only if they mean the same wherever they land. */
static dunnage_status check_same_meaning(dunnage_queue *queue, const dunnage_tensor *source,
                                         const dn_selection *selection,
                                         const dunnage_tensor *updates)
{
    DN_TRY(dn_op_check_dtype("updates", updates, "source", source->view.dtype));
    bool same = !(dn_quantization_axes(&source->quantization) & dn_selection_axes(selection));
    if (same) {
        dn_quantization picked;
        const dunnage_status status =
            dn_selection_quantization(queue, selection, &source->quantization, &picked);
        same = dn_quantization_equal(&picked, &updates->quantization);
        dn_quantization_release(&picked);
        DN_TRY(status);
    }
    if (!same && dn_view_count(&updates->view) > 0)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "updates does not have the quantization of the elements "
                       "that it replaces; dequantize it to have it rounded");
    return DUNNAGE_OK;
}

static dunnage_status check_updates(dunnage_queue *queue, const dunnage_tensor *source,
                                    const dn_selection *selection, const dunnage_tensor *updates,
                                    bool *rounds)
{
    DN_TRY(dn_op_check_source(queue, "updates", updates));
    const dn_view *view = &updates->view, *picked = &selection->picked;
    DN_REQUIRE(dn_view_same_shape(view, picked),
               "updates has shape %s; expected %s, which the indices pick",
               dn_shape_text(view->rank, view->shape).text,
               dn_shape_text(picked->rank, picked->shape).text);
    const dunnage_scatter_reduction reduction = selection->options.reduction;
    DN_REQUIRE((unsigned)reduction <= DUNNAGE_SCATTER_MAX,
               "reduction is %d; expected a dunnage_scatter_reduction", (int)reduction);
    DN_REQUIRE(!reduction || source->view.dtype != DUNNAGE_BOOL,
               "source is bool; a reduction takes numbers");

    *rounds = dn_tensor_is_quantized(source) && (reduction || !dn_tensor_is_quantized(updates));
    if (!*rounds)
        return check_same_meaning(queue, source, selection, updates);
    if (dunnage_dtype_bits(source->view.dtype) > 16)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "source is quantized %s, whose other elements would not survive float32",
                       dunnage_dtype_name(source->view.dtype));
    return dn_quantization_check_source("updates", updates);
}

static dunnage_status scatter_selected(dunnage_queue *queue, const dunnage_tensor *source,
                                       const dn_selection *selection, const dunnage_tensor *updates,
                                       dunnage_tensor **result)
{
    bool rounds;
    DN_TRY(check_updates(queue, source, selection, updates, &rounds));
    dn_view wanted = source->view;
    dn_view_pack_like(&wanted, &source->view);
    dunnage_tensor *destination;
    DN_TRY(dn_op_begin_as(queue, &wanted, &source->quantization, source->channels, result,
                          &destination));
    if (dn_view_count(&wanted) == 0)
        return dn_op_end(DUNNAGE_OK, destination, result);
    const dunnage_status status =
        (rounds ? scatter_real : scatter_stored)(queue, source, selection, updates, destination);
    return dn_op_end(status, destination, result);
}

static dunnage_status scatter(dunnage_queue *queue, dn_selection_kind kind,
                              const dunnage_tensor *source, const dunnage_tensor *indices,
                              const dunnage_tensor *updates, int axis,
                              const dunnage_index_options *options, dunnage_tensor **result)
{
    dn_selection selection;
    dunnage_status status =
        dn_selection_create(queue, kind, source, indices, axis, options, &selection);
    if (!status)
        status = scatter_selected(queue, source, &selection, updates, result);
    dunnage_tensor_release(selection.indices);
    return status;
}

dunnage_status dunnage_op_scatter_elements(dunnage_queue *queue, const dunnage_tensor *source,
                                           const dunnage_tensor *indices,
                                           const dunnage_tensor *updates, int axis,
                                           const dunnage_index_options *options,
                                           dunnage_tensor **result)
{
    return dn_within("scatter_elements", scatter(queue, DN_SELECT_ELEMENTS, source, indices,
                                                 updates, axis, options, result));
}

dunnage_status dunnage_op_scatter_nd(dunnage_queue *queue, const dunnage_tensor *source,
                                     const dunnage_tensor *indices, const dunnage_tensor *updates,
                                     const dunnage_index_options *options, dunnage_tensor **result)
{
    return dn_within("scatter_nd", scatter(queue, DN_SELECT_TUPLES, source, indices, updates, 0,
                                           options, result));
}
