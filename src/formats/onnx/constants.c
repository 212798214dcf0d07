/* Decodes the initializers and Constant nodes that a model uses. Weights stay in their files. */
#include "base/path.h"
#include "formats/onnx/model.h"
#include "formats/onnx/ops.h"

#include <inttypes.h>
#include <stdlib.h>

/* For weights that a plan can do without, a file that is absent is left empty. */
static dunnage_status open_file(const dunnage_model *model, const char *path, dn_bytes location,
                                dn_file *file)
{
    char *relative = strndup(location.data, location.size);
    if (!relative)
        return DN_FAIL_MEMORY();
    const dunnage_status status = dn_file_open_below(path, relative, file);
    free(relative);
    const bool excused = status == DUNNAGE_IO_ERROR && model->allow_missing_weights;
    return excused ? DUNNAGE_OK : dn_within("external data", status);
}

static dunnage_status open_external(dunnage_model *model, const char *path, dn_bytes location,
                                    dn_bytes *content)
{
    *content = (dn_bytes){0};
    if (!path && model->allow_missing_weights)
        return DUNNAGE_OK;
    if (!path)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "a model in memory cannot have external data");
    if (location.size == 0 || memchr(location.data, '\0', location.size))
        return DN_FAIL(DUNNAGE_BAD_FILE, "its external data has no valid location");
    uint32_t number;
    DN_TRY(dn_names_add(&model->locations, location, &number));

    if (number == model->external_files.count) {
        DN_TRY(DN_ARRAY_PUSH(&model->external_files, (dn_file){0}));
        DN_TRY(open_file(model, path, location, &model->external_files.items[number]));
    }
    const dn_file *file = &model->external_files.items[number];
    *content = (dn_bytes){file->data, file->size};
    return DUNNAGE_OK;
}

static dunnage_status decode_tensor(dunnage_model *model, const char *path, dn_bytes message,
                                    dn_ndarray *array)
{
    dn_external_data external;
    DN_TRY(dn_tensor_proto_read(message, array, &external));
    if (!external.present)
        return DUNNAGE_OK;
    if (external.length >= 0 && (uint64_t)external.length != array->size)
        return DN_FAIL(DUNNAGE_BAD_FILE, "its external data has %" PRId64 " bytes; expected %zu",
                       external.length, array->size);

    dn_bytes content;
    DN_TRY(open_external(model, path, external.location, &content));
    const uint64_t offset = (uint64_t)external.offset;
    dunnage_status status = dn_file_check_pointer(content);
    if (model->allow_missing_weights && (status || content.size == 0)) {
        array->data = array->size ? NULL : "";
        return DUNNAGE_OK;
    }
    if (!status && (offset > content.size || array->size > content.size - offset))
        status = DN_FAIL(DUNNAGE_BAD_FILE, "the file is truncated: it has %zu bytes of %" PRIu64,
                         content.size, offset + array->size);
    if (status) {
        dn_message_prefix("external data %.*s", DN_TEXT(external.location));
        return status;
    }
    array->data = (const uint8_t *)content.data + offset;
    return DUNNAGE_OK;
}

static dunnage_status decode_part(dunnage_model *model, const char *path, dn_bytes message,
                                  uint32_t tag, dn_ndarray *array)
{
    dn_pb_reader field = dn_pb_read(message);
    return dn_pb_find(&field, tag) ? decode_tensor(model, path, field.bytes, array)
                                   : dn_pb_check(&field);
}

static dunnage_status decode_sparse(dunnage_model *model, const char *path, dn_bytes message,
                                    dn_ndarray *array)
{
    dn_ndarray values = {0}, indices = {0};
    dunnage_status status = decode_part(model, path, message, DN_SPARSE_VALUES, &values);
    if (!status)
        status = decode_part(model, path, message, DN_SPARSE_INDICES, &indices);
    if (!status)
        status = dn_onnx_make_dense(model, message, &values, &indices, array);
    dn_ndarray_free(&values);
    dn_ndarray_free(&indices);
    return status;
}

