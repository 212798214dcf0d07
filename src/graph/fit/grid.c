#include "graph/fit/grid.h"

#include <math.h>

/* ---- Making one ---- */

/* Few other jobs have a minor axis, so they would be repeated for each tile along it. */
typedef enum axis_role { FREE, SLIDING, COLUMNS, MINOR } axis_role;

typedef struct cutter {
    const dn_survey *survey;
    const dn_term_facts *last;
    const dn_view *view;
    int order[DN_MAX_RANK];      /* Outermost in memory first. */
    int64_t counts[DN_MAX_RANK]; /* Of tiles along each axis. */
    int cut[DN_MAX_RANK], rank;  /* The axes that have several, in the order of their first cut. */
    int64_t tiles;
    int most_shared; /* Of the dimensions but columns, the most axes that one has. */
} cutter;

static bool has_role(const cutter *c, int axis, axis_role role)
{
    if (c->last->dimensions[axis] == DN_NONE ||
        (c->counts[axis] == 1 && c->rank == DN_MOST_GRID_AXES))
        return false;
    const dn_dimension *dimension = &c->survey->dimensions[c->last->dimensions[axis]];
    if (dimension->slides || dimension->columns)
        return role == (dimension->slides ? SLIDING : COLUMNS);
    return role == (2 * dimension->axes > c->most_shared ? FREE : MINOR);
}

static int64_t units_of(const cutter *c, int axis)
{
    return dn_divide_up(c->view->shape[axis], dn_job_grain(&c->last->term.job, axis));
}

static void set_count(cutter *c, int axis, int64_t count)
{
    if (c->counts[axis] == 1 && count > 1)
        c->cut[c->rank++] = axis;
    c->tiles = c->tiles / c->counts[axis] * count;
    c->counts[axis] = count;
}

/* Each axis as far as it goes, before the next. */
static void cut_in_turn(cutter *c, axis_role role, int64_t tiles)
{
    for (int i = 0; i < c->view->rank && c->tiles < tiles; i++) {
        const int axis = c->order[i];
        if (has_role(c, axis, role))
            set_count(c, axis,
                      DN_MIN(dn_divide_up(tiles, c->tiles / c->counts[axis]), units_of(c, axis)));
    }
}

/* Always the longest side, since a square has the least halo. */
static void cut_evenly(cutter *c, int64_t tiles)
{
    while (c->tiles < tiles) {
        int longest = -1;
        int64_t most = 1;
        for (int i = 0; i < c->view->rank; i++) {
            const int axis = c->order[i];
            const int64_t length =
                has_role(c, axis, SLIDING) ? dn_divide_up(units_of(c, axis), c->counts[axis]) : 0;
            longest = length > most ? axis : longest;
            most = DN_MAX(most, length);
        }
        if (longest < 0)
            return;
        set_count(c, longest, c->counts[longest] + 1);
    }
}

static int count_earlier(const dn_term_facts *facts, int axis)
{
    int earlier = 0;
    for (int other = 0; other < axis; other++)
        earlier += facts->dimensions[other] == facts->dimensions[axis];
    return earlier;
}

dn_tile_grid dn_grid_make(const dn_survey *survey, const dn_term_facts *last, dn_cutting cutting,
                          int64_t tiles)
{
    cutter c = {survey, last, &last->term.job.operands[DN_DESTINATION], .tiles = 1};
    dn_view_axis_order(c.view, c.order);
    for (int axis = 0; axis < c.view->rank; axis++) {
        const uint32_t dimension = last->dimensions[axis];
        c.counts[axis] = 1;
        if (dimension != DN_NONE && !survey->dimensions[dimension].columns)
            c.most_shared = DN_MAX(c.most_shared, survey->dimensions[dimension].axes);
    }
    if (cutting == DN_CUT_COLUMNS || cutting == DN_CUT_BOTH)
        cut_in_turn(&c, COLUMNS, cutting == DN_CUT_BOTH ? lround(sqrt((double)tiles)) : tiles);
    cut_in_turn(&c, FREE, tiles);
    if (cutting == DN_CUT_ROWS)
        cut_in_turn(&c, SLIDING, tiles);
    cut_evenly(&c, tiles);
    cut_in_turn(&c, COLUMNS, tiles);
    cut_in_turn(&c, MINOR, tiles);

    dn_tile_grid grid = {.tiles = 1, .rank = c.rank};
    for (int i = 0; i < c.rank; i++) {
        const int axis = c.cut[i];
        const int64_t extent = c.view->shape[axis];
        const int64_t length =
            dn_divide_up(units_of(&c, axis), c.counts[axis]) * dn_job_grain(&last->term.job, axis);
        grid.axes[i] = (struct dn_grid_axis){last->dimensions[axis], count_earlier(last, axis),
                                             extent, length, dn_divide_up(extent, length)};
        grid.tiles *= grid.axes[i].count;
    }
    return grid;
}

bool dn_grid_equal(const dn_tile_grid *a, const dn_tile_grid *b)
{
    bool equal = a->rank == b->rank;
    for (int i = 0; equal && i < a->rank; i++)
        equal = a->axes[i].dimension == b->axes[i].dimension &&
                a->axes[i].earlier == b->axes[i].earlier && a->axes[i].length == b->axes[i].length;
    return equal;
}

/* ---- Its tiles ---- */

static int64_t middle_of(const struct dn_grid_axis *axis)
{
    return (axis->count - 1) / 2;
}

int64_t dn_grid_typical(const dn_tile_grid *grid)
{
    int64_t tile = 0;
    for (int i = 0; i < grid->rank; i++)
        tile = tile * grid->axes[i].count + middle_of(&grid->axes[i]);
    return tile;
}

static int find_axis(const dn_term_facts *facts, const struct dn_grid_axis *cut)
{
    int earlier = 0;
    for (int axis = 0; axis < facts->term.job.operands[DN_DESTINATION].rank; axis++) {
        if (facts->dimensions[axis] == cut->dimension && earlier++ == cut->earlier)
            return axis;
    }
    return -1;
}

/* Where the share of tile `index` starts on an axis of a job. */
static int64_t share_start(const dn_job *job, int axis, const struct dn_grid_axis *cut,
                           int64_t index)
{
    const int64_t extent = job->operands[DN_DESTINATION].shape[axis];
    if (index == cut->count)
        return extent;
    const double scale = (double)extent / (double)cut->extent;
    const int64_t start = (int64_t)((double)(index * cut->length) * scale);
    return start - start % dn_job_grain(job, axis);
}

bool dn_grid_share(const dn_tile_grid *grid, int64_t tile, const dn_term_facts *facts, dn_box *box)
{
    *box = dn_job_box(&facts->term.job);
    for (int i = grid->rank - 1; i >= 0; tile /= grid->axes[i--].count) {
        const struct dn_grid_axis *cut = &grid->axes[i];
        const int64_t index = tile % cut->count;
        const int axis = find_axis(facts, cut);
        /* What lacks the dimension falls to the typical tile, where estimates see it. */
        if (axis < 0 && index != middle_of(cut))
            return false;
        if (axis < 0)
            continue;
        box->start[axis] = share_start(&facts->term.job, axis, cut, index);
        box->extent[axis] = share_start(&facts->term.job, axis, cut, index + 1) - box->start[axis];
        if (box->extent[axis] == 0)
            return false;
    }
    return true;
}
