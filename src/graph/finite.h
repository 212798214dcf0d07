/* A run that looks at each kernel's result: see check_finite in dunnage_graph_options. */
#ifndef DN_GRAPH_FINITE_H
#define DN_GRAPH_FINITE_H

#include "graph/emit.h"

/* Emits a whole run to the emitter's queue. */
dunnage_status dn_emit_checked(dn_emitter *emitter);

#endif
