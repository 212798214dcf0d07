/* The memory planner: from buffers' lifetimes to offsets in one arena. It needs no device, keeps no
 * state, and gives the same plan for the same input everywhere. */
#ifndef DUNNAGE_PLAN_H
#define DUNNAGE_PLAN_H

#include <dunnage/core.h>

/* In an array, the first one's `struct_size` is the stride. */
typedef struct dunnage_plan_buffer {
    size_t struct_size;
    int64_t lower, upper; /* Live on [lower, upper). */
    uint64_t size;
    uint64_t alignment; /* Default: the options'. */
} dunnage_plan_buffer;

typedef struct dunnage_plan_options {
    size_t struct_size;
    uint64_t alignment; /* Default: 1. */
} dunnage_plan_options;

typedef struct dunnage_plan_report {
    size_t struct_size;
    uint64_t arena_bytes;
    uint64_t lower_bound_bytes; /* The most bytes that are live at once. */
    uint64_t no_reuse_bytes;
    bool optimal; /* Proven: no smaller arena exists. */
} dunnage_plan_report;

/* Sets an offset for each buffer. Blocks while it searches. */
DUNNAGE_API dunnage_status dunnage_plan_solve(size_t count, const dunnage_plan_buffer *buffers,
                                              const dunnage_plan_options *options,
                                              uint64_t *offsets, dunnage_plan_report *report);

#endif
