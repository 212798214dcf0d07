#include "formats/ndarray.h"

#include "base/integer.h"
#include "layout/element.h"

#include <dunnage/tensor.h>

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static_assert((int)DN_NDARRAY_MAX_RANK == DN_MAX_RANK, "a host array holds any tensor");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files' elements are used in place");

dunnage_status dn_ndarray_describe(dunnage_dtype dtype, int rank, const int64_t *shape,
                                   dn_ndarray *array)
{
    dn_view view;
    DN_TRY(dn_view_contiguous(dtype, rank, shape, &view));
    *array = (dn_ndarray){.dtype = dtype, .rank = rank, .count = dn_view_count(&view)};
    memcpy(array->shape, view.shape, sizeof view.shape);
    array->size = dn_dtype_bytes(dtype, array->count);
    return DUNNAGE_OK;
}

dunnage_status dn_ndarray_allocate(dn_ndarray *array)
{
    array->data = array->owned = calloc(DN_MAX(array->size, 1), 1);
    return array->owned ? DUNNAGE_OK : DN_FAIL_MEMORY();
}

dunnage_status dn_ndarray_create(dunnage_dtype dtype, int rank, const int64_t *shape,
                                 dn_ndarray *array)
{
    DN_TRY(dn_ndarray_describe(dtype, rank, shape, array));
    return dn_ndarray_allocate(array);
}

dunnage_status dn_ndarray_create_like(const dunnage_tensor *tensor, dn_ndarray *array)
{
    return dn_ndarray_create(dunnage_tensor_dtype(tensor), dunnage_tensor_rank(tensor),
                             dunnage_tensor_shape(tensor), array);
}

void dn_ndarray_free(dn_ndarray *array)
{
    free(array->owned);
    *array = (dn_ndarray){0};
}

uint64_t dn_ndarray_get(const dn_ndarray *array, int64_t index)
{
    const uint8_t *bytes = array->data;
    const int width = dunnage_dtype_bits(array->dtype) / 8;
    if (width == 0)
        return bytes[index / 2] >> index % 2 * 4 & 15;
    uint64_t bits = 0;
    memcpy(&bits, bytes + index * width, (size_t)width);
    return bits;
}

void dn_ndarray_set(dn_ndarray *array, int64_t index, uint64_t bits)
{
    uint8_t *bytes = array->owned;
    const int width = dunnage_dtype_bits(array->dtype) / 8;
    if (width == 0) {
        const int shift = (int)(index % 2 * 4);
        bytes[index / 2] = (uint8_t)((bytes[index / 2] & ~(15 << shift)) | (bits & 15) << shift);
    } else {
        memcpy(bytes + index * width, &bits, (size_t)width);
    }
}

double dn_ndarray_real(const dn_ndarray *array, int64_t index)
{
    return dn_element_to_double(dn_ndarray_get(array, index), array->dtype);
}

int64_t dn_ndarray_integer(const dn_ndarray *array, int64_t index)
{
    const uint64_t bits = dn_ndarray_get(array, index);
    return (int64_t)dn_element_cast(bits, array->dtype, DUNNAGE_INT64, false);
}

dunnage_scalar dn_ndarray_scalar(const dn_ndarray *array, int64_t index)
{
    if (dn_dtype_is_float(array->dtype))
        return dunnage_real(dn_ndarray_real(array, index));
    return (dunnage_scalar){
        .dtype = array->dtype == DUNNAGE_UINT64 ? DUNNAGE_UINT64 : DUNNAGE_INT64,
        .integer = dn_ndarray_integer(array, index),
    };
}

void dn_ndarray_set_scalar(dn_ndarray *array, int64_t index, dunnage_scalar value)
{
    dn_ndarray_set(array, index, dn_element_from_scalar(value, array->dtype));
}

bool dn_ndarray_is_finite(const dn_ndarray *array)
{
    if (!dn_dtype_is_float(array->dtype))
        return true;
    /* Infinity's bits, or NaN's in a type without it, are set in all such elements and no other. */
    const uint64_t special = dn_element_from_scalar(dunnage_real(INFINITY), array->dtype);
    for (int64_t i = 0; i < array->count; i++) {
        if ((dn_ndarray_get(array, i) & special) == special)
            return false;
    }
    return true;
}

static bool same_integer(const dn_ndarray *a, const dn_ndarray *b, int64_t index)
{
    return dn_ndarray_integer(a, index) == dn_ndarray_integer(b, index) &&
           (dn_ndarray_real(a, index) < 0) == (dn_ndarray_real(b, index) < 0);
}

dunnage_status dn_ndarray_convert(dn_ndarray *array, dunnage_dtype dtype)
{
    if (array->dtype == dtype)
        return DUNNAGE_OK;
    DN_REQUIRE(dn_dtype_is_float(array->dtype) == dn_dtype_is_float(dtype),
               "its type is %s; expected %s", dunnage_dtype_name(array->dtype),
               dunnage_dtype_name(dtype));

    dn_ndarray result;
    DN_TRY(dn_ndarray_create(dtype, array->rank, array->shape, &result));
    for (int64_t i = 0; i < array->count; i++) {
        dn_ndarray_set(&result, i,
                       dn_element_cast(dn_ndarray_get(array, i), array->dtype, dtype, false));
        if (!dn_dtype_is_float(dtype) && !same_integer(array, &result, i)) {
            dn_ndarray_free(&result);
            return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                           "element %" PRId64 " is %.0f, which does not fit the expected %s", i,
                           dn_ndarray_real(array, i), dunnage_dtype_name(dtype));
        }
    }
    dn_ndarray_free(array);
    *array = result;
    return DUNNAGE_OK;
}
