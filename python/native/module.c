#include "native.h"

#include <pthread.h>

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "dunnage._native"};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyMethodDef *const tables[] = {device_functions,    tensor_functions, op_functions,
                                   compute_functions,   graph_functions,  model_functions,
                                   state_functions,     dlpack_functions, plan_functions,
                                   interrupt_functions, table_functions,  weights_functions,
                                   cache_functions,     kernel_functions, NULL};
    enable_interruption();
    if (pthread_atfork(NULL, NULL, disown_handles))
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    for (PyMethodDef *const *table = tables; module && *table; table++) {
        if (PyModule_AddFunctions(module, *table) < 0)
            Py_CLEAR(module);
    }
    if (module && PyModule_AddStringConstant(module, "version", dunnage_version()) < 0)
        Py_CLEAR(module);
    return module;
}
