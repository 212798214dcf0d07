#include "runtime/memory/fill.h"

#include "runtime/queue/queue.h"

dunnage_status dn_storage_fill(dn_storage *storage, dn_range range, uint8_t byte)
{
    if (range.begin == range.end)
        return DUNNAGE_OK;
    const dn_view bytes = {
        DUNNAGE_UINT8, 1, (int64_t)range.begin, {(int64_t)(range.end - range.begin)}, {1}};
    const dn_step set = {DN_STEP_SET, DUNNAGE_UINT8, .a = {.dtype = DUNNAGE_UINT8, .bits = byte}};
    const dn_task task = {
        .job = {DN_JOB_MOVE, .operand_count = 1, .step_count = 1, .operands = {bytes},
                .steps = {set}},
        .storages = {storage},
    };

    /* A queue that the device kept would keep the device. */
    dunnage_queue *queue;
    DN_TRY(dunnage_queue_create(storage->device, NULL, &queue));
    const dunnage_status status = dn_queue_run(queue, 1, &task);
    dunnage_queue_release(queue);
    return status;
}
