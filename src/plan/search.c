#include "plan/search.h"

#include "plan/guide.h"

enum { PATIENCE = 500000, PATIENCE_PER_ITEM = 3000 };

typedef enum outcome { UNDECIDED, FOUND, EXHAUSTED } outcome;

/* Takes moves back up to the last choice that has a part in the conflict, and makes its
 * alternative. False if there is none. */
static bool backjump(dn_skyline *sky)
{
    dn_sections conflict = sky->conflict;
    while (sky->moves.count) {
        const dn_search_move move = dn_skyline_undo(sky);
        if (move.touched.end <= conflict.first || move.touched.first >= conflict.end)
            continue;
        conflict = dn_sections_join(conflict, move.reason);
        if (move.kind == DN_MOVE_TRY) {
            dn_skyline_ban(sky, move.item, conflict);
            return true;
        }
    }
    return false;
}

/* Gives up after `patience` steps that get no further. */
static dunnage_status run(dn_guide *guide, uint64_t capacity, uint64_t patience, uint64_t limit,
                          outcome *result)
{
    dn_skyline *sky = guide->sky;
    *result = EXHAUSTED;
    if (!dn_skyline_reset(sky, capacity))
        return DUNNAGE_OK;
    dn_guide_restart(guide);

    *result = UNDECIDED;
    uint32_t fewest_unplaced = sky->unplaced;
    uint64_t deadline = dn_effort_share(sky->effort, patience, limit);
    while (!sky->unplaced || dn_effort_left(sky->effort, deadline)) {
        if (!sky->unplaced) {
            *result = FOUND;
            break;
        }
        DN_TRY(dn_skyline_reserve(sky));
        const bool may_go_on = dn_guide_move(guide);
        if (sky->unplaced < fewest_unplaced) {
            fewest_unplaced = sky->unplaced;
            deadline = dn_effort_share(sky->effort, patience, limit);
        }
        if (may_go_on)
            continue;
        dn_guide_learn(guide);
        if (!backjump(sky)) {
            *result = sky->has_forgotten ? UNDECIDED : EXHAUSTED;
            break;
        }
    }
    dn_guide_remember(guide);
    return DUNNAGE_OK;
}

/* Luby's sequence, 1 1 2 1 1 2 4 ..., from `index` 1: mostly short runs, but none too short for
 * good, so that a proof is reached in the end. */
static uint64_t luby(uint64_t index)
{
    for (;;) {
        const uint64_t power = (uint64_t)1 << (63 - __builtin_clzll(index));
        if (index == 2 * power - 1)
            return power;
        index -= power - 1;
    }
}

static void keep_plan(const dn_skyline *sky, dn_plan_best *best)
{
    const dn_plan_problem *problem = sky->problem;
    for (uint32_t i = 0; i < problem->count; i++) {
        const dn_plan_item *item = &problem->items[i];
        best->offsets[i] = item->pinned ? item->pin : (uint64_t)sky->bricks[i].rest;
    }
    best->height = dn_plan_height(problem, best->offsets);
}

/* The lowest height above `capacity` at which some item could end. */
static uint64_t next_height(const dn_plan_problem *problem, uint64_t capacity)
{
    uint64_t least = problem->grain;
    for (uint32_t i = 0; i < problem->count; i++) {
        const uint64_t end = problem->items[i].size % problem->grain;
        least = DN_MIN(least,
                       (end + problem->grain - (capacity + 1) % problem->grain) % problem->grain);
    }
    return capacity + 1 + least;
}

/* Two lines of attack share the steps. One aims low: the tighter a capacity is, the sooner a wrong
 * move shows, so the lower bound is often easier to reach than a height above it. The other aims at
 * the caller's capacity, or else descends from the best plan. */
typedef struct attack {
    uint64_t runs, steps;
} attack;

typedef struct campaign {
    attack low, high;
    uint64_t lowest; /* The search can find nothing lower. */
    int halvings;    /* Of the way from the best plan down to that. */
} campaign;

enum { MOST_HALVINGS = 6 };

static uint64_t low_capacity(const campaign *c, const dn_plan_problem *problem,
                             const dn_plan_goal *goal, uint64_t height)
{
    /* The last bytes of padding are the hardest to save, and are left until last. */
    const uint64_t lowest = goal->is_capacity ? c->lowest : DN_MAX(c->lowest, goal->height);
    const uint64_t rounded = dn_plan_align(lowest, problem->grain);
    return rounded < (goal->is_capacity ? goal->height : height) ? rounded : lowest;
}

/* After the smallest stride comes a single byte, where a failure proves the best plan optimal. */
static uint64_t high_capacity(const campaign *c, const dn_plan_goal *goal, uint64_t height)
{
    if (goal->is_capacity)
        return goal->height;
    const uint64_t way = height - DN_MAX(c->lowest, goal->height);
    return height - (c->halvings > MOST_HALVINGS ? 1 : DN_MAX(way >> c->halvings, 1));
}

static bool has_hope(const campaign *c, const dn_plan_goal *goal, uint64_t height)
{
    return height > goal->height && (goal->is_capacity ? goal->height + 1 : height) > c->lowest;
}

static dunnage_status improve(dn_guide *guide, const dn_plan_goal *goal, dn_plan_best *best)
{
    dn_effort *effort = guide->sky->effort;
    const dn_plan_problem *problem = guide->sky->problem;
    const uint64_t patience = PATIENCE + PATIENCE_PER_ITEM * (uint64_t)problem->count;
    campaign c = {.lowest = best->bound, .halvings = 1};
    while (has_hope(&c, goal, best->height) && dn_effort_left(effort, goal->limit)) {
        const bool aims_low = c.low.steps + goal->is_capacity <= c.high.steps;
        attack *a = aims_low ? &c.low : &c.high;
        const uint64_t capacity = aims_low ? low_capacity(&c, problem, goal, best->height)
                                           : high_capacity(&c, goal, best->height);
        const uint64_t start = effort->steps;
        outcome result;
        DN_TRY(run(guide, capacity, patience * luby(++a->runs), goal->limit, &result));
        a->steps += effort->steps - start;

        if (result == FOUND)
            keep_plan(guide->sky, best);
        if (result == EXHAUSTED)
            c.lowest = next_height(problem, capacity);
        if (!aims_low && result == FOUND)
            c.halvings = DN_MAX(c.halvings - 1, 1);
        else if (!aims_low)
            c.halvings = c.halvings > MOST_HALVINGS ? 1 : c.halvings + 1;
    }
    /* The search keeps all of an item through a gap that needs only a part, so it proves nothing
     * about such a problem. */
    if (!problem->has_partial_spans)
        best->bound = c.lowest;
    return DUNNAGE_OK;
}

dunnage_status dn_plan_search(const dn_plan_problem *problem, const dn_plan_goal *goal,
                              dn_effort *effort, dn_plan_best *best)
{
    if (dn_plan_is_settled(best, goal) || !dn_effort_left(effort, goal->limit))
        return DUNNAGE_OK;
    dn_skyline sky;
    dn_guide guide;
    dunnage_status status = dn_skyline_init(&sky, problem, effort);
    sky.limit = goal->limit;
    if (!status)
        status = dn_guide_init(&guide, &sky);
    if (!status)
        status = improve(&guide, goal, best);
    dn_skyline_free(&sky);
    return status;
}
