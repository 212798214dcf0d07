/* A step while it is built. */
#ifndef DN_FORMATS_ONNX_STATE_STEP_BUILDER_H
#define DN_FORMATS_ONNX_STATE_STEP_BUILDER_H

#include "formats/onnx/state/step.h"

struct dn_step_builder {
    const dn_step_call *call;
    const dn_pairing *pairing;
    const dunnage_model *model;
    dn_model_step *step;
    dn_side *side;
    bool general;

    /* In the graph, from the first append on. */
    dunnage_cache *cache;
    dunnage_tensor *table, *slots;
    dunnage_tensor **presents; /* For each pool, what stands for it in the model. */

    bool paged; /* The node has read the pages. */
};

/* Stands for a Concat onto a paged past. */
extern const dn_onnx_op dn_step_append_op;

#endif
