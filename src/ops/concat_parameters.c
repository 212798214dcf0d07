/* The quantization of a concat that changes no stored value. */
#include "base/integer.h"
#include "ops/concat.h"
#include "ops/view.h"

/* A part with no position on the axis has no say. */
static bool counts(dn_parts parts, size_t index)
{
    return parts.tensors[index]->view.shape[parts.axis] > 0;
}

/* What the parts' parameters have in common. */
typedef struct survey {
    const dn_quantization *first;
    const dn_quantization *blocked; /* The first with blocks, if any. */
    dn_axes axes;                   /* Along which any of them vary. */
    bool same, has_zero_point;
} survey;

static dunnage_status survey_parts(dn_parts parts, survey *found)
{
    size_t first = 0;
    while (first + 1 < parts.count && !counts(parts, first))
        first++;
    *found = (survey){.first = &parts.tensors[first]->quantization, .same = true};
    const dunnage_tensor *model = found->first->parameters[DN_SCALE];
    for (size_t i = first; i < parts.count; i++) {
        if (!counts(parts, i))
            continue;
        const dn_quantization *own = &parts.tensors[i]->quantization;
        const dunnage_tensor *scale = own->parameters[DN_SCALE];
        DN_REQUIRE(!scale == !model, "only one of sources %zu and %zu is quantized", first, i);
        DN_REQUIRE(!scale || scale->view.dtype == model->view.dtype,
                   "the scales of sources %zu and %zu differ in type", first, i);
        found->axes |= dn_quantization_axes(own);
        found->same &= dn_quantization_equal(own, found->first);
        found->has_zero_point |= own->parameters[DN_ZERO_POINT] != NULL;
        if (!found->blocked && own->block > 1)
            found->blocked = own;
    }
    return DUNNAGE_OK;
}

/* Whether all parts fit the blocks of `model`, and none starts within one. */
static bool blocks_survive(dn_parts parts, const dn_quantization *model)
{
    int64_t start = 0;
    for (size_t i = 0; i < parts.count; i++) {
        if (!counts(parts, i))
            continue;
        const dn_quantization *own = &parts.tensors[i]->quantization;
        const bool alike = own->axis == model->axis && own->block == model->block;
        if (!alike && (dn_quantization_has_blocks(own) ||
                       dn_axes_hold(dn_quantization_axes(own), model->axis)))
            return false;
        if (start % dn_quantization_block(model, parts.axis) != 0)
            return false;
        start += parts.tensors[i]->view.shape[parts.axis];
    }
    return true;
}

/* One parameter of one part, with every position that it has in the result. */
static dunnage_status stretch(dunnage_queue *queue, const dunnage_tensor *part, int parameter,
                              dn_axes axes, const dn_quantization *joined, dunnage_tensor **result)
{
    dn_view shape = part->view;
    dn_view_collapse(&shape, ~axes);
    shape.shape[joined->axis] = dn_divide_up(shape.shape[joined->axis], DN_MAX(joined->block, 1));

    dn_quantization own;
    dunnage_status status = dn_quantization_unblock(queue, &part->quantization, &part->view,
                                                    joined->block > 1 ? 0 : ~0u, &own);
    if (!status && own.parameters[parameter]) {
        status = dn_tensor_broadcast(own.parameters[parameter], shape.rank, shape.shape, result);
    } else if (!status) {
        dn_view_pack_like(&shape, &part->view);
        status = dn_tensor_create_on(queue, &shape, result);
        if (!status)
            status = dunnage_op_fill(queue, *result, dunnage_integer(0));
    }
    dn_quantization_release(&own);
    return status;
}

static dunnage_status join_parameter(dunnage_queue *queue, dn_parts parts, int parameter,
                                     dn_axes axes, dn_quantization *joined)
{
    dunnage_tensor **stretched;
    DN_TRY(dn_tensors_create(parts.count, &stretched));
    size_t count = 0;
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < parts.count; i++) {
        if (counts(parts, i))
            status = stretch(queue, parts.tensors[i], parameter, axes, joined, &stretched[count++]);
    }
    if (!status)
        status = dunnage_op_concat(queue, count, stretched, parts.axis, NULL,
                                   &joined->parameters[parameter]);
    dn_tensors_release(parts.count, stretched);
    return status;
}

dunnage_status dn_quantization_join(dunnage_queue *queue, dn_parts parts, bool per_axis,
                                    dn_quantization *result)
{
    *result = (dn_quantization){0};
    survey found;
    DN_TRY(survey_parts(parts, &found));
    if (found.same && !dn_axes_hold(found.axes, parts.axis)) {
        *result = dn_quantization_retain(found.first);
        return DUNNAGE_OK;
    }
    DN_REQUIRE(per_axis || dn_axes_hold(found.axes, parts.axis) ||
                   (found.blocked && found.blocked->axis == parts.axis),
               "the sources do not share their quantization parameters; choose a policy, to "
               "requantize or to keep parameters per axis");

    if (found.blocked && blocks_survive(parts, found.blocked)) {
        result->axis = found.blocked->axis;
        result->block = found.blocked->block;
    }
    const dn_axes axes = found.axes | 1u << parts.axis;
    DN_TRY(join_parameter(queue, parts, DN_SCALE, axes, result));
    return found.has_zero_point ? join_parameter(queue, parts, DN_ZERO_POINT, axes, result)
                                : DUNNAGE_OK;
}
