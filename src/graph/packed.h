/* Plain data with its zero words left out. A job is kilobytes of mostly unused axes and operands,
 * and a graph may hold a hundred thousand. */
#ifndef DN_GRAPH_PACKED_H
#define DN_GRAPH_PACKED_H

#include "layout/job.h"

/* Ended by free(). Equal jobs, or views, give equal bytes. */
typedef struct dn_packed dn_packed;

dunnage_status dn_pack_job(const dn_job *job, dn_packed **packed);
dunnage_status dn_pack_view(const dn_view *view, dn_packed **packed);

void dn_unpack_job(const dn_packed *packed, dn_job *job);
void dn_unpack_view(const dn_packed *packed, dn_view *view);

size_t dn_packed_size(const dn_packed *packed);

#endif
