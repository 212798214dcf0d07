/* Dividing a run into chains of nodes, each with its grid, once the values have homes. */
#ifndef DN_GRAPH_FIT_CHAINS_H
#define DN_GRAPH_FIT_CHAINS_H

#include "graph/fit/tile.h"

typedef struct dn_chain {
    int64_t begin, end;
    dn_tile_grid grid;
} dn_chain;

typedef enum dn_goal {
    DN_LEAST_SECONDS, /* In an arena of `room` bytes. */
    DN_LEAST_BYTES,
} dn_goal;

typedef struct dn_chains {
    DN_ARRAY(dn_chain) list; /* From the last to the first. Nodes between them are recomputed. */
    double score;            /* Seconds or bytes. Infinite, with no list, if nothing fits. */
} dn_chains;

typedef struct dn_chain_search {
    dn_goal goal;
    uint64_t room;
    double bound;  /* Only a lower score is of use. */
    bool careful;  /* A chain takes as much as the largest of several tiles, and not the typical. */
    bool optional; /* Another way is known, so this one may be given up once `*effort` is spent. */
    int64_t *effort; /* Less each piece that is tried. */
} dn_chain_search;

/* `chains` may hold an earlier result. */
dunnage_status dn_chains_find(const dn_homes *homes, dn_chain_search asked, dn_chains *chains);

/* Gives the chains that were found the fastest grids near their own, within the homes' room. */
dunnage_status dn_chains_refine(const dn_homes *homes, dn_chains *chains, bool *changed);

/* Writes the chains' tiles out as the run of `ir`, which is derived from the surveyed graph. */
dunnage_status dn_chains_write(const dn_homes *homes, const dn_chains *chains, dn_ir *ir);

/* Starts crossings earlier, and lets them end later, as far as an arena of `room` bytes allows. */
dunnage_status dn_overlap_crossings(dn_ir *ir, const dn_budget *budget, uint64_t room);

#endif
