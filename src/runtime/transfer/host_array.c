#include "runtime/transfer/host_array.h"

#include "backend/cpu/kernels/move/stage.h"
#include "base/integer.h"

#include <string.h>

/* Several times as long to copy as a spinning thread takes to join in. */
enum { BYTES_PER_TURN = 32 << 10 };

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

typedef struct byte_copy {
    const dn_cpu *cpu;
    uint8_t *to;
    const uint8_t *from;
    size_t size, share;
    bool streaming;
} byte_copy;

/* On some AMD cores, the string instruction that memcpy uses is ten times slower where the
 * destination lies just after the source, modulo a page: as a large malloc does after a tensor. */
static bool suits_memcpy(const byte_copy *copy)
{
    const uintptr_t lead = ((uintptr_t)copy->to - (uintptr_t)copy->from) % 4096;
    return !copy->streaming && (lead == 0 || lead >= DN_LINE_BYTES);
}

static void copy_share(void *context, size_t index)
{
    const byte_copy *copy = context;
    const size_t start = index * copy->share, size = DN_MIN(copy->share, copy->size - start);
    const dn_run run = {copy->to + start, (uint8_t *)copy->from + start};
    if (suits_memcpy(copy)) {
        memcpy(run.to, run.from, size);
        return;
    }
    dn_simd_for(copy->cpu->isa)
        ->write_out(&(dn_outflow){.runs = &run,
                                  .run_count = 1,
                                  .run_bytes = (int64_t)size,
                                  .streaming = copy->streaming});
    dn_streaming_fence();
}

static void copy_bytes(byte_copy *copy)
{
    /* A few turns for each thread even out those that start late. */
    const size_t threads = (size_t)dn_pool_threads(copy->cpu->pool);
    copy->share = dn_round_up(DN_MAX(copy->size / threads / 4, BYTES_PER_TURN), 4096);
    if (threads == 1 || copy->size < 4 * (size_t)BYTES_PER_TURN)
        copy->share = copy->size;
    dn_pool_for(copy->cpu->pool, (copy->size + copy->share - 1) / copy->share, copy_share, copy);
}

static void copy_array(const dn_cpu *cpu, const dn_host_array *to, const dn_host_array *from,
                       bool streaming)
{
    if (dn_view_is_whole_bytes(&to->view) && dn_view_is_whole_bytes(&from->view)) {
        const dn_range target = dn_view_range(&to->view);
        copy_bytes(&(byte_copy){cpu, to->base + target.begin,
                                from->base + dn_view_range(&from->view).begin,
                                target.end - target.begin, .streaming = streaming});
        return;
    }
    dn_job job;
    dn_job_copy(&job, &to->view, &from->view);
    const dn_work work = {.job = &job, .addresses = {(uintptr_t)to->base, (uintptr_t)from->base}};
    dn_cpu_move(cpu, 1, &work);
}

void dn_host_array_copy(const dn_cpu *cpu, const dn_host_array *to, const dn_host_array *from)
{
    copy_array(cpu, to, from, false);
}

void dn_host_array_stream(const dn_cpu *cpu, const dn_host_array *to, const dn_host_array *from)
{
    copy_array(cpu, to, from, true);
}
