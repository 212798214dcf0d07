/* A result that is copied whole into another moves there: all of its uses are re-strided, and the
 * copy is left with nothing to do. The sweep goes backwards, so a concat has found its own place
 * before its parts move into it.
 *
 * Where concats share parts, as DenseNet's do, the last one takes them. An earlier one then finds
 * its parts side by side already, and moves onto them. */
#include "graph/passes/passes.h"

#include "base/integer.h"
#include "graph/usage.h"

#include <stdlib.h>

/* A term that uses a value, in a list for that value. */
typedef struct mention {
    dn_stored_term *term;
    uint32_t next;
} mention;

typedef enum mobility { MOVABLE, SETTLED, HOST /* Others have moved into it. */ } mobility;

typedef struct sweep {
    dn_ir *ir;
    dn_usage *usages;
    DN_ARRAY(mention) mentions;
    uint32_t *lists; /* The first mention of each value. */
    mobility *states;
    bool *eligible; /* Nodes that alone write their result, from values that no longer change. */
} sweep;

static dunnage_status survey(sweep *s)
{
    const dn_ir *ir = s->ir;
    for (size_t v = 0; v < ir->values.count; v++) {
        s->lists[v] = DN_NONE;
        const dn_value *value = &ir->values.items[v];
        s->states[v] = value->kind == DN_VALUE_RESULT && !value->constant ? MOVABLE : SETTLED;
    }
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        const uint32_t result = dn_node_result(node);
        const dn_value_kind kind = ir->values.items[result].kind;
        s->eligible[n] = node->kind == DN_NODE_MOVE && s->usages[result].writers == 1 &&
                         (kind == DN_VALUE_RESULT || kind == DN_VALUE_OUTPUT);

        for (dn_walk use = {0}; dn_node_next(node, &use);) {
            s->eligible[n] &=
                use.writes || dn_usage_is_final(&s->usages[dn_ir_slot(ir, use.value)], n);
            if (dn_node_is_opaque(node))
                s->states[use.value] = SETTLED;
            uint32_t *list = &s->lists[use.value];
            if (*list != DN_NONE && s->mentions.items[*list].term == &node->terms[use.term])
                continue;
            DN_TRY(DN_ARRAY_PUSH(&s->mentions, (mention){&node->terms[use.term], *list}));
            *list = (uint32_t)s->mentions.count - 1;
        }
    }
    return DUNNAGE_OK;
}

/* A value's new place: the view `from` of all of it becomes the view `to` of `host`. */
typedef struct move {
    uint32_t value, host;
    dn_view from, to;
} move;

static bool redirect(const sweep *s, const move *m, const dn_stored_term *stored, dn_term *term)
{
    dn_term_load(stored, term);
    for (int i = 0; i < term->job.operand_count; i++) {
        if (term->values[i] == m->value &&
            !dn_pass_restride(s->ir, term, i, &m->from, m->host, &m->to))
            return false;
    }
    return true;
}

/* Moves the value if every use can follow. */
static dunnage_status try_move(sweep *s, const move *m)
{
    const mention *mentions = s->mentions.items;
    dn_term term;
    if (s->states[m->value] != MOVABLE ||
        dn_view_count(&m->from) != s->ir->values.items[m->value].count)
        return DUNNAGE_OK;
    /* Also where it cannot move, so that each value is tried only once. */
    s->states[m->value] = SETTLED;
    for (uint32_t i = s->lists[m->value]; i != DN_NONE; i = mentions[i].next) {
        if (!redirect(s, m, mentions[i].term, &term))
            return DUNNAGE_OK;
    }
    for (uint32_t i = s->lists[m->value]; i != DN_NONE; i = mentions[i].next) {
        redirect(s, m, mentions[i].term, &term);
        DN_TRY(dn_term_store(&term, mentions[i].term));
    }
    s->states[m->host] = HOST;
    return DUNNAGE_OK;
}

