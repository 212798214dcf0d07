/* Writing safetensors. */
#include "base/file.h"
#include "base/sized.h"
#include "formats/weights/json.h"
#include "formats/weights/progress.h"

#include <dunnage/quantization.h>
#include <dunnage/queue.h>
#include <dunnage/tensor.h>
#include <dunnage/view.h>

#include <stdlib.h>

/* All that passes through host memory at a time. */
enum { SLAB_SIZE = 16 << 20 };

typedef struct save {
    size_t count;
    const char *const *names;
    dunnage_tensor *const *tensors;
    size_t *order; /* The widest types first, so that every tensor is aligned with no gaps. */
    char *header;
    size_t header_size;
    uint8_t *slab;
    dn_progress progress;
    uint64_t done;
} save;

static dunnage_status check_tensor(const dunnage_tensor *tensor)
{
    DN_REQUIRE(tensor, "it is NULL");
    dunnage_quantization quantization = {.struct_size = sizeof quantization};
    DN_TRY(dunnage_tensor_get_quantization(tensor, &quantization));
    const bool is_quantized = quantization.scale != NULL;
    dunnage_tensor_release(quantization.scale);
    dunnage_tensor_release(quantization.zero_point);
    if (is_quantized)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "it is quantized, which safetensors cannot say; "
                                            "dequantize it, or save its integers and scales apart");
    if (dunnage_tensor_packing(tensor, NULL))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "it is packed as %s, which safetensors cannot say; dequantize it, or save "
                       "a view of its bytes",
                       dunnage_tensor_packing(tensor, NULL));
    if (dunnage_tensor_channels(tensor) >= 0)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "its channels are blocked, which safetensors cannot "
                                            "say; convert its layout");
    if (!dn_safetensors_type_name(dunnage_tensor_dtype(tensor)))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "safetensors has no type for %s",
                       dunnage_dtype_name(dunnage_tensor_dtype(tensor)));
    return DUNNAGE_OK;
}

/* Jansson takes only UTF-8, and does not tell that failure from lack of memory. */
static dunnage_status fail_to_encode(const char *text)
{
    json_error_t error = {0};
    json_decref(json_pack_ex(&error, 0, "s", text));
    DN_REQUIRE(json_error_code(&error) != json_error_invalid_utf8, "'%.200s' is not UTF-8", text);
    return DN_FAIL_MEMORY();
}

/* Takes the value over. */
static dunnage_status add_member(json_t *object, const char *name, json_t *value)
{
    if (json_object_get(object, name)) {
        json_decref(value);
        return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, "the name '%.200s' is repeated", name);
    }
    return json_object_set_new(object, name, value) ? fail_to_encode(name) : DUNNAGE_OK;
}

static dunnage_status describe_metadata(const dunnage_weights_save_options *options, json_t *header)
{
    if (options->metadata_count == 0)
        return DUNNAGE_OK;
    DN_REQUIRE(options->metadata_keys && options->metadata_values, "its keys or values are NULL");
    json_t *metadata = json_object();
    DN_TRY(add_member(header, DN_SAFETENSORS_METADATA, metadata));
    for (size_t i = 0; i < options->metadata_count; i++) {
        const char *key = options->metadata_keys[i], *text = options->metadata_values[i];
        DN_REQUIRE(key && text, "%s %zu is NULL", key ? "value" : "key", i);
        json_t *value = json_string(text);
        DN_TRY(value ? add_member(metadata, key, value) : fail_to_encode(text));
    }
    return DUNNAGE_OK;
}

static json_t *describe_tensor(const dunnage_tensor *tensor, uint64_t offset)
{
    const uint64_t end = offset + dunnage_tensor_byte_count(tensor);
    json_t *shape = json_array();
    bool failed = false;
    for (int axis = 0; axis < dunnage_tensor_rank(tensor); axis++)
        failed |=
            json_array_append_new(shape, json_integer(dunnage_tensor_shape(tensor)[axis])) != 0;
    json_t *entry = failed
                        ? NULL
                        : json_pack("{ss sO s[II]}", "dtype",
                                    dn_safetensors_type_name(dunnage_tensor_dtype(tensor)), "shape",
                                    shape, "data_offsets", (json_int_t)offset, (json_int_t)end);
    json_decref(shape);
    return entry;
}

static dunnage_status describe_tensors(save *job, json_t *header)
{
    size_t placed = 0;
    for (int bits = 64; bits >= 8; bits /= 2) {
        for (size_t i = 0; i < job->count; i++) {
            const dunnage_tensor *tensor = job->tensors[i];
            if (dunnage_dtype_bits(dunnage_tensor_dtype(tensor)) != bits)
                continue;
            DN_TRY(add_member(header, job->names[i], describe_tensor(tensor, job->progress.total)));
            job->order[placed++] = i;
            job->progress.total += dunnage_tensor_byte_count(tensor);
            DN_REQUIRE(job->progress.total <= (uint64_t)DN_MAX_ELEMENTS,
                       "the tensors have more than 2^55 bytes");
        }
    }
    return DUNNAGE_OK;
}

