#include "layout/normalise.h"

#include "base/integer.h"

static int64_t extent_of(const dn_job *job, int axis)
{
    return job->operands[DN_DESTINATION].shape[axis];
}

static bool is_mapped(const dn_job *job, int axis)
{
    return job->move.maps[axis].mode != DN_MAP_NONE;
}

static bool follows_map(const dn_job *job, int operand, int axis)
{
    return operand == job->move.source && is_mapped(job, axis);
}

int64_t dn_map_apply(const dn_axis_map *map, int64_t source_extent, int64_t i)
{
    if (map->mode == DN_MAP_NONE)
        return i;
    const int64_t at = map->start + map->step * i, last = source_extent - 1;
    if (at >= 0 && at <= last)
        return at;
    switch (map->mode) {
    case DN_MAP_EDGE:
        return at < 0 ? 0 : last;
    case DN_MAP_REFLECT:
        return last ? last - dn_abs(dn_floor_mod(at, 2 * last) - last) : 0;
    case DN_MAP_WRAP:
        return dn_floor_mod(at, source_extent);
    case DN_MAP_NONE:
    case DN_MAP_BORDER:
        break;
    }
    return -1;
}

void dn_move_narrow(dn_job *job, int axis, int64_t start, int64_t extent)
{
    for (int i = 0; i < job->operand_count; i++) {
        if (follows_map(job, i, axis)) {
            job->move.maps[axis].start += start * job->move.maps[axis].step;
        } else {
            job->operands[i].offset += start * job->operands[i].strides[axis];
            job->operands[i].shape[axis] = extent;
        }
    }
}

/* A map that stays inside the source, or always gives one coordinate, is only a slice. */
static void absorb_map(dn_job *job, int axis)
{
    dn_axis_map *map = &job->move.maps[axis];
    dn_view *source = &job->operands[job->move.source];
    const int64_t extent = extent_of(job, axis), limit = source->shape[axis];
    const int64_t first = map->start, last = first + map->step * (extent - 1);
    const bool inside = DN_MIN(first, last) >= 0 && DN_MAX(first, last) < limit;
    const bool fixed = map->mode != DN_MAP_BORDER && (extent == 1 || limit == 1);
    if (!inside && !fixed)
        return;
    source->offset += dn_map_apply(map, limit, 0) * source->strides[axis];
    source->strides[axis] *= fixed ? 0 : map->step;
    source->shape[axis] = extent;
    *map = (dn_axis_map){0};
}

static void reverse_axis(dn_job *job, int axis)
{
    const int64_t extent = extent_of(job, axis);
    dn_move_narrow(job, axis, extent - 1, extent);
    for (int i = 0; i < job->operand_count; i++) {
        if (follows_map(job, i, axis))
            job->move.maps[axis].step *= -1;
        else
            job->operands[i].strides[axis] *= -1;
    }
}

static void rearrange_axes(dn_job *job, int count, const int *axes)
{
    for (int i = 0; i < job->operand_count; i++) {
        const dn_view old = job->operands[i];
        for (int k = 0; k < count; k++) {
            job->operands[i].shape[k] = old.shape[axes[k]];
            job->operands[i].strides[k] = old.strides[axes[k]];
        }
    }
    dn_axis_map maps[DN_MAX_RANK];
    for (int k = 0; k < count; k++)
        maps[k] = job->move.maps[axes[k]];
    for (int k = 0; k < count; k++)
        job->move.maps[k] = maps[k];
}

/* Keeps the listed axes, in that order. */
static void select_axes(dn_job *job, int count, const int *axes)
{
    int in_place = 0;
    while (in_place < count && axes[in_place] == in_place)
        in_place++;
    if (in_place < count)
        rearrange_axes(job, count, axes);

    dn_axis_map *maps = job->move.maps;
    for (int k = count; k < DN_MAX_RANK; k++)
        maps[k] = (dn_axis_map){0};
    for (int i = 0; i < job->operand_count; i++)
        job->operands[i].rank = count;

    for (int s = 0; s < job->step_count; s++) {
        uint32_t borders = 0;
        for (int k = 0; k < count; k++)
            borders |= (job->steps[s].axes >> axes[k] & (maps[k].mode == DN_MAP_BORDER)) << k;
        job->steps[s].axes = borders;
    }
}

/* Drops unit axes and sorts the rest as the destination lies in memory. */
static void order_axes(dn_job *job)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    const bool sorted = !job->move.indexing.scatter;
    int axes[DN_MAX_RANK], count = 0;
    for (int axis = 0; axis < destination->rank; axis++) {
        if (is_mapped(job, axis))
            absorb_map(job, axis);
        if (destination->shape[axis] == 1 && !is_mapped(job, axis))
            continue;
        if (sorted && destination->strides[axis] < 0)
            reverse_axis(job, axis);
        int k = count++;
        for (; sorted && k > 0 && destination->strides[axes[k - 1]] < destination->strides[axis];
             k--)
            axes[k] = axes[k - 1];
        axes[k] = axis;
    }
    select_axes(job, count, axes);
}

