#include "runtime/user/split.h"

#include "base/sized.h"

static dunnage_status read_split(const dunnage_split *list, size_t index, dn_splits *splits)
{
    dunnage_split *split = &splits->items[index];
    DN_TRY(dn_sized_read_item(list, index, split, sizeof *split));
    DN_REQUIRE(split->axis >= 0 && split->axis < DN_MAX_RANK, "axis is %d; expected 0 to %d",
               split->axis, DN_MAX_RANK - 1);
    DN_REQUIRE(!(dn_splits_axes(splits) >> split->axis & 1), "axis %d is given twice", split->axis);
    DN_REQUIRE(split->grid_axis >= 0 && split->grid_axis < 3, "grid_axis is %d; expected 0, 1 or 2",
               split->grid_axis);
    DN_REQUIRE(split->before >= 0 && split->after >= 0 && split->group_extent >= 0,
               "before, after and group_extent must not be negative");
    split->group_extent = DN_MIN(DN_MAX(split->group_extent, 1), DN_MAX_ELEMENTS);
    splits->count++;
    return DUNNAGE_OK;
}

static dunnage_status find_result(const dunnage_kernel_options *options, dn_splits *splits)
{
    size_t written = 0;
    for (size_t i = 0; i < options->parameter_count; i++) {
        const dunnage_parameter *parameter = &options->parameters[i];
        const bool whole = options->whole_parameters >> i & 1;
        DN_REQUIRE(parameter->passing != DUNNAGE_AS_SAMPLED_IMAGE &&
                       parameter->passing != DUNNAGE_AS_STORAGE_IMAGE,
                   "parameter %zu is an image", i);
        DN_REQUIRE(whole || parameter->passing == DUNNAGE_AS_VIEW,
                   "parameter %zu is neither passed as a view nor among whole_parameters", i);
        if (parameter->mode == DUNNAGE_ACCESS_READ)
            continue;
        DN_REQUIRE(parameter->mode == DUNNAGE_ACCESS_DISCARD && !whole,
                   "parameter %zu is written, so it must have the mode DISCARD and not be whole",
                   i);
        splits->result = i;
        written++;
    }
    DN_REQUIRE(written == 1, "it writes %zu parameters; expected one", written);
    return DUNNAGE_OK;
}

dunnage_status dn_splits_read(const dunnage_kernel_options *options, dn_splits *splits)
{
    *splits = (dn_splits){0};
    if (options->split_count == 0)
        return DUNNAGE_OK;
    DN_REQUIRE(options->splits, "splits is NULL");
    DN_REQUIRE(options->split_count <= DN_MAX_RANK, "split_count is %zu; the limit is %d",
               options->split_count, DN_MAX_RANK);
    DN_REQUIRE(options->parameter_count <= DN_MAX_OPERANDS,
               "parameter_count is %zu; the limit for a kernel that splits is %d",
               options->parameter_count, DN_MAX_OPERANDS);
    for (size_t i = 0; i < options->split_count; i++)
        DN_TRY(dn_within("splits", read_split(options->splits, i, splits)));
    DN_TRY(dn_within("a kernel that splits", find_result(options, splits)));
    splits->whole_uses = (options->whole_parameters & ~(uint64_t)1) |
                         (options->whole_parameters & 1) << splits->result;
    return DUNNAGE_OK;
}

dunnage_status dn_splits_arrange(const dn_splits *splits, size_t count, dn_use *uses)
{
    const dn_use first = uses[0];
    uses[0] = uses[splits->result];
    uses[splits->result] = first;

    const dn_view *result = &uses->view;
    for (const dunnage_split *split = splits->items; split < splits->items + splits->count;
         split++) {
        for (size_t i = 0; i < count; i++) {
            const dn_view *view = &uses[i].view;
            DN_REQUIRE(
                splits->whole_uses >> i & 1 ||
                    (split->axis < view->rank &&
                     view->shape[split->axis] == result->shape[split->axis]),
                "it splits along axis %d, which a tensor of shape %s does not share with the "
                "result, of shape %s",
                split->axis, dn_shape_text(view->rank, view->shape).text,
                dn_shape_text(result->rank, result->shape).text);
        }
    }
    return DUNNAGE_OK;
}

uint32_t dn_splits_axes(const dn_splits *splits)
{
    uint32_t axes = 0;
    for (size_t i = 0; i < splits->count; i++)
        axes |= 1U << splits->items[i].axis;
    return axes;
}

dn_box dn_splits_widen(const dn_splits *splits, const dn_view *result, const dn_box *box)
{
    dn_box wide = {0};
    for (int axis = 0; axis < result->rank; axis++)
        wide.extent[axis] = result->shape[axis];
    for (const dunnage_split *split = splits->items; split < splits->items + splits->count;
         split++) {
        const int axis = split->axis;
        const int64_t start = box->start[axis], end = start + box->extent[axis];
        wide.start[axis] = start - DN_MIN(split->before, start);
        wide.extent[axis] =
            end + DN_MIN(split->after, result->shape[axis] - end) - wide.start[axis];
    }
    return wide;
}

void dn_splits_narrow_grid(const dn_splits *splits, const dn_view *result, const dn_box *box,
                           uint32_t groups[3])
{
    for (const dunnage_split *split = splits->items; split < splits->items + splits->count;
         split++) {
        const int64_t all = dn_divide_up(result->shape[split->axis], split->group_extent);
        int64_t share = dn_divide_up(box->extent[split->axis], split->group_extent);
        /* Too many groups do no harm. */
        if (DN_MUL_FITS(share, (int64_t)groups[split->grid_axis], &share))
            groups[split->grid_axis] = (uint32_t)dn_divide_up(share, all);
    }
}
