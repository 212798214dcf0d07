#include "graph/crossing.h"

#include "layout/normalise.h"
#include "runtime/memory/tensor.h"

#include <dunnage/memory.h>

static bool halve(dn_view *view)
{
    const int last = view->rank - 1;
    bool even = view->strides[last] == 1 && (view->shape[last] | view->offset) % 2 == 0;
    for (int axis = 0; axis < last; axis++) {
        even &= view->strides[axis] % 2 == 0;
        view->strides[axis] /= 2;
    }
    view->shape[last] /= 2;
    view->offset /= 2;
    view->dtype = DUNNAGE_UINT8;
    return even;
}

bool dn_view_as_bytes(dn_view *view)
{
    const int size = dunnage_dtype_bits(view->dtype) / 8;
    if (size == 0)
        return halve(view);
    if (view->rank == DN_MAX_RANK)
        return false;
    for (int axis = 0; axis < view->rank; axis++)
        view->strides[axis] *= size;
    view->shape[view->rank] = size;
    view->strides[view->rank++] = 1;
    view->offset *= size;
    view->dtype = DUNNAGE_UINT8;
    return true;
}

/* Bytes have no alignment to keep. */
static bool copy_bytes(dn_job *copy)
{
    dn_move_normalise(copy);
    dn_view to = copy->operands[DN_DESTINATION], from = copy->operands[1];
    if (!dn_view_as_bytes(&to) || !dn_view_as_bytes(&from))
        return false;
    dn_job_copy(copy, &to, &from);
    dn_move_normalise(copy);
    return true;
}

static bool view_as_runs(dn_view *view)
{
    if (view->rank == 1)
        *view = (dn_view){view->dtype, 2, view->offset, {1, view->shape[0]}, {0, view->strides[0]}};
    return view->rank == 2 && view->strides[1] == 1 && view->shape[1] >= DN_SHORTEST_RUN;
}

dn_crossing_route dn_crossing_plan(const dn_ir *ir, const dn_node *node, dn_job *copy)
{
    const dn_stored_term *term = node->terms;
    dn_expand_job(term->job, copy);
    if (ir->values.items[term->values[1]].home == DN_HOME_CALLER) {
        if (term->written_bytes)
            copy_bytes(copy);
        return dn_reads_in_place(ir->device) ? DN_CROSS_BY_KERNEL : DN_CROSS_BY_HOST;
    }
    if (ir->device->backend->info.kind == DUNNAGE_DEVICE_DISCRETE_GPU &&
        term->written_bytes >= DN_SHORTEST_RUN && copy_bytes(copy) &&
        view_as_runs(&copy->operands[DN_DESTINATION]) && view_as_runs(&copy->operands[1]))
        return DN_CROSS_BY_TRANSFER;
    dn_expand_job(term->job, copy);
    return DN_CROSS_BY_KERNEL;
}

dunnage_status dn_storage_over_given(dunnage_device *device, const dn_value *given,
                                     dn_storage **storage)
{
    const uintptr_t below = (uintptr_t)given->data % 16;
    dunnage_tensor *bytes;
    DN_TRY(dunnage_tensor_wrap_host(
        device, DUNNAGE_UINT8, 1, &(int64_t){(int64_t)(below + given->size)}, NULL,
        (uint8_t *)given->data - below, DUNNAGE_OPTIONS(dunnage_wrap_options, .read_only = true),
        &bytes));
    *storage = dn_storage_retain(bytes->storage);
    dunnage_tensor_release(bytes);
    return DUNNAGE_OK;
}
