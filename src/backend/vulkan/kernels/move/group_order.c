#include "backend/vulkan/kernels/move/group_order.h"

enum {
    LONG_ROW_BYTES = 512, /* Its first and last lines hardly count. */
    FAR_BYTES = 1 << 20,  /* Nearer neighbours are in the cache anyway. */
};

int64_t dn_group_order_ways(const dn_job *job)
{
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    const int64_t bytes = dn_view_element_bytes(from);
    const int64_t row = dn_abs(dn_view_last_stride(from)) == 1 ? dn_view_last_extent(from) : 1;
    if (job->move.indexing.scatter || row * bytes >= LONG_ROW_BYTES)
        return 1;

    int64_t ways = 1;
    for (int axis = 0; axis <= dn_view_nearest_rows(from); axis++)
        ways *= to->shape[axis];
    return dn_view_count(to) / ways * bytes >= FAR_BYTES ? ways : 1;
}

dn_group_order dn_group_order_of(int64_t ways, uint32_t *groups)
{
    const uint32_t stretch = (uint32_t)dn_divide_up(*groups, ways);
    *groups = (uint32_t)ways * stretch;
    return (dn_group_order){dn_vk_divisor_of(ways), (uint32_t)ways, stretch};
}
