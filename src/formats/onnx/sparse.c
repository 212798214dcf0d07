/* Sparse initializers become dense ones when the model is opened. */
#include "base/integer.h"
#include "formats/onnx/model.h"

#include <inttypes.h>

/* A few bytes can declare any number of zeros. So a model's dense forms may together take this
 * much, and this many times their sparse ones. */
enum { FREE_BYTES = 64 * DN_MIB, MOST_GROWTH = 1024 };

static dunnage_status describe_dense(dn_bytes message, dunnage_dtype dtype, dn_ndarray *dense)
{
    int64_t shape[DN_MAX_RANK];
    int rank;
    DN_TRY(dn_onnx_read_dims(message, DN_SPARSE_DIMENSIONS, &rank, shape));
    return dn_ndarray_describe(dtype, rank, shape, dense);
}

/* Indices are [values], counted row-major, or [values, rank]. */
static dunnage_status fill(const dn_ndarray *values, const dn_ndarray *indices, dn_ndarray *dense)
{
    const bool flat = indices->rank == 1;
    const int each = flat ? 1 : dense->rank;
    if (values->count &&
        (indices->dtype != DUNNAGE_INT64 || indices->rank > 2 ||
         indices->shape[0] != values->count || indices->count != values->count * each))
        return DN_FAIL(DUNNAGE_BAD_FILE, "its %" PRId64 " values have %s indices of shape %s",
                       values->count, indices->dtype ? dunnage_dtype_name(indices->dtype) : "no",
                       dn_shape_text(indices->rank, indices->shape).text);
    DN_TRY(dn_ndarray_allocate(dense));
    for (int64_t i = 0; i < values->count; i++) {
        int64_t place = 0;
        for (int axis = 0; axis < each; axis++) {
            const int64_t index = dn_ndarray_integer(indices, i * each + axis);
            const int64_t extent = flat ? dense->count : dense->shape[axis];
            if (index < 0 || index >= extent)
                return DN_FAIL(DUNNAGE_BAD_FILE, "its index %" PRId64 " is outside %" PRId64, index,
                               extent);
            place = place * extent + index;
        }
        dn_ndarray_set(dense, place, dn_ndarray_get(values, i));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_make_dense(dunnage_model *model, dn_bytes message, const dn_ndarray *values,
                                  const dn_ndarray *indices, dn_ndarray *dense)
{
    DN_TRY(describe_dense(message, values->dtype, dense));
    if ((values->count && !values->data) || (indices->count && !indices->data))
        return DUNNAGE_OK; /* Its external data is missing, and it is only planned. */
    if (dense->size / MOST_GROWTH > values->size + indices->size)
        model->sparse_zero_bytes += dense->size - MOST_GROWTH * (values->size + indices->size);
    if (model->sparse_zero_bytes > FREE_BYTES)
        return DN_FAIL(
            DUNNAGE_UNSUPPORTED,
            "as a dense tensor it takes %zu bytes; the limit is %d times its sparse form",
            dense->size, MOST_GROWTH);
    return fill(values, indices, dense);
}
