/* Tries the order in which the ops were called, and one that finishes each branch before it starts
 * the next. Both are refined, and a new order is taken only if its peak is lower. */
#include "graph/passes/passes.h"

#include "graph/passes/schedule.h"

#include <stdlib.h>

/* Nodes are counted from 1 here, so that 0 is none. */
typedef struct history {
    uint32_t writer;  /* The last. */
    uint32_t readers; /* The first of a list of those since. */
    uint32_t needed_by;
} history;

typedef struct reading {
    uint32_t node, next;
} reading;

typedef struct order_builder {
    dn_schedule *schedule;
    history *histories; /* For each slot. */
    reading *readings;  /* With room for each use. */
    uint32_t reading_count;
} order_builder;

static dunnage_status follow(order_builder *b, uint32_t node, uint32_t earlier)
{
    if (earlier == 0 || earlier == node)
        return DUNNAGE_OK;
    return DN_ARRAY_PUSH(&b->schedule->predecessors, earlier - 1);
}

static dunnage_status add_dependencies(order_builder *b, uint32_t node, const dn_use_cursor *use)
{
    history *past = &b->histories[dn_ir_slot(b->schedule->ir, use->value)];
    DN_TRY(follow(b, node, past->writer));
    if (!use->writes) {
        b->readings[++b->reading_count] = (reading){node, past->readers};
        past->readers = b->reading_count;
        return DUNNAGE_OK;
    }
    for (; past->readers; past->readers = b->readings[past->readers].next)
        DN_TRY(follow(b, node, b->readings[past->readers].node));
    past->writer = node;
    return DUNNAGE_OK;
}

static dunnage_status describe(order_builder *b)
{
    dn_schedule *schedule = b->schedule;
    const dn_ir *ir = schedule->ir;
    for (uint32_t n = 1; n <= schedule->count; n++) {
        const dn_node *node = &ir->nodes.items[ir->load_count + n - 1];
        const unsigned reusable = dn_pass_overwritable(ir, node);
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
            DN_TRY(add_dependencies(b, n, &use));
            if (!dn_ir_in_arena(ir, use.value) || b->histories[use.value].needed_by == n)
                continue;
            b->histories[use.value].needed_by = n;
            DN_TRY(DN_ARRAY_PUSH(&schedule->needs, (dn_need){use.value, use.writes,
                                                             reusable >> (use.walked - 1) & 1}));
        }
        schedule->need_starts[n] = schedule->needs.count;
        schedule->predecessor_starts[n] = schedule->predecessors.count;
    }
    return DUNNAGE_OK;
}

typedef struct visit {
    bool followed, seen;
    uint32_t caller;
    size_t next; /* Of its predecessors. */
} visit;

/* Runs each node that nothing follows right after what it needs, depth first. */
static void order_by_branches(const dn_schedule *schedule, visit *visits, uint32_t *order)
{
    for (size_t i = 0; i < schedule->predecessors.count; i++)
        visits[schedule->predecessors.items[i]].followed = true;

    for (uint32_t last = 0, placed = 0; last < schedule->count; last++) {
        if (visits[last].followed)
            continue;
        visits[last].caller = DN_NONE;
        for (uint32_t node = last; node != DN_NONE;) {
            const size_t i = schedule->predecessor_starts[node] + visits[node].next++;
            if (i == schedule->predecessor_starts[node + 1]) {
                order[placed++] = node;
                node = visits[node].caller;
            } else if (!visits[schedule->predecessors.items[i]].seen) {
                const uint32_t caller = node;
                node = schedule->predecessors.items[i];
                visits[node].seen = true;
                visits[node].caller = caller;
            }
        }
    }
}

static dunnage_status apply(dn_ir *ir, uint32_t count, const uint32_t *order)
{
    dn_node *nodes = ir->nodes.items + ir->load_count, *before = DN_TABLE(dn_node, count);
    if (!before)
        return DN_FAIL_MEMORY();
    for (uint32_t n = 0; n < count; n++)
        before[n] = nodes[n];
    for (uint32_t n = 0; n < count; n++)
        nodes[n] = before[order[n]];
    free(before);
    return DUNNAGE_OK;
}

/* `orders` has room for two. */
static dunnage_status choose(dn_ir *ir, const dn_schedule *schedule, visit *visits,
                             uint32_t *orders)
{
    uint32_t *as_called = orders, *by_branches = orders + schedule->count;
    for (uint32_t n = 0; n < schedule->count; n++)
        as_called[n] = n;
    order_by_branches(schedule, visits, by_branches);

    uint64_t given, refined, unrefined, other;
    DN_TRY(dn_schedule_refine(schedule, as_called, &given, &refined));
    DN_TRY(dn_schedule_refine(schedule, by_branches, &unrefined, &other));
    if (other < refined)
        return apply(ir, schedule->count, by_branches);
    return refined < given ? apply(ir, schedule->count, as_called) : DUNNAGE_OK;
}

static size_t count_uses(const dn_ir *ir)
{
    size_t count = 0;
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        for (dn_use_cursor use = {0}; dn_node_next(&ir->nodes.items[n], &use);)
            count++;
    }
    return count;
}

dunnage_status dn_pass_order(dn_ir *ir)
{
    const size_t count = ir->nodes.count - ir->load_count;
    dn_schedule schedule = {.ir = ir,
                            .count = (uint32_t)count,
                            .need_starts = DN_TABLE(size_t, count),
                            .predecessor_starts = DN_TABLE(size_t, count)};
    order_builder b = {.schedule = &schedule,
                       .histories = DN_TABLE(history, ir->values.count),
                       .readings = DN_TABLE(reading, count_uses(ir))};
    visit *visits = DN_TABLE(visit, count);
    uint32_t *orders = DN_TABLE(uint32_t, 2 * count);

    dunnage_status status = schedule.need_starts && schedule.predecessor_starts && b.histories &&
                                    b.readings && visits && orders
                                ? describe(&b)
                                : DN_FAIL_MEMORY();
    if (!status)
        status = choose(ir, &schedule, visits, orders);
    free(schedule.need_starts);
    free(schedule.predecessor_starts);
    free(schedule.needs.items);
    free(schedule.predecessors.items);
    free(b.histories);
    free(b.readings);
    free(visits);
    free(orders);
    return status;
}
