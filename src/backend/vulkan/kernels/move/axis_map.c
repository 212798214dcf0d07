#include "backend/vulkan/kernels/move/axis_map.h"

/* A reflection that stays within one length of the source needs no division. */
enum { MAP_REFLECT_ONCE = DN_MAP_WRAP + 1 };

dn_span dn_map_reach(const dn_job *job, int axis)
{
    const dn_axis_map *map = &job->move.maps[axis];
    dn_span reach = {map->start, map->start};
    dn_span_extend(&reach, dn_move_destination(job)->shape[axis], map->step);
    return reach;
}

/* The coordinates after which a reflection or a wrap repeats. */
static int64_t period_of(const dn_job *job, int axis)
{
    const int64_t extent = dn_move_source(job)->shape[axis];
    return job->move.maps[axis].mode == DN_MAP_REFLECT ? DN_MAX(2 * (extent - 1), 1) : extent;
}

dn_vk_axis_map dn_vk_axis_map_of(const dn_job *job, int axis, int slot, uint64_t *modes)
{
    const dn_axis_map *map = &job->move.maps[axis];
    if (map->mode == DN_MAP_NONE)
        return (dn_vk_axis_map){0};

    const dn_span reach = dn_map_reach(job, axis);
    const int64_t period = period_of(job, axis);
    uint64_t mode = map->mode;
    int64_t start = map->start;
    if (mode == DN_MAP_REFLECT && reach.first >= -period && reach.last <= period)
        mode = MAP_REFLECT_ONCE;
    else if (mode == DN_MAP_REFLECT || mode == DN_MAP_WRAP)
        start += dn_floor_mod(reach.first, period) - reach.first; /* The shader's is unsigned. */

    *modes |= mode << 4 * slot;
    return (dn_vk_axis_map){dn_vk_divisor_of(period), (uint32_t)period,
                            (uint32_t)dn_move_source(job)->shape[axis] - 1, (int32_t)start,
                            (int32_t)map->step};
}
