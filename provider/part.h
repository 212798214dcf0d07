/* A fused node: a model of its own, and a runner. Threads take turns to enqueue its runs. */
#ifndef EP_PART_H
#define EP_PART_H

#include "device.h"

OrtStatus *ep_part_create(ep_device *device, dunnage_dtype precision, const OrtGraph *graph,
                          const OrtNode *fused, OrtNodeComputeInfo **result);
void ep_part_release(OrtNodeComputeInfo *calls);

#endif
