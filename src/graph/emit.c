#include "graph/emit.h"

#include "base/interrupt.h"
#include "graph/crossing.h"
#include "runtime/memory/tensor.h"
#include "runtime/queue/enqueue.h"
#include "runtime/transfer/transfer.h"

#include <dunnage/memory.h>

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

dn_storage *dn_emit_resolve(const dn_emitter *emitter, uint32_t value, dn_view *view)
{
    const dn_value *known = &emitter->ir->values.items[value];
    if (known->captured)
        return known->captured;
    if (!dn_ir_is_bound(emitter->ir, value)) {
        dn_storage *storage = emitter->storages[value];
        /* One over the caller's memory starts at an aligned address below the value. */
        const int64_t skipped = (int64_t)(storage->size - known->size) * 8;
        assert(skipped % dunnage_dtype_bits(view->dtype) == 0);
        view->offset += skipped / dunnage_dtype_bits(view->dtype);
        return storage;
    }
    dunnage_tensor *const *bound = known->kind == DN_VALUE_INPUT    ? emitter->inputs
                                   : known->kind == DN_VALUE_OUTPUT ? emitter->outputs
                                                                    : emitter->states;
    const dunnage_tensor *tensor = bound[known->port];
    const int64_t start = tensor->view.offset * dunnage_dtype_bits(tensor->view.dtype);
    assert(start % dunnage_dtype_bits(view->dtype) == 0);
    view->offset += start / dunnage_dtype_bits(view->dtype);
    return tensor->storage;
}

static dunnage_status emit_tasks(const dn_emitter *emitter, const char *label, size_t count,
                                 const dn_task *tasks)
{
    if (emitter->repeated)
        return dn_queue_act(emitter->queue, NULL, &(dn_action){count, tasks, .repeated = true});
    return emitter->queue ? dn_queue_run(emitter->queue, count, tasks)
                          : dn_recording_add(emitter->recording, label, count, tasks);
}

static dunnage_status emit_jobs(dn_emitter *emitter, const dn_node *node, const char *label)
{
    DN_TRY(DN_ARRAY_RESERVE(&emitter->tasks, node->term_count));
    dn_task *tasks = emitter->tasks.items;
    for (size_t t = 0; t < node->term_count; t++) {
        dn_expand_job(node->terms[t].job, &tasks[t].job);
        dn_job_set_varying(&tasks[t].job, emitter->ir->options.varying);
        for (int i = 0; i < node->terms[t].operand_count; i++)
            tasks[t].storages[i] =
                dn_emit_resolve(emitter, node->terms[t].values[i], &tasks[t].job.operands[i]);
    }
    return emit_tasks(emitter, label, node->term_count, tasks);
}

static dunnage_status send_from_caller(const dn_emitter *emitter, const dn_value *source,
                                       dn_task *task)
{
    const dn_view *from = &task->job.operands[1];
    const uintptr_t skipped = (uintptr_t)source->data % 16;
    dn_transfer transfer = {.queue = emitter->queue,
                            .storage = task->storages[DN_DESTINATION],
                            .view = task->job.operands[DN_DESTINATION],
                            .host = {(uint8_t *)source->data - skipped, *from},
                            .frugal = true};
    transfer.host.view.offset += (int64_t)skipped * 8 / dunnage_dtype_bits(from->dtype);
    return dn_upload(&transfer);
}

static dunnage_status emit_crossing(const dn_emitter *emitter, const dn_node *node,
                                    const char *label)
{
    const uint32_t *values = node->terms->values;
    if (node->terms->written_bytes == 0)
        return DUNNAGE_OK;
    dn_task task;
    const dn_crossing_route route = dn_crossing_plan(emitter->ir, node, &task.job);
    assert(route == DN_CROSS_BY_KERNEL || emitter->queue);
    task.storages[DN_DESTINATION] =
        dn_emit_resolve(emitter, values[DN_DESTINATION], &task.job.operands[DN_DESTINATION]);
    if (route == DN_CROSS_BY_HOST)
        return send_from_caller(emitter, &emitter->ir->values.items[values[1]], &task);
    task.storages[1] = dn_emit_resolve(emitter, values[1], &task.job.operands[1]);
    if (route == DN_CROSS_BY_TRANSFER)
        return dn_queue_transfer_runs(emitter->queue, task.storages[DN_DESTINATION],
                                      &task.job.operands[DN_DESTINATION], task.storages[1],
                                      &task.job.operands[1]);
    dn_job_set_varying(&task.job, emitter->ir->options.varying);
    return emit_tasks(emitter, label, 1, &task);
}

