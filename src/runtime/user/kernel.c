/* Users' kernels: the checks that hold on every device, and launches as calls. */
#include "base/integer.h"
#include "base/sized.h"
#include "runtime/user/grid.h"
#include "runtime/user/image.h"
#include "runtime/user/split.h"
#include "runtime/user/use.h"

#include <dunnage/kernel.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ADDRESS_BYTES = 8, MOST_SPECIALIZATIONS = 1024, HIGHEST_BINDING = 4095 };

struct dunnage_kernel {
    dn_refcount references;
    dunnage_device *device; /* Retained. */
    dn_resource *resource;
    char name[128];
    size_t count, image_count;
    dunnage_parameter parameters[DN_MAX_PARAMETERS];
    dn_splits splits;
};

static dunnage_status check_parameter(const dunnage_parameter *parameter)
{
    const dunnage_passing passing = parameter->passing;
    DN_TRY(dn_access_mode_check(parameter->mode));
    DN_REQUIRE((unsigned)passing <= DUNNAGE_AS_STORAGE_IMAGE,
               "passing is %d; expected a dunnage_passing", passing);
    DN_REQUIRE(parameter->mode == DUNNAGE_ACCESS_READ ||
                   (passing != DUNNAGE_AS_UNIFORM_BUFFER && passing != DUNNAGE_AS_SAMPLED_IMAGE),
               "a uniform buffer or a sampled image can only be read");
    DN_REQUIRE(parameter->set < DN_MAX_SETS && parameter->binding <= HIGHEST_BINDING,
               "set %u, binding %u; the highest are %d and %d", parameter->set, parameter->binding,
               DN_MAX_SETS - 1, HIGHEST_BINDING);
    DN_REQUIRE(parameter->offset % ADDRESS_BYTES == 0 && parameter->offset < DN_MAX_CONSTANT_BYTES,
               "offset is %u; expected a multiple of %d below %d", parameter->offset, ADDRESS_BYTES,
               DN_MAX_CONSTANT_BYTES);
    return DUNNAGE_OK;
}

static bool share_a_place(const dunnage_parameter *a, const dunnage_parameter *b)
{
    if (dn_passes_by_binding(a->passing) != dn_passes_by_binding(b->passing))
        return false;
    return dn_passes_by_binding(a->passing) ? a->set == b->set && a->binding == b->binding
                                            : a->offset == b->offset;
}

/* Points the options at a copy of their parameters that has today's stride. */
static dunnage_status read_parameters(dunnage_kernel_options *options, dunnage_parameter *copy)
{
    DN_REQUIRE(options->parameter_count <= DN_MAX_PARAMETERS,
               "parameter_count is %zu; the limit is %d", options->parameter_count,
               DN_MAX_PARAMETERS);
    DN_REQUIRE(options->parameters || !options->parameter_count, "parameters is NULL");
    for (size_t i = 0; i < options->parameter_count; i++)
        DN_TRY(dn_within("parameters",
                         dn_sized_read_item(options->parameters, i, &copy[i], sizeof *copy)));
    options->parameters = copy;
    return DUNNAGE_OK;
}

static dunnage_status check_options(const dunnage_kernel_options *options)
{
    DN_REQUIRE(options->specialization_count <= MOST_SPECIALIZATIONS,
               "specialization_count is %zu; the limit is %d", options->specialization_count,
               MOST_SPECIALIZATIONS);
    DN_REQUIRE(options->specializations || !options->specialization_count,
               "specializations is NULL");

    for (size_t i = 0; i < options->parameter_count; i++) {
        if (check_parameter(&options->parameters[i])) {
            dn_message_prefix("parameter %zu", i);
            return DUNNAGE_INVALID_ARGUMENT;
        }
        for (size_t k = 0; options->spirv && k < i; k++)
            DN_REQUIRE(!share_a_place(&options->parameters[k], &options->parameters[i]),
                       "parameters %zu and %zu have the same offset or binding", k, i);
    }
    for (size_t i = 0; i < options->specialization_count; i++) {
        for (size_t k = 0; k < i; k++)
            DN_REQUIRE(options->specializations[k].id != options->specializations[i].id,
                       "specialization constant %u is given twice", options->specializations[i].id);
    }
    return DUNNAGE_OK;
}

