/* A fused node: a model of its own, and a runner. Threads take turns to enqueue its runs. */
#ifndef EP_PART_H
#define EP_PART_H

#include "device.h"

typedef struct ep_part_options {
    dunnage_dtype precision;
    uint64_t seed; /* Parts with the same one would draw the same random numbers. */
    /* Its inputs may come from other nodes. ONNX Runtime holds only a session's inputs to their
     * declared extents, and the others' are often left over from an export at one size. */
    bool open_extents;
} ep_part_options;

OrtStatus *ep_part_create(ep_device *device, ep_part_options options, const OrtGraph *graph,
                          const OrtNode *fused, OrtNodeComputeInfo **result);
void ep_part_release(OrtNodeComputeInfo *calls);

#endif
