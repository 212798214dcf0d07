/* The count behind every handle. It starts at 1. */
#ifndef DN_BASE_REFCOUNT_H
#define DN_BASE_REFCOUNT_H

#include <stdatomic.h>
#include <stdbool.h>

typedef atomic_size_t dn_refcount;

static inline void dn_refcount_retain(dn_refcount *count)
{
    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
}

/* True for the last owner, who then destroys the object. */
static inline bool dn_refcount_release(dn_refcount *count)
{
    return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

#endif
