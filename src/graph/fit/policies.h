/* The search for homes. A few policies are tried, each with the best chains that it allows. */
#ifndef DN_GRAPH_FIT_POLICIES_H
#define DN_GRAPH_FIT_POLICIES_H

#include "graph/fit/chains.h"

/* About a second. */
enum { DN_FITTING_EFFORT = 1000000 };

/* A graph that may be fitted: with its statistics as they were given, or in stages. */
typedef struct dn_variant {
    dn_survey survey;
    dn_homes homes;
} dn_variant;

typedef struct dn_fitter {
    const dn_ir *whole;
    dn_budget budget; /* The homes follow it as it changes. */
    dn_ir parted, staged;
    dn_variant variants[2];
    int variant_count;
    dn_chains trial;
    /* The pieces that may still be tried. After that a search takes the first way that it finds, or
     * if it is `optional` gives up. */
    int64_t effort;
    bool optional;
    bool any_will_do;
    bool careful; /* See dn_chain_search. */
} dn_fitter;

/* A way to fit. Zeroed, it is none yet; free(chains.list.items) ends it. */
typedef struct dn_fit_way {
    dn_variant *variant; /* NULL if there is no way. */
    dn_policy policy;
    dn_chains chains;
    double score; /* Seconds, or the bytes that a limit counts. */
} dn_fit_way;

static inline uint64_t *dn_budget_limit(dn_budget *budget, dn_limit limit)
{
    return limit == DN_LIMIT_MEMORY ? &budget->memory_bytes : &budget->arena_bytes;
}

static inline uint64_t dn_budget_allowance(const dn_budget *budget, dn_limit limit)
{
    return limit == DN_LIMIT_MEMORY ? budget->memory_bytes : budget->arena_bytes;
}

/* Borrows `whole`. The caller frees `fitter`, also on failure, and does not move it. */
dunnage_status dn_fitter_create(const dn_ir *whole, const dn_budget *budget, dn_fitter *fitter);
void dn_fitter_free(dn_fitter *fitter);

/* The fastest way within the fitter's budget. */
dunnage_status dn_fitter_find_fastest(dn_fitter *fitter, dn_fit_way *best);

/* The first that turns up, with an effort of its own. */
dunnage_status dn_fitter_find_any(dn_fitter *fitter, dn_fit_way *found);

/* In place of a way that took more than its estimate: one with the same homes, if any. */
dunnage_status dn_fitter_find_again(dn_fitter *fitter, dn_fit_way *best);

/* The way that takes least of one limit, and keeps to the other if any does. Its chains are the
 * fastest of about that size. The budget is left with that limit lifted. */
dunnage_status dn_fitter_find_smallest(dn_fitter *fitter, dn_limit limit, dn_fit_way *best);

#endif
