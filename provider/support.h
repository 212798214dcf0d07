/* Whether the library can run a node. The provider keeps no list of ops: it writes a model of the
 * one node, and has the importer try it. */
#ifndef EP_SUPPORT_H
#define EP_SUPPORT_H

#include "graph.h"

/* NULL if it can; else the reason. */
OrtStatus *ep_check_support(dunnage_device *device, const ep_node *node, int64_t opset);

#endif
