/* The free and the used spans of a pool's blocks. Taking and giving back take constant time: free
 * spans are listed by size class, as in TLSF, and join their free neighbours. The records lie apart
 * from the memory, which the host may not be able to reach. Not for several threads at once. */
#ifndef DN_RUNTIME_SPANS_H
#define DN_RUNTIME_SPANS_H

#include "backend/memory.h"

typedef struct dn_pool_span dn_pool_span;

struct dn_pool_span {
    dn_block *block;
    uint64_t offset, size;
    bool free;
    dn_pool_span *before, *after;  /* Its neighbours in the block. */
    dn_pool_span *previous, *next; /* In its class's list, while it is free. */
};

/* A row for each power of two, cut into equal steps. */
enum { DN_SPAN_ROWS = 64, DN_SPAN_STEPS = 16 };

/* Zero-initialised, it is empty. */
typedef struct dn_spans {
    uint64_t rows_in_use;
    uint16_t steps_in_use[DN_SPAN_ROWS];
    dn_pool_span *lists[DN_SPAN_ROWS][DN_SPAN_STEPS];
} dn_spans;

/* Adds a whole block as one free span. `*first` stays the block's first span for good. */
dunnage_status dn_spans_add(dn_spans *spans, dn_block *block, dn_pool_span **first);

/* Removes a block that is wholly free, by its first span. */
void dn_spans_remove(dn_spans *spans, dn_pool_span *first);

static inline bool dn_spans_block_is_free(const dn_pool_span *first)
{
    return first->free && !first->after;
}

static inline uint64_t dn_spans_taken_bytes(const dn_pool_span *first)
{
    uint64_t bytes = 0;
    for (const dn_pool_span *span = first; span; span = span->after)
        bytes += span->free ? 0 : span->size;
    return bytes;
}

/* `size` is a multiple of DN_STORAGE_ALIGNMENT. `*span` is NULL if no free span is large enough. */
dunnage_status dn_spans_take(dn_spans *spans, uint64_t size, dn_pool_span **span);

void dn_spans_give(dn_spans *spans, dn_pool_span *span);

/* Whether a span that is taken is the only such one of its block. */
static inline bool dn_spans_is_alone(const dn_pool_span *span)
{
    return (!span->before || (span->before->free && !span->before->before)) &&
           (!span->after || (span->after->free && !span->after->after));
}

#endif
