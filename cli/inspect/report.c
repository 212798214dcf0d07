#include "inspect.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static json_t *text_of(const char *text)
{
    return cli_json_text(text, strlen(text));
}

/* Takes the name over. */
static void add_tensor(json_t *report, json_t *name, const dunnage_weights_tensor *tensor)
{
    json_t *total = json_object_get(report, "total_bytes");
    const uint64_t sum = (uint64_t)json_integer_value(total) + tensor->byte_count;
    json_integer_set(total, (json_int_t)sum);
    json_array_append_new(json_object_get(report, "tensors"),
                          json_pack("{so so so sI sb}", "name", name, "type", text_of(tensor->type),
                                    "shape", cli_json_integers((size_t)tensor->rank, tensor->shape),
                                    "bytes", (json_int_t)tensor->byte_count, "supported",
                                    tensor->supported));
}

static json_t *begin_report(const char *format)
{
    return json_pack("{ss s{} s[] si}", "format", format, "metadata", "tensors", "total_bytes", 0);
}

/* A number that JSON's readers cannot hold becomes its text. */
static json_t *value_of(const dunnage_metadata *value)
{
    switch (value->kind) {
    case DUNNAGE_METADATA_BOOL:
        return json_boolean(value->integer);
    case DUNNAGE_METADATA_INTEGER:
        return json_integer(value->integer);
    case DUNNAGE_METADATA_UNSIGNED:
        return json_sprintf("%" PRIu64, value->unsigned_integer);
    case DUNNAGE_METADATA_REAL:
        return isfinite(value->real) ? json_real(value->real) : json_sprintf("%g", value->real);
    case DUNNAGE_METADATA_TEXT:
        return cli_json_text(value->text, value->count);
    case DUNNAGE_METADATA_LIST:
        break;
    case DUNNAGE_METADATA_NONE:
        return json_null();
    }
    json_t *list = json_array();
    for (size_t i = 0; i < value->count; i++)
        json_array_append_new(list, value_of(&value->items[i]));
    return list;
}

json_t *inspect_weights(const dunnage_weights *weights)
{
    json_t *report = begin_report(dunnage_weights_format(weights));
    const char *key;
    for (size_t i = 0; (key = dunnage_weights_metadata_key(weights, i)); i++) {
        json_t *name = text_of(key);
        json_object_set_new(json_object_get(report, "metadata"), json_string_value(name),
                            value_of(dunnage_weights_metadata(weights, key)));
        json_decref(name);
    }
    dunnage_weights_tensor tensor = {.struct_size = sizeof tensor};
    for (size_t i = 0; !dunnage_weights_describe_tensor(weights, i, &tensor); i++)
        add_tensor(report, text_of(tensor.name), &tensor);
    return report;
}

static void add_array(void *report, dn_bytes name, const dn_ndarray *array)
{
    add_tensor(report, cli_json_text(name.size ? name.data : "", name.size),
               &(dunnage_weights_tensor){.type = dunnage_dtype_name(array->dtype),
                                         .rank = array->rank,
                                         .shape = array->shape,
                                         .byte_count = array->size,
                                         .supported = array->dtype != DUNNAGE_DTYPE_DEFAULT});
}

json_t *inspect_array(const char *name, const dn_ndarray *array)
{
    json_t *report = begin_report("npy");
    add_array(report, (dn_bytes){name, strlen(name)}, array);
    return report;
}

/* Each extent is a number, a name or null; the shape is null if the file gives none. */
static json_t *shape_of(const dunnage_model_port *port)
{
    json_t *shape = port->rank < 0 ? json_null() : json_array();
    for (int axis = 0; axis < port->rank; axis++) {
        const char *symbol = port->symbols[axis];
        json_array_append_new(shape, port->shape[axis] >= 0 ? json_integer(port->shape[axis])
                                     : *symbol              ? text_of(symbol)
                                                            : json_null());
    }
    return shape;
}

typedef dunnage_status port_describer(const dunnage_model *model, size_t index,
                                      dunnage_model_port *port);

/* An input that has an initializer is among the tensors. */
static json_t *list_ports(const dunnage_model *model, port_describer *describe)
{
    json_t *ports = json_array();
    dunnage_model_port port = {.struct_size = sizeof port};
    for (size_t i = 0; !describe(model, i, &port) && !port.optional; i++)
        json_array_append_new(ports,
                              json_pack("{so ss so}", "name", text_of(port.name), "type",
                                        dunnage_dtype_name(port.dtype), "shape", shape_of(&port)));
    return ports;
}

json_t *inspect_model(const dunnage_model *model)
{
    json_t *report = begin_report("onnx");
    json_object_set_new(report, "inputs", list_ports(model, dunnage_model_describe_input));
    json_object_set_new(report, "outputs", list_ports(model, dunnage_model_describe_output));
    dn_model_visit_initializers(model, add_array, report);
    return report;
}
