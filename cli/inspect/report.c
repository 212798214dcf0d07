#include "inspect.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static json_t *text_of(const char *text)
{
    return cli_json_text(text, strlen(text));
}

/* Takes the name and the shape over. */
static void add_tensor(json_t *report, json_t *name, const char *type, json_t *shape,
                       uint64_t bytes, bool supported)
{
    json_t *total = json_object_get(report, "total_bytes");
    const uint64_t sum = (uint64_t)json_integer_value(total) + bytes;
    json_integer_set(total, (json_int_t)sum);
    json_array_append_new(json_object_get(report, "tensors"),
                          json_pack("{so so so sI sb}", "name", name, "type", text_of(type),
                                    "shape", shape, "bytes", (json_int_t)bytes, "supported",
                                    supported));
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
        add_tensor(report, text_of(tensor.name), tensor.type,
                   cli_json_integers((size_t)tensor.rank, tensor.shape), tensor.byte_count,
                   tensor.supported);
    return report;
}

json_t *inspect_array(const char *name, const dn_ndarray *array)
{
    json_t *report = begin_report("npy");
    add_tensor(report, text_of(name), dunnage_dtype_name(array->dtype),
               cli_json_integers((size_t)array->rank, array->shape), array->size, true);
    return report;
}

static json_t *text_of_bytes(dn_bytes text)
{
    return cli_json_text(text.size ? text.data : "", text.size);
}

/* Each extent is a number, a name or null; the shape is null if the file gives none. */
static json_t *shape_of(const dn_model_entry *entry)
{
    json_t *shape = entry->rank < 0 ? json_null() : json_array();
    for (int axis = 0; axis < entry->rank; axis++) {
        const dn_bytes symbol = entry->symbols[axis];
        json_array_append_new(shape, entry->shape[axis] >= 0 ? json_integer(entry->shape[axis])
                                     : symbol.size           ? text_of_bytes(symbol)
                                                             : json_null());
    }
    return shape;
}

static void add_entry(void *report, const dn_model_entry *entry)
{
    json_t *name = text_of_bytes(entry->name), *shape = shape_of(entry);
    if (entry->role == DN_MODEL_INITIALIZER) {
        add_tensor(report, name, entry->type, shape, entry->byte_count, entry->supported);
        return;
    }
    json_t *ports = json_object_get(report, entry->role == DN_MODEL_INPUT ? "inputs" : "outputs");
    json_array_append_new(ports,
                          json_pack("{so ss so so*}", "name", name, "type", entry->type, "shape",
                                    shape, "supported", entry->supported ? NULL : json_false()));
}

dunnage_status inspect_model(dn_bytes file, json_t **report)
{
    *report = begin_report("onnx");
    json_object_update_new(*report, json_pack("{s[] s[]}", "inputs", "outputs"));
    return dn_model_list(file, add_entry, *report);
}
