/* A shortest path over the places between nodes. One sweep back from a place, with one grid, prices
 * the chains to it from all earlier places at once. Grids get finer while that could still help. */
#include "graph/fit/chains.h"

#include "base/interrupt.h"

#include <math.h>
#include <stdlib.h>

/* These bound the size of a fitted graph, and with that the least budget. A run's nodes share so
 * many pieces evenly, and the large ones share as many again by their bytes. A chain that
 * recomputes is allowed those of a long one. */
enum { MOST_PIECES = 1 << 16, FEWEST_TILES = 32, MOST_TILES = 1024, LONG_CHAIN = 32 };
enum { SMALLEST_TILE_BYTES = 2048 };

/* A graph of very many nodes is searched in chains of only this many. */
enum { SHORTEST_CHAIN = 4 };

enum { MOST_SAMPLES = 6 };

typedef struct search {
    const dn_homes *homes;
    const dn_survey *survey;
    dn_chain_search asked;
    int64_t even_tiles, longest;
    int64_t *pieces;  /* Up to each place, the most that the nodes may be cut into. */
    double *scores;   /* For each place, of the best way there. */
    dn_chain *chains; /* The last of that way. */
    double *seconds;  /* Up to each place, of the nodes whose results are kept, as they are. */
    /* For each length of a chain to the present end, the least by which the way to its start, or to
     * a longer one's, is slower than that. */
    double delays[DN_LONGEST_CHAIN + 2];
    dn_chain_tile tile, complete;
} search;

/* Whether tiles can run the chain without seeing each other's writes. */
static bool tiles_are_independent(const search *s, const dn_chain_tile *tile)
{
    for (int64_t n = tile->begin; tile->grid->tiles > 1 && n < tile->end; n++) {
        const dn_node_facts *facts = &s->survey->nodes[n];
        const uint32_t result = dn_node_result(&s->survey->ir->nodes.items[n]);
        if (facts->aliases >= tile->begin ||
            (facts->overwrites >= tile->begin && !dn_tile_encloses(tile, result) &&
             !s->homes->values[result].recomputed))
            return false;
    }
    return true;
}

/* A tile of the present chain, with what it recomputes from before that. */
static const dn_chain_tile *complete(search *s, int64_t index)
{
    const dn_chain_tile *tile = &s->tile;
    if (index == tile->index && tile->recompute_from >= tile->begin)
        return tile;
    dn_tile_make(&s->complete, tile->grid, index, tile->begin, tile->end);
    *s->asked.effort -= s->complete.steps;
    return &s->complete;
}

/* The ends differ most from the typical tile: a pad may wrap around there, or a share be larger. */
static uint64_t largest_tile_bytes(search *s, uint64_t bytes)
{
    const int64_t last = s->tile.grid->tiles - 1, samples = DN_MIN(last, MOST_SAMPLES - 1);
    for (int64_t i = 0; samples > 0 && i <= samples; i++) {
        const dn_chain_cost cost = dn_tile_measure(complete(s, i * last / samples));
        bytes = DN_MAX(bytes, cost.bytes);
    }
    return bytes;
}

/* Of a way whose last chain has this cost. */
static double score_of(const search *s, double before, const dn_chain_cost *cost)
{
    if (s->asked.goal == DN_LEAST_BYTES)
        return fmax(before, (double)cost->bytes);
    return cost->bytes <= s->asked.room ? before + dn_chain_seconds(cost, s->asked.room) : INFINITY;
}

/* The score that a way to `end` must beat. */
static double score_to_beat(const search *s, int64_t end)
{
    const double rest = s->seconds[s->survey->end] - s->seconds[end];
    return fmin(s->scores[end],
                s->asked.goal == DN_LEAST_BYTES ? s->asked.bound : s->asked.bound - rest);
}

/* Offers the tile's chain, of this cost, as the last on the way to its end. Says whether more tiles
 * might do better. */
