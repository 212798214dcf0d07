#include "graph/fit/tile.h"

#include "base/hash.h"
#include "graph/fit/cost.h"
#include "graph/fit/piece.h"
#include "graph/passes/passes.h"

#include <stdlib.h>

dunnage_status dn_tile_create(const dn_homes *homes, dn_chain_tile *tile)
{
    const dn_survey *survey = homes->survey;
    const size_t values = survey->ir->values.count, nodes = survey->ir->nodes.count;
    *tile = (dn_chain_tile){.survey = survey,
                            .homes = homes,
                            .values = DN_TABLE(dn_tile_value, values),
                            .touched = DN_TABLE(uint32_t, values),
                            .pieces = DN_TABLE(dn_piece, survey->term_count + nodes),
                            .loads = DN_TABLE(uint64_t, 2 * (nodes + 1))};
    return tile->values && tile->touched && tile->pieces && tile->loads ? DUNNAGE_OK
                                                                        : DN_FAIL_MEMORY();
}

void dn_tile_free(dn_chain_tile *tile)
{
    free(tile->values);
    free(tile->touched);
    free(tile->pieces);
    free(tile->loads);
    *tile = (dn_chain_tile){0};
}

void dn_tile_start(dn_chain_tile *tile, const dn_tile_grid *grid, int64_t index, int64_t end)
{
    tile->grid = grid;
    tile->index = index;
    tile->begin = tile->end = tile->recompute_from = end;
    tile->steps = 0;
    tile->kernel_seconds = tile->bus_seconds = 0;
    tile->serial++;
    tile->touched_count = tile->piece_count = 0;
}

/* ---- Values ---- */

static const dn_nest *nest_of(const dn_chain_tile *tile, uint32_t v)
{
    return &tile->survey->values[v].nest;
}

bool dn_tile_fetches(const dn_chain_tile *tile, uint32_t v)
{
    const dn_value_home *home = &tile->homes->values[v];
    const bool weight = tile->survey->ir->values.items[v].constant;
    return tile->values[v].wants && tile->survey->values[v].birth < tile->begin &&
           (home->recomputed ? weight : dn_tile_owns(tile, v));
}

dn_box dn_tile_box(const dn_chain_tile *tile, uint32_t v)
{
    dn_box box = tile->values[v].held;
    dn_nest_align(nest_of(tile, v), &box);
    return box;
}

bool dn_tile_keeps(const dn_chain_tile *tile, uint32_t v)
{
    /* A recipe might want more of an ingredient than was kept. */
    if (tile->grid->tiles == 1 || tile->homes->resends || !dn_tile_fetches(tile, v) ||
        tile->values[v].written || tile->survey->values[v].ingredient)
        return false;
    const dn_value *value = &tile->survey->ir->values.items[v];
    return value->constant || tile->values[v].held_bytes == value->size;
}

bool dn_tile_picks_in_place(const dn_chain_tile *tile, const dn_term_facts *facts, int operand)
{
    const uint32_t v = facts->term.values[operand];
    if (!dn_term_picks_from(facts, operand) ||
        tile->survey->values[v].last_write >= tile->survey->begin)
        return false;
    const dn_home home = tile->homes->values[v].home;
    const bool bytes = facts->term.job.operands[operand].dtype == DUNNAGE_UINT8;
    return home == DN_HOME_HOST || (home == DN_HOME_CALLER && tile->homes->budget->cpu && bytes);
}

static dn_tile_value *touch(dn_chain_tile *tile, uint32_t v)
{
    dn_tile_value *value = &tile->values[v];
    if (value->tile != tile->serial) {
        value->tile = tile->serial;
        value->holds = value->wants = value->written = false;
        value->last_step = tile->steps;
        value->stores = 0;
        value->held_bytes = value->stored_bytes = 0;
        tile->touched[tile->touched_count++] = v;
    }
    value->first_step = tile->steps;
    value->over = DN_NONE;
    return value;
}

