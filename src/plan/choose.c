/* Each section has an ease, which is kept up to date only where the skyline changes. The next move
 * is made where it is least. */
#include "plan/guide.h"

#include <math.h>
#include <string.h>

enum {
    STEPS_PER_CHOICE = 60,
    STEPS_PER_RUN = 6,
    STEPS_PER_SECTION = 3,
    STEPS_PER_RATING = 4,
    STEPS_PER_ITEM = 2
};

/* ---- Valleys ---- */

static bool continues(const dn_skyline *sky, uint32_t section)
{
    return sky->crossing[section] && sky->floors[section] == sky->floors[section - 1];
}

/* The sections around this one that have its floor. */
static dn_sections run_at(const dn_skyline *sky, uint32_t section)
{
    dn_sections run = {section, section + 1};
    while (continues(sky, run.first))
        run.first--;
    while (continues(sky, run.end))
        run.end++;
    return run;
}

static bool is_valley(const dn_skyline *sky, dn_sections run)
{
    const int64_t level = sky->floors[run.first];
    return sky->open[run.first] &&
           !(sky->crossing[run.first] && sky->floors[run.first - 1] < level) &&
           !(sky->crossing[run.end] && sky->floors[run.end] < level);
}

/* The items that may lie on a valley's floor and start by `end`. Only one with gaps can start
 * before the valley. */
static dn_neighbours candidates(dn_skyline *sky, dn_sections valley, uint32_t end)
{
    if (sky->problem->has_gaps)
        return dn_neighbours_of(sky, (dn_sections){valley.first, end});
    const uint32_t *started = sky->problem->started;
    sky->effort->steps += STEPS_PER_ITEM * (started[end] - started[valley.first]);
    return (dn_neighbours){.later = started[valley.first], .later_end = started[end]};
}

static void count_spans(dn_guide *guide, uint32_t index, dn_sections valley)
{
    const dn_plan_item *item = &guide->sky->problem->items[index];
    const dn_plan_span *spans = dn_plan_spans(guide->sky->problem, item);
    for (const dn_plan_span *span = spans; span < spans + item->span_count; span++) {
        const bool within = span->lower >= valley.first && span->upper <= valley.end;
        guide->counts[span->lower] += within;
        guide->counts[span->upper] -= within;
    }
    guide->sky->effort->steps += STEPS_PER_ITEM * item->span_count;
}

/* Leaves in `counts` how each section's number of choices differs from the one before. */
static void count_choices(dn_guide *guide, dn_sections valley)
{
    dn_skyline *sky = guide->sky;
    const int64_t level = sky->floors[valley.first];
    int32_t *counts = guide->counts;
    memset(counts + valley.first, 0, (valley.end - valley.first + 1) * sizeof *counts);
    uint32_t item;
    for (dn_neighbours all = candidates(sky, valley, valley.end);
         dn_neighbours_next(&all, &item);) {
        const dn_brick *brick = &sky->bricks[item];
        if (!dn_brick_rests_at(brick, level))
            continue;
        if (sky->problem->has_gaps) {
            count_spans(guide, item, valley);
        } else {
            counts[brick->first]++;
            counts[brick->end]--;
        }
    }
}

/* A section is hard if it has few choices and little slack, and has often failed. */
static void rate_run(dn_guide *guide, dn_sections run)
{
    const dn_skyline *sky = guide->sky;
    float *ease = guide->ease + guide->leaves;
    for (uint32_t section = run.first; section < run.end; section++)
        ease[section] = INFINITY;
    sky->effort->steps += STEPS_PER_RUN;
    if (!is_valley(sky, run))
        return;

    count_choices(guide, run);
    const int64_t level = sky->floors[run.first];
    const double per_byte = guide->slack_weight / (double)sky->capacity;
    int32_t choices = 0;
    for (uint32_t section = run.first; section < run.end; section++) {
        choices += guide->counts[section];
        const int64_t slack = DN_MAX(dn_skyline_spare(sky, section) - level, 0);
        const double ways = choices ? choices + (slack > 0) : 0;
        ease[section] = (float)(ways * (1 + per_byte * (double)slack) /
                                (guide->heeds_heat ? guide->heat[section] : 1));
    }
    sky->effort->steps += STEPS_PER_RATING * (run.end - run.first);
}

