/* A source's per-axis maps, as shaders/axis_map.glsl reads them. */
#ifndef DN_BACKEND_VULKAN_AXIS_MAP_H
#define DN_BACKEND_VULKAN_AXIS_MAP_H

#include "backend/vulkan/kernels/move/move.h"

typedef struct dn_vk_axis_map {
    dn_vk_divisor per_period;
    uint32_t period, last;
    int32_t start, step;
} dn_vk_axis_map;

/* The map of the job's `axis`, whose mode is added to `*modes` as that of the shader's `slot`. */
dn_vk_axis_map dn_vk_axis_map_of(const dn_job *job, int axis, int slot, uint64_t *modes);

/* The source coordinates that a mapped axis asks for, before the map's mode is applied. */
dn_span dn_map_reach(const dn_job *job, int axis);

#endif
