/* Jobs and views without the operands, steps and axes that are not in use. A job is kilobytes of
 * those, and a graph may hold a hundred thousand. */
#ifndef DN_GRAPH_COMPACT_H
#define DN_GRAPH_COMPACT_H

#include "base/scratch.h"
#include "layout/job.h"

/* Equal jobs, or views, give equal bytes. */
typedef struct dn_compact dn_compact;

/* A job is ended by free(), since passes replace most of them. */
dunnage_status dn_compact_job(const dn_job *job, dn_compact **compact);
dunnage_status dn_compact_view(const dn_view *view, dn_scratch *memory, const dn_compact **compact);

/* What a move does not use is left undefined, as by dn_job_assign. Other jobs have zeros there. */
void dn_expand_job(const dn_compact *compact, dn_job *job);
void dn_expand_view(const dn_compact *compact, dn_view *view);

size_t dn_compact_size(const dn_compact *compact);

#endif
