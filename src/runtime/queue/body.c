#include "runtime/queue/body.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Commands are pooled, and one that held a concat of thousands should not stay that large. */
enum { LARGEST_KEPT_ARRAY = 16 << 10, FEW_WORKS = 8 };

#define DISCARD(array) (free((array).items), (array).items = NULL, (array).capacity = 0)
#define EMPTY(array)                                                                               \
    do {                                                                                           \
        (array).count = 0;                                                                         \
        if ((array).capacity > LARGEST_KEPT_ARRAY / sizeof *(array).items)                         \
            DISCARD(array);                                                                        \
    } while (0)

void dn_body_clear(dn_body *body)
{
    while (body->resources.count)
        dn_resource_release(body->resources.items[--body->resources.count]);
    EMPTY(body->code);
    EMPTY(body->accesses);
    EMPTY(body->checks);
    EMPTY(body->mirrored);
    body->cost = body->kernels = body->barriers = 0;
}

void dn_body_destroy(dn_body *body)
{
    dn_body_clear(body);
    DISCARD(body->code);
    DISCARD(body->accesses);
    DISCARD(body->checks);
    DISCARD(body->resources);
    DISCARD(body->mirrored);
}

dunnage_status dn_body_keep(dn_body *body, dn_resource *resource)
{
    return DN_ARRAY_PUSH(&body->resources, dn_resource_retain(resource));
}

static dunnage_status note_access(dn_body *body, const dn_storage *storage, dn_range range,
                                  dunnage_access_mode mode, uint64_t replaced)
{
    range = dn_range_shift(range, dn_storage_address(storage));
    if (mode == DUNNAGE_ACCESS_READ || mode == DUNNAGE_ACCESS_READ_WRITE)
        DN_TRY(DN_ARRAY_PUSH(&body->accesses, (dn_access){.range = range}));
    if (mode == DUNNAGE_ACCESS_READ)
        return DUNNAGE_OK;
    return DN_ARRAY_PUSH(&body->accesses, (dn_access){range, true, replaced});
}

dunnage_status dn_body_declare(dn_body *body, const dn_storage *storage, const dn_view *view,
                               dunnage_access_mode mode)
{
    const int64_t count = dn_view_count(view);
    if (!count)
        return DUNNAGE_OK;
    if (storage->exportable)
        DN_TRY(storage->device->backend->calls->prepare_acquire(storage->block, &body->code));
    if (storage->mirror)
        DN_TRY(DN_ARRAY_PUSH(&body->mirrored, (dn_mirrored){storage->mirror, *view, mode}));
    return note_access(body, storage, dn_span_bytes(dn_view_span(view), view->dtype), mode,
                       mode == DUNNAGE_ACCESS_DISCARD ? dn_dtype_bytes(view->dtype, count) : 0);
}

dunnage_status dn_body_declare_bytes(dn_body *body, const dn_storage *storage, dn_range range,
                                     dunnage_access_mode mode)
{
    const dn_view bytes = {.dtype = DUNNAGE_UINT8,
                           .rank = 1,
                           .offset = (int64_t)range.begin,
                           .shape = {(int64_t)(range.end - range.begin)},
                           .strides = {1}};
    return dn_body_declare(body, storage, &bytes, mode);
}

dunnage_status dn_body_tell_mirrors(const dn_body *body, dunnage_queue *queue)
{
    const dn_mirrored *items = body->mirrored.items;
    for (size_t i = 0; i < body->mirrored.count; i++) {
        if (items[i].mode != DUNNAGE_ACCESS_DISCARD)
            DN_TRY(items[i].mirror->fetch(items[i].mirror, queue, &items[i].view));
    }
    for (size_t i = 0; i < body->mirrored.count; i++) {
        if (items[i].mode != DUNNAGE_ACCESS_READ)
            DN_TRY(items[i].mirror->claim(items[i].mirror, queue, &items[i].view));
    }
    return DUNNAGE_OK;
}

dn_call *dn_call_retain(dn_call *call)
{
    dn_refcount_retain(&call->references);
    return call;
}

void dn_call_release(dn_call *call)
{
    if (call && dn_refcount_release(&call->references))
        call->destroy(call);
}

static bool is_empty(const dn_task *task)
{
    return dn_view_count(&task->job.operands[DN_DESTINATION]) == 0;
}

bool dn_action_is_empty(const dn_action *action)
{
    for (size_t i = 0; !action->call && i < action->count; i++) {
        if (!is_empty(&action->tasks[i]))
            return false;
    }
    return !action->call;
}

size_t dn_action_fault_count(const dn_action *action)
{
    size_t count = 0;
    for (size_t i = 0; !action->call && i < action->count; i++)
        count += dn_job_can_fault(&action->tasks[i].job) && !is_empty(&action->tasks[i]);
    return count;
}

