#include "part.h"

#include "allocator.h"
#include "memory.h"
#include "model.h"
#include "run.h"
#include "runner.h"

#include <pthread.h>

/* One input of the run at hand. */
typedef struct part_input {
    dunnage_model_port port;
    ep_value type;
    const void *address;
    size_t size;
    bool held;        /* The address is in the provider's memory. */
    void *downloaded; /* The elements of such an input, if they decide shapes. */
} part_input;

typedef struct ep_part {
    OrtNodeComputeInfo calls;
    ep_device *device;
    dunnage_model *model; /* NULL if nothing reads what its nodes give. */
    size_t input_count, output_count;

    pthread_mutex_t lock; /* For the rest; but under a budget, the device's `turn` is. */
    ep_runner runner;
    dunnage_queue *queue;
    part_input *inputs;
    dunnage_model_input *arguments;
    dunnage_tensor **results;
} ep_part;

/* As ep_memory_view, with a type and a shape. */
static OrtStatus *view_value(ep_part *part, const void *address, size_t size,
                             dunnage_access_mode mode, const dunnage_model_input *type,
                             dunnage_tensor **tensor)
{
    dunnage_tensor *bytes, *elements = NULL;
    EP_TRY(ep_memory_view(part->device, address, size, mode, &bytes));
    if (!bytes)
        return NULL;
    int64_t strides[EP_MAX_RANK], stride = 1;
    for (int axis = type->rank; axis-- > 0; stride *= type->shape[axis])
        strides[axis] = stride;
    dunnage_status status = dunnage_tensor_bitcast(bytes, type->dtype, &elements);
    if (!status)
        status = dunnage_tensor_restride(elements, type->rank, type->shape, strides,
                                         dunnage_tensor_offset(elements), tensor);
    dunnage_tensor_release(elements);
    dunnage_tensor_release(bytes);
    return ep_check(status);
}

/* ---- Inputs ---- */

static OrtStatus *describe_input(ep_part *part, const OrtKernelContext *context, size_t index)
{
    part_input *input = &part->inputs[index];
    const OrtValue *value;
    EP_TRY(ort->KernelContext_GetInput(context, index, &value));
    if (!value)
        return ep_fail(ORT_INVALID_ARGUMENT, "input '%s' is missing", input->port.name);
    EP_TRY(ep_value_read_tensor(value, &input->type));
    if (input->type.rank > EP_MAX_RANK)
        return ep_fail(ORT_NOT_IMPLEMENTED, "the rank of '%s' is above the limit of %d",
                       input->port.name, EP_MAX_RANK);
    EP_TRY(ort->GetTensorSizeInBytes(value, &input->size));
    EP_TRY(ort->GetTensorData(value, &input->address));
    input->held = input->size && ep_holds(value);
    if (input->held && input->port.shaping) {
        if (!(input->downloaded = malloc(input->size)))
            return ep_fail_memory();
        EP_TRY(ep_memory_read(input->address, input->downloaded, input->size));
        input->address = input->downloaded;
        input->held = false;
    }
    part->arguments[index] = (dunnage_model_input){
        .struct_size = sizeof(dunnage_model_input),
        .dtype = input->port.dtype,
        .rank = input->type.rank,
        .shape = input->type.shape,
        .data = input->size ? input->address : "",
    };
    return NULL;
}

/* Gives the argument a tensor if the device has its elements. */
static OrtStatus *locate_input(ep_part *part, size_t index)
{
    const part_input *input = &part->inputs[index];
    dunnage_model_input *argument = &part->arguments[index];
    return input->held ? view_value(part, input->address, input->size, DUNNAGE_ACCESS_READ,
                                    argument, &argument->tensor)
                       : NULL;
}

/* ---- Running ---- */

/* A model with cuts has no one program, and runs as it is compiled. */
static dunnage_status try_compiling(ep_part *part, dunnage_program **program)
{
    const dunnage_status status = ep_runner_open(&part->runner);
    if (status)
        return status;
    dunnage_runner *runner = part->runner.handle;
    return program ? dunnage_runner_prepare(runner, part->input_count, part->arguments, program)
                   : dunnage_runner_compute(part->queue, runner, part->input_count, part->arguments,
                                            NULL, part->results);
}

