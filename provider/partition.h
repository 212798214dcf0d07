/* Groups the nodes that the library can run into parts, each of which becomes one fused node. */
#ifndef EP_PARTITION_H
#define EP_PARTITION_H

#include "provider.h"

/* Logs why each other node is left, at the level "info". Sets `*is_split` if one is, or the node
 * whose body this is. */
OrtStatus *ep_partition(dunnage_device *device, const OrtLogger *logger, const OrtGraph *graph,
                        OrtEpGraphSupportInfo *parts, bool *is_split);

#endif
