/* A plan under construction, built from the bottom up, with moves that can be taken back.
 *
 * Each section has a floor, below which nothing more will be put. A valley is a run of sections
 * with one floor whose neighbours are higher, or share no unplaced item with it. If any plan fits,
 * one fits in which every item rests on another or on the ground, so in a valley only two things
 * can happen: an item that would rest there is placed, or the floor rises and that room is wasted.
 *
 * A move that fails names the sections that its failure depends on. Earlier moves that touched none
 * of those had no part in it, and the search jumps back over them. */
#ifndef DN_PLAN_SKYLINE_H
#define DN_PLAN_SKYLINE_H

#include "base/array.h"
#include "plan/occupancy.h"

/* Above every offset. */
#define DN_SKY ((int64_t)DN_PLAN_MOST_BYTES)

typedef struct dn_sections {
    uint32_t first, end;
} dn_sections;

/* An item, as the search sees it. It can be placed only while `low` and `rest` are equal. */
typedef struct dn_brick {
    int64_t low;    /* It can go no lower. DN_SKY once it is placed. */
    int64_t rest;   /* Where it would come to rest on the placed items. DN_SKY if it is pinned. */
    int64_t extent; /* Its size, rounded up to the grain. */
    uint32_t first, end;
} dn_brick;

typedef enum dn_search_move_kind {
    DN_MOVE_TRY,   /* Place an item; the only move with an alternative. */
    DN_MOVE_PLACE, /* Place an item that loses nothing by it. */
    DN_MOVE_BAN,   /* The alternative: the item is not at this level. */
    DN_MOVE_RAISE, /* Waste the room above some sections' floor. */
} dn_search_move_kind;

typedef struct dn_search_move {
    dn_search_move_kind kind;
    uint32_t item;
    dn_sections touched;
    dn_sections reason; /* What made the move right. */
    int64_t level;      /* The floor before it. */
    size_t changes;     /* How many there were before it. */
} dn_search_move;

typedef struct dn_change {
    uint32_t item;
    int64_t low, rest;
} dn_change;

enum { DN_MOST_DIRTY = 16 };

typedef struct dn_skyline {
    const dn_plan_problem *problem;
    dn_effort *effort;
    uint64_t limit;     /* Past this step a move stops pruning, which alone could take very long. */
    dn_occupancy *pins; /* NULL if there are none. */
    bool is_plain;      /* No gaps, and every multiple of the grain is an allowed offset. */
    int64_t capacity;
    int64_t ceiling; /* The capacity, rounded down to the grain. */

    dn_brick *bricks;
    uint32_t unplaced;

    /* For each section. */
    int64_t *floors;
    int64_t *remaining; /* The extents of its unplaced and pinned items. */
    uint32_t *open;     /* Its unplaced items. */
    uint32_t *crossing; /* Unplaced items that reach it from the section before. */
    uint32_t *toppers;  /* Items not yet placed whose padding may stick out of the capacity. */

    /* The items that meet each group of sections, shortest-lived first. */
    int group_shift;
    size_t *group_starts;
    uint32_t *members;

    DN_ARRAY(dn_search_move) moves;
    DN_ARRAY(dn_change) changes;
    bool has_forgotten; /* The oldest moves can no longer be taken back. */

    /* What has changed since its reader last emptied the list. */
    dn_sections dirty[DN_MOST_DIRTY];
    size_t dirty_count;

    dn_sections conflict; /* Of the last failure. */
    double *blame;        /* For each item, how often it was left with no room. */
    dn_scratch memory;
} dn_skyline;

/* Borrows the problem and the effort. Free it whatever fails. */
dunnage_status dn_skyline_init(dn_skyline *sky, const dn_plan_problem *problem, dn_effort *effort);
void dn_skyline_free(dn_skyline *sky);

/* Starts again with nothing placed. False if it is plain already that nothing fits. */
bool dn_skyline_reset(dn_skyline *sky, uint64_t capacity);

/* Makes room for one more move. */
dunnage_status dn_skyline_reserve(dn_skyline *sky);

/* The moves. False means that no plan can follow; the move is made all the same. With gaps, no
 * floor in the valley's basin may be lower than the valley's. */
