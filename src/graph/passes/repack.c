/* Gives the constant weights of each convolution and product the layout that the backend asks for.
 * The copy is an ordinary move that runs at load, so only its result stays on the device. */
#include "graph/passes/passes.h"

#include "base/integer.h"
#include "graph/usage.h"
#include "layout/normalise.h"
#include "layout/strides.h"

#include <stdlib.h>
#include <string.h>

/* The axes of weights in panels. */
enum { GROUP, PANEL, LANE, CHANNEL, WINDOW };

/* The moves that make a copy of some weights, and the copy's dense view. */
typedef struct repacking {
    dn_view packed;
    size_t move_count;
    dn_term moves[2];
} repacking;

/* Lists the window's axes, the channels and then the outputs, as kernels count through them. */
static void order_filter(int *order, int outputs, int channels, int rank)
{
    for (int axis = channels + 1; axis < rank; axis++)
        *order++ = axis;
    *order++ = channels;
    *order = outputs;
}

static dn_job *add_copy(repacking *plan, const dn_view *source)
{
    dn_job *move = &plan->moves[plan->move_count++].job;
    dn_job_copy(move, &plan->packed, source);
    return move;
}

static void plan_outputs_last(const dn_view *weights, repacking *plan)
{
    int order[DN_MAX_RANK];
    order_filter(order, 0, 1, weights->rank);
    plan->packed = *weights;
    dn_view_pack(&plan->packed, order);
    add_copy(plan, weights);
}

/* Gives the filters a PANEL axis. The last panel may reach past their end. */
static dn_view split_outputs(const dn_view *filters, int64_t panel)
{
    dn_view view = *filters;
    const size_t moved = (size_t)(view.rank++ - PANEL) * sizeof(int64_t);
    memmove(&view.shape[LANE], &view.shape[PANEL], moved);
    memmove(&view.strides[LANE], &view.strides[PANEL], moved);
    view.strides[PANEL] *= panel;
    view.shape[PANEL] = dn_divide_up(view.shape[LANE], panel);
    view.shape[LANE] = panel;
    return view;
}

static dunnage_status plan_panels(const dn_job *job, dn_weight_layout layout, repacking *plan)
{
    const int64_t panel = layout.panel;
    dn_view filters;
    if (!dn_job_filters(job, &filters))
        return DUNNAGE_OK;
    dn_view source = split_outputs(&filters, panel);
    DN_TRY(dn_shape_check(source.rank, source.shape));
    int order[DN_MAX_RANK] = {GROUP, PANEL};
    order_filter(&order[2], LANE, CHANNEL, source.rank);
    if (layout.quads) {
        order[source.rank] = source.rank;
        dn_view_split_axis(&source, CHANNEL, DN_QUAD);
    }
    plan->packed = source;
    dn_view_pack(&plan->packed, order);

    const int64_t whole = filters.shape[1] / panel, rest = filters.shape[1] % panel;
    if (whole)
        dn_move_narrow(add_copy(plan, &source), PANEL, 0, whole);
    if (rest) {
        dn_job *last = add_copy(plan, &source);
        dn_move_narrow(last, PANEL, whole, 1);
        last->operands[last->move.source].shape[LANE] = rest;
        last->move.maps[LANE] = (dn_axis_map){DN_MAP_BORDER, 0, 1};
        last->steps[last->step_count++] = (dn_step){.op = DN_STEP_BORDER,
                                                    .dtype = source.dtype,
                                                    .a.dtype = source.dtype,
                                                    .axes = 1 << LANE};
    }
    return DUNNAGE_OK;
}

/* Plans no moves where the weights stay as they are. Otherwise the job then reads the copy. */
static dunnage_status plan_layout(dn_weight_layout layout, dn_job *job, repacking *plan)
{
    switch (layout.order) {
    case DN_WEIGHTS_AS_STORED:
        break;
    case DN_WEIGHTS_OUTPUTS_LAST:
        plan_outputs_last(&job->operands[DN_WEIGHTS], plan);
        break;
    case DN_WEIGHTS_IN_PANELS:
        DN_TRY(plan_panels(job, layout, plan));
        *(job->kind == DN_JOB_CONV ? &job->conv.panels : &job->matmul.panels) = true;
        *(job->kind == DN_JOB_CONV ? &job->conv.quads : &job->matmul.quads) = layout.quads;
        break;
    }
    if (plan->move_count > 0)
        job->operands[DN_WEIGHTS] = plan->packed;
    return DUNNAGE_OK;
}