/* A border or a wrap of whole rows is one of their elements too. */
static bool map_survives_merge(const dn_axis_map *map)
{
    return map->mode == DN_MAP_NONE ||
           (map->step == 1 && (map->mode == DN_MAP_BORDER || map->mode == DN_MAP_WRAP));
}

/* Folds `inner` into `outer`, if every operand steps from the end of one row to the next. */
static bool merge_axes(dn_job *job, int outer, int inner)
{
    const int64_t extent = extent_of(job, inner);
    if (is_mapped(job, inner) || !map_survives_merge(&job->move.maps[outer]))
        return false;
    for (int i = 0; i < job->operand_count; i++) {
        if (job->operands[i].strides[outer] != job->operands[i].strides[inner] * extent)
            return false;
    }
    for (int i = 0; i < job->operand_count; i++) {
        job->operands[i].shape[outer] *= extent;
        job->operands[i].strides[outer] = job->operands[i].strides[inner];
    }
    job->move.maps[outer].start *= extent;
    return true;
}

void dn_move_normalise(dn_job *job)
{
    order_axes(job);

    const int rank = job->operands[DN_DESTINATION].rank;
    int axes[DN_MAX_RANK], count = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (count == 0 || !merge_axes(job, axes[count - 1], axis))
            axes[count++] = axis;
    }
    if (count < rank)
        select_axes(job, count, axes);

    for (int i = 0; rank == 0 && i < job->operand_count; i++) {
        job->operands[i].rank = 1;
        job->operands[i].shape[0] = 1;
        job->operands[i].strides[0] = 1;
    }
}

bool dn_move_is_bitwise(const dn_job *job)
{
    for (int s = 0; s < job->step_count; s++) {
        if (job->steps[s].op != DN_STEP_BORDER || job->steps[s].a.operand != DN_NO_OPERAND)
            return false;
    }
    return job->move.source != DN_NO_OPERAND &&
           job->move.indexing.reduction == DUNNAGE_SCATTER_REPLACE;
}

int64_t dn_move_turns(const dn_job *job)
{
    const dn_view *to = &job->operands[DN_DESTINATION];
    int64_t turns = 1;
    for (int axis = 0; axis < to->rank; axis++)
        turns *= to->strides[axis] == 0 ? to->shape[axis] : 1;
    return turns;
}

bool dn_move_has_maps(const dn_job *job)
{
    for (int axis = 0; axis < job->operands[DN_DESTINATION].rank; axis++) {
        if (is_mapped(job, axis))
            return true;
    }
    return false;
}

/* A number that is a multiple of a power of two exactly if runs of that length can be joined. */
static int64_t joinable_runs(const dn_job *job)
{
    const int last = job->operands[DN_DESTINATION].rank - 1;
    const dn_indexing *indexing = &job->move.indexing;
    if (!map_survives_merge(&job->move.maps[last]))
        return 1;
    if (indexing->operand != DN_NO_OPERAND && job->operands[indexing->operand].strides[last] != 0)
        return 1;

    int64_t multiples = job->move.maps[last].start;
    for (int k = 0; k < indexing->count; k++)
        multiples |= indexing->strides[k];
    const dn_view *sides[] = {&job->operands[DN_DESTINATION], &job->operands[job->move.source]};
    for (size_t i = 0; i < DN_COUNT_OF(sides); i++) {
        if (sides[i]->strides[last] != 1)
            return 1;
        multiples |= sides[i]->offset | sides[i]->shape[last];
        for (int axis = 0; axis < last; axis++)
            multiples |= sides[i]->strides[axis];
    }
    return multiples;
}

static void widen_view(dn_view *view, int64_t factor, dunnage_dtype dtype)
{
    view->dtype = dtype;
    view->offset /= factor;
    view->shape[view->rank - 1] /= factor;
    for (int axis = 0; axis < view->rank - 1; axis++)
        view->strides[axis] /= factor;
}

void dn_move_widen(dn_job *job, int bits)
{
    dn_view *destination = &job->operands[DN_DESTINATION];
    const int last = destination->rank - 1, narrow = dunnage_dtype_bits(destination->dtype);
    const int64_t multiples = joinable_runs(job) | DN_MAX(bits / narrow, 1);
    const int factor = (int)(multiples & -multiples);
    const dunnage_dtype dtype = dn_dtype_unsigned(narrow * factor);

    widen_view(destination, factor, dtype);
    widen_view(&job->operands[job->move.source], factor, dtype);
    job->move.maps[last].start /= factor;
    dn_indexing *indexing = &job->move.indexing;
    if (indexing->operand != DN_NO_OPERAND)
        job->operands[indexing->operand].shape[last] /= factor;
    for (int k = 0; k < indexing->count; k++)
        indexing->strides[k] /= factor;

    for (int s = 0; s < job->step_count; s++) {
        dn_step *border = &job->steps[s];
        border->dtype = border->a.dtype = dtype;
        for (int filled = narrow; filled < narrow * factor; filled *= 2)
            border->a.bits |= border->a.bits << filled;
    }
    if (factor > 1)
        dn_move_normalise(job);
}
