#include "formats/protobuf.h"

dn_pb_reader dn_pb_read(dn_bytes message)
{
    const uint8_t *bytes = message.size ? message.data : (const uint8_t *)"";
    return (dn_pb_reader){
        .stream = pb_istream_from_buffer(bytes, message.size),
        .end = bytes + message.size,
    };
}

static bool read_number(pb_istream_t *stream, pb_wire_type_t wire_type, uint64_t *number)
{
    uint32_t word = 0;
    switch (wire_type) {
    case PB_WT_VARINT:
        return pb_decode_varint(stream, number);
    case PB_WT_64BIT:
        return pb_decode_fixed64(stream, number);
    case PB_WT_32BIT:
        if (!pb_decode_fixed32(stream, &word))
            return false;
        *number = word;
        return true;
    default:
        return false;
    }
}

static bool read_bytes(dn_pb_reader *field)
{
    uint64_t size;
    if (!pb_decode_varint(&field->stream, &size) || size > field->stream.bytes_left)
        return false;
    field->bytes = (dn_bytes){field->end - field->stream.bytes_left, size};
    return pb_read(&field->stream, NULL, size);
}

bool dn_pb_next(dn_pb_reader *field)
{
    if (field->failed || field->stream.bytes_left == 0)
        return false;
    field->number = 0;
    field->bytes = (dn_bytes){0};
    bool ended;
    field->failed = !pb_decode_tag(&field->stream, &field->wire_type, &field->tag, &ended) ||
                    field->tag == 0 ||
                    !(field->wire_type == PB_WT_STRING
                          ? read_bytes(field)
                          : read_number(&field->stream, field->wire_type, &field->number));
    return !field->failed;
}

bool dn_pb_find(dn_pb_reader *field, uint32_t tag)
{
    while (dn_pb_next(field)) {
        if (field->tag == tag)
            return true;
    }
    return false;
}

dunnage_status dn_pb_check(const dn_pb_reader *field)
{
    return field->failed ? DN_FAIL(DUNNAGE_BAD_FILE, "the file is truncated, damaged or not ONNX")
                         : DUNNAGE_OK;
}

dn_pb_list dn_pb_list_read(dn_bytes message, uint32_t tag, pb_wire_type_t wire_type)
{
    return (dn_pb_list){.field = dn_pb_read(message), .tag = tag, .wire_type = wire_type};
}

bool dn_pb_list_next(dn_pb_list *list, uint64_t *number)
{
    dn_pb_reader *field = &list->field;
    while (list->packed.bytes_left == 0) {
        if (!dn_pb_find(field, list->tag))
            return false;
        if (field->wire_type != PB_WT_STRING) {
            *number = field->number;
            field->failed = field->wire_type != list->wire_type;
            return !field->failed;
        }
        list->packed = pb_istream_from_buffer(field->bytes.data, field->bytes.size);
    }
    field->failed = !read_number(&list->packed, list->wire_type, number);
    return !field->failed;
}

dunnage_status dn_pb_list_count(dn_pb_list list, int64_t *count)
{
    uint64_t number;
    for (*count = 0; dn_pb_list_next(&list, &number);)
        ++*count;
    return dn_pb_check(&list.field);
}
