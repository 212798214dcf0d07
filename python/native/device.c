/* Python knows a device by the one queue that it has on it. */
#include "native.h"

#include <dunnage/gpus.h>
#include <dunnage/memory.h>
#include <dunnage/tools.h>

static PyObject *info_of(const dunnage_device_info *info)
{
    return Py_BuildValue("NNNNiKN", text_of(info->id), text_of(info->name), text_of(info->driver),
                         text_of(info->unusable), info->kind,
                         (unsigned long long)info->largest_allocation,
                         PyBool_FromLong(info->tensor_cores));
}

FUNCTION(list_devices)
{
    if (!PyArg_ParseTuple(arguments, ""))
        return NULL;
    enum { CAPACITY = 64 };
    dunnage_device_info infos[CAPACITY] = {{.struct_size = sizeof infos[0]}};
    size_t count;
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status = resume(thread, dunnage_device_list(CAPACITY, infos, &count));
    if (status)
        return raise_status(status);

    const Py_ssize_t listed = count < CAPACITY ? (Py_ssize_t)count : CAPACITY;
    PyObject *list = PyList_New(listed);
    for (Py_ssize_t i = 0; list && i < listed; i++) {
        PyObject *item = info_of(&infos[i]);
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

FUNCTION(open_device)
{
    const char *id;
    dunnage_device_options options = {.struct_size = sizeof options};
    unsigned long long budget;
    int tensor_cores;
    if (!PyArg_ParseTuple(arguments, "siKp", &id, &options.threads, &budget, &tensor_cores))
        return NULL;
    options.memory_budget = budget;
    options.no_tensor_cores = !tensor_cores;

    dunnage_device *device = NULL;
    dunnage_queue *queue;
    PyThreadState *thread = PyEval_SaveThread();
    dunnage_status status = dunnage_device_open(id, &options, &device);
    if (!status)
        status = dunnage_queue_create(device, NULL, &queue);
    dunnage_device_release(device);
    return wrap(resume(thread, status), QUEUE, &queue);
}

/* Models can be planned for it, and nothing else. */
FUNCTION(open_stand_in)
{
    const char *name;
    if (!PyArg_ParseTuple(arguments, "s", &name))
        return NULL;
    dunnage_device_profile profile = {.struct_size = sizeof profile};
    dunnage_device *device = NULL;
    dunnage_queue *queue;
    dunnage_status status = dunnage_gpu_get_profile(name, &profile);
    if (!status)
        status = dn_device_open_stand_in(&profile, &device);
    if (!status)
        status = dunnage_queue_create(device, NULL, &queue);
    dunnage_device_release(device);
    return wrap(status, QUEUE, &queue);
}

FUNCTION(describe_device)
{
    dunnage_queue *queue;
    if (!PyArg_ParseTuple(arguments, "O&", to_queue, &queue))
        return NULL;
    dunnage_device_info info = {.struct_size = sizeof info};
    const dunnage_status status = dunnage_device_describe(dunnage_queue_device(queue), &info);
    return status ? raise_status(status) : info_of(&info);
}

FUNCTION(counters)
{
    dunnage_queue *queue;
    if (!PyArg_ParseTuple(arguments, "O&", to_queue, &queue))
        return NULL;
    dunnage_counters all = {.struct_size = sizeof all};
    const dunnage_status status = dunnage_device_get_counters(dunnage_queue_device(queue), &all);
    if (status)
        return raise_status(status);
#define COUNTER(name) #name, (unsigned long long)all.name
    return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsKsKsK}", COUNTER(allocations),
                         COUNTER(driver_allocations), COUNTER(uploaded_bytes),
                         COUNTER(downloaded_bytes), COUNTER(kernels), COUNTER(barriers),
                         COUNTER(submissions), COUNTER(staging_copies), COUNTER(spills),
                         COUNTER(fallbacks), COUNTER(spilled_bytes), COUNTER(peak_device_bytes));
}

FUNCTION(synchronize)
{
    dunnage_queue *queue;
    if (!PyArg_ParseTuple(arguments, "O&", to_queue, &queue))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    return none_or_raise(resume(thread, dunnage_queue_finish(queue)));
}

FUNCTION(trim)
{
    dunnage_queue *queue;
    if (!PyArg_ParseTuple(arguments, "O&", to_queue, &queue))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    dunnage_device_trim(dunnage_queue_device(queue));
    return none_or_raise(resume(thread, DUNNAGE_OK));
}

PyMethodDef device_functions[] = {
    ENTRY(list_devices), ENTRY(open_device), ENTRY(open_stand_in), ENTRY(describe_device),
    ENTRY(counters),     ENTRY(synchronize), ENTRY(trim),          {0},
};
