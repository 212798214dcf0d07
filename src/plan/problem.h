/* A planning problem as the algorithms see it. Time is reduced to sections: the moments at which a
 * largest set of items is live together. Two spans meet in time exactly if they share a section. */
#ifndef DN_PLAN_PROBLEM_H
#define DN_PLAN_PROBLEM_H

#include "base/integer.h"
#include "base/scratch.h"
#include "plan/input.h"

typedef struct dn_plan_item {
    uint64_t size, alignment;
    uint64_t pin;
    uint64_t pressure;   /* The highest load among its sections. */
    uint32_t first, end; /* Its sections, gaps included. */
    uint32_t first_span, span_count;
    uint32_t origin; /* The index of the caller's buffer. */
    bool pinned;
} dn_plan_item;

typedef struct dn_plan_problem {
    uint32_t count, span_count, sections;
    dn_plan_item *items; /* In order of their first sections. */
    uint32_t *started;   /* For each section, and the end: how many items start before it. */
    dn_plan_span *spans;
    uint64_t *loads; /* The bytes in use in each section. */
    uint64_t block_bytes;
    uint64_t grain;     /* Divides every offset that is worth trying. */
    uint64_t peak_load; /* The highest of the loads. */
    uint64_t bound;     /* No arena is smaller. It also counts padding and pins. */
    bool has_pins, has_gaps;
    bool has_partial_spans; /* Some span covers only a part of its item. */
    dn_scratch memory;
} dn_plan_problem;

/* Begin with room for all, add the items, and finish. Free it whatever fails. */
dunnage_status dn_plan_problem_begin(dn_plan_problem *problem, size_t most_items, size_t most_spans,
                                     uint64_t block_bytes);

/* Takes the item's size, alignment, pin, origin and `span_count`. The spans' times may be on any
 * scale. There is at least one span, and each is cut to the item's size. */
void dn_plan_problem_add(dn_plan_problem *problem, dn_plan_item item, const dn_plan_span *spans);
dunnage_status dn_plan_problem_finish(dn_plan_problem *problem);
void dn_plan_problem_free(dn_plan_problem *problem);

static inline const dn_plan_span *dn_plan_spans(const dn_plan_problem *problem,
                                                const dn_plan_item *item)
{
    return problem->spans + item->first_span;
}

static inline uint64_t dn_plan_align(uint64_t value, uint64_t alignment)
{
    return alignment & (alignment - 1) ? dn_round_up(value, alignment)
                                       : (value + alignment - 1) & -alignment;
}

/* The lowest offset from `offset` up that the item's alignment and the blocks allow. */
static inline uint64_t dn_plan_fit(const dn_plan_problem *problem, const dn_plan_item *item,
                                   uint64_t offset)
{
    const uint64_t block_bytes = problem->block_bytes;
    if (!block_bytes)
        return dn_plan_align(offset, item->alignment);
    const uint64_t block = offset - offset % block_bytes;
    const uint64_t within = dn_plan_align(offset - block, item->alignment);
    return block + (within + item->size <= block_bytes ? within : block_bytes);
}

/* The leaves of a complete binary tree over the sections. */
static inline size_t dn_plan_leaves(const dn_plan_problem *problem)
{
    size_t leaves = 1;
    while (leaves < problem->sections)
        leaves *= 2;
    return leaves;
}

/* Whether a span of the item has any of the sections [first, end). */
bool dn_plan_is_live(const dn_plan_problem *problem, uint32_t item, uint32_t first, uint32_t end);

/* Where the highest item of a plan ends. */
uint64_t dn_plan_height(const dn_plan_problem *problem, const uint64_t *offsets);

#endif
