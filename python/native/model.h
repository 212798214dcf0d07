/* What runs with a state share with other runs. */
#ifndef PYTHON_MODEL_H
#define PYTHON_MODEL_H

#include "native.h"

#include <dunnage/model.h>

/* What a dunnage_model_input points to, or the tensor that has its elements. */
typedef struct held_input {
    integers shape;
    Py_buffer buffer;
    dunnage_tensor *tensor;
} held_input;

typedef struct input_list {
    size_t count;
    dunnage_model_input *inputs;
    held_input *held;
} input_list;

/* From a tuple of (name, dtype, shape, packed elements or a tensor). The caller releases the list,
 * even after a failure. */
bool read_inputs(PyObject *tuple, input_list *list);
void release_inputs(input_list *list);

/* (outputs, report), with at most `count` outputs. They are in the arena, and hold their values
 * until the next run. */
PyObject *results_of(const dunnage_program *program, size_t count);

#endif
