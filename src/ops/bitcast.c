/* A view of the same bytes as another type. */
#include "ops/view.h"

#include <dunnage/view.h>

#include <inttypes.h>

/* Counts a distance in elements of `to`. */
static dunnage_status rescale(const char *what, int64_t distance, dunnage_dtype from,
                              dunnage_dtype to, int64_t *result)
{
    const int64_t bits = distance * dunnage_dtype_bits(from);
    DN_REQUIRE(bits % dunnage_dtype_bits(to) == 0,
               "%s is %" PRId64 "; expected a multiple of %d, the number of %s in one %s", what,
               distance, dunnage_dtype_bits(to) / dunnage_dtype_bits(from),
               dunnage_dtype_name(from), dunnage_dtype_name(to));
    *result = bits / dunnage_dtype_bits(to);
    return DUNNAGE_OK;
}

/* Strides that are never taken, those of unit axes and of empty views, need not divide. */
static dunnage_status resize_elements(const dn_view *from, dunnage_dtype dtype, dn_view *to)
{
    DN_REQUIRE(from->rank > 0,
               "a tensor of rank 0 has no axis to make up for the sizes of %s and %s",
               dunnage_dtype_name(from->dtype), dunnage_dtype_name(dtype));
    const int last = from->rank - 1;
    dn_view resized = *from;
    DN_TRY(rescale("the last axis's extent", from->shape[last], from->dtype, dtype,
                   &resized.shape[last]));
    DN_TRY(dn_view_contiguous(dtype, resized.rank, resized.shape, to));
    if (dn_view_count(from) == 0)
        return DUNNAGE_OK;

    DN_REQUIRE(from->shape[last] == 1 || from->strides[last] == 1,
               "the last axis has stride %" PRId64 "; expected 1, since %s and %s differ in size",
               from->strides[last], dunnage_dtype_name(from->dtype), dunnage_dtype_name(dtype));
    for (int axis = 0; axis < last; axis++) {
        if (from->shape[axis] > 1)
            DN_TRY(
                rescale("a stride", from->strides[axis], from->dtype, dtype, &to->strides[axis]));
    }
    return rescale("the offset", from->offset, from->dtype, dtype, &to->offset);
}

static dunnage_status bitcast(const dunnage_tensor *tensor, dunnage_dtype dtype,
                              dunnage_tensor **view)
{
    DN_TRY(dn_view_check_handles(tensor, view));
    DN_TRY(dn_dtype_check(dtype));
    const bool same_size = dunnage_dtype_bits(dtype) == dunnage_dtype_bits(tensor->view.dtype);
    dn_view layout = tensor->view;
    layout.dtype = dtype;
    if (!same_size)
        DN_TRY(resize_elements(&tensor->view, dtype, &layout));
    DN_TRY(dn_tensor_wrap(tensor->storage, &layout, view));
    if (same_size)
        (*view)->channels = tensor->channels;
    return DUNNAGE_OK;
}

dunnage_status dunnage_tensor_bitcast(const dunnage_tensor *tensor, dunnage_dtype dtype,
                                      dunnage_tensor **view)
{
    return dn_within("bitcast", bitcast(tensor, dtype, view));
}
