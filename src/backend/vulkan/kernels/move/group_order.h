/* The order of workgroups that follow the destination. Short rows share lines of the source with
 * neighbours that may lie far apart in the destination. Taken in turns, both are read while the
 * cache still holds the line. */
#ifndef DN_BACKEND_VULKAN_GROUP_ORDER_H
#define DN_BACKEND_VULKAN_GROUP_ORDER_H

#include "backend/vulkan/kernels/move/move.h"

/* Mirrors shaders/group_order.glsl. */
typedef struct dn_group_order {
    dn_vk_divisor per_ways;
    uint32_t ways, stretch;
} dn_group_order;

/* How many stretches of the destination should advance together; often 1. */
int64_t dn_group_order_ways(const dn_job *job);

/* Rounds `*groups` up to a multiple of the ways. */
dn_group_order dn_group_order_of(int64_t ways, uint32_t *groups);

#endif
