/* Writing tiles out as nodes. A tile's copy of a value is a new value of the arena, its pieces are
 * ordinary jobs, and what crosses to or from a home is a copy. */
#include "graph/fit/chains.h"

#include "base/interrupt.h"
#include "graph/fit/piece.h"
#include "layout/normalise.h"
#include "layout/strides.h"

#include <stdlib.h>

/* The latest tile's copy of a value. */
typedef struct tile_copy {
    uint64_t tile; /* Its serial. */
    uint32_t value;
    dn_box box;
    bool unfetched, unmade; /* The second is for a weight that comes from its recipe. */
    bool kept;              /* It holds all of `filled`, for the next tile too. */
    dn_box filled;
} tile_copy;

typedef struct tile_writer {
    dn_ir *ir;
    dn_chain_tile tile;
    size_t run_pieces; /* Of the tile. The rest are those of recipes. */
    tile_copy *copies;
    dn_terms terms; /* Of the node that is being written. */
} tile_writer;

static const dn_nest *nest_of(const tile_writer *w, uint32_t v)
{
    return &w->tile.survey->values[v].nest;
}

static tile_copy *copy_of(const tile_writer *w, uint32_t v)
{
    return w->copies[v].tile == w->tile.serial ? &w->copies[v] : NULL;
}

static dunnage_status add_bytes(tile_writer *w, uint32_t label, int64_t size, uint32_t *value)
{
    return dn_ir_add_value(w->ir, DN_VALUE_RESULT, label,
                           &(dn_view){DUNNAGE_UINT8, 1, 0, {size}, {1}}, value);
}

/* ---- Crossings ---- */

/* Copies a view of a value from its home to the tile's copy, or back. */
static dunnage_status cross(tile_writer *w, uint32_t v, const dn_view *view, bool inward)
{
    dn_term term = {.values = {v, v}};
    const int own = inward ? DN_DESTINATION : 1;
    dn_job_copy(&term.job, view, view);
    dn_nest_translate(nest_of(w, v), &w->copies[v].box, &term.job, own);
    term.values[own] = w->copies[v].value;
    dn_move_normalise(&term.job);
    return dn_ir_add_terms(w->ir, w->ir->values.items[v].label, 1, &term);
}

static dunnage_status fetch(tile_writer *w, uint32_t v)
{
    tile_copy *copy = copy_of(w, v);
    if (!copy || !copy->unfetched)
        return DUNNAGE_OK;
    copy->unfetched = false;
    dn_box box = w->tile.values[v].wanted;
    dn_nest_align(nest_of(w, v), &box);
    const dn_view view = dn_nest_view(nest_of(w, v), &box);
    return cross(w, v, &view, true);
}

static dunnage_status store_share(tile_writer *w, const dn_piece *piece)
{
    const uint32_t v = piece->facts->term.values[DN_DESTINATION];
    if (!piece->shares || !copy_of(w, v))
        return DUNNAGE_OK;
    dn_view view = piece->facts->term.job.operands[DN_DESTINATION];
    for (int axis = 0; axis < view.rank; axis++)
        dn_view_narrow(&view, axis, piece->share.start[axis], piece->share.extent[axis]);
    return cross(w, v, &view, false);
}

/* ---- Nodes ---- */

static dunnage_status write_rigid(tile_writer *w, const dn_node *node)
{
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
        DN_TRY(fetch(w, use.value));
    DN_TRY(dn_ir_copy_node(w->ir, node));
    const dn_node *added = &w->ir->nodes.items[w->ir->nodes.count - 1];
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        if (copy_of(w, use.value))
            added->terms[use.term].values[use.walked - 1] = w->copies[use.value].value;
    }
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        const tile_copy *copy = copy_of(w, use.value);
        if (!use.writes || !copy || !w->tile.values[use.value].stored_bytes)
            continue;
        const dn_view view = dn_nest_view(nest_of(w, use.value), &copy->box);
        DN_TRY(cross(w, use.value, &view, false));
    }
    return DUNNAGE_OK;
}

