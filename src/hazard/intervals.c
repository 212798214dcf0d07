/* A treap ordered by start, in which each node knows the furthest end beneath it. */
#include "hazard/intervals.h"

#include "base/hash.h"
#include "base/integer.h"

#include <assert.h>
#include <stdlib.h>

typedef struct dn_interval_node {
    dn_range range;
    uint64_t furthest;
    uint32_t left, right;
    uint64_t value;
    uint32_t priority;
} node;

void dn_intervals_destroy(dn_intervals *set)
{
    free(set->nodes.items);
    *set = (dn_intervals){0};
}

void dn_intervals_clear(dn_intervals *set)
{
    set->nodes.count = DN_MIN(set->nodes.count, 1);
    set->root = set->spare = 0;
    set->count = 0;
}

dunnage_status dn_intervals_reserve(dn_intervals *set, size_t more)
{
    if (more >= UINT32_MAX - 1 - set->count)
        return DN_FAIL_MEMORY();
    DN_TRY(DN_ARRAY_RESERVE(&set->nodes, 1 + set->count + more));
    /* Node 0 stands for every missing child, so that nothing need test for one. */
    if (!set->nodes.count)
        set->nodes.items[set->nodes.count++] = (node){0};
    return DUNNAGE_OK;
}

static uint32_t take_node(dn_intervals *set, dn_range range, uint64_t value)
{
    assert(range.begin < range.end);
    assert(set->spare || set->nodes.count < set->nodes.capacity);
    uint32_t at = set->spare;
    if (at)
        set->spare = set->nodes.items[at].left;
    else
        at = (uint32_t)set->nodes.count++;
    set->nodes.items[at] = (node){.range = range,
                                  .furthest = range.end,
                                  .value = value,
                                  .priority = (uint32_t)dn_random_next(&set->random)};
    set->count++;
    return at;
}

static uint32_t refresh(node *nodes, uint32_t at)
{
    node *n = &nodes[at];
    const uint64_t below = DN_MAX(nodes[n->left].furthest, nodes[n->right].furthest);
    n->furthest = DN_MAX(n->range.end, below);
    return at;
}

static void split(node *nodes, uint32_t at, uint64_t start, uint32_t *before, uint32_t *after)
{
    if (!at) {
        *before = *after = 0;
    } else if (nodes[at].range.begin <= start) {
        split(nodes, nodes[at].right, start, &nodes[at].right, after);
        *before = refresh(nodes, at);
    } else {
        split(nodes, nodes[at].left, start, before, &nodes[at].left);
        *after = refresh(nodes, at);
    }
}

static uint32_t join(node *nodes, uint32_t before, uint32_t after)
{
    if (!before || !after)
        return before | after;
    if (nodes[before].priority > nodes[after].priority) {
        nodes[before].right = join(nodes, nodes[before].right, after);
        return refresh(nodes, before);
    }
    nodes[after].left = join(nodes, before, nodes[after].left);
    return refresh(nodes, after);
}

static void link_node(dn_intervals *set, uint32_t added)
{
    node *nodes = set->nodes.items, *fresh = &nodes[added];
    uint32_t *link = &set->root;
    while (*link && nodes[*link].priority > fresh->priority) {
        node *n = &nodes[*link];
        n->furthest = DN_MAX(n->furthest, fresh->range.end);
        link = fresh->range.begin < n->range.begin ? &n->left : &n->right;
    }
    split(nodes, *link, fresh->range.begin, &fresh->left, &fresh->right);
    *link = refresh(nodes, added);
}

/* Returns what takes the node's place. */
static uint32_t drop_node(dn_intervals *set, uint32_t at)
{
    node *nodes = set->nodes.items;
    const uint32_t rest = join(nodes, nodes[at].left, nodes[at].right);
    nodes[at].left = set->spare;
    set->spare = at;
    set->count--;
    return rest;
}

void dn_intervals_add(dn_intervals *set, dn_range range, uint64_t value)
{
    link_node(set, take_node(set, range, value));
}

/* What is left of a range beyond the cut has a new start, and so a new place: it goes on `tails`, a
 * chain through `left`, until the walk is over. */
static uint32_t cut(dn_intervals *set, uint32_t at, dn_range range, uint32_t *tails)
{
    node *nodes = set->nodes.items, *n = &nodes[at];
    if (n->furthest <= range.begin)
        return at;
    n->left = cut(set, n->left, range, tails);
    if (n->range.begin >= range.end)
        return refresh(nodes, at);
    n->right = cut(set, n->right, range, tails);
    if (n->range.end <= range.begin)
        return refresh(nodes, at);

    const node old = *n;
    n->range.end = range.begin;
    const uint32_t rest = old.range.begin < range.begin ? refresh(nodes, at) : drop_node(set, at);
    if (old.range.end > range.end) {
        const uint32_t tail = take_node(set, (dn_range){range.end, old.range.end}, old.value);
        nodes[tail].left = *tails;
        *tails = tail;
    }
    return rest;
}

void dn_intervals_erase(dn_intervals *set, dn_range range)
{
    if (!set->root || range.begin >= range.end)
        return;
    uint32_t tails = 0;
    set->root = cut(set, set->root, range, &tails);
    while (tails) {
        const uint32_t tail = tails;
        tails = set->nodes.items[tail].left;
        link_node(set, tail);
    }
}

void dn_intervals_assign(dn_intervals *set, dn_range range, uint64_t value)
{
    /* Most often the very same bytes are assigned again. */
    node *n = set->nodes.items;
    uint32_t at = set->root;
    while (at && n[at].range.begin != range.begin)
        at = range.begin < n[at].range.begin ? n[at].left : n[at].right;
    if (at && n[at].range.end == range.end) {
        n[at].value = value;
        return;
    }
    dn_intervals_erase(set, range);
    dn_intervals_add(set, range, value);
}

static bool visit(const node *nodes, uint32_t at, dn_range range, dn_interval_visitor *visitor,
                  void *context)
{
    for (const node *n = &nodes[at]; n->furthest > range.begin; n = &nodes[n->right]) {
        if (nodes[n->left].furthest > range.begin &&
            !visit(nodes, n->left, range, visitor, context))
            return false;
        if (n->range.begin >= range.end)
            break;
        if (n->range.end > range.begin && !visitor(context, n->range, n->value))
            return false;
    }
    return true;
}

bool dn_intervals_visit(const dn_intervals *set, dn_range range, dn_interval_visitor *visitor,
                        void *context)
{
    return !set->root || range.begin >= range.end ||
           visit(set->nodes.items, set->root, range, visitor, context);
}

static uint32_t filter(dn_intervals *set, uint32_t at, bool (*keep)(void *, uint64_t),
                       void *context)
{
    if (!at)
        return 0;
    node *n = &set->nodes.items[at];
    n->left = filter(set, n->left, keep, context);
    n->right = filter(set, n->right, keep, context);
    return keep(context, n->value) ? refresh(set->nodes.items, at) : drop_node(set, at);
}

void dn_intervals_filter(dn_intervals *set, bool (*keep)(void *context, uint64_t value),
                         void *context)
{
    set->root = filter(set, set->root, keep, context);
}
