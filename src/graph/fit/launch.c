#include "graph/fit/launch.h"

#include "layout/strides.h"

/* A copy of a part of a value would not keep the alignment that a binding needs. */
static bool can_move(const dn_value *value, const dn_use *use)
{
    return dn_view_count(&use->view) > 0 && (use->alignment <= dn_dtype_bytes(use->view.dtype, 1) ||
                                             dn_view_bits(&use->view) == value->bits);
}

const dn_splits *dn_launch_load(const dn_ir *ir, const dn_node *node, dn_term *term)
{
    const dn_splits *splits = node->kind == DN_NODE_CALL ? dn_call_splits(node->call) : NULL;
    if (!splits)
        return NULL;
    *term = (dn_term){.job.kind = DN_JOB_MOVE};
    for (dn_use_cursor walk = {0}; dn_node_next(node, &walk);) {
        const dn_use *use = &node->uses[term->job.operand_count];
        if (!can_move(&ir->values.items[walk.value], use))
            return NULL;
        term->values[term->job.operand_count] = walk.value;
        term->job.operands[term->job.operand_count++] = use->view;
    }
    return splits;
}

static void narrow(dn_view *view, dn_axes axes, const dn_box *box)
{
    for (int axis = 0; axis < view->rank; axis++) {
        if (dn_axes_hold(axes, axis))
            dn_view_narrow(view, axis, box->start[axis], box->extent[axis]);
    }
}

void dn_launch_make_piece(const dn_splits *splits, const dn_job *job, const dn_box *box,
                          dn_job *piece)
{
    const dn_box launched = dn_splits_widen(splits, &job->operands[DN_DESTINATION], box);
    dn_job_assign(piece, job);
    narrow(&piece->operands[DN_DESTINATION], UINT32_MAX, box);
    for (int i = 1; i < job->operand_count; i++)
        narrow(&piece->operands[i], splits->whole_uses >> i & 1 ? 0 : dn_splits_axes(splits),
               &launched);
}

static dunnage_status add_launch(dn_ir *ir, const dn_node *node, const dn_box *launched,
                                 const dn_term *term)
{
    dn_use uses[DN_MAX_OPERANDS];
    dn_stored_term stored = *node->terms;
    stored.read_bytes = stored.written_bytes = 0;
    for (int i = 0; i < term->job.operand_count; i++) {
        const dn_view *view = &term->job.operands[i];
        uses[i] = node->uses[i];
        uses[i].view = *view;
        stored.values[i] = term->values[i];
        *(i == DN_DESTINATION ? &stored.written_bytes : &stored.read_bytes) +=
            dn_dtype_bytes(view->dtype, dn_view_count(view));
    }
    dn_node piece = {DN_NODE_CALL, node->label, .term_count = 1, .terms = &stored, .uses = uses};
    DN_TRY(dn_call_narrow(node->call, &node->uses[DN_DESTINATION].view, launched, &piece.call));
    const dunnage_status status = dn_ir_copy_node(ir, &piece);
    dn_call_release(piece.call);
    return status;
}

dunnage_status dn_launch_write(dn_ir *ir, const dn_node *node, const dn_box *box,
                               const dn_term *piece)
{
    const dn_view *whole = &node->uses[DN_DESTINATION].view;
    const dn_box launched = dn_splits_widen(dn_call_splits(node->call), whole, box);
    dn_view results = *whole;
    narrow(&results, UINT32_MAX, &launched);
    if (dn_view_same_shape(&results, &piece->job.operands[DN_DESTINATION]))
        return add_launch(ir, node, &launched, piece);

    /* In the halo the kernel takes the slice's edge for the tensor's, so it writes a temporary. */
    dn_term term = *piece;
    dn_view_pack_like(&results, whole);
    term.job.operands[DN_DESTINATION] = results;
    DN_TRY(dn_ir_add_value(ir, DN_VALUE_RESULT, node->label, &results, term.values));
    DN_TRY(add_launch(ir, node, &launched, &term));

    for (int axis = 0; axis < results.rank; axis++)
        dn_view_narrow(&results, axis, box->start[axis] - launched.start[axis], box->extent[axis]);
    dn_term copy = {.values = {piece->values[DN_DESTINATION], term.values[DN_DESTINATION]}};
    dn_job_copy(&copy.job, &piece->job.operands[DN_DESTINATION], &results);
    return dn_ir_add_terms(ir, node->label, 1, &copy);
}
