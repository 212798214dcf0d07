/* Parts onto a device. */
#include "base/sized.h"
#include "formats/weights/progress.h"
#include "formats/weights/source.h"

#include <dunnage/tensor.h>

#include <stdlib.h>

typedef struct load {
    dn_source source;
    dn_progress progress;
    size_t count;
    dn_part *parts;
    dn_bulk_item *items; /* One for each part. */
    uint64_t *sizes;
} load;

static dunnage_status begin(load *job, const dunnage_weights *weights, size_t capacity,
                            const dunnage_weights_load_options *given)
{
    dunnage_weights_load_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    job->progress = (dn_progress){.function = options.progress, .context = options.context};
    job->parts = calloc(DN_MAX(capacity, 1), sizeof *job->parts);
    job->items = calloc(DN_MAX(capacity, 1), sizeof *job->items);
    job->sizes = calloc(DN_MAX(capacity, 1), sizeof *job->sizes);
    return job->parts && job->items && job->sizes ? dn_source_open(weights, &job->source)
                                                  : DN_FAIL_MEMORY();
}

static dunnage_status end(load *job, dunnage_status status)
{
    for (size_t i = 0; i < job->count; i++)
        dunnage_tensor_release(job->items[i].tensor);
    free(job->sizes);
    free(job->items);
    free(job->parts);
    dn_source_close(&job->source);
    return dn_within("weights_load", status);
}

static dunnage_status add(load *job, const dunnage_weights_part *asked)
{
    dn_part *part = &job->parts[job->count];
    DN_TRY(dn_part_locate(job->source.weights, asked, part));
    DN_TRY(dn_source_add(&job->source, part));
    const dn_view *view = &part->view;
    const uint64_t position = part->tensor->offset + dn_dtype_bytes(view->dtype, view->offset);
    job->sizes[job->count] = dn_part_size(part);
    job->items[job->count++] = (dn_bulk_item){view->dtype, view->rank, view->shape, position, NULL};
    job->progress.total += dn_part_size(part);
    return DUNNAGE_OK;
}

static dunnage_status read_item(void *context, size_t item, uint64_t offset, uint64_t size,
                                uint8_t *to)
{
    load *job = context;
    return dn_source_read(&job->source, &job->parts[item], offset, size, to);
}

static dunnage_status report(void *context, uint64_t done)
{
    load *job = context;
    return dn_progress_report(&job->progress, done);
}

/* Leaves each item with its part's tensor. */
static dunnage_status run(load *job, dunnage_device *device)
{
    DN_REQUIRE(device, "device is NULL");
    DN_TRY(report(job, 0));
    DN_TRY(dn_bulk_upload(&(dn_bulk){device, job->count, job->items, job->sizes, read_item,
                                     dn_source_is_sequential(&job->source), report, job}));
    DN_TRY(dn_source_check(&job->source));
    for (size_t i = 0; i < job->count; i++) {
        dunnage_tensor *stored = job->items[i].tensor;
        DN_TRY(dn_part_present(&job->parts[i], stored, &job->items[i].tensor));
        dunnage_tensor_release(stored);
    }
    return DUNNAGE_OK;
}

static dunnage_status load_parts(load *job, const dunnage_weights *weights, dunnage_device *device,
                                 size_t count, const dunnage_weights_part *parts,
                                 const dunnage_weights_load_options *options,
                                 dunnage_tensor **tensors)
{
    DN_REQUIRE(weights, "weights is NULL");
    DN_REQUIRE(count == 0 || (parts && tensors), "%s is NULL", parts ? "tensors" : "parts");
    DN_TRY(begin(job, weights, count, options));
    for (size_t i = 0; i < count; i++) {
        dunnage_weights_part asked;
        DN_TRY(dn_sized_read_item(parts, i, &asked, sizeof asked));
        DN_TRY(add(job, &asked));
    }
    DN_TRY(run(job, device));
    for (size_t i = 0; i < count; i++)
        tensors[i] = dunnage_tensor_retain(job->items[i].tensor);
    return DUNNAGE_OK;
}

dunnage_status dunnage_weights_load_parts(const dunnage_weights *weights, dunnage_device *device,
                                          size_t count, const dunnage_weights_part *parts,
                                          const dunnage_weights_load_options *options,
                                          dunnage_tensor **tensors)
{
    load job = {0};
    return end(&job, load_parts(&job, weights, device, count, parts, options, tensors));
}

dunnage_status dunnage_weights_load(const dunnage_weights *weights, dunnage_device *device,
                                    const char *name, dunnage_tensor **tensor)
{
    return dunnage_weights_load_parts(
        weights, device, 1, DUNNAGE_OPTIONS(dunnage_weights_part, .name = name), NULL, tensor);
}

static dunnage_status load_all(load *job, const dunnage_weights *weights, dunnage_device *device,
                               const dunnage_weights_load_options *options,
                               dunnage_tensor **tensors)
{
    DN_REQUIRE(weights, "weights is NULL");
    const size_t count = weights->tensors.count;
    DN_REQUIRE(tensors || count == 0, "tensors is NULL; expected room for %zu", count);
    DN_TRY(begin(job, weights, count, options));
    for (size_t i = 0; i < count; i++) {
        if (dn_stored_type_is_supported(&weights->tensors.items[i].type))
            DN_TRY(add(job, &(dunnage_weights_part){.name = dn_catalog_name(weights, i)}));
    }
    DN_TRY(run(job, device));
    for (size_t i = 0; i < count; i++)
        tensors[i] = NULL;
    for (size_t i = 0; i < job->count; i++)
        tensors[job->parts[i].index] = dunnage_tensor_retain(job->items[i].tensor);
    return DUNNAGE_OK;
}

dunnage_status dunnage_weights_load_all(const dunnage_weights *weights, dunnage_device *device,
                                        const dunnage_weights_load_options *options,
                                        dunnage_tensor **tensors)
{
    load job = {0};
    return end(&job, load_all(&job, weights, device, options, tensors));
}
