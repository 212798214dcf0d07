/* Subscripts, by Python's rules. As in PyTorch, the axis of a list stays where it is. */
#include "explain.h"

#include <inttypes.h>

static int count_kind(const explain_step *step, explain_subscript_kind kind)
{
    int count = 0;
    for (int i = 0; i < step->subscript_count; i++)
        count += step->subscripts[i].kind == kind;
    return count;
}

static void slice(explain_call *call, int axis, explain_subscript bounds)
{
    /* Backwards from before the first, Python takes nothing where ONNX takes the first. */
    if (bounds.step < 0 && bounds.start < -dunnage_tensor_shape(call->x)[axis])
        bounds.start = bounds.end = 0;
    EXPLAIN_VIEW(call, dunnage_tensor_slice, axis, bounds.start, bounds.end, bounds.step);
}

void explain_gather(explain_call *call, int axis)
{
    const explain_step *step = call->step;
    /* A gather finds a bad index only when it runs, which a rehearsal's never does. */
    for (int i = 0; i < step->count && !call->failed; i++) {
        const int64_t extent = dunnage_tensor_shape(call->x)[axis];
        if (step->numbers[i] < -extent || step->numbers[i] >= extent)
            EXPLAIN_FAIL(call, "index %" PRId64 " is out of range for an axis of extent %" PRId64,
                         step->numbers[i], extent);
    }
    dunnage_tensor *indices = NULL;
    if (explain_try(call, dn_tensor_create_for(call->queue, DUNNAGE_INT64,
                                               DUNNAGE_LIST(step->count), &indices)) &&
        call->real)
        explain_try(call, dunnage_tensor_write(call->queue, indices, step->numbers,
                                               dunnage_tensor_byte_count(indices)));
    EXPLAIN_OP(call, dunnage_op_gather, indices, axis, NULL);
    dunnage_tensor_release(indices);
}

static void apply_subscripts(explain_call *call)
{
    const explain_step *step = call->step;
    const int rank = dunnage_tensor_rank(call->x), lists = count_kind(step, EXPLAIN_LIST);
    const int named = count_kind(step, EXPLAIN_POSITION) + count_kind(step, EXPLAIN_SLICE) + lists;
    if (named > rank)
        EXPLAIN_FAIL(call, "it indexes %d axes, and the tensor has %d", named, rank);
    if (count_kind(step, EXPLAIN_ELLIPSIS) > 1 || lists > 1)
        EXPLAIN_FAIL(call, "only one subscript may be %s", lists > 1 ? "a list" : "...");

    int axis = 0, list_axis = 0;
    for (int i = 0; i < step->subscript_count && !call->failed; i++) {
        const explain_subscript *subscript = &step->subscripts[i];
        switch (subscript->kind) {
        case EXPLAIN_POSITION:
            EXPLAIN_VIEW(call, dunnage_tensor_select, axis, subscript->start);
            break;
        case EXPLAIN_SLICE:
            slice(call, axis++, *subscript);
            break;
        case EXPLAIN_LIST:
            list_axis = axis++;
            break;
        case EXPLAIN_NEW_AXIS:
            EXPLAIN_VIEW(call, dunnage_tensor_unsqueeze, DUNNAGE_LIST(axis));
            axis++;
            break;
        case EXPLAIN_ELLIPSIS:
            axis += rank - named;
            break;
        }
    }
    if (lists) {
        explain_gather(call, list_axis);
        explain_because(call, "a list may name any positions, which no stride can step through");
    }
}

const explain_op explain_indexing = {
    .name = "[SUBSCRIPT,...]",
    .arguments = "",
    .help = "Python's: 2, 1:4, ::-1, None, ... and one list such as [2,0,1]",
    .apply = apply_subscripts,
    .most = EXPLAIN_MOST_NUMBERS,
    .reason = "positions and slices only move the offset and scale or drop strides",
};
