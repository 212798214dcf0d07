/* Making a graph, and adding what is not an op. */
#include "graph/graph.h"

#include "base/integer.h"
#include "base/sized.h"
#include "graph/budget.h"
#include "graph/workspace.h"
#include "ops/op.h"

#include <dunnage/tools.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static dunnage_status read_options(dunnage_device *device, const dunnage_graph_options *given,
                                   dunnage_graph_options *options)
{
    DN_TRY(DN_SIZED_READ(given, options));
    DN_REQUIRE((unsigned)options->layout <= DUNNAGE_LAYOUT_NHWC,
               "layout is %d; expected NCHW, NHWC or the default", (int)options->layout);
    DN_REQUIRE(options->alignment <= (uint64_t)DN_GIB,
               "alignment is %" PRIu64 "; the limit is 2^30", options->alignment);
    DN_REQUIRE(!options->workspace || options->workspace->device == device,
               "the workspace belongs to another device");
    DN_REQUIRE(!options->precision || dn_dtype_is_compute_float(options->precision),
               "precision is %d; expected float16, bfloat16, float32 or the default",
               (int)options->precision);

    /* The check needs each op's result, and its operands beside it. */
    if (options->check_finite)
        options->disabled_passes |= 1U << DUNNAGE_PASS_FUSE | 1U << DUNNAGE_PASS_COMPOSE |
                                    1U << DUNNAGE_PASS_IN_PLACE | 1U << DUNNAGE_PASS_RESIDUAL;
    const uint64_t limit = DN_MIN(device->backend->info.largest_allocation, (uint64_t)1 << 60);
    if (options->largest_block == 0 || options->largest_block > limit)
        options->largest_block = limit;
    if (options->alignment == 0)
        options->alignment = DN_STORAGE_ALIGNMENT;
    return DUNNAGE_OK;
}

static dunnage_status create(dunnage_device *device, const dunnage_graph_options *given,
                             dunnage_graph **graph)
{
    dunnage_graph_options options;
    DN_REQUIRE(device, "device is NULL");
    DN_REQUIRE(graph, "graph is NULL");
    DN_TRY(read_options(device, given, &options));
    dunnage_speeds speeds;
    DN_TRY(dn_speeds_read(device, options.speeds, &speeds));

    dunnage_graph *result = calloc(1, sizeof *result);
    if (!result)
        return DN_FAIL_MEMORY();
    result->speeds = speeds;
    result->timed = options.speeds;
    result->workspace = options.workspace ? dn_workspace_retain(options.workspace) : NULL;
    dunnage_status status = dn_tracer_init(&result->tracer, device, &options);
    if (!status)
        status = dn_queue_create_tracing(device, &result->tracer.base, &result->queue);
    if (status)
        dunnage_graph_release(result);
    else
        *graph = result;
    return status;
}

dunnage_status dunnage_graph_create(dunnage_device *device, const dunnage_graph_options *options,
                                    dunnage_graph **graph)
{
    return dn_within("graph_create", create(device, options, graph));
}

void dunnage_graph_release(dunnage_graph *graph)
{
    if (!graph)
        return;
    if (graph->queue)
        dn_queue_end_tracing(graph->queue);
    dunnage_queue_release(graph->queue);
    dn_ir_free(&graph->tracer.ir);
    if (graph->blueprint)
        dn_ir_drop_data(&graph->blueprint->whole.ir); /* Its programs may keep the rest. */
    dn_blueprint_release(graph->blueprint);
    dunnage_workspace_release(graph->workspace);
    dn_kept_release(graph->kept);
    free(graph);
}

dunnage_status dunnage_graph_keep(dunnage_graph *graph, void (*release)(void *context),
                                  void *context)
{
    DN_REQUIRE(graph && release, "graph_keep: %s is NULL", graph ? "release" : "graph");
    return dn_within("graph_keep", dn_kept_add(&graph->kept, release, context));
}

dunnage_queue *dunnage_graph_queue(dunnage_graph *graph)
{
    return graph ? graph->queue : NULL;
}

static dunnage_status check_open(const dunnage_graph *graph)
{
    DN_REQUIRE(graph, "graph is NULL");
    return dn_tracer_check_open(&graph->tracer);
}

static dunnage_status add_label(dunnage_graph *graph, const char *text, uint32_t *label)
{
    DN_TRY(check_open(graph));
    *label = 0;
    return text && *text ? dn_ir_add_label(&graph->tracer.ir, text, label) : DUNNAGE_OK;
}

