#include "formats/onnx/import.h"

#include <inttypes.h>
#include <stdio.h>

/* NULL if the attribute is absent, and after a failure. */
static const dn_onnx_attribute *find(const dn_import *node, const char *name)
{
    char prefixed[64];
    if (node->attribute_prefix) {
        snprintf(prefixed, sizeof prefixed, "%s%s", node->attribute_prefix, name);
        name = prefixed;
    }
    return node->status ? NULL : dn_onnx_attribute_of(node->values->model, node->source, name);
}

/* Leaves `field` at the attribute's value. A value that is zero or empty may be left out; one of
 * another kind is a failure. */
static bool find_value(dn_import *node, const char *name, uint32_t tag, dn_pb_reader *field)
{
    const dn_onnx_attribute *attribute = find(node, name);
    if (!attribute)
        return false;
    bool has_other_kind = false;
    for (*field = dn_pb_read(attribute->fields); dn_pb_next(field);) {
        if (field->tag == tag)
            return true;
        has_other_kind |= field->tag >= DN_ATTRIBUTE_FLOAT && field->tag <= DN_ATTRIBUTE_GRAPHS;
    }
    *field = dn_pb_read((dn_bytes){0});
    return DN_EXPECT(node, !has_other_kind, "the attribute %s has the wrong type", name);
}

int64_t dn_import_int(dn_import *node, const char *name, int64_t fallback)
{
    dn_pb_reader field;
    return find_value(node, name, DN_ATTRIBUTE_INT, &field) ? (int64_t)field.number : fallback;
}

int64_t dn_import_extent(dn_import *node, const char *name, int64_t least)
{
    const int64_t extent = dn_import_int(node, name, 0);
    return DN_EXPECT(node, find(node, name), "%s is missing", name) &&
                   DN_EXPECT(node, extent >= least && extent <= INT32_MAX,
                             "%s is %" PRId64 "; expected %" PRId64 " to %d", name, extent, least,
                             INT32_MAX)
               ? extent
               : least;
}

float dn_import_float(dn_import *node, const char *name, float fallback)
{
    dn_pb_reader field;
    if (!find_value(node, name, DN_ATTRIBUTE_FLOAT, &field))
        return fallback;
    const uint32_t bits = (uint32_t)field.number;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

dn_bytes dn_import_string(dn_import *node, const char *name)
{
    dn_pb_reader field;
    return find_value(node, name, DN_ATTRIBUTE_STRING, &field) ? field.bytes : (dn_bytes){0};
}

int64_t dn_import_strings(dn_import *node, const char *name, size_t most, dn_bytes *strings)
{
    dn_pb_reader field;
    if (!find_value(node, name, DN_ATTRIBUTE_STRINGS, &field))
        return 0;
    size_t count = 0;
    do {
        if (field.tag == DN_ATTRIBUTE_STRINGS && count++ < most)
            strings[count - 1] = field.bytes;
    } while (dn_pb_next(&field));
    return (int64_t)count;
}

int dn_import_choice(dn_import *node, const char *name, const char *const *choices)
{
    const dn_bytes text = dn_import_string(node, name);
    if (text.size == 0)
        return 0;
    for (int i = 0; choices[i]; i++) {
        if (dn_text_is(text, choices[i]))
            return i;
    }
    dn_import_try(
        node, DN_FAIL(DUNNAGE_UNSUPPORTED, "the %s '%.*s' is not supported", name, DN_TEXT(text)));
    return 0;
}

dunnage_dtype dn_import_dtype(dn_import *node, const char *name)
{
    const int64_t code = dn_import_int(node, name, 0);
    dunnage_dtype dtype = DUNNAGE_DTYPE_DEFAULT;
    if (code)
        dn_import_try(node, dn_onnx_dtype(code, &dtype));
    return dtype;
}

const dn_ndarray *dn_import_tensor_attribute(dn_import *node, const char *name)
{
    dn_pb_reader field;
    if (!find_value(node, name, DN_ATTRIBUTE_TENSOR, &field))
        return NULL;
    dn_ndarray *array = dn_import_blank_array(node);
    return array && dn_import_try(node, dn_tensor_proto_decode(field.bytes, array)) ? array : NULL;
}

static dn_ndarray *read_list(dn_import *node, const char *name, dunnage_dtype dtype)
{
    const bool floats = dtype == DUNNAGE_FLOAT32;
    const uint32_t tag = floats ? DN_ATTRIBUTE_FLOATS : DN_ATTRIBUTE_INTS;
    dn_pb_reader field;
    if (!find_value(node, name, tag, &field))
        return NULL;

    dn_pb_list list =
        dn_pb_list_read(find(node, name)->fields, tag, floats ? PB_WT_32BIT : PB_WT_VARINT);
    int64_t count;
    dn_import_try(node, dn_pb_list_count(list, &count));
    dn_ndarray *array = dn_import_array(node, dtype, 1, &count);
    uint64_t bits;
    for (int64_t i = 0; array && i < count && dn_pb_list_next(&list, &bits); i++)
        dn_ndarray_set(array, i, bits);
    return array;
}

const dn_ndarray *dn_import_floats(dn_import *node, const char *name)
{
    return read_list(node, name, DUNNAGE_FLOAT32);
}

static dn_ndarray *read_operand(dn_import *node, const char *name, uint32_t index)
{
    const dn_ndarray *operand = dn_import_host_input(node, index);
    if (!operand ||
        !DN_EXPECT(node, dn_dtype_is_integer(operand->dtype), "%s has the type %s; expected int64",
                   name, dunnage_dtype_name(operand->dtype)))
        return NULL;
    dn_ndarray *array = dn_import_array(node, DUNNAGE_INT64, 1, &operand->count);
    for (int64_t i = 0; array && i < array->count; i++)
        dn_ndarray_set(array, i, (uint64_t)dn_ndarray_integer(operand, i));
    return array;
}

dn_integers dn_import_integers(dn_import *node, const char *name, uint32_t index)
{
    const dn_ndarray *array = dn_import_has_input(node, index)
                                  ? read_operand(node, name, index)
                                  : read_list(node, name, DUNNAGE_INT64);
    return array ? (dn_integers){(int)array->count, array->owned} : (dn_integers){0};
}

dn_integers dn_import_required_integers(dn_import *node, const char *name, uint32_t index)
{
    const dn_integers list = dn_import_integers(node, name, index);
    (void)DN_EXPECT(node, list.items, "%s is missing", name);
    return list;
}
