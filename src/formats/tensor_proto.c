#include "formats/tensor_proto.h"

#include "formats/text.h"

#include <inttypes.h>
#include <pb_encode.h>

enum {
    TENSOR_DATA_TYPE = 2,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_STRING_DATA = 6,
    TENSOR_INT64_DATA = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { LOCATION_EXTERNAL = 1, TYPE_STRING = 8 };

#define OURS(number, NAME, name, bits, fraction, trait, onnx, ...)                                 \
    [onnx] = {.dtype = DUNNAGE_##NAME},

/* By ONNX's number. The types that the library lacks have a name and bits, to refuse or list them.
 */
static const struct {
    dunnage_dtype dtype;
    int lacking_bits;
    const char *lacking;
} types[] = {[TYPE_STRING] = {.lacking = "string"},
             [14] = {.lacking_bits = 64, "complex64"},
             [15] = {.lacking_bits = 128, "complex128"},
             [18] = {.lacking_bits = 8, "float8_e4m3fnuz"},
             [20] = {.lacking_bits = 8, "float8_e5m2fnuz"},
             [23] = {.lacking_bits = 4, "float4_e2m1"},
             [24] = {.lacking_bits = 8, "float8_e8m0"},
             [25] = {.lacking_bits = 2, "uint2"},
             [26] = {.lacking_bits = 2, "int2"},
             [27] = {.lacking_bits = 6, "float6_e2m3"},
             [28] = {.lacking_bits = 6, "float6_e3m2"},
             DN_EACH_DTYPE(OURS)};

static bool is_known(int64_t code)
{
    return code >= 0 && code < (int64_t)DN_COUNT_OF(types);
}

const char *dn_onnx_type_name(int64_t code)
{
    if (!is_known(code))
        return "unknown";
    return types[code].lacking ? types[code].lacking : dunnage_dtype_name(types[code].dtype);
}

dunnage_status dn_onnx_dtype(int64_t code, dunnage_dtype *dtype)
{
    if (code <= 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the element type is not stated");
    if (code == TYPE_STRING)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "strings are not supported");
    if (code >= (int64_t)DN_COUNT_OF(types))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the element type %" PRId64 " is not supported", code);
    if (types[code].lacking)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the element type %s is not supported",
                       types[code].lacking);
    *dtype = types[code].dtype;
    return DUNNAGE_OK;
}

dunnage_status dn_tensor_proto_name(dn_bytes message, dn_bytes *name)
{
    dn_pb_reader field = dn_pb_read(message);
    *name = dn_pb_find(&field, TENSOR_NAME) ? field.bytes : (dn_bytes){0};
    return dn_pb_check(&field);
}

dunnage_status dn_onnx_read_dims(dn_bytes message, uint32_t tag, int *rank, int64_t *shape)
{
    int count = 0;
    dn_pb_list dims = dn_pb_list_read(message, tag, PB_WT_VARINT);
    for (uint64_t extent; dn_pb_list_next(&dims, &extent);) {
        if (count == DN_MAX_RANK)
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "the rank is above the limit of %d", DN_MAX_RANK);
        shape[count++] = (int64_t)extent;
    }
    *rank = count;
    return dn_pb_check(&dims.field);
}

static dunnage_status describe(dn_bytes message, int64_t type, dn_ndarray *array)
{
    int64_t shape[DN_MAX_RANK];
    int rank;
    dunnage_dtype dtype;
    DN_TRY(dn_onnx_read_dims(message, DN_TENSOR_DIMS, &rank, shape));
    DN_TRY(dn_onnx_dtype(type, &dtype));
    return dn_ndarray_describe(dtype, rank, shape, array) ? DUNNAGE_BAD_FILE : DUNNAGE_OK;
}

