/* Tensors: making them, their transfers, their views and what can be asked of them. */
#include "native.h"

#include <dunnage/memory.h>

FUNCTION(create)
{
    dunnage_queue *queue;
    int dtype, exportable = false;
    integers shape;
    if (!PyArg_ParseTuple(arguments, "O&iO&|p", to_queue, &queue, &dtype, to_integers, &shape,
                          &exportable))
        return NULL;
    const dunnage_tensor_options options = {sizeof options, .exportable = exportable};
    dunnage_tensor *tensor;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status = dunnage_tensor_create(
        dunnage_queue_device(queue), dtype, shape.count, shape.values, &options, &tensor);
    return wrap(resume(thread, status), TENSOR, &tensor);
}

/* In elements. False unless the buffer has the tensor's shape and its elements' size. */
static bool find_strides(const Py_buffer *buffer, const dunnage_tensor *tensor, int64_t *strides)
{
    if (buffer->ndim != dunnage_tensor_rank(tensor) ||
        buffer->itemsize * 8 != dunnage_dtype_bits(dunnage_tensor_dtype(tensor)))
        return false;
    for (int axis = 0; axis < buffer->ndim; axis++) {
        if (buffer->shape[axis] != dunnage_tensor_shape(tensor)[axis] ||
            (buffer->shape[axis] > 1 && buffer->strides[axis] % buffer->itemsize != 0))
            return false;
        strides[axis] = buffer->strides[axis] / buffer->itemsize;
    }
    return true;
}

FUNCTION(write)
{
    work_queue queue;
    dunnage_tensor *tensor;
    PyObject *source;
    Py_buffer buffer;
    if (!PyArg_ParseTuple(arguments, "O&O&O", to_work_queue, &queue, to_tensor, &tensor, &source) ||
        PyObject_GetBuffer(source, &buffer, PyBUF_STRIDES) < 0)
        return NULL;

    int64_t strides[MAX_INTEGERS];
    const bool packed = PyBuffer_IsContiguous(&buffer, 'C');
    if (!packed && !find_strides(&buffer, tensor, strides)) {
        PyBuffer_Release(&buffer);
        return PyErr_Format(PyExc_ValueError,
                            "the buffer does not have the tensor's shape and type");
    }
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status = resume_work(
        thread, queue,
        packed ? dunnage_tensor_write(queue.handle, tensor, buffer.buf, (size_t)buffer.len)
               : dunnage_tensor_write_strided(queue.handle, tensor, buffer.buf, strides));
    PyBuffer_Release(&buffer);
    return none_or_raise(status);
}

FUNCTION(read)
{
    dunnage_queue *queue;
    dunnage_tensor *tensor;
    Py_buffer buffer;
    if (!PyArg_ParseTuple(arguments, "O&O&w*", to_queue, &queue, to_tensor, &tensor, &buffer))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status =
        resume(thread, dunnage_tensor_read(queue, tensor, buffer.buf, (size_t)buffer.len));
    PyBuffer_Release(&buffer);
    return none_or_raise(status);
}

FUNCTION(clear_error)
{
    work_queue queue;
    dunnage_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_work_queue, &queue, to_tensor, &tensor))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    return none_or_raise(
        resume_work(thread, queue, dunnage_tensor_clear_error(queue.handle, tensor)));
}

/* Defines a function of one `tensor` that returns the expression. */
#define QUERY(name, expression)                                                                    \
    FUNCTION(name)                                                                                 \
    {                                                                                              \
        dunnage_tensor *tensor;                                                                    \
        return PyArg_ParseTuple(arguments, "O&", to_tensor, &tensor) ? (expression) : NULL;        \
    }

QUERY(dtype, PyLong_FromLong(dunnage_tensor_dtype(tensor)))
QUERY(shape, tuple_of(dunnage_tensor_rank(tensor), dunnage_tensor_shape(tensor)))
QUERY(strides, tuple_of(dunnage_tensor_rank(tensor), dunnage_tensor_strides(tensor)))
QUERY(offset, PyLong_FromLongLong(dunnage_tensor_offset(tensor)))
QUERY(byte_count, PyLong_FromUnsignedLongLong(dunnage_tensor_byte_count(tensor)))
QUERY(is_contiguous, PyBool_FromLong(dunnage_tensor_is_contiguous(tensor)))
QUERY(channels, PyLong_FromLongLong(dunnage_tensor_channels(tensor)))

FUNCTION(has_layout)
{
    dunnage_tensor *tensor;
    int layout;
    if (!PyArg_ParseTuple(arguments, "O&i", to_tensor, &tensor, &layout))
        return NULL;
    return PyBool_FromLong(dunnage_tensor_has_layout(tensor, layout));
}

FUNCTION(byte_offset)
{
    dunnage_tensor *tensor;
    integers coordinate;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_tensor, &tensor, to_integers, &coordinate) ||
        !check_per_axis("coordinate", &coordinate, tensor))
        return NULL;
    uint64_t offset;
    const dunnage_status status =
        dunnage_tensor_get_byte_offset(tensor, coordinate.values, &offset);
    return status ? raise_status(status) : PyLong_FromUnsignedLongLong(offset);
}

FUNCTION(can_overlap)
{
    dunnage_tensor *a, *b;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_tensor, &a, to_tensor, &b))
        return NULL;
    return PyBool_FromLong(dunnage_tensor_can_overlap(a, b));
}

FUNCTION(quantization)
{
    dunnage_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", to_tensor, &tensor))
        return NULL;
    dunnage_quantization found = {.struct_size = sizeof found};
    const dunnage_status status = dunnage_tensor_get_quantization(tensor, &found);
    if (status || !found.scale)
        return none_or_raise(status);
    return Py_BuildValue("NiL",
                         wrap_tensors(2, (dunnage_tensor *[]){found.scale, found.zero_point}),
                         found.axis, (long long)found.block);
}

