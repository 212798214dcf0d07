/* Weights files. */
#include "native.h"

FUNCTION(weights_open)
{
    PyObject *path;
    if (!PyArg_ParseTuple(arguments, "O&", PyUnicode_FSConverter, &path))
        return NULL;
    const char *name = PyBytes_AsString(path);
    dunnage_weights *weights;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status = resume(thread, dunnage_weights_open(name, &weights));
    Py_DECREF(path);
    return wrap(status, WEIGHTS, &weights);
}

/* (format, [(name, type, dtype, shape, bytes, supported), ...]) */
FUNCTION(weights_describe)
{
    dunnage_weights *weights;
    if (!PyArg_ParseTuple(arguments, "O&", to_weights, &weights))
        return NULL;
    const size_t count = dunnage_weights_tensor_count(weights);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        dunnage_weights_tensor tensor = {.struct_size = sizeof tensor};
        const dunnage_status status = dunnage_weights_describe_tensor(weights, i, &tensor);
        PyObject *item = status
                             ? raise_status(status)
                             : Py_BuildValue("NNiNKN", text_of(tensor.name), text_of(tensor.type),
                                             tensor.dtype, tuple_of(tensor.rank, tensor.shape),
                                             (unsigned long long)tensor.byte_count,
                                             PyBool_FromLong(tensor.supported));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list ? Py_BuildValue("sN", dunnage_weights_format(weights), list) : NULL;
}

