#include "runtime/queue/enqueue.h"

#include "backend/placement.h"
#include "base/interrupt.h"
#include "base/sized.h"

#include <stdlib.h>

enum {
    /* A smaller copy is over before a second submission and its semaphore would pay. */
    TRANSFER_LANE_BYTES = 256 << 10,
};

static dunnage_status create(dunnage_device *device, const dunnage_queue_options *options,
                             dn_tracer *tracer, dunnage_queue **queue)
{
    DN_REQUIRE(device, "device is NULL");
    DN_REQUIRE(queue, "queue is NULL; expected where to put it");
    dunnage_queue_options known;
    DN_TRY(DN_SIZED_READ(options, &known));
    dunnage_queue *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dunnage_queue){.references = 1,
                            .device = dunnage_device_retain(device),
                            .order = {.out_of_order = known.out_of_order, .timed = known.timed},
                            .tracer = tracer};
    dn_order_begin(device->scheduler, &made->order);
    *queue = made;
    return DUNNAGE_OK;
}

dunnage_status dunnage_queue_create(dunnage_device *device, const dunnage_queue_options *options,
                                    dunnage_queue **queue)
{
    return dn_within("queue_create", create(device, options, NULL, queue));
}

uint64_t dn_tracer_new_id(void)
{
    static atomic_uint_least64_t last_id;
    return ++last_id;
}

dunnage_status dn_queue_create_tracing(dunnage_device *device, dn_tracer *tracer,
                                       dunnage_queue **queue)
{
    return create(device, NULL, tracer, queue);
}

dunnage_queue *dunnage_queue_retain(dunnage_queue *queue)
{
    if (queue)
        dn_refcount_retain(&queue->references);
    return queue;
}

void dunnage_queue_release(dunnage_queue *queue)
{
    if (!queue || !dn_refcount_release(&queue->references))
        return;
    dn_order_end(queue->device->scheduler, &queue->order);
    dunnage_device_release(queue->device);
    free(queue);
}

dunnage_device *dunnage_queue_device(const dunnage_queue *queue)
{
    return queue ? queue->device : NULL;
}

dn_tracer *dn_queue_tracer(const dunnage_queue *queue)
{
    return queue->tracer;
}

static dunnage_status fail_as_ended(void)
{
    return DN_FAIL(DUNNAGE_INVALID_ARGUMENT,
                   "the queue's graph or recording is finished or released");
}

static dunnage_status refuse_storage(dn_tracer *tracer, const dn_view *view, dn_storage **storage)
{
    (void)tracer, (void)view, (void)storage;
    return fail_as_ended();
}

static dunnage_status refuse_tasks(dn_tracer *tracer, size_t count, const dn_task *tasks)
{
    (void)tracer, (void)count, (void)tasks;
    return fail_as_ended();
}

static dunnage_status refuse_call(dn_tracer *tracer, dn_call *call, size_t count,
                                  const dn_use *uses)
{
    (void)tracer, (void)call, (void)count, (void)uses;
    return fail_as_ended();
}

void dn_queue_end_tracing(dunnage_queue *queue)
{
    if (!queue || !queue->tracer)
        return;
    queue->ended = (dn_tracer){.id = queue->tracer->id,
                               .create_storage = refuse_storage,
                               .run = refuse_tasks,
                               .call = refuse_call};
    queue->tracer = &queue->ended;
}

dunnage_status dn_queue_check_real(const dunnage_queue *queue)
{
    DN_REQUIRE(queue, "queue is NULL");
    DN_REQUIRE(!queue->tracer, "the queue of a graph or a recording takes only ops and kernels");
    return DUNNAGE_OK;
}

dunnage_status dn_queue_check_storage(const dunnage_queue *queue, const char *name,
                                      const dn_storage *storage)
{
    DN_REQUIRE(storage->device == queue->device, "%s is on another device than the queue", name);
    DN_REQUIRE(!storage->traced.owner ||
                   (queue->tracer && queue->tracer->id == storage->traced.owner),
               "%s belongs to a graph, and the queue is not that graph's", name);
    return DUNNAGE_OK;
}

dunnage_status dunnage_queue_flush(dunnage_queue *queue)
{
    DN_TRY(dn_within("queue_flush", dn_queue_check_real(queue)));
    return dn_within("queue_flush", dn_scheduler_flush(queue->device->scheduler));
}

static dunnage_status finish(dunnage_queue *queue)
{
    DN_TRY(dn_queue_check_real(queue));
    dn_scheduler *scheduler = queue->device->scheduler;
    dn_command *mark;
    DN_TRY(dn_order_mark(scheduler, &queue->order, true, &mark, NULL));
    const dunnage_status status = dn_scheduler_wait(scheduler, mark, DN_NEVER);
    dn_scheduler_drop(scheduler, mark);
    return status;
}

dunnage_status dunnage_queue_finish(dunnage_queue *queue)
{
    return dn_within("queue_finish", finish(queue));
}

dunnage_status dn_queue_add(dunnage_queue *queue, dunnage_status status, const char *label,
                            dn_command *command)
{
    dunnage_device *device = queue->device;
    const bool mirrored = !status && command->body.mirrored.count;
    if (mirrored) {
        dn_interrupt_defer();
        dn_mutex_lock(&device->mirror_mutex);
        status = dn_body_tell_mirrors(&command->body, queue);
    }
    if (status)
        dn_scheduler_drop(device->scheduler, command);
    else
        status = dn_scheduler_add(device->scheduler, &queue->order, label, command);
    if (mirrored) {
        dn_mutex_unlock(&device->mirror_mutex);
        dn_interrupt_allow();
    }
    return status;
}

