#include "runtime/transfer/host_array.h"

#include "base/integer.h"

static dunnage_status check_reach(const dn_view *view)
{
    int64_t reach = 0, along;
    for (int axis = 0; axis < view->rank; axis++) {
        DN_REQUIRE(DN_MUL_FITS(view->shape[axis] - 1, view->strides[axis], &along) &&
                       along >= -DN_MAX_ELEMENTS && along <= DN_MAX_ELEMENTS &&
                       (reach += dn_abs(along)) <= DN_MAX_ELEMENTS,
                   "strides %s reach past 2^55 elements",
                   dn_shape_text(view->rank, view->strides).text);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_host_array_describe(const dn_view *like, const int64_t *strides, const void *data,
                                      dn_host_array *array)
{
    DN_REQUIRE(data, "data is NULL");
    dn_view *view = &array->view;
    DN_TRY(dn_view_contiguous(like->dtype, like->rank, like->shape, view));
    if (strides) {
        for (int axis = 0; axis < view->rank; axis++)
            view->strides[axis] = view->shape[axis] > 1 ? strides[axis] : 0;
        DN_TRY(check_reach(view));
    }

    array->base = (uint8_t *)data;
    const int bits = dunnage_dtype_bits(view->dtype);
    if ((uintptr_t)data * 8 % (unsigned)bits != 0) {
        DN_REQUIRE(dn_view_is_contiguous(view), "strided %s data must be aligned to %d bytes",
                   dunnage_dtype_name(view->dtype), bits / 8);
        return DUNNAGE_OK;
    }
    uint64_t below = dn_dtype_bytes(view->dtype, -dn_view_span(view).first);
    below += ((uintptr_t)data - below) % 16;
    array->base -= below;
    view->offset = (int64_t)below * 8 / bits;
    return DUNNAGE_OK;
}

bool dn_view_is_whole_bytes(const dn_view *view)
{
    return dn_view_is_contiguous(view) &&
           (dunnage_dtype_bits(view->dtype) >= 8 || (view->offset | dn_view_count(view)) % 2 == 0);
}

static void copy_array(const dn_copier *copier, const dn_host_array *to, const dn_host_array *from,
                       bool streaming)
{
    if (dn_view_is_whole_bytes(&to->view) && dn_view_is_whole_bytes(&from->view)) {
        const dn_range target = dn_view_range(&to->view);
        dn_copier_copy(copier, to->base + target.begin,
                       from->base + dn_view_range(&from->view).begin, target.end - target.begin,
                       streaming);
        return;
    }
    dn_job job;
    dn_job_copy(&job, &to->view, &from->view);
    const dn_work work = {.job = &job, .addresses = {(uintptr_t)to->base, (uintptr_t)from->base}};
    dn_copier_move(copier, &work);
}

void dn_host_array_copy(const dn_copier *copier, const dn_host_array *to, const dn_host_array *from)
{
    copy_array(copier, to, from, false);
}

void dn_host_array_stream(const dn_copier *copier, const dn_host_array *to,
                          const dn_host_array *from)
{
    copy_array(copier, to, from, true);
}