static void include(int rank, dn_box *box, bool *known, const dn_box *more)
{
    if (*known)
        dn_box_join(rank, box, more);
    else
        *box = *more;
    *known = true;
}

static void hold(const dn_nest *nest, dn_tile_value *value, const dn_box *box)
{
    include(nest->rank, &value->held, &value->holds, box);
    value->held_bytes = dn_nest_bytes(nest, &value->held);
}

static void want(dn_chain_tile *tile, uint32_t v, const dn_box *box)
{
    dn_tile_value *value = touch(tile, v);
    const dn_nest *nest = nest_of(tile, v);
    hold(nest, value, box);
    include(nest->rank, &value->wanted, &value->wants, box);
    if (tile->homes->values[v].recomputed && !tile->survey->ir->values.items[v].constant)
        tile->recompute_from = DN_MIN(tile->recompute_from, tile->survey->values[v].birth);
}

/* What a piece writes densely is no longer wanted from before it. */
static void supply(dn_chain_tile *tile, uint32_t v, const dn_job *piece)
{
    const dn_nest *nest = nest_of(tile, v);
    const dn_box box = dn_nest_bound(nest, piece, DN_DESTINATION);
    dn_tile_value *value = touch(tile, v);
    hold(nest, value, &box);
    value->written = true;
    if (value->wants &&
        dn_box_volume(nest->rank, &box) == dn_view_bits(&piece->operands[DN_DESTINATION]))
        value->wants = dn_box_subtract(nest->rank, &value->wanted, &box);
}

static void note_store(dn_chain_tile *tile, uint32_t v, int64_t bits)
{
    tile->values[v].stored_bytes += (uint64_t)dn_divide_up(bits, 8);
    tile->values[v].stores++;
}

static bool outlasts(const dn_chain_tile *tile, uint32_t v)
{
    return !tile->homes->values[v].recomputed && tile->homes->values[v].last_use >= tile->end;
}

/* ---- Nodes ---- */

static void take_rigid(dn_chain_tile *tile, int64_t n)
{
    for (dn_use_cursor use = {0}; dn_node_next(&tile->survey->ir->nodes.items[n], &use);) {
        const dn_box whole = dn_nest_box(nest_of(tile, use.value));
        const uint64_t size = tile->survey->ir->values.items[use.value].size;
        if (size == 0)
            continue;
        want(tile, use.value, &whole);
        tile->values[use.value].written |= use.writes;
        if (use.writes && outlasts(tile, use.value))
            note_store(tile, use.value, (int64_t)size * 8);
    }
    tile->pieces[tile->piece_count++] = (dn_piece){.node = n};
    tile->kernel_seconds += tile->survey->nodes[n].seconds;
    tile->steps++;
}

/* The box of a job that the tile needs, if it needs any. */
static bool find_piece(const dn_chain_tile *tile, dn_piece *piece)
{
    const dn_job *job = &piece->facts->term.job;
    const uint32_t result = piece->facts->term.values[DN_DESTINATION];
    const dn_tile_value *value = &tile->values[result];
    piece->shares = piece->node >= tile->begin && outlasts(tile, result) &&
                    dn_grid_share(tile->grid, tile->index, piece->facts, &piece->share);
    bool needed = value->tile == tile->serial && value->wants &&
                  dn_nest_preimage(nest_of(tile, result), &value->wanted, job, &piece->box);
    if (piece->shares)
        include(job->operands[DN_DESTINATION].rank, &piece->box, &needed, &piece->share);
    if (needed)
        dn_piece_align(job, &piece->box);
    return needed;
}

static double price(const dn_chain_tile *tile, const dn_piece *piece, const dn_job *job)
{
    const size_t size = (size_t)job->operands[DN_DESTINATION].rank * sizeof(int64_t);
    uint64_t hash = dn_hash_mix((uint64_t)(piece->facts - tile->survey->terms) + 1);
    hash = dn_hash_bytes(dn_hash_bytes(hash, piece->box.start, size), piece->box.extent, size);
    dn_price *kept = &tile->survey->prices[hash % DN_KEPT_PRICES];
    if (kept->hash != hash)
        *kept = (dn_price){hash, dn_cost_job(tile->homes->budget, job, piece->facts->term.values)};
    return kept->seconds;
}