static PyObject *object_of(const dunnage_metadata *value)
{
    switch (value->kind) {
    case DUNNAGE_METADATA_BOOL:
        return PyBool_FromLong(value->integer);
    case DUNNAGE_METADATA_INTEGER:
        return PyLong_FromLongLong(value->integer);
    case DUNNAGE_METADATA_UNSIGNED:
        return PyLong_FromUnsignedLongLong(value->unsigned_integer);
    case DUNNAGE_METADATA_REAL:
        return PyFloat_FromDouble(value->real);
    case DUNNAGE_METADATA_TEXT:
        return PyUnicode_DecodeUTF8(value->text, (Py_ssize_t)value->count, "surrogateescape");
    case DUNNAGE_METADATA_LIST:
        break;
    case DUNNAGE_METADATA_NONE:
        Py_RETURN_NONE;
    }
    PyObject *list = PyList_New((Py_ssize_t)value->count);
    for (size_t i = 0; list && i < value->count; i++) {
        PyObject *item = object_of(&value->items[i]);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* [(key, value), ...] */
FUNCTION(weights_metadata)
{
    dunnage_weights *weights;
    if (!PyArg_ParseTuple(arguments, "O&", to_weights, &weights))
        return NULL;
    const size_t count = dunnage_weights_metadata_count(weights);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        const char *key = dunnage_weights_metadata_key(weights, i);
        PyObject *item =
            Py_BuildValue("NN", text_of(key), object_of(dunnage_weights_metadata(weights, key)));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* A Python function, or None, that is told of a call's progress. Its exception cancels the call. */
typedef struct watcher {
    PyObject *function;
    PyThreadState *thread;
} watcher;

static dunnage_status tell(void *context, uint64_t done, uint64_t total)
{
    watcher *watching = context;
    if (watching->function == Py_None)
        return DUNNAGE_OK;
    PyEval_RestoreThread(watching->thread);
    PyObject *result = PyObject_CallFunction(watching->function, "KK", (unsigned long long)done,
                                             (unsigned long long)total);
    const dunnage_status status = result ? DUNNAGE_OK : DUNNAGE_TIMEOUT;
    Py_XDECREF(result);
    watching->thread = PyEval_SaveThread();
    return status;
}

/* After a call that was watched. False with an exception set. */
static bool succeeded(const watcher *watching, dunnage_status status)
{
    if (resume(watching->thread, status) && !PyErr_Occurred())
        raise_status(status);
    return !status;
}

typedef struct bounds {
    integers starts, ends;
} bounds;

/* From (name, starts, ends, as_bytes). */
static bool read_part(PyObject *item, bounds *held, dunnage_weights_part *part)
{
    const char *name;
    int as_bytes;
    if (!PyArg_ParseTuple(item, "yO&O&p", &name, to_integers, &held->starts, to_integers,
                          &held->ends, &as_bytes))
        return false;
    *part = (dunnage_weights_part){
        sizeof *part, name, held->starts.count, held->starts.values, held->ends.values, as_bytes};
    return true;
}

FUNCTION(weights_load)
{
    dunnage_weights *weights;
    dunnage_queue *queue;
    PyObject *tuple, *list = NULL;
    watcher watching;
    if (!PyArg_ParseTuple(arguments, "O&O&O!O", to_weights, &weights, to_queue, &queue,
                          &PyTuple_Type, &tuple, &watching.function))
        return NULL;
    const size_t count = (size_t)PyTuple_Size(tuple);
    dunnage_weights_part *parts = PyMem_Calloc(count, sizeof *parts);
    bounds *held = PyMem_Calloc(count, sizeof *held);
    dunnage_tensor **tensors = PyMem_Calloc(count, sizeof(dunnage_tensor *));
    bool ready = parts && held && tensors;
    if (!ready)
        PyErr_NoMemory();
    for (size_t i = 0; ready && i < count; i++)
        ready = read_part(PyTuple_GetItem(tuple, (Py_ssize_t)i), &held[i], &parts[i]);
    if (ready) {
        const dunnage_weights_load_options options = {sizeof options, tell, &watching};
        watching.thread = PyEval_SaveThread();
        if (succeeded(&watching, dunnage_weights_load_parts(weights, dunnage_queue_device(queue),
                                                            count, parts, &options, tensors)))
            list = wrap_tensors(count, tensors);
    }
    PyMem_Free(tensors);
    PyMem_Free(held);
    PyMem_Free(parts);
    return list;
}

FUNCTION(weights_constant)
{
    dunnage_weights *weights;
    dunnage_graph *graph;
    PyObject *item;
    bounds held;
    dunnage_weights_part part;
    if (!PyArg_ParseTuple(arguments, "O&O&O", to_weights, &weights, to_graph, &graph, &item) ||
        !read_part(item, &held, &part))
        return NULL;
    dunnage_tensor *tensor;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status = dunnage_weights_add_constant_part(weights, graph, &part, &tensor);
    return wrap(resume(thread, status), TENSOR, &tensor);
}

/* The strings of a tuple of bytes, in memory for PyMem_Free. NULL with an exception set. */
static const char **strings_of(PyObject *tuple)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    const char **strings = PyMem_Calloc((size_t)count, sizeof *strings);
    bool ready = strings != NULL;
    if (!ready)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; ready && i < count; i++)
        ready = PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &strings[i]);
    if (ready)
        return strings;
    PyMem_Free(strings);
    return NULL;
}

/* `texts` has a name for each tensor, and then the metadata's keys, and then its values. */
FUNCTION(weights_save)
{
    const char *path;
    PyObject *tuple, *texts;
    watcher watching;
    if (!PyArg_ParseTuple(arguments, "yO!O!O", &path, &PyTuple_Type, &tuple, &PyTuple_Type, &texts,
                          &watching.function))
        return NULL;
    dunnage_tensor **tensors = tensors_of(tuple);
    const char **names = tensors ? strings_of(texts) : NULL;
    bool saved = false;
    if (names) {
        const size_t count = (size_t)PyTuple_Size(tuple);
        const size_t keys = ((size_t)PyTuple_Size(texts) - count) / 2;
        const dunnage_weights_save_options options = {sizeof options,       keys, names + count,
                                                      names + count + keys, tell, &watching};
        watching.thread = PyEval_SaveThread();
        saved = succeeded(&watching, dunnage_weights_save(path, count, names, tensors, &options));
    }
    PyMem_Free(names);
    PyMem_Free(tensors);
    return saved ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef weights_functions[] = {
    ENTRY(weights_open),
    ENTRY(weights_describe),
    ENTRY(weights_metadata),
    ENTRY(weights_load),
    ENTRY(weights_constant),
    ENTRY(weights_save),
    {0},
};