/* Guesses from one part where all of them would lie side by side. */
static bool guess_place(const dn_term *part, move *m)
{
    const dn_view *source = &part->job.operands[part->job.move.source];
    dn_frame frame;
    dn_location location;
    if (source->rank != m->from.rank || !dn_frame_create(&m->from, 0, NULL, UINT32_MAX, &frame) ||
        !dn_locate(&frame, &part->job.operands[DN_DESTINATION], &location))
        return false;
    m->to = *source;
    for (int axis = 0; axis < source->rank; axis++) {
        if (dn_abs(source->strides[axis]) > DN_MAX_ELEMENTS / m->from.shape[axis])
            return false;
        m->to.shape[axis] = m->from.shape[axis];
        m->to.offset -= location.start[axis] * source->strides[axis];
    }
    return true;
}

static bool is_idle(const dn_term *copy)
{
    const int source = copy->job.move.source;
    return copy->values[source] == copy->values[DN_DESTINATION] &&
           dn_view_equal(&copy->job.operands[source], &copy->job.operands[DN_DESTINATION]);
}

static dunnage_status move_onto_parts(sweep *s, const dn_node *node)
{
    move m = {.value = dn_node_result(node), .host = node->terms[0].values[1]};
    if (s->states[m.value] != MOVABLE || s->states[m.host] != HOST)
        return DUNNAGE_OK;
    dn_unpack_view(s->ir->values.items[m.value].view, &m.from);

    int64_t covered = 0;
    for (size_t t = 0; t < node->term_count; t++) {
        dn_term term;
        dn_term_load(&node->terms[t], &term);
        if (!node->terms[t].copy || (t == 0 && !guess_place(&term, &m)) ||
            !redirect(s, &m, &node->terms[t], &term) || !is_idle(&term))
            return DUNNAGE_OK;
        covered += dn_view_count(&term.job.operands[DN_DESTINATION]);
    }
    return covered == dn_view_count(&m.from) ? try_move(s, &m) : DUNNAGE_OK;
}

static dunnage_status move_parts_in(sweep *s, const dn_node *node)
{
    for (size_t t = 0; t < node->term_count; t++) {
        if (!node->terms[t].copy)
            continue;
        dn_term copy;
        dn_term_load(&node->terms[t], &copy);
        const int source = copy.job.move.source;
        DN_TRY(try_move(s, &(move){copy.values[source], copy.values[DN_DESTINATION],
                                   copy.job.operands[source], copy.job.operands[DN_DESTINATION]}));
    }
    return DUNNAGE_OK;
}

static void drop_idle_copies(dn_node *node)
{
    size_t count = 0;
    for (size_t t = 0; t < node->term_count; t++) {
        dn_term term;
        if (node->terms[t].copy)
            dn_term_load(&node->terms[t], &term);
        if (node->terms[t].copy && is_idle(&term))
            free(node->terms[t].job);
        else
            node->terms[count++] = node->terms[t];
    }
    node->term_count = count;
    if (count == 0)
        dn_node_remove(node);
}

static dunnage_status run(sweep *s)
{
    dn_ir *ir = s->ir;
    DN_TRY(survey(s));
    for (size_t n = ir->nodes.count; n-- > ir->load_count;) {
        const dn_node *node = &ir->nodes.items[n];
        if (!s->eligible[n])
            continue;
        if (node->terms[0].copy)
            DN_TRY(move_onto_parts(s, node));
        DN_TRY(move_parts_in(s, node));
    }
    for (size_t n = ir->load_count; n < ir->nodes.count; n++)
        drop_idle_copies(&ir->nodes.items[n]);
    dn_ir_compact(ir);
    return DUNNAGE_OK;
}

dunnage_status dn_pass_concat(dn_ir *ir)
{
    sweep s = {.ir = ir,
               .usages = dn_usage_find(ir),
               .lists = DN_TABLE(uint32_t, ir->values.count),
               .states = DN_TABLE(mobility, ir->values.count),
               .eligible = DN_TABLE(bool, ir->nodes.count)};
    const dunnage_status status =
        s.usages && s.lists && s.states && s.eligible ? run(&s) : DN_FAIL_MEMORY();
    free(s.usages);
    free(s.mentions.items);
    free(s.lists);
    free(s.states);
    free(s.eligible);
    return status;
}
