/* Host tasks. A tensor that the host cannot reach cheaply gets a stand-in that it can. */
#include "backend/placement.h"
#include "base/interrupt.h"
#include "base/sized.h"
#include "runtime/queue/enqueue.h"
#include "runtime/sharing/sharing.h"
#include "runtime/user/use.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct task_argument {
    dn_use given; /* Its storage may be gone by the time that the task runs. */
    dn_use used;  /* The same, or the stand-in. */

    /* A stand-in's memory is kept until the task has run, or else the next task would be given it,
     * and have to wait. It is a bare lease because a storage would keep the device from closing. */
    dn_lease lease;
    dn_storage stand_in;
} task_argument;

typedef struct host_task {
    dn_resource resource;
    dn_refcount lessees; /* Whoever enqueues it, and then its run too. */
    dunnage_device *device;
    dunnage_task_function *function;
    void *context;
    char name[128];
    size_t count;
    task_argument *arguments;
    dunnage_host_view *views;
} host_task;

static void destroy_task(dn_resource *resource)
{
    host_task *task = (host_task *)resource;
    free(task->arguments);
    free(task->views);
    free(task);
}

static void release_stand_ins(host_task *task)
{
    if (!dn_refcount_release(&task->lessees))
        return;
    for (size_t i = 0; i < task->count; i++) {
        const dn_storage *stand_in = &task->arguments[i].stand_in;
        if (!stand_in->block)
            continue;
        dn_device_forget(task->device, stand_in->block,
                         dn_storage_range(stand_in, (dn_range){0, stand_in->size}));
        dn_allocator_give(task->device->allocator, &task->arguments[i].lease);
    }
}

/* Invalidates or flushes the stand-ins, which alone may be in non-coherent memory. */
static dunnage_status make_coherent(const host_task *task, bool before)
{
    dn_backend *backend = task->device->backend;
    for (size_t i = 0; i < task->count; i++) {
        const dn_storage *stand_in = &task->arguments[i].stand_in;
        if (stand_in->block && (before || task->arguments[i].given.mode != DUNNAGE_ACCESS_READ))
            DN_TRY((before ? backend->memory->invalidate : backend->memory->flush)(
                backend, stand_in->block, stand_in->offset, stand_in->size));
    }
    return DUNNAGE_OK;
}

static dunnage_status call_function(const host_task *task)
{
    DN_TRY(make_coherent(task, true));
    dn_message_set("%s", "");
    const dunnage_status status = task->function(task->context, task->views);
    if (!status)
        return make_coherent(task, false);

    const char *message = dunnage_error_message();
    dn_message_set("%s failed%s%s", task->name, *message ? ": " : "", message);
    /* From an event, those two would speak of the wait and of this device. */
    return status == DUNNAGE_TIMEOUT || status == DUNNAGE_DEVICE_LOST ? DUNNAGE_IO_ERROR : status;
}

static dunnage_status run_task(void *task, bool skipped)
{
    const dunnage_status status = skipped ? DUNNAGE_OK : call_function(task);
    release_stand_ins(task);
    return status;
}

static bool host_reaches(const dn_use *use)
{
    const dn_storage *storage = use->storage;
    return !dn_view_count(&use->view) ||
           (storage->block->mapped && (!storage->mirror || dn_sharing_has_one_home(storage)) &&
            dn_type_has(&storage->device->backend->memory->table, storage->block->type,
                        DN_TYPE_COHERENT | DN_TYPE_CACHED));
}

static dunnage_status bring_within_reach(dunnage_queue *queue, task_argument *argument)
{
    const dn_use *given = &argument->given;
    argument->used = *given;
    if (host_reaches(given))
        return dn_sharing_admit(given->storage, given->mode != DUNNAGE_ACCESS_READ);

    const uint64_t size = dn_use_packed_size(given);
    dn_lease *lease = &argument->lease;
    DN_TRY(dn_allocator_take(queue->device->allocator,
                             (dn_lease_request){DN_MEMORY_READBACK, .size = size}, lease));
    argument->stand_in = dn_storage_over(queue->device, lease->block, lease->offset, size);
    return dn_use_stand_in(queue, given, &argument->stand_in, &argument->used);
}

