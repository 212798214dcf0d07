/* Budgets. A graph that does not fit its budget is rewritten until it does, at the least predicted
 * cost in time, and one that fits is left alone. The options are those of graph.h. */
#ifndef DUNNAGE_BUDGET_H
#define DUNNAGE_BUDGET_H

#include <dunnage/core.h>

/* What may be done to a graph. Only the last can change a bit of the results. */
typedef enum dunnage_rewrite {
    DUNNAGE_REWRITE_TILE = 0,      /* A chain of ops runs tile by tile, and recomputes its halos. */
    DUNNAGE_REWRITE_STREAM = 1,    /* Weights stay on the host, and cross in each run. */
    DUNNAGE_REWRITE_PARK = 2,      /* Whole tensors wait in host memory. */
    DUNNAGE_REWRITE_RECOMPUTE = 3, /* What cannot be parked is computed again for each use. */
    DUNNAGE_REWRITE_STATISTICS = 4, /* A norm's or a reduction's sums are taken in parts. */
} dunnage_rewrite;

/* Such as "tile"; NULL past the last. */
DUNNAGE_API const char *dunnage_rewrite_name(dunnage_rewrite rewrite);

/* What times are predicted from. A speed of 0 is that of a typical device of its kind. */
typedef struct dunnage_speeds {
    size_t struct_size;
    double float32_flops, float16_flops; /* Of a large product; a multiply-add counts twice. */
    double memory_bytes_per_second;      /* Read and written by a large copy. */
    double bus_bytes_per_second;         /* One way, between pinned host memory and the device. */
    double kernel_seconds;               /* Of an empty kernel that waits for the one before. */
    double copy_bytes_per_second;        /* Of a large write to a tensor, from ordinary memory. */
    double wait_seconds;                 /* To submit an empty kernel, and learn that it has run. */
} dunnage_speeds;

/* The time of a run, from its inputs on the host to its outputs there. */
typedef struct dunnage_prediction {
    size_t struct_size;
    double relative_time; /* To that with no budget. Infinite if the graph cannot be fitted. */
    double seconds;       /* Likewise, but 0 unless speeds were given. */
} dunnage_prediction;

#endif
