/* Little-endian fields of a binary file, one after another. Past the end they read as zero and mark
 * the cursor, so that a reader need check only once for each record. */
#ifndef DN_FORMATS_CURSOR_H
#define DN_FORMATS_CURSOR_H

#include "formats/text.h"

typedef struct dn_cursor {
    dn_bytes file;
    uint64_t position;
    bool overran;
} dn_cursor;

static inline uint64_t dn_cursor_left(const dn_cursor *cursor)
{
    const bool ended = cursor->overran || cursor->position > cursor->file.size;
    return ended ? 0 : cursor->file.size - cursor->position;
}

static inline dn_bytes dn_cursor_bytes(dn_cursor *cursor, uint64_t size)
{
    cursor->overran |= cursor->position > cursor->file.size || size > dn_cursor_left(cursor);
    if (cursor->overran || size == 0)
        return (dn_bytes){"", 0};
    cursor->position += size;
    return (dn_bytes){(const char *)cursor->file.data + cursor->position - size, size};
}

/* Of 1 to 8 bytes. */
static inline uint64_t dn_cursor_number(dn_cursor *cursor, size_t size)
{
    uint64_t number = 0;
    const dn_bytes bytes = dn_cursor_bytes(cursor, size);
    memcpy(&number, bytes.data, bytes.size);
    return number;
}

#endif
