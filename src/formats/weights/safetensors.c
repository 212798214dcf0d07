/* safetensors: the length of a header in eight bytes, the header in JSON, and the tensors' bytes.
 */
#include "formats/cursor.h"
#include "formats/weights/json.h"

#include <inttypes.h>

static const dn_stored_type types[] = {
    {"BOOL", .dtype = DUNNAGE_BOOL},
    {"I8", .dtype = DUNNAGE_INT8},
    {"U8", .dtype = DUNNAGE_UINT8},
    {"I16", .dtype = DUNNAGE_INT16},
    {"U16", .dtype = DUNNAGE_UINT16},
    {"I32", .dtype = DUNNAGE_INT32},
    {"U32", .dtype = DUNNAGE_UINT32},
    {"I64", .dtype = DUNNAGE_INT64},
    {"U64", .dtype = DUNNAGE_UINT64},
    {"F8_E4M3", .dtype = DUNNAGE_FLOAT8_E4M3FN},
    {"F8_E5M2", .dtype = DUNNAGE_FLOAT8_E5M2},
    {"F16", .dtype = DUNNAGE_FLOAT16},
    {"BF16", .dtype = DUNNAGE_BFLOAT16},
    {"F32", .dtype = DUNNAGE_FLOAT32},
    {"F64", .dtype = DUNNAGE_FLOAT64},
};

const char *dn_safetensors_type_name(dunnage_dtype dtype)
{
    for (size_t i = 0; i < DN_COUNT_OF(types); i++) {
        if (types[i].dtype == dtype)
            return types[i].name;
    }
    return NULL;
}

static dunnage_status read_type(dunnage_weights *weights, const json_t *name, dn_stored_type *type)
{
    if (!json_is_string(name))
        return DN_FAIL(DUNNAGE_BAD_FILE, "it has no dtype");
    for (size_t i = 0; i < DN_COUNT_OF(types); i++) {
        if (dn_text_is(dn_json_text(name), types[i].name)) {
            *type = types[i];
            return DUNNAGE_OK;
        }
    }
    return dn_catalog_keep_text(weights, dn_json_text(name), &type->name);
}

/* False unless all are integers, and none is negative. */
static bool read_counts(const json_t *list, int64_t *counts)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        counts[i] = json_integer_value(item);
        if (!json_is_integer(item) || counts[i] < 0)
            return false;
    }
    return json_is_array(list);
}

/* `tensor->offset` starts as that of the first tensor's bytes. */
static dunnage_status read_tensor(dunnage_weights *weights, const json_t *entry,
                                  dn_stored_tensor *tensor)
{
    const json_t *shape = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    int64_t bounds[2] = {0};
    DN_TRY(read_type(weights, json_object_get(entry, "dtype"), &tensor->type));
    if (json_array_size(shape) > DN_MAX_RANK)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "its rank is above the limit of %d", DN_MAX_RANK);
    if (!read_counts(shape, tensor->shape))
        return DN_FAIL(DUNNAGE_BAD_FILE, "its shape is no list of whole numbers");
    if (json_array_size(offsets) != 2 || !read_counts(offsets, bounds) || bounds[0] > bounds[1])
        return DN_FAIL(DUNNAGE_BAD_FILE, "its data_offsets are not a start and an end");

    const uint64_t size = (uint64_t)(bounds[1] - bounds[0]);
    tensor->rank = (int)json_array_size(shape);
    tensor->offset += (uint64_t)bounds[0];
    tensor->size = size;
    DN_TRY(dn_stored_tensor_measure(tensor));
    if (tensor->size != size)
        return DN_FAIL(
            DUNNAGE_BAD_FILE, "its data_offsets span %" PRIu64 " bytes, but %s %s takes %" PRIu64,
            size, tensor->type.name, dn_shape_text(tensor->rank, tensor->shape).text, tensor->size);
    return DUNNAGE_OK;
}

static dunnage_status read_header(dunnage_weights *weights, size_t file, uint64_t data_start,
                                  json_t *header)
{
    const size_t first = weights->tensors.count;
    DN_TRY(dn_json_add_metadata(weights, "", json_object_get(header, DN_SAFETENSORS_METADATA)));
    json_object_del(header, DN_SAFETENSORS_METADATA);
    DN_TRY(dn_catalog_check_count(weights, json_object_size(header)));

    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        dn_stored_tensor tensor = {.file = file, .offset = data_start};
        DN_TRY(dn_within_tensor(dn_text_of(name), read_tensor(weights, entry, &tensor)));
        DN_TRY(dn_catalog_add_tensor(weights, dn_text_of(name), &tensor));
    }
    return dn_catalog_check_places(weights, first);
}

dunnage_status dn_safetensors_read(dunnage_weights *weights, size_t file)
{
    dn_cursor cursor = {.file = dn_catalog_content(weights, file)};
    const uint64_t size = dn_cursor_number(&cursor, 8);
    const dn_bytes text = dn_cursor_bytes(&cursor, size);
    if (cursor.overran)
        return DN_FAIL(DUNNAGE_BAD_FILE,
                       "the file is truncated: it has %zu bytes, and its header alone %" PRIu64,
                       cursor.file.size, size);
    json_t *header;
    DN_TRY(dn_json_parse(text, "the header", &header));
    const dunnage_status status = read_header(weights, file, cursor.position, header);
    json_decref(header);
    return status;
}
