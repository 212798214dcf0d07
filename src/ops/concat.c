#include "ops/concat.h"

#include "base/integer.h"
#include "base/sized.h"
#include "ops/packed.h"
#include "ops/view.h"

#include <dunnage/view.h>

#include <stdlib.h>

/* A task takes about 3 KB of host memory, so more sources than this make several commands. */
enum { TASKS_PER_COMMAND = 1024 };

dunnage_status dn_tensors_create(size_t count, dunnage_tensor ***tensors)
{
    *tensors = calloc(count, sizeof(dunnage_tensor *));
    return *tensors ? DUNNAGE_OK : DN_FAIL_MEMORY();
}

void dn_tensors_release(size_t count, dunnage_tensor **tensors)
{
    for (size_t i = 0; i < count; i++)
        dunnage_tensor_release(tensors[i]);
    free(tensors);
}

static dunnage_status at_source(size_t index, dunnage_status status)
{
    if (status)
        dn_message_prefix("source %zu", index);
    return status;
}

typedef dunnage_status source_check(const dunnage_queue *, const char *, const dunnage_tensor *);

static dunnage_status check_sources(const dunnage_queue *queue, size_t count,
                                    dunnage_tensor *const *sources, source_check *check)
{
    DN_REQUIRE(count > 0 && sources, "there are no sources; expected 1 or more");
    for (size_t i = 0; i < count; i++)
        DN_TRY(at_source(i, check(queue, "it", sources[i])));
    return DUNNAGE_OK;
}

/* The result's view, laid out as the largest part is. */
static dunnage_status joined_view(dn_parts parts, dn_view *wanted)
{
    const dn_view *first = &parts.tensors[0]->view, *largest = first;
    dn_view alike = *first;
    int64_t total = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const dn_view *view = &parts.tensors[i]->view;
        alike.shape[parts.axis] = view->shape[parts.axis];
        DN_REQUIRE(dn_view_same_shape(view, &alike),
                   "source %zu has shape %s; expected %s, as source 0 has, but for axis %d", i,
                   dn_shape_text(view->rank, view->shape).text,
                   dn_shape_text(first->rank, first->shape).text, parts.axis);
        DN_REQUIRE(DN_ADD_FITS(total, view->shape[parts.axis], &total), "axis %d overflows",
                   parts.axis);
        if (view->shape[parts.axis] > largest->shape[parts.axis])
            largest = view;
    }
    *wanted = *first;
    wanted->shape[parts.axis] = total;
    DN_TRY(dn_shape_check(wanted->rank, wanted->shape));
    dn_view_pack_like(wanted, largest);
    return DUNNAGE_OK;
}

static int64_t joined_channels(dn_parts parts)
{
    for (size_t i = 1; i < parts.count; i++) {
        if (parts.tensors[i]->channels != parts.tensors[0]->channels)
            return DN_NOT_BLOCKED;
    }
    return dn_channels_after(parts.tensors[0], 1u << parts.axis);
}

static dunnage_status copy_parts(dunnage_queue *queue, dn_parts parts, dunnage_tensor *destination)
{
    dn_task *tasks = malloc(DN_MIN(parts.count, TASKS_PER_COMMAND) * sizeof *tasks);
    if (!tasks)
        return DN_FAIL_MEMORY();
    dunnage_status status = DUNNAGE_OK;
    size_t count = 0;
    int64_t start = 0;
    for (size_t i = 0; !status && i < parts.count; i++) {
        const int64_t extent = parts.tensors[i]->view.shape[parts.axis];
        if (extent > 0) {
            dn_task_move(&tasks[count], destination, parts.tensors[i]);
            dn_view_narrow(&tasks[count++].job.operands[DN_DESTINATION], parts.axis, start, extent);
        }
        start += extent;
        if (count == TASKS_PER_COMMAND || (count > 0 && i + 1 == parts.count)) {
            status = dn_op_run(queue, count, tasks);
            count = 0;
        }
    }
    free(tasks);
    return status;
}

static dunnage_status requantize_parts(dunnage_queue *queue, dn_parts parts,
                                       dunnage_tensor *destination)
{
    /* A part may start within a block. */
    dn_quantization plain;
    dunnage_tensor *whole = NULL;
    dunnage_status status = dn_quantization_unblock(queue, &destination->quantization,
                                                    &destination->view, 1u << parts.axis, &plain);
    status = dn_tensor_derive(status, destination, &destination->view, &plain, &whole);
    int64_t start = 0;
    for (size_t i = 0; !status && i < parts.count; i++) {
        const int64_t extent = parts.tensors[i]->view.shape[parts.axis];
        dunnage_tensor *part = NULL;
        status = dn_tensor_slice(whole, parts.axis, (dn_slice){start, extent, 1}, &part);
        if (!status)
            status = dunnage_op_quantize(queue, parts.tensors[i], part->view.dtype, NULL, &part);
        dunnage_tensor_release(part);
        start += extent;
    }
    dunnage_tensor_release(whole);
    return status;
}