static void take_piece(dn_chain_tile *tile, const dn_piece *piece)
{
    const dn_term_facts *facts = piece->facts;
    const uint32_t result = facts->term.values[DN_DESTINATION];
    dn_job job;
    dn_term_make_piece(facts, true, &piece->box, &job);
    tile->kernel_seconds += price(tile, piece, &job);

    const dn_view *written = &job.operands[DN_DESTINATION];
    supply(tile, result, &job);
    if (piece->shares)
        note_store(tile, result,
                   dn_box_volume(written->rank, &piece->share) *
                       dunnage_dtype_bits(written->dtype));
    for (int i = 1; i < job.operand_count; i++) {
        const uint32_t v = facts->term.values[i];
        const double bytes = (double)dn_view_bits(&job.operands[i]) / 8;
        if (dn_tile_picks_in_place(tile, facts, i)) {
            tile->bus_seconds += dn_cost_crossing(tile->homes->budget, bytes, bytes);
        } else if (bytes > 0) {
            const dn_box box = dn_nest_bound(nest_of(tile, v), &job, i);
            want(tile, v, &box);
        }
    }
}

/* An operand that the node is the last to read, and may write over. */
static uint32_t find_overwritten(const dn_chain_tile *tile, const dn_node *node)
{
    for (unsigned mask = dn_pass_overwritable(tile->survey->ir, node); mask; mask &= mask - 1) {
        const uint32_t v = node->terms->values[__builtin_ctz(mask)];
        if (v != dn_node_result(node) && tile->values[v].tile == tile->serial &&
            tile->values[v].last_step == tile->steps)
            return v;
    }
    return DN_NONE;
}

static void take_node(dn_chain_tile *tile, int64_t n)
{
    const dn_node *node = &tile->survey->ir->nodes.items[n];
    const size_t earlier = tile->piece_count;
    for (size_t t = node->term_count; t-- > 0;) {
        dn_piece *piece = &tile->pieces[tile->piece_count];
        piece->node = n;
        piece->facts = &tile->survey->nodes[n].terms[t];
        tile->piece_count += find_piece(tile, piece);
    }
    for (size_t i = earlier; i < tile->piece_count; i++)
        take_piece(tile, &tile->pieces[i]);

    /* A whole result takes its memory even if this tile has no share of it. */
    if (tile->piece_count > earlier || outlasts(tile, dn_node_result(node))) {
        touch(tile, dn_node_result(node))->over = find_overwritten(tile, node);
        tile->kernel_seconds += tile->homes->budget->speeds.kernel_seconds;
        tile->steps++;
    }
}

void dn_tile_extend(dn_chain_tile *tile)
{
    const int64_t n = --tile->begin;
    if (tile->survey->nodes[n].terms)
        take_node(tile, n);
    else
        take_rigid(tile, n);
}

void dn_tile_recompute(dn_chain_tile *tile, int64_t begin, int64_t end)
{
    for (int64_t n = end; n-- > begin;) {
        if (!dn_homes_drop_result(tile->homes, n))
            continue;
        const dn_tile_value *result =
            &tile->values[dn_node_result(&tile->survey->ir->nodes.items[n])];
        if (result->tile == tile->serial && result->wants)
            take_node(tile, n);
    }
}

void dn_tile_make(dn_chain_tile *tile, const dn_tile_grid *grid, int64_t index, int64_t begin,
                  int64_t end)
{
    dn_tile_start(tile, grid, index, end);
    while (tile->begin > begin)
        dn_tile_extend(tile);
    if (tile->recompute_from < begin)
        dn_tile_recompute(tile, tile->survey->begin, begin);
}
