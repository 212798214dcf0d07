#include "support/reals.h"

#include "backend/vulkan/device.h"
#include "layout/element.h"
#include "runtime/device/device.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_ELEMENTS = 16, GUARD_BYTE = 0x7f };

static double random_value(dunnage_dtype dtype)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    const double unit = (double)(state >> 11) * 0x1p-53;
    if (dn_dtype_is_float(dtype))
        return 2 * unit - 1;
    const double range = dtype == DUNNAGE_BOOL ? 2 : exp2(fmin(dunnage_dtype_bits(dtype), 20));
    return floor(unit * range) - (dn_dtype_is_signed_integer(dtype) ? range / 2 : 0);
}

/* Sets the strides and the offset, and returns the elements of the storage. */
static int64_t lay_out(dn_view *view, reals_layout layout)
{
    int order[DN_MAX_RANK];
    for (int i = 0; i < view->rank; i++) {
        order[i] = layout == COLUMN_MAJOR ? view->rank - 1 - i : i;
        if (layout == CHANNELS_LAST && i > 0)
            order[i] = i % (view->rank - 1) + 1;
    }
    int64_t stride = layout == SCATTERED ? 2 : 1;
    view->offset = GUARD_ELEMENTS + (layout == SCATTERED);
    for (int i = view->rank - 1; i >= 0; i--) {
        const int64_t extent = view->shape[order[i]] ? view->shape[order[i]] : 1;
        const bool flipped = layout == SCATTERED && i % 2;
        view->strides[order[i]] = flipped ? -stride : stride;
        view->offset += flipped ? (extent - 1) * stride : 0;
        stride = stride * extent + (layout == SCATTERED);
    }
    return stride + 2 * GUARD_ELEMENTS;
}

reals reals_create(const test_device *on, dunnage_dtype dtype, reals_layout layout, int rank,
                   const int64_t *shape)
{
    reals r = {.on = on};
    assert_ok(dn_view_contiguous(dtype, rank, shape, &r.view));
    const int64_t size = lay_out(&r.view, layout);
    assert_ok(dunnage_tensor_create(on->device, dtype, 1, &size, NULL, &r.storage));
    assert_ok(
        dunnage_tensor_restride(r.storage, rank, shape, r.view.strides, r.view.offset, &r.tensor));
    r.count = dn_view_count(&r.view);
    r.values = test_malloc((size_t)r.count * sizeof *r.values + 1);
    for (int64_t i = 0; i < r.count; i++)
        r.values[i] = random_value(dtype);
    reals_write(&r);
    return r;
}

void imitate_gpu(const test_device *on, bool imitate)
{
    dn_backend *backend = on->device->backend;
    if (backend->info.kind != DUNNAGE_DEVICE_SOFTWARE)
        return;
    dn_vk_limits *limits = &dn_vk_device_of(backend)->limits;
    limits->software = !imitate;
    limits->compute_units = imitate ? 16 : 2;
}

bool next_coordinates(int rank, const int64_t *shape, int64_t *at)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++at[axis] < shape[axis])
            return true;
        at[axis] = 0;
    }
    return false;
}

int64_t reals_index(const reals *r, const int64_t *at)
{
    int64_t index = 0;
    for (int axis = 0; axis < r->view.rank; axis++)
        index = index * r->view.shape[axis] + (r->view.shape[axis] == 1 ? 0 : at[axis]);
    return index;
}

/* The element at `at`, which then moves on to the next. */
static uint8_t *next_element(const reals *r, uint8_t *bytes, int64_t *at)
{
    int64_t offset = r->view.offset;
    for (int axis = 0; axis < r->view.rank; axis++)
        offset += at[axis] * r->view.strides[axis];
    next_coordinates(r->view.rank, r->view.shape, at);
    return bytes + dn_dtype_bytes(r->view.dtype, offset);
}

void reals_write(reals *r)
{
    const size_t size = dunnage_tensor_byte_count(r->storage);
    uint8_t *bytes = memset(test_malloc(size), GUARD_BYTE, size);
    int64_t at[DN_MAX_RANK] = {0};
    for (int64_t i = 0; i < r->count; i++) {
        const uint64_t bits = dn_element_from_scalar(dunnage_real(r->values[i]), r->view.dtype);
        r->values[i] = dn_element_to_double(bits, r->view.dtype);
        memcpy(next_element(r, bytes, at), &bits, dn_dtype_bytes(r->view.dtype, 1));
    }
    assert_ok(dunnage_tensor_write(r->on->queue, r->storage, bytes, size));
    test_free(bytes);
}

static double rounding_of(dunnage_dtype dtype)
{
    return dtype == DUNNAGE_FLOAT16 ? 0x1p-10 : dtype == DUNNAGE_BFLOAT16 ? 0x1p-7 : 0;
}

void reals_check(const reals *r, double tolerance)
{
    const size_t size = dunnage_tensor_byte_count(r->storage);
    const size_t element_size = dn_dtype_bytes(r->view.dtype, 1);
    uint8_t *bytes = test_malloc(size);
    assert_ok(dunnage_tensor_read(r->on->queue, r->storage, bytes, size));
    double largest = 0;
    for (int64_t i = 0; i < r->count; i++)
        largest = isfinite(r->values[i]) ? fmax(largest, fabs(r->values[i])) : largest;

    int64_t at[DN_MAX_RANK] = {0};
    for (int64_t i = 0; i < r->count; i++) {
        uint8_t *element = next_element(r, bytes, at);
        uint64_t bits = 0;
        memcpy(&bits, element, element_size);
        memset(element, GUARD_BYTE, element_size);
        const double got = dn_element_to_double(bits, r->view.dtype), wanted = r->values[i];
        const bool close = fabs(got - wanted) <= (tolerance + rounding_of(r->view.dtype)) * largest;
        if (!close && got != wanted && !(isnan(got) && isnan(wanted)))
            fail_msg("element %lld of %s %s is %.9g; expected %.9g", (long long)i,
                     dunnage_dtype_name(r->view.dtype),
                     dn_shape_text(r->view.rank, r->view.shape).text, got, wanted);
    }
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] != GUARD_BYTE)
            fail_msg("byte %zu, which is outside the result, was written", i);
    }
    test_free(bytes);
}

void reals_release(reals *r)
{
    dunnage_tensor_release(r->tensor);
    dunnage_tensor_release(r->storage);
    test_free(r->values);
}
