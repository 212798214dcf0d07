#include "backend/vulkan/kernels/move/split.h"

#include "backend/vulkan/kernels/move/axis_map.h"

/* Leaves a map's sums, also in bytes, within 31 bits. */
#define MAP_LIMIT ((int64_t)1 << 26)

/* A cut at a multiple of this keeps both parts aligned, in any type. */
enum { CUT_GRAIN = 32 };

static void narrow_source(dn_job *job, int axis, int64_t first, int64_t last)
{
    dn_view *from = &job->operands[job->move.source];
    from->offset += first * from->strides[axis];
    from->shape[axis] = last - first + 1;
    job->move.maps[axis].start -= first;
}

static void trim_bounded_map(dn_job *job, int axis)
{
    const dn_span reach = dn_map_reach(job, axis);
    const int64_t last = dn_move_source(job)->shape[axis] - 1;
    narrow_source(job, axis, DN_MIN(DN_MAX(reach.first, 0), last),
                  DN_MIN(DN_MAX(reach.last, 0), last));
    if (reach.last < 0 || reach.first > last)
        job->move.maps[axis] = (dn_axis_map){job->move.maps[axis].mode, .start = -1};
}

/* Within one lap of a wrap, or one leg of a reflection, the map is a slice. */
static void trim_periodic_map(dn_job *job, int axis)
{
    dn_axis_map *map = &job->move.maps[axis];
    const int64_t limit = dn_move_source(job)->shape[axis];
    const int64_t steps = dn_move_destination(job)->shape[axis] - 1;
    const int64_t first = dn_map_apply(map, limit, 0), last = dn_map_apply(map, limit, steps);
    if (last - first == map->step * steps)
        map->start = first;
    else if (map->mode == DN_MAP_REFLECT && first - last == map->step * steps)
        *map = (dn_axis_map){map->mode, first, -map->step};
}

static void drop_idle_borders(dn_job *job)
{
    int kept = 0;
    for (int s = 0; s < job->step_count; s++) {
        if (job->steps[s].op != DN_STEP_BORDER || job->steps[s].axes)
            job->steps[kept++] = job->steps[s];
    }
    job->step_count = kept;
}

void dn_vk_simplify(dn_job *job)
{
    for (int axis = 0; axis < dn_move_destination(job)->rank; axis++) {
        const dn_map_mode mode = job->move.maps[axis].mode;
        if (mode == DN_MAP_BORDER || mode == DN_MAP_EDGE)
            trim_bounded_map(job, axis);
        else if (mode != DN_MAP_NONE)
            trim_periodic_map(job, axis);
    }
    dn_move_normalise(job);
    drop_idle_borders(job);
    if (dn_move_is_bitwise(job) && job->operand_count == 2 + dn_job_is_indexed(job)) {
        /* A scatter stays within 32 bits, whose stores are whole. */
        dn_move_widen(job, job->move.indexing.scatter ? 32 : 64);
    }
}

static bool map_fits(const dn_job *job, int axis)
{
    const dn_span reach = dn_map_reach(job, axis);
    return job->move.maps[axis].mode == DN_MAP_NONE ||
           DN_MAX(reach.last - reach.first, dn_move_source(job)->shape[axis]) < MAP_LIMIT;
}

static dn_cut halve(const dn_job *job, int axis)
{
    const int64_t half = dn_move_destination(job)->shape[axis] / 2;
    return (dn_cut){axis, half > CUT_GRAIN ? half - half % CUT_GRAIN : half};
}

/* Halves the axis along which the view reaches furthest. */
static dn_cut halve_longest(const dn_job *job, const dn_view *view, bool by_extent)
{
    int longest = 0;
    int64_t most = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        const int64_t reach =
            (view->shape[axis] - 1) * (by_extent ? 1 : dn_abs(view->strides[axis]));
        if (reach > most) {
            most = reach;
            longest = axis;
        }
    }
    return halve(job, longest);
}

/* Where a map of step 1 or -1 enters or leaves the source, if it does. */
static int64_t first_crossing(const dn_job *job, int axis)
{
    const dn_axis_map *map = &job->move.maps[axis];
    const int64_t limit = dn_move_source(job)->shape[axis];
    if (map->mode == DN_MAP_NONE || dn_abs(map->step) != 1)
        return 0;
    const int64_t enters = map->step > 0 ? -map->start : map->start - (limit - 1);
    const int64_t at = enters > 0 ? enters : enters + limit;
    return at > 0 && at < dn_move_destination(job)->shape[axis] ? at : 0;
}

dn_cut dn_vk_cut_to_fit(const dn_job *job)
{
    const dn_view *to = dn_move_destination(job);
    for (int axis = 0; axis < to->rank; axis++) {
        if (map_fits(job, axis))
            continue;
        const int64_t at = first_crossing(job, axis);
        return at ? (dn_cut){axis, at} : halve(job, axis);
    }
    for (int i = 0; i < job->operand_count; i++) {
        const dn_view *view = &job->operands[i];
        const bool is_indices = i != DN_DESTINATION && i == job->move.indexing.operand;
        if (!dn_vk_span_fits(is_indices ? dn_job_span(job, i) : dn_view_span(view), view->dtype))
            return halve_longest(job, view, false);
    }
    return dn_view_count(to) < DN_VK_INDEX_LIMIT ? (dn_cut){0} : halve_longest(job, to, true);
}

dn_cut dn_vk_cut_for_speed(const dn_job *job)
{
    /* A ragged end would hold a whole contiguous job to single elements. */
    const dn_view *to = dn_move_destination(job);
    if (to->rank == 1 && to->shape[0] % CUT_GRAIN != 0 && !job->move.indexing.scatter)
        return (dn_cut){0, to->shape[0] - to->shape[0] % CUT_GRAIN};

    /* Only the tile kernel is quick on a transpose or on very short rows. It has no maps, so it is
     * left the interior. */
    const dn_view *from = dn_move_source(job);
    const int64_t bytes = dn_view_element_bytes(from);
    const bool transposes = dn_abs(dn_view_last_stride(from)) * bytes >= 32;
    const bool has_short_rows = dn_view_last_extent(to) * bytes < DN_VK_CHUNK_BYTES &&
                                job->move.maps[to->rank - 1].mode == DN_MAP_NONE;
    for (int axis = 0; (transposes || has_short_rows) && axis < to->rank; axis++) {
        const int64_t at = first_crossing(job, axis);
        if (at)
            return (dn_cut){axis, at};
    }
    return (dn_cut){0};
}
