/* Setting a skyline up, and keeping its history within bounds. */
#include "plan/skyline.h"

#include "plan/order.h"

#include <stdlib.h>
#include <string.h>

/* These keep a search within about 100 MB. */
enum { MOST_MEMBERS = 1 << 21, MOST_CHANGES = 1 << 21, MOST_MOVES = 1 << 19 };
enum { STEPS_PER_RESET_ITEM = 12 };

static size_t count_members(const dn_plan_problem *problem, int shift)
{
    size_t count = 0;
    for (const dn_plan_item *item = problem->items; item < problem->items + problem->count; item++)
        count += ((item->end - 1) >> shift) - (item->first >> shift) + 1;
    return count;
}

/* Lists are filled from their ends, so the longest-lived items come last. */
static dunnage_status list_members(dn_skyline *sky, uint32_t *order)
{
    const dn_plan_problem *problem = sky->problem;
    int shift = 0;
    while (count_members(problem, shift) > MOST_MEMBERS + 2 * (size_t)problem->count)
        shift++;
    const size_t groups = (problem->sections >> shift) + 1, count = count_members(problem, shift);
    sky->group_shift = shift;
    sky->group_starts = DN_SCRATCH(&sky->memory, size_t, groups + 1);
    sky->members = DN_SCRATCH(&sky->memory, uint32_t, count);
    DN_TRY(dn_scratch_status(&sky->memory));
    DN_TRY(dn_plan_sort(problem, (dn_plan_order){{DN_BY_LENGTH}}, order));

    for (const dn_plan_item *item = problem->items; item < problem->items + problem->count;
         item++) {
        for (size_t group = item->first >> shift; group <= (item->end - 1) >> shift; group++)
            sky->group_starts[group]++;
    }
    for (size_t group = 1; group <= groups; group++)
        sky->group_starts[group] += sky->group_starts[group - 1];
    for (uint32_t i = 0; i < problem->count; i++) {
        const dn_plan_item *item = &problem->items[order[i]];
        for (size_t group = item->first >> shift; group <= (item->end - 1) >> shift; group++)
            sky->members[--sky->group_starts[group]] = order[i];
    }
    sky->effort->steps += 4 * count;
    return DUNNAGE_OK;
}

static bool is_plain(const dn_plan_problem *problem)
{
    for (uint32_t i = 0; i < problem->count; i++) {
        if (problem->grain % problem->items[i].alignment)
            return false;
    }
    return !problem->has_pins && !problem->has_gaps && !problem->block_bytes;
}

dunnage_status dn_skyline_init(dn_skyline *sky, const dn_plan_problem *problem, dn_effort *effort)
{
    *sky = (dn_skyline){.problem = problem, .effort = effort, .is_plain = is_plain(problem)};
    const size_t sections = problem->sections + 1;
    sky->bricks = DN_SCRATCH(&sky->memory, dn_brick, problem->count);
    sky->blame = DN_SCRATCH(&sky->memory, double, problem->count);
    sky->floors = DN_SCRATCH(&sky->memory, int64_t, sections);
    sky->remaining = DN_SCRATCH(&sky->memory, int64_t, sections);
    sky->open = DN_SCRATCH(&sky->memory, uint32_t, sections);
    sky->crossing = DN_SCRATCH(&sky->memory, uint32_t, sections);
    sky->toppers = DN_SCRATCH(&sky->memory, uint32_t, sections);
    uint32_t *order = DN_SCRATCH(&sky->memory, uint32_t, problem->count);
    DN_TRY(dn_scratch_status(&sky->memory));
    DN_TRY(list_members(sky, order));
    return problem->has_pins ? dn_occupancy_create(problem, effort, &sky->pins) : DUNNAGE_OK;
}

void dn_skyline_free(dn_skyline *sky)
{
    dn_occupancy_destroy(sky->pins);
    free(sky->moves.items);
    free(sky->changes.items);
    dn_scratch_free(&sky->memory);
}

/* Leaves in the sections' arrays how each differs from the one before. */
static void reset_brick(dn_skyline *sky, uint32_t index)
{
    const dn_plan_item *item = &sky->problem->items[index];
    dn_brick *brick = &sky->bricks[index];
    *brick = (dn_brick){
        .low = (int64_t)item->pin,
        .rest = DN_SKY,
        .extent = (int64_t)dn_plan_align(item->size, sky->problem->grain),
        .first = item->first,
        .end = item->end,
    };
    if (!item->pinned) {
        brick->low = brick->rest = sky->pins ? (int64_t)dn_occupancy_find(sky->pins, item, 0) : 0;
        sky->unplaced++;
    }

    const bool is_topper = dn_skyline_is_topper(sky, index);
    const dn_plan_span *spans = dn_plan_spans(sky->problem, item);
    for (const dn_plan_span *span = spans; span < spans + item->span_count; span++) {
        sky->remaining[span->lower] += brick->extent;
        sky->remaining[span->upper] -= brick->extent;
        sky->open[span->lower] += !item->pinned;
        sky->open[span->upper] -= !item->pinned;
        sky->crossing[span->lower + 1] += !item->pinned;
        sky->crossing[span->upper] -= !item->pinned;
        sky->toppers[span->lower] += is_topper;
        sky->toppers[span->upper] -= is_topper;
    }
}

