#include "plan/search.h"

#include "plan/guide.h"

enum { PATIENCE = 500000, PATIENCE_PER_ITEM = 3000 };

typedef enum outcome { UNDECIDED, FOUND, EXHAUSTED } outcome;

/* Takes moves back up to the last choice that has a part in the conflict, and makes its
 * alternative. False if there is none. */
static bool backjump(dn_skyline *sky)
{
    const dn_sections everything = {0, sky->problem->sections};
    dn_sections conflict = sky->problem->has_gaps ? everything : sky->conflict;
    while (sky->moves.count) {
        const dn_move move = dn_skyline_undo(sky);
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

/* The search for plans just under the best. Its stride doubles with a success, and halves with a
 * failure. At a single byte, a failure can prove the best plan optimal. */
typedef struct descent {
    uint64_t runs, steps;
    int halvings;
} descent;

enum { MOST_HALVINGS = 6 };

static uint64_t next_capacity(const descent *d, uint64_t lowest, uint64_t height)
{
    const uint64_t stride = d->halvings > MOST_HALVINGS ? 1 : (height - lowest) >> d->halvings;
    return height - DN_MAX(stride, 1);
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

/* Half of the steps go to the lowest height that could do. It is often reached, and the tighter a
 * capacity is, the sooner a wrong move shows. */
static dunnage_status improve(dn_guide *guide, const dn_plan_goal *goal, dn_plan_best *best)
{
    dn_effort *effort = guide->sky->effort;
    const dn_plan_problem *problem = guide->sky->problem;
    descent direct = {0}, gradual = {.halvings = 1};
    uint64_t lowest = DN_MAX(goal->height, best->bound);
    while (best->height > lowest && dn_effort_left(effort, goal->limit)) {
        descent *d = goal->is_capacity || direct.steps <= gradual.steps ? &direct : &gradual;
        const uint64_t capacity = next_capacity(d, lowest, best->height), start = effort->steps;
        const uint64_t patience =
            (PATIENCE + PATIENCE_PER_ITEM * (uint64_t)problem->count) * luby(++d->runs);
        outcome result;
        DN_TRY(run(guide, capacity, patience, goal->limit, &result));
        d->steps += effort->steps - start;

        if (result == FOUND)
            keep_plan(guide->sky, best);
        if (result == EXHAUSTED) {
            /* The search keeps whole items through gaps that need only a part. */
            lowest = next_height(problem, capacity);
            best->bound = problem->has_partial_spans ? best->bound : lowest;
            if (goal->is_capacity)
                break;
        }
        if (d == &gradual && result == FOUND)
            d->halvings = DN_MAX(d->halvings - 1, 1);
        else if (d == &gradual)
            d->halvings = d->halvings > MOST_HALVINGS ? 1 : d->halvings + 1;
    }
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
    if (!status)
        status = dn_guide_init(&guide, &sky);
    if (!status)
        status = improve(&guide, goal, best);
    dn_skyline_free(&sky);
    return status;
}
