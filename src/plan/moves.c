#include "plan/skyline.h"

enum { STEPS_PER_MOVE = 40, STEPS_PER_NEIGHBOUR = 2, STEPS_PER_CHANGE = 6 };

static void record(dn_skyline *sky, dn_search_move move)
{
    move.changes = sky->changes.count;
    sky->moves.items[sky->moves.count++] = move;
    dn_skyline_mark_dirty(sky, move.touched);
    sky->effort->steps += STEPS_PER_MOVE + move.touched.end - move.touched.first;
}

/* A change to an item with gaps is felt in sections that the move itself never touches. */
static void set_brick(dn_skyline *sky, uint32_t item, int64_t low, int64_t rest)
{
    dn_brick *brick = &sky->bricks[item];
    const bool matters = brick->low == brick->rest || low == rest;
    brick->low = low;
    brick->rest = rest;
    if (sky->problem->has_gaps && matters && sky->problem->items[item].span_count > 1)
        dn_skyline_mark_dirty(sky, dn_brick_sections(brick));
}

static void change(dn_skyline *sky, uint32_t item, int64_t low, int64_t rest)
{
    const dn_brick *brick = &sky->bricks[item];
    sky->changes.items[sky->changes.count++] = (dn_change){item, brick->low, brick->rest};
    sky->effort->steps += STEPS_PER_CHANGE;
    set_brick(sky, item, low, rest);
}

static bool fail(dn_skyline *sky, dn_sections conflict)
{
    sky->conflict = conflict;
    return false;
}

/* ---- Placing ---- */

/* Takes the item out of its sections' sums with `sign` -1, and puts it back with +1. */
static void count_item(dn_skyline *sky, uint32_t index, int sign, int64_t floor)
{
    const dn_plan_item *item = &sky->problem->items[index];
    const dn_plan_span *spans = dn_plan_spans(sky->problem, item);
    const int64_t extent = sign * sky->bricks[index].extent;
    const int topper = dn_skyline_is_topper(sky, index) ? sign : 0;
    for (const dn_plan_span *span = spans; span < spans + item->span_count; span++) {
        for (int64_t section = span->lower, end = span->upper; section < end; section++) {
            sky->floors[section] = floor;
            sky->remaining[section] += extent;
            sky->open[section] += sign;
            sky->toppers[section] += topper;
            sky->crossing[section] += sign;
        }
        sky->crossing[span->lower] -= sign;
    }
    sky->unplaced += sign;
}

static bool are_neighbours(const dn_skyline *sky, uint32_t a, uint32_t b)
{
    if (!sky->problem->has_gaps)
        return dn_skyline_meets(sky, a, dn_brick_sections(&sky->bricks[b]));
    const dn_plan_item *item = &sky->problem->items[b];
    const dn_plan_span *spans = dn_plan_spans(sky->problem, item);
    sky->effort->steps += STEPS_PER_CHANGE * item->span_count;
    for (const dn_plan_span *span = spans; span < spans + item->span_count; span++) {
        if (dn_skyline_meets(sky, a, (dn_sections){(uint32_t)span->lower, (uint32_t)span->upper}))
            return true;
    }
    return false;
}

static int64_t rest_on(dn_skyline *sky, uint32_t index, int64_t top)
{
    const dn_plan_item *item = &sky->problem->items[index];
    if (sky->is_plain)
        return top;
    sky->effort->steps += STEPS_PER_CHANGE;
    return (int64_t)(sky->pins ? dn_occupancy_find(sky->pins, item, (uint64_t)top)
                               : dn_plan_fit(sky->problem, item, (uint64_t)top));
}

static int64_t padding_of(const dn_skyline *sky, uint32_t item)
{
    return sky->bricks[item].extent - (int64_t)sky->problem->items[item].size;
}

/* Two items of one lifetime, one straight on the other, can trade places. So an item that was
 * banned from the lower place need not be tried in the upper one. */
static bool stays_banned(const dn_skyline *sky, uint32_t item, int64_t rest, uint32_t placed)
{
    const dn_brick *a = &sky->bricks[item], *b = &sky->bricks[placed];
    if (a->first != b->first || a->end != b->end || a->rest != b->rest || a->low == a->rest)
        return false;
    const dn_plan_item *items = sky->problem->items;
    const uint64_t traded = (uint64_t)(a->rest + a->extent);
    return rest == b->rest + b->extent && padding_of(sky, placed) >= padding_of(sky, item) &&
           items[item].span_count == 1 && items[placed].span_count == 1 &&
           dn_plan_fit(sky->problem, &items[placed], traded) == traded;
}

