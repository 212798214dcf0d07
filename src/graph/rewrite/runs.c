#include "graph/rewrite/runs.h"

#include "base/integer.h"
#include "layout/normalise.h"

#include <string.h>

/* Numbers the stretches within which a map is affine. It only rises, or only falls, with `i`. */
static int64_t zone_of(const dn_axis_map *map, int64_t limit, int64_t i)
{
    const int64_t at = map->start + map->step * i;
    if (map->mode == DN_MAP_BORDER || map->mode == DN_MAP_EDGE)
        return (at >= limit) - (at < 0);
    const int64_t period = map->mode == DN_MAP_REFLECT ? limit - 1 : limit;
    return limit == 1 ? 0 : (at - dn_floor_mod(at, period)) / period;
}

static int64_t end_of_run(const dn_axis_map *map, int64_t limit, int64_t start, int64_t extent)
{
    const int64_t zone = zone_of(map, limit, start);
    int64_t inside = start, end = extent;
    while (end - inside > 1) {
        const int64_t middle = inside + (end - inside) / 2;
        if (zone_of(map, limit, middle) == zone)
            inside = middle;
        else
            end = middle;
    }
    return end;
}

/* The value starts at the border step that replaces it. */
static bool start_at_border(dn_job *job, int axis)
{
    int last = job->step_count - 1;
    while (last >= 0 && job->steps[last].op != DN_STEP_BORDER)
        last--;
    if (last < 0 || !(job->steps[last].axes >> axis & 1))
        return false;
    job->step_count -= last;
    memmove(job->steps, job->steps + last, (size_t)job->step_count * sizeof *job->steps);
    job->steps[0].op = DN_STEP_SET;
    job->move = (dn_move){.source = DN_NO_OPERAND};
    return true;
}

bool dn_move_take_run(const dn_term *move, int axis, int64_t *next, dn_term *run)
{
    *run = *move;
    dn_job *job = &run->job;
    dn_axis_map *map = &job->move.maps[axis];
    dn_view *source = &job->operands[job->move.source];
    const int64_t limit = source->shape[axis], start = *next;
    *next = end_of_run(map, limit, start, job->operands[DN_DESTINATION].shape[axis]);
    dn_move_narrow(job, axis, start, *next - start);

    const int64_t first = dn_map_apply(map, limit, 0);
    if (first < 0 && !start_at_border(job, axis))
        return false;
    if (first >= 0) {
        source->shape[axis] = *next - start;
        source->offset += first * source->strides[axis];
        source->strides[axis] *= *next - start > 1 ? dn_map_apply(map, limit, 1) - first : 1;
        *map = (dn_axis_map){0};
    }
    dn_term_prune(run);
    return true;
}
