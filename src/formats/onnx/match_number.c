/* Numbers that a model computes from shapes and constants, as exporters do for 1 / √size. */
#include "formats/onnx/match.h"

#include <math.h>

/* Such arithmetic is on a few elements. */
enum { MOST_ELEMENTS = DN_MAX_RANK };

/* Gives the value a form on the host, by importing its nodes again there. */
static bool compute(dn_import *node, uint32_t value, int *steps_left)
{
    dn_onnx_values *values = node->values;
    const dn_onnx_value *declared = &values->model->values.items[value];
    const dn_onnx_forms *forms = &values->forms[value];
    if (declared->input)
        return forms->array && forms->array == declared->constant;
    if (forms->varies) /* Reading its elements tells the side that they matter. */
        return dunnage_tensor_element_count(forms->on_host) <= MOST_ELEMENTS &&
               dn_import_try(node, dn_onnx_values_array(values, value, &(const dn_ndarray *){0}));
    if (forms->array)
        return forms->array->data && forms->array->count <= MOST_ELEMENTS;
    if (forms->on_host)
        return dunnage_tensor_element_count(forms->on_host) <= MOST_ELEMENTS;
    if (!declared->weight || !forms->traced || --*steps_left < 0 ||
        dunnage_tensor_element_count(forms->traced) > MOST_ELEMENTS)
        return false;

    dn_onnx_node source = values->model->nodes.items[declared->producer - 1];
    for (uint32_t i = 0; i < source.input_count; i++) {
        const uint32_t input = dn_onnx_inputs(values->model, &source)[i];
        if (input != DN_NO_NAME && dn_onnx_operand_use(source.op, i) == DN_OPERAND_TENSOR &&
            !compute(node, input, steps_left))
            return false;
    }
    source.on_host = true;
    const dunnage_status status =
        source.output_count == 1 ? dn_import_node(values, &source) : DUNNAGE_UNSUPPORTED;
    return status != DUNNAGE_UNSUPPORTED && dn_import_try(node, status);
}

double dn_match_computed_number(dn_import *node, uint32_t value)
{
    int steps_left = DN_MATCH_MOST_STEPS;
    const dn_ndarray *array = NULL;
    if (value != DN_NO_NAME && !node->status && compute(node, value, &steps_left))
        dn_import_try(node, dn_onnx_values_array(node->values, value, &array));
    return array && array->data && array->count == 1 ? dn_ndarray_real(array, 0) : NAN;
}