static dunnage_status prepare_action(dn_body *body, const dunnage_device *device,
                                     const dn_action *action, uint64_t faults)
{
    dn_backend *backend = device->backend;
    if (!action->repeated || !backend->calls->compile)
        return dn_body_prepare(body, backend, action, faults);
    body->compile_later = true;
    const dunnage_status status = dn_body_prepare(body, backend, action, faults);
    body->compile_later = false;
    return status ? status
                  : backend->calls->compile(backend, device->pool, 1,
                                            &(dn_entry){.code = &body->code});
}

dunnage_status dn_queue_act(dunnage_queue *queue, const char *label, const dn_action *action)
{
    if (dn_action_is_empty(action))
        return DUNNAGE_OK;
    dunnage_device *device = queue->device;
    const size_t fault_count = dn_action_fault_count(action);
    dn_command *command;
    DN_TRY(dn_scheduler_draft(device->scheduler, fault_count, &command));
    command->fence = action->call && action->call->on_host && !queue->order.out_of_order;
    const dunnage_status status = prepare_action(
        &command->body, device, action, fault_count ? dn_place_address(command->faults) : 0);
    return dn_queue_add(queue, status, label ? label : dn_action_name(action), command);
}

dunnage_status dn_queue_run(dunnage_queue *queue, size_t count, const dn_task *tasks)
{
    if (queue->tracer)
        return queue->tracer->run(queue->tracer, count, tasks);
    return dn_queue_act(queue, NULL, &(dn_action){.count = count, .tasks = tasks});
}

dunnage_status dn_queue_call(dunnage_queue *queue, dn_call *call, size_t count, const dn_use *uses)
{
    if (!queue->tracer)
        return dn_queue_act(queue, NULL, &(dn_action){.count = count, .call = call, .uses = uses});
    if (!queue->tracer->call)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "this queue takes no kernels");
    return queue->tracer->call(queue->tracer, call, count, uses);
}

static dunnage_status prepare_transfer(dn_body *body, dn_storage *to, uint64_t to_offset,
                                       dn_storage *from, uint64_t from_offset, uint64_t size)
{
    dn_backend *backend = to->device->backend;
    body->cost += 2 * size;
    DN_TRY(dn_body_declare_bytes(body, to, (dn_range){to_offset, to_offset + size},
                                 DUNNAGE_ACCESS_DISCARD));
    DN_TRY(dn_body_declare_bytes(body, from, (dn_range){from_offset, from_offset + size},
                                 DUNNAGE_ACCESS_READ));
    return backend->calls->prepare_copy(backend, (dn_place){to->block, to->offset + to_offset},
                                        (dn_place){from->block, from->offset + from_offset}, size,
                                        &body->code);
}

/* How far memory is from the host: 0 for its own, up to 2 for what it cannot even map. */
static int depth_of(const dn_backend *backend, const dn_block *block)
{
    return dn_type_has(&backend->memory->table, block->type, DN_TYPE_LOCAL) + !block->mapped;
}

/* Memory that others use too is owned by the compute lane's queue family alone. */
static bool suits_any_lane(const dn_storage *storage)
{
    return !storage->block->foreign && !storage->exportable;
}

dunnage_status dn_queue_transfer_runs(dunnage_queue *queue, dn_storage *to, const dn_view *to_runs,
                                      dn_storage *from, const dn_view *from_runs)
{
    DN_TRY(dn_queue_check_real(queue));
    const int64_t size = dn_view_count(to_runs);
    if (!size)
        return DUNNAGE_OK;
    const dn_backend *backend = queue->device->backend;
    dn_command *command;
    DN_TRY(dn_scheduler_draft(queue->device->scheduler, 0, &command));
    const int descent = depth_of(backend, to->block) - depth_of(backend, from->block);
    if (backend->transfer_lanes && size >= TRANSFER_LANE_BYTES && suits_any_lane(to) &&
        suits_any_lane(from))
        command->lane = descent < 0 ? DN_LANE_DOWNLOAD : DN_LANE_UPLOAD;
    dunnage_status status = DUNNAGE_OK;
    for (int64_t i = 0; !status && i < to_runs->shape[0]; i++)
        status = prepare_transfer(
            &command->body, to, (uint64_t)(to_runs->offset + i * to_runs->strides[0]), from,
            (uint64_t)(from_runs->offset + i * from_runs->strides[0]), (uint64_t)to_runs->shape[1]);
    const char *label = descent < 0 ? "download" : descent > 0 ? "upload" : "transfer";
    return dn_queue_add(queue, status, label, command);
}

static dn_view one_run(uint64_t offset, uint64_t size)
{
    return (dn_view){DUNNAGE_UINT8, 2, (int64_t)offset, {1, (int64_t)size}, {0, 1}};
}

dunnage_status dn_queue_transfer(dunnage_queue *queue, dn_storage *to, uint64_t to_offset,
                                 dn_storage *from, uint64_t from_offset, uint64_t size)
{
    const dn_view to_run = one_run(to_offset, size), from_run = one_run(from_offset, size);
    return dn_queue_transfer_runs(queue, to, &to_run, from, &from_run);
}
