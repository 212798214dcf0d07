/* Graphs whose inputs and outputs are bound to the caller's tensors, and their programs. */
#include "native.h"

#include <dunnage/tools.h>

FUNCTION(workspace_create)
{
    dunnage_queue *queue;
    if (!PyArg_ParseTuple(arguments, "O&", to_queue, &queue))
        return NULL;
    dunnage_workspace *workspace;
    return wrap(dunnage_workspace_create(dunnage_queue_device(queue), &workspace), WORKSPACE,
                &workspace);
}

FUNCTION(rewrites)
{
    (void)arguments;
    PyObject *list = PyList_New(0);
    for (dunnage_rewrite rewrite = 0; list && dunnage_rewrite_name(rewrite); rewrite++) {
        PyObject *name = text_of(dunnage_rewrite_name(rewrite));
        if (!name || PyList_Append(list, name) < 0)
            Py_CLEAR(list);
        Py_XDECREF(name);
    }
    return list;
}

int to_graph_options(PyObject *object, void *options)
{
    dunnage_graph_options *graph = &((graph_options *)options)->graph;
    dunnage_speeds *speeds = &((graph_options *)options)->speeds;
    *graph = (dunnage_graph_options){.struct_size = sizeof *graph};
    *speeds = (dunnage_speeds){.struct_size = sizeof *speeds};
    int precision, check_finite;
    PyObject *given;
    if (!PyArg_ParseTuple(object, "ipO&O&O&IO", &precision, &check_finite, to_uint64,
                          &graph->memory_budget, to_uint64, &graph->arena_budget, to_uint64,
                          &graph->pinned_limit, &graph->disabled_rewrites, &given))
        return false;
    graph->precision = precision;
    graph->check_finite = check_finite;
    if (given == Py_None)
        return true;
    graph->speeds = speeds;
    return PyArg_ParseTuple(given, "ddddddd", &speeds->float32_flops, &speeds->float16_flops,
                            &speeds->memory_bytes_per_second, &speeds->bus_bytes_per_second,
                            &speeds->kernel_seconds, &speeds->copy_bytes_per_second,
                            &speeds->wait_seconds);
}

FUNCTION(graph_create)
{
    dunnage_queue *queue;
    dunnage_workspace *workspace;
    graph_options options;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_queue, &queue, to_workspace, &workspace,
                          to_graph_options, &options))
        return NULL;
    options.graph.bind_inputs = options.graph.bind_outputs = true;
    options.graph.tensors_exist = true;
    options.graph.workspace = workspace;
    dunnage_graph *graph;
    const dunnage_status status =
        dunnage_graph_create(dunnage_queue_device(queue), &options.graph, &graph);
    if (!status)
        dn_graph_allow_updates(graph);
    return wrap(status, GRAPH, &graph);
}

FUNCTION(graph_queue)
{
    dunnage_graph *graph;
    if (!PyArg_ParseTuple(arguments, "O&", to_graph, &graph))
        return NULL;
    dunnage_queue *queue = dunnage_queue_retain(dunnage_graph_queue(graph));
    return wrap(DUNNAGE_OK, QUEUE, &queue);
}

FUNCTION(graph_input)
{
    dunnage_graph *graph;
    const char *name;
    int dtype;
    integers shape;
    if (!PyArg_ParseTuple(arguments, "O&siO&", to_graph, &graph, &name, &dtype, to_integers,
                          &shape))
        return NULL;
    dunnage_tensor *tensor;
    return wrap(dunnage_graph_add_input(graph, name, dtype, shape.count, shape.values, &tensor),
                TENSOR, &tensor);
}

FUNCTION(graph_state_number)
{
    dunnage_graph *graph;
    dunnage_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_graph, &graph, to_tensor, &tensor))
        return NULL;
    return PyLong_FromLongLong(dn_graph_state_number(graph, tensor));
}

FUNCTION(graph_tensor)
{
    dunnage_graph *graph;
    int dtype;
    integers shape;
    if (!PyArg_ParseTuple(arguments, "O&iO&", to_graph, &graph, &dtype, to_integers, &shape))
        return NULL;
    dunnage_tensor *tensor;
    return wrap(dunnage_graph_add_tensor(graph, dtype, shape.count, shape.values, &tensor), TENSOR,
                &tensor);
}

bool check_packed(const Py_buffer *buffer, dunnage_dtype dtype, const integers *shape)
{
    uint64_t bits = (uint64_t)dunnage_dtype_bits(dtype);
    bool overflow = false;
    for (int axis = 0; axis < shape->count; axis++)
        overflow |= __builtin_mul_overflow(bits, shape->values[axis], &bits);
    if (!overflow && bits / 8 + (bits % 8 != 0) == (uint64_t)buffer->len)
        return true;
    PyErr_Format(PyExc_ValueError, "%zd bytes are not the elements of that shape and type",
                 buffer->len);
    return false;
}

FUNCTION(graph_constant)
{
    dunnage_graph *graph;
    int dtype;
    integers shape;
    Py_buffer buffer;
    if (!PyArg_ParseTuple(arguments, "O&iO&y*", to_graph, &graph, &dtype, to_integers, &shape,
                          &buffer))
        return NULL;
    dunnage_tensor *tensor;
    PyObject *result = NULL;
    if (check_packed(&buffer, dtype, &shape))
        result = wrap(dunnage_graph_add_constant_copy(graph, dtype, shape.count, shape.values,
                                                      buffer.buf, &tensor),
                      TENSOR, &tensor);
    PyBuffer_Release(&buffer);
    return result;
}

