#include "protobuf.h"

#include <stdlib.h>
#include <string.h>

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

/* A nested message's length is known only at its end, so it is padded to this many bytes. */
enum { LENGTH_BYTES = 7 };

static void append(ep_writer *writer, const void *data, size_t size)
{
    if (!writer->failed && size > writer->capacity - writer->size) {
        const size_t capacity = writer->size + writer->size / 4 + size + 1024;
        uint8_t *grown = realloc(writer->data, capacity);
        writer->failed = !grown;
        if (grown) {
            writer->data = grown;
            writer->capacity = capacity;
        }
    }
    if (writer->failed || size == 0)
        return;
    memcpy(writer->data + writer->size, data, size);
    writer->size += size;
}

static void append_varint(ep_writer *writer, uint64_t value)
{
    uint8_t bytes[10];
    size_t count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    append(writer, bytes, count);
}

void ep_put_integer(ep_writer *writer, uint32_t field, int64_t value)
{
    append_varint(writer, field << 3 | WIRE_VARINT);
    append_varint(writer, (uint64_t)value);
}

void ep_put_float(ep_writer *writer, uint32_t field, float value)
{
    append_varint(writer, field << 3 | WIRE_32_BITS);
    append(writer, &value, sizeof value);
}

void ep_put_bytes(ep_writer *writer, uint32_t field, const void *data, size_t size)
{
    append_varint(writer, field << 3 | WIRE_BYTES);
    append_varint(writer, size);
    append(writer, data, size);
}

void ep_put_text(ep_writer *writer, uint32_t field, const char *text)
{
    ep_put_bytes(writer, field, text, strlen(text));
}

size_t ep_begin(ep_writer *writer, uint32_t field)
{
    append_varint(writer, field << 3 | WIRE_BYTES);
    append(writer, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return writer->size;
}

void ep_end(ep_writer *writer, size_t begun)
{
    size_t length = writer->size - begun;
    for (size_t left = LENGTH_BYTES; left && !writer->failed; left--, length >>= 7)
        writer->data[begun - left] = (uint8_t)((length & 0x7f) | (left > 1 ? 0x80 : 0));
}
