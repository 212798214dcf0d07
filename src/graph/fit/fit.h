/* Fitting a graph to a budget. These are pure functions of a graph after its passes. */
#ifndef DN_GRAPH_FIT_FIT_H
#define DN_GRAPH_FIT_FIT_H

#include "base/integer.h"
#include "graph/layout.h"

#define DN_UNLIMITED UINT64_MAX

/* What a limit leaves once `bytes` are taken. No limit stays none. */
static inline uint64_t dn_limit_less(uint64_t limit, uint64_t bytes)
{
    return limit == DN_UNLIMITED ? limit : limit - DN_MIN(bytes, limit);
}

/* The speed of the kernels that run a large product of one type. */
typedef struct dn_pace {
    double flop_seconds, cycle_seconds; /* See dn_estimate. */
    bool tensor_cores;
} dn_pace;

typedef struct dn_budget {
    uint64_t memory_bytes; /* For what dn_footprint counts. */
    uint64_t other_bytes;  /* The rest of the budget as the user gave it, which others take. */
    uint64_t taken_bytes;  /* Those, and the workspace's arena, which is room but cannot shrink. */
    uint64_t arena_bytes;
    uint64_t pinned_bytes; /* For streamed weights in host memory. */
    uint32_t disabled_rewrites;
    dunnage_speeds speeds; /* None is 0. */
    bool unified;          /* Kernels reach host memory as fast as the device's. */
    bool cpu;              /* They also reach the caller's, and nothing is saved by parking. */
    const dn_backend *backend;
    dn_pace float32, float16;
} dn_budget;

static inline bool dn_budget_allows(const dn_budget *budget, dunnage_rewrite rewrite)
{
    return !(budget->disabled_rewrites >> rewrite & 1);
}

/* The budget that a user must give, for a program to have `memory_bytes`. */
static inline uint64_t dn_budget_in_all(const dn_budget *budget, uint64_t memory_bytes)
{
    return DN_MAX(memory_bytes + budget->other_bytes, budget->taken_bytes);
}

typedef struct dn_prediction {
    double seconds;         /* From the inputs on the host to the outputs there. */
    double stalled_seconds; /* Of those, in which the busier of the bus and the kernels waits. */
    double flops;
    uint64_t crossing_bytes; /* Over the bus, likewise. */
} dn_prediction;

/* Of a graph as it is, fitted or not. */
dunnage_status dn_fit_predict(const dn_ir *ir, const dn_budget *budget, dn_prediction *prediction);

/* Rewrites `whole`, which does not fit. The result borrows from it, and the caller frees it, also
 * on failure. Fails with DUNNAGE_OUT_OF_MEMORY, and names the least budget, below that. */
dunnage_status dn_fit(const dn_ir *whole, const dn_budget *budget, dn_layout *fitted);

typedef enum dn_limit { DN_LIMIT_MEMORY, DN_LIMIT_ARENA } dn_limit;

/* The least that one limit can be, with the rest of the budget as it is. */
dunnage_status dn_fit_least(const dn_ir *whole, const dn_budget *budget, dn_limit limit,
                            uint64_t *bytes);

/* The time that dn_fit would predict, without writing the graph out; infinite if it cannot fit. */
dunnage_status dn_fit_estimate(const dn_ir *whole, const dn_budget *budget, double *seconds);

#endif