static dunnage_status declare(const dn_use *use, dn_body *body, dunnage_host_view *view)
{
    const dn_storage *storage = use->storage;
    const dn_place place = dn_use_place(use);
    *view = dn_host_view(place.block ? place.block->mapped + place.offset : NULL, &use->view);
    /* A mirror would take this for the device's access. */
    const dn_storage bare =
        dn_storage_over(storage->device, storage->block, storage->offset, storage->size);
    return dn_body_declare(body, &bare, &use->view, use->mode);
}

static dunnage_status enqueue(dunnage_queue *queue, host_task *task, dn_command *command)
{
    DN_TRY(dn_body_keep(&command->body, &task->resource));
    for (size_t i = 0; i < task->count; i++) {
        DN_TRY(bring_within_reach(queue, &task->arguments[i]));
        DN_TRY(declare(&task->arguments[i].used, &command->body, &task->views[i]));
    }
    command->kind = DN_COMMAND_TASK;
    command->fence = !queue->order.out_of_order;
    command->run = run_task;
    command->context = task;
    dn_scheduler *scheduler = queue->device->scheduler;
    dn_refcount_retain(&task->lessees);
    dunnage_status status = dn_scheduler_add_held(scheduler, &queue->order, task->name, command);
    if (status) {
        release_stand_ins(task);
        return status;
    }

    for (size_t i = 0; !status && i < task->count; i++) {
        const task_argument *argument = &task->arguments[i];
        if (argument->stand_in.block)
            status = dn_use_write_back(queue, &argument->given, &argument->used);
    }
    /* After a failure the caller will think that its context is its own again. */
    dn_interrupt_defer();
    if (status)
        (void)dn_scheduler_wait(scheduler, command, DN_NEVER);
    dn_interrupt_allow();
    return status;
}

static dunnage_status check_and_enqueue(dunnage_queue *queue, host_task *task,
                                        const dunnage_task_options *options)
{
    for (size_t i = 0; i < task->count; i++)
        DN_TRY(
            dn_use_of(queue, i, options->tensors[i], options->modes[i], &task->arguments[i].given));
    dn_command *command;
    DN_TRY(dn_scheduler_draft(queue->device->scheduler, 0, &command));
    const dunnage_status status = enqueue(queue, task, command);
    dn_scheduler_drop(queue->device->scheduler, command);
    release_stand_ins(task);
    return status;
}

static dunnage_status run(dunnage_queue *queue, dunnage_task_function *function, void *context,
                          const dunnage_task_options *given)
{
    DN_TRY(dn_queue_check_real(queue));
    DN_REQUIRE(function, "function is NULL");
    dunnage_task_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    const size_t count = options.tensor_count;
    DN_REQUIRE(count < UINT32_MAX, "tensor_count is %zu", count);
    DN_REQUIRE(!count || (options.tensors && options.modes),
               "tensors or modes is NULL; expected %zu of each", count);

    host_task *task = malloc(sizeof *task);
    if (!task)
        return DN_FAIL_MEMORY();
    *task = (host_task){.resource = {1, destroy_task},
                        .lessees = 1,
                        .device = queue->device,
                        .function = function,
                        .context = context,
                        .count = count,
                        .arguments = calloc(count + 1, sizeof *task->arguments),
                        .views = calloc(count + 1, sizeof *task->views)};
    snprintf(task->name, sizeof task->name, "%s", options.name ? options.name : "a host task");
    const dunnage_status status = task->arguments && task->views
                                      ? check_and_enqueue(queue, task, &options)
                                      : DN_FAIL_MEMORY();
    dn_resource_release(&task->resource);
    return status;
}

dunnage_status dunnage_queue_run_task(dunnage_queue *queue, dunnage_task_function *function,
                                      void *context, const dunnage_task_options *options)
{
    return dn_within("queue_run_task", run(queue, function, context, options));
}