static dunnage_status encode_header(save *job, const dunnage_weights_save_options *options,
                                    json_t *header)
{
    DN_TRY(dn_within("metadata", describe_metadata(options, header)));
    DN_TRY(describe_tensors(job, header));
    const size_t size = json_dumpb(header, NULL, 0, JSON_COMPACT);
    job->header_size = dn_round_up(size, sizeof(uint64_t));
    if (job->header_size > DN_WEIGHTS_MAX_JSON_SIZE)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the header has %zu bytes, more than the limit of %d",
                       job->header_size, DN_WEIGHTS_MAX_JSON_SIZE);
    if (size == 0 || !(job->header = malloc(job->header_size)))
        return DN_FAIL_MEMORY();
    memset(job->header, ' ', job->header_size);
    return json_dumpb(header, job->header, size, JSON_COMPACT) ? DUNNAGE_OK : DN_FAIL_MEMORY();
}

/* The axes before `axis` have extent 1. */
static dunnage_status write_view(save *job, dn_file_writer *writer, dunnage_queue *queue,
                                 const dunnage_tensor *view, int axis)
{
    const uint64_t size = dunnage_tensor_byte_count(view);
    if (size <= SLAB_SIZE) {
        DN_TRY(dunnage_tensor_read(queue, view, job->slab, size));
        DN_TRY(dn_file_append(writer, (dn_bytes){job->slab, size}));
        return dn_progress_report(&job->progress, job->done += size);
    }
    const int64_t extent = dunnage_tensor_shape(view)[axis];
    const int64_t step = DN_MAX(SLAB_SIZE / ((int64_t)size / extent), 1);
    for (int64_t start = 0; start < extent; start += step) {
        dunnage_tensor *slab;
        DN_TRY(dunnage_tensor_slice(view, axis, start, start + step, 1, &slab));
        const dunnage_status status = write_view(job, writer, queue, slab, axis + 1);
        dunnage_tensor_release(slab);
        DN_TRY(status);
    }
    return DUNNAGE_OK;
}

static dunnage_status produce(void *context, dn_file_writer *writer)
{
    save *job = context;
    const uint64_t header_size = job->header_size;
    DN_TRY(dn_progress_report(&job->progress, job->done = 0));
    DN_TRY(dn_file_append(writer, (dn_bytes){&header_size, sizeof header_size}));
    DN_TRY(dn_file_append(writer, (dn_bytes){job->header, job->header_size}));
    for (size_t i = 0; i < job->count; i++) {
        const dunnage_tensor *tensor = job->tensors[job->order[i]];
        dunnage_queue *queue;
        DN_TRY(dunnage_queue_create(dunnage_tensor_device(tensor), NULL, &queue));
        const dunnage_status status = write_view(job, writer, queue, tensor, 0);
        dunnage_queue_release(queue);
        DN_TRY(dn_within_tensor(dn_text_of(job->names[job->order[i]]), status));
    }
    return DUNNAGE_OK;
}

static dunnage_status check_tensors(const save *job)
{
    DN_REQUIRE(job->count == 0 || (job->names && job->tensors), "%s is NULL",
               job->names ? "tensors" : "names");
    for (size_t i = 0; i < job->count; i++) {
        DN_REQUIRE(job->names[i], "name %zu is NULL", i);
        DN_REQUIRE(strcmp(job->names[i], DN_SAFETENSORS_METADATA) != 0,
                   "safetensors keeps the name " DN_SAFETENSORS_METADATA " for itself");
        DN_TRY(dn_within_tensor(dn_text_of(job->names[i]), check_tensor(job->tensors[i])));
    }
    return DUNNAGE_OK;
}

static dunnage_status write_file(save *job, const char *path,
                                 const dunnage_weights_save_options *given)
{
    dunnage_weights_save_options options;
    DN_REQUIRE(path, "path is NULL");
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_TRY(check_tensors(job));
    job->progress = (dn_progress){.function = options.progress, .context = options.context};
    job->order = calloc(job->count + 1, sizeof *job->order);
    json_t *header = json_object();
    const dunnage_status status =
        job->order && header ? encode_header(job, &options, header) : DN_FAIL_MEMORY();
    json_decref(header);
    DN_TRY(status);
    job->slab = malloc(DN_MIN(job->progress.total + 1, SLAB_SIZE));
    return job->slab ? dn_file_produce(path, produce, job) : DN_FAIL_MEMORY();
}

dunnage_status dunnage_weights_save(const char *path, size_t count, const char *const *names,
                                    dunnage_tensor *const *tensors,
                                    const dunnage_weights_save_options *options)
{
    save job = {.count = count, .names = names, .tensors = tensors};
    const dunnage_status status = write_file(&job, path, options);
    free(job.slab);
    free(job.header);
    free(job.order);
    return dn_within("weights_save", status);
}
