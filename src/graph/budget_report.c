/* What a budget does to a graph, and what other budgets would do. */
#include "graph/graph.h"

const char *dunnage_rewrite_name(dunnage_rewrite rewrite)
{
    static const char *const names[] = {
        [DUNNAGE_REWRITE_TILE] = "tile",
        [DUNNAGE_REWRITE_STREAM] = "stream",
        [DUNNAGE_REWRITE_PARK] = "park",
        [DUNNAGE_REWRITE_RECOMPUTE] = "recompute",
        [DUNNAGE_REWRITE_STATISTICS] = "statistics",
    };
    return (size_t)rewrite < DN_COUNT_OF(names) ? names[rewrite] : NULL;
}
