/* Users' kernels. */
#include "native.h"

/* From (mode, passing, offset, set, binding). */
static int to_parameter(PyObject *object, void *item)
{
    dunnage_parameter *parameter = item;
    int mode, passing;
    if (!PyArg_ParseTuple(object, "iiIII", &mode, &passing, &parameter->offset, &parameter->set,
                          &parameter->binding))
        return 0;
    parameter->struct_size = sizeof *parameter;
    parameter->mode = mode;
    parameter->passing = passing;
    return 1;
}

/* From (id, bits). */
static int to_specialization(PyObject *object, void *item)
{
    dunnage_specialization *constant = item;
    return PyArg_ParseTuple(object, "II", &constant->id, &constant->value);
}

/* From (axis, grid axis, group extent, before, after). */
static int to_split(PyObject *object, void *item)
{
    dunnage_split *split = item;
    split->struct_size = sizeof *split;
    return PyArg_ParseTuple(object, "iiO&O&O&", &split->axis, &split->grid_axis, to_int64,
                            &split->group_extent, to_int64, &split->before, to_int64,
                            &split->after);
}

/* A tuple's items, in memory for PyMem_Free. NULL with an exception set. */
static void *items_of(PyObject *tuple, size_t size, int (*convert)(PyObject *, void *))
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    char *items = PyMem_Calloc((size_t)count, size);
    if (!items)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!convert(PyTuple_GetItem(tuple, i), items + (size_t)i * size)) {
            PyMem_Free(items);
            return NULL;
        }
    }
    return items;
}

FUNCTION(kernel_create)
{
    dunnage_queue *queue;
    dunnage_kernel_options options = {.struct_size = sizeof options};
    const char *spirv;
    Py_ssize_t spirv_size;
    uint64_t address;
    PyObject *parameter_tuple, *constant_tuple, *split_tuple;
    if (!PyArg_ParseTuple(arguments, "O&sz#sO&O!O!O!O&", to_queue, &queue, &options.name, &spirv,
                          &spirv_size, &options.entry, to_uint64, &address, &PyTuple_Type,
                          &parameter_tuple, &PyTuple_Type, &constant_tuple, &PyTuple_Type,
                          &split_tuple, to_uint64, &options.whole_parameters))
        return NULL;
    dunnage_parameter *parameters = items_of(parameter_tuple, sizeof *parameters, to_parameter);
    dunnage_specialization *constants =
        parameters ? items_of(constant_tuple, sizeof *constants, to_specialization) : NULL;
    dunnage_split *splits = constants ? items_of(split_tuple, sizeof *splits, to_split) : NULL;

    PyObject *result = NULL;
    if (splits) {
        options.spirv = spirv;
        options.spirv_size = (size_t)spirv_size;
        options.function = (dunnage_kernel_function *)(uintptr_t)address;
        options.parameter_count = (size_t)PyTuple_Size(parameter_tuple);
        options.parameters = parameters;
        options.specialization_count = (size_t)PyTuple_Size(constant_tuple);
        options.specializations = constants;
        options.split_count = (size_t)PyTuple_Size(split_tuple);
        options.splits = splits;
        dunnage_kernel *kernel;
        PyThreadState *thread = PyEval_SaveThread();
        result = wrap(
            resume(thread, dunnage_kernel_create(dunnage_queue_device(queue), &options, &kernel)),
            KERNEL, &kernel);
    }
    PyMem_Free(parameters);
    PyMem_Free(constants);
    PyMem_Free(splits);
    return result;
}

FUNCTION(kernel_launch)
{
    work_queue queue;
    dunnage_kernel *kernel;
    integers grid;
    PyObject *tuple;
    const char *constants;
    Py_ssize_t constants_size;
    dunnage_tensor *counts;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O!y#O&", to_work_queue, &queue, to_kernel, &kernel,
                          to_integers, &grid, &PyTuple_Type, &tuple, &constants, &constants_size,
                          to_optional_tensor, &counts))
        return NULL;
    dunnage_tensor **tensors = tensors_of(tuple);
    if (!tensors)
        return NULL;
    const dunnage_launch_options options = {.struct_size = sizeof options,
                                            .tensor_count = (size_t)PyTuple_Size(tuple),
                                            .tensors = tensors,
                                            .constants = constants,
                                            .constants_size = (size_t)constants_size,
                                            .counts = counts};
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status =
        resume_work(thread, queue,
                    dunnage_kernel_launch(queue.handle, kernel, grid.count, grid.values, &options));
    PyMem_Free(tensors);
    return none_or_raise(status);
}

PyMethodDef kernel_functions[] = {
    ENTRY(kernel_create),
    ENTRY(kernel_launch),
    {0},
};
