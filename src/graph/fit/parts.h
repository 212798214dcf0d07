/* A tile holds one box of each value, for as long as any of it is in use. So values that are
 * written in parts are first taken apart. */
#ifndef DN_GRAPH_FIT_PARTS_H
#define DN_GRAPH_FIT_PARTS_H

#include "graph/fit/fit.h"

/* `parted` borrows from `whole`. The caller frees it, also on failure. */
dunnage_status dn_fit_part(const dn_ir *whole, const dn_budget *budget, dn_ir *parted);

#endif
