/* The CPU's kernels read a streamed weight where it lies, unless it is misaligned, as most in an
 * ONNX file are, or the load converts it. All of a table of embeddings would then be copied in each
 * run, for the sake of a few rows. So those rows are gathered as bytes, and converted afterwards.
 */
#ifndef DN_GRAPH_FIT_TABLES_H
#define DN_GRAPH_FIT_TABLES_H

#include "graph/ir.h"

/* If the node gathers from such a table, appends two that do the same to the run, and says so. */
dunnage_status dn_fit_gather_bytes(dn_ir *ir, const dn_node *node, bool *added);

#endif