dunnage_status dunnage_graph_set_label(dunnage_graph *graph, const char *label)
{
    uint32_t added;
    DN_TRY(dn_within("graph_set_label", add_label(graph, label, &added)));
    graph->tracer.label = added;
    return DUNNAGE_OK;
}

/* The kind of a new value, and its contiguous tensor. */
typedef struct declaration {
    dn_value_kind kind;
    dunnage_dtype dtype;
    int rank;
    const int64_t *shape;
} declaration;

static dunnage_status declare(dunnage_graph *graph, declaration declared, dunnage_tensor **tensor)
{
    dn_view view;
    dn_storage *storage;
    DN_TRY(check_open(graph));
    DN_REQUIRE(tensor, "tensor is NULL");
    DN_TRY(dn_view_contiguous(declared.dtype, declared.rank, declared.shape, &view));
    DN_TRY(dn_tracer_add_storage(&graph->tracer, declared.kind, &view, &storage));
    const dunnage_status status = dn_tensor_wrap(storage, &view, tensor);
    dn_storage_release(storage);
    return status;
}

static dn_value *value_of(dunnage_graph *graph, const dunnage_tensor *tensor)
{
    return &graph->tracer.ir.values.items[tensor->storage->traced.index];
}

/* There is room for the port. */
static void add_port(dunnage_graph *graph, dn_ports *ports, uint32_t label,
                     const dunnage_tensor *tensor)
{
    dn_value *value = value_of(graph, tensor);
    value->label = label;
    value->port = (uint32_t)ports->count;
    ports->items[ports->count++] =
        (dn_port){(uint32_t)tensor->storage->traced.index, label, tensor->view};
}

/* An input or a state. */
static dunnage_status add_named(dunnage_graph *graph, const char *name, declaration declared,
                                dunnage_tensor **tensor)
{
    uint32_t label;
    DN_TRY(add_label(graph, name, &label));
    dn_ir *ir = &graph->tracer.ir;
    dn_ports *ports = declared.kind == DN_VALUE_STATE ? &ir->states : &ir->inputs;
    DN_TRY(DN_ARRAY_RESERVE(ports, ports->count + 1));
    DN_TRY(declare(graph, declared, tensor));
    add_port(graph, ports, label, *tensor);
    return DUNNAGE_OK;
}

dunnage_status dunnage_graph_add_input(dunnage_graph *graph, const char *name, dunnage_dtype dtype,
                                       int rank, const int64_t *shape, dunnage_tensor **tensor)
{
    const declaration declared = {DN_VALUE_INPUT, dtype, rank, shape};
    return dn_within("graph_add_input", add_named(graph, name, declared, tensor));
}

dunnage_status dunnage_graph_add_state(dunnage_graph *graph, const char *name, dunnage_dtype dtype,
                                       int rank, const int64_t *shape, dunnage_tensor **tensor)
{
    const declaration declared = {DN_VALUE_STATE, dtype, rank, shape};
    return dn_within("graph_add_state", add_named(graph, name, declared, tensor));
}

void dn_graph_allow_updates(dunnage_graph *graph)
{
    graph->tracer.updates_inputs = true;
}

int64_t dn_graph_state_number(dunnage_graph *graph, const dunnage_tensor *tensor)
{
    const dn_value *value = value_of(graph, tensor);
    return value->kind == DN_VALUE_STATE ? (int64_t)value->port : -1;
}

static dunnage_status add_constant(dunnage_graph *graph, declaration declared, const void *data,
                                   bool copied, dunnage_tensor **tensor)
{
    dn_view view;
    DN_TRY(dn_view_contiguous(declared.dtype, declared.rank, declared.shape, &view));
    const size_t size = dn_dtype_bytes(view.dtype, dn_view_count(&view));
    DN_REQUIRE(data || size == 0 || !copied, "data is NULL; expected %zu bytes", size);
    void *copy = NULL;
    if (copied && size > 0) {
        if (!(copy = malloc(size)))
            return DN_FAIL_MEMORY();
        memcpy(copy, data, size);
    }

    const dunnage_status status = declare(graph, declared, tensor);
    if (status) {
        free(copy);
        return status;
    }
    value_of(graph, *tensor)->owns_data = copy != NULL;
    value_of(graph, *tensor)->data = copy ? copy : data;
    return DUNNAGE_OK;
}

dunnage_status dunnage_graph_add_constant(dunnage_graph *graph, dunnage_dtype dtype, int rank,
                                          const int64_t *shape, const void *data,
                                          dunnage_tensor **tensor)
{
    const declaration declared = {DN_VALUE_GIVEN, dtype, rank, shape};
    return dn_within("graph_add_constant", add_constant(graph, declared, data, false, tensor));
}

