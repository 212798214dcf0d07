#include "formats/weights/part.h"

#include "formats/npy.h"
#include "layout/blocks.h"

#include <dunnage/quantization.h>
#include <dunnage/tensor.h>
#include <dunnage/view.h>

#include <inttypes.h>

static bool is_packing(const dn_stored_type *type)
{
    return type->block_elements && dn_block_format_find(type->name);
}

bool dn_stored_type_is_supported(const dn_stored_type *type)
{
    return type->dtype || is_packing(type);
}

static dunnage_status check_type(const dn_stored_tensor *tensor, bool as_bytes)
{
    const dn_stored_type *type = &tensor->type;
    if (dn_stored_type_is_supported(type))
        return DUNNAGE_OK;
    if (tensor->member.size)
        return dn_npy_refuse_type(dn_text_of(type->name));
    if (as_bytes && (type->block_elements || tensor->size))
        return DUNNAGE_OK;
    return DN_FAIL(DUNNAGE_UNSUPPORTED, "its type is %.200s, which is not supported", type->name);
}

/* The whole tensor. A type that has no blocks and no element type is known only by its size. */
static dunnage_status view_stored(const dn_stored_tensor *tensor, dn_view *view)
{
    const dn_stored_type *type = &tensor->type;
    int64_t shape[DN_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++)
        shape[axis] = tensor->shape[tensor->fortran_order ? tensor->rank - 1 - axis : axis];
    if (type->dtype)
        return dn_view_contiguous(type->dtype, tensor->rank, shape, view);

    const int last = DN_MAX(tensor->rank - 1, 0);
    int64_t rows = 1;
    for (int axis = 0; axis < last; axis++)
        rows *= shape[axis];
    if (type->block_elements)
        shape[last] = tensor->shape[last] / type->block_elements * type->block_bytes;
    else if (rows > 0 && tensor->size % (uint64_t)rows == 0)
        shape[last] = (int64_t)tensor->size / rows;
    else
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "its rows are not whole bytes");
    return dn_view_contiguous(DUNNAGE_UINT8, last + 1, shape, view);
}

static int64_t clamp(int64_t bound, int64_t extent)
{
    return bound < 0 ? DN_MAX(bound + extent, 0) : DN_MIN(bound, extent);
}

static dunnage_status slice(dn_part *part, int axis, int64_t start, int64_t end)
{
    const dn_stored_tensor *tensor = part->tensor;
    const dn_stored_type *type = &tensor->type;
    start = clamp(start, tensor->shape[axis]);
    end = DN_MAX(clamp(end, tensor->shape[axis]), start);
    if (end - start == tensor->shape[axis])
        return DUNNAGE_OK;

    if (!type->dtype && axis == tensor->rank - 1) {
        if (!type->block_elements || start % type->block_elements || end % type->block_elements)
            return DN_FAIL(DUNNAGE_UNSUPPORTED,
                           "the slice %" PRId64 ":%" PRId64 " of its rows cuts a block of %.200s",
                           start, end, type->name);
        start = start / type->block_elements * type->block_bytes;
        end = end / type->block_elements * type->block_bytes;
    }
    const int stored = tensor->fortran_order ? tensor->rank - 1 - axis : axis;
    part->view.offset += start * part->view.strides[stored];
    part->view.shape[stored] = end - start;
    return DUNNAGE_OK;
}

static dunnage_status locate(const dunnage_weights_part *asked, dn_part *part)
{
    DN_REQUIRE(asked->sliced_axes >= 0 && asked->sliced_axes <= part->tensor->rank,
               "sliced_axes is %d; expected 0 to its rank, %d", asked->sliced_axes,
               part->tensor->rank);
    DN_REQUIRE(asked->sliced_axes == 0 || (asked->starts && asked->ends),
               "%s is NULL; expected %d bounds", asked->starts ? "ends" : "starts",
               asked->sliced_axes);
    DN_TRY(check_type(part->tensor, asked->as_bytes));
    DN_TRY(view_stored(part->tensor, &part->view));
    for (int axis = 0; axis < asked->sliced_axes; axis++)
        DN_TRY(slice(part, axis, asked->starts[axis], asked->ends[axis]));
    return DUNNAGE_OK;
}

dunnage_status dn_part_locate(const dunnage_weights *weights, const dunnage_weights_part *asked,
                              dn_part *part)
{
    DN_TRY(dn_catalog_find(weights, asked->name, &part->index));
    part->tensor = &weights->tensors.items[part->index];
    part->as_bytes = asked->as_bytes;
    return dn_within_tensor(dn_text_of(asked->name), locate(asked, part));
}

dunnage_status dn_part_present(const dn_part *part, dunnage_tensor *stored, dunnage_tensor **tensor)
{
    const int rank = part->view.rank;
    if (part->tensor->fortran_order) {
        int64_t axes[DN_MAX_RANK];
        for (int axis = 0; axis < rank; axis++)
            axes[axis] = rank - 1 - axis;
        return dunnage_tensor_permute(stored, rank, axes, tensor);
    }
    if (is_packing(&part->tensor->type) && !part->as_bytes)
        return dunnage_tensor_with_packing(stored, part->tensor->type.name, tensor);
    *tensor = dunnage_tensor_retain(stored);
    return DUNNAGE_OK;
}
