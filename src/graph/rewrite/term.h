/* A term: a job whose operands name a graph's values. These are the small edits that rewrites are
 * made of. One that fails leaves a term that still does the same. */
#ifndef DN_GRAPH_REWRITE_TERM_H
#define DN_GRAPH_REWRITE_TERM_H

#include "base/array.h"
#include "graph/rewrite/locate.h"
#include "layout/job.h"

typedef struct dn_term {
    dn_job job;
    uint32_t values[DN_MAX_OPERANDS];
} dn_term;

typedef DN_ARRAY(dn_term) dn_terms;

static inline bool dn_job_is_scatter(const dn_job *job)
{
    return dn_job_is_indexed(job) && job->move.indexing.scatter;
}

static inline bool dn_job_holds_indices(const dn_job *job, int operand)
{
    return dn_job_is_indexed(job) && operand == job->move.indexing.operand;
}

/* Whether the indices say where this operand is read, or by a scatter written. */
static inline bool dn_job_follows_indices(const dn_job *job, int operand)
{
    return dn_job_is_indexed(job) &&
           operand == (job->move.indexing.scatter ? DN_DESTINATION : job->move.source);
}

/* A bit for each axis that has a map. */
uint32_t dn_job_mapped_axes(const dn_job *job);

/* A move with neither maps nor indices; and one that has a source and no steps besides. */
bool dn_job_is_elementwise(const dn_job *job);
bool dn_job_is_copy(const dn_job *job);

/* How many of the steps' arguments are this operand. */
int dn_job_argument_uses(const dn_job *job, int operand);

/* An operand's reach is its view, followed by an axis for each way in which indices move it. */
void dn_job_set_reach(dn_job *job, int operand, const dn_view *reach);

/* Gives a move another axis, last, of extent 1. */
bool dn_move_add_axis(dn_job *job);

/* Locates an operand's reach, after splitting those axes of a move that run over several digits. */
bool dn_job_locate(dn_job *job, int operand, const dn_frame *frame, dn_view *reach,
                   dn_location *location);

/* Appends an operand and returns its number, or DN_NO_OPERAND if there is no room. */
int dn_term_add(dn_term *term, uint32_t value, const dn_view *view);

/* Appends a step of `from`, with its arguments' values under the `views` of the same numbers. */
bool dn_term_add_step(dn_term *term, dn_step step, const dn_term *from, const dn_view *views);

/* Removes the operands that nothing refers to, and the borders that no axis has. */
void dn_term_prune(dn_term *term);

/* Makes the operand the source of a move. It may be so already, or be the first step's argument. */
bool dn_term_lead_with(dn_term *term, int operand);

/* Points an operand within the view `from` at the same coordinates of `to`, a view of `value`. */
bool dn_term_restride(dn_term *term, int operand, const dn_view *from, uint32_t value,
                      const dn_view *to);

#endif
