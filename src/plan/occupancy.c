/* A segment tree over the sections. Each node holds unions of byte ranges, and since plans are
 * dense, a union has far fewer ranges than items. */
#include "plan/occupancy.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LEVELS = 32 };
enum { STEPS_PER_SPAN = 100, STEPS_PER_SET = 20, STEPS_PER_PROBE = 5, RANGES_MOVED_PER_STEP = 2 };

typedef struct range {
    uint64_t from, to;
} range;

/* In order, and neither overlapping nor touching. */
typedef struct range_set {
    range *ranges;
    uint32_t count, capacity;
} range_set;

typedef struct tree_node {
    range_set throughout; /* Of the spans that this node is a whole piece of. */
    range_set sometime;   /* Of those, and of the spans with a piece further down. */
} tree_node;

struct dn_occupancy {
    const dn_plan_problem *problem;
    dn_effort *effort;
    size_t leaves;
    tree_node nodes[];
};

/* The first range that ends after `byte`, or `end`. */
static const range *first_past(const range *next, const range *end, uint64_t byte)
{
    for (size_t count = (size_t)(end - next); count;) {
        const size_t half = count / 2;
        next += next[half].to <= byte ? count - half : 0;
        count = half;
    }
    return next;
}

static dunnage_status grow(range_set *set)
{
    const uint32_t capacity = set->capacity + set->capacity / 2 + 1;
    range *ranges = realloc(set->ranges, capacity * sizeof *ranges);
    if (!ranges)
        return DN_FAIL_MEMORY();
    set->ranges = ranges;
    set->capacity = capacity;
    return DUNNAGE_OK;
}

/* Sets `*known` if the set held all of the range already. */
static dunnage_status unite(dn_effort *effort, range_set *set, range added, bool *known)
{
    size_t first = 0;
    if (set->count && added.from)
        first = first_past(set->ranges, set->ranges + set->count, added.from - 1) - set->ranges;
    effort->steps += STEPS_PER_SET;
    *known = first < set->count && set->ranges[first].from <= added.from &&
             set->ranges[first].to >= added.to;
    if (*known)
        return DUNNAGE_OK;

    size_t end = first;
    for (; end < set->count && set->ranges[end].from <= added.to; end++) {
        added.from = DN_MIN(added.from, set->ranges[end].from);
        added.to = DN_MAX(added.to, set->ranges[end].to);
    }
    if (end == first && set->count == set->capacity)
        DN_TRY(grow(set));
    if (end != first + 1) {
        memmove(set->ranges + first + 1, set->ranges + end, (set->count - end) * sizeof added);
        effort->steps += STEPS_PER_SET + (set->count - end) / RANGES_MOVED_PER_STEP;
        set->count = (uint32_t)(set->count + 1 - (end - first));
    }
    set->ranges[first] = added;
    return DUNNAGE_OK;
}

static dunnage_status add_piece(dn_occupancy *occupancy, size_t index, range added)
{
    bool known = false;
    if (index < occupancy->leaves)
        DN_TRY(unite(occupancy->effort, &occupancy->nodes[index].throughout, added, &known));
    for (; index && !known; index /= 2)
        DN_TRY(unite(occupancy->effort, &occupancy->nodes[index].sometime, added, &known));
    return DUNNAGE_OK;
}

dunnage_status dn_occupancy_add(dn_occupancy *occupancy, const dn_plan_item *item, uint64_t offset)
{
    const dn_plan_span *spans = dn_plan_spans(occupancy->problem, item);
    for (const dn_plan_span *span = spans; span < spans + item->span_count; span++) {
        const range added = {offset + span->from, offset + span->to};
        size_t l = occupancy->leaves + span->lower, r = occupancy->leaves + span->upper;
        for (; l < r; l = (l + 1) / 2, r /= 2) {
            if (l % 2)
                DN_TRY(add_piece(occupancy, l, added));
            if (r % 2)
                DN_TRY(add_piece(occupancy, r - 1, added));
        }
    }
    return DUNNAGE_OK;
}

