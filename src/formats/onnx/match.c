#include "formats/onnx/match.h"

#include <math.h>
#include <string.h>

static bool is_among(const char *name, const char *ops)
{
    for (;; ops++) {
        const char *rest = name;
        for (; *rest && *rest == *ops; rest++)
            ops++;
        if (!*rest && (*ops == ' ' || !*ops))
            return true;
        for (; *ops != ' '; ops++) {
            if (!*ops)
                return false;
        }
    }
}

static const dn_onnx_node *match_node(const dunnage_model *model, uint32_t value, bool microsoft,
                                      const char *ops)
{
    const uint32_t producer = value == DN_NO_NAME ? 0 : model->values.items[value].producer;
    const dn_onnx_node *node = producer ? &model->nodes.items[producer - 1] : NULL;
    return node && node->op && microsoft == (node->op->domain != NULL) &&
                   is_among(node->op->name, ops)
               ? node
               : NULL;
}

const dn_onnx_node *dn_match_node(const dunnage_model *model, uint32_t value, const char *ops)
{
    return match_node(model, value, false, ops);
}

const dn_onnx_node *dn_match_microsoft_node(const dunnage_model *model, uint32_t value,
                                            const char *ops)
{
    return match_node(model, value, true, ops);
}

uint32_t dn_match_input(const dunnage_model *model, uint32_t value, const char *ops, uint32_t index)
{
    const dn_onnx_node *node = dn_match_node(model, value, ops);
    return node && index < node->input_count ? dn_onnx_inputs(model, node)[index] : DN_NO_NAME;
}

uint32_t dn_match_skip(const dunnage_model *model, uint32_t value, const char *ops)
{
    for (int step = 0; step < DN_MATCH_MOST_STEPS; step++) {
        const uint32_t input = dn_match_input(model, value, ops, 0);
        if (input == DN_NO_NAME)
            break;
        value = input;
    }
    return value;
}

dn_match_pair dn_match_inputs(const dunnage_model *model, uint32_t value, const char *ops,
                              bool swapped)
{
    const dn_onnx_node *node = dn_match_node(model, value, ops);
    if (!node || node->input_count != 2)
        return (dn_match_pair){DN_NO_NAME, DN_NO_NAME};
    const uint32_t *inputs = dn_onnx_inputs(model, node);
    return (dn_match_pair){inputs[swapped], inputs[!swapped]};
}

int64_t dn_match_int(const dunnage_model *model, const dn_onnx_node *node, const char *name,
                     int64_t fallback)
{
    const dn_onnx_attribute *attribute = node ? dn_onnx_attribute_of(model, node, name) : NULL;
    if (!attribute)
        return fallback;
    dn_pb_reader field = dn_pb_read(attribute->fields);
    return dn_pb_find(&field, DN_ATTRIBUTE_INT) ? (int64_t)field.number : 0;
}

const dn_ndarray *dn_match_constant(const dunnage_model *model, uint32_t value)
{
    if (value == DN_NO_NAME || model->values.items[value].input)
        return NULL;
    const dn_ndarray *constant = model->values.items[value].constant;
    return constant && constant->data ? constant : NULL;
}

double dn_match_number(const dunnage_model *model, uint32_t value)
{
    const dn_ndarray *constant =
        dn_match_constant(model, dn_match_skip(model, value, "Identity Cast"));
    if (!constant || constant->count != 1)
        return NAN;
    const double number = dn_ndarray_real(constant, 0);
    for (const dn_onnx_node *step; (step = dn_match_node(model, value, "Identity Cast"));
         value = dn_onnx_inputs(model, step)[0]) {
        uint64_t bits = 0;
        dn_ndarray cast = {.count = 1, .size = sizeof bits, .data = &bits, .owned = &bits};
        if (!dn_match_node(model, value, "Cast"))
            continue;
        if (dn_onnx_dtype(dn_match_int(model, step, "to", 0), &cast.dtype))
            return NAN;
        dn_ndarray_set_scalar(&cast, 0, dunnage_real(number));
        if (dn_ndarray_real(&cast, 0) != number)
            return NAN;
    }
    return number;
}

uint32_t dn_match_with_number(const dunnage_model *model, uint32_t value, const char *ops,
                              double *number)
{
    for (int swapped = 0; swapped < 2; swapped++) {
        const dn_match_pair inputs = dn_match_inputs(model, value, ops, swapped);
        *number = dn_match_number(model, inputs.second);
        if (!isnan(*number))
            return inputs.first;
    }
    return DN_NO_NAME;
}

dunnage_tensor *dn_match_tensor(dn_import *node, uint32_t value)
{
    dunnage_tensor *tensor = NULL;
    if (value != DN_NO_NAME && !node->status)
        dn_import_try(node, dn_onnx_values_tensor(node->values, value, false, &tensor));
    return node->status ? NULL : tensor;
}

dn_import_type dn_match_type(dn_import *node, uint32_t value)
{
    /* Taking a varying value's tensor would tie a state's program to its present shape. */
    const dn_onnx_forms *forms = value == DN_NO_NAME ? NULL : &node->values->forms[value];
    return dn_import_type_of(forms && forms->varies ? forms->on_host
                                                    : dn_match_tensor(node, value));
}

bool dn_match_same_shape(const dn_import_type *a, const dn_import_type *b)
{
    return a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

bool dn_match_same_view(const dunnage_tensor *a, const dunnage_tensor *b)
{
    const dn_import_type type = dn_import_type_of(a), other = dn_import_type_of(b);
    bool same = a && b && dn_match_same_shape(&type, &other) &&
                dunnage_tensor_offset(a) == dunnage_tensor_offset(b);
    for (int axis = 0; same && axis < type.rank; axis++)
        same = type.shape[axis] == 1 ||
               dunnage_tensor_strides(a)[axis] == dunnage_tensor_strides(b)[axis];
    return same;
}

dunnage_tensor *dn_match_patterns(dn_import *node)
{
    static const struct {
        const char *last_ops;
        dunnage_tensor *(*match)(dn_import *node, uint32_t result);
    } patterns[] = {
        {"Div Mul", dn_match_norm},
        {"MatMul", dn_match_attention},
        {"Mul", dn_match_activation},
        {"Add Concat", dn_match_rotary},
        {"Cos Sin", dn_match_repeated_angles},
    };

    /* Before opset 7, an attribute says how operands broadcast. */
    if (!dn_match_is_allowed(node) || node->source->output_count != 1 || node->opset < 7)
        return NULL;
    const dunnage_model *model = node->values->model;
    const uint32_t result = dn_onnx_outputs(model, node->source)[0];
    dunnage_tensor *y = NULL;
    for (size_t i = 0; !y && i < DN_COUNT_OF(patterns); i++) {
        if (dn_match_node(model, result, patterns[i].last_ops))
            y = patterns[i].match(node, result);
    }
    return y;
}
