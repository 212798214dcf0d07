/* Paged caches and their sequences. The package sees to it that one thread at a time uses them. */
#include "native.h"

FUNCTION(cache_create)
{
    dunnage_queue *queue;
    int64_t layers, heads, size;
    int dtype;
    dunnage_cache_options options = {.struct_size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&iO&O&O&O&", to_queue, &queue, to_int64, &layers,
                          to_int64, &heads, to_int64, &size, &dtype, to_int64, &options.value_size,
                          to_int64, &options.page_tokens, to_int64, &options.pages, to_uint64,
                          &options.memory_budget))
        return NULL;
    options.dtype = dtype;
    dunnage_cache *cache;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status =
        dunnage_cache_create(dunnage_queue_device(queue), layers, heads, size, &options, &cache);
    return wrap(resume(thread, status), CACHE, &cache);
}

FUNCTION(graph_cache)
{
    dunnage_graph *graph;
    dunnage_cache *cache, *added;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_graph, &graph, to_cache, &cache))
        return NULL;
    return wrap(dunnage_graph_add_cache(graph, cache, &added), CACHE, &added);
}

FUNCTION(cache_pool)
{
    dunnage_cache *cache;
    int64_t layer;
    int values;
    if (!PyArg_ParseTuple(arguments, "O&O&p", to_cache, &cache, to_int64, &layer, &values))
        return NULL;
    dunnage_tensor *pool =
        dunnage_tensor_retain((values ? dunnage_cache_values : dunnage_cache_keys)(cache, layer));
    return pool ? wrap(DUNNAGE_OK, TENSOR, &pool) : PyErr_Format(PyExc_IndexError, "no such layer");
}

FUNCTION(cache_states)
{
    dunnage_cache *cache;
    if (!PyArg_ParseTuple(arguments, "O&", to_cache, &cache))
        return NULL;
    const size_t count = dunnage_cache_state_count(cache);
    for (size_t i = 0; i < count; i++)
        dunnage_tensor_retain(dunnage_cache_states(cache)[i]);
    return wrap_tensors(count, dunnage_cache_states(cache));
}

FUNCTION(cache_report)
{
    dunnage_cache *cache;
    if (!PyArg_ParseTuple(arguments, "O&", to_cache, &cache))
        return NULL;
    dunnage_cache_report report = {.struct_size = sizeof report};
    const dunnage_status status = dunnage_cache_describe(cache, &report);
#define FIGURE(name) #name, (unsigned long long)report.name
    return status ? raise_status(status)
                  : Py_BuildValue("{sKsKsKsKsKsKsK}", FIGURE(page_tokens), FIGURE(pages),
                                  FIGURE(used_pages), FIGURE(shared_pages), FIGURE(sequences),
                                  FIGURE(page_bytes), FIGURE(bytes));
}

FUNCTION(cache_trim)
{
    dunnage_queue *queue;
    dunnage_cache *cache;
    int64_t pages;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", to_queue, &queue, to_cache, &cache, to_int64,
                          &pages))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    return none_or_raise(resume(thread, dunnage_cache_trim(queue, cache, pages)));
}

/* From (sequence or None, tokens) pairs. False with an exception set. */
static bool read_rows(PyObject *rows, dunnage_sequence **sequences, int64_t *tokens)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(rows); i++) {
        PyObject *sequence;
        if (!PyArg_ParseTuple(PyTuple_GetItem(rows, i), "OO&", &sequence, to_int64, &tokens[i]) ||
            (sequence != Py_None && !to_sequence(sequence, &sequences[i])))
            return false;
    }
    return true;
}