static const char *job_name(const dn_job *job)
{
    if (dn_job_is_indexed(job))
        return job->move.indexing.scatter ? "scatter" : "gather";
    if (job->kind == DN_JOB_MOVE && job->move.source == DN_NO_OPERAND)
        return "fill";
    return dn_job_kinds[job->kind].name;
}

const char *dn_action_name(const dn_action *action)
{
    return action->call ? action->call->label : job_name(&action->tasks[0].job);
}

static dunnage_status declare_operand(dn_body *body, const dn_task *task, int operand)
{
    const dn_job *job = &task->job;
    const dn_storage *storage = task->storages[operand];
    const bool written = operand == DN_DESTINATION;
    const dn_indexing *indexing = &job->move.indexing;
    if (job->kind == DN_JOB_MOVE && indexing->operand != DN_NO_OPERAND &&
        (indexing->scatter || !written)) {
        /* Indices reach beyond the view, and a scatter keeps what they miss. */
        return dn_body_declare_bytes(body, storage, dn_job_range(job, operand),
                                     written ? DUNNAGE_ACCESS_READ_WRITE : DUNNAGE_ACCESS_READ);
    }
    return dn_body_declare(body, storage, &job->operands[operand],
                           written ? DUNNAGE_ACCESS_DISCARD : DUNNAGE_ACCESS_READ);
}

dn_index_check dn_index_check_of(const dn_job *job)
{
    const dn_indexing *indexing = &job->move.indexing;
    dn_index_check check = {.is_signed =
                                dn_dtype_is_signed_integer(job->operands[indexing->operand].dtype)};
    memcpy(check.extents, indexing->extents, sizeof check.extents);
    return check;
}

dn_fault_string dn_fault_text(const dn_index_check *check, const dn_fault *fault)
{
    const bool negative = check->is_signed && (int64_t)fault->index < 0;
    dn_fault_string string;
    snprintf(string.text, sizeof string.text,
             "index %s%" PRIu64 " is out of range for an axis of extent %" PRId64,
             negative ? "-" : "", negative ? 0 - fault->index : fault->index,
             check->extents[fault->component % DN_MAX_RANK]);
    return string;
}

static dunnage_status bind_task(dn_body *body, const dn_task *task, uint64_t faults, dn_work *work)
{
    const dn_job *job = &task->job;
    *work = (dn_work){.job = job};
    for (int operand = 0; operand < job->operand_count; operand++) {
        assert(dn_job_stays_within(job, operand, task->storages[operand]->size));
        assert(!task->storages[operand]->traced.owner);
        work->addresses[operand] = dn_storage_address(task->storages[operand]);
        DN_TRY(declare_operand(body, task, operand));
    }
    body->cost += dn_job_cost(job);
    if (!dn_job_can_fault(job))
        return DUNNAGE_OK;

    work->fault = faults + body->checks.count * sizeof(dn_fault);
    return DN_ARRAY_PUSH(&body->checks, dn_index_check_of(job));
}

static dunnage_status prepare_tasks(dn_body *body, dn_backend *backend, const dn_action *action,
                                    uint64_t faults, dn_work *works)
{
    size_t count = 0;
    for (size_t i = 0; i < action->count; i++) {
        if (is_empty(&action->tasks[i]))
            continue;
        DN_ASSERT_OK(dn_job_validate(&action->tasks[i].job));
        DN_TRY(bind_task(body, &action->tasks[i], faults, &works[count++]));
    }
    if (count > 1)
        dn_accesses_merge(&body->accesses, 0);
    return backend->calls->prepare_works(backend, count, works, body->compile_later, &body->code);
}

static dunnage_status prepare_call(dn_body *body, const dn_action *action)
{
    for (size_t i = 0; i < action->count; i++) {
        const dn_use *use = &action->uses[i];
        DN_TRY(dn_body_declare(body, use->storage, &use->view, use->mode));
        body->cost += dn_dtype_bytes(use->view.dtype, dn_view_count(&use->view));
    }
    return action->call->prepare(action->call, action->count, action->uses, body);
}

dunnage_status dn_body_prepare(dn_body *body, dn_backend *backend, const dn_action *action,
                               uint64_t faults)
{
    body->kernels = 1;
    if (action->call)
        return prepare_call(body, action);

    dn_work few[FEW_WORKS];
    dn_work *works = action->count <= FEW_WORKS ? few : calloc(action->count, sizeof *works);
    if (!works)
        return DN_FAIL_MEMORY();
    const dunnage_status status = prepare_tasks(body, backend, action, faults, works);
    if (works != few)
        free(works);
    return status;
}