FUNCTION(graph_output)
{
    dunnage_graph *graph;
    const char *name;
    dunnage_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&sO&", to_graph, &graph, &name, to_tensor, &tensor))
        return NULL;
    return none_or_raise(dunnage_graph_add_output(graph, name, tensor));
}

FUNCTION(graph_least)
{
    dunnage_graph *graph;
    int arena;
    if (!PyArg_ParseTuple(arguments, "O&p", to_graph, &graph, &arena))
        return NULL;
    uint64_t bytes;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status = resume(
        thread, dunnage_graph_find_least(graph, arena ? NULL : &bytes, arena ? &bytes : NULL));
    return status ? raise_status(status) : PyLong_FromUnsignedLongLong(bytes);
}

FUNCTION(graph_compile)
{
    dunnage_graph *graph;
    if (!PyArg_ParseTuple(arguments, "O&", to_graph, &graph))
        return NULL;
    dunnage_program *program;
    PyThreadState *thread = PyEval_SaveThread();
    return wrap(resume(thread, dunnage_graph_compile(graph, &program)), PROGRAM, &program);
}

PyObject *figures_of(const dunnage_graph_report *report)
{
#define COUNT(name) #name, (unsigned long long)report->name
#define FLAG(name) #name, report->name ? Py_True : Py_False
#define REAL(name) #name, report->name
    return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsKsKsKsKsKsKsKsKsKsKsOsOsOsdsdsdsd}", COUNT(kernels),
                         COUNT(barriers), COUNT(weights_bytes), COUNT(arena_bytes),
                         COUNT(lower_bound_bytes), COUNT(no_reuse_bytes), COUNT(reuse_barriers),
                         COUNT(blocks), COUNT(copied_bytes), COUNT(peak_bytes),
                         COUNT(whole_peak_bytes), COUNT(whole_arena_bytes), COUNT(memory_budget),
                         COUNT(arena_budget), COUNT(streamed_bytes), COUNT(pinned_bytes),
                         COUNT(pinned_limit), COUNT(parked_bytes), COUNT(crossing_bytes),
                         FLAG(optimal), FLAG(fitted), FLAG(fitted_to_free_memory), REAL(flops),
                         REAL(extra_flops), REAL(relative_time), REAL(predicted_seconds));
}

PyObject *report_of(const dunnage_program *program)
{
    dunnage_graph_report report = {.struct_size = sizeof report};
    const dunnage_status status = dunnage_program_describe(program, &report);
    return status ? raise_status(status) : figures_of(&report);
}

FUNCTION(program_report)
{
    dunnage_program *program;
    return PyArg_ParseTuple(arguments, "O&", to_program, &program) ? report_of(program) : NULL;
}

FUNCTION(program_run)
{
    dunnage_program *program;
    work_queue queue;
    PyObject *input_tuple, *state_tuple, *output_tuple;
    if (!PyArg_ParseTuple(arguments, "O&O&O!O!O!", to_program, &program, to_work_queue, &queue,
                          &PyTuple_Type, &input_tuple, &PyTuple_Type, &state_tuple, &PyTuple_Type,
                          &output_tuple))
        return NULL;
    const size_t output_count = (size_t)PyTuple_Size(output_tuple);
    dunnage_tensor **inputs = tensors_of(input_tuple);
    dunnage_tensor **states = inputs ? tensors_of(state_tuple) : NULL;
    dunnage_tensor **outputs = states ? tensors_of(output_tuple) : NULL;
    const dunnage_bindings bindings = {.struct_size = sizeof bindings,
                                       .state_count = (size_t)PyTuple_Size(state_tuple),
                                       .states = states,
                                       .input_count = (size_t)PyTuple_Size(input_tuple),
                                       .inputs = inputs,
                                       .output_count = output_count,
                                       .outputs = outputs};

    PyObject *result = NULL;
    if (outputs) {
        /* So that the given outputs and the new ones are alike ours to hand on. */
        for (size_t i = 0; i < output_count; i++)
            dunnage_tensor_retain(outputs[i]);
        PyThreadState *thread = PyEval_SaveThread();
        const dunnage_status status =
            resume_work(thread, queue, dunnage_program_run_with(queue.handle, program, &bindings));
        result = status ? raise_status(status) : wrap_tensors(output_count, outputs);
        for (size_t i = 0; status && i < output_count; i++)
            dunnage_tensor_release(outputs[i]);
    }
    PyMem_Free(inputs);
    PyMem_Free(states);
    PyMem_Free(outputs);
    return result;
}

PyMethodDef graph_functions[] = {
    ENTRY(workspace_create), ENTRY(rewrites),
    ENTRY(graph_create),     ENTRY(graph_queue),
    ENTRY(graph_input),      ENTRY(graph_state_number),
    ENTRY(graph_tensor),     ENTRY(graph_constant),
    ENTRY(graph_output),     ENTRY(graph_least),
    ENTRY(graph_compile),    ENTRY(program_report),
    ENTRY(program_run),      {0},
};
