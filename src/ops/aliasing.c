/* Inputs act as if they were read before anything is written. Kernels do not see to that, so an
 * input that a destination overlaps is copied aside first. */
#include "base/array.h"
#include "layout/overlap.h"
#include "ops/op.h"

#include <dunnage/view.h>

#include <stdlib.h>

/* Whether indices move the operand further than its view shows. */
static bool is_indexed(const dn_job *job, int operand)
{
    const dn_indexing *indexing = &job->move.indexing;
    if (job->kind != DN_JOB_MOVE || indexing->operand == DN_NO_OPERAND)
        return false;
    return operand == indexing->operand ||
           operand == (indexing->scatter ? DN_DESTINATION : job->move.source);
}

/* A view of all that the operand may touch. */
static dn_view footprint(const dn_job *job, int operand)
{
    const dn_view *view = &job->operands[operand];
    if (!is_indexed(job, operand) || dn_view_count(view) == 0)
        return *view;
    const dn_span span = dn_job_span(job, operand);
    return (dn_view){view->dtype, 1, span.first, {span.last - span.first + 1}, {1}};
}

static bool overwrites(const dn_task *writer, const dn_task *reader, int operand)
{
    int64_t distance;
    if (!dn_storages_meet(writer->storages[DN_DESTINATION], reader->storages[operand], &distance))
        return false;
    const dn_view written = footprint(&writer->job, DN_DESTINATION);
    const dn_view read = footprint(&reader->job, operand);
    if (writer == reader && distance == 0 && dn_view_equal(&written, &read) &&
        dn_job_allows_in_place(&reader->job, operand))
        return false;
    return dn_views_overlap(&written, &read, distance);
}

static bool is_overwritten(size_t count, const dn_task *tasks, bool one_target,
                           const dn_task *reader, int operand)
{
    /* This keeps a concat of many inputs linear in their number. */
    int64_t distance;
    if (one_target &&
        !dn_storages_meet(tasks->storages[DN_DESTINATION], reader->storages[operand], &distance))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (overwrites(&tasks[i], reader, operand))
            return true;
    }
    return false;
}

/* Points the operand at a copy of its elements, which the caller releases. */
static dunnage_status set_aside(dunnage_queue *queue, dn_task *task, int operand,
                                dunnage_tensor **copy)
{
    dn_view from = footprint(&task->job, operand);
    dn_view_collapse(&from, dn_view_repeated_axes(&from));
    dn_view to = from;
    dn_view_pack_like(&to, &from);
    DN_TRY(dn_tensor_create_on(queue, &to, copy));

    dn_task saving = {.storages = {(*copy)->storage, task->storages[operand]}};
    dn_job_copy(&saving.job, &to, &from);
    dn_view *view = &task->job.operands[operand];
    if (is_indexed(&task->job, operand))
        view->offset -= from.offset;
    else
        dn_view_broadcast(&to, view->rank, view->shape, view);
    task->storages[operand] = (*copy)->storage;
    return dn_queue_run(queue, 1, &saving);
}

dunnage_status dn_op_run(dunnage_queue *queue, size_t count, dn_task *tasks)
{
    bool one_target = true;
    for (size_t i = 1; i < count; i++)
        one_target &= tasks[i].storages[DN_DESTINATION] == tasks->storages[DN_DESTINATION];

    DN_ARRAY(dunnage_tensor *) copies = {0};
    dunnage_status status = DUNNAGE_OK;
    for (dn_task *task = tasks; task < tasks + count; task++) {
        if (dn_view_count(&task->job.operands[DN_DESTINATION]) == 0)
            continue;
        for (int operand = 1; !status && operand < task->job.operand_count; operand++) {
            if (!is_overwritten(count, tasks, one_target, task, operand))
                continue;
            status = DN_ARRAY_PUSH(&copies, NULL);
            if (!status)
                status = set_aside(queue, task, operand, &copies.items[copies.count - 1]);
        }
    }
    if (!status)
        status = dn_queue_run(queue, count, tasks);
    for (size_t i = 0; i < copies.count; i++)
        dunnage_tensor_release(copies.items[i]);
    free(copies.items);
    return status;
}

bool dunnage_tensor_can_overlap(const dunnage_tensor *a, const dunnage_tensor *b)
{
    int64_t distance;
    return dn_storages_meet(a->storage, b->storage, &distance) &&
           dn_views_overlap(&a->view, &b->view, distance);
}

dunnage_status dn_op_protect(dunnage_queue *queue, const dunnage_tensor *input,
                             const dunnage_tensor *destination, dunnage_tensor **safe)
{
    *safe = NULL;
    if (dunnage_tensor_can_overlap(input, destination))
        return dunnage_op_copy(queue, input, safe);
    *safe = dn_tensor_share(input);
    return DUNNAGE_OK;
}