FUNCTION(with_quantization)
{
    dunnage_tensor *tensor, *view;
    dunnage_quantization quantization;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_tensor, &tensor, to_quantization, &quantization))
        return NULL;
    return wrap(dunnage_tensor_with_quantization(tensor, if_given(&quantization), &view), TENSOR,
                &view);
}

FUNCTION(packing)
{
    dunnage_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", to_tensor, &tensor))
        return NULL;
    int axis;
    int64_t block;
    const char *format = dunnage_tensor_packing(tensor, &axis);
    const dunnage_status status =
        format ? dunnage_packing_get_block(format, &block, NULL) : DUNNAGE_OK;
    if (status || !format)
        return none_or_raise(status);
    return Py_BuildValue("siL", format, axis, (long long)block);
}

FUNCTION(with_packing)
{
    dunnage_tensor *tensor, *view;
    const char *format;
    if (!PyArg_ParseTuple(arguments, "O&z", to_tensor, &tensor, &format))
        return NULL;
    return wrap(dunnage_tensor_with_packing(tensor, format, &view), TENSOR, &view);
}

FUNCTION(with_channels)
{
    dunnage_tensor *tensor, *view;
    long long channels;
    if (!PyArg_ParseTuple(arguments, "O&L", to_tensor, &tensor, &channels))
        return NULL;
    return wrap(dunnage_tensor_with_channels(tensor, channels, &view), TENSOR, &view);
}

FUNCTION(bitcast)
{
    dunnage_tensor *tensor, *view;
    int dtype;
    if (!PyArg_ParseTuple(arguments, "O&i", to_tensor, &tensor, &dtype))
        return NULL;
    return wrap(dunnage_tensor_bitcast(tensor, (dunnage_dtype)dtype, &view), TENSOR, &view);
}

typedef dunnage_status list_view(const dunnage_tensor *, int, const int64_t *, dunnage_tensor **);

static PyObject *view_by_list(PyObject *arguments, list_view *function)
{
    dunnage_tensor *tensor, *view;
    integers list;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_tensor, &tensor, to_integers, &list))
        return NULL;
    return wrap(function(tensor, list.count, list.values, &view), TENSOR, &view);
}

#define LIST_VIEW(name)                                                                            \
    FUNCTION(name)                                                                                 \
    {                                                                                              \
        return view_by_list(arguments, dunnage_tensor_##name);                                     \
    }

LIST_VIEW(reshape)
LIST_VIEW(squeeze)
LIST_VIEW(unsqueeze)
LIST_VIEW(permute)
LIST_VIEW(flip)
LIST_VIEW(broadcast)

FUNCTION(slice)
{
    dunnage_tensor *tensor, *view;
    int axis;
    long long first, end, step;
    if (!PyArg_ParseTuple(arguments, "O&iLLL", to_tensor, &tensor, &axis, &first, &end, &step))
        return NULL;
    return wrap(dunnage_tensor_slice(tensor, axis, first, end, step, &view), TENSOR, &view);
}

FUNCTION(select)
{
    dunnage_tensor *tensor, *view;
    int axis;
    long long index;
    if (!PyArg_ParseTuple(arguments, "O&iL", to_tensor, &tensor, &axis, &index))
        return NULL;
    return wrap(dunnage_tensor_select(tensor, axis, index, &view), TENSOR, &view);
}

FUNCTION(split)
{
    dunnage_tensor *tensor;
    int axis, count;
    if (!PyArg_ParseTuple(arguments, "O&ii", to_tensor, &tensor, &axis, &count))
        return NULL;
    dunnage_tensor **views = PyMem_Calloc(count > 0 ? (size_t)count : 0, sizeof(dunnage_tensor *));
    if (!views)
        return PyErr_NoMemory();
    const dunnage_status status = dunnage_tensor_split(tensor, axis, count, NULL, views);
    PyObject *list = status ? raise_status(status) : wrap_tensors((size_t)count, views);
    PyMem_Free(views);
    return list;
}

FUNCTION(restride)
{
    dunnage_tensor *tensor, *view;
    integers shape, strides;
    long long offset;
    if (!PyArg_ParseTuple(arguments, "O&O&O&L", to_tensor, &tensor, to_integers, &shape,
                          to_integers, &strides, &offset))
        return NULL;
    if (strides.count != shape.count)
        return PyErr_Format(PyExc_ValueError, "there are %d strides for %d axes", strides.count,
                            shape.count);
    return wrap(
        dunnage_tensor_restride(tensor, shape.count, shape.values, strides.values, offset, &view),
        TENSOR, &view);
}

PyMethodDef tensor_functions[] = {
    ENTRY(create),
    ENTRY(write),
    ENTRY(read),
    ENTRY(dtype),
    ENTRY(shape),
    ENTRY(strides),
    ENTRY(offset),
    ENTRY(byte_count),
    ENTRY(is_contiguous),
    ENTRY(channels),
    ENTRY(has_layout),
    ENTRY(byte_offset),
    ENTRY(can_overlap),
    ENTRY(quantization),
    ENTRY(with_quantization),
    ENTRY(packing),
    ENTRY(with_packing),
    ENTRY(with_channels),
    ENTRY(reshape),
    ENTRY(squeeze),
    ENTRY(unsqueeze),
    ENTRY(permute),
    ENTRY(flip),
    ENTRY(broadcast),
    ENTRY(slice),
    ENTRY(select),
    ENTRY(split),
    ENTRY(restride),
    ENTRY(bitcast),
    ENTRY(clear_error),
    {0},
};