bool dn_skyline_place(dn_skyline *sky, uint32_t item, dn_sections valley);
bool dn_skyline_raise(dn_skyline *sky, dn_sections wasted, dn_sections valley);
void dn_skyline_ban(dn_skyline *sky, uint32_t item, dn_sections reason);

dn_search_move dn_skyline_undo(dn_skyline *sky);

void dn_skyline_mark_dirty(dn_skyline *sky, dn_sections sections);

/* Whether each of these sections still has room, after items' `low` rose to at most `level`. */
bool dn_skyline_has_room(dn_skyline *sky, dn_sections sections, int64_t level);

/* Widens `reason`, by as little as it can, to take in what keeps the item above `level`. */
dn_sections dn_skyline_add_obstacle(dn_skyline *sky, dn_sections reason, uint32_t item,
                                    int64_t level);

/* An item with gaps can tie a valley to distant sections. This is the valley with all the sections
 * that are tied to it by items which could still come to lie at its floor. */
dn_sections dn_skyline_basin(dn_skyline *sky, dn_sections valley);

static inline bool dn_sections_contain(dn_sections outer, dn_sections inner)
{
    return outer.first <= inner.first && inner.end <= outer.end;
}

static inline dn_sections dn_sections_join(dn_sections a, dn_sections b)
{
    return (dn_sections){DN_MIN(a.first, b.first), DN_MAX(a.end, b.end)};
}

static inline dn_sections dn_brick_sections(const dn_brick *brick)
{
    return (dn_sections){brick->first, brick->end};
}

static inline bool dn_brick_rests_at(const dn_brick *brick, int64_t level)
{
    return brick->low == level && brick->rest == level;
}

/* Whether the item is unplaced, and reaches from within these sections to beyond them. */
static inline bool dn_brick_leaves(const dn_brick *brick, dn_sections sections)
{
    return brick->low != DN_SKY && brick->rest != DN_SKY && brick->first < sections.end &&
           brick->end > sections.first && !dn_sections_contain(sections, dn_brick_sections(brick));
}

/* Whether the item is live in any of these sections. */
static inline bool dn_skyline_meets(const dn_skyline *sky, uint32_t item, dn_sections sections)
{
    const dn_brick *brick = &sky->bricks[item];
    if (brick->first >= sections.end || brick->end <= sections.first)
        return false;
    return !sky->problem->has_gaps ||
           dn_plan_is_live(sky->problem, item, sections.first, sections.end);
}

static inline bool dn_skyline_is_topper(const dn_skyline *sky, uint32_t item)
{
    const int64_t padding = sky->bricks[item].extent - (int64_t)sky->problem->items[item].size;
    return sky->ceiling + (int64_t)sky->problem->grain - padding <= sky->capacity;
}

/* How much of a section may stay empty or hold placed items. */
static inline int64_t dn_skyline_spare(const dn_skyline *sky, uint32_t section)
{
    const int64_t overhang = sky->toppers[section] ? (int64_t)sky->problem->grain : 0;
    return sky->ceiling + overhang - sky->remaining[section];
}

/* The items that may meet some sections: those of the first one's group, and those that start
 * after that group. */
typedef struct dn_neighbours {
    const uint32_t *member, *members_end;
    uint32_t later, later_end;
} dn_neighbours;

static inline dn_neighbours dn_neighbours_of(dn_skyline *sky, dn_sections sections)
{
    const size_t group = sections.first >> sky->group_shift;
    const size_t after = DN_MIN((group + 1) << sky->group_shift, sections.end);
    const dn_neighbours all = {
        .member = sky->members + sky->group_starts[group],
        .members_end = sky->members + sky->group_starts[group + 1],
        .later = sky->problem->started[after],
        .later_end = sky->problem->started[sections.end],
    };
    sky->effort->steps += 2 * ((size_t)(all.members_end - all.member) + all.later_end - all.later);
    return all;
}

static inline bool dn_neighbours_next(dn_neighbours *all, uint32_t *item)
{
    if (all->member != all->members_end) {
        *item = *all->member++;
        return true;
    }
    *item = all->later++;
    return *item < all->later_end;
}

#endif
