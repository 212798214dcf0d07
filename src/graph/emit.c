#include "graph/emit.h"

#include "base/interrupt.h"
#include "runtime/memory/tensor.h"

#include <dunnage/memory.h>

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

dn_storage *dn_emit_resolve(const dn_emitter *emitter, uint32_t value, dn_view *view)
{
    const dn_value *known = &emitter->ir->values.items[value];
    if (known->captured)
        return known->captured;
    assert(dn_ir_is_bound(emitter->ir, value) || emitter->storages[value]);
    if (!dn_ir_is_bound(emitter->ir, value))
        return emitter->storages[value];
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

dunnage_status dn_emit(dn_emitter *emitter, size_t begin, size_t end)
{
    assert(!emitter->queue != !emitter->recording);
    for (size_t n = begin; n < end; n++) {
        const dn_node *node = &emitter->ir->nodes.items[n];
        if (emitter->lifetimes && dn_lifetimes_is_idle(emitter->lifetimes, node))
            continue;
        DN_TRY(dn_interrupt_check());
        const char *label = node->label ? dn_ir_label(emitter->ir, node->label) : NULL;
        const dunnage_status status = node->kind == DN_NODE_CALL ? emit_call(emitter, node, label)
                                                                 : emit_jobs(emitter, node, label);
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

/* A read that the lifetimes missed then shows in the results, even where nothing reuses the bytes.
 */
static dunnage_status emit_poisoning(dn_emitter *emitter)
{
    const dn_lifetimes *lifetimes = emitter->lifetimes;
    const dn_ir *ir = emitter->ir;
    bool *poisoned = DN_TABLE(bool, lifetimes->buffers.count);
    dunnage_status status = poisoned ? DUNNAGE_OK : DN_FAIL_MEMORY();
    for (size_t n = ir->load_count; !status && n < ir->nodes.count; n++) {
        const int64_t done = (int64_t)(n + 1 - ir->load_count);
        status = dn_emit(emitter, n, n + 1);
        for (dn_use_cursor use = {0}; !status && dn_node_next(&ir->nodes.items[n], &use);) {
            const uint32_t buffer = lifetimes->buffer_of[use.value];
            if (buffer == DN_NONE || poisoned[buffer] || done == lifetimes->end ||
                lifetimes->buffers.items[buffer].upper != done)
                continue;
            poisoned[buffer] = true;
            status = emit_poison(emitter, emitter->storages[use.value]);
        }
    }
    free(poisoned);
    return status;
}

dunnage_status dn_emit_run(dn_emitter *emitter, dn_recording **recording)
{
    const dn_ir *ir = emitter->ir;
    if (!emitter->queue)
        DN_TRY(dn_recording_create(ir->device, &emitter->recording));
    dunnage_status status = dn_allocator_guards(ir->device->allocator)
                                ? emit_poisoning(emitter)
                                : dn_emit(emitter, ir->load_count, ir->nodes.count);
    dn_emitter_free(emitter);
    if (emitter->queue)
        return status;

    if (!status)
        status = dn_recording_finish(emitter->recording);
    if (status)
        dn_recording_release(emitter->recording);
    else
        *recording = emitter->recording;
    return status;
}

void dn_emitter_free(dn_emitter *emitter)
{
    free(emitter->tasks.items);
    free(emitter->uses.items);
}
