/* Pruning by load. A section has room if, for every level, the items that must lie above that level
 * fit between it and the capacity. Put the other way, those that may lie lower must fill the
 * section up to there, but for its spare bytes. */
#include "plan/skyline.h"

enum { STEPS_PER_PASS = 10, STEPS_PER_MEMBER = 2 };

static bool is_live(const dn_skyline *sky, uint32_t item, uint32_t section)
{
    return dn_skyline_meets(sky, item, (dn_sections){section, section + 1});
}

/* How high the section can be filled, or any height from `goal` up. Short-lived items tend to be
 * low, and come first, so that one pass is seldom finished. */
static int64_t fill(dn_skyline *sky, uint32_t section, int64_t goal)
{
    const size_t group = section >> sky->group_shift;
    const uint32_t *first = sky->members + sky->group_starts[group];
    const uint32_t *end = sky->members + sky->group_starts[group + 1];
    const bool all_are_live = !sky->group_shift && !sky->problem->has_gaps;
    const int64_t spare = dn_skyline_spare(sky, section);

    for (int64_t reached = spare;;) {
        int64_t height = spare;
        const uint32_t *member = first;
        for (; member < end && height < goal; member++) {
            const dn_brick *brick = &sky->bricks[*member];
            const bool counts = all_are_live || is_live(sky, *member, section);
            height += brick->extent & -(int64_t)(counts & (brick->low <= DN_MAX(height, reached)));
        }
        sky->effort->steps += STEPS_PER_PASS + STEPS_PER_MEMBER * (size_t)(member - first);
        if (height >= goal || height <= reached)
            return height;
        reached = height;
    }
}

static bool is_obstacle(dn_skyline *sky, uint32_t section, uint32_t item, int64_t level)
{
    sky->effort->steps++;
    return sky->floors[section] > level && is_live(sky, item, section);
}

dn_sections dn_skyline_add_obstacle(dn_skyline *sky, dn_sections reason, uint32_t item,
                                    int64_t level)
{
    const dn_sections own = dn_brick_sections(&sky->bricks[item]);
    if (!dn_effort_left(sky->effort, sky->limit))
        return dn_sections_join(reason, own);
    dn_sections seen = {DN_MAX(reason.first, own.first), DN_MIN(reason.end, own.end)};
    for (uint32_t section = seen.first; section < seen.end; section++) {
        if (is_obstacle(sky, section, item, level))
            return reason;
    }
    while (!dn_sections_contain(seen, own)) {
        if (seen.first > own.first && is_obstacle(sky, --seen.first, item, level))
            return (dn_sections){seen.first, reason.end};
        if (seen.end < own.end && is_obstacle(sky, seen.end++, item, level))
            return (dn_sections){reason.first, seen.end};
    }
    return dn_sections_join(reason, own);
}

/* The items above `level` are too many for the section. */
static void explain(dn_skyline *sky, uint32_t section, int64_t level)
{
    const size_t group = section >> sky->group_shift;
    sky->conflict = (dn_sections){section, section + 1};
    for (size_t i = sky->group_starts[group]; i < sky->group_starts[group + 1]; i++) {
        const uint32_t item = sky->members[i];
        const dn_brick *brick = &sky->bricks[item];
        sky->effort->steps += 2 * STEPS_PER_MEMBER;
        if (brick->low > level && brick->low != DN_SKY && brick->rest != DN_SKY &&
            is_live(sky, item, section)) {
            sky->blame[item]++;
            sky->conflict = dn_skyline_add_obstacle(sky, sky->conflict, item, level);
        }
    }
}

bool dn_skyline_has_room(dn_skyline *sky, dn_sections sections, int64_t level)
{
    level = DN_MIN(level, sky->ceiling);
    sky->effort->steps += sections.end - sections.first;
    for (uint32_t section = sections.first; section < sections.end; section++) {
        if (sky->floors[section] > level || dn_skyline_spare(sky, section) >= level)
            continue;
        if (!dn_effort_left(sky->effort, sky->limit))
            break;
        const int64_t height = fill(sky, section, level);
        if (height < level) {
            explain(sky, section, height);
            return false;
        }
    }
    return true;
}
