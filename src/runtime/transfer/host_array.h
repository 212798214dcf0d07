/* Elements that the host can reach, and copies between them. */
#ifndef DN_RUNTIME_HOST_ARRAY_H
#define DN_RUNTIME_HOST_ARRAY_H

#include "backend/copier.h"

typedef struct dn_host_array {
    uint8_t *base; /* A multiple of 16, unless the elements are packed and not aligned. */
    dn_view view;
} dn_host_array;

/* The caller's elements in the type and shape of `like`, which is not empty, with coordinate zero
 * at `data`. NULL strides mean packed, and only packed elements may be unaligned. */
dunnage_status dn_host_array_describe(const dn_view *like, const int64_t *strides, const void *data,
                                      dn_host_array *array);

/* Whether kernels can take it. */
static inline bool dn_host_array_is_aligned(const dn_host_array *array)
{
    return (uintptr_t)array->base % 16 == 0;
}

/* Whether a view is one run of bytes, of which it shares none with a neighbour. */
bool dn_view_is_whole_bytes(const dn_view *view);

/* Between arrays of one type and shape, which are both aligned or both whole bytes. */
void dn_host_array_copy(const dn_copier *copier, const dn_host_array *to,
                        const dn_host_array *from);

/* The same, but whole bytes go around the processor's caches. */
void dn_host_array_stream(const dn_copier *copier, const dn_host_array *to,
                          const dn_host_array *from);

#endif
