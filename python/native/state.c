/* Models' states. The caller holds the model's lock. */
#include "model.h"

/* Reads pairs of a name and a second item into two arrays, which the caller frees. */
static bool read_named(PyObject *tuple, const char ***names, const char ***others,
                       int64_t **numbers)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    *names = PyMem_Calloc((size_t)count, sizeof **names);
    if (others)
        *others = PyMem_Calloc((size_t)count, sizeof **others);
    else
        *numbers = PyMem_Calloc((size_t)count, sizeof **numbers);
    if (!*names || (others ? !*others : !*numbers)) {
        PyErr_NoMemory();
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (others ? !PyArg_ParseTuple(item, "yy", &(*names)[i], &(*others)[i])
                   : !PyArg_ParseTuple(item, "yO&", &(*names)[i], to_int64, &(*numbers)[i]))
            return false;
    }
    return true;
}

FUNCTION(state_create)
{
    dunnage_runner *runner;
    PyObject *pairs, *dimensions, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O!O!", to_runner, &runner, &PyTuple_Type, &pairs,
                          &PyTuple_Type, &dimensions))
        return NULL;
    const char **inputs = NULL, **outputs = NULL, **names = NULL;
    int64_t *extents = NULL;
    if (read_named(pairs, &inputs, &outputs, NULL) &&
        read_named(dimensions, &names, NULL, &extents)) {
        const dunnage_state_options options = {
            sizeof options, (size_t)PyTuple_Size(pairs),      inputs,
            outputs,        (size_t)PyTuple_Size(dimensions), names,
            extents,
        };
        dunnage_state *state;
        result = wrap(dunnage_state_create(runner, &options, &state), STATE, &state);
    }
    PyMem_Free(inputs);
    PyMem_Free(outputs);
    PyMem_Free(names);
    PyMem_Free(extents);
    return result;
}

/* Another queue of the same device. */
FUNCTION(queue_like)
{
    dunnage_queue *queue, *made;
    if (!PyArg_ParseTuple(arguments, "O&", to_queue, &queue))
        return NULL;
    return wrap(dunnage_queue_create(dunnage_queue_device(queue), NULL, &made), QUEUE, &made);
}

FUNCTION(state_run)
{
    dunnage_state *state;
    dunnage_queue *queue;
    PyObject *tuple, *result = NULL;
    Py_ssize_t outputs;
    if (!PyArg_ParseTuple(arguments, "O&O&O!n", to_state, &state, to_queue, &queue, &PyTuple_Type,
                          &tuple, &outputs))
        return NULL;
    input_list given;
    if (read_inputs(tuple, &given)) {
        for (size_t i = 0; i < given.count; i++)
            given.inputs[i].tensor = given.held[i].tensor;
        dunnage_program *program;
        PyThreadState *thread = PyEval_SaveThread();
        const dunnage_status status =
            resume(thread, dunnage_state_run(queue, state, given.count, given.inputs, &program));
        result = status ? raise_status(status) : results_of(program, (size_t)outputs);
    }
    release_inputs(&given);
    return result;
}

FUNCTION(state_wait)
{
    dunnage_state *state;
    if (!PyArg_ParseTuple(arguments, "O&", to_state, &state))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    return none_or_raise(resume(thread, dunnage_state_wait(state)));
}

FUNCTION(state_undo)
{
    dunnage_state *state;
    if (!PyArg_ParseTuple(arguments, "O&", to_state, &state))
        return NULL;
    dunnage_state_undo(state);
    Py_RETURN_NONE;
}

FUNCTION(state_fork)
{
    dunnage_state *state, *fork;
    if (!PyArg_ParseTuple(arguments, "O&", to_state, &state))
        return NULL;
    return wrap(dunnage_state_fork(state, &fork), STATE, &fork);
}

FUNCTION(state_truncate)
{
    dunnage_state *state;
    int64_t length;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_state, &state, to_int64, &length))
        return NULL;
    return none_or_raise(dunnage_state_truncate(state, length));
}

FUNCTION(state_length)
{
    dunnage_state *state;
    if (!PyArg_ParseTuple(arguments, "O&", to_state, &state))
        return NULL;
    return PyLong_FromLongLong(dunnage_state_length(state));
}

FUNCTION(state_holds_output)
{
    dunnage_state *state;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "O&n", to_state, &state, &index))
        return NULL;
    return PyBool_FromLong(dunnage_state_holds_output(state, (size_t)index));
}

FUNCTION(state_report)
{
    dunnage_state *state;
    if (!PyArg_ParseTuple(arguments, "O&", to_state, &state))
        return NULL;
    dunnage_state_report report = {.struct_size = sizeof report};
    const dunnage_status status = dunnage_state_describe(state, &report);
    if (status)
        return raise_status(status);
#define FIGURE(name) #name, (unsigned long long)report.name
    return Py_BuildValue("{sKsKsKsKsKsKsK}", FIGURE(pairs), FIGURE(paged_pairs),
                         FIGURE(tensor_bytes), FIGURE(cache_bytes), FIGURE(used_bytes),
                         FIGURE(shared_bytes), FIGURE(compilations));
}

PyMethodDef state_functions[] = {
    ENTRY(queue_like),
    ENTRY(state_create),
    ENTRY(state_run),
    ENTRY(state_wait),
    ENTRY(state_undo),
    ENTRY(state_fork),
    ENTRY(state_truncate),
    ENTRY(state_length),
    ENTRY(state_holds_output),
    ENTRY(state_report),
    {0},
};
