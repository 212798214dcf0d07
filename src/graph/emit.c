#include "graph/emit.h"

#include "runtime/tensor.h"

#include <inttypes.h>
#include <stdlib.h>

/* The storage of a value, with `view` moved to where the value starts in it. */
static dn_storage *resolve(const dn_emitter *emitter, uint32_t value, dn_view *view)
{
    const dn_value *known = &emitter->ir->values.items[value];
    if (known->captured)
        return known->captured;
    if (!dn_ir_is_bound(emitter->ir, value))
        return emitter->storages[value];
    const dunnage_tensor *tensor =
        (known->kind == DN_VALUE_INPUT ? emitter->inputs : emitter->outputs)[known->port];
    view->offset += tensor->view.offset;
    return tensor->storage;
}

static dunnage_status emit_jobs(dn_emitter *emitter, const dn_node *node, const char *label)
{
    DN_TRY(DN_ARRAY_RESERVE(&emitter->tasks, node->term_count));
    dn_task *tasks = emitter->tasks.items;
    for (size_t t = 0; t < node->term_count; t++) {
        dn_unpack_job(node->terms[t].job, &tasks[t].job);
        for (int i = 0; i < node->terms[t].operand_count; i++)
            tasks[t].storages[i] =
                resolve(emitter, node->terms[t].values[i], &tasks[t].job.operands[i]);
    }
    return emitter->queue ? dn_queue_run(emitter->queue, node->term_count, tasks)
                          : dn_recording_add(emitter->recording, label, node->term_count, tasks);
}

static dunnage_status emit_call(dn_emitter *emitter, const dn_node *node, const char *label)
{
    emitter->uses.count = 0;
    for (dn_walk walk = {0}; dn_node_next(node, &walk);) {
        dn_use use = node->uses[emitter->uses.count];
        use.storage = resolve(emitter, walk.value, &use.view);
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
    for (size_t n = begin; n < end; n++) {
        const dn_node *node = &emitter->ir->nodes.items[n];
        const char *label = node->label ? dn_ir_label(emitter->ir, node->label) : NULL;
        const dunnage_status status = node->kind == DN_NODE_CALL ? emit_call(emitter, node, label)
                                                                 : emit_jobs(emitter, node, label);
        DN_TRY(label ? dn_within(label, status) : status);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_emit_run(dn_emitter *emitter, dn_recording **recording)
{
    const dn_ir *ir = emitter->ir;
    if (!emitter->queue)
        DN_TRY(dn_recording_create(ir->device, &emitter->recording));
    dunnage_status status = dn_emit(emitter, ir->load_count, ir->nodes.count);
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
