/* Computing weights on the device, at load. A constant is uploaded when it is first needed,
 * straight from the caller's memory, and a temporary is freed after its last use. */
#include "graph/weights.h"

#include "base/integer.h"
#include "graph/crossing.h"
#include "graph/emit.h"
#include "runtime/memory/guards.h"
#include "runtime/memory/tensor.h"

#include <stdlib.h>

/* Queued work holds its temporaries, so the host waits for it after this many bytes of them. */
#define TEMPORARY_BYTES ((uint64_t)(16 * DN_MIB))

typedef struct fold_state {
    const dn_ir *ir;
    uint64_t ceiling;
    dn_storage *const *targets;
    dn_storage **storages; /* Retained, from a value's first use to its last. */
    size_t *needed_until;  /* One past the last node that reads the value; SIZE_MAX for a target. */
    dn_emitter emitter;
    uint64_t queued_bytes;
    bool heavy;   /* The temporaries were many. */
    bool cramped; /* They had a limit to keep. */
} fold_state;

static bool is_needed(const fold_state *f, size_t n)
{
    return f->needed_until[dn_node_result(&f->ir->nodes.items[n])] > 0;
}

static void find_needs(fold_state *f)
{
    const dn_ir *ir = f->ir;
    for (size_t v = 0; v < ir->values.count; v++)
        f->needed_until[v] = f->targets[v] ? SIZE_MAX : 0;
    for (size_t n = ir->load_count; n-- > 0;) {
        for (dn_use_cursor use = {0}; is_needed(f, n) && dn_node_next(&ir->nodes.items[n], &use);)
            f->needed_until[use.value] = DN_MAX(f->needed_until[use.value], n + 1);
    }
}

static dunnage_status upload(fold_state *f, uint32_t value)
{
    const dn_value *given = &f->ir->values.items[value];
    dn_view view;
    dunnage_tensor *tensor;
    dn_expand_view(given->view, &view);
    DN_TRY(dn_tensor_wrap(f->storages[value], &view, &tensor));
    const dunnage_status status =
        dunnage_tensor_write(f->emitter.queue, tensor, given->data, given->size);
    dunnage_tensor_release(tensor);
    return status;
}

/* Whether kernels can read the value where the caller has it. */
static bool is_at_hand(const dn_ir *ir, const dn_value *value)
{
    return value->kind == DN_VALUE_GIVEN && dn_reads_in_place(ir->device) &&
           (uintptr_t)value->data * 8 % (unsigned)value->widest == 0;
}

static dunnage_status provide(fold_state *f, uint32_t value)
{
    const dn_value *provided = &f->ir->values.items[value];
    if (f->storages[value])
        return DUNNAGE_OK;
    if (f->targets[value]) {
        f->storages[value] = dn_storage_retain(f->targets[value]);
    } else {
        dunnage_device *device = f->ir->device;
        dn_lease_request request = {.size = provided->size, .ceiling = f->ceiling};
        dunnage_status status = dn_storage_create_as(device, request, 0, &f->storages[value]);
        f->cramped |= status != DUNNAGE_OK;
        if (status == DUNNAGE_OUT_OF_MEMORY && is_at_hand(f->ir, provided))
            return dn_storage_over_given(device, provided, &f->storages[value]);
        request.use = DN_MEMORY_READBACK;
        if (status == DUNNAGE_OUT_OF_MEMORY)
            status = dn_storage_create_as(device, request, 0, &f->storages[value]);
        DN_TRY(status);
        f->queued_bytes += provided->size;
    }
    return provided->kind == DN_VALUE_GIVEN && provided->size ? upload(f, value) : DUNNAGE_OK;
}

static dunnage_status run_node(fold_state *f, size_t n)
{
    const dn_node *node = &f->ir->nodes.items[n];
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
        DN_TRY(provide(f, use.value));
    DN_TRY(dn_emit(&f->emitter, n, n + 1));
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        if (f->needed_until[use.value] == n + 1) {
            dn_storage_release(f->storages[use.value]);
            f->storages[use.value] = NULL;
        }
    }
    if (f->queued_bytes < TEMPORARY_BYTES)
        return DUNNAGE_OK;
    f->queued_bytes = 0;
    f->heavy = true;
    return dunnage_queue_finish(f->emitter.queue);
}

/* A bad index among the constants is better told now than by every run. */
static dunnage_status check_for_data_errors(const dn_storage *target)
{
    if (!target || target->size == 0)
        return DUNNAGE_OK;
    return dn_device_await(target->device, target->block,
                           dn_storage_range(target, (dn_range){0, target->size}), false);
}

static dunnage_status run(fold_state *f)
{
    const dn_ir *ir = f->ir;
    DN_TRY(dunnage_queue_create(ir->device, NULL, &f->emitter.queue));
    find_needs(f);
    for (size_t n = 0; n < ir->load_count; n++) {
        if (is_needed(f, n))
            DN_TRY(run_node(f, n));
    }
    for (uint32_t v = 0; v < ir->values.count; v++) {
        if (f->targets[v])
            DN_TRY(provide(f, v));
    }
    DN_TRY(dunnage_queue_finish(f->emitter.queue));
    for (size_t v = 0; v < ir->values.count; v++)
        DN_TRY(check_for_data_errors(f->targets[v]));
    /* The pool would keep their blocks for a run, which needs none. */
    if (f->cramped)
        dn_guards_trim(dn_allocator_guards(ir->device->allocator));
    if (f->heavy || f->cramped)
        dn_allocator_trim(ir->device->allocator);
    return DUNNAGE_OK;
}

dunnage_status dn_weights_compute(const dn_ir *ir, uint64_t ceiling, bool snug,
                                  dn_storage *const *targets)
{
    fold_state f = {.ir = ir,
                    .ceiling = ceiling,
                    .cramped = snug,
                    .targets = targets,
                    .storages = DN_TABLE(dn_storage *, ir->values.count),
                    .needed_until = DN_TABLE(size_t, ir->values.count)};
    /* Positions and masks are computed again for each shape, so they need foresight as a run does.
     */
    f.emitter = (dn_emitter){.ir = ir, .storages = f.storages, .repeated = ir->options.varying};
    const dunnage_status status = f.storages && f.needed_until ? run(&f) : DN_FAIL_MEMORY();

    for (size_t v = 0; f.storages && v < ir->values.count; v++)
        dn_storage_release(f.storages[v]);
    dunnage_queue_release(f.emitter.queue);
    dn_emitter_free(&f.emitter);
    free(f.storages);
    free(f.needed_until);
    return status;
}
