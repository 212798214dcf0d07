/* The immediate queue runs each job on the caller's thread, before the op returns. So it needs no
 * scheduler, and its tensors no pool: their bytes follow their storage in one allocation. It has no
 * state, and all threads share it. */
#include "backend/registry.h"
#include "runtime/memory/tensor.h"
#include "runtime/queue/enqueue.h"

#include <dunnage/tools.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* dn_tracer_new_id never gets this far. */
#define OWNER UINT64_MAX

#define MAX_BYTES ((uint64_t)DN_GIB)

enum { ALIGNMENT = 16 }; /* Of a dn_work's addresses. */

/* It only gives the queue and its tensors something to belong to. */
static dunnage_device no_device = {.references = 1};

static uint8_t *bytes_of(const dn_storage *storage)
{
    uint8_t *after = (uint8_t *)(storage + 1);
    return after + (0 - (uintptr_t)after) % ALIGNMENT;
}

static dunnage_status create_storage(dn_tracer *tracer, const dn_view *view, dn_storage **storage)
{
    (void)tracer;
    const uint64_t size = dn_dtype_bytes(view->dtype, dn_view_count(view));
    if (size > MAX_BYTES)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "it needs %" PRIu64 " bytes on the host; the limit is %" PRIu64, size,
                       MAX_BYTES);
    dn_storage *made = malloc(sizeof *made + ALIGNMENT + size);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dn_storage){.references = 1,
                         .device = dunnage_device_retain(&no_device),
                         .size = size,
                         .traced.owner = OWNER};
    *storage = made;
    return DUNNAGE_OK;
}

static dunnage_status create_constant(dn_tracer *tracer, const dn_view *view, const void *data,
                                      dn_storage **storage)
{
    DN_TRY(create_storage(tracer, view, storage));
    memcpy(bytes_of(*storage), data, (*storage)->size);
    return DUNNAGE_OK;
}

static dunnage_status run_task(const dn_task *task)
{
    const dn_job *job = &task->job;
    DN_ASSERT_OK(dn_job_validate(job));
    dn_fault fault = {0};
    dn_work work = {.job = job, .fault = (uintptr_t)&fault};
    for (int i = 0; i < job->operand_count; i++)
        work.addresses[i] = (uintptr_t)bytes_of(task->storages[i]);
    dn_backend_run_on_host(&work);
    if (!fault.raised)
        return DUNNAGE_OK;
    const dn_index_check check = dn_index_check_of(job);
    return DN_FAIL(DUNNAGE_OUT_OF_RANGE, "%s", dn_fault_text(&check, &fault).text);
}

static dunnage_status run_tasks(dn_tracer *tracer, size_t count, const dn_task *tasks)
{
    (void)tracer;
    for (size_t i = 0; i < count; i++) {
        if (dn_view_count(&tasks[i].job.operands[DN_DESTINATION]) > 0)
            DN_TRY(run_task(&tasks[i]));
    }
    return DUNNAGE_OK;
}

dunnage_queue *dn_immediate_queue(void)
{
    static dn_tracer tracer = {.id = OWNER,
                               .create_storage = create_storage,
                               .create_constant = create_constant,
                               .run = run_tasks};
    static dunnage_queue queue = {.references = 1, .device = &no_device, .tracer = &tracer};
    return &queue;
}

dunnage_status dn_immediate_tensor_create(const dn_ndarray *array, dunnage_tensor **tensor)
{
    DN_TRY(dn_tensor_create_for(dn_immediate_queue(), array->dtype, array->rank, array->shape,
                                tensor));
    if (array->size)
        memcpy(bytes_of((*tensor)->storage), array->data, array->size);
    return DUNNAGE_OK;
}

dunnage_status dn_immediate_tensor_read(const dunnage_tensor *tensor, void *data)
{
    const dn_view *view = &tensor->view;
    const int bits = dunnage_dtype_bits(view->dtype);
    const size_t size = dn_dtype_bytes(view->dtype, dn_view_count(view));
    if (size == 0)
        return DUNNAGE_OK;
    if (bits >= 8 && dn_view_is_contiguous(view)) {
        memcpy(data, bytes_of(tensor->storage) + view->offset * (bits / 8), size);
        return DUNNAGE_OK;
    }

    dn_view packed = *view;
    dn_view_pack_rows(&packed);
    dn_task copy = {.storages[DN_INPUT] = tensor->storage};
    dn_job_copy(&copy.job, &packed, view);
    DN_TRY(create_storage(NULL, &packed, &copy.storages[DN_DESTINATION]));
    uint8_t *bytes = bytes_of(copy.storages[DN_DESTINATION]);
    bytes[size - 1] = 0; /* Half of it may be no element. */
    const dunnage_status status = run_task(&copy);
    memcpy(data, bytes, size);
    dn_storage_release(copy.storages[DN_DESTINATION]);
    return status;
}
