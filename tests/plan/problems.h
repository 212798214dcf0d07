/* What the planner's tests share: random problems, and validity by the plainest means. */
#ifndef TESTS_PLAN_PROBLEMS_H
#define TESTS_PLAN_PROBLEMS_H

#include "base/hash.h"
#include "base/integer.h"
#include "support/check.h"

#include <stdlib.h>

#define BUFFER(from, to, ...)                                                                      \
    ((dunnage_plan_buffer){sizeof(dunnage_plan_buffer), from, to, .size = __VA_ARGS__})

static inline int64_t between(uint64_t *random, int64_t least, int64_t most)
{
    return least + (int64_t)(dn_random_next(random) % (uint64_t)(most - least + 1));
}

/* DUNNAGE_TEST_ROUNDS multiplies the number of random problems. */
static inline int rounds(int usual)
{
    const char *factor = getenv("DUNNAGE_TEST_ROUNDS");
    return factor ? usual * (int)strtol(factor, NULL, 10) : usual;
}

/* Sets the bytes that the buffer uses at that time, which may be none. */
static inline void bytes_in_use(const dunnage_plan_buffer *buffer, int64_t time, uint64_t *from,
                                uint64_t *to)
{
    *from = 0;
    *to = buffer->lower <= time && time < buffer->upper ? buffer->size : 0;
    for (size_t i = 0; i < buffer->gap_count; i++) {
        if (buffer->gaps[i].lower <= time && time < buffer->gaps[i].upper) {
            *from = buffer->gaps[i].kept_from;
            *to = buffer->gaps[i].kept_to;
        }
    }
}

static inline bool collide(const dunnage_plan_buffer *a, uint64_t at_a,
                           const dunnage_plan_buffer *b, uint64_t at_b)
{
    if (at_a >= at_b + b->size || at_b >= at_a + a->size)
        return false;
    for (int64_t time = DN_MAX(a->lower, b->lower); time < DN_MIN(a->upper, b->upper); time++) {
        uint64_t from_a, to_a, from_b, to_b;
        bytes_in_use(a, time, &from_a, &to_a);
        bytes_in_use(b, time, &from_b, &to_b);
        if (DN_MAX(at_a + from_a, at_b + from_b) < DN_MIN(at_a + to_a, at_b + to_b))
            return true;
    }
    return false;
}

static inline bool is_allowed(const dunnage_plan_buffer *buffer, uint64_t offset,
                              uint64_t block_bytes)
{
    const uint64_t within = block_bytes ? offset % block_bytes : offset;
    return within % DN_MAX(buffer->alignment, 1) == 0 &&
           (!block_bytes || within + buffer->size <= block_bytes) &&
           (!buffer->pinned || offset == buffer->offset);
}

/* Whether buffer `index` is in order, given those before it. */
static inline bool is_in_place(const dunnage_plan_buffer *buffers, const uint64_t *offsets,
                               size_t index, uint64_t block_bytes)
{
    if (!is_allowed(&buffers[index], offsets[index], block_bytes))
        return false;
    for (size_t i = 0; i < index; i++) {
        if (collide(&buffers[i], offsets[i], &buffers[index], offsets[index]))
            return false;
    }
    return true;
}

static inline bool is_valid(size_t count, const dunnage_plan_buffer *buffers,
                            const uint64_t *offsets, uint64_t block_bytes)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_in_place(buffers, offsets, i, block_bytes))
            return false;
    }
    return true;
}

#endif
