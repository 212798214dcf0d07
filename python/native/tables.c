/* The library's tables of types and functions, on which Python's names hang. */
#include "native.h"

#include <dunnage/tools.h>

/* Appends a new reference to the list. On failure it drops the list too, and returns NULL. */
static PyObject *append_row(PyObject *list, PyObject *row)
{
    if (!row || PyList_Append(list, row) < 0)
        Py_CLEAR(list);
    Py_XDECREF(row);
    return list;
}

FUNCTION(dtypes)
{
    (void)arguments;
    PyObject *list = PyList_New(0);
    for (dunnage_dtype dtype = 1; list && dn_dtype_kind(dtype); dtype++)
        list = append_row(list, Py_BuildValue("isCi", (int)dtype, dunnage_dtype_name(dtype),
                                              dn_dtype_kind(dtype), dunnage_dtype_bits(dtype)));
    return list;
}

static PyObject *functions_of(int arity)
{
    PyObject *list = PyList_New(0);
    dn_function_info info;
    for (int code = 1; list && dn_function_describe(arity, code, &info); code++)
        list = append_row(list, Py_BuildValue("isiii", code, info.name, info.parameters,
                                              info.floats_only, info.gives_bool));
    return list;
}

FUNCTION(functions)
{
    (void)arguments;
    return Py_BuildValue("NN", functions_of(1), functions_of(2));
}

PyMethodDef table_functions[] = {ENTRY(dtypes), ENTRY(functions), {0}};
