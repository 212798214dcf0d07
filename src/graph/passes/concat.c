/* A result that is copied whole into another moves there: all of its uses are re-strided, and the
 * copy is left with nothing to do. The sweep goes backwards, so a concat has found its own place
 * before its parts move into it.
 *
 * Where concats share parts, as DenseNet's do, the last one takes them. An earlier one then finds
 * its parts side by side already, and moves onto them. */
#include "graph/passes/relocate.h"

#include "base/integer.h"
#include "graph/usage.h"

#include <stdlib.h>

/* Whether the node alone writes its result, from values that no longer change. */
static bool is_eligible(const dn_ir *ir, const dn_usage *usages, size_t n)
{
    const dn_node *node = &ir->nodes.items[n];
    const dn_value_kind kind = ir->values.items[dn_node_result(node)].kind;
    if (node->kind != DN_NODE_MOVE || usages[dn_node_result(node)].writers != 1 ||
        (kind != DN_VALUE_RESULT && kind != DN_VALUE_OUTPUT))
        return false;
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);) {
        if (!use.writes && !dn_usage_is_final(&usages[dn_ir_slot(ir, use.value)], n))
            return false;
    }
    return true;
}

/* Guesses from one part where all of them would lie side by side. */
static bool guess_place(const dn_term *part, dn_relocation *place)
{
    const dn_view *source = &part->job.operands[part->job.move.source];
    dn_frame frame;
    dn_location location;
    if (source->rank != place->from.rank ||
        !dn_frame_create(&place->from, 0, NULL, UINT32_MAX, &frame) ||
        !dn_locate(&frame, &part->job.operands[DN_DESTINATION], &location))
        return false;
    place->to = *source;
    for (int axis = 0; axis < source->rank; axis++) {
        if (dn_abs(source->strides[axis]) > DN_MAX_ELEMENTS / place->from.shape[axis])
            return false;
        place->to.shape[axis] = place->from.shape[axis];
        place->to.offset -= location.start[axis] * source->strides[axis];
    }
    return true;
}

static bool is_idle(const dn_term *copy)
{
    const int source = copy->job.move.source;
    return copy->values[source] == copy->values[DN_DESTINATION] &&
           dn_view_equal(&copy->job.operands[source], &copy->job.operands[DN_DESTINATION]);
}

static dunnage_status move_onto_parts(dn_relocator *relocator, const dn_node *node)
{
    dn_relocation place = {.value = dn_node_result(node), .container = node->terms[0].values[1]};
    if (relocator->states[place.value] != DN_MOVABLE ||
        relocator->states[place.container] != DN_CONTAINER)
        return DUNNAGE_OK;
    dn_expand_view(relocator->ir->values.items[place.value].view, &place.from);

    int64_t covered = 0;
    for (size_t t = 0; t < node->term_count; t++) {
        dn_term term;
        dn_term_load(&node->terms[t], &term);
        if (!node->terms[t].copy || (t == 0 && !guess_place(&term, &place)) ||
            !dn_relocation_apply(relocator->ir, &place, &node->terms[t], &term) || !is_idle(&term))
            return DUNNAGE_OK;
        covered += dn_view_count(&term.job.operands[DN_DESTINATION]);
    }
    return covered == dn_view_count(&place.from) ? dn_relocate(relocator, &place) : DUNNAGE_OK;
}

static dunnage_status move_parts_in(dn_relocator *relocator, const dn_node *node)
{
    for (size_t t = 0; t < node->term_count; t++) {
        if (!node->terms[t].copy)
            continue;
        dn_term copy;
        dn_term_load(&node->terms[t], &copy);
        const int source = copy.job.move.source;
        DN_TRY(dn_relocate(relocator,
                           &(dn_relocation){copy.values[source], copy.values[DN_DESTINATION],
                                            copy.job.operands[source],
                                            copy.job.operands[DN_DESTINATION]}));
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

static dunnage_status run(dn_relocator *relocator, const dn_usage *usages, bool *eligible)
{
    dn_ir *ir = relocator->ir;
    /* Asked first, since a value that takes others in gains their writers. */
    for (size_t n = ir->load_count; n < ir->nodes.count; n++)
        eligible[n] = is_eligible(ir, usages, n);
    for (size_t n = ir->nodes.count; n-- > ir->load_count;) {
        const dn_node *node = &ir->nodes.items[n];
        if (!eligible[n])
            continue;
        if (node->terms[0].copy)
            DN_TRY(move_onto_parts(relocator, node));
        DN_TRY(move_parts_in(relocator, node));
    }
    for (size_t n = ir->load_count; n < ir->nodes.count; n++)
        drop_idle_copies(&ir->nodes.items[n]);
    dn_ir_compact(ir);
    return DUNNAGE_OK;
}

dunnage_status dn_pass_concat(dn_ir *ir)
{
    dn_relocator relocator;
    dn_usage *usages = dn_usage_find(ir);
    bool *eligible = DN_TABLE(bool, ir->nodes.count);
    dunnage_status status = dn_relocator_init(&relocator, ir);
    if (!status)
        status = usages && eligible ? run(&relocator, usages, eligible) : DN_FAIL_MEMORY();
    dn_relocator_free(&relocator);
    free(usages);
    free(eligible);
    return status;
}