static bool offer(search *s, dn_chain_cost cost)
{
    const int64_t begin = s->tile.begin, end = s->tile.end;
    const double before = s->scores[begin], to_beat = score_to_beat(s, end);
    if (before >= to_beat || !tiles_are_independent(s, &s->tile))
        return false;
    /* What is recomputed only adds to the cost, and takes long to work out. */
    const bool may_win = score_of(s, before, &cost) < to_beat;
    const dn_chain_tile *tile = may_win ? complete(s, s->tile.index) : &s->tile;
    if (tile->grid->tiles * tile->steps >
        DN_MAX(s->pieces[end] - s->pieces[begin], s->even_tiles * LONG_CHAIN))
        return false;

    if (tile != &s->tile)
        cost = dn_tile_measure(tile);
    if (s->asked.careful && score_of(s, before, &cost) < to_beat)
        cost.bytes = largest_tile_bytes(s, cost.bytes);
    const double score = score_of(s, before, &cost);
    if (score < to_beat) {
        s->scores[end] = score;
        s->chains[end] = (dn_chain){begin, end, *s->tile.grid};
    }
    if (cost.own_bytes <= SMALLEST_TILE_BYTES)
        return false;
    if (s->asked.goal == DN_LEAST_BYTES)
        return fmax(before, (double)cost.whole_bytes) < score_to_beat(s, end);
    return cost.whole_bytes < s->asked.room && cost.bytes + cost.crossing_bytes > s->asked.room &&
           before + fmax(cost.kernel_seconds, cost.crossing_seconds) < score_to_beat(s, end);
}

/* Tries the chains that end at `end` with one grid. Says whether more tiles might do better. */
static bool sweep(search *s, int64_t end, const dn_tile_grid *grid)
{
    dn_chain_tile *tile = &s->tile;
    bool cramped = false;
    dn_tile_start(tile, grid, dn_grid_typical(grid), end);
    while (tile->begin > DN_MAX(s->survey->begin, end - s->longest) &&
           (grid->tiles == 1 || s->survey->nodes[tile->begin - 1].terms)) {
        dn_tile_extend(tile);
        --*s->asked.effort;
        const double to_beat = score_to_beat(s, end);
        const double least_seconds = s->seconds[tile->begin] + s->delays[end - tile->begin] +
                                     (double)grid->tiles * tile->kernel_seconds;
        if (s->asked.goal == DN_LEAST_SECONDS && least_seconds >= to_beat)
            break;
        const dn_chain_cost cost = dn_tile_measure(tile);
        const uint64_t own = cost.own_bytes;
        if (s->asked.goal == DN_LEAST_BYTES ? (double)own >= to_beat : own > s->asked.room)
            return own > SMALLEST_TILE_BYTES;
        if (!dn_homes_drop_result(s->homes, tile->begin))
            cramped |= offer(s, cost);
    }
    return cramped;
}

static const dn_term_facts *largest_term(const search *s, int64_t n)
{
    const dn_node *node = &s->survey->ir->nodes.items[n];
    size_t largest = 0;
    for (size_t t = 1; t < node->term_count; t++)
        largest = node->terms[t].written_bytes > node->terms[largest].written_bytes ? t : largest;
    return &s->survey->nodes[n].terms[largest];
}

/* 2, 3, 4, 6, 8, 12...; coarser where only the finest will count. */
static int64_t more_tiles(const search *s, int64_t tiles)
{
    if (s->asked.goal == DN_LEAST_BYTES)
        return 2 * tiles;
    return tiles & (tiles - 1) ? tiles / 3 * 4 : DN_MAX(tiles / 2 * 3, 2);
}

static void try_grids(search *s, int64_t end)
{
    const dn_term_facts *last = largest_term(s, end - 1);
    bool cramped[DN_CUTTING_COUNT];
    dn_tile_grid grids[DN_CUTTING_COUNT];
    for (int c = 0; c < DN_CUTTING_COUNT; c++) {
        cramped[c] =
            c != DN_CUT_ROWS || (dn_homes_can_park(s->homes) && !s->homes->budget->unified);
        grids[c] = (dn_tile_grid){.tiles = 1};
    }
    for (int64_t tiles = 2; tiles <= s->pieces[end] - s->pieces[end - 1];
         tiles = more_tiles(s, tiles)) {
        for (int c = 0; c < DN_CUTTING_COUNT; c++) {
            if (!cramped[c])
                continue;
            const dn_tile_grid grid = dn_grid_make(s->survey, last, (dn_cutting)c, tiles);
            int same = 0;
            while (same < DN_CUTTING_COUNT && !dn_grid_equal(&grid, &grids[same]))
                same++;
            grids[c] = grid;
            cramped[c] = same < DN_CUTTING_COUNT ? cramped[same] : sweep(s, end, &grid);
        }
    }
}

static void find_delays(search *s, int64_t end)
{
    const int64_t longest = DN_MIN(end - s->survey->begin, s->longest);
    s->delays[longest + 1] = INFINITY;
    for (int64_t length = longest; length > 0; length--)
        s->delays[length] =
            fmin(s->delays[length + 1], s->scores[end - length] - s->seconds[end - length]);
}

