#include "backend/weight_layout.h"

static dn_view split_groups(const dn_view *weights, int64_t groups)
{
    dn_view view = {.dtype = weights->dtype, .rank = weights->rank + 1, .offset = weights->offset};
    for (int axis = 0; axis < weights->rank; axis++) {
        view.shape[axis + 1] = weights->shape[axis];
        view.strides[axis + 1] = weights->strides[axis];
    }
    view.shape[0] = groups;
    view.shape[1] /= groups;
    view.strides[0] = view.shape[1] * view.strides[1];
    return view;
}

bool dn_job_filters(const dn_job *job, dn_view *filters)
{
    const dn_view *weights = &job->operands[DN_WEIGHTS];
    if (dn_view_count(weights) == 0)
        return false;
    if (job->kind == DN_JOB_CONV) {
        *filters = split_groups(weights, job->conv.groups);
        return true;
    }

    const int columns = weights->rank - 1, rows = columns - 1;
    for (int axis = 0; axis < rows; axis++) {
        if ((weights->shape[axis] != 1 && weights->strides[axis] != 0) ||
            dn_job_weight_zeros_vary(job, axis))
            return false;
    }
    *filters = (dn_view){.dtype = weights->dtype,
                         .rank = 3,
                         .offset = weights->offset,
                         .shape = {1, weights->shape[columns], weights->shape[rows]},
                         .strides = {0, weights->strides[columns], weights->strides[rows]}};
    return true;
}

dn_weight_layout dn_weight_layout_for_panel(const dn_job *job, int panel)
{
    dn_view filters;
    if (!dn_job_filters(job, &filters))
        return (dn_weight_layout){.order = DN_WEIGHTS_AS_STORED};
    /* Panels that are mostly zeros would cost more memory than they are worth. */
    if (2 * filters.shape[1] > panel && !dn_job_is_packed(job))
        return (dn_weight_layout){.order = DN_WEIGHTS_IN_PANELS, .panel = panel};
    return (dn_weight_layout){.order = job->kind == DN_JOB_CONV ? DN_WEIGHTS_OUTPUTS_LAST
                                                                : DN_WEIGHTS_AS_STORED};
}