/* A change can also make or unmake a valley on either side of it. */
static void refresh(dn_guide *guide, dn_sections dirty)
{
    dn_skyline *sky = guide->sky;
    const uint32_t last = DN_MIN(dirty.end, sky->problem->sections - 1);
    dn_sections run = run_at(sky, dirty.first - (dirty.first > 0));
    const uint32_t first = run.first;
    for (rate_run(guide, run); run.end <= last; rate_run(guide, run))
        run = run_at(sky, run.end);
    sky->effort->steps += STEPS_PER_CHOICE + STEPS_PER_SECTION * (run.end - first);

    float *ease = guide->ease;
    for (size_t l = (guide->leaves + first) / 2, r = (guide->leaves + run.end - 1) / 2; l;
         l /= 2, r /= 2) {
        for (size_t node = l; node <= r; node++)
            ease[node] = DN_MIN(ease[2 * node], ease[2 * node + 1]);
    }
}

static uint32_t hardest_section(const dn_guide *guide)
{
    size_t node = 1;
    while (node < guide->leaves)
        node = 2 * node + (guide->ease[2 * node + 1] < guide->ease[2 * node]);
    return (uint32_t)(node - guide->leaves);
}

/* The section itself, unless its valley must wait for a lower floor in its basin. Then the hardest
 * section of a valley down there. */
static uint32_t first_free_section(dn_guide *guide, uint32_t section)
{
    dn_skyline *sky = guide->sky;
    for (;;) {
        const dn_sections run = run_at(sky, section), basin = dn_skyline_basin(sky, run);
        const uint32_t end = basin.end + (sky->crossing[basin.end] > 0);
        uint32_t lowest = section;
        for (uint32_t other = basin.first - (sky->crossing[basin.first] > 0); other < end; other++)
            lowest = sky->open[other] && sky->floors[other] < sky->floors[lowest] ? other : lowest;
        sky->effort->steps += STEPS_PER_SECTION * (basin.end - basin.first);
        if (lowest != section) {
            section = lowest;
            continue;
        }
        const float *ease = guide->ease + guide->leaves;
        for (uint32_t other = run.end; other-- > run.first;)
            section = ease[other] <= ease[section] ? other : section;
        return section;
    }
}

/* ---- Items ---- */

/* One for each wall that the item touches, one more for each that it is flush with, and one for a
 * pinned item straight above it. */
static int snugness(const dn_skyline *sky, const dn_brick *brick, dn_sections valley)
{
    const int64_t top = brick->rest + brick->extent;
    int points = 0;
    if (brick->first == valley.first)
        points += 1 + (sky->crossing[valley.first] && sky->floors[valley.first - 1] == top);
    if (brick->end == valley.end)
        points += 1 + (sky->crossing[valley.end] && sky->floors[valley.end] == top);
    if (sky->pins) {
        const uint64_t higher = (uint64_t)brick->rest + sky->problem->grain;
        const dn_plan_item *item = &sky->problem->items[brick - sky->bricks];
        points +=
            dn_occupancy_find(sky->pins, item, higher) > dn_plan_fit(sky->problem, item, higher);
    }
    return points;
}

static uint32_t best_item(const dn_guide *guide, uint32_t section, dn_sections valley)
{
    dn_skyline *sky = guide->sky;
    const int64_t level = sky->floors[section];
    uint32_t best = 0, i;
    double best_merit = -INFINITY;
    for (dn_neighbours all = candidates(sky, valley, section + 1); dn_neighbours_next(&all, &i);) {
        const dn_brick *brick = &sky->bricks[i];
        if (!dn_brick_rests_at(brick, level) ||
            !dn_skyline_meets(sky, i, (dn_sections){section, section + 1}))
            continue;
        if (guide->remembered[i] == level && !dn_skyline_meets(sky, i, guide->afresh))
            return i;
        const double merit = guide->merit[i] + guide->snug_weight * snugness(sky, brick, valley);
        if (merit > best_merit) {
            best = i;
            best_merit = merit;
        }
    }
    return best;
}

bool dn_guide_move(dn_guide *guide)
{
    dn_skyline *sky = guide->sky;
    while (sky->dirty_count)
        refresh(guide, sky->dirty[--sky->dirty_count]);
    uint32_t section = hardest_section(guide);
    if (sky->problem->has_gaps)
        section = first_free_section(guide, section);
    const dn_sections valley = run_at(sky, section);
    sky->effort->steps += valley.end - valley.first;

    const float *ease = guide->ease + guide->leaves;
    if (ease[section] > 0)
        return dn_skyline_place(sky, best_item(guide, section, valley), valley);
    dn_sections wasted = {section, section + 1};
    while (wasted.end < valley.end && ease[wasted.end] == 0)
        wasted.end++;
    return dn_skyline_raise(sky, wasted, valley);
}
