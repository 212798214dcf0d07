/* DLPack's capsules, and the memory behind them. Python sees what a capsule describes as
 * (address, (device type, id), (type code, bits, lanes), shape, strides, flags). */
#include "native.h"

#include "dlpack.h"

#include <dunnage/memory.h>
#include <dunnage/tools.h>

#include <stdlib.h>

/* A capsule deletes its struct, unless a consumer took that over and renamed the capsule. */
static const char LEGACY[] = "dltensor", LEGACY_TAKEN[] = "used_dltensor";
static const char VERSIONED[] = "dltensor_versioned", VERSIONED_TAKEN[] = "used_dltensor_versioned";

static void destroy_capsule(PyObject *capsule)
{
    /* A deleter may run Python code, while an exception is on its way. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyCapsule_IsValid(capsule, VERSIONED)) {
        dlpack_versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED);
        if (managed->deleter)
            managed->deleter(managed);
    } else if (PyCapsule_IsValid(capsule, LEGACY)) {
        dlpack_legacy *managed = PyCapsule_GetPointer(capsule, LEGACY);
        if (managed->deleter)
            managed->deleter(managed);
    }
    PyErr_Restore(type, value, traceback);
}

/* ---- Lending ---- */

/* (the storage's address on the CPU, exportable, read-only) */
FUNCTION(lending)
{
    dunnage_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", to_tensor, &tensor))
        return NULL;
    const dn_lending found = dn_tensor_lending(tensor);
    return Py_BuildValue("NNN", PyLong_FromVoidPtr(found.start), PyBool_FromLong(found.exportable),
                         PyBool_FromLong(found.read_only));
}

FUNCTION(await_tensor)
{
    dunnage_queue *queue;
    dunnage_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&O&", to_queue, &queue, to_tensor, &tensor))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    return none_or_raise(resume(thread, dn_tensor_await(queue, tensor)));
}

/* (descriptor, the allocation's size, the storage's offset, dedicated, the device's UUID) */
FUNCTION(export_memory)
{
    dunnage_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", to_tensor, &tensor))
        return NULL;
    dunnage_export found = {.struct_size = sizeof found};
    const dunnage_status status = dunnage_tensor_export(tensor, &found);
    if (status)
        return raise_status(status);
    return Py_BuildValue("iKKNy#", found.descriptor, (unsigned long long)found.allocation_size,
                         (unsigned long long)found.offset, PyBool_FromLong(found.dedicated),
                         found.device_uuid, (Py_ssize_t)sizeof found.device_uuid);
}

/* All that a consumer is handed. A deleter is given the address of its start. */
typedef struct parcel {
    union {
        dlpack_legacy legacy;
        dlpack_versioned versioned;
    };
    loan loan;
    integers shape, strides;
} parcel;

static void delete_parcel(parcel *done)
{
    end_loan(&done->loan);
    free(done);
}

static void delete_legacy(dlpack_legacy *managed)
{
    delete_parcel(managed->context);
}

static void delete_versioned(dlpack_versioned *managed)
{
    delete_parcel(managed->context);
}

static int to_address(PyObject *object, void *address)
{
    *(void **)address = PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}

FUNCTION(pack)
{
    parcel *made = malloc(sizeof *made);
    if (!made)
        return PyErr_NoMemory();
    dlpack_tensor tensor = {.shape = made->shape.values, .strides = made->strides.values};
    PyObject *queue, *owner;
    unsigned long long flags;
    int versioned;
    if (!PyArg_ParseTuple(arguments, "OO(O&(ii)(BBH)O&O&K)p", &queue, &owner, to_address,
                          &tensor.data, &tensor.device_type, &tensor.device_id, &tensor.type_code,
                          &tensor.type_bits, &tensor.type_lanes, to_integers, &made->shape,
                          to_integers, &made->strides, &flags, &versioned)) {
        free(made);
        return NULL;
    }
    tensor.rank = made->shape.count;
    if (versioned)
        made->versioned =
            (dlpack_versioned){DLPACK_MAJOR, DLPACK_MINOR, made, delete_versioned, flags, tensor};
    else
        made->legacy = (dlpack_legacy){tensor, made, delete_legacy};
    made->loan = begin_loan(queue, owner);
    PyObject *capsule = PyCapsule_New(made, versioned ? VERSIONED : LEGACY, destroy_capsule);
    if (!capsule)
        delete_parcel(made);
    return capsule;
}

/* ---- Borrowing ---- */

static PyObject *describe(const dlpack_tensor *tensor, uint64_t flags)
{
    if (tensor->rank < 0 || (tensor->rank > 0 && !tensor->shape))
        return PyErr_Format(PyExc_BufferError, "the capsule has rank %d and no shape",
                            tensor->rank);
    return Py_BuildValue(
        "K(ii)(BBH)NNK", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset,
        tensor->device_type, tensor->device_id, tensor->type_code, tensor->type_bits,
        tensor->type_lanes, tuple_of(tensor->rank, tensor->shape),
        tensor->strides ? tuple_of(tensor->rank, tensor->strides) : Py_NewRef(Py_None),
        (unsigned long long)flags);
}

/* Takes a producer's capsule over: (an object that keeps the memory, what it describes). */
FUNCTION(unpack)
{
    PyObject *capsule;
    if (!PyArg_ParseTuple(arguments, "O", &capsule))
        return NULL;
    const bool versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (!versioned && !PyCapsule_IsValid(capsule, LEGACY))
        return PyErr_Format(PyExc_BufferError, "expected an unused DLPack capsule, not %R",
                            capsule);
    const char *name = versioned ? VERSIONED : LEGACY;
    void *managed = PyCapsule_GetPointer(capsule, name);
    const dlpack_versioned *current = managed;
    if (versioned && current->major != DLPACK_MAJOR)
        return PyErr_Format(PyExc_BufferError, "the capsule is of DLPack %u; expected %d",
                            current->major, DLPACK_MAJOR);

    PyObject *owner = PyCapsule_New(managed, name, destroy_capsule);
    if (!owner)
        return NULL;
    PyCapsule_SetName(capsule, versioned ? VERSIONED_TAKEN : LEGACY_TAKEN);
    return Py_BuildValue("NN", owner,
                         versioned ? describe(&current->tensor, current->flags)
                                   : describe(&((dlpack_legacy *)managed)->tensor, 0));
}

static void give_back(void *context)
{
    end_loan(context);
    free(context);
}

/* A tensor over the owner's memory. */
FUNCTION(borrow)
{
    PyObject *capsule, *owner, *given;
    dunnage_queue *queue;
    void *data;
    int dtype, read_only;
    integers shape, strides;
    if (!PyArg_ParseTuple(arguments, "OOO&iO&Op", &capsule, &owner, to_address, &data, &dtype,
                          to_integers, &shape, &given, &read_only) ||
        !to_queue(capsule, &queue) || (given != Py_None && !to_integers(given, &strides)))
        return NULL;
    loan *made = malloc(sizeof *made);
    if (!made)
        return PyErr_NoMemory();
    *made = begin_loan(capsule, owner);

    const dunnage_wrap_options options = {sizeof options, .read_only = read_only,
                                          .release = give_back, .context = made};
    dunnage_tensor *tensor;
    const dunnage_status status =
        dunnage_tensor_wrap_host(dunnage_queue_device(queue), dtype, shape.count, shape.values,
                                 given == Py_None ? NULL : strides.values, data, &options, &tensor);
    if (status)
        give_back(made);
    return wrap(status, TENSOR, &tensor);
}

PyMethodDef dlpack_functions[] = {
    ENTRY(lending),
    ENTRY(await_tensor),
    ENTRY(export_memory),
    ENTRY(pack),
    ENTRY(unpack),
    ENTRY(borrow),
    {0},
};