static dunnage_status emit_call(dn_emitter *emitter, const dn_node *node, const char *label)
{
    emitter->uses.count = 0;
    for (dn_use_cursor walk = {0}; dn_node_next(node, &walk);) {
        dn_use use = node->uses[emitter->uses.count];
        use.storage = dn_emit_resolve(emitter, walk.value, &use.view);
        const uint64_t address =
            dn_storage_address(use.storage) + dn_dtype_bytes(use.view.dtype, use.view.offset);
        DN_REQUIRE(use.alignment == 0 || address % use.alignment == 0,
                   "the kernel's tensor %zu is not aligned to %" PRIu64 " bytes",
                   emitter->uses.count, use.alignment);
        DN_TRY(DN_ARRAY_PUSH(&emitter->uses, use));
    }
    const size_t count = emitter->uses.count;
    return emitter->queue ? dn_queue_call(emitter->queue, node->call, count, emitter->uses.items)
                          : dn_recording_add_call(emitter->recording, label, node->call, count,
                                                  emitter->uses.items);
}

static dunnage_status emit_node(dn_emitter *emitter, const dn_node *node, const char *label)
{
    if (node->kind == DN_NODE_CALL)
        return emit_call(emitter, node, label);
    return emitter->layout && dn_node_is_crossing(emitter->ir, node)
               ? emit_crossing(emitter, node, label)
               : emit_jobs(emitter, node, label);
}

dunnage_status dn_emit(dn_emitter *emitter, size_t begin, size_t end)
{
    assert(!emitter->queue != !emitter->recording);
    for (size_t n = begin; n < end; n++) {
        const dn_node *node = &emitter->ir->nodes.items[n];
        if (emitter->layout && dn_lifetimes_is_idle(&emitter->layout->arena.lifetimes, node))
            continue;
        DN_TRY(dn_interrupt_check());
        const char *label = node->label ? dn_ir_label(emitter->ir, node->label) : NULL;
        const dunnage_status status = emit_node(emitter, node, label);
        DN_TRY(label ? dn_within(label, status) : status);
    }
    return DUNNAGE_OK;
}

static dunnage_status emit_poison(const dn_emitter *emitter, dn_storage *storage)
{
    const dn_argument poison = {.dtype = DUNNAGE_UINT8, .bits = DUNNAGE_POISON_FREED};
    const dn_task fill = {
        .job = {.kind = DN_JOB_MOVE,
                .operand_count = 1,
                .step_count = 1,
                .operands = {{DUNNAGE_UINT8, 1, 0, {(int64_t)storage->size}, {1}}},
                .steps = {{.op = DN_STEP_SET, .dtype = DUNNAGE_UINT8, .a = poison}}},
        .storages = {storage}};
    return emit_tasks(emitter, "poison", 1, &fill);
}

/* Poisons the buffers that end with node `n`. */
static dunnage_status poison_ended(dn_emitter *emitter, const dn_lifetimes *lifetimes,
                                   bool *poisoned, size_t n)
{
    const int64_t done = (int64_t)(n + 1 - emitter->ir->load_count);
    for (dn_use_cursor use = {0}; dn_node_next(&emitter->ir->nodes.items[n], &use);) {
        const uint32_t buffer = lifetimes->buffer_of[use.value];
        if (buffer == DN_NONE || poisoned[buffer] || done == lifetimes->end ||
            lifetimes->buffers.items[buffer].upper != done)
            continue;
        poisoned[buffer] = true;
        DN_TRY(emit_poison(emitter, emitter->storages[use.value]));
    }
    return DUNNAGE_OK;
}

/* A read that the lifetimes missed then shows in the results, even where nothing reuses the bytes.
 */
dunnage_status dn_emit_poisoning(dn_emitter *emitter, size_t begin, size_t end)
{
    if (!dn_allocator_guards(emitter->ir->device->allocator))
        return dn_emit(emitter, begin, end);
    const dn_lifetimes *near = &emitter->layout->arena.lifetimes;
    const dn_lifetimes *parked = &emitter->layout->parked.lifetimes;
    if (!emitter->poisoned &&
        !(emitter->poisoned = DN_TABLE(bool, near->buffers.count + parked->buffers.count)))
        return DN_FAIL_MEMORY();
    for (size_t n = begin; n < end; n++) {
        DN_TRY(dn_emit(emitter, n, n + 1));
        DN_TRY(poison_ended(emitter, near, emitter->poisoned, n));
        DN_TRY(poison_ended(emitter, parked, emitter->poisoned + near->buffers.count, n));
    }
    return DUNNAGE_OK;
}

void dn_emitter_free(dn_emitter *emitter)
{
    free(emitter->tasks.items);
    free(emitter->uses.items);
    free(emitter->poisoned);
}
