#include "base/sized.h"
#include "ops/packed.h"
#include "ops/selection.h"

static dunnage_status gather_selected(dunnage_queue *queue, const dunnage_tensor *source,
                                      const dn_selection *selection, dunnage_tensor **result)
{
    DN_REQUIRE(selection->options.reduction == DUNNAGE_SCATTER_REPLACE,
               "reduction is %d; a gather has none", (int)selection->options.reduction);
    if (selection->options.mode == DUNNAGE_INDEX_DROP &&
        source->quantization.parameters[DN_ZERO_POINT])
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "source has a zero point, so a dropped index would not "
                                            "read as zero; dequantize it, or clamp the indices");
    dn_view wanted;
    DN_TRY(dn_view_contiguous(source->view.dtype, selection->picked.rank, selection->picked.shape,
                              &wanted));

    dn_quantization quantization;
    dunnage_tensor *destination;
    dunnage_status status =
        dn_selection_quantization(queue, selection, &source->quantization, &quantization);
    if (!status)
        status =
            dn_op_begin_as(queue, &wanted, &quantization, DN_NOT_BLOCKED, result, &destination);
    dn_quantization_release(&quantization);
    DN_TRY(status);

    dn_task task;
    dn_task_move(&task, destination, source);
    dn_selection_lower(selection, false, &task);
    return dn_op_end(dn_op_run(queue, 1, &task), destination, result);
}

static dunnage_status gather(dunnage_queue *queue, dn_selection_kind kind,
                             const dunnage_tensor *source, const dunnage_tensor *indices, int axis,
                             const dunnage_index_options *options, dunnage_tensor **result)
{
    dn_selection selection;
    dunnage_status status =
        dn_selection_create(queue, kind, source, indices, axis, options, &selection);
    if (!status)
        status = gather_selected(queue, source, &selection, result);
    dunnage_tensor_release(selection.indices);
    return status;
}

typedef struct row_choice {
    dn_selection_kind kind;
    const dunnage_tensor *indices;
    const dunnage_index_options *options;
} row_choice;

static dunnage_status gather_rows(dunnage_queue *queue, size_t count,
                                  dunnage_tensor *const *sources, int axis, const void *context,
                                  dunnage_tensor **result)
{
    (void)count;
    const row_choice *rows = context;
    return gather(queue, rows->kind, sources[0], rows->indices, axis, rows->options, result);
}

static dunnage_status gather_slices(dunnage_queue *queue, const dunnage_tensor *source, int axis,
                                    row_choice rows, dunnage_tensor **result)
{
    if (source && dn_tensor_is_packed(source)) {
        DN_TRY(dn_axis_resolve(axis, source->view.rank, &axis));
        if (axis == source->packing.axis)
            return dn_packed_refuse_cut(source);
    }
    return dn_op_on_rows(queue, 1, (dunnage_tensor *const *)&source, axis, gather_rows, &rows,
                         result);
}

dunnage_status dunnage_op_gather(dunnage_queue *queue, const dunnage_tensor *source,
                                 const dunnage_tensor *indices, int axis,
                                 const dunnage_index_options *options, dunnage_tensor **result)
{
    const row_choice rows = {DN_SELECT_SLICES, indices, options};
    return dn_within("gather", gather_slices(queue, source, axis, rows, result));
}

dunnage_status dunnage_op_gather_elements(dunnage_queue *queue, const dunnage_tensor *source,
                                          const dunnage_tensor *indices, int axis,
                                          const dunnage_index_options *options,
                                          dunnage_tensor **result)
{
    return dn_within("gather_elements",
                     gather(queue, DN_SELECT_ELEMENTS, source, indices, axis, options, result));
}

static dunnage_status gather_tuples(dunnage_queue *queue, const dunnage_tensor *source,
                                    row_choice rows, dunnage_tensor **result)
{
    if (source && dn_tensor_is_packed(source) && rows.indices && rows.indices->view.rank > 0) {
        dunnage_index_options options;
        DN_TRY(DN_SIZED_READ(rows.options, &options));
        const dn_view *tuples = &rows.indices->view;
        if (options.batch_axes + tuples->shape[tuples->rank - 1] > source->packing.axis)
            return dn_packed_refuse_cut(source);
    }
    return dn_op_on_rows(queue, 1, (dunnage_tensor *const *)&source, DN_NO_AXIS, gather_rows, &rows,
                         result);
}

dunnage_status dunnage_op_gather_nd(dunnage_queue *queue, const dunnage_tensor *source,
                                    const dunnage_tensor *indices,
                                    const dunnage_index_options *options, dunnage_tensor **result)
{
    const row_choice rows = {DN_SELECT_TUPLES, indices, options};
    return dn_within("gather_nd", gather_tuples(queue, source, rows, result));
}
