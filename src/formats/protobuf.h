/* Walks the fields of a protobuf message in place, with nanopb's stream decoder. Nothing is
 * allocated or copied, and skipping a field takes constant time. */
#ifndef DN_FORMATS_PROTOBUF_H
#define DN_FORMATS_PROTOBUF_H

#include "base/status.h"

#include <dunnage/tools.h>

#include <pb_decode.h>

typedef struct dn_pb_reader {
    pb_istream_t stream;
    const uint8_t *end;
    bool failed;

    /* The current field. It has a number or bytes, and the other is zero. */
    uint32_t tag;
    pb_wire_type_t wire_type;
    uint64_t number;
    dn_bytes bytes;
} dn_pb_reader;

dn_pb_reader dn_pb_read(dn_bytes message);

/* False at the end of the message, and where it is malformed. */
bool dn_pb_next(dn_pb_reader *field);

/* Skips to the next field with this tag. */
bool dn_pb_find(dn_pb_reader *field, uint32_t tag);

/* Fails if the reader stopped at something malformed. */
dunnage_status dn_pb_check(const dn_pb_reader *field);

/* The numbers of a repeated field, which writers may pack, or not, or both. */
typedef struct dn_pb_list {
    dn_pb_reader field; /* Check this at the end. */
    pb_istream_t packed;
    uint32_t tag;
    pb_wire_type_t wire_type;
} dn_pb_list;

dn_pb_list dn_pb_list_read(dn_bytes message, uint32_t tag, pb_wire_type_t wire_type);
bool dn_pb_list_next(dn_pb_list *list, uint64_t *number);

/* Walks a copy of the list to its end. */
dunnage_status dn_pb_list_count(dn_pb_list list, int64_t *count);

#endif
