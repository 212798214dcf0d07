/* The memory and the time that a chain takes, from its typical tile. This follows what the writer
 * and the lifetimes will do closely enough to choose by; the arena that is planned has the last
 * word. */
#include "graph/fit/cost.h"
#include "graph/fit/tile.h"

#include <math.h>
#include <string.h>

/* What is left of the shorter of a chain's crossings and kernels when they run side by side. */
#define UNHIDDEN_SHARE 0.2

/* What a value takes of the arena, and from which step back to which. */
typedef struct tenancy {
    uint64_t bytes;
    int64_t last_step, first_step;
} tenancy;

static tenancy find_tenancy(const dn_chain_tile *tile, uint32_t v)
{
    const dunnage_graph_options *options = &tile->survey->ir->options;
    const dn_value_home *home = &tile->homes->values[v];
    const dn_tile_value *value = &tile->values[v];
    bool from_start, to_end;
    uint64_t bytes = home->arena_bytes;
    if (dn_tile_owns(tile, v)) {
        bytes = value->held_bytes > options->largest_block
                    ? DN_TOO_MANY_BYTES
                    : dn_round_up(value->held_bytes, options->alignment);
        from_start = to_end = dn_tile_keeps(tile, v);
    } else {
        to_end = tile->grid->tiles > 1 || home->last_use >= tile->end;
        from_start = tile->grid->tiles > 1 || tile->survey->values[v].birth < tile->begin;
    }
    return (tenancy){bytes, to_end ? 0 : value->last_step,
                     from_start ? tile->steps - 1 : value->first_step};
}

static void add_tenancy(uint64_t *changes, tenancy span)
{
    changes[span.last_step] += span.bytes;
    changes[span.first_step + 1] -= span.bytes;
}

/* A result that is computed in place takes nothing until its operand is gone. */
static tenancy share_with_operand(const dn_chain_tile *tile, uint32_t v, tenancy own)
{
    const dn_tile_value *value = &tile->values[v];
    if (value->over == DN_NONE || own.first_step != value->first_step ||
        (tile->grid->tiles > 1 && !(dn_tile_owns(tile, v) && dn_tile_owns(tile, value->over))))
        return own;
    const tenancy operand = find_tenancy(tile, value->over);
    own.first_step -= operand.bytes == own.bytes && operand.last_step == own.first_step;
    return own;
}

/* For `times` crossings of `bytes` each, from within a box of the value. */
static void add_crossing(const dn_chain_tile *tile, uint32_t v, const dn_box *box, uint64_t bytes,
                         double times, dn_chain_cost *cost)
{
    const dn_budget *budget = tile->homes->budget;
    const uint64_t run =
        DN_MIN((uint64_t)dn_nest_run(&tile->survey->values[v].nest, box) / 8, bytes);
    const double seconds = dn_cost_crossing(budget, (double)bytes, (double)run);
    if (!dn_cost_is_transfer(budget, (double)run)) {
        cost->kernel_seconds += times * seconds;
        return;
    }
    /* A weight can cross during the chain before. The first fetch of anything else, and the last
     * store, have no kernels to run beside. */
    const double exposed = tile->survey->ir->values.items[v].constant ? 0 : 1;
    cost->kernel_seconds += exposed * (seconds + 2 * dn_cost_handover(budget));
    cost->crossing_seconds += (times - exposed) * seconds;
    cost->crossing_bytes += times > 1 || (!exposed && tile->grid->tiles == 1) ? bytes : 0;
}

static void add_crossings(const dn_chain_tile *tile, uint32_t v, dn_chain_cost *cost,
                          uint64_t *changes)
{
    const dn_tile_value *value = &tile->values[v];
    const double tiles = (double)tile->grid->tiles;
    if (value->stores)
        add_crossing(tile, v, &value->held, value->stored_bytes / (uint64_t)value->stores,
                     tiles * value->stores, cost);
    if (!dn_tile_fetches(tile, v))
        return;

    const uint64_t bytes = dn_nest_bytes(&tile->survey->values[v].nest, &value->wanted);
    const double part = (double)bytes / (double)tile->survey->ir->values.items[v].size;
    add_crossing(tile, v, &value->wanted, bytes, dn_tile_keeps(tile, v) && part == 1 ? 1 : tiles,
                 cost);
    if (tile->homes->values[v].recomputed) {
        const uint64_t scratch = (uint64_t)(part * (double)tile->homes->recipe_bytes[v]);
        add_tenancy(changes, (tenancy){scratch, value->first_step, value->first_step});
    }
}

static uint64_t find_peak(const uint64_t *changes, int64_t steps)
{
    uint64_t load = 0, peak = 0;
    for (int64_t step = 0; step < steps; step++) {
        load += changes[step];
        peak = DN_MAX(peak, load);
    }
    return peak;
}

dn_chain_cost dn_tile_measure(const dn_chain_tile *tile)
{
    const double tiles = (double)tile->grid->tiles;
    dn_chain_cost cost = {.kernel_seconds = tiles * (tile->kernel_seconds + tile->bus_seconds)};
    uint64_t *all = tile->loads, *own = all + tile->steps + 1;
    uint64_t untouched = tile->homes->live[tile->begin];
    memset(all, 0, 2 * ((size_t)tile->steps + 1) * sizeof *all);
    for (size_t i = 0; i < tile->touched_count; i++) {
        const uint32_t v = tile->touched[i];
        const tenancy span = share_with_operand(tile, v, find_tenancy(tile, v));
        add_tenancy(all, span);
        if (dn_tile_owns(tile, v)) {
            add_tenancy(own, span);
            add_crossings(tile, v, &cost, all);
        } else {
            cost.whole_bytes += span.bytes;
            untouched -= tile->survey->values[v].birth < tile->begin ? span.bytes : 0;
        }
    }
    cost.whole_bytes += untouched;
    cost.own_bytes = find_peak(own, tile->steps);
    cost.bytes = untouched + find_peak(all, tile->steps);
    return cost;
}

double dn_chain_seconds(const dn_chain_cost *cost, uint64_t room)
{
    const bool overlaps = cost->bytes + cost->crossing_bytes <= room;
    const double shorter = fmin(cost->kernel_seconds, cost->crossing_seconds);
    return cost->kernel_seconds + cost->crossing_seconds -
           (overlaps ? (1 - UNHIDDEN_SHARE) * shorter : 0);
}
