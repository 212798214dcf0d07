/* A command that writes all of a range clears the error there. This one says that it does, and has
 * no code. */
#include "runtime/memory/tensor.h"
#include "runtime/queue/enqueue.h"

/* Mirrors are not told, since no byte changes. */
static dunnage_status claim_span(dn_body *body, const dunnage_tensor *tensor)
{
    if (!tensor || dn_view_count(&tensor->view) == 0)
        return DUNNAGE_OK;
    const dn_range range =
        dn_range_shift(dn_view_range(&tensor->view), dn_storage_address(tensor->storage));
    return DN_ARRAY_PUSH(&body->accesses, (dn_access){range, true, range.end - range.begin});
}

static dunnage_status clear_error(dunnage_queue *queue, const dunnage_tensor *tensor)
{
    DN_TRY(dn_queue_check_real(queue));
    DN_REQUIRE(tensor, "tensor is NULL");
    DN_TRY(dn_queue_check_storage(queue, "tensor", tensor->storage));
    dn_command *command;
    DN_TRY(dn_scheduler_draft(queue->device->scheduler, 0, &command));
    dunnage_status status = claim_span(&command->body, tensor);
    for (int i = 0; !status && i < DN_PARAMETER_COUNT; i++)
        status = claim_span(&command->body, tensor->quantization.parameters[i]);
    return dn_queue_add(queue, status, "clear error", command);
}

dunnage_status dunnage_tensor_clear_error(dunnage_queue *queue, dunnage_tensor *tensor)
{
    return dn_within("tensor_clear_error", clear_error(queue, tensor));
}