/* The ranges of one set that a rising offset has yet to pass. */
typedef struct cursor {
    const range *next, *end;
} cursor;

static size_t watch(cursor *cursors, size_t count, const range_set *set)
{
    if (!set->count)
        return count;
    cursors[count] = (cursor){set->ranges, set->ranges + set->count};
    return count + 1;
}

/* Finds the sets that together hold all that is taken during the span. */
static size_t watch_span(const dn_occupancy *occupancy, const dn_plan_span *span, cursor *cursors)
{
    const tree_node *nodes = occupancy->nodes;
    const size_t first = occupancy->leaves + span->lower, end = occupancy->leaves + span->upper;
    size_t count = 0;
    for (size_t l = first, r = end; l < r; l = (l + 1) / 2, r /= 2) {
        if (l % 2)
            count = watch(cursors, count, &nodes[l].sometime);
        if (r % 2)
            count = watch(cursors, count, &nodes[r - 1].sometime);
    }
    for (size_t l = first / 2, r = (end - 1) / 2; l; l /= 2, r /= 2) {
        count = watch(cursors, count, &nodes[l].throughout);
        if (r != l)
            count = watch(cursors, count, &nodes[r].throughout);
    }
    return count;
}

static uint64_t clear_span(dn_occupancy *occupancy, const dn_plan_item *item,
                           const dn_plan_span *span, uint64_t offset)
{
    cursor cursors[4 * MOST_LEVELS];
    size_t count = watch_span(occupancy, span, cursors), probes = 0;
    occupancy->effort->steps += STEPS_PER_SPAN + STEPS_PER_SET * count;

    for (bool moved = true; moved;) {
        moved = false;
        for (size_t i = count; i-- > 0; probes++) {
            cursor *c = &cursors[i];
            for (; c->next < c->end && c->next->from < offset + span->to; probes++) {
                if (c->next->to <= offset + span->from) {
                    c->next = first_past(c->next + 1, c->end, offset + span->from);
                    probes += 2;
                    continue;
                }
                offset = dn_plan_fit(occupancy->problem, item, c->next++->to - span->from);
                moved = true;
            }
            if (c->next == c->end)
                *c = cursors[--count];
        }
    }
    occupancy->effort->steps += STEPS_PER_PROBE * probes;
    return offset;
}

uint64_t dn_occupancy_find(dn_occupancy *occupancy, const dn_plan_item *item, uint64_t offset)
{
    const dn_plan_span *spans = dn_plan_spans(occupancy->problem, item);
    offset = dn_plan_fit(occupancy->problem, item, offset);
    for (uint32_t i = 0, clear = 0; clear < item->span_count; i = (i + 1) % item->span_count) {
        const uint64_t raised = clear_span(occupancy, item, &spans[i], offset);
        clear = raised == offset ? clear + 1 : 1;
        offset = raised;
    }
    return offset;
}

dunnage_status dn_occupancy_create(const dn_plan_problem *problem, dn_effort *effort,
                                   dn_occupancy **occupancy)
{
    const size_t leaves = dn_plan_leaves(problem);
    dn_occupancy *made = calloc(1, sizeof *made + 2 * leaves * sizeof(tree_node));
    if (!made)
        return DN_FAIL_MEMORY();
    made->problem = problem;
    made->effort = effort;
    made->leaves = leaves;

    for (uint32_t i = 0; i < problem->count; i++) {
        const dn_plan_item *item = &problem->items[i];
        const dunnage_status status =
            item->pinned ? dn_occupancy_add(made, item, item->pin) : DUNNAGE_OK;
        if (status) {
            dn_occupancy_destroy(made);
            return status;
        }
    }
    *occupancy = made;
    return DUNNAGE_OK;
}

void dn_occupancy_destroy(dn_occupancy *occupancy)
{
    for (size_t i = 0; occupancy && i < 2 * occupancy->leaves; i++) {
        free(occupancy->nodes[i].throughout.ranges);
        free(occupancy->nodes[i].sometime.ranges);
    }
    free(occupancy);
}