/* Appends a node that copies the value `source` to a new constant, `*copy`. */
static dunnage_status add_moves(dn_ir *ir, repacking *plan, uint32_t label, uint32_t source,
                                uint32_t *copy)
{
    DN_TRY(dn_ir_add_value(ir, DN_VALUE_RESULT, label, &plan->packed, copy));
    ir->values.items[*copy].constant = true;
    for (size_t t = 0; t < plan->move_count; t++) {
        plan->moves[t].values[DN_DESTINATION] = *copy;
        plan->moves[t].values[plan->moves[t].job.move.source] = source;
    }
    return dn_ir_add_terms(ir, label, plan->move_count, plan->moves);
}

/* What the backend wants for the node's weights, if it has any and they are constant. */
static dn_weight_layout wanted_layout(const dn_ir *ir, const dn_node *node)
{
    if (node->kind != DN_NODE_COMPUTE)
        return (dn_weight_layout){0};
    dn_term term;
    dn_term_load(node->terms, &term);
    if ((term.job.kind != DN_JOB_CONV && term.job.kind != DN_JOB_MATMUL) ||
        !ir->values.items[term.values[DN_WEIGHTS]].constant)
        return (dn_weight_layout){0};
    return dn_backend_weight_layout(ir->device->backend, &term.job);
}

/* Marks the values that a run reads as they are stored. Those stay on the device in any case, so a
 * copy would double them: an embedding table that is also the output's weights, for one. That does
 * not hold for a constant that its readers will compute from smaller ones. */
static void find_kept(const dn_ir *ir, bool *kept)
{
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        const bool repacks = wanted_layout(ir, node).order != DN_WEIGHTS_AS_STORED;
        for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
            kept[use.value] |= !repacks || use.walked - 1 != DN_WEIGHTS;
    }
    for (size_t n = 0; n < ir->load_count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        if (node->kind == DN_NODE_MOVE && dn_pass_expands(ir, node))
            kept[dn_node_result(node)] = false;
    }
}

static dunnage_status repack(dn_ir *ir, size_t n, const bool *kept)
{
    const dn_node node = ir->nodes.items[n]; /* The array may move. */
    const dn_weight_layout layout = wanted_layout(ir, &node);
    if (layout.order == DN_WEIGHTS_AS_STORED || kept[node.terms->values[DN_WEIGHTS]])
        return DUNNAGE_OK;

    dn_term term;
    repacking plan;
    plan.move_count = 0;
    dn_term_load(node.terms, &term);
    DN_TRY(plan_layout(layout, &term.job, &plan));
    if (plan.move_count == 0)
        return DUNNAGE_OK;
    DN_TRY(add_moves(ir, &plan, node.label, term.values[DN_WEIGHTS], &term.values[DN_WEIGHTS]));
    return dn_term_store(&term, node.terms);
}

typedef struct ranked_node {
    uint64_t rank;
    dn_node node;
} ranked_node;

static int compare_ranks(const void *left, const void *right)
{
    const ranked_node *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* Moves the nodes from `first_copy` on to the load, each right after the last writer of its source.
 * A source that was computed at load is then freed before the next is made. */
static dunnage_status place_copies(dn_ir *ir, size_t first_copy, const dn_usage *usages)
{
    ranked_node *ranked = DN_TABLE(ranked_node, ir->nodes.count);
    if (!ranked)
        return DN_FAIL_MEMORY();
    for (size_t n = 0; n < ir->nodes.count; n++) {
        const dn_node *node = &ir->nodes.items[n];
        uint64_t place = n + 1;
        if (n >= first_copy) {
            const dn_usage *source = &usages[node->terms->values[1]];
            place = source->writers ? source->last_write + 1 : 0;
        }
        ranked[n] = (ranked_node){place << 32 | n, *node};
    }
    qsort(ranked, ir->nodes.count, sizeof *ranked, compare_ranks);
    for (size_t n = 0; n < ir->nodes.count; n++)
        ir->nodes.items[n] = ranked[n].node;
    ir->load_count += ir->nodes.count - first_copy;
    free(ranked);
    return DUNNAGE_OK;
}

dunnage_status dn_pass_repack(dn_ir *ir)
{
    const size_t node_count = ir->nodes.count;
    dn_usage *usages = dn_usage_find(ir);
    bool *kept = DN_TABLE(bool, ir->values.count);
    dunnage_status status = usages && kept ? DUNNAGE_OK : DN_FAIL_MEMORY();
    if (!status)
        find_kept(ir, kept);
    for (size_t n = ir->load_count; !status && n < node_count; n++)
        status = repack(ir, n, kept);
    if (!status && ir->nodes.count > node_count)
        status = place_copies(ir, node_count, usages);
    free(usages);
    free(kept);
    return status;
}