/* A Constant's value_float, value_ints and their like. */
static dunnage_status decode_numbers(dn_bytes attribute, uint32_t tag, dn_ndarray *array)
{
    const bool floats = tag == DN_ATTRIBUTE_FLOAT || tag == DN_ATTRIBUTE_FLOATS;
    const int rank = tag == DN_ATTRIBUTE_FLOATS || tag == DN_ATTRIBUTE_INTS;
    const dn_pb_list list = dn_pb_list_read(attribute, tag, floats ? PB_WT_32BIT : PB_WT_VARINT);
    int64_t count;
    DN_TRY(dn_pb_list_count(list, &count));
    DN_TRY(dn_ndarray_describe(floats ? DUNNAGE_FLOAT32 : DUNNAGE_INT64, rank, &count, array));

    /* Some writers leave out a number that is zero. */
    return count == 0 ? dn_ndarray_allocate(array) : dn_ndarray_fill_from_list(array, list);
}

static dunnage_status decode_constant_node(dunnage_model *model, const char *path, dn_bytes node,
                                           dn_ndarray *array)
{
    static const struct {
        const char *name;
        uint32_t tag;
    } forms[] = {
        {"value", DN_ATTRIBUTE_TENSOR},          {"value_float", DN_ATTRIBUTE_FLOAT},
        {"value_floats", DN_ATTRIBUTE_FLOATS},   {"value_int", DN_ATTRIBUTE_INT},
        {"value_ints", DN_ATTRIBUTE_INTS},       {"value_string", DN_ATTRIBUTE_STRING},
        {"value_strings", DN_ATTRIBUTE_STRINGS}, {"sparse_value", DN_ATTRIBUTE_SPARSE_TENSOR},
    };

    for (size_t i = 0; i < DN_COUNT_OF(forms); i++) {
        dn_bytes attribute;
        DN_TRY(dn_onnx_find_attribute(node, forms[i].name, &attribute));
        if (attribute.size == 0)
            continue;
        dn_pb_reader field = dn_pb_read(attribute);
        switch (forms[i].tag) {
        case DN_ATTRIBUTE_TENSOR:
            if (dn_pb_find(&field, DN_ATTRIBUTE_TENSOR))
                return decode_tensor(model, path, field.bytes, array);
            break;
        case DN_ATTRIBUTE_STRING:
        case DN_ATTRIBUTE_STRINGS:
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "strings are not supported");
        case DN_ATTRIBUTE_SPARSE_TENSOR:
            if (dn_pb_find(&field, DN_ATTRIBUTE_SPARSE_TENSOR))
                return decode_sparse(model, path, field.bytes, array);
            break;
        default:
            return decode_numbers(attribute, forms[i].tag, array);
        }
    }
    return DN_FAIL(DUNNAGE_BAD_FILE, "it has no value");
}

static dunnage_status decode_value(dunnage_model *model, const char *path, uint32_t number)
{
    dn_onnx_value *value = &model->values.items[number];
    const dn_onnx_node *node = value->producer ? &model->nodes.items[value->producer - 1] : NULL;
    if (node ? node->op != &dn_onnx_constant_op : value->initializer.size == 0)
        return DUNNAGE_OK;
    if (node && node->output_count > 1)
        return DN_FAIL(DUNNAGE_BAD_FILE, "its Constant node has more than one output");

    value->constant = calloc(1, sizeof *value->constant);
    if (!value->constant)
        return DN_FAIL_MEMORY();
    if (value->sparse)
        return decode_sparse(model, path, value->initializer, value->constant);
    return node ? decode_constant_node(model, path, node->message, value->constant)
                : decode_tensor(model, path, value->initializer, value->constant);
}

dunnage_status dn_onnx_decode_constants(dunnage_model *model, const char *path)
{
    for (uint32_t i = 0; i < model->values.count; i++) {
        if (model->values.items[i].used)
            DN_TRY(dn_onnx_within_value(model, "tensor", i, decode_value(model, path, i)));
    }
    return DUNNAGE_OK;
}