static uint64_t count_bytes(dn_bytes message, int64_t code, const dn_model_entry *entry)
{
    uint64_t size = 0;
    if (code == TYPE_STRING) {
        for (dn_pb_reader field = dn_pb_read(message); dn_pb_find(&field, TENSOR_STRING_DATA);)
            size += field.bytes.size;
        return size;
    }
    if (!is_known(code) || entry->rank < 0)
        return 0;
    size = (uint64_t)(types[code].lacking ? types[code].lacking_bits
                                          : dunnage_dtype_bits(types[code].dtype));
    for (int axis = 0; axis < entry->rank; axis++) {
        if (entry->shape[axis] < 0 || __builtin_mul_overflow(size, entry->shape[axis], &size))
            return 0;
    }
    return size / 8 + (size % 8 != 0);
}

void dn_tensor_proto_list(dn_bytes message, dn_bytes shaped, uint32_t dims_tag,
                          dn_model_entry *entry)
{
    dn_pb_reader field = dn_pb_read(message);
    const int64_t code = dn_pb_find(&field, TENSOR_DATA_TYPE) ? (int64_t)field.number : 0;
    entry->type = dn_onnx_type_name(code);
    if (dn_onnx_read_dims(shaped, dims_tag, &entry->rank, entry->shape))
        entry->rank = -1;
    entry->byte_count = count_bytes(message, code, entry);
}

static dunnage_status read_external_entry(dn_bytes message, dn_external_data *external)
{
    dn_bytes key = {0}, value = {0};
    dn_pb_reader field = dn_pb_read(message);
    while (dn_pb_next(&field)) {
        if (field.tag == ENTRY_KEY)
            key = field.bytes;
        else if (field.tag == ENTRY_VALUE)
            value = field.bytes;
    }
    if (dn_text_is(key, "location"))
        external->location = value;
    if ((dn_text_is(key, "offset") && !dn_text_to_integer(value, &external->offset)) ||
        (dn_text_is(key, "length") && !dn_text_to_integer(value, &external->length)))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the external data's %.*s is '%.*s'; expected a number",
                       DN_TEXT(key), DN_TEXT(value));
    return dn_pb_check(&field);
}

static dunnage_status fail_with_size(const dn_ndarray *array, int64_t needed, int64_t given,
                                     const char *unit)
{
    return DN_FAIL(DUNNAGE_BAD_FILE, "%s %s needs %" PRId64 " %s, but the file has %" PRId64,
                   dunnage_dtype_name(array->dtype), dn_shape_text(array->rank, array->shape).text,
                   needed, unit, given);
}

/* One packed run of floats already is the array. */
static bool borrow_packed(dn_ndarray *array, dn_pb_list list)
{
    if (list.wire_type == PB_WT_VARINT || !dn_pb_find(&list.field, list.tag) ||
        list.field.wire_type != PB_WT_STRING || list.field.bytes.size != array->size)
        return false;
    array->data = list.field.bytes.data;
    return !dn_pb_find(&list.field, list.tag);
}

dunnage_status dn_ndarray_fill_from_list(dn_ndarray *array, dn_pb_list list)
{
    if (borrow_packed(array, list))
        return DUNNAGE_OK;

    /* Elements of 4 bits come in pairs, a byte to a number. */
    const bool pairs = dunnage_dtype_bits(array->dtype) == 4;
    const int64_t needed = pairs ? (int64_t)array->size : array->count;
    int64_t given;
    DN_TRY(dn_pb_list_count(list, &given));
    if (given != needed)
        return fail_with_size(array, needed, given, "values");

    DN_TRY(dn_ndarray_allocate(array));
    dn_ndarray units = *array;
    units.dtype = pairs ? DUNNAGE_UINT8 : array->dtype;
    uint64_t number;
    for (int64_t i = 0; i < needed && dn_pb_list_next(&list, &number); i++)
        dn_ndarray_set(&units, i, array->dtype == DUNNAGE_BOOL ? number != 0 : number);
    return DUNNAGE_OK;
}

