/* The public calls by which the host reaches host and shared memory. */
#include "runtime/memory/tensor.h"
#include "runtime/sharing/sharing.h"
#include "runtime/transfer/transfer.h"

static dunnage_status check_shared(const dunnage_tensor *tensor)
{
    DN_REQUIRE(tensor, "tensor is NULL");
    DN_REQUIRE(tensor->storage->sharing,
               "the tensor is in device memory; expected host or shared memory");
    return DUNNAGE_OK;
}

static dunnage_status map(dunnage_queue *queue, dunnage_tensor *tensor, dunnage_access_mode mode,
                          void **data)
{
    DN_TRY(dn_transfer_check(queue, tensor));
    DN_TRY(check_shared(tensor));
    DN_REQUIRE(mode >= DUNNAGE_ACCESS_READ && mode <= DUNNAGE_ACCESS_DISCARD,
               "mode is %d; expected a dunnage_access_mode", (int)mode);
    DN_REQUIRE(data, "data is NULL; expected somewhere to put the pointer");
    const dn_view *view = &tensor->view;
    uint8_t *start;
    DN_TRY(dn_sharing_map(tensor->storage, queue, view, mode, &start));
    *data = start ? start + view->offset * dunnage_dtype_bits(view->dtype) / 8 : NULL;
    return DUNNAGE_OK;
}

dunnage_status dunnage_tensor_map(dunnage_queue *queue, dunnage_tensor *tensor,
                                  dunnage_access_mode mode, void **data)
{
    return dn_within("map", map(queue, tensor, mode, data));
}

dunnage_status dunnage_tensor_unmap(dunnage_tensor *tensor)
{
    const dunnage_status status = check_shared(tensor);
    return dn_within("unmap", status ? status : dn_sharing_unmap(tensor->storage));
}

static dunnage_status prefetch(dunnage_queue *queue, const dunnage_tensor *tensor,
                               dunnage_memory_kind to)
{
    DN_TRY(dn_transfer_check(queue, tensor));
    DN_REQUIRE(to == DUNNAGE_MEMORY_DEVICE || to == DUNNAGE_MEMORY_HOST,
               "to is %d; expected DUNNAGE_MEMORY_DEVICE or DUNNAGE_MEMORY_HOST", (int)to);
    if (!tensor->storage->sharing)
        return DUNNAGE_OK;
    return dn_sharing_prefetch(tensor->storage, queue, dn_view_range(&tensor->view),
                               to == DUNNAGE_MEMORY_HOST);
}

dunnage_status dunnage_tensor_prefetch(dunnage_queue *queue, const dunnage_tensor *tensor,
                                       dunnage_memory_kind to)
{
    return dn_within("prefetch", prefetch(queue, tensor, to));
}