bool dn_skyline_reset(dn_skyline *sky, uint64_t capacity)
{
    const dn_plan_problem *problem = sky->problem;
    const size_t sections = problem->sections + 1;
    sky->capacity = (int64_t)capacity;
    sky->ceiling = (int64_t)(capacity - capacity % problem->grain);
    sky->unplaced = 0;
    sky->moves.count = sky->changes.count = 0;
    sky->has_forgotten = false;
    sky->dirty[0] = (dn_sections){0, problem->sections};
    sky->dirty_count = 1;
    memset(sky->floors, 0, sections * sizeof *sky->floors);
    memset(sky->remaining, 0, sections * sizeof *sky->remaining);
    memset(sky->open, 0, sections * sizeof *sky->open);
    memset(sky->crossing, 0, sections * sizeof *sky->crossing);
    memset(sky->toppers, 0, sections * sizeof *sky->toppers);
    sky->effort->steps += STEPS_PER_RESET_ITEM * (problem->span_count + sections);

    int64_t highest = 0;
    for (uint32_t i = 0; i < problem->count; i++) {
        reset_brick(sky, i);
        highest = DN_MAX(highest, sky->bricks[i].low);
        if (sky->bricks[i].low + problem->items[i].size > capacity)
            return false;
    }
    for (size_t section = 1; section < sections; section++) {
        sky->remaining[section] += sky->remaining[section - 1];
        sky->open[section] += sky->open[section - 1];
        sky->crossing[section] += sky->crossing[section - 1];
        sky->toppers[section] += sky->toppers[section - 1];
    }
    return dn_skyline_has_room(sky, sky->dirty[0], highest);
}

/* A jump back can undo moves that are far apart, and all that lies between them is still clean. */
void dn_skyline_mark_dirty(dn_skyline *sky, dn_sections sections)
{
    enum { NEAR = 8 };
    size_t nearest = 0;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < sky->dirty_count; i++) {
        const int64_t distance = (int64_t)DN_MAX(sections.first, sky->dirty[i].first) -
                                 DN_MIN(sections.end, sky->dirty[i].end);
        nearest = distance < least ? i : nearest;
        least = DN_MIN(least, distance);
    }
    sky->effort->steps += 2 * sky->dirty_count;
    if (least > NEAR && sky->dirty_count < DN_MOST_DIRTY)
        sky->dirty[sky->dirty_count++] = sections;
    else
        sky->dirty[nearest] = dn_sections_join(sky->dirty[nearest], sections);
}

dn_sections dn_skyline_basin(dn_skyline *sky, dn_sections valley)
{
    const int64_t banned = sky->floors[valley.first] + 1;
    for (dn_sections basin = valley;; valley = basin) {
        uint32_t item;
        for (dn_neighbours all = dn_neighbours_of(sky, valley); dn_neighbours_next(&all, &item);) {
            const dn_brick *brick = &sky->bricks[item];
            if (brick->low <= banned && dn_brick_leaves(brick, basin))
                basin = dn_sections_join(basin, dn_brick_sections(brick));
        }
        if (dn_sections_contain(valley, basin))
            return basin;
    }
}

/* A search that is this deep would take too long to come back, so the older half can go. */
static void forget(dn_skyline *sky)
{
    dn_search_move *moves = sky->moves.items;
    size_t dropped = 0;
    while (sky->moves.count - dropped > MOST_MOVES / 2 ||
           (dropped + 1 < sky->moves.count &&
            sky->changes.count - moves[dropped].changes > MOST_CHANGES / 2))
        dropped++;
    const size_t changes = moves[dropped].changes;
    sky->moves.count -= dropped;
    sky->changes.count -= changes;
    for (size_t i = 0; i < sky->moves.count; i++) {
        moves[i] = moves[dropped + i];
        moves[i].changes -= changes;
    }
    memmove(sky->changes.items, sky->changes.items + changes,
            sky->changes.count * sizeof(dn_change));
    sky->effort->steps += 2 * (sky->changes.count + sky->moves.count);
    sky->has_forgotten = true;
}

dunnage_status dn_skyline_reserve(dn_skyline *sky)
{
    if (sky->moves.count > MOST_MOVES || sky->changes.count > MOST_CHANGES)
        forget(sky);
    DN_TRY(DN_ARRAY_RESERVE(&sky->moves, sky->moves.count + 1));
    return DN_ARRAY_RESERVE(&sky->changes, sky->changes.count + sky->problem->count);
}
