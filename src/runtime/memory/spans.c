#include "runtime/memory/spans.h"

#include "base/status.h"

#include <assert.h>
#include <stdlib.h>

/* How many spans of the request's own class are tried before a larger span is split. */
enum { CLOSE_FITS = 4 };

typedef struct size_class {
    int row, step;
} size_class;

static size_class class_of(uint64_t size)
{
    const int row = 63 - __builtin_clzll(size);
    return (size_class){row, (int)(size / (((uint64_t)1 << row) / DN_SPAN_STEPS)) - DN_SPAN_STEPS};
}

static void list(dn_spans *spans, dn_pool_span *span)
{
    const size_class class = class_of(span->size);
    dn_pool_span **head = &spans->lists[class.row][class.step];
    span->free = true;
    span->previous = NULL;
    span->next = *head;
    if (*head)
        (*head)->previous = span;
    *head = span;
    spans->steps_in_use[class.row] |= (uint16_t)(1U << class.step);
    spans->rows_in_use |= (uint64_t)1 << class.row;
}

static void unlist(dn_spans *spans, dn_pool_span *span)
{
    assert(span->free);
    const size_class class = class_of(span->size);
    dn_pool_span **head = &spans->lists[class.row][class.step];
    span->free = false;
    *(span->previous ? &span->previous->next : head) = span->next;
    if (span->next)
        span->next->previous = span->previous;
    if (*head)
        return;
    spans->steps_in_use[class.row] &= (uint16_t) ~(1U << class.step);
    if (!spans->steps_in_use[class.row])
        spans->rows_in_use &= ~((uint64_t)1 << class.row);
}

static dn_pool_span *first_of_larger_class(const dn_spans *spans, size_class class)
{
    const unsigned steps = spans->steps_in_use[class.row] & ~1U << class.step;
    if (steps)
        return spans->lists[class.row][__builtin_ctz(steps)];
    const uint64_t rows = spans->rows_in_use & ~(uint64_t)1 << class.row;
    if (!rows)
        return NULL;
    const int row = __builtin_ctzll(rows);
    return spans->lists[row][__builtin_ctz(spans->steps_in_use[row])];
}

/* The request's own class may hold spans that are too small. It is searched to its end only when
 * the alternative is a new block, which costs far more. */
static dn_pool_span *find(const dn_spans *spans, uint64_t size)
{
    const size_class class = class_of(size);
    dn_pool_span *larger = first_of_larger_class(spans, class);
    dn_pool_span *close = spans->lists[class.row][class.step];
    dn_pool_span *roomy = NULL;
    for (size_t tried = 0; close && (tried < CLOSE_FITS || !(larger || roomy));
         tried++, close = close->next) {
        if (close->size == size)
            return close;
        if (close->size > size && !roomy)
            roomy = close;
    }
    return roomy ? roomy : larger;
}

dunnage_status dn_spans_add(dn_spans *spans, dn_block *block, dn_pool_span **first)
{
    dn_pool_span *span = malloc(sizeof *span);
    if (!span)
        return DN_FAIL_MEMORY();
    *span = (dn_pool_span){.block = block, .size = block->size};
    list(spans, span);
    *first = span;
    return DUNNAGE_OK;
}

void dn_spans_remove(dn_spans *spans, dn_pool_span *first)
{
    assert(dn_spans_block_is_free(first));
    unlist(spans, first);
    free(first);
}

dunnage_status dn_spans_take(dn_spans *spans, uint64_t size, dn_pool_span **span)
{
    assert(size > 0 && size % DN_STORAGE_ALIGNMENT == 0);
    dn_pool_span *found = find(spans, size), *rest = NULL;
    if (found && found->size > size) {
        rest = malloc(sizeof *rest);
        if (!rest)
            return DN_FAIL_MEMORY();
    }
    if (found)
        unlist(spans, found);
    if (rest) {
        *rest = (dn_pool_span){.block = found->block,
                               .offset = found->offset + size,
                               .size = found->size - size,
                               .before = found,
                               .after = found->after};
        if (rest->after)
            rest->after->before = rest;
        found->after = rest;
        found->size = size;
        list(spans, rest);
    }
    *span = found;
    return DUNNAGE_OK;
}

static void absorb_next(dn_pool_span *span)
{
    dn_pool_span *next = span->after;
    assert(span->offset + span->size == next->offset);
    span->size += next->size;
    span->after = next->after;
    if (span->after)
        span->after->before = span;
    free(next);
}

void dn_spans_give(dn_spans *spans, dn_pool_span *span)
{
    assert(!span->free);
    if (span->after && span->after->free) {
        unlist(spans, span->after);
        absorb_next(span);
    }
    if (span->before && span->before->free) {
        span = span->before;
        unlist(spans, span);
        absorb_next(span);
    }
    list(spans, span);
}
