#include "base/integer.h"
#include "base/sized.h"
#include "layout/strides.h"
#include "runtime/sharing/coherence.h"
#include "runtime/user/use.h"

#include <dunnage/buffer.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_AXES = 3 };

struct dunnage_buffer {
    dn_refcount references;
    dn_storage *storage;
    int rank;     /* The view may have one axis more, across an element. */
    dn_view view; /* Of all of it. */
    _Atomic(uint8_t *) array;
};

struct dunnage_accessor {
    dn_storage *storage; /* Retained. */
    dn_command *hold;
    dn_view view;
    dunnage_host_view host;
};

static dunnage_status describe(size_t element_size, int rank, const int64_t *shape,
                               dunnage_dtype dtype, dn_view *view)
{
    DN_REQUIRE(rank >= 1 && rank <= MOST_AXES && shape,
               "the shape has %d axes; expected a list of 1 to %d", rank, MOST_AXES);
    DN_TRY(dn_dtype_check(dtype));
    const size_t part = (size_t)dunnage_dtype_bits(dtype) / 8;
    DN_REQUIRE(part && element_size && element_size % part == 0 && element_size <= INT64_MAX,
               "element_size is %zu; expected a whole number of %s, a type of 8 bits or more",
               element_size, dunnage_dtype_name(dtype));
    int64_t extents[MOST_AXES + 1];
    memcpy(extents, shape, (size_t)rank * sizeof *shape);
    extents[rank] = (int64_t)(element_size / part);
    return dn_view_contiguous(dtype, rank + (element_size > part), extents, view);
}

static dunnage_status create(dunnage_device *device, size_t element_size, int rank,
                             const int64_t *shape, const dunnage_buffer_options *given,
                             dunnage_buffer **buffer)
{
    DN_REQUIRE(device, "device is NULL");
    DN_REQUIRE(buffer, "buffer is NULL; expected where to put it");
    dunnage_buffer_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    dn_view view;
    DN_TRY(
        describe(element_size, rank, shape, options.dtype ? options.dtype : DUNNAGE_UINT8, &view));

    dunnage_buffer *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    *made = (dunnage_buffer){.references = 1, .rank = rank, .view = view, .array = options.array};
    const dunnage_status status =
        dn_coherent_storage_create(device, dn_view_range(&view).end, options.array, &made->storage);
    if (status)
        free(made);
    else
        *buffer = made;
    return status;
}

dunnage_status dunnage_buffer_create(dunnage_device *device, size_t element_size, int rank,
                                     const int64_t *shape, const dunnage_buffer_options *options,
                                     dunnage_buffer **buffer)
{
    return dn_within("buffer_create", create(device, element_size, rank, shape, options, buffer));
}

dunnage_buffer *dunnage_buffer_retain(dunnage_buffer *buffer)
{
    if (buffer)
        dn_refcount_retain(&buffer->references);
    return buffer;
}

void dunnage_buffer_release(dunnage_buffer *buffer)
{
    if (!buffer || !dn_refcount_release(&buffer->references))
        return;
    dn_storage_release(buffer->storage);
    free(buffer);
}

static dunnage_status write_back(dunnage_buffer *buffer, dn_runs *runs)
{
    const dn_storage *storage = buffer->storage;
    uint8_t *array = buffer->array;
    dn_command *hold;
    DN_TRY(dn_coherent_changes(storage, runs));
    DN_TRY(dn_coherent_hold(storage, runs, DUNNAGE_ACCESS_READ, &hold));
    for (size_t i = 0; array && i < runs->count; i++) {
        const dn_range run = runs->items[i];
        memcpy(array + run.begin, dn_coherent_data(storage) + run.begin, run.end - run.begin);
    }
    buffer->array = NULL;
    dn_scheduler_end_hold(storage->device->scheduler, hold);
    return DUNNAGE_OK;
}

dunnage_status dunnage_buffer_finish(dunnage_buffer *buffer)
{
    DN_REQUIRE(buffer, "buffer_finish: buffer is NULL");
    dn_runs runs = {0};
    const dunnage_status status = write_back(buffer, &runs);
    free(runs.items);
    return dn_within("buffer_finish", status);
}

static dunnage_status select_range(const dunnage_buffer *buffer, const int64_t *start,
                                   const int64_t *count, dn_view *view)
{
    DN_REQUIRE(buffer, "buffer is NULL");
    *view = buffer->view;
    for (int axis = 0; axis < buffer->rank; axis++) {
        const int64_t extent = view->shape[axis], first = start ? start[axis] : 0;
        const int64_t length = count ? count[axis] : extent - DN_MAX(first, 0);
        if (first < 0 || first > extent || length < 0 || length > extent - first)
            return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                           "%" PRId64 " elements from %" PRId64
                           " on axis %d, whose extent is %" PRId64,
                           length, first, axis, extent);
        dn_view_narrow(view, axis, first, length);
    }
    return DUNNAGE_OK;
}

dunnage_status dunnage_buffer_view(dunnage_buffer *buffer, const int64_t *start,
                                   const int64_t *count, dunnage_tensor **view)
{
    DN_REQUIRE(view, "buffer_view: view is NULL; expected where to put it");
    dn_view range;
    DN_TRY(dn_within("buffer_view", select_range(buffer, start, count, &range)));
    return dn_tensor_wrap(buffer->storage, &range, view);
}

static dunnage_status open_accessor(dunnage_buffer *buffer, dunnage_access_mode mode,
                                    dunnage_accessor *accessor)
{
    const dn_view *view = &accessor->view;
    dn_runs runs = {0};
    bool exact;
    dunnage_status status = dn_runs_of(view, &runs, &exact);
    /* The gaps in a run that is not exact must keep their values. */
    if (!status)
        status =
            dn_coherent_hold(buffer->storage, &runs,
                             mode == DUNNAGE_ACCESS_DISCARD && !exact ? DUNNAGE_ACCESS_WRITE : mode,
                             &accessor->hold);
    free(runs.items);
    if (status)
        return status;
    accessor->storage = dn_storage_retain(buffer->storage);
    uint8_t *data = dn_view_count(view) ? dn_coherent_data(buffer->storage) : NULL;
    accessor->host =
        dn_host_view(data ? data + dn_dtype_bytes(view->dtype, view->offset) : NULL, view);
    return DUNNAGE_OK;
}

static dunnage_status access_range(dunnage_buffer *buffer, const int64_t *start,
                                   const int64_t *count, dunnage_access_mode mode,
                                   dunnage_accessor **accessor)
{
    DN_REQUIRE(accessor, "accessor is NULL; expected where to put it");
    DN_TRY(dn_access_mode_check(mode));
    dn_view view;
    DN_TRY(select_range(buffer, start, count, &view));
    dunnage_accessor *made = malloc(sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    made->view = view;
    const dunnage_status status = open_accessor(buffer, mode, made);
    if (status)
        free(made);
    else
        *accessor = made;
    return status;
}

dunnage_status dunnage_buffer_access(dunnage_buffer *buffer, const int64_t *start,
                                     const int64_t *count, dunnage_access_mode mode,
                                     dunnage_accessor **accessor)
{
    return dn_within("buffer_access", access_range(buffer, start, count, mode, accessor));
}

const dunnage_host_view *dunnage_accessor_view(const dunnage_accessor *accessor)
{
    return accessor ? &accessor->host : NULL;
}

void dunnage_accessor_release(dunnage_accessor *accessor)
{
    if (!accessor)
        return;
    dn_scheduler_end_hold(accessor->storage->device->scheduler, accessor->hold);
    dn_storage_release(accessor->storage);
    free(accessor);
}
