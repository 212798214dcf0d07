/* What a graph owns for its user, as a list from the latest. Graphs and programs may share one. */
#ifndef DN_GRAPH_KEPT_H
#define DN_GRAPH_KEPT_H

#include "base/status.h"

typedef struct dn_kept dn_kept;

/* An empty list is NULL, for all three. */
dunnage_status dn_kept_add(dn_kept **list, void (*release)(void *context), void *context);
dn_kept *dn_kept_retain(dn_kept *list);
void dn_kept_release(dn_kept *list);

#endif
