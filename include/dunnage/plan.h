/* The memory planner: from buffers' lifetimes to offsets in one arena. It needs no device, keeps no
 * state, and gives the same plan for the same input everywhere. Any thread may call it at any time.
 *
 * Limits: 2^26 buffers and gaps together, whose sizes, alignments and pins sum to under 2^62. */
#ifndef DUNNAGE_PLAN_H
#define DUNNAGE_PLAN_H

#include <dunnage/core.h>

/* A time within a lifetime, [lower, upper), when the buffer needs no memory, or only its bytes
 * [kept_from, kept_to). It has the same offset before and after. */
typedef struct dunnage_plan_gap {
    int64_t lower, upper;
    uint64_t kept_from, kept_to;
} dunnage_plan_gap;

typedef struct dunnage_plan_buffer {
    size_t struct_size;
    int64_t lower, upper; /* Live on [lower, upper). */
    uint64_t size;
    uint64_t alignment; /* Any positive number. Default: the options'. */
    const char *name;   /* For messages. Default: its index. */
    size_t gap_count;
    const dunnage_plan_gap *gaps; /* In order of time, and not overlapping. */
    uint64_t offset;              /* Read only if one of the next two is set. */
    bool pinned;                  /* It must be at `offset`. */
    bool hinted;                  /* Hints that form a whole, valid plan are the plan to beat. */
} dunnage_plan_buffer;

typedef struct dunnage_plan_options {
    size_t struct_size;
    uint64_t alignment; /* Default: 1. */

    /* Stop at the first plan of at most this many bytes. Default: find the smallest. */
    uint64_t capacity;

    /* The arena is cut into blocks of this size, and no buffer crosses a cut: an offset means byte
     * `offset % largest_block` of block `offset / largest_block`, and alignment holds within the
     * block. Default: one block. */
    uint64_t largest_block;

    /* The most steps to spend, of roughly a nanosecond each. A first plan is always finished, and a
     * proof ends the search early. Default: 3,000,000,000. */
    uint64_t effort;

    /* Also stop after this long. The plan then depends on the machine. Default: no limit. */
    uint64_t time_limit_ns;
} dunnage_plan_options;

typedef enum dunnage_plan_verdict {
    DUNNAGE_PLAN_FITS = 0,       /* Within the capacity, or none was given. */
    DUNNAGE_PLAN_IMPOSSIBLE = 1, /* Proven: no plan is within the capacity. */
    DUNNAGE_PLAN_NOT_FOUND = 2,  /* None was found with the effort given. */
} dunnage_plan_verdict;

typedef struct dunnage_plan_report {
    size_t struct_size;
    uint64_t arena_bytes;       /* Where the highest buffer ends. */
    uint64_t lower_bound_bytes; /* The most bytes that are live at once. */
    uint64_t no_reuse_bytes;    /* The sum of the sizes, each rounded up to its alignment. */
    uint64_t steps;             /* The effort that was spent. */
    dunnage_plan_verdict verdict;
    bool optimal; /* Proven: no smaller arena exists. */
} dunnage_plan_report;

/* Sets an offset for each buffer. Blocks while it searches. On success the plan is always valid,
 * though larger than the capacity unless the verdict is DUNNAGE_PLAN_FITS. `report` may be NULL. */
DUNNAGE_API dunnage_status dunnage_plan_solve(size_t count, const dunnage_plan_buffer *buffers,
                                              const dunnage_plan_options *options,
                                              uint64_t *offsets, dunnage_plan_report *report);

/* Checks a plan from any source against the buffers, the alignment, the blocks and the capacity. It
 * shares no logic with the planner. An invalid plan gives DUNNAGE_INVALID_ARGUMENT, and a message
 * that names the buffers. `report` may be NULL. */
DUNNAGE_API dunnage_status dunnage_plan_check(size_t count, const dunnage_plan_buffer *buffers,
                                              const dunnage_plan_options *options,
                                              const uint64_t *offsets, dunnage_plan_report *report);

#endif