/* Has a gather read indices that are less by `base`, which a small move makes. */
static dunnage_status rebase_indices(tile_writer *w, uint32_t label, int64_t base, dn_term *gather)
{
    const int operand = gather->job.move.indexing.operand;
    dn_view *indices = &gather->job.operands[operand];
    dn_view distinct = *indices;
    dn_view_collapse(&distinct, dn_view_repeated_axes(indices));
    dn_view rebased = distinct;
    dn_view_pack_like(&rebased, &distinct);

    dn_term term = {.values = {0, gather->values[operand]}};
    dn_job_copy(&term.job, &rebased, &distinct);
    const dn_argument amount = {.dtype = rebased.dtype, .bits = (uint64_t)base};
    term.job.steps[term.job.step_count++] = (dn_step){DN_STEP_SUBTRACT, rebased.dtype, .a = amount};
    DN_TRY(dn_ir_add_value(w->ir, DN_VALUE_RESULT, label, &rebased, &term.values[DN_DESTINATION]));
    gather->values[operand] = term.values[DN_DESTINATION];
    dn_view_broadcast(&rebased, indices->rank, indices->shape, &distinct);
    *indices = distinct;
    return dn_ir_add_terms(w->ir, label, 1, &term);
}

static dunnage_status make_term(tile_writer *w, uint32_t label, const dn_piece *piece,
                                dn_term *term)
{
    const dn_term_facts *facts = piece->facts;
    const bool trims = facts->table && copy_of(w, facts->term.values[facts->term.job.move.source]);
    const int64_t base = dn_term_make_piece(facts, trims, &piece->box, &term->job);
    for (int i = 0; i < term->job.operand_count; i++) {
        const uint32_t v = term->values[i] = facts->term.values[i];
        /* A window may see only padding. Its input must not keep the whole value alive. */
        if (dn_view_count(&term->job.operands[i]) == 0) {
            term->job.operands[i].offset = 0;
            DN_TRY(add_bytes(w, label, 0, &term->values[i]));
        } else if (copy_of(w, v) && !dn_tile_picks_in_place(&w->tile, facts, i)) {
            DN_TRY(fetch(w, v));
            dn_nest_translate(nest_of(w, v), &w->copies[v].box, &term->job, i);
            term->values[i] = w->copies[v].value;
        }
    }
    return base ? rebase_indices(w, label, base, term) : DUNNAGE_OK;
}

/* The pieces of one node, which are listed from the last to the first. */
static dunnage_status write_node(tile_writer *w, const dn_piece *pieces, size_t count)
{
    const dn_node *node = &w->tile.survey->ir->nodes.items[pieces->node];
    if (!pieces->facts)
        return write_rigid(w, node);
    DN_TRY(DN_ARRAY_RESERVE(&w->terms, count));
    for (size_t i = 0; i < count; i++)
        DN_TRY(make_term(w, node->label, &pieces[count - 1 - i], &w->terms.items[i]));
    DN_TRY(pieces->facts->splits ? dn_launch_write(w->ir, node, &pieces->box, w->terms.items)
                                 : dn_ir_add_terms(w->ir, node->label, count, w->terms.items));
    w->ir->nodes.items[w->ir->nodes.count - 1].reloads = pieces->node < w->tile.survey->begin;
    for (size_t i = 0; i < count; i++)
        DN_TRY(store_share(w, &pieces[i]));
    return DUNNAGE_OK;
}

/* Writes the nodes among the tile's pieces from `first` to `past` that make `weight`, or with
 * DN_NONE all. A weight's recipe goes just before its first reader, so that it takes memory no
 * sooner. */