static dunnage_status create(dunnage_device *device, const dunnage_kernel_options *given,
                             dunnage_kernel **kernel)
{
    DN_REQUIRE(device, "device is NULL");
    DN_REQUIRE(kernel, "kernel is NULL; expected where to put it");
    dunnage_kernel_options options;
    dunnage_parameter parameters[DN_MAX_PARAMETERS] = {0};
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_TRY(read_parameters(&options, parameters));
    DN_TRY(check_options(&options));
    dn_splits splits;
    DN_TRY(dn_splits_read(&options, &splits));
    if (!options.entry)
        options.entry = "main";

    dunnage_kernel *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dunnage_kernel){.references = 1,
                             .device = dunnage_device_retain(device),
                             .count = options.parameter_count,
                             .splits = splits};
    snprintf(made->name, sizeof made->name, "%s", options.name ? options.name : "kernel");
    for (size_t i = 0; i < made->count; i++) {
        made->parameters[i] = options.parameters[i];
        made->image_count += dn_passes_image(options.parameters[i].passing);
    }
    dn_backend *backend = device->backend;
    const dunnage_status status =
        made->image_count && !backend->calls->image_create
            ? DN_FAIL(DUNNAGE_UNSUPPORTED, "only a Vulkan device has images")
            : backend->calls->kernel_create(backend, &options, &made->resource);
    if (status)
        dunnage_kernel_release(made);
    else
        *kernel = made;
    return status;
}

dunnage_status dunnage_kernel_create(dunnage_device *device, const dunnage_kernel_options *options,
                                     dunnage_kernel **kernel)
{
    return dn_within("kernel_create", create(device, options, kernel));
}

dunnage_kernel *dunnage_kernel_retain(dunnage_kernel *kernel)
{
    if (kernel)
        dn_refcount_retain(&kernel->references);
    return kernel;
}

void dunnage_kernel_release(dunnage_kernel *kernel)
{
    if (!kernel || !dn_refcount_release(&kernel->references))
        return;
    dn_resource_release(kernel->resource);
    dunnage_device_release(kernel->device);
    free(kernel);
}

/* Its uses are the kernel's tensors, and then the grid if that is data. */
typedef struct launch_call {
    dn_call base;
    dunnage_kernel *kernel; /* These are retained. */
    dunnage_image *images[DN_MAX_PARAMETERS];
    dn_launch launch; /* But for its arguments. */
    bool splits;      /* Its uses are then in the order of dn_splits. */
} launch_call;

static dunnage_status prepare_launch(const dn_call *base, size_t count, const dn_use *uses,
                                     dn_body *body)
{
    const launch_call *call = (const launch_call *)base;
    const dunnage_kernel *kernel = call->kernel;
    dunnage_image *const *images = call->images;
    dn_launch_argument arguments[DN_MAX_PARAMETERS];
    for (size_t i = 0; i < kernel->count; i++) {
        if (dn_passes_image(kernel->parameters[i].passing)) {
            DN_TRY(dn_image_declare(body, *images, kernel->parameters[i].mode));
            arguments[i] = (dn_launch_argument){.image = (*images++)->resource};
        } else {
            arguments[i] = (dn_launch_argument){.view = &uses->view, .place = dn_use_place(uses)};
            uses++;
        }
    }
    if (call->splits) {
        const dn_launch_argument result = arguments[0];
        arguments[0] = arguments[kernel->splits.result];
        arguments[kernel->splits.result] = result;
    }
    DN_TRY(dn_body_keep(body, kernel->resource));
    dn_launch launch = call->launch;
    launch.arguments = arguments;
    if (count > kernel->count - kernel->image_count)
        launch.indirect = dn_use_place(uses);
    return kernel->device->backend->calls->prepare_launch(kernel->resource, &launch, &body->code);
}

static void destroy_launch(dn_call *base)
{
    launch_call *call = (launch_call *)base;
    for (size_t i = 0; i < call->kernel->image_count; i++)
        dunnage_image_release(call->images[i]);
    dunnage_kernel_release(call->kernel);
    free(call);
}

const dn_splits *dn_call_splits(const dn_call *call)
{
    const launch_call *launch = (const launch_call *)call;
    return call->prepare == prepare_launch && launch->splits ? &launch->kernel->splits : NULL;
}

dunnage_status dn_call_narrow(const dn_call *call, const dn_view *result, const dn_box *box,
                              dn_call **piece)
{
    launch_call *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = *(const launch_call *)call;
    atomic_init(&made->base.references, 1);
    dunnage_kernel_retain(made->kernel);
    dn_splits_narrow_grid(dn_call_splits(call), result, box, made->launch.groups);
    *piece = &made->base;
    return DUNNAGE_OK;
}

