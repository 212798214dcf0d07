#include "backend/vulkan/kernels/move/move.h"

bool dn_view_rows_align(const dn_view *view, int64_t width)
{
    int64_t starts = view->offset;
    for (int axis = 0; axis < view->rank - 1; axis++)
        starts |= view->strides[axis];
    return (starts & (width - 1)) == 0;
}

int dn_view_nearest_rows(const dn_view *view)
{
    int nearest = -1;
    for (int axis = 0; axis < view->rank - 1; axis++) {
        const int64_t stride = dn_abs(view->strides[axis]);
        if (stride != 0 && (nearest < 0 || stride <= dn_abs(view->strides[nearest])))
            nearest = axis;
    }
    return nearest;
}

bool dn_vk_span_fits(dn_span span, dunnage_dtype dtype)
{
    return (span.last - span.first) * DN_MAX(dunnage_dtype_bits(dtype) / 8, 1) < DN_VK_INDEX_LIMIT;
}

dn_vk_place dn_vk_place_span(const dn_work *work, int operand, dn_span span)
{
    const dn_view *view = &work->job->operands[operand];
    const int64_t per_chunk = DN_VK_CHUNK_BITS / dunnage_dtype_bits(view->dtype);
    const int64_t chunk = span.first / per_chunk;
    return (dn_vk_place){work->addresses[operand] + (uint64_t)chunk * DN_VK_CHUNK_BYTES,
                         (uint32_t)(view->offset - chunk * per_chunk)};
}

dn_vk_place dn_vk_place_operand(const dn_work *work, int operand)
{
    return dn_vk_place_span(work, operand, dn_job_span(work->job, operand));
}

void dn_vk_specialise(dn_vk_launch *launch, size_t count, const uint32_t *constants)
{
    for (size_t i = 0; i < count; i++)
        launch->constants[launch->constant_count++] = constants[i];
}