static dunnage_status write_pieces(tile_writer *w, size_t first, size_t past, uint32_t weight)
{
    const dn_piece *pieces = w->tile.pieces;
    for (size_t end = past, begin = end; end > first; end = begin) {
        const dn_node *node = &w->tile.survey->ir->nodes.items[pieces[end - 1].node];
        while (begin > first && pieces[begin - 1].node == pieces[end - 1].node)
            begin--;
        if (weight != DN_NONE && dn_node_result(node) != weight)
            continue;
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
            if (!copy_of(w, use.value) || !w->copies[use.value].unmade)
                continue;
            w->copies[use.value].unmade = false;
            DN_TRY(write_pieces(w, w->run_pieces, w->tile.piece_count, use.value));
        }
        DN_TRY(write_node(w, &pieces[begin], end - begin));
    }
    return DUNNAGE_OK;
}

/* ---- Tiles ---- */

/* Takes over what the tile before left and this one would only fetch again. */
static void take_over(tile_writer *w)
{
    dn_chain_tile *tile = &w->tile;
    for (size_t i = 0; i < tile->touched_count; i++) {
        const uint32_t v = tile->touched[i];
        tile_copy *copy = &w->copies[v];
        const bool left = tile->index > 0 && copy->tile == tile->serial - 1 && copy->kept;
        copy->kept = dn_tile_keeps(tile, v);
        if (!copy->kept)
            continue;
        const dn_box box = dn_tile_box(tile, v);
        if (left && dn_box_equal(nest_of(w, v)->rank, &copy->filled, &box))
            copy->tile = tile->serial;
        tile->values[v].wants = !copy_of(w, v);
        tile->values[v].wanted = copy->filled = box;
    }
}

static dunnage_status add_copies(tile_writer *w)
{
    const dn_chain_tile *tile = &w->tile;
    for (size_t i = 0; i < tile->touched_count; i++) {
        const uint32_t v = tile->touched[i];
        tile_copy *copy = &w->copies[v];
        if (!tile->values[v].holds || !dn_tile_owns(tile, v) || copy_of(w, v))
            continue;
        copy->tile = tile->serial;
        copy->box = dn_tile_box(tile, v);
        copy->unfetched = dn_tile_fetches(tile, v) && !tile->homes->values[v].recomputed;
        copy->unmade = tile->homes->values[v].recomputed && w->ir->values.items[v].constant;
        DN_TRY(add_bytes(w, w->ir->values.items[v].label, (int64_t)tile->values[v].held_bytes,
                         &copy->value));
    }
    return DUNNAGE_OK;
}

static dunnage_status write_tile(tile_writer *w, const dn_chain *chain, int64_t index)
{
    dn_chain_tile *tile = &w->tile;
    DN_TRY(dn_interrupt_check());
    dn_tile_make(tile, &chain->grid, index, chain->begin, chain->end);
    take_over(w);
    w->run_pieces = tile->piece_count;
    dn_tile_recompute(tile, 0, tile->survey->begin);
    DN_TRY(add_copies(w));
    return write_pieces(w, 0, w->run_pieces, DN_NONE);
}

static dunnage_status write_chains(tile_writer *w, const dn_homes *homes, const dn_chains *chains)
{
    DN_TRY(dn_tile_create(homes, &w->tile));
    for (size_t v = 0; v < homes->survey->ir->values.count; v++)
        w->ir->values.items[v].home = homes->values[v].home;
    for (size_t i = chains->list.count; i-- > 0;) {
        for (int64_t index = 0; index < chains->list.items[i].grid.tiles; index++)
            DN_TRY(write_tile(w, &chains->list.items[i], index));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_chains_write(const dn_homes *homes, const dn_chains *chains, dn_ir *ir)
{
    tile_writer w = {ir, .copies = DN_TABLE(tile_copy, ir->values.count)};
    const dunnage_status status = w.copies ? write_chains(&w, homes, chains) : DN_FAIL_MEMORY();
    dn_tile_free(&w.tile);
    free(w.copies);
    free(w.terms.items);
    return status;
}
