/* The memory planner. */
#include "native.h"

#include <dunnage/plan.h>

/* From (lower, upper, kept from, kept to) for each. */
static bool read_gaps(PyObject *tuple, dunnage_plan_buffer *buffer)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count == 0)
        return true;
    dunnage_plan_gap *gaps = PyMem_Calloc((size_t)count, sizeof *gaps);
    if (!gaps) {
        PyErr_NoMemory();
        return false;
    }
    buffer->gaps = gaps;
    buffer->gap_count = (size_t)count;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "O&O&O&O&", to_int64, &gaps[i].lower,
                              to_int64, &gaps[i].upper, to_uint64, &gaps[i].kept_from, to_uint64,
                              &gaps[i].kept_to))
            return false;
    }
    return true;
}

/* From ((lower, upper), (size, alignment), name, gaps, (offset, pinned, hinted)). The caller frees
 * the gaps, even after a failure. */
static bool read_buffer(PyObject *item, dunnage_plan_buffer *buffer)
{
    PyObject *gaps;
    int pinned, hinted;
    if (!PyArg_ParseTuple(item, "(O&O&)(O&O&)zO!(O&pp)", to_int64, &buffer->lower, to_int64,
                          &buffer->upper, to_uint64, &buffer->size, to_uint64, &buffer->alignment,
                          &buffer->name, &PyTuple_Type, &gaps, to_uint64, &buffer->offset, &pinned,
                          &hinted))
        return false;
    buffer->struct_size = sizeof *buffer;
    buffer->pinned = pinned;
    buffer->hinted = hinted;
    return read_gaps(gaps, buffer);
}

static PyObject *solve_or_check(size_t count, const dunnage_plan_buffer *buffers,
                                const dunnage_plan_options *options, uint64_t *offsets, bool given)
{
    dunnage_plan_report report = {.struct_size = sizeof report};
    PyThreadState *thread = PyEval_SaveThread();
    const dunnage_status status =
        resume(thread, given ? dunnage_plan_check(count, buffers, options, offsets, &report)
                             : dunnage_plan_solve(count, buffers, options, offsets, &report));
    if (status)
        return raise_status(status);
        /* The planner's limits keep the count within an int, and the offsets below 2^63. */
#define FIGURE(name) #name, (unsigned long long)report.name
    return Py_BuildValue("{sNsKsKsKsKsisN}", "offsets",
                         tuple_of((int)count, (const int64_t *)offsets), FIGURE(arena_bytes),
                         FIGURE(lower_bound_bytes), FIGURE(no_reuse_bytes), FIGURE(steps),
                         "verdict", report.verdict, "optimal", PyBool_FromLong(report.optimal));
}

/* Finds the offsets if they are None, and else checks them. */
FUNCTION(plan)
{
    PyObject *tuple, *given;
    dunnage_plan_options options = {.struct_size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "O!(O&O&O&O&O&)O", &PyTuple_Type, &tuple, to_uint64,
                          &options.alignment, to_uint64, &options.capacity, to_uint64,
                          &options.largest_block, to_uint64, &options.effort, to_uint64,
                          &options.time_limit_ns, &given))
        return NULL;
    const Py_ssize_t count = PyTuple_Size(tuple);
    dunnage_plan_buffer *buffers = PyMem_Calloc((size_t)count, sizeof *buffers);
    uint64_t *offsets = PyMem_Calloc((size_t)count, sizeof *offsets);
    bool ready = buffers && offsets;
    if (!ready)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; ready && i < count; i++)
        ready = read_buffer(PyTuple_GetItem(tuple, i), &buffers[i]) &&
                (given == Py_None || to_uint64(PyTuple_GetItem(given, i), &offsets[i]));

    PyObject *result =
        ready ? solve_or_check((size_t)count, buffers, &options, offsets, given != Py_None) : NULL;
    for (Py_ssize_t i = 0; buffers && i < count; i++)
        PyMem_Free((void *)buffers[i].gaps);
    PyMem_Free(buffers);
    PyMem_Free(offsets);
    return result;
}

PyMethodDef plan_functions[] = {ENTRY(plan), {0}};
