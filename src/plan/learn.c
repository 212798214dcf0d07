/* What the guide carries from run to run. Its arithmetic is IEEE's basic operations alone, which
 * give the same results everywhere. */
#include "plan/guide.h"

#include "base/hash.h"

#include <math.h>

#define COOLING 0.9 /* What is left of heat and blame after a restart. */

enum { STEPS_PER_RATING = 25 };

dunnage_status dn_guide_init(dn_guide *guide, dn_skyline *sky)
{
    const dn_plan_problem *problem = sky->problem;
    *guide = (dn_guide){
        .sky = sky, .leaves = dn_plan_leaves(problem), .fewest_unplaced = problem->count};
    guide->heat = DN_SCRATCH(&sky->memory, double, problem->sections);
    guide->heat_sum = DN_SCRATCH(&sky->memory, double, problem->sections + 1);
    guide->counts = DN_SCRATCH(&sky->memory, int32_t, problem->sections + 1);
    guide->ease = DN_SCRATCH(&sky->memory, float, 2 * guide->leaves);
    guide->merit = DN_SCRATCH(&sky->memory, double, problem->count);
    guide->remembered = DN_SCRATCH(&sky->memory, int64_t, problem->count);
    DN_TRY(dn_scratch_status(&sky->memory));

    for (size_t i = 0; i < problem->sections; i++)
        guide->heat[i] = 1;
    for (size_t i = 0; i < 2 * guide->leaves; i++)
        guide->ease[i] = INFINITY;
    for (size_t i = 0; i < problem->count; i++)
        guide->remembered[i] = DN_SKY;
    return DUNNAGE_OK;
}

/* A number in [0, 1). */
static double random_fraction(dn_guide *guide)
{
    return (double)(dn_random_next(&guide->random) >> 11) * 0x1p-53;
}

/* Near enough to the natural logarithm of a value of at least 1. */
static double rough_log(double value)
{
    int exponent;
    const double fraction = frexp(value, &exponent);
    return 0.7 * (exponent + 2 * fraction);
}

/* How much each of an item's properties counts. All but the pressure are logarithms. */
typedef struct taste {
    double length, size, pressure, heat;
} taste;

static const taste tastes[] = {
    {.length = 1, .size = 0.01, .pressure = 100},
    {.length = 1, .size = 1},
    {.length = 1, .size = 0.01},
    {.length = 1, .size = 1, .pressure = 100},
    {.heat = 1},
    {.length = 0.01, .size = 1},
};

static void rate_items(dn_guide *guide)
{
    dn_skyline *sky = guide->sky;
    const dn_plan_problem *problem = sky->problem;
    const taste *t = &tastes[dn_random_next(&guide->random) % DN_COUNT_OF(tastes)];
    const double noise = 0.6 * random_fraction(guide);
    const double fussiness = 3 * random_fraction(guide); /* Aligned items get few chances. */
    double most_blame = 1;
    for (uint32_t i = 0; i < problem->count; i++)
        most_blame = DN_MAX(most_blame, sky->blame[i]);

    for (uint32_t i = 0; i < problem->count; i++) {
        const dn_plan_item *item = &problem->items[i];
        const double heat = guide->heat_sum[item->end] - guide->heat_sum[item->first];
        guide->merit[i] =
            t->length * rough_log(item->end - item->first) +
            t->size * rough_log((double)item->size) +
            t->pressure * (double)item->pressure / (double)problem->peak_load +
            t->heat * rough_log(heat) + sky->blame[i] / most_blame +
            fussiness * rough_log((double)DN_MAX(item->alignment / problem->grain, 1)) +
            noise * random_fraction(guide);
        sky->blame[i] = sky->blame[i] < 0.01 ? 0 : sky->blame[i] * COOLING;
    }
    sky->effort->steps += STEPS_PER_RATING * problem->count;
}

void dn_guide_restart(dn_guide *guide)
{
    const dn_plan_problem *problem = guide->sky->problem;
    for (uint32_t section = 0; section < problem->sections; section++) {
        guide->heat[section] = 1 + (guide->heat[section] - 1) * COOLING;
        guide->heat_sum[section + 1] = guide->heat_sum[section] + guide->heat[section];
    }
    rate_items(guide);
    guide->snug_weight = 2 * random_fraction(guide);
    guide->slack_weight = random_fraction(guide) < 0.6 ? 100 : 0.5;
    guide->heeds_heat = random_fraction(guide) < 0.85;

    /* Keep what worked, but for a stretch of time around the failure: often short, at times all. */
    const double share = random_fraction(guide);
    const uint32_t reach = (uint32_t)(share * share * problem->sections);
    guide->afresh.first = guide->stuck_at - DN_MIN(reach, guide->stuck_at);
    guide->afresh.end = guide->stuck_at + reach + 1;

    /* The record fades, so that a dead end is not kept for good. */
    guide->fewest_unplaced += (uint32_t)((problem->count - guide->fewest_unplaced) * 0.03);
}

void dn_guide_learn(dn_guide *guide)
{
    dn_skyline *sky = guide->sky;
    const dn_sections conflict = sky->conflict;
    const double share = 1.0 / (conflict.end - conflict.first);
    for (uint32_t section = conflict.first; section < conflict.end; section++)
        guide->heat[section] += share;
    sky->effort->steps += conflict.end - conflict.first;
    dn_skyline_mark_dirty(sky, conflict);
}

void dn_guide_remember(dn_guide *guide)
{
    const dn_skyline *sky = guide->sky;
    if (sky->unplaced >= guide->fewest_unplaced)
        return;
    guide->fewest_unplaced = sky->unplaced;
    guide->stuck_at = sky->conflict.first + (sky->conflict.end - sky->conflict.first) / 2;
    for (uint32_t i = 0; i < sky->problem->count; i++)
        guide->remembered[i] = sky->bricks[i].low == DN_SKY ? sky->bricks[i].rest : DN_SKY;
}
