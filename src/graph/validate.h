/* The rules that every pass may rely on, and must keep. */
#ifndef DN_GRAPH_VALIDATE_H
#define DN_GRAPH_VALIDATE_H

#include "graph/ir.h"

/* DUNNAGE_INVALID_ARGUMENT, naming the node and the rule, if the graph breaks one. Builds with
 * asserts call it after each pass. */
dunnage_status dn_ir_validate(const dn_ir *ir);

#endif
