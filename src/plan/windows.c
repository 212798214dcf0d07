/* A long problem is tight only here and there, and a search of all of it costs too much. So the
 * items around the highest one are planned again, with their neighbours pinned where they are. */
#include "plan/search.h"

enum {
    FIRST_REACH = 96,   /* Items on either side of the highest. */
    FEWEST_WINDOWS = 8, /* With larger windows than that, the whole may as well be searched. */
    STEPS_PER_SCANNED_ITEM = 6,
    STEPS_PER_WINDOW_ITEM = 20000,
};

typedef struct window {
    uint32_t first_item, end_item; /* Those that may move are among these. */
    uint32_t first, end;           /* Its sections. */
    uint64_t capacity;
} window;

static uint64_t top_of(const dn_plan_problem *problem, const dn_plan_best *best, uint32_t item)
{
    return best->offsets[item] + problem->items[item].size;
}

static uint32_t highest_item(const dn_plan_problem *problem, dn_plan_best *best)
{
    uint32_t highest = 0;
    best->height = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        if (top_of(problem, best, i) > best->height) {
            best->height = top_of(problem, best, i);
            highest = i;
        }
    }
    return highest;
}

static window window_around(const dn_plan_problem *problem, uint32_t item, uint32_t reach,
                            uint64_t capacity)
{
    window w = {.first_item = item - DN_MIN(reach, item),
                .end_item = DN_MIN(item + reach, problem->count),
                .capacity = capacity};
    w.first = problem->items[w.first_item].first;
    w.end = w.end_item < problem->count ? problem->items[w.end_item].first : problem->sections;
    w.end = DN_MAX(w.end, problem->items[item].end);
    return w;
}

/* With `part` NULL it only counts. A pinned item is cut off at the capacity. */
static void gather(const dn_plan_problem *whole, const dn_plan_best *best, const window *w,
                   dn_plan_problem *part, size_t *pins, size_t *spans)
{
    *pins = *spans = 0;
    for (uint32_t i = 0; i < whole->started[w->end]; i++) {
        dn_plan_item item = whole->items[i];
        item.pinned |= i < w->first_item || i >= w->end_item || item.end > w->end;
        item.pin = item.pinned ? best->offsets[i] : 0;
        if (item.end <= w->first || item.pin >= w->capacity)
            continue;
        *pins += item.pinned;
        *spans += item.span_count;
        item.origin = i;
        item.size = item.pinned ? DN_MIN(item.size, w->capacity - item.pin) : item.size;
        if (part)
            dn_plan_problem_add(part, item, dn_plan_spans(whole, &whole->items[i]));
    }
}

typedef enum window_outcome { LOWERED, TOO_LOW, TOO_NARROW } window_outcome;

static dunnage_status solve_window(const dn_plan_problem *whole, const window *w,
                                   dn_plan_problem *part, dn_effort *effort, uint64_t limit,
                                   dn_plan_best *best, window_outcome *result)
{
    const size_t items = w->end_item - w->first_item;
    size_t pins, spans;
    gather(whole, best, w, NULL, &pins, &spans);
    *result = TOO_NARROW;
    if (pins > items)
        return DUNNAGE_OK;
    DN_TRY(dn_plan_problem_begin(part, items + pins, spans, whole->block_bytes));
    gather(whole, best, w, part, &pins, &spans);
    DN_TRY(dn_plan_problem_finish(part));

    dn_plan_best found = {DN_SCRATCH(&part->memory, uint64_t, part->count), UINT64_MAX,
                          part->bound};
    DN_TRY(dn_scratch_status(&part->memory));
    const dn_plan_goal goal = {w->capacity, .is_capacity = true,
                               dn_effort_share(effort, STEPS_PER_WINDOW_ITEM * items, limit)};
    if (part->bound <= w->capacity)
        DN_TRY(dn_plan_search(part, &goal, effort, &found));
    *result = found.height <= w->capacity ? LOWERED : TOO_LOW;
    for (uint32_t i = 0; *result == LOWERED && i < part->count; i++)
        best->offsets[part->items[i].origin] = found.offsets[i];
    return DUNNAGE_OK;
}

/* It aims at the lowest height that could do, and at each failure halves its ambition. When that is
 * reached, or nothing is left of it, it starts again with wider windows. */
dunnage_status dn_plan_search_windows(const dn_plan_problem *problem, const dn_plan_goal *goal,
                                      dn_effort *effort, dn_plan_best *best)
{
    const uint64_t lowest = DN_MAX(goal->height, best->bound);
    uint64_t capacity = lowest;
    for (uint32_t reach = FIRST_REACH; 2 * reach <= problem->count / FEWEST_WINDOWS;) {
        const uint32_t item = highest_item(problem, best);
        effort->steps += 3 * STEPS_PER_SCANNED_ITEM * (uint64_t)problem->count;
        const uint64_t cost = STEPS_PER_WINDOW_ITEM * (uint64_t)reach;
        if (best->height <= lowest ||
            !dn_effort_left(effort, goal->limit - DN_MIN(cost, goal->limit)))
            break;

        window_outcome result = TOO_NARROW;
        if (best->height > capacity) {
            const window w = window_around(problem, item, reach, capacity);
            dn_plan_problem part = {0};
            const dunnage_status status =
                solve_window(problem, &w, &part, effort, goal->limit, best, &result);
            dn_plan_problem_free(&part);
            DN_TRY(status);
        }
        const uint64_t half = best->height > capacity ? (best->height - capacity) / 2 : 0;
        if (result == TOO_LOW && !goal->is_capacity && half > (best->height - lowest) / 16) {
            capacity += half;
        } else if (result != LOWERED) {
            capacity = lowest;
            reach *= 2;
        }
    }
    return DUNNAGE_OK;
}
