#include "ops/view.h"

#include "base/integer.h"
#include "ops/packed.h"
#include "ops/parameters.h"

#include <dunnage/tools.h>
#include <dunnage/view.h>

#include <inttypes.h>
#include <stdlib.h>

dunnage_status dn_view_check_handles(const dunnage_tensor *tensor, dunnage_tensor *const *view)
{
    DN_REQUIRE(tensor, "tensor is NULL");
    DN_REQUIRE(view, "view is NULL; expected somewhere to put the handle");
    return DUNNAGE_OK;
}

dunnage_status dn_view_check_call(const dunnage_tensor *tensor, dunnage_tensor *const *view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    return dn_tensor_check_unpacked("the tensor", tensor);
}

dunnage_status dn_tensor_derive(dunnage_status status, const dunnage_tensor *tensor,
                                const dn_view *layout, dn_quantization *quantization,
                                dunnage_tensor **view)
{
    if (!status)
        status = dn_tensor_wrap(tensor->storage, layout, view);
    if (!status)
        (*view)->quantization = *quantization;
    else
        dn_quantization_release(quantization);
    return status;
}

static dunnage_status rearrange(const dunnage_tensor *tensor, int rank, const int *from,
                                dunnage_tensor **view)
{
    const dn_view layout = dn_view_rearrange(&tensor->view, rank, from);
    if (tensor->quantization.block > 1)
        DN_TRY(dn_quantization_check_rank(rank));
    dn_quantization quantization;
    DN_TRY(dn_tensor_derive(
        dn_quantization_rearrange(&tensor->quantization, rank, from, &quantization), tensor,
        &layout, &quantization, view));
    for (int axis = 0; dn_tensor_is_packed(tensor) && axis < rank; axis++) {
        if (from[axis] == tensor->packing.axis)
            dn_tensor_set_packing(*view, tensor->packing.format, axis);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_tensor_slice(const dunnage_tensor *tensor, int axis, dn_slice slice,
                               dunnage_tensor **view)
{
    if (dn_tensor_is_packed(tensor) && axis == tensor->packing.axis)
        DN_TRY(dn_packed_slice(tensor, &slice));
    dn_view layout = tensor->view;
    dn_view_slice(&layout, axis, slice);
    dn_quantization quantization;
    DN_TRY(
        dn_tensor_derive(dn_quantization_slice(&tensor->quantization, axis, slice, &quantization),
                         tensor, &layout, &quantization, view));
    if (dn_tensor_is_packed(tensor))
        dn_tensor_set_packing(*view, tensor->packing.format, tensor->packing.axis);
    const bool whole = slice.count == tensor->view.shape[axis] && slice.step == 1;
    (*view)->channels = dn_channels_after(tensor, whole ? 0 : 1u << axis);
    return DUNNAGE_OK;
}

static dunnage_status drop_axes(const dunnage_tensor *tensor, dn_axes axes, dunnage_tensor **view)
{
    int from[DN_MAX_RANK], rank = 0;
    for (int axis = 0; axis < tensor->view.rank; axis++) {
        if (!dn_axes_hold(axes, axis))
            from[rank++] = axis;
    }
    return rearrange(tensor, rank, from, view);
}

static dunnage_status add_axes(const dunnage_tensor *tensor, int rank, dn_axes axes,
                               dunnage_tensor **view)
{
    int from[DN_MAX_RANK];
    for (int axis = 0, next = 0; axis < rank; axis++)
        from[axis] = dn_axes_hold(axes, axis) ? DN_NEW_AXIS : next++;
    return rearrange(tensor, rank, from, view);
}

static dunnage_status squeeze(const dunnage_tensor *tensor, int count, const int64_t *list,
                              dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    dn_axes axes;
    DN_TRY(dn_axes_resolve(count, list, tensor->view.rank, &axes));
    for (int axis = 0; axis < tensor->view.rank; axis++)
        DN_REQUIRE(!dn_axes_hold(axes, axis) || dunnage_tensor_shape(tensor)[axis] == 1,
                   "axis %d has extent %" PRId64 "; expected 1", axis,
                   dunnage_tensor_shape(tensor)[axis]);
    return drop_axes(tensor, axes, view);
}

dunnage_status dunnage_tensor_squeeze(const dunnage_tensor *tensor, int count, const int64_t *axes,
                                      dunnage_tensor **view)
{
    return dn_within("squeeze", squeeze(tensor, count, axes, view));
}

static dunnage_status unsqueeze(const dunnage_tensor *tensor, int count, const int64_t *list,
                                dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    if (count > DN_MAX_RANK - tensor->view.rank)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "%d more axes on rank %d pass the limit of %d", count,
                       tensor->view.rank, DN_MAX_RANK);
    dn_axes axes;
    DN_TRY(dn_axes_resolve(count, list, tensor->view.rank + count, &axes));
    return add_axes(tensor, tensor->view.rank + count, axes, view);
}

dunnage_status dunnage_tensor_unsqueeze(const dunnage_tensor *tensor, int count,
                                        const int64_t *axes, dunnage_tensor **view)
{
    return dn_within("unsqueeze", unsqueeze(tensor, count, axes, view));
}

static dunnage_status permute(const dunnage_tensor *tensor, int rank, const int64_t *list,
                              dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    DN_REQUIRE(rank == tensor->view.rank, "%d axes are given; expected %d, the tensor's rank", rank,
               tensor->view.rank);
    dn_axes axes;
    DN_TRY(dn_axes_resolve(rank, list, rank, &axes));
    int from[DN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        from[axis] = (int)dn_floor_mod(list[axis], rank);
    return rearrange(tensor, rank, from, view);
}

dunnage_status dunnage_tensor_permute(const dunnage_tensor *tensor, int rank, const int64_t *axes,
                                      dunnage_tensor **view)
{
    return dn_within("permute", permute(tensor, rank, axes, view));
}

static dunnage_status slice_axis(const dunnage_tensor *tensor, int axis, int64_t start, int64_t end,
                                 int64_t step, dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    DN_TRY(dn_axis_resolve(axis, tensor->view.rank, &axis));
    DN_REQUIRE(step != 0, "step is 0");
    return dn_tensor_slice(
        tensor, axis, dn_slice_resolve(dunnage_tensor_shape(tensor)[axis], start, end, step), view);
}

dunnage_status dunnage_tensor_slice(const dunnage_tensor *tensor, int axis, int64_t start,
                                    int64_t end, int64_t step, dunnage_tensor **view)
{
    return dn_within("slice", slice_axis(tensor, axis, start, end, step, view));
}

static dunnage_status resolve_position(const dunnage_tensor *tensor, int axis, int64_t *index)
{
    const int64_t extent = dunnage_tensor_shape(tensor)[axis];
    if (*index < -extent || *index >= extent)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                       "index %" PRId64 " is out of range for axis %d, of extent %" PRId64, *index,
                       axis, extent);
    *index += *index < 0 ? extent : 0;
    return DUNNAGE_OK;
}

static dunnage_status select_position(const dunnage_tensor *tensor, int axis, int64_t index,
                                      dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    DN_TRY(dn_axis_resolve(axis, tensor->view.rank, &axis));
    DN_TRY(resolve_position(tensor, axis, &index));
    dunnage_tensor *one;
    DN_TRY(dn_tensor_slice(tensor, axis, (dn_slice){index, 1, 1}, &one));
    const dunnage_status status = drop_axes(one, 1u << axis, view);
    dunnage_tensor_release(one);
    return status;
}

dunnage_status dunnage_tensor_select(const dunnage_tensor *tensor, int axis, int64_t index,
                                     dunnage_tensor **view)
{
    return dn_within("select", select_position(tensor, axis, index, view));
}

static dunnage_status flip(const dunnage_tensor *tensor, int count, const int64_t *list,
                           dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    dn_axes axes;
    DN_TRY(dn_axes_resolve(count, list, tensor->view.rank, &axes));
    dunnage_tensor *flipped = dn_tensor_share(tensor);
    for (int axis = 0; axis < tensor->view.rank; axis++) {
        if (!dn_axes_hold(axes, axis))
            continue;
        dunnage_tensor *before = flipped;
        const dunnage_status status = dn_tensor_slice(
            before, axis, dn_slice_resolve(dunnage_tensor_shape(before)[axis], -1, INT64_MIN, -1),
            &flipped);
        dunnage_tensor_release(before);
        DN_TRY(status);
    }
    *view = flipped;
    return DUNNAGE_OK;
}

dunnage_status dunnage_tensor_flip(const dunnage_tensor *tensor, int count, const int64_t *axes,
                                   dunnage_tensor **view)
{
    return dn_within("flip", flip(tensor, count, axes, view));
}

dunnage_status dn_tensor_broadcast(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                                   dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    DN_TRY(dn_shape_check(rank, shape));
    if (dn_tensor_is_packed(tensor))
        return dn_packed_broadcast(tensor, rank, shape, view);
    dn_view layout;
    DN_TRY(dn_op_broadcast(&tensor->view, rank, shape, &layout));
    DN_TRY(add_axes(tensor, rank, (1u << (rank - tensor->view.rank)) - 1, view));
    (*view)->view = layout;
    return DUNNAGE_OK;
}

dunnage_status dunnage_tensor_broadcast(const dunnage_tensor *tensor, int rank,
                                        const int64_t *shape, dunnage_tensor **view)
{
    return dn_within("broadcast", dn_tensor_broadcast(tensor, rank, shape, view));
}

static dunnage_status check_extents(int count, const int64_t *extents, int64_t total)
{
    int64_t left = total;
    for (int i = 0; i < count; i++) {
        DN_REQUIRE(extents[i] >= 0 && extents[i] <= left,
                   "extent %d is %" PRId64 "; expected 0 to %" PRId64 ", which is what is left", i,
                   extents[i], left);
        left -= extents[i];
    }
    DN_REQUIRE(left == 0, "the extents add up to %" PRId64 "; expected %" PRId64, total - left,
               total);
    return DUNNAGE_OK;
}

static dunnage_status split(const dunnage_tensor *tensor, int axis, int count,
                            const int64_t *extents, dunnage_tensor **views)
{
    DN_TRY(dn_view_check_handles(tensor, views));
    DN_TRY(dn_axis_resolve(axis, tensor->view.rank, &axis));
    DN_REQUIRE(count > 0, "count is %d; expected 1 or more", count);
    const int64_t total = dunnage_tensor_shape(tensor)[axis], even = dn_divide_up(total, count);
    if (extents)
        DN_TRY(check_extents(count, extents, total));

    /* Made aside, since a failure must leave `views` as it was. */
    dunnage_tensor **parts = calloc((size_t)count, sizeof(dunnage_tensor *));
    if (!parts)
        return DN_FAIL_MEMORY();
    dunnage_status status = DUNNAGE_OK;
    for (int64_t i = 0, start = 0; !status && i < count; i++) {
        const int64_t extent = extents ? extents[i] : DN_MIN(even, total - start);
        status = dn_tensor_slice(tensor, axis, (dn_slice){start, extent, 1}, &parts[i]);
        start += extent;
    }
    for (int i = 0; i < count; i++) {
        if (status)
            dunnage_tensor_release(parts[i]);
        else
            views[i] = parts[i];
    }
    free(parts);
    return status;
}

dunnage_status dunnage_tensor_split(const dunnage_tensor *tensor, int axis, int count,
                                    const int64_t *extents, dunnage_tensor **views)
{
    return dn_within("split", split(tensor, axis, count, extents, views));
}

static dunnage_status restride(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                               const int64_t *strides, int64_t offset, dunnage_tensor **view)
{
    DN_TRY(dn_view_check_call(tensor, view));
    dn_view layout;
    DN_TRY(dn_view_contiguous(tensor->view.dtype, rank, shape, &layout));
    DN_REQUIRE(strides || rank == 0, "strides is NULL; expected %d of them", rank);
    int from[DN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        layout.strides[axis] = strides[axis];
        from[axis] = DN_NEW_AXIS;
    }
    layout.offset = offset;
    const uint64_t bits = (uint64_t)dunnage_dtype_bits(layout.dtype);
    DN_TRY(dn_view_check_bounds(&layout, (int64_t)(tensor->storage->size * 8 / bits)));
    if (dn_quantization_axes(&tensor->quantization))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "explicit strides can carry only a quantization of the whole tensor");

    dn_quantization quantization;
    return dn_tensor_derive(
        dn_quantization_rearrange(&tensor->quantization, rank, from, &quantization), tensor,
        &layout, &quantization, view);
}

