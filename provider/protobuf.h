/* Writes protobuf into memory. After a failure to grow, further calls do nothing. */
#ifndef EP_PROTOBUF_H
#define EP_PROTOBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ep_writer {
    uint8_t *data; /* The caller's to free. */
    size_t size, capacity;
    bool failed;
} ep_writer;

void ep_put_integer(ep_writer *writer, uint32_t field, int64_t value);
void ep_put_float(ep_writer *writer, uint32_t field, float value);
void ep_put_bytes(ep_writer *writer, uint32_t field, const void *data, size_t size);
void ep_put_text(ep_writer *writer, uint32_t field, const char *text);

/* What is put between these two is a nested message. */
size_t ep_begin(ep_writer *writer, uint32_t field);
void ep_end(ep_writer *writer, size_t begun);

#endif
