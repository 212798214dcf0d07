/* A CPU kernel is named for what fills a tile, and for the route by which that is written. */
#include "backend/cpu/type.h"

#include "backend/cpu/kernels/move/concat.h"
#include "backend/cpu/kernels/move/tiling.h"

#define BY_ROUTE(work)                                                                             \
    (const char *const[])                                                                          \
    {                                                                                              \
        [DN_ROUTE_DIRECT] = work "_direct", [DN_ROUTE_STAGED] = work "_staged",                    \
        [DN_ROUTE_STREAMED] = work "_streamed"                                                     \
    }

static const char *name_of(const dn_cpu_tiling *tiling)
{
    if (tiling->job.move.indexing.scatter)
        return "scatter";
    if (tiling->plain)
        return BY_ROUTE("copy")[tiling->route];
    if (!tiling->bitwise)
        return BY_ROUTE("evaluate")[tiling->route];
    return (dn_job_is_indexed(&tiling->job) ? BY_ROUTE("gather") : BY_ROUTE("map"))[tiling->route];
}

dunnage_status dn_cpu_name_moves(const void *limits, size_t count, const dn_work *works,
                                 dn_kernel_tally *tally)
{
    const dn_cpu cpu = {.isa = dn_cpu_isa_of(limits)};
    const bool streaming = dn_cpu_moves_stream(&cpu, count, works);
    for (size_t i = 0; i < count;) {
        const size_t grouped = dn_concat_count(count - i, works + i);
        dn_cpu_tiling tiling;
        dn_tiling_plan(&tiling, dn_simd_for(cpu.isa), &works[i], streaming);
        dn_kernel_tally_add(tally, grouped ? "concat" : name_of(&tiling));
        i += DN_MAX(grouped, 1);
    }
    return DUNNAGE_OK;
}
