#include "plan/portfolio.h"

#include "base/array.h"
#include "plan/greedy.h"
#include "plan/order.h"

#include <stdlib.h>
#include <string.h>

enum {
    FEWEST_IN_A_PART = 64,       /* Smaller ones cost more to set up than to plan together. */
    FIRST_STEPS_PER_ITEM = 2500, /* What the first order may take, however little the effort. */
    ROUNDS = 3, /* Over the parts. One that is stuck leaves half of the effort to the others. */
    LEAST_DESCENT_STEPS_PER_ITEM = 1000,
    LEAST_SEARCH_STEPS_PER_ITEM = 20000,
    STEPS_PER_SORTED_ITEM = 80,
};

static const dn_plan_order orders[] = {
    {{DN_BY_SIZE, DN_BY_LENGTH}},   {{DN_BY_PRESSURE, DN_BY_LENGTH}},
    {{DN_BY_LENGTH, DN_BY_SIZE}},   {{DN_BY_SIZE}},
    {{DN_BY_PRESSURE, DN_BY_SIZE}}, {{DN_BY_AREA}},
    {{DN_BY_START, DN_BY_LENGTH}},  {{DN_BY_END, DN_BY_LENGTH}},
};

/* ---- One part ---- */

static void offer(const dn_plan_problem *problem, const uint64_t *offsets, dn_plan_best *best)
{
    const uint64_t height = dn_plan_height(problem, offsets);
    if (height < best->height) {
        best->height = height;
        memcpy(best->offsets, offsets, problem->count * sizeof *offsets);
    }
}

static dunnage_status try_orders(const dn_plan_problem *problem, const dn_plan_goal *goal,
                                 dn_effort *effort, dn_scratch *scratch, dn_plan_best *best)
{
    uint32_t *order = DN_SCRATCH(scratch, uint32_t, problem->count);
    uint64_t *offsets = DN_SCRATCH(scratch, uint64_t, problem->count);
    DN_TRY(dn_scratch_status(scratch));

    const uint64_t least = effort->steps + FIRST_STEPS_PER_ITEM * (uint64_t)problem->span_count;
    for (size_t i = 0; i < DN_COUNT_OF(orders) && !dn_plan_is_settled(best, goal); i++) {
        const uint64_t limit = i ? goal->limit : DN_MAX(goal->limit, least);
        if (!dn_effort_left(effort, limit))
            break;
        bool finished;
        effort->steps += STEPS_PER_SORTED_ITEM * (uint64_t)problem->count;
        DN_TRY(dn_plan_sort(problem, orders[i], order));
        DN_TRY(dn_plan_skew(problem, order));
        DN_TRY(dn_plan_first_fit(problem, order, effort, limit, offsets, &finished));
        if (finished)
            offer(problem, offsets, best);
    }
    if (best->height == UINT64_MAX) {
        DN_TRY(dn_plan_layers(problem, effort, offsets));
        offer(problem, offsets, best);
    }
    return DUNNAGE_OK;
}

static dunnage_status plan_greedily(const dn_plan_problem *problem, const dn_plan_goal *goal,
                                    dn_effort *effort, dn_plan_best *best)
{
    dn_scratch scratch = {0};
    const dunnage_status status = try_orders(problem, goal, effort, &scratch, best);
    dn_scratch_free(&scratch);
    return status;
}

/* Windows get a third of the effort, or all of it if that is too little to search the whole. */
static dunnage_status search(const dn_plan_problem *problem, const dn_plan_goal *goal,
                             dn_effort *effort, dn_plan_best *best)
{
    const uint64_t left = goal->limit - effort->steps;
    dn_plan_goal share = *goal;
    if (left / problem->count > LEAST_SEARCH_STEPS_PER_ITEM)
        share.limit -= left / 3 * 2;
    DN_TRY(dn_plan_search_windows(problem, &share, effort, best));
    const uint64_t one_descent = LEAST_DESCENT_STEPS_PER_ITEM * (uint64_t)problem->count;
    return effort->steps + one_descent < goal->limit ? dn_plan_search(problem, goal, effort, best)
                                                     : DUNNAGE_OK;
}

/* ---- All parts ---- */

/* A range of the items that meets no other item. */
typedef struct part {
    uint32_t first, count;
    uint64_t height;
} part;

typedef DN_ARRAY(part) part_list;

typedef dunnage_status method(const dn_plan_problem *problem, const dn_plan_goal *goal,
                              dn_effort *effort, dn_plan_best *best);