static dunnage_status list_uses(const dunnage_queue *queue, const dunnage_kernel *kernel,
                                const dunnage_launch_options *options, dn_use *uses)
{
    const size_t tensor_count = kernel->count - kernel->image_count;
    DN_REQUIRE(options->tensor_count == tensor_count && options->image_count == kernel->image_count,
               "it is given %zu tensors and %zu images; expected %zu and %zu",
               options->tensor_count, options->image_count, tensor_count, kernel->image_count);
    DN_REQUIRE(options->tensors || !tensor_count, "tensors is NULL");
    DN_REQUIRE(options->images || !kernel->image_count, "images is NULL");
    for (size_t i = 0; i < kernel->image_count; i++)
        DN_TRY(dn_image_check(queue, options->images[i]));

    for (size_t i = 0, index = 0; i < kernel->count; i++) {
        const dunnage_parameter *parameter = &kernel->parameters[i];
        if (dn_passes_image(parameter->passing))
            continue;
        dn_use *use = &uses[index];
        DN_TRY(dn_use_of(queue, index, options->tensors[index], parameter->mode, use));
        if (parameter->passing == DUNNAGE_AS_VIEW)
            DN_REQUIRE(dunnage_dtype_bits(use->view.dtype) >= 8,
                       "tensor %zu has 4-bit elements, which cannot be passed as a view", index);
        else
            DN_REQUIRE(dn_view_is_contiguous(&use->view),
                       "tensor %zu is not contiguous; copy it, or pass it as a view", index);
        /* What the strictest device asks of a binding, so that a graph's plan suits any. */
        if (dn_passes_by_binding(parameter->passing))
            use->alignment = DN_STORAGE_ALIGNMENT;
        index++;
    }
    return DUNNAGE_OK;
}

static dunnage_status read_grid(int rank, const int64_t *groups, dn_launch *launch, int64_t *total)
{
    DN_REQUIRE(rank >= 1 && rank <= 3 && groups, "the grid has %d axes; expected a list of 1 to 3",
               rank);
    *total = 1;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t count = axis < rank ? groups[axis] : 1;
        DN_REQUIRE(count >= 0 && count <= UINT32_MAX && DN_MUL_FITS(*total, count, total),
                   "the grid is %s; expected 0 to 2^32 - 1 groups an axis, and under 2^63 in all",
                   dn_shape_text(rank, groups).text);
        launch->groups[axis] = (uint32_t)count;
    }
    return DUNNAGE_OK;
}

static dunnage_status launch_kernel(dunnage_queue *queue, dunnage_kernel *kernel, int rank,
                                    const int64_t *groups, const dunnage_launch_options *given)
{
    DN_REQUIRE(queue, "queue is NULL");
    DN_REQUIRE(kernel->device == dunnage_queue_device(queue),
               "it is on another device than the queue");
    dunnage_launch_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_REQUIRE(options.constants_size <= DN_MAX_CONSTANT_BYTES,
               "constants_size is %zu; the limit is %d", options.constants_size,
               DN_MAX_CONSTANT_BYTES);
    DN_REQUIRE(options.constants || !options.constants_size, "constants is NULL");
    dn_launch launch = {.constants_size = options.constants_size,
                        .count = kernel->count,
                        .parameters = kernel->parameters};
    if (options.constants_size)
        memcpy(launch.constants, options.constants, options.constants_size);
    int64_t total;
    dn_use uses[DN_MAX_PARAMETERS + 1];
    DN_TRY(read_grid(rank, groups, &launch, &total));
    DN_TRY(list_uses(queue, kernel, &options, uses));
    if (options.counts)
        DN_TRY(dn_grid_check(queue, options.counts, rank));
    const bool splits = kernel->splits.count > 0 && !options.counts;
    if (splits)
        DN_TRY(dn_splits_arrange(&kernel->splits, options.tensor_count, uses));
    if (!total)
        return DUNNAGE_OK;

    launch_call *call = malloc(sizeof *call);
    if (!call)
        return DN_FAIL_MEMORY();
    *call =
        (launch_call){.base = {.references = 1,
                               .label = kernel->name,
                               .on_host = kernel->device->backend->info.kind == DUNNAGE_DEVICE_CPU,
                               .prepare = prepare_launch,
                               .destroy = destroy_launch},
                      .kernel = dunnage_kernel_retain(kernel),
                      .launch = launch,
                      .splits = splits};
    for (size_t i = 0; i < options.image_count; i++)
        call->images[i] = dunnage_image_retain(options.images[i]);
    size_t count = options.tensor_count;
    dunnage_tensor *grid = NULL;
    dunnage_status status =
        options.counts ? dn_grid_bound(queue, options.counts, launch.groups, &grid) : DUNNAGE_OK;
    if (!status && grid)
        status = dn_use_of(queue, count, grid, DUNNAGE_ACCESS_READ, &uses[count]);
    if (!status)
        status = dn_queue_call(queue, &call->base, count + (grid != NULL), uses);
    dunnage_tensor_release(grid);
    dn_call_release(&call->base);
    return status;
}

dunnage_status dunnage_kernel_launch(dunnage_queue *queue, dunnage_kernel *kernel, int rank,
                                     const int64_t *groups, const dunnage_launch_options *options)
{
    DN_REQUIRE(kernel, "kernel_launch: kernel is NULL");
    return dn_within(kernel->name, launch_kernel(queue, kernel, rank, groups, options));
}