/* An item that lives as long as all the others of its part together may as well be their bottom. */
static bool underlies_all(const dn_skyline *sky, uint32_t item, dn_sections valley)
{
    const dn_brick *brick = &sky->bricks[item];
    return sky->is_plain && !sky->crossing[valley.first] && !sky->crossing[valley.end] &&
           brick->first == valley.first && brick->end == valley.end && !padding_of(sky, item);
}

bool dn_skyline_place(dn_skyline *sky, uint32_t item, dn_sections valley)
{
    const dn_sections own = dn_brick_sections(&sky->bricks[item]);
    const int64_t level = sky->bricks[item].rest, top = level + sky->bricks[item].extent;
    const dn_search_move_kind kind = underlies_all(sky, item, valley) ? DN_MOVE_PLACE : DN_MOVE_TRY;
    record(sky, (dn_search_move){kind, item, .touched = own, .reason = own, .level = level});
    change(sky, item, DN_SKY, level);
    count_item(sky, item, -1, top);

    dn_sections lifted = own;
    int64_t highest = top;
    uint32_t other;
    for (dn_neighbours all = dn_neighbours_of(sky, own); dn_neighbours_next(&all, &other);) {
        const dn_brick *brick = &sky->bricks[other];
        if (brick->low == DN_SKY || brick->rest >= top || !are_neighbours(sky, other, item))
            continue;
        const int64_t rest = rest_on(sky, other, top);
        if (rest > brick->low) {
            lifted = dn_sections_join(lifted, dn_brick_sections(brick));
            highest = DN_MAX(highest, rest);
        }
        change(sky, other, DN_MAX(brick->low, rest + stays_banned(sky, other, rest, item)), rest);
        if (rest + brick->extent > sky->capacity &&
            rest + brick->extent - padding_of(sky, other) > sky->capacity)
            return fail(sky, dn_brick_sections(brick));
    }

    if (dn_skyline_is_topper(sky, item) && !dn_skyline_has_room(sky, own, sky->ceiling))
        return false;
    if (highest > top || sky->problem->has_gaps)
        return dn_skyline_has_room(sky, lifted, highest);
    /* The item's own sections lost exactly as much to place as they lost room. */
    return dn_skyline_has_room(sky, (dn_sections){lifted.first, own.first}, top) &&
           dn_skyline_has_room(sky, (dn_sections){own.end, lifted.end}, top);
}

/* ---- Banning ---- */

static bool are_twins(const dn_plan_item *a, const dn_plan_item *b)
{
    return a == b || (a->end == b->end && a->size == b->size && a->alignment == b->alignment &&
                      a->span_count == 1 && b->span_count == 1);
}

void dn_skyline_ban(dn_skyline *sky, uint32_t item, dn_sections reason)
{
    const dn_plan_problem *problem = sky->problem;
    const dn_sections own = dn_brick_sections(&sky->bricks[item]);
    const int64_t level = sky->bricks[item].rest;
    record(sky,
           (dn_search_move){DN_MOVE_BAN, item, .touched = own, .reason = reason, .level = level});

    const uint32_t first = problem->started[own.first], end = problem->started[own.first + 1];
    for (uint32_t other = first; other < end; other++) {
        if (dn_brick_rests_at(&sky->bricks[other], level) &&
            are_twins(&problem->items[other], &problem->items[item]))
            change(sky, other, level + 1, level);
    }
    sky->effort->steps += end - first;
}

/* ---- Raising ---- */

/* What comes next over the wasted sections rests, perhaps through others, on something beyond the
 * walls, or on an item within that can be placed now. This is the lowest that it can be. */
static int64_t next_level(dn_skyline *sky, dn_sections wasted, dn_sections valley, int64_t walls)
{
    int64_t level = walls;
    const uint32_t *started = sky->problem->started;
    for (uint32_t item = started[valley.first]; item < started[valley.end]; item++) {
        const dn_brick *brick = &sky->bricks[item];
        if (brick->low != brick->rest || brick->low >= level)
            continue;
        const int64_t above =
            brick->low + (dn_skyline_meets(sky, item, wasted) ? 0 : brick->extent);
        level = DN_MIN(level, above);
    }
    sky->effort->steps += STEPS_PER_NEIGHBOUR * (started[valley.end] - started[valley.first]);
    return level;
}

/* Sets `reason` to the sections that the level depends on. */
static int64_t next_level_in_valley(dn_skyline *sky, dn_sections wasted, dn_sections valley,
                                    dn_sections *reason)
{
    const bool left = sky->crossing[valley.first], right = sky->crossing[valley.end];
    const int64_t walls = DN_MIN(left ? sky->floors[valley.first - 1] : DN_SKY,
                                 right ? sky->floors[valley.end] : DN_SKY);
    *reason = (dn_sections){valley.first - left, valley.end + right};
    return next_level(sky, wasted, valley, walls);
}