static OrtStatus *compile(ep_part *part, dunnage_program **program)
{
    for (int attempt = 0;; attempt++) {
        const dunnage_status status = try_compiling(part, program);
        if (!ep_runner_make_room(&part->runner, status, attempt))
            return ep_check(status);
    }
}

/* The program is the one that a runner's own run would use. It comes first, so that a budget goes
 * to it before any value. */
static OrtStatus *run_program(ep_part *part)
{
    dunnage_program *program = NULL;
    EP_TRY(compile(part, &program));
    for (size_t i = 0; i < part->input_count; i++) {
        const dunnage_model_input *argument = &part->arguments[i];
        dunnage_tensor *slot = dunnage_program_input(program, i);
        EP_TRY(locate_input(part, i));
        EP_TRY(ep_check(argument->tensor ? dunnage_op_copy(part->queue, argument->tensor, &slot)
                                         : dunnage_tensor_write(part->queue, slot, argument->data,
                                                                part->inputs[i].size)));
    }
    EP_TRY(ep_check(dunnage_program_run(part->queue, program)));
    for (size_t i = 0; i < part->output_count; i++)
        part->results[i] = dunnage_tensor_retain(dunnage_program_output(program, i));
    return NULL;
}

static OrtStatus *run_with_cuts(ep_part *part)
{
    for (size_t i = 0; i < part->input_count; i++)
        EP_TRY(locate_input(part, i));
    return compile(part, NULL);
}

static OrtStatus *give_output(ep_part *part, OrtKernelContext *context, size_t index)
{
    const dunnage_tensor *result = part->results[index];
    const dunnage_model_input type = {.dtype = dunnage_tensor_dtype(result),
                                      .rank = dunnage_tensor_rank(result),
                                      .shape = dunnage_tensor_shape(result)};
    OrtValue *value;
    void *address;
    size_t size;
    EP_TRY(ort->KernelContext_GetOutput(context, index, type.shape, (size_t)type.rank, &value));
    if (!value || dunnage_tensor_element_count(result) == 0)
        return NULL;
    EP_TRY(ort->GetTensorSizeInBytes(value, &size));
    EP_TRY(ort->GetTensorMutableData(value, &address));

    dunnage_tensor *target = NULL;
    if (ep_holds(value))
        EP_TRY(view_value(part, address, size, DUNNAGE_ACCESS_DISCARD, &type, &target));
    if (!target)
        return ep_check(dunnage_tensor_read(part->queue, result, address, size));
    const dunnage_status status = dunnage_op_copy(part->queue, result, &target);
    dunnage_tensor_release(target);
    return status ? ep_check(status) : ep_run_add(part->queue);
}

static OrtStatus *run_part(ep_part *part, OrtKernelContext *context)
{
    for (size_t i = 0; i < part->input_count; i++)
        EP_TRY(describe_input(part, context, i));
    EP_TRY(dunnage_model_has_cuts(part->model) ? run_with_cuts(part) : run_program(part));
    for (size_t i = 0; i < part->output_count; i++)
        EP_TRY(give_output(part, context, i));
    return NULL;
}

static OrtStatus *compute(OrtNodeComputeInfo *calls, void *state, OrtKernelContext *context)
{
    (void)state;
    ep_part *part = (ep_part *)calls;
    pthread_mutex_t *lock = part->device->budget ? &part->device->turn : &part->lock;
    pthread_mutex_lock(lock);
    OrtStatus *status = part->model ? run_part(part, context) : NULL;
    for (size_t i = 0; i < part->input_count; i++) {
        free(part->inputs[i].downloaded);
        dunnage_tensor_release(part->arguments[i].tensor);
        part->inputs[i].downloaded = NULL;
        part->arguments[i].tensor = NULL;
    }
    for (size_t i = 0; i < part->output_count; i++) {
        dunnage_tensor_release(part->results[i]);
        part->results[i] = NULL;
    }
    pthread_mutex_unlock(lock);
    return status;
}