static dunnage_status write_parts(dunnage_queue *queue, dn_parts parts, bool requantize,
                                  dunnage_tensor *destination)
{
    if (!requantize && parts.count <= TASKS_PER_COMMAND)
        return copy_parts(queue, parts, destination);

    dunnage_tensor **safe;
    DN_TRY(dn_tensors_create(parts.count, &safe));
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < parts.count; i++)
        status = dn_op_protect(queue, parts.tensors[i], destination, &safe[i]);
    parts.tensors = safe;
    if (!status)
        status = (requantize ? requantize_parts : copy_parts)(queue, parts, destination);
    dn_tensors_release(parts.count, safe);
    return status;
}

static dunnage_status requested_quantization(dunnage_queue *queue, dn_parts parts,
                                             const dunnage_concat_options *options, dn_view *wanted,
                                             dn_quantization *result)
{
    DN_REQUIRE(options->quantization, "quantization is NULL; expected one to requantize to");
    for (size_t i = 0; i < parts.count; i++)
        DN_TRY(at_source(i, dn_quantization_check_source("it", parts.tensors[i])));
    dunnage_quantization given;
    DN_TRY(DN_SIZED_READ(options->quantization, &given));
    if (options->dtype)
        wanted->dtype = options->dtype;
    else if (given.zero_point)
        wanted->dtype = given.zero_point->view.dtype;
    DN_TRY(dn_quantization_read(options->quantization, wanted, result));
    return dn_op_check_parameters(queue, result);
}

static dunnage_status kept_quantization(dunnage_queue *queue, dn_parts parts,
                                        const dunnage_concat_options *options,
                                        dn_quantization *result)
{
    DN_REQUIRE(options->policy == DUNNAGE_CONCAT_REFUSE ||
                   options->policy == DUNNAGE_CONCAT_PER_AXIS,
               "policy is %d; expected a dunnage_concat_policy", (int)options->policy);
    DN_REQUIRE(!options->quantization && !options->dtype,
               "a quantization or a dtype is given, but the policy is not to requantize");
    for (size_t i = 1; i < parts.count; i++)
        DN_TRY(at_source(i, dn_op_check_dtype("it", parts.tensors[i], "source 0",
                                              parts.tensors[0]->view.dtype)));
    return dn_quantization_join(queue, parts, options->policy == DUNNAGE_CONCAT_PER_AXIS, result);
}

static dunnage_status concat(dunnage_queue *queue, dn_parts parts,
                             const dunnage_concat_options *given, dunnage_tensor **result)
{
    DN_TRY(check_sources(queue, parts.count, parts.tensors, dn_op_check_source));
    DN_TRY(dn_axis_resolve(parts.axis, parts.tensors[0]->view.rank, &parts.axis));
    dunnage_concat_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    dn_view wanted;
    DN_TRY(joined_view(parts, &wanted));

    const bool requantize = options.policy == DUNNAGE_CONCAT_REQUANTIZE;
    dn_quantization quantization = {0};
    dunnage_tensor *destination;
    dunnage_status status =
        requantize ? requested_quantization(queue, parts, &options, &wanted, &quantization)
                   : kept_quantization(queue, parts, &options, &quantization);
    if (!status)
        status = dn_op_begin_as(queue, &wanted, &quantization, joined_channels(parts), result,
                                &destination);
    dn_quantization_release(&quantization);
    DN_TRY(status);
    return dn_op_end(write_parts(queue, parts, requantize, destination), destination, result);
}

static dunnage_status concat_rows(dunnage_queue *queue, size_t count,
                                  dunnage_tensor *const *sources, int axis, const void *options,
                                  dunnage_tensor **result)
{
    return concat(queue, (dn_parts){count, sources, axis}, options, result);
}

dunnage_status dunnage_op_concat(dunnage_queue *queue, size_t count, dunnage_tensor *const *sources,
                                 int axis, const dunnage_concat_options *options,
                                 dunnage_tensor **result)
{
    return dn_within("concat",
                     dn_op_on_rows(queue, count, sources, axis, concat_rows, options, result));
}

static dunnage_status stack(dunnage_queue *queue, size_t count, dunnage_tensor *const *sources,
                            int axis, const dunnage_concat_options *options,
                            dunnage_tensor **result)
{
    DN_TRY(check_sources(queue, count, sources, dn_op_check_weights));
    const dn_view *first = &sources[0]->view;
    DN_TRY(dn_axis_resolve(axis, first->rank + 1, &axis));
    for (size_t i = 1; i < count; i++) {
        const dn_view *view = &sources[i]->view;
        DN_REQUIRE(dn_view_same_shape(view, first) ||
                       sources[i]->packing.format != sources[0]->packing.format,
                   "source %zu has shape %s; expected %s, as source 0 has", i,
                   dn_shape_text(view->rank, dunnage_tensor_shape(sources[i])).text,
                   dn_shape_text(first->rank, dunnage_tensor_shape(sources[0])).text);
    }

    dunnage_tensor **layers;
    DN_TRY(dn_tensors_create(count, &layers));
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < count; i++)
        status = dunnage_tensor_unsqueeze(sources[i], DUNNAGE_LIST(axis), &layers[i]);
    if (!status)
        status = dn_op_on_rows(queue, count, layers, axis, concat_rows, options, result);
    dn_tensors_release(count, layers);
    return status;
}

dunnage_status dunnage_op_stack(dunnage_queue *queue, size_t count, dunnage_tensor *const *sources,
                                int axis, const dunnage_concat_options *options,
                                dunnage_tensor **result)
{
    return dn_within("stack", stack(queue, count, sources, axis, options, result));
}