dunnage_status dunnage_graph_add_constant_copy(dunnage_graph *graph, dunnage_dtype dtype, int rank,
                                               const int64_t *shape, const void *data,
                                               dunnage_tensor **tensor)
{
    const declaration declared = {DN_VALUE_GIVEN, dtype, rank, shape};
    return dn_within("graph_add_constant_copy", add_constant(graph, declared, data, true, tensor));
}

dunnage_status dunnage_graph_add_lasting_constant(dunnage_graph *graph, dunnage_dtype dtype,
                                                  int rank, const int64_t *shape, const void *data,
                                                  dunnage_tensor **tensor)
{
    const declaration declared = {DN_VALUE_GIVEN, dtype, rank, shape};
    DN_TRY(dn_within("graph_add_lasting_constant",
                     add_constant(graph, declared, data, false, tensor)));
    value_of(graph, *tensor)->lasting = true;
    return DUNNAGE_OK;
}

dunnage_status dunnage_graph_add_tensor(dunnage_graph *graph, dunnage_dtype dtype, int rank,
                                        const int64_t *shape, dunnage_tensor **tensor)
{
    const declaration declared = {DN_VALUE_RESULT, dtype, rank, shape};
    return dn_within("graph_add_tensor", declare(graph, declared, tensor));
}

static dunnage_status add_placeholder(dunnage_graph *graph, size_t count,
                                      dunnage_tensor *const *inputs, declaration declared,
                                      dunnage_tensor **tensor)
{
    DN_TRY(check_open(graph));
    DN_REQUIRE(tensor, "tensor is NULL");
    DN_REQUIRE(inputs || count == 0, "inputs is NULL; expected %zu tensors", count);
    for (size_t i = 0; i < count; i++)
        DN_TRY(dn_op_check_weights(graph->queue, "an input", inputs[i]));

    dunnage_tensor *result = NULL;
    dn_use *uses = DN_TABLE(dn_use, count);
    dunnage_status status = uses ? declare(graph, declared, &result) : DN_FAIL_MEMORY();
    if (!status) {
        uses[0] = (dn_use){result->storage, result->view, DUNNAGE_ACCESS_WRITE, 0};
        for (size_t i = 0; i < count; i++)
            uses[i + 1] = (dn_use){inputs[i]->storage, inputs[i]->view, DUNNAGE_ACCESS_READ, 0};
        status = dn_tracer_add_opaque(&graph->tracer, NULL, count + 1, uses);
    }
    free(uses);
    if (status)
        dunnage_tensor_release(result);
    else
        *tensor = result;
    return status;
}

dunnage_status dunnage_graph_add_placeholder(dunnage_graph *graph, size_t count,
                                             dunnage_tensor *const *inputs, dunnage_dtype dtype,
                                             int rank, const int64_t *shape,
                                             dunnage_tensor **tensor)
{
    const declaration declared = {DN_VALUE_RESULT, dtype, rank, shape};
    return dn_within("graph_add_placeholder",
                     add_placeholder(graph, count, inputs, declared, tensor));
}

static dunnage_status add_output(dunnage_graph *graph, const char *name,
                                 const dunnage_tensor *tensor)
{
    uint32_t label;
    DN_TRY(add_label(graph, name, &label));
    DN_TRY(dn_op_check_source(graph->queue, "tensor", tensor));
    dn_ports *outputs = &graph->tracer.ir.outputs;
    DN_TRY(DN_ARRAY_RESERVE(outputs, outputs->count + 1));

    const dn_view *view = &tensor->view;
    dunnage_tensor *output;
    DN_TRY(declare(graph, (declaration){DN_VALUE_RESULT, view->dtype, view->rank, view->shape},
                   &output));
    dn_task copy = {.storages = {output->storage, tensor->storage}};
    dn_job_copy(&copy.job, &output->view, view);
    const dunnage_status status = graph->tracer.base.run(&graph->tracer.base, 1, &copy);
    if (!status) {
        value_of(graph, output)->kind = DN_VALUE_OUTPUT;
        add_port(graph, outputs, label, output);
    }
    dunnage_tensor_release(output);
    return status;
}

dunnage_status dunnage_graph_add_output(dunnage_graph *graph, const char *name,
                                        const dunnage_tensor *tensor)
{
    return dn_within("graph_add_output", add_output(graph, name, tensor));
}