/* ---- Making one ---- */

static OrtStatus *create_state(OrtNodeComputeInfo *calls, OrtNodeComputeContext *context,
                               void **state)
{
    (void)context;
    *state = calls;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *calls, void *state)
{
    (void)calls, (void)state;
}

/* ONNX Runtime lets an input that is declared as a scalar have any shape. */
static void loosen_shapes(ep_values inputs, bool open_extents)
{
    for (ep_value *input = inputs.items; input < inputs.items + inputs.count; input++) {
        if (input->rank == 0)
            input->rank = -1;
        for (int axis = 0; open_extents && axis < input->rank; axis++)
            input->shape[axis] = -1;
    }
}

/* The fused node has the inputs and the outputs in the order of its runs. */
static OrtStatus *read_model(ep_part *part, const OrtGraph *handle, const OrtNode *fused_handle,
                             bool open_extents)
{
    int64_t opset;
    EP_TRY(ep_graph_get_opset(handle, &opset));
    ep_graph graph;
    ep_node fused = {0};
    ep_writer writer = {0};
    OrtStatus *status = ep_graph_read(handle, &graph);
    if (!status)
        status = ep_fused_node_read(fused_handle, &fused);
    if (!status)
        loosen_shapes(fused.inputs, open_extents);
    const ep_graph model = {NULL, fused.inputs, fused.outputs, graph.node_count, graph.nodes};
    if (!status)
        status = ep_write_model(&writer, &model, opset);
    ep_node_free(&fused);
    ep_graph_free(&graph);
    if (!status)
        status = ep_check(dunnage_model_parse(
            writer.data, writer.size,
            DUNNAGE_OPTIONS(dunnage_model_options, .release = free, .context = writer.data),
            &part->model));
    if (status)
        free(writer.data);
    return status;
}

static OrtStatus *create_runner(ep_part *part, ep_part_options options)
{
    part->input_count = dunnage_model_input_count(part->model);
    part->inputs = calloc(part->input_count + 1, sizeof *part->inputs);
    part->arguments = calloc(part->input_count + 1, sizeof *part->arguments);
    part->results = calloc(part->output_count, sizeof(dunnage_tensor *));
    if (!part->inputs || !part->arguments || !part->results)
        return ep_fail_memory();
    for (size_t i = 0; i < part->input_count; i++) {
        part->inputs[i].port.struct_size = sizeof(dunnage_model_port);
        EP_TRY(ep_check(dunnage_model_describe_input(part->model, i, &part->inputs[i].port)));
    }
    part->runner = (ep_runner){part->device, part->model, options.precision, .seed = options.seed};
    ep_runner_begin(&part->runner);
    return ep_check(dunnage_queue_create(part->device->handle, NULL, &part->queue));
}

OrtStatus *ep_part_create(ep_device *device, ep_part_options options, const OrtGraph *graph,
                          const OrtNode *fused, OrtNodeComputeInfo **result)
{
    ep_part *part = malloc(sizeof *part);
    if (!part)
        return ep_fail_memory();
    *part = (ep_part){
        .calls = {.ort_version_supported = EP_API_VERSION,
                  .CreateState = create_state,
                  .Compute = compute,
                  .ReleaseState = release_state},
        .device = ep_device_retain(device),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    OrtStatus *status = ort->Node_GetNumOutputs(fused, &part->output_count);
    if (!status && part->output_count)
        status = read_model(part, graph, fused, options.open_extents);
    if (!status && part->output_count)
        status = create_runner(part, options);
    if (status)
        ep_part_release(&part->calls);
    else
        *result = &part->calls;
    return status;
}

void ep_part_release(OrtNodeComputeInfo *calls)
{
    ep_part *part = (ep_part *)calls;
    if (!part)
        return;
    if (part->runner.device)
        ep_runner_end(&part->runner);
    dunnage_queue_release(part->queue);
    dunnage_model_release(part->model);
    ep_device_release(part->device);
    free(part->inputs);
    free(part->arguments);
    free(part->results);
    free(part);
}