dunnage_status dunnage_tensor_restride(const dunnage_tensor *tensor, int rank, const int64_t *shape,
                                       const int64_t *strides, int64_t offset,
                                       dunnage_tensor **view)
{
    return dn_within("restride", restride(tensor, rank, shape, strides, offset, view));
}

dunnage_status dn_tensor_element_offset(const dunnage_tensor *tensor, const int64_t *coordinate,
                                        int64_t *offset)
{
    DN_TRY(dn_tensor_check_unpacked("the tensor", tensor));
    *offset = tensor->view.offset;
    for (int axis = 0; axis < tensor->view.rank; axis++) {
        int64_t index = coordinate[axis];
        DN_TRY(resolve_position(tensor, axis, &index));
        *offset += index * tensor->view.strides[axis];
    }
    return DUNNAGE_OK;
}

static dunnage_status byte_offset(const dunnage_tensor *tensor, const int64_t *coordinate,
                                  uint64_t *offset)
{
    DN_REQUIRE(tensor, "tensor is NULL");
    DN_REQUIRE(coordinate || tensor->view.rank == 0, "coordinate is NULL");
    DN_REQUIRE(offset, "offset is NULL; expected somewhere to put it");
    int64_t position;
    DN_TRY(dn_tensor_element_offset(tensor, coordinate, &position));
    *offset = dn_span_bytes((dn_span){position, position}, tensor->view.dtype).begin;
    return DUNNAGE_OK;
}

dunnage_status dunnage_tensor_get_byte_offset(const dunnage_tensor *tensor,
                                              const int64_t *coordinate, uint64_t *offset)
{
    return dn_within("get_byte_offset", byte_offset(tensor, coordinate, offset));
}
