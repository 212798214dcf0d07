/* Between a caller's description of a quantization and the one that a tensor holds. */
#include "base/integer.h"
#include "base/sized.h"
#include "ops/parameters.h"
#include "ops/view.h"

#include <inttypes.h>

static dunnage_status check_types(const dunnage_quantization *given, dunnage_dtype stored)
{
    const int bits = dunnage_dtype_bits(stored);
    DN_REQUIRE(dn_dtype_is_integer(stored) ? bits <= 32 : dn_dtype_is_float(stored) && bits == 8,
               "%s cannot hold quantized values; expected an integer of up to 32 bits, or float8",
               dunnage_dtype_name(stored));
    DN_REQUIRE(given->scale, "scale is NULL");
    const dn_view *scale = &given->scale->view;
    DN_REQUIRE(scale->dtype == DUNNAGE_FLOAT32 || scale->dtype == DUNNAGE_FLOAT16 ||
                   scale->dtype == DUNNAGE_BFLOAT16,
               "scale is %s; expected float32, float16 or bfloat16",
               dunnage_dtype_name(scale->dtype));
    if (!given->zero_point)
        return DUNNAGE_OK;

    const dn_view *zero = &given->zero_point->view;
    DN_TRY(dn_op_check_dtype("zero point", given->zero_point, "the stored type", stored));
    DN_REQUIRE(!dn_tensor_is_quantized(given->zero_point), "zero point is itself quantized");
    DN_TRY(dn_tensor_check_unpacked("zero point", given->zero_point));
    DN_REQUIRE(
        dn_view_same_shape(zero, scale) || (dn_view_count(zero) == 1 && dn_view_count(scale) == 1),
        "zero point has shape %s; expected %s, as scale has",
        dn_shape_text(zero->rank, zero->shape).text, dn_shape_text(scale->rank, scale->shape).text);
    return DUNNAGE_OK;
}

static dunnage_status check_blocks(const dn_view *scale, const dn_view *view, int axis,
                                   int64_t block)
{
    if (block > 1)
        DN_TRY(dn_quantization_check_rank(view->rank));
    dn_view expected = *view;
    expected.shape[axis] = dn_divide_up(view->shape[axis], block);
    DN_REQUIRE(scale->rank == view->rank &&
                   dn_view_broadcast(scale, view->rank, expected.shape, &(dn_view){0}),
               "scale has shape %s; expected %s, for blocks of %" PRId64 " on axis %d of shape %s",
               dn_shape_text(scale->rank, scale->shape).text,
               dn_shape_text(view->rank, expected.shape).text, block, axis,
               dn_shape_text(view->rank, view->shape).text);
    return DUNNAGE_OK;
}

dunnage_status dn_quantization_read(const dunnage_quantization *description, const dn_view *view,
                                    dn_quantization *result)
{
    *result = (dn_quantization){0};
    dunnage_quantization given;
    DN_TRY(DN_SIZED_READ(description, &given));
    DN_TRY(check_types(&given, view->dtype));
    DN_REQUIRE(given.block >= 0, "block is %" PRId64 "; expected 0 or more", given.block);

    const dn_view *scale = &given.scale->view;
    dn_quantization kind = {{given.scale, given.zero_point}, 0, given.block};
    const bool whole = !given.block && scale->rank <= 1 && dn_view_count(scale) == 1;
    if (!whole)
        DN_TRY(dn_axis_resolve(given.axis, view->rank, &kind.axis));
    if (given.block)
        DN_TRY(check_blocks(scale, view, kind.axis, given.block));
    else if (!whole)
        DN_REQUIRE(scale->rank == 1 && scale->shape[0] == view->shape[kind.axis],
                   "scale has shape %s; expected [] or, for axis %d, [%" PRId64 "]",
                   dn_shape_text(scale->rank, scale->shape).text, kind.axis,
                   view->shape[kind.axis]);

    dn_view views[DN_PARAMETER_COUNT];
    dn_quantization_views(&kind, views);
    for (int i = 0; i < DN_PARAMETER_COUNT; i++) {
        int from[DN_MAX_RANK];
        for (int axis = 0; axis < view->rank; axis++) {
            if (dn_view_count(scale) == 1)
                from[axis] = DN_NEW_AXIS;
            else
                from[axis] = given.block ? axis : axis == kind.axis ? 0 : DN_NEW_AXIS;
        }
        views[i] = dn_view_rearrange(&views[i], view->rank, from);
    }
    return dn_quantization_through(&kind, views, result);
}

