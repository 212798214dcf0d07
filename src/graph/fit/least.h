/* The least budget. It is that of a real plan, on which any larger budget can fall back. */
#ifndef DN_GRAPH_FIT_LEAST_H
#define DN_GRAPH_FIT_LEAST_H

#include "graph/fit/layouts.h"

/* The plan that takes least of one limit. The caller frees `least`, also on failure. */
dunnage_status dn_lay_out_least(dn_fitter *fitter, const dn_budget *budget, dn_limit limit,
                                dn_layout *least);

#endif
