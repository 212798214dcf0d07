/* Host tasks. A tensor that the host cannot reach cheaply gets a stand-in that it can. */
#include "backend/placement.h"
#include "base/sized.h"
#include "runtime/enqueue.h"
#include "runtime/sharing.h"
#include "runtime/use.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct task_argument {
    dn_use given, use; /* Their storages may be gone by the time that the task runs. */
    dn_place place;
    bool stands_in;
} task_argument;

typedef struct host_task {
    dn_resource resource;
    dn_backend *backend;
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

/* Invalidates or flushes the stand-ins, which alone may be in non-coherent memory. */
static dunnage_status make_coherent(const host_task *task, bool before)
{
    dn_memory *memory = task->backend->memory;
    for (size_t i = 0; i < task->count; i++) {
        const task_argument *argument = &task->arguments[i];
        if (argument->stands_in && (before || argument->use.mode != DUNNAGE_ACCESS_READ))
            DN_TRY((before ? memory->invalidate : memory->flush)(
                task->backend, argument->place.block, argument->place.offset,
                dn_view_range(&argument->use.view).end));
    }
    return DUNNAGE_OK;
}

static dunnage_status run_task(void *context)
{
    const host_task *task = context;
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

static bool host_reaches(const dn_use *use)
{
    const dn_storage *storage = use->storage;
    return !dn_view_count(&use->view) ||
           (storage->block->mapped && (!storage->mirror || dn_sharing_has_one_home(storage)) &&
            dn_type_has(&storage->device->backend->memory->table, storage->block->type,
                        DN_TYPE_COHERENT | DN_TYPE_CACHED));
}

static dunnage_status bind_argument(dunnage_queue *queue, task_argument *argument, dn_body *body)
{
    const dn_use *use = &argument->given;
    argument->use = *use;
    argument->stands_in = !host_reaches(use);
    DN_TRY(argument->stands_in ? dn_use_stand_in(queue, use, DN_MEMORY_READBACK, &argument->use)
                               : dn_sharing_admit(use->storage, use->mode != DUNNAGE_ACCESS_READ));
    argument->place = dn_use_place(&argument->use);
    /* A mirror would take this for the device's access. */
    dn_storage bare = *argument->use.storage;
    bare.mirror = NULL;
    return dn_body_declare(body, &bare, &argument->use.view, use->mode);
}

static dunnage_status enqueue(dunnage_queue *queue, host_task *task, dn_command *command)
{
    DN_TRY(dn_body_keep(&command->body, &task->resource));
    for (size_t i = 0; i < task->count; i++) {
        task_argument *argument = &task->arguments[i];
        DN_TRY(bind_argument(queue, argument, &command->body));
        const dn_place place = argument->place;
        task->views[i] = dn_host_view(place.block ? place.block->mapped + place.offset : NULL,
                                      &argument->use.view);
    }
    command->kind = DN_COMMAND_TASK;
    command->fence = !queue->order.out_of_order;
    command->run = run_task;
    command->context = task;
    dn_scheduler *scheduler = queue->device->scheduler;
    DN_TRY(dn_scheduler_add_held(scheduler, &queue->order, task->name, command));

    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < task->count; i++) {
        if (task->arguments[i].stands_in)
            status = dn_use_write_back(queue, &task->arguments[i].given, &task->arguments[i].use);
    }
    /* After a failure the caller will think that its context is its own again. */
    if (status)
        (void)dn_scheduler_wait(scheduler, command, DN_NEVER);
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
    for (size_t i = 0; i < task->count; i++) {
        if (task->arguments[i].stands_in)
            dn_storage_release(task->arguments[i].use.storage);
    }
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
                        .backend = queue->device->backend,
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
