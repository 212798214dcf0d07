/* Between Python's objects and the API's. */
#include "native.h"

#include <dunnage/model.h>

#include <stdlib.h>
#include <string.h>

PyObject *text_of(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

PyObject *raise_status(dunnage_status status)
{
    if (raise_interruption())
        return NULL;
    const char *text = dunnage_error_message();
    PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    PyObject *errors = message ? PyImport_ImportModule("dunnage._errors") : NULL;
    PyObject *type = errors ? PyObject_CallMethod(errors, "exception_type", "i", status) : NULL;
    if (type)
        PyErr_SetObject(type, message);
    Py_XDECREF(type);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return NULL;
}

PyObject *none_or_raise(dunnage_status status)
{
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

dunnage_status resume(PyThreadState *thread, dunnage_status status)
{
    PyEval_RestoreThread(thread);
    return status;
}

/* A capsule's name gives its kind, and by its address the process that made it. */
typedef char handle_name[24];

static const handle_name first_names[] = {
    [QUEUE] = "dunnage.queue",         [TENSOR] = "dunnage.tensor",
    [WORKSPACE] = "dunnage.workspace", [GRAPH] = "dunnage.graph",
    [PROGRAM] = "dunnage.program",     [MODEL] = "dunnage.model",
    [RUNNER] = "dunnage.runner",       [WEIGHTS] = "dunnage.weights",
    [CACHE] = "dunnage.cache",         [SEQUENCE] = "dunnage.sequence",
    [STATE] = "dunnage.state",         [KERNEL] = "dunnage.kernel",
};

static const handle_name *handle_names = first_names;

void disown_handles(void)
{
    void *names = malloc(sizeof first_names);
    if (names)
        handle_names = memcpy(names, first_names, sizeof first_names);
}

static void release(const char *name, void *handle)
{
    if (name == handle_names[TENSOR])
        dunnage_tensor_release(handle);
    else if (name == handle_names[QUEUE])
        dunnage_queue_release(handle);
    else if (name == handle_names[WORKSPACE])
        dunnage_workspace_release(handle);
    else if (name == handle_names[GRAPH])
        dunnage_graph_release(handle);
    else if (name == handle_names[PROGRAM])
        dunnage_program_release(handle);
    else if (name == handle_names[MODEL])
        dunnage_model_release(handle);
    else if (name == handle_names[RUNNER])
        dunnage_runner_release(handle);
    else if (name == handle_names[WEIGHTS])
        dunnage_weights_release(handle);
    else if (name == handle_names[CACHE])
        dunnage_cache_release(handle);
    else if (name == handle_names[SEQUENCE])
        dunnage_sequence_release(handle);
    else if (name == handle_names[STATE])
        dunnage_state_release(handle);
    else if (name == handle_names[KERNEL])
        dunnage_kernel_release(handle);
}

static void destroy_capsule(PyObject *capsule)
{
    const char *name = PyCapsule_GetName(capsule);
    release(name, PyCapsule_GetPointer(capsule, name));
}

PyObject *wrap(dunnage_status status, handle_kind kind, const void *handle)
{
    if (status)
        return raise_status(status);
    void *pointer;
    memcpy(&pointer, handle, sizeof pointer);
    PyObject *capsule = PyCapsule_New(pointer, handle_names[kind], destroy_capsule);
    if (!capsule)
        release(handle_names[kind], pointer);
    return capsule;
}

PyObject *wrap_tensors(size_t count, dunnage_tensor *const *tensors)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; i < count; i++) {
        if (!list) {
            dunnage_tensor_release(tensors[i]);
            continue;
        }
        PyObject *item = tensors[i] ? wrap(DUNNAGE_OK, TENSOR, &tensors[i]) : Py_NewRef(Py_None);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static int to_handle(PyObject *object, handle_kind kind, void *handle)
{
    void *pointer = PyCapsule_GetPointer(object, handle_names[kind]);
    memcpy(handle, &pointer, sizeof pointer);
    return pointer != NULL;
}

int to_queue(PyObject *object, void *queue)
{
    return to_handle(object, QUEUE, queue);
}

int to_tensor(PyObject *object, void *tensor)
{
    return to_handle(object, TENSOR, tensor);
}

int to_optional_tensor(PyObject *object, void *tensor)
{
    *(dunnage_tensor **)tensor = NULL;
    return object == Py_None || to_tensor(object, tensor);
}

int to_workspace(PyObject *object, void *workspace)
{
    return to_handle(object, WORKSPACE, workspace);
}

int to_graph(PyObject *object, void *graph)
{
    return to_handle(object, GRAPH, graph);
}

int to_program(PyObject *object, void *program)
{
    return to_handle(object, PROGRAM, program);
}

int to_model(PyObject *object, void *model)
{
    return to_handle(object, MODEL, model);
}

int to_runner(PyObject *object, void *runner)
{
    return to_handle(object, RUNNER, runner);
}

int to_state(PyObject *object, void *state)
{
    return to_handle(object, STATE, state);
}

int to_weights(PyObject *object, void *weights)
{
    return to_handle(object, WEIGHTS, weights);
}

int to_cache(PyObject *object, void *cache)
{
    return to_handle(object, CACHE, cache);
}

int to_sequence(PyObject *object, void *sequence)
{
    return to_handle(object, SEQUENCE, sequence);
}

int to_kernel(PyObject *object, void *kernel)
{
    return to_handle(object, KERNEL, kernel);
}

int to_int64(PyObject *object, void *number)
{
    *(int64_t *)number = PyLong_AsLongLong(object);
    return !PyErr_Occurred();
}

int to_uint64(PyObject *object, void *number)
{
    *(uint64_t *)number = PyLong_AsUnsignedLongLong(object);
    return !PyErr_Occurred();
}

int to_scalar(PyObject *object, void *scalar)
{
    dunnage_scalar *value = scalar;
    if (!PyLong_Check(object)) {
        *value = dunnage_real(PyFloat_AsDouble(object));
        return !PyErr_Occurred();
    }
    int overflow;
    *value = dunnage_integer(PyLong_AsLongLongAndOverflow(object, &overflow));
    if (overflow) {
        value->dtype = DUNNAGE_UINT64;
        value->unsigned_integer = PyLong_AsUnsignedLongLong(object);
    }
    return !PyErr_Occurred();
}

int to_quantization(PyObject *object, void *quantization)
{
    dunnage_quantization *given = quantization;
    *given = (dunnage_quantization){.struct_size = sizeof *given};
    if (object == Py_None)
        return 1;
    long long block;
    if (!PyArg_ParseTuple(object, "O&O&iL", to_tensor, &given->scale, to_optional_tensor,
                          &given->zero_point, &given->axis, &block))
        return 0;
    given->block = block;
    return 1;
}

int to_integers(PyObject *object, void *list)
{
    integers *found = list;
    PyObject *tuple = PySequence_Tuple(object);
    if (!tuple)
        return 0;
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count > MAX_INTEGERS)
        PyErr_Format(PyExc_ValueError, "%zd axes are more than any tensor has", count);
    for (found->count = 0; found->count < count && !PyErr_Occurred(); found->count++)
        found->values[found->count] = PyLong_AsLongLong(PyTuple_GetItem(tuple, found->count));
    Py_DECREF(tuple);
    return !PyErr_Occurred();
}

PyObject *tuple_of(int count, const int64_t *values)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

bool check_per_axis(const char *name, const integers *list, const dunnage_tensor *tensor)
{
    const int rank = dunnage_tensor_rank(tensor);
    if (list->count != rank)
        PyErr_Format(PyExc_ValueError, "%s has %d values; expected %d, one for each axis", name,
                     list->count, rank);
    return list->count == rank;
}

dunnage_tensor **tensors_of(PyObject *tuple)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    dunnage_tensor **tensors = PyMem_Calloc((size_t)count, sizeof(dunnage_tensor *));
    if (!tensors) {
        PyErr_NoMemory();
        return NULL;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!to_optional_tensor(PyTuple_GetItem(tuple, i), &tensors[i])) {
            PyMem_Free(tensors);
            return NULL;
        }
    }
    return tensors;
}

dunnage_queue *start(op_call *call)
{
    call->result_given = call->result != NULL;
    call->thread = PyEval_SaveThread();
    return call->queue.handle;
}

PyObject *finish(op_call *call, dunnage_status status)
{
    if (!resume_work(call->thread, call->queue, status) && call->result_given)
        dunnage_tensor_retain(call->result);
    return wrap(status, TENSOR, &call->result);
}
