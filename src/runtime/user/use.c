#include "runtime/user/use.h"

dunnage_status dn_access_mode_check(dunnage_access_mode mode)
{
    DN_REQUIRE(mode >= DUNNAGE_ACCESS_READ && mode <= DUNNAGE_ACCESS_DISCARD,
               "mode is %d; expected a dunnage_access_mode", mode);
    return DUNNAGE_OK;
}

static dunnage_status check(const dunnage_queue *queue, const dunnage_tensor *tensor,
                            dunnage_access_mode mode)
{
    DN_REQUIRE(tensor, "it is NULL");
    DN_TRY(dn_access_mode_check(mode));
    DN_TRY(dn_queue_check_storage(queue, "it", tensor->storage));
    if (mode != DUNNAGE_ACCESS_READ)
        DN_TRY(dn_tensor_check_writable("it", tensor));
    if (tensor->view.offset * dunnage_dtype_bits(tensor->view.dtype) % 8)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "it starts in the middle of a byte");
    return DUNNAGE_OK;
}

dunnage_status dn_use_of(const dunnage_queue *queue, size_t index, const dunnage_tensor *tensor,
                         dunnage_access_mode mode, dn_use *use)
{
    const dunnage_status status = check(queue, tensor, mode);
    if (status)
        dn_message_prefix("tensor %zu", index);
    else
        *use = (dn_use){tensor->storage, tensor->view, mode, dn_dtype_bytes(tensor->view.dtype, 1)};
    return status;
}

dn_place dn_use_place(const dn_use *use)
{
    if (!dn_view_count(&use->view))
        return (dn_place){0};
    return (dn_place){use->storage->block,
                      use->storage->offset + dn_dtype_bytes(use->view.dtype, use->view.offset)};
}

static dunnage_status copy(dunnage_queue *queue, const dn_use *to, const dn_use *from)
{
    dn_task task = {.storages = {to->storage, from->storage}};
    dn_job_copy(&task.job, &to->view, &from->view);
    return dn_queue_run(queue, 1, &task);
}

dunnage_status dn_use_stand_in(dunnage_queue *queue, const dn_use *use, dn_storage *storage,
                               dn_use *stand_in)
{
    const dn_view *view = &use->view;
    *stand_in = (dn_use){.storage = storage, .mode = use->mode, .alignment = use->alignment};
    DN_TRY(dn_view_contiguous(view->dtype, view->rank, view->shape, &stand_in->view));
    return use->mode == DUNNAGE_ACCESS_DISCARD ? DUNNAGE_OK : copy(queue, stand_in, use);
}

dunnage_status dn_use_write_back(dunnage_queue *queue, const dn_use *use, const dn_use *stand_in)
{
    return use->mode == DUNNAGE_ACCESS_READ ? DUNNAGE_OK : copy(queue, use, stand_in);
}