static dn_pb_list typed_data(dn_bytes message, dunnage_dtype dtype)
{
    switch (dtype) {
    case DUNNAGE_FLOAT32:
        return dn_pb_list_read(message, TENSOR_FLOAT_DATA, PB_WT_32BIT);
    case DUNNAGE_FLOAT64:
        return dn_pb_list_read(message, TENSOR_DOUBLE_DATA, PB_WT_64BIT);
    case DUNNAGE_INT64:
        return dn_pb_list_read(message, TENSOR_INT64_DATA, PB_WT_VARINT);
    case DUNNAGE_UINT32:
    case DUNNAGE_UINT64:
        return dn_pb_list_read(message, TENSOR_UINT64_DATA, PB_WT_VARINT);
    default:
        return dn_pb_list_read(message, TENSOR_INT32_DATA, PB_WT_VARINT);
    }
}

dunnage_status dn_tensor_proto_read(dn_bytes message, dn_ndarray *array, dn_external_data *external)
{
    int64_t type = 0;
    dn_bytes raw = {0};
    *external = (dn_external_data){.length = -1};
    dn_pb_reader field = dn_pb_read(message);
    while (dn_pb_next(&field)) {
        if (field.tag == TENSOR_DATA_TYPE)
            type = (int64_t)field.number;
        else if (field.tag == TENSOR_RAW_DATA)
            raw = field.bytes;
        else if (field.tag == TENSOR_DATA_LOCATION)
            external->present = field.number == LOCATION_EXTERNAL;
        else if (field.tag == TENSOR_EXTERNAL_DATA)
            DN_TRY(read_external_entry(field.bytes, external));
    }
    DN_TRY(dn_pb_check(&field));
    DN_TRY(describe(message, type, array));

    if (external->present)
        return DUNNAGE_OK;
    if (raw.size == 0)
        return dn_ndarray_fill_from_list(array, typed_data(message, array->dtype));
    if (raw.size != array->size)
        return fail_with_size(array, (int64_t)array->size, (int64_t)raw.size, "bytes");
    array->data = raw.data;
    return DUNNAGE_OK;
}

dunnage_status dn_tensor_proto_decode(dn_bytes file, dn_ndarray *array)
{
    dn_ndarray result;
    dn_external_data external;
    DN_TRY(dn_tensor_proto_read(file, &result, &external));
    if (external.present)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "only a model's tensors may have external data");
    *array = result;
    return DUNNAGE_OK;
}

/* A number, or the length in front of bytes. The buffers below have room for all that they get. */
static void put(pb_ostream_t *stream, uint32_t tag, pb_wire_type_t wire_type, uint64_t number)
{
    pb_encode_tag(stream, wire_type, tag);
    pb_encode_varint(stream, number);
}

dunnage_status dn_tensor_proto_write(const char *path, const char *name, const dn_ndarray *array)
{
    enum { LONGEST_FIELD = 11 };
    uint8_t before_name[(DN_MAX_RANK + 2) * LONGEST_FIELD], before_data[LONGEST_FIELD];
    pb_ostream_t first = pb_ostream_from_buffer(before_name, sizeof before_name);
    pb_ostream_t second = pb_ostream_from_buffer(before_data, sizeof before_data);

    for (int axis = 0; axis < array->rank; axis++)
        put(&first, DN_TENSOR_DIMS, PB_WT_VARINT, (uint64_t)array->shape[axis]);
    for (size_t code = 0; code < DN_COUNT_OF(types); code++) {
        if (types[code].dtype == array->dtype)
            put(&first, TENSOR_DATA_TYPE, PB_WT_VARINT, code);
    }
    put(&first, TENSOR_NAME, PB_WT_STRING, strlen(name));
    put(&second, TENSOR_RAW_DATA, PB_WT_STRING, array->size);

    const dn_bytes parts[] = {
        {before_name, first.bytes_written},
        dn_text_of(name),
        {before_data, second.bytes_written},
        {array->data, array->size},
    };
    return dn_file_write(path, DN_COUNT_OF(parts), parts);
}
