// Deals a launch's workgroups out over `ways` stretches of the job, which then advance together.
// kernels/move/group_order.h says why.
#ifndef GROUP_ORDER_GLSL
#define GROUP_ORDER_GLSL

#include "common.glsl"

struct GroupOrder {
    uvec2 per_ways;
    uint ways, stretch;
};

uint ordered_group(GroupOrder order)
{
    const uint turn = divide(group_index(), order.per_ways);
    return turn < order.stretch ? (group_index() - turn * order.ways) * order.stretch + turn
                                : group_index();
}

#endif
