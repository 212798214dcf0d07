/* One tile of a chain of nodes, worked out backwards from the chain's end. Each job is narrowed to
 * its share of what outlasts the chain, and to what later jobs want of its result. What that piece
 * reads is wanted in turn, and so halos grow. The search and the writer both go through this. */
#ifndef DN_GRAPH_FIT_TILE_H
#define DN_GRAPH_FIT_TILE_H

#include "graph/fit/grid.h"
#include "graph/fit/homes.h"

/* What a tile has to do with a value. Steps count the nodes that it runs, from the last. */
typedef struct dn_tile_value {
    uint64_t tile; /* The rest holds if this is the tile's `serial`. */
    bool holds, wants, written;
    dn_box held;         /* All that it touches. */
    dn_box wanted;       /* What must be there before the nodes taken so far. */
    uint64_t held_bytes; /* Of the first, aligned. */
    int64_t last_step, first_step;
    uint32_t over;         /* An operand that its first writer may write over, or DN_NONE. */
    uint64_t stored_bytes; /* Its shares, which go home if the tile has a copy of its own. */
    int stores;
} dn_tile_value;

typedef struct dn_piece {
    int64_t node;
    const dn_term_facts *facts; /* NULL for all of a rigid node. */
    dn_box box, share;
    bool shares;
} dn_piece;

typedef struct dn_chain_tile {
    const dn_survey *survey;
    const dn_homes *homes;
    const dn_tile_grid *grid;
    int64_t index;
    int64_t begin, end; /* The chain so far. */
    int64_t steps;
    int64_t recompute_from; /* No writer of a recomputed value that it wants comes earlier. */
    double kernel_seconds, bus_seconds; /* The second for tables that kernels pick from. */

    uint64_t serial;
    dn_tile_value *values;
    uint32_t *touched;
    size_t touched_count;
    dn_piece *pieces; /* From the last to the first. */
    size_t piece_count;
    uint64_t *loads; /* Scratch, for each step. */
} dn_chain_tile;

/* Borrows `homes`. The caller frees `tile`, also on failure. */
dunnage_status dn_tile_create(const dn_homes *homes, dn_chain_tile *tile);
void dn_tile_free(dn_chain_tile *tile);

/* Starts anew, with a chain that is empty and ends before the node `end`. Borrows `grid`. */
void dn_tile_start(dn_chain_tile *tile, const dn_tile_grid *grid, int64_t index, int64_t end);

/* Takes the node before the chain into it. */
void dn_tile_extend(dn_chain_tile *tile);

/* Adds the writers, from `begin` to `end`, of the recomputed values that are still wanted. The
 * chain cannot be extended afterwards. */
void dn_tile_recompute(dn_chain_tile *tile, int64_t begin, int64_t end);

/* All three, for the run's nodes. */
void dn_tile_make(dn_chain_tile *tile, const dn_tile_grid *grid, int64_t index, int64_t begin,
                  int64_t end);

/* Whether the value's whole life lies within the chain. */
static inline bool dn_tile_encloses(const dn_chain_tile *tile, uint32_t v)
{
    return tile->survey->values[v].birth >= tile->begin &&
           tile->homes->values[v].last_use < tile->end;
}

/* Whether the tile has a copy of its own of what it holds of a value. */
static inline bool dn_tile_owns(const dn_chain_tile *tile, uint32_t v)
{
    const dn_value_home *home = &tile->homes->values[v];
    return home->recomputed || (home->home != DN_HOME_DEVICE && !home->in_place) ||
           dn_tile_encloses(tile, v);
}

/* Whether that copy starts as what the value's home has, or for a weight what its recipe gives. */
bool dn_tile_fetches(const dn_chain_tile *tile, uint32_t value);

/* Whether a copy that is fetched serves the next tile too, if that holds the same box. */
bool dn_tile_keeps(const dn_chain_tile *tile, uint32_t value);

/* Whether the operand is a table in host memory, of which a kernel fetches the rows itself. The CPU
 * reaches one in the caller's too, as bytes. */
bool dn_tile_picks_in_place(const dn_chain_tile *tile, const dn_term_facts *facts, int operand);

/* The aligned box of that copy. */
dn_box dn_tile_box(const dn_chain_tile *tile, uint32_t value);

/* What a chain would take if all of its tiles were like this one. */
typedef struct dn_chain_cost {
    uint64_t bytes;          /* Of the arena, at the peak. */
    uint64_t whole_bytes;    /* Of those, what more tiles would not shrink. */
    uint64_t own_bytes;      /* The peak of the tile's own copies. A longer chain has no less. */
    uint64_t crossing_bytes; /* What it takes besides to let crossings run beside kernels. */
    double kernel_seconds, crossing_seconds; /* The second is the copy engine's. */
} dn_chain_cost;

dn_chain_cost dn_tile_measure(const dn_chain_tile *tile);

/* Of the whole chain, in an arena of `room` bytes. */
double dn_chain_seconds(const dn_chain_cost *cost, uint64_t room);

#endif