static dunnage_status split(const dn_plan_problem *problem, const dn_plan_best *best,
                            part_list *parts)
{
    part current = {0};
    for (uint32_t i = 0, reach = 0; i < problem->count; i++) {
        const dn_plan_item *item = &problem->items[i];
        if (item->first >= reach && current.count >= FEWEST_IN_A_PART) {
            DN_TRY(DN_ARRAY_PUSH(parts, current));
            current = (part){.first = i};
        }
        const uint64_t top =
            best->height == UINT64_MAX ? UINT64_MAX : best->offsets[i] + item->size;
        current.height = DN_MAX(current.height, top);
        current.count++;
        reach = DN_MAX(reach, item->end);
    }
    return DN_ARRAY_PUSH(parts, current);
}

/* The part's items keep their order, so its offsets are a range of the whole's. */
static dunnage_status extract(const dn_plan_problem *whole, const part *p, dn_plan_problem *problem)
{
    const dn_plan_item *items = whole->items + p->first;
    size_t spans = 0;
    for (uint32_t i = 0; i < p->count; i++)
        spans += items[i].span_count;
    DN_TRY(dn_plan_problem_begin(problem, p->count, spans, whole->block_bytes));
    for (uint32_t i = 0; i < p->count; i++)
        dn_plan_problem_add(problem, items[i], dn_plan_spans(whole, &items[i]));
    return dn_plan_problem_finish(problem);
}

static dunnage_status apply(method *improve, const dn_plan_problem *whole, part *p,
                            dn_plan_goal goal, dn_effort *effort, dn_plan_best *best)
{
    dn_plan_problem own = {0};
    const dn_plan_problem *problem = p->count < whole->count ? &own : whole;
    dunnage_status status = problem == &own ? extract(whole, p, &own) : DUNNAGE_OK;
    dn_plan_best found = {best->offsets + p->first, p->height, problem->bound};
    goal.height = DN_MAX(goal.height, best->bound);
    if (!status)
        status = improve(problem, &goal, effort, &found);
    p->height = found.height;
    best->bound = DN_MAX(best->bound, found.bound);
    dn_plan_problem_free(&own);
    return status;
}

static int compare_heights(const void *a, const void *b)
{
    const part *x = a, *y = b;
    if (x->height != y->height)
        return x->height > y->height ? -1 : 1;
    return x->first < y->first ? -1 : 1;
}

/* The highest part comes first. Once one is stuck, the others need only get down to its height. */
static dunnage_status search_parts(const dn_plan_problem *problem, part_list *parts,
                                   dn_plan_goal goal, bool is_last_round, dn_effort *effort,
                                   dn_plan_best *best)
{
    qsort(parts->items, parts->count, sizeof(part), compare_heights);
    const uint64_t limit = goal.limit;
    for (part *p = parts->items, *end = p + parts->count; p < end; p++) {
        const uint64_t enough = DN_MAX(goal.height, best->bound);
        if (p->height <= enough || !dn_effort_left(effort, limit))
            break;
        const bool shares =
            !goal.is_capacity && !is_last_round && p + 1 < end && p[1].height > enough;
        goal.limit = shares ? limit - (limit - effort->steps) / 2 : limit;
        DN_TRY(apply(search, problem, p, goal, effort, best));
        if (goal.is_capacity && p->height > goal.height)
            break;
        goal.height = DN_MAX(goal.height, p->height);
    }
    return DUNNAGE_OK;
}

static dunnage_status plan_parts(const dn_plan_problem *problem, part_list *parts,
                                 dn_plan_goal goal, dn_effort *effort, dn_plan_best *best)
{
    DN_TRY(split(problem, best, parts));
    for (part *p = parts->items; p < parts->items + parts->count; p++) {
        /* The heuristics get a quarter of the effort, which the parts share by their sizes. */
        dn_plan_goal share = goal;
        share.limit = effort->steps + goal.limit / 4 / problem->count * p->count;
        if (p->height > DN_MAX(goal.height, best->bound))
            DN_TRY(apply(plan_greedily, problem, p, share, effort, best));
    }
    const int rounds = goal.is_capacity ? best->bound <= goal.height : ROUNDS;
    for (int round = 1; round <= rounds; round++)
        DN_TRY(search_parts(problem, parts, goal, round == rounds, effort, best));
    best->height = dn_plan_height(problem, best->offsets);
    return DUNNAGE_OK;
}

dunnage_status dn_plan_portfolio(const dn_plan_problem *problem, dn_plan_goal goal,
                                 dn_effort *effort, dn_plan_best *best)
{
    if (!problem->count) {
        best->height = 0;
        return DUNNAGE_OK;
    }
    part_list parts = {0};
    const dunnage_status status = plan_parts(problem, &parts, goal, effort, best);
    free(parts.items);
    return status;
}
