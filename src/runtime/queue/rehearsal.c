/* A rehearsal's queue gives ops tensors without memory, and hands their jobs to the same code that
 * chooses each backend's kernels, which here only names them. */
#include "backend/registry.h"
#include "base/array.h"
#include "base/integer.h"
#include "runtime/device/device.h"
#include "runtime/memory/tensor.h"
#include "runtime/queue/queue.h"

#include <stdlib.h>

/* No device allocates more, and cutting such a move into launches would take long. */
#define LARGEST_STORAGE (1024 * (uint64_t)DN_GIB)

struct dn_rehearsal {
    dn_tracer tracer;
    dunnage_queue *queue;
    dn_rehearsal_report report;
};

static dunnage_status note_storage(dn_tracer *tracer, const dn_view *view, dn_storage **storage)
{
    dn_rehearsal *rehearsal = (dn_rehearsal *)tracer;
    const uint64_t size = dn_dtype_bytes(view->dtype, dn_view_count(view));
    DN_TRY(dn_storage_create_traced(dunnage_queue_device(rehearsal->queue), size, storage));
    (*storage)->traced.owner = tracer->id;
    rehearsal->report.allocations++;
    rehearsal->report.allocated_bytes = size;
    return DUNNAGE_OK;
}

/* Gives the storages addresses that are apart, and as well aligned as real ones. */
static dn_work place(const dn_task *task, bool *too_large)
{
    DN_ASSERT_OK(dn_job_validate(&task->job));
    dn_work work = {.job = &task->job};
    for (int i = 0; i < task->job.operand_count; i++) {
        work.addresses[i] = (task->storages[i]->serial % 1024 + 1) * LARGEST_STORAGE;
        *too_large |= task->storages[i]->size > LARGEST_STORAGE;
    }
    return work;
}

/* The device's own backend answers for that device, and each other for a typical one. */
static dunnage_status name_kernels(dn_rehearsal *rehearsal, size_t count, const dn_work *works)
{
    const dn_backend *own = dunnage_queue_device(rehearsal->queue)->backend;
    const dn_backend_type *type;
    for (size_t i = 0; (type = dn_backend_type_at(i)); i++)
        DN_TRY(type->name_moves(type == own->type ? own->limits : NULL, count, works,
                                &rehearsal->report.tallies[i]));
    return DUNNAGE_OK;
}

static dunnage_status note_tasks(dn_tracer *tracer, size_t count, const dn_task *tasks)
{
    dn_rehearsal *rehearsal = (dn_rehearsal *)tracer;
    dn_rehearsal_report *report = &rehearsal->report;
    DN_ARRAY(dn_work) works = {0};
    DN_TRY(DN_ARRAY_RESERVE(&works, count));
    dunnage_status status = DUNNAGE_OK;
    for (const dn_task *task = tasks; task < tasks + count; task++) {
        if (task->job.kind != DN_JOB_MOVE)
            status = DN_FAIL(DUNNAGE_UNSUPPORTED, "a rehearsal takes only moves");
        else if (dn_view_count(&task->job.operands[DN_DESTINATION]) > 0)
            works.items[works.count++] = place(task, &report->too_large);
    }
    if (!status && !report->too_large)
        status = name_kernels(rehearsal, works.count, works.items);
    free(works.items);
    return status;
}

dunnage_status dn_rehearsal_create(dunnage_device *device, dn_rehearsal **rehearsal)
{
    dn_rehearsal *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_rehearsal){
        .tracer = {.id = dn_tracer_new_id(), .create_storage = note_storage, .run = note_tasks}};
    const dunnage_status status = dn_queue_create_tracing(device, &made->tracer, &made->queue);
    if (status)
        free(made);
    else
        *rehearsal = made;
    return status;
}

void dn_rehearsal_release(dn_rehearsal *rehearsal)
{
    if (!rehearsal)
        return;
    dn_queue_end_tracing(rehearsal->queue);
    dunnage_queue_release(rehearsal->queue);
    free(rehearsal);
}

dunnage_queue *dn_rehearsal_queue(const dn_rehearsal *rehearsal)
{
    return rehearsal->queue;
}

dn_rehearsal_report dn_rehearsal_take_report(dn_rehearsal *rehearsal)
{
    dn_rehearsal_report report = rehearsal->report;
    for (const dn_backend_type *type; (type = dn_backend_type_at(report.backend_count));)
        report.tallies[report.backend_count++].backend = type->name;
    rehearsal->report = (dn_rehearsal_report){0};
    return report;
}

dunnage_status dn_tensor_create_for(dunnage_queue *queue, dunnage_dtype dtype, int rank,
                                    const int64_t *shape, dunnage_tensor **tensor)
{
    dn_view view;
    DN_TRY(dn_view_contiguous(dtype, rank, shape, &view));
    return dn_tensor_create_on(queue, &view, tensor);
}
