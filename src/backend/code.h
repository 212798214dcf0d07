/* Prepared code, as both backends lay it out: records of whole words, each led by its length. */
#ifndef DN_BACKEND_CODE_H
#define DN_BACKEND_CODE_H

#include "base/array.h"

typedef DN_ARRAY(uint64_t) dn_code;

/* Room for a record of `size` bytes, valid until the next is appended. NULL, with the message set,
 * if there is no memory. */
static inline void *dn_code_append(dn_code *code, size_t size)
{
    const size_t words = 1 + (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    if (DN_ARRAY_RESERVE(code, code->count + words))
        return NULL;
    uint64_t *length = &code->items[code->count];
    code->count += *length = words;
    return length + 1;
}

/* The record at `*position`, which starts at 0 and is moved past it. NULL at the end. */
static inline void *dn_code_next(const dn_code *code, size_t *position)
{
    if (*position == code->count)
        return NULL;
    uint64_t *length = &code->items[*position];
    *position += *length;
    return length + 1;
}

#endif