/* Items can leave a basin through their gaps, so its walls are those items themselves. */
static int64_t next_level_in_basin(dn_skyline *sky, dn_sections wasted, dn_sections valley,
                                   dn_sections *reason)
{
    const dn_sections basin = *reason = dn_skyline_basin(sky, valley);
    int64_t walls = DN_SKY;
    uint32_t item;
    for (dn_neighbours all = dn_neighbours_of(sky, basin); dn_neighbours_next(&all, &item);) {
        if (dn_brick_leaves(&sky->bricks[item], basin))
            walls = DN_MIN(walls, sky->bricks[item].low);
    }
    const int64_t level = next_level(sky, wasted, basin, walls);
    for (dn_neighbours all = dn_neighbours_of(sky, basin); dn_neighbours_next(&all, &item);) {
        if (dn_brick_leaves(&sky->bricks[item], basin))
            *reason = dn_skyline_add_obstacle(sky, *reason, item, level - 1);
    }
    return level;
}

/* Where the floor has reached a pinned item, it rises to that item's top in one move. Narrows
 * `wasted` to such an item, and returns its top, or else 0. */
static int64_t step_over_pin(dn_skyline *sky, dn_sections *wasted)
{
    const int64_t floor = sky->floors[wasted->first];
    uint32_t item;
    for (dn_neighbours all = dn_neighbours_of(sky, *wasted); dn_neighbours_next(&all, &item);) {
        const dn_brick *pin = &sky->bricks[item];
        if (pin->rest != DN_SKY || pin->low > floor || pin->low + pin->extent <= floor ||
            sky->problem->items[item].span_count > 1 || !dn_skyline_meets(sky, item, *wasted))
            continue;
        *wasted = (dn_sections){DN_MAX(wasted->first, pin->first), DN_MIN(wasted->end, pin->end)};
        return pin->low + pin->extent;
    }
    return 0;
}

static void set_floors(dn_skyline *sky, dn_sections sections, int64_t level)
{
    for (size_t section = sections.first; section < sections.end; section++)
        sky->floors[section] = level;
}

bool dn_skyline_raise(dn_skyline *sky, dn_sections wasted, dn_sections valley)
{
    const dn_plan_problem *problem = sky->problem;
    int64_t level = sky->pins && !problem->has_partial_spans ? step_over_pin(sky, &wasted) : 0;
    dn_sections reason = wasted;
    if (!level)
        level = problem->has_gaps ? next_level_in_basin(sky, wasted, valley, &reason)
                                  : next_level_in_valley(sky, wasted, valley, &reason);
    record(sky, (dn_search_move){DN_MOVE_RAISE, .touched = wasted, .reason = reason,
                                 .level = sky->floors[wasted.first]});
    if (level >= sky->capacity)
        return fail(sky, wasted);
    set_floors(sky, wasted, level);

    dn_sections lifted = wasted;
    int64_t highest = level;
    uint32_t item;
    for (dn_neighbours all = dn_neighbours_of(sky, wasted); dn_neighbours_next(&all, &item);) {
        const dn_brick *brick = &sky->bricks[item];
        if (brick->low >= level || brick->rest == DN_SKY || !dn_skyline_meets(sky, item, wasted))
            continue;
        /* A plan that wastes room which would hold an item is no better than one that uses it. */
        if (dn_sections_contain(wasted, dn_brick_sections(brick)) &&
            brick->rest + brick->extent <= level)
            return fail(sky, wasted);
        lifted = dn_sections_join(lifted, dn_brick_sections(brick));
        change(sky, item, rest_on(sky, item, level), brick->rest);
        highest = DN_MAX(highest, brick->low);
    }
    return dn_skyline_has_room(sky, lifted, highest);
}

dn_search_move dn_skyline_undo(dn_skyline *sky)
{
    const dn_search_move move = sky->moves.items[--sky->moves.count];
    while (sky->changes.count > move.changes) {
        const dn_change *before = &sky->changes.items[--sky->changes.count];
        set_brick(sky, before->item, before->low, before->rest);
    }
    if (move.kind == DN_MOVE_RAISE)
        set_floors(sky, move.touched, move.level);
    else if (move.kind != DN_MOVE_BAN)
        count_item(sky, move.item, +1, move.level);
    dn_skyline_mark_dirty(sky, move.touched);
    sky->effort->steps += STEPS_PER_MOVE / 2 + move.touched.end - move.touched.first;
    return move;
}
