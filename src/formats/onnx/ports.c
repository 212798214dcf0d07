/* The types that a model declares, and its inputs and outputs. */
#include "base/sized.h"
#include "formats/onnx/model.h"

#include <stdlib.h>

static dunnage_status read_shape(dn_bytes message, dn_onnx_type *type)
{
    dn_pb_reader dimension = dn_pb_read(message);
    for (type->rank = 0; dn_pb_find(&dimension, DN_SHAPE_DIMENSION); type->rank++) {
        if (type->rank == DN_MAX_RANK) {
            type->rank = -1;
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "the rank is above the limit of %d", DN_MAX_RANK);
        }
        type->shape[type->rank] = -1;
        dn_pb_reader field = dn_pb_read(dimension.bytes);
        while (dn_pb_next(&field)) {
            /* Exporters write -1 too for an extent that they do not know. */
            if (field.tag == DN_DIMENSION_VALUE && (int64_t)field.number >= 0)
                type->shape[type->rank] = (int64_t)field.number;
            else if (field.tag == DN_DIMENSION_SYMBOL)
                type->symbols[type->rank] = field.bytes;
        }
        DN_TRY(dn_pb_check(&field));
    }
    return dn_pb_check(&dimension);
}

static dunnage_status read_tensor_type(dn_bytes message, dn_onnx_type *type)
{
    int64_t code = 0;
    dn_pb_reader field = dn_pb_read(message);
    while (dn_pb_next(&field)) {
        if (field.tag == DN_TENSOR_TYPE_ELEMENT) {
            code = (int64_t)field.number;
            type->name = dn_onnx_type_name(code);
        } else if (field.tag == DN_TENSOR_TYPE_SHAPE) {
            DN_TRY(read_shape(field.bytes, type));
        }
    }
    DN_TRY(dn_pb_check(&field));
    return code ? dn_onnx_dtype(code, &type->dtype) : DUNNAGE_OK;
}

dunnage_status dn_onnx_type_read(dn_bytes message, dn_onnx_type *type)
{
    static const char *const lacking[] = {
        [DN_TYPE_SEQUENCE] = "sequence",
        [DN_TYPE_MAP] = "map",
        [DN_TYPE_SPARSE_TENSOR] = "sparse tensor",
        [DN_TYPE_OPTIONAL] = "optional",
    };

    *type = (dn_onnx_type){.name = dn_onnx_type_name(0), .rank = -1};
    dn_pb_reader field = dn_pb_read(message);
    while (dn_pb_next(&field)) {
        if (field.tag == DN_TYPE_TENSOR) {
            DN_TRY(read_tensor_type(field.bytes, type));
        } else if (field.tag < DN_COUNT_OF(lacking) && lacking[field.tag]) {
            type->name = lacking[field.tag];
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "%ss are not supported as inputs or outputs",
                           type->name);
        }
    }
    return dn_pb_check(&field);
}

/* Returns where the next string goes. */
static char *put_string(char *to, dn_bytes text)
{
    if (text.size)
        memcpy(to, text.data, text.size);
    to[text.size] = '\0';
    return to + text.size + 1;
}

static dunnage_status describe_port(const dunnage_model *model, dn_onnx_port *port, bool is_input)
{
    const dn_onnx_value *value = &model->values.items[port->value];
    dn_onnx_type type;
    DN_TRY(dn_onnx_type_read(value->type, &type));
    if (is_input && !type.dtype && !value->initializer.size)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the element type is not stated");

    const dn_bytes name = dn_onnx_name(model, port->value);
    size_t size = name.size + 1;
    for (int axis = 0; axis < type.rank; axis++)
        size += type.symbols[axis].size + 1;
    port->name = malloc(size);
    if (!port->name)
        return DN_FAIL_MEMORY();

    port->dtype = type.dtype;
    port->rank = type.rank;
    char *next = put_string(port->name, name);
    for (int axis = 0; axis < type.rank; axis++) {
        port->shape[axis] = type.shape[axis];
        port->symbols[axis] = next;
        next = put_string(next, type.symbols[axis]);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_describe_ports(dunnage_model *model)
{
    for (size_t i = 0; i < model->inputs.count; i++) {
        dn_onnx_port *port = &model->inputs.items[i];
        DN_TRY(dn_onnx_within_value(model, "input", port->value, describe_port(model, port, true)));
        const dn_bytes name = {port->name, dn_onnx_name(model, port->value).size};
        uint32_t number;
        DN_TRY(dn_names_add(&model->input_names, name, &number));
    }
    for (size_t i = 0; i < model->outputs.count; i++) {
        dn_onnx_port *port = &model->outputs.items[i];
        DN_TRY(
            dn_onnx_within_value(model, "output", port->value, describe_port(model, port, false)));
    }
    return DUNNAGE_OK;
}

size_t dunnage_model_input_count(const dunnage_model *model)
{
    return model ? model->inputs.count : 0;
}

size_t dunnage_model_output_count(const dunnage_model *model)
{
    return model ? model->outputs.count : 0;
}

static dunnage_status publish(const dunnage_model *model, bool is_input, size_t index,
                              dunnage_model_port *result)
{
    DN_REQUIRE(model && result, "%s is NULL", model ? "port" : "model");
    const dn_onnx_ports *ports = is_input ? &model->inputs : &model->outputs;
    if (index >= ports->count)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE, "index is %zu; the model has %zu", index,
                       ports->count);

    const dn_onnx_port *port = &ports->items[index];
    const dn_onnx_value *value = &model->values.items[port->value];
    const dunnage_model_port known = {
        .name = port->name,
        .dtype = port->dtype,
        .rank = port->rank,
        .shape = port->shape,
        .symbols = port->symbols,
        .optional = is_input && value->initializer.size,
        .shaping = is_input && value->on_host,
    };
    return DN_SIZED_WRITE(result, &known);
}

dunnage_status dunnage_model_describe_input(const dunnage_model *model, size_t index,
                                            dunnage_model_port *port)
{
    return dn_within("model_describe_input", publish(model, true, index, port));
}

dunnage_status dunnage_model_describe_output(const dunnage_model *model, size_t index,
                                             dunnage_model_port *port)
{
    return dn_within("model_describe_output", publish(model, false, index, port));
}