/* Returns the rows' first columns. */
FUNCTION(cache_extend)
{
    dunnage_queue *queue;
    PyObject *rows, *result = NULL;
    dunnage_tensor *table, *slots;
    if (!PyArg_ParseTuple(arguments, "O&O!O&O&", to_queue, &queue, &PyTuple_Type, &rows, to_tensor,
                          &table, to_tensor, &slots))
        return NULL;
    const size_t count = (size_t)PyTuple_Size(rows);
    dunnage_sequence **sequences = PyMem_Calloc(count, sizeof(dunnage_sequence *));
    int64_t *numbers = PyMem_Calloc(2 * count, sizeof *numbers);
    if (!sequences || !numbers) {
        PyErr_NoMemory();
    } else if (read_rows(rows, sequences, numbers)) {
        int64_t *columns = numbers + count;
        PyThreadState *thread = PyEval_SaveThread();
        const dunnage_status status =
            resume(thread, dunnage_cache_extend_each(queue, count, sequences, numbers, table, slots,
                                                     columns));
        result = status ? raise_status(status) : tuple_of((int)count, columns);
    }
    PyMem_Free(sequences);
    PyMem_Free(numbers);
    return result;
}

FUNCTION(append)
{
    work_queue queue;
    dunnage_tensor *pool, *slots, *entries;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", to_work_queue, &queue, to_tensor, &pool, to_tensor,
                          &slots, to_tensor, &entries))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    return none_or_raise(
        resume_work(thread, queue, dunnage_op_append(queue.handle, pool, slots, entries)));
}

FUNCTION(sequence_create)
{
    dunnage_cache *cache;
    dunnage_sequence *sequence;
    if (!PyArg_ParseTuple(arguments, "O&", to_cache, &cache))
        return NULL;
    return wrap(dunnage_sequence_create(cache, &sequence), SEQUENCE, &sequence);
}

FUNCTION(sequence_fork)
{
    dunnage_sequence *sequence, *fork;
    if (!PyArg_ParseTuple(arguments, "O&", to_sequence, &sequence))
        return NULL;
    return wrap(dunnage_sequence_fork(sequence, &fork), SEQUENCE, &fork);
}

FUNCTION(sequence_length)
{
    dunnage_sequence *sequence;
    if (!PyArg_ParseTuple(arguments, "O&", to_sequence, &sequence))
        return NULL;
    return PyLong_FromLongLong(dunnage_sequence_length(sequence));
}

FUNCTION(sequence_truncate)
{
    dunnage_sequence *sequence;
    int64_t length;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_sequence, &sequence, to_int64, &length))
        return NULL;
    return none_or_raise(dunnage_sequence_truncate(sequence, length));
}

FUNCTION(sequence_save)
{
    dunnage_queue *queue;
    dunnage_sequence *sequence;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_queue, &queue, to_sequence, &sequence))
        return NULL;
    const size_t size = dunnage_sequence_byte_count(sequence);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!bytes)
        return NULL;
    char *data = PyBytes_AsString(bytes);
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status =
        resume(thread, dunnage_sequence_save(queue, sequence, data, size));
    if (!status)
        return bytes;
    Py_DECREF(bytes);
    return raise_status(status);
}

FUNCTION(sequence_restore)
{
    dunnage_queue *queue;
    dunnage_cache *cache;
    Py_buffer buffer;
    if (!PyArg_ParseTuple(arguments, "O&O&y*", to_queue, &queue, to_cache, &cache, &buffer))
        return NULL;
    dunnage_sequence *sequence;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status = resume(
        thread, dunnage_sequence_restore(queue, cache, buffer.buf, (size_t)buffer.len, &sequence));
    PyBuffer_Release(&buffer);
    return wrap(status, SEQUENCE, &sequence);
}

PyMethodDef cache_functions[] = {
    ENTRY(cache_create),  ENTRY(graph_cache),      ENTRY(cache_pool),
    ENTRY(cache_states),  ENTRY(cache_report),     ENTRY(cache_trim),
    ENTRY(cache_extend),  ENTRY(append),           ENTRY(sequence_create),
    ENTRY(sequence_fork), ENTRY(sequence_length),  ENTRY(sequence_truncate),
    ENTRY(sequence_save), ENTRY(sequence_restore), {0},
};
