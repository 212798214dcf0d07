/* A growable array of any type. Zero-initialised, it is empty; free(array.items) ends it. */
#ifndef DN_BASE_ARRAY_H
#define DN_BASE_ARRAY_H

#include "base/status.h"

#define DN_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

dunnage_status dn_array_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* Makes room for `needed` items in all. Yields a status. */
#define DN_ARRAY_RESERVE(array, needed)                                                            \
    ((needed) <= (array)->capacity                                                                 \
         ? DUNNAGE_OK                                                                              \
         : dn_array_grow(&(array)->items, &(array)->capacity, needed,                              \
                         sizeof *(array)->items)) /* NOLINT(bugprone-sizeof-expression) */

/* Appends a value. Yields a status. */
#define DN_ARRAY_PUSH(array, ...)                                                                  \
    (DN_ARRAY_RESERVE(array, (array)->count + 1)                                                   \
         ? DUNNAGE_OUT_OF_MEMORY                                                                   \
         : ((array)->items[(array)->count++] = __VA_ARGS__, DUNNAGE_OK))

#endif