static void reach(search *s, int64_t end)
{
    const dn_homes *homes = s->homes;
    s->scores[end] = INFINITY;
    if (dn_homes_drop_result(homes, end - 1)) {
        s->scores[end] = s->scores[end - 1];
        s->chains[end] = (dn_chain){end - 1, end, .grid.tiles = 0};
        return;
    }
    if (s->asked.goal == DN_LEAST_BYTES ? (double)homes->live[end] >= s->asked.bound
                                        : homes->live[end] > s->asked.room)
        return;
    find_delays(s, end);
    const bool cramped = sweep(s, end, &(dn_tile_grid){.tiles = 1});
    const bool crowded = homes->last_crowded[end - 1] >= DN_MAX(end - s->longest, 0);
    if (cramped && (crowded || isinf(s->scores[end])) && s->survey->nodes[end - 1].terms &&
        dn_budget_allows(homes->budget, DUNNAGE_REWRITE_TILE))
        try_grids(s, end);
}

static double touched_bytes(const dn_node *node)
{
    double bytes = 0;
    for (size_t t = 0; t < node->term_count; t++)
        bytes += (double)(node->terms[t].read_bytes + node->terms[t].written_bytes);
    return bytes;
}

static void share_pieces(search *s)
{
    const dn_node *nodes = s->survey->ir->nodes.items;
    double total = 1;
    for (int64_t n = s->survey->begin; n < s->survey->end; n++)
        total += touched_bytes(&nodes[n]);
    for (int64_t n = s->survey->begin; n < s->survey->end; n++) {
        const int64_t tiles = (int64_t)(touched_bytes(&nodes[n]) / total * MOST_PIECES);
        s->pieces[n + 1] = s->pieces[n] + DN_MIN(DN_MAX(tiles, s->even_tiles), MOST_TILES);
    }
}

static dunnage_status run(search *s, dn_chains *chains)
{
    const int64_t begin = s->survey->begin, end = s->survey->end;
    DN_TRY(dn_tile_create(s->homes, &s->tile));
    DN_TRY(dn_tile_create(s->homes, &s->complete));
    share_pieces(s);
    for (int64_t n = begin; n < end; n++)
        s->seconds[n + 1] =
            s->seconds[n] + (dn_homes_drop_result(s->homes, n) ? 0 : s->survey->nodes[n].seconds);

    s->scores[begin] = s->asked.goal == DN_LEAST_BYTES          ? (double)s->homes->live[begin]
                       : s->homes->live[begin] <= s->asked.room ? 0
                                                                : INFINITY;
    for (int64_t place = begin + 1, reached = begin; place <= end; place++) {
        DN_TRY(dn_interrupt_check());
        reach(s, place);
        reached = isinf(s->scores[place]) ? reached : place;
        if (place - reached >= s->longest || (s->asked.optional && *s->asked.effort < 0))
            return DUNNAGE_OK;
    }
    if (!(s->scores[end] < s->asked.bound))
        return DUNNAGE_OK;
    for (int64_t place = end; place > begin; place = s->chains[place].begin) {
        if (s->chains[place].grid.tiles)
            DN_TRY(DN_ARRAY_PUSH(&chains->list, s->chains[place]));
    }
    chains->score = s->scores[end];
    return DUNNAGE_OK;
}

dunnage_status dn_chains_find(const dn_homes *homes, dn_chain_search asked, dn_chains *chains)
{
    const dn_survey *survey = homes->survey;
    chains->list.count = 0;
    chains->score = INFINITY;
    if (asked.goal == DN_LEAST_SECONDS && asked.room < survey->least_bytes)
        return DUNNAGE_OK;

    const size_t places = (size_t)survey->end;
    const int64_t tiles = MOST_PIECES / DN_MAX(survey->end - survey->begin, 1);
    search s = {homes,
                survey,
                asked,
                .longest = DN_MIN(DN_MAX(tiles, SHORTEST_CHAIN), DN_LONGEST_CHAIN),
                .even_tiles = DN_MIN(DN_MAX(tiles, FEWEST_TILES), MOST_TILES),
                .pieces = DN_TABLE(int64_t, places),
                .scores = DN_TABLE(double, places),
                .chains = DN_TABLE(dn_chain, places),
                .seconds = DN_TABLE(double, places)};
    const dunnage_status status =
        s.pieces && s.scores && s.chains && s.seconds ? run(&s, chains) : DN_FAIL_MEMORY();
    dn_tile_free(&s.tile);
    dn_tile_free(&s.complete);
    free(s.pieces);
    free(s.scores);
    free(s.chains);
    free(s.seconds);
    return status;
}
