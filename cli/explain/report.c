/* The chain is rehearsed, which takes no memory at any size. While its tensors are small enough it
 * is also run on the CPU, over labels that show where each element came from. */
#include "device.h"
#include "explain.h"

#include <stdlib.h>

enum { MOST_LABELS = 1 << 24 };

typedef struct walk {
    dn_rehearsal *rehearsal;
    explain_call rehearsed, real; /* `real.x` is NULL once a tensor was too large. */
    int64_t limit;
    int storages;
    uint64_t storage_bytes;
    json_t *steps;
} walk;

static bool can_label(const walk *w)
{
    return dunnage_tensor_element_count(w->rehearsed.x) <= MOST_LABELS;
}

static json_t *kernels_json(const dn_kernel_tally *tally)
{
    json_t *kernels = json_array();
    for (size_t i = 0; i < tally->count; i++)
        kernels =
            cli_json_append(kernels, json_pack("{ss sI}", "name", tally->kernels[i].name,
                                               "launches", (json_int_t)tally->kernels[i].launches));
    return kernels;
}

static json_t *step_json(walk *w, const explain_step *step)
{
    const dn_rehearsal_report done = dn_rehearsal_take_report(w->rehearsal);
    const char *kind = !step->op ? "new" : done.allocations ? "copy" : "view";
    if (done.allocations) {
        w->storages++;
        w->storage_bytes = done.allocated_bytes;
    }
    json_t *kernels = done.too_large ? json_null() : json_object();
    for (size_t i = 0; !done.too_large && i < done.backend_count; i++)
        json_object_set_new(kernels, done.tallies[i].backend, kernels_json(&done.tallies[i]));
    return json_pack("{so ss ss si sI so}", "step", cli_json_text(step->text, (size_t)step->length),
                     "kind", kind, "reason", w->rehearsed.reason, "storage", w->storages - 1,
                     "storage_bytes", (json_int_t)w->storage_bytes, "kernels", kernels);
}

static int add_step(walk *w, const explain_step *step)
{
    const size_t size = w->real.x ? dunnage_tensor_byte_count(w->real.x) : 0;
    int32_t *labels = w->real.x ? cli_allocate(size + 1) : NULL;
    if (labels && dunnage_tensor_read(w->real.queue, w->real.x, labels, size)) {
        free(labels);
        return cli_fail_library();
    }
    json_t *entry = step_json(w, step);
    const bool failed =
        json_object_update_new(entry, explain_tensor_json(w->rehearsed.x, labels, w->limit));
    free(labels);
    w->steps = cli_json_append(w->steps, entry);
    return failed || !w->steps ? cli_fail("out of memory") : CLI_SUCCESS;
}

static int create_labels(walk *w, const explain_step *start)
{
    const size_t count = (size_t)dunnage_tensor_element_count(w->rehearsed.x);
    int32_t *labels = calloc(count + 1, sizeof *labels);
    if (!labels)
        return cli_fail("out of memory");
    for (size_t i = 0; i < count; i++)
        labels[i] = (int32_t)i + 1;
    const bool failed =
        dn_tensor_create_for(w->real.queue, DUNNAGE_INT32, start->count, start->numbers,
                             &w->real.x) ||
        dunnage_tensor_write(w->real.queue, w->real.x, labels, count * sizeof *labels);
    free(labels);
    return failed ? cli_fail_library() : CLI_SUCCESS;
}

static int begin(walk *w, const explain_chain *chain, dunnage_device *device)
{
    dunnage_device *cpu = NULL;
    const bool failed = dn_rehearsal_create(device, &w->rehearsal) ||
                        dunnage_device_open("cpu", NULL, &cpu) ||
                        dunnage_queue_create(cpu, NULL, &w->real.queue);
    dunnage_device_release(cpu);
    if (failed)
        return cli_fail_library();

    const explain_step *start = &chain->start;
    w->rehearsed.queue = dn_rehearsal_queue(w->rehearsal);
    if (dn_tensor_create_for(w->rehearsed.queue, chain->dtype, start->count, start->numbers,
                             &w->rehearsed.x))
        return cli_fail("%s: %s", start->text, dunnage_error_message());
    explain_because(&w->rehearsed, "its elements lie in row-major order");
    return can_label(w) && create_labels(w, start) ? CLI_FAILURE : add_step(w, start);
}

static int apply(explain_call *call, const explain_step *step)
{
    call->step = step;
    explain_because(call, "%s", step->op->reason);
    step->op->apply(call);
    return call->failed ? cli_fail("'%.*s': %s", step->length, step->text, call->reason)
                        : CLI_SUCCESS;
}

static int advance(walk *w, const explain_step *step)
{
    if (apply(&w->rehearsed, step))
        return CLI_FAILURE;
    if (!can_label(w)) {
        dunnage_tensor_release(w->real.x);
        w->real.x = NULL;
    }
    return w->real.x && apply(&w->real, step) ? CLI_FAILURE : add_step(w, step);
}

static int finish(const walk *w, dunnage_device *device, json_t **report)
{
    dunnage_device_info info = {.struct_size = sizeof info};
    if (dunnage_device_describe(device, &info))
        return cli_fail_library();
    *report = info.kind == DUNNAGE_DEVICE_CPU ? json_object() : cli_device_json(&info);
    return json_object_set(*report, "steps", w->steps) ? cli_fail("out of memory") : CLI_SUCCESS;
}

int explain_report(const explain_chain *chain, dunnage_device *device, int64_t limit,
                   json_t **report)
{
    walk w = {.real.real = true, .limit = limit, .steps = json_array()};
    int exit_status = begin(&w, chain, device);
    for (size_t i = 0; !exit_status && i < chain->count; i++)
        exit_status = advance(&w, &chain->steps[i]);
    if (!exit_status)
        exit_status = finish(&w, device, report);
    json_decref(w.steps);
    dunnage_tensor_release(w.real.x);
    dunnage_tensor_release(w.rehearsed.x);
    dunnage_queue_release(w.real.queue);
    dn_rehearsal_release(w.rehearsal);
    return exit_status;
}