static dunnage_status check_devices(const dunnage_tensor *tensor,
                                    const dn_quantization *quantization)
{
    for (int i = 0; i < DN_PARAMETER_COUNT && quantization->parameters[i]; i++)
        DN_REQUIRE(quantization->parameters[i]->storage->device == tensor->storage->device,
                   "%s is on another device than the tensor", dn_parameter_name(i));
    return DUNNAGE_OK;
}

static dunnage_status with_quantization(const dunnage_tensor *tensor,
                                        const dunnage_quantization *given, dunnage_tensor **view)
{
    DN_TRY(dn_view_check_call(tensor, view));
    dn_quantization quantization = {0};
    dunnage_status status =
        given ? dn_quantization_read(given, &tensor->view, &quantization) : DUNNAGE_OK;
    if (!status)
        status = check_devices(tensor, &quantization);
    DN_TRY(dn_tensor_derive(status, tensor, &tensor->view, &quantization, view));
    (*view)->channels = tensor->channels;
    return DUNNAGE_OK;
}

dunnage_status dunnage_tensor_with_quantization(const dunnage_tensor *tensor,
                                                const dunnage_quantization *quantization,
                                                dunnage_tensor **view)
{
    return dn_within("with_quantization", with_quantization(tensor, quantization, view));
}

/* The view of a parameter in the shape that the description's kind asks for. */
static dn_view described_view(const dunnage_tensor *tensor, const dunnage_quantization *kind,
                              int parameter)
{
    const dn_view *view = &tensor->quantization.parameters[parameter]->view;
    if (!kind->block)
        return dn_view_rearrange(view, dn_quantization_axes(&tensor->quantization) ? 1 : 0,
                                 &kind->axis);
    dn_view shape = tensor->view;
    shape.shape[kind->axis] = dn_divide_up(shape.shape[kind->axis], kind->block);
    dn_view_broadcast(view, shape.rank, shape.shape, &shape);
    return shape;
}

static dunnage_status describe(const dunnage_tensor *tensor, dunnage_quantization *description)
{
    DN_REQUIRE(tensor, "tensor is NULL");
    const dn_quantization *held = &tensor->quantization;
    const dn_axes axes = dn_quantization_axes(held);
    dunnage_quantization kind = {.axis = axes ? __builtin_ctz(axes) : 0};
    if (dn_quantization_has_blocks(held)) {
        kind.axis = held->axis;
        kind.block = held->block;
    } else if (__builtin_popcount(axes) > 1) {
        kind.block = 1;
    }

    dunnage_tensor **handles[DN_PARAMETER_COUNT] = {&kind.scale, &kind.zero_point};
    dunnage_status status = DUNNAGE_OK;
    for (int i = 0; !status && i < DN_PARAMETER_COUNT && held->parameters[i]; i++) {
        const dn_view view = described_view(tensor, &kind, i);
        status = dn_tensor_wrap(held->parameters[i]->storage, &view, handles[i]);
    }
    if (!status)
        status = DN_SIZED_WRITE(description, &kind);
    for (int i = 0; status && i < DN_PARAMETER_COUNT; i++)
        dunnage_tensor_release(*handles[i]);
    return status;
}

dunnage_status dunnage_tensor_get_quantization(const dunnage_tensor *tensor,
                                               dunnage_quantization *quantization)
{
    return dn_within("get_quantization", describe(tensor, quantization));
}
