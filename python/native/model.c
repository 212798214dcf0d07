/* ONNX models and their runners. */
#include "model.h"

FUNCTION(model_open)
{
    PyObject *path;
    if (!PyArg_ParseTuple(arguments, "O&", PyUnicode_FSConverter, &path))
        return NULL;
    const char *name = PyBytes_AsString(path);
    dunnage_model *model;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status = resume(thread, dunnage_model_open(name, NULL, &model));
    Py_DECREF(path);
    return wrap(status, MODEL, &model);
}

/* The caller keeps the bytes for as long as it uses the model. */
static void return_bytes(void *bytes)
{
    end_loan(&(loan){Py_None, bytes});
}

FUNCTION(model_parse)
{
    PyObject *bytes;
    char *data;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "S", &bytes) || PyBytes_AsStringAndSize(bytes, &data, &size))
        return NULL;
    const loan lent = begin_loan(Py_None, bytes);
    const dunnage_model_options options = {sizeof options, .release = return_bytes,
                                           .context = bytes};
    dunnage_model *model;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status =
        resume(thread, dunnage_model_parse(data, (size_t)size, &options, &model));
    if (status)
        end_loan(&lent);
    return wrap(status, MODEL, &model);
}

/* Each extent is a number, a name or None; the shape is None if the file gives none. */
static PyObject *shape_of(const dunnage_model_port *port)
{
    if (port->rank < 0)
        return Py_NewRef(Py_None);
    PyObject *shape = PyTuple_New(port->rank);
    for (int axis = 0; shape && axis < port->rank; axis++) {
        PyObject *extent;
        if (port->shape[axis] >= 0)
            extent = PyLong_FromLongLong(port->shape[axis]);
        else
            extent = *port->symbols[axis] ? text_of(port->symbols[axis]) : Py_NewRef(Py_None);
        if (!extent || PyTuple_SetItem(shape, axis, extent) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

FUNCTION(model_ports)
{
    dunnage_model *model;
    int outputs;
    if (!PyArg_ParseTuple(arguments, "O&p", to_model, &model, &outputs))
        return NULL;
    const size_t count =
        outputs ? dunnage_model_output_count(model) : dunnage_model_input_count(model);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        dunnage_model_port port = {.struct_size = sizeof port};
        const dunnage_status status = outputs ? dunnage_model_describe_output(model, i, &port)
                                              : dunnage_model_describe_input(model, i, &port);
        PyObject *item =
            status ? raise_status(status)
                   : Py_BuildValue("NiNNN", text_of(port.name), port.dtype, shape_of(&port),
                                   PyBool_FromLong(port.optional), PyBool_FromLong(port.shaping));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

FUNCTION(model_has_cuts)
{
    dunnage_model *model;
    if (!PyArg_ParseTuple(arguments, "O&", to_model, &model))
        return NULL;
    return PyBool_FromLong(dunnage_model_has_cuts(model));
}

FUNCTION(runner_compilations)
{
    dunnage_runner *runner;
    if (!PyArg_ParseTuple(arguments, "O&", to_runner, &runner))
        return NULL;
    return PyLong_FromUnsignedLongLong(dunnage_runner_compilations(runner));
}

FUNCTION(runner_create)
{
    dunnage_model *model;
    dunnage_queue *queue;
    Py_ssize_t programs;
    unsigned long long seed, loop_limit;
    graph_options given_options;
    if (!PyArg_ParseTuple(arguments, "O&O&nKKO&", to_model, &model, to_queue, &queue, &programs,
                          &seed, &loop_limit, to_graph_options, &given_options))
        return NULL;
    const dunnage_runner_options options = {sizeof options, .graph = &given_options.graph,
                                            .programs = (size_t)programs, .seed = seed,
                                            .loop_limit = loop_limit};
    dunnage_runner *runner;
    return wrap(dunnage_runner_create(dunnage_queue_device(queue), model, &options, &runner),
                RUNNER, &runner);
}

/* After a success the caller releases the buffer. */
static bool read_input(PyObject *item, held_input *held, dunnage_model_input *input)
{
    const char *name;
    int dtype;
    PyObject *elements;
    if (!PyArg_ParseTuple(item, "yiO&O", &name, &dtype, to_integers, &held->shape, &elements))
        return false;
    *input = (dunnage_model_input){sizeof *input, name, dtype, held->shape.count,
                                   .shape = held->shape.values};
    if (PyCapsule_CheckExact(elements))
        return to_tensor(elements, &held->tensor);
    if (PyObject_GetBuffer(elements, &held->buffer, PyBUF_SIMPLE) < 0)
        return false;
    input->data = held->buffer.buf;
    if (check_packed(&held->buffer, dtype, &held->shape))
        return true;
    PyBuffer_Release(&held->buffer);
    return false;
}

bool read_inputs(PyObject *tuple, input_list *list)
{
    const size_t count = (size_t)PyTuple_Size(tuple);
    *list = (input_list){.inputs = PyMem_Calloc(count, sizeof *list->inputs),
                         .held = PyMem_Calloc(count, sizeof *list->held)};
    if (!list->inputs || !list->held) {
        PyErr_NoMemory();
        return false;
    }
    while (list->count < count && read_input(PyTuple_GetItem(tuple, (Py_ssize_t)list->count),
                                             &list->held[list->count], &list->inputs[list->count]))
        list->count++;
    return list->count == count;
}

void release_inputs(input_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        PyBuffer_Release(&list->held[i].buffer);
    PyMem_Free(list->held);
    PyMem_Free(list->inputs);
}

PyObject *results_of(const dunnage_program *program, size_t count)
{
    PyObject *list = PyList_New(0);
    dunnage_tensor *output;
    for (size_t i = 0; list && i < count && (output = dunnage_program_output(program, i)); i++) {
        dunnage_tensor_retain(output);
        PyObject *item = wrap(DUNNAGE_OK, TENSOR, &output);
        if (!item || PyList_Append(list, item) < 0)
            Py_CLEAR(list);
        Py_XDECREF(item);
    }
    return list ? Py_BuildValue("NN", list, report_of(program)) : NULL;
}

/* As dunnage_runner_run, but a tensor's elements stay on the device. */
static dunnage_status run(dunnage_queue *queue, dunnage_runner *runner, const input_list *given,
                          dunnage_program **program)
{
    dunnage_status status = dunnage_runner_prepare(runner, given->count, given->inputs, program);
    for (size_t i = 0; !status && i < given->count; i++) {
        const held_input *held = &given->held[i];
        dunnage_tensor *input = dunnage_program_input(*program, i);
        status = held->tensor ? dunnage_op_copy(queue, held->tensor, &input)
                              : dunnage_tensor_write(queue, input, held->buffer.buf,
                                                     (size_t)held->buffer.len);
    }
    return status ? status : dunnage_program_run(queue, *program);
}

FUNCTION(runner_run)
{
    dunnage_runner *runner;
    work_queue queue;
    PyObject *tuple;
    if (!PyArg_ParseTuple(arguments, "O&O&O!", to_runner, &runner, to_work_queue, &queue,
                          &PyTuple_Type, &tuple))
        return NULL;
    input_list given;
    PyObject *result = NULL;
    if (read_inputs(tuple, &given)) {
        dunnage_program *program;
        PyThreadState *thread = PyEval_SaveThread();
        const dunnage_status status =
            resume_work(thread, queue, run(queue.handle, runner, &given, &program));
        result = status ? raise_status(status) : results_of(program, SIZE_MAX);
    }
    release_inputs(&given);
    return result;
}

static PyObject *compute(work_queue queue, dunnage_runner *runner, input_list *given, size_t count,
                         const char *const *names)
{
    dunnage_tensor **outputs = PyMem_Calloc(count, sizeof(dunnage_tensor *));
    if (!outputs)
        return PyErr_NoMemory();
    for (size_t i = 0; i < given->count; i++)
        given->inputs[i].tensor = given->held[i].tensor;
    dunnage_graph_report report = {.struct_size = sizeof report};
    const dunnage_runner_compute_options options = {sizeof options, count, names, &report};
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status =
        resume_work(thread, queue,
                    dunnage_runner_compute(queue.handle, runner, given->count, given->inputs,
                                           &options, outputs));
    PyObject *list = status ? raise_status(status) : wrap_tensors(count, outputs);
    for (size_t i = 0; status && i < count; i++)
        dunnage_tensor_release(outputs[i]);
    PyMem_Free(outputs);
    return list ? Py_BuildValue("NN", list, figures_of(&report)) : NULL;
}

/* As runner_run, for a tuple of one or more outputs' names. */
FUNCTION(runner_compute)
{
    dunnage_runner *runner;
    work_queue queue;
    PyObject *tuple, *chosen;
    if (!PyArg_ParseTuple(arguments, "O&O&O!O!", to_runner, &runner, to_work_queue, &queue,
                          &PyTuple_Type, &tuple, &PyTuple_Type, &chosen))
        return NULL;
    const size_t count = (size_t)PyTuple_Size(chosen);
    const char **names = PyMem_Calloc(count, sizeof *names);
    if (!names)
        return PyErr_NoMemory();
    input_list given;
    bool ready = read_inputs(tuple, &given);
    for (size_t i = 0; ready && i < count; i++)
        ready = (names[i] = PyBytes_AsString(PyTuple_GetItem(chosen, (Py_ssize_t)i)));
    PyObject *result = ready ? compute(queue, runner, &given, count, names) : NULL;
    release_inputs(&given);
    PyMem_Free(names);
    return result;
}

static PyObject *build_model(dunnage_model *model, dunnage_graph *graph, input_list *given,
                             uint64_t seed)
{
    const size_t count = dunnage_model_output_count(model);
    const dunnage_model_build_options options = {
        sizeof options, .outputs = PyMem_Calloc(count, sizeof(dunnage_tensor *)), .seed = seed};
    if (!options.outputs)
        return PyErr_NoMemory();
    for (size_t i = 0; i < given->count; i++)
        given->inputs[i].tensor = given->held[i].tensor;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status =
        resume(thread, dunnage_model_build(model, graph, given->count, given->inputs, &options));
    PyObject *list = status ? raise_status(status) : wrap_tensors(count, options.outputs);
    PyMem_Free(options.outputs);
    return list;
}

/* Adds the model to a graph, between tensors. */
FUNCTION(model_build)
{
    dunnage_model *model;
    dunnage_graph *graph;
    PyObject *tuple;
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "O&O&O!K", to_model, &model, to_graph, &graph, &PyTuple_Type,
                          &tuple, &seed))
        return NULL;
    input_list given;
    PyObject *result = read_inputs(tuple, &given) ? build_model(model, graph, &given, seed) : NULL;
    release_inputs(&given);
    return result;
}

static PyObject *plan_model(dunnage_model *model, dunnage_device *device, const input_list *given,
                            const dunnage_model_build_options *options,
                            const dunnage_graph_options *compiling)
{
    dunnage_graph *graph = NULL;
    dunnage_graph_report report = {.struct_size = sizeof report};
    PyThreadState *thread = PyEval_SaveThread();
    dunnage_status status = dunnage_graph_create(device, compiling, &graph);
    if (!status)
        status = dunnage_model_build(model, graph, given->count, given->inputs, options);
    if (!status)
        status = dunnage_graph_plan(graph, &report);
    if (status)
        dunnage_graph_release(graph);
    if (resume(thread, status))
        return raise_status(status);
    PyObject *planned = wrap(DUNNAGE_OK, GRAPH, &graph);
    return planned ? Py_BuildValue("NN", figures_of(&report), planned) : NULL;
}

/* Gives (figures, graph). The dimensions are pairs of a name and an extent. */
FUNCTION(model_plan)
{
    dunnage_model *model;
    dunnage_queue *queue;
    PyObject *tuple, *dimensions;
    graph_options given_options;
    if (!PyArg_ParseTuple(arguments, "O&O&O!O!O&", to_model, &model, to_queue, &queue,
                          &PyTuple_Type, &tuple, &PyTuple_Type, &dimensions, to_graph_options,
                          &given_options))
        return NULL;
    const size_t count = (size_t)PyTuple_Size(dimensions);
    const char **names = PyMem_Calloc(count, sizeof *names);
    int64_t *extents = PyMem_Calloc(count, sizeof *extents);
    input_list given;
    bool ready = read_inputs(tuple, &given) && names && extents;
    if (!names || !extents)
        PyErr_NoMemory();
    for (size_t i = 0; ready && i < count; i++)
        ready = PyArg_ParseTuple(PyTuple_GetItem(dimensions, (Py_ssize_t)i), "yO&", &names[i],
                                 to_int64, &extents[i]);

    const dunnage_model_build_options options = {sizeof options, .dimension_count = count,
                                                 .dimension_names = names,
                                                 .dimension_extents = extents};
    PyObject *result = ready ? plan_model(model, dunnage_queue_device(queue), &given, &options,
                                          &given_options.graph)
                             : NULL;
    release_inputs(&given);
    PyMem_Free(names);
    PyMem_Free(extents);
    return result;
}

PyMethodDef model_functions[] = {
    ENTRY(model_open),
    ENTRY(model_parse),
    ENTRY(model_ports),
    ENTRY(model_plan),
    ENTRY(model_build),
    ENTRY(runner_create),
    ENTRY(runner_run),
    ENTRY(runner_compute),
    ENTRY(runner_compilations),
    ENTRY(model_has_cuts),
    {0},
};
