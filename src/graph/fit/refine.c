/* The search tries a few even grids, and takes the first that fits. But a GPU runs a kernel in
 * waves of workgroups, so a tile that is a little larger may take half as long again. Once the
 * chains are chosen, each tries the tiles of about its size, with those at the edges priced as they
 * are. */
#include "graph/fit/chains.h"

#include "base/interrupt.h"

#include <math.h>

/* The pieces that all chains together may try: about a third of a second. */
enum { EFFORT = 150000 };

/* The sides that are tried are at least this many parts of the present one apart. */
enum { STEP_DIVISOR = 32 };

/* A smaller gain is within the error of the model. */
#define WORTHWHILE_RATIO 0.98

typedef struct refiner {
    dn_chain_tile tile;
    uint64_t room;
    int64_t effort; /* Of the present chain. */
    bool changed;
} refiner;

/* The tiles along an axis are of three sorts: the first, the last and those between. */
static int64_t count_sort(const struct dn_grid_axis *axis, int sort, int64_t *index)
{
    *index = sort == 0 ? axis->count / 2 : sort == 1 ? 0 : axis->count - 1;
    return sort == 0 ? DN_MAX(axis->count - 2, 0) : sort <= axis->count;
}

/* Of a chain with this grid; infinite once it is known to be no less than `bound`. Only the last
 * two axes are told apart. */
static double price(refiner *r, const dn_chain *chain, const dn_tile_grid *grid, double bound)
{
    const struct dn_grid_axis *inner = &grid->axes[grid->rank - 1];
    const struct dn_grid_axis *outer =
        grid->rank > 1 ? inner - 1 : &(struct dn_grid_axis){.count = 1};
    const int64_t plane = outer->count * inner->count;
    const int64_t first = dn_grid_typical(grid) / plane * plane;
    double seconds = 0;
    for (int sorts = 0; sorts < 3 * 3 && seconds < bound; sorts++) {
        int64_t row, column;
        const int64_t count =
            count_sort(outer, sorts / 3, &row) * count_sort(inner, sorts % 3, &column);
        if (count == 0)
            continue;
        dn_tile_make(&r->tile, grid, first + row * inner->count + column, chain->begin, chain->end);
        r->effort -= r->tile.steps;
        const dn_chain_cost cost = dn_tile_measure(&r->tile);
        if (cost.bytes > r->room)
            return INFINITY;
        seconds += dn_chain_seconds(&cost, r->room) * (double)count / (double)plane;
    }
    return seconds < bound ? seconds : INFINITY;
}

static void set_length(dn_tile_grid *grid, int axis, int64_t length)
{
    struct dn_grid_axis *cut = &grid->axes[axis];
    grid->tiles /= cut->count;
    cut->length = length;
    cut->count = dn_divide_up(cut->extent, length);
    grid->tiles *= cut->count;
}

/* Sides from half as long again as the present one down to two thirds. They are multiples of a
 * power of two, since tiles that strides divide have the least halos. */
typedef struct sides {
    int64_t longest, shortest, step;
} sides;

static sides find_sides(const struct dn_grid_axis *axis)
{
    int64_t step = 1;
    while (step * STEP_DIVISOR <= axis->length)
        step *= 2;
    const int64_t longest = DN_MIN(axis->length + axis->length / 2, axis->extent);
    return (sides){longest - longest % step, dn_divide_up(2 * axis->length, 3), step};
}

static void refine(refiner *r, dn_chain *chain)
{
    dn_tile_grid grid = chain->grid;
    const int inner = grid.rank - 1, outer = DN_MAX(inner - 1, 0);
    const sides rows = find_sides(&grid.axes[outer]), columns = find_sides(&grid.axes[inner]);
    double bound = WORTHWHILE_RATIO * price(r, chain, &grid, INFINITY);
    for (int64_t height = rows.longest; height >= rows.shortest; height -= rows.step) {
        set_length(&grid, outer, height);
        for (int64_t width = columns.longest; width >= columns.shortest; width -= columns.step) {
            if (r->effort < 0)
                return;
            if (inner == outer && width != height)
                continue;
            set_length(&grid, inner, width);
            const double seconds = grid.tiles > 1 ? price(r, chain, &grid, bound) : INFINITY;
            if (seconds < bound) {
                bound = seconds;
                chain->grid = grid;
                r->changed = true;
            }
        }
    }
}

static dunnage_status refine_all(refiner *r, const dn_homes *homes, dn_chains *chains)
{
    DN_TRY(dn_tile_create(homes, &r->tile));
    int64_t tiled = 0;
    for (size_t i = 0; i < chains->list.count; i++)
        tiled += chains->list.items[i].grid.tiles > 1;
    const int64_t share = EFFORT / DN_MAX(tiled, 1);
    for (size_t i = 0; i < chains->list.count; i++) {
        if (chains->list.items[i].grid.tiles == 1)
            continue;
        DN_TRY(dn_interrupt_check());
        r->effort = share;
        refine(r, &chains->list.items[i]);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_chains_refine(const dn_homes *homes, dn_chains *chains, bool *changed)
{
    /* Where time only follows the arithmetic, the coarsest grid is the fastest. */
    refiner r = {.room = homes->room};
    const dunnage_status status =
        homes->budget->backend->type->estimate ? refine_all(&r, homes, chains) : DUNNAGE_OK;
    *changed = r.changed;
    dn_tile_free(&r.tile);
    return status;
}
