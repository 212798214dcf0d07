/* A grid cuts a chain's last job into tiles, and its other results in proportion. */
#ifndef DN_GRAPH_FIT_GRID_H
#define DN_GRAPH_FIT_GRID_H

#include "graph/fit/survey.h"

enum { DN_MOST_GRID_AXES = 5 };

/* Zeroed but for `tiles`, which is then 1, it cuts nothing. The first axis changes slowest. */
typedef struct dn_tile_grid {
    int64_t tiles;
    int rank;
    struct dn_grid_axis {
        uint32_t dimension;
        int earlier; /* How many of the job's axes before this one have the same dimension. */
        int64_t extent, length, count;
    } axes[DN_MOST_GRID_AXES];
} dn_tile_grid;

typedef enum dn_cutting {
    DN_CUT_PLACES,  /* Batches and tokens first, which cost nothing, then squares of a picture. */
    DN_CUT_ROWS,    /* The same with strips, which have more halo, but cross in long runs. */
    DN_CUT_COLUMNS, /* Channels first, which cuts weights into slabs. */
    DN_CUT_BOTH,
    DN_CUTTING_COUNT,
} dn_cutting;

/* A grid of about `tiles` tiles, or fewer if the job cannot be cut so often. */
dn_tile_grid dn_grid_make(const dn_survey *survey, const dn_term_facts *last, dn_cutting cutting,
                          int64_t tiles);

bool dn_grid_equal(const dn_tile_grid *a, const dn_tile_grid *b);

/* A tile of full size, with as many neighbours as any. Estimates take it for all. */
int64_t dn_grid_typical(const dn_tile_grid *grid);

/* The box of a job's destination that a tile answers for. False if there is none. The shares of all
 * tiles are the whole destination, once. */
bool dn_grid_share(const dn_tile_grid *grid, int64_t tile, const dn_term_facts *facts, dn_box *box);

#endif
