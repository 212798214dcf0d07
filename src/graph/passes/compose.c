/* A move that reads the result of another does that one's work itself. This decides where that
 * pays; rewrite/compose.h knows how. */
#include "graph/passes/absorb.h"

#include "graph/rewrite/compose.h"

#include <stdlib.h>

/* A pad reads a little more than there is, which does not count as repeating the work. */
static const double ABOUT_ONCE = 1.25;

/* Else the pieces would multiply along a chain. */
enum { MOST_EXTRA_PIECES = 32 };

static bool is_expensive(const dn_job *job)
{
    for (int s = 0; s < job->step_count; s++) {
        if (dn_steps[job->steps[s].op].cost != DN_COST_CHEAP)
            return true;
    }
    return false;
}

/* A concat of whole results costs nothing once they are written in place, and cutting its readers
 * into pieces would only slow them. */
static bool is_free_concat(const dn_edge *edge)
{
    const dn_node *producer = edge->producer;
    if (producer->term_count == 1 || !dn_pass_is_enabled(edge->ir, DUNNAGE_PASS_CONCAT))
        return false;
    for (size_t t = 0; t < producer->term_count; t++) {
        const dn_stored_term *part = &producer->terms[t];
        const dn_value *source = &edge->ir->values.items[part->values[1]];
        if (!part->copy || source->kind != DN_VALUE_RESULT || source->constant ||
            source->size != part->written_bytes)
            return false;
    }
    return true;
}

static bool pays(const dn_edge *edge, const dn_term *parts)
{
    const bool once = edge->reads <= ABOUT_ONCE, only = edge->readers == 1;
    for (size_t t = 0; t < edge->producer->term_count; t++) {
        if (is_expensive(&parts[t].job))
            return once && only && !edge->folded;
    }
    /* A small argument that is broadcast would make a poor source. */
    const bool leads = edge->operand == edge->reader->job.move.source;
    return once || (leads && (only || edge->folded));
}

static dunnage_status compose(const dn_edge *edge, dn_terms *replacement)
{
    dn_term reader = *edge->reader;
    if (edge->costly || edge->value->kind == DN_VALUE_OUTPUT ||
        (edge->folded && !dn_pass_expands(edge->ir, edge->producer)) || is_free_concat(edge) ||
        !dn_term_lead_with(&reader, edge->operand))
        return DUNNAGE_OK;

    const size_t count = edge->producer->term_count;
    dn_term *parts = malloc(count * sizeof *parts);
    if (!parts)
        return DN_FAIL_MEMORY();
    for (size_t t = 0; t < count; t++)
        dn_term_load(&edge->producer->terms[t], &parts[t]);

    dn_view whole;
    dn_expand_view(edge->value->view, &whole);
    const dunnage_status status =
        pays(edge, parts) ? dn_compose(&(dn_producer){&whole, count, parts}, &reader, replacement)
                          : DUNNAGE_OK;
    free(parts);
    if (replacement->count > count + MOST_EXTRA_PIECES)
        replacement->count = 0;
    return status;
}

dunnage_status dn_pass_compose(dn_ir *ir)
{
    return dn_absorb(ir, (dn_absorb_rule){DN_NODE_MOVE, compose, .weighs_reads = true});
}
