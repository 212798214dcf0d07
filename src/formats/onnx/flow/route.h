/* A route: what some of a model's outputs need, where each value is computed, and how long it
 * lives.
 *
 * The host computes what decides a shape or a jump, for as far back as that is cheap. The rest is
 * the device's, and where the host needs one of its results the run is cut. A poor choice here
 * costs time but is never wrong, since a run moves any value to where it is needed. */
#ifndef DN_FORMATS_ONNX_FLOW_ROUTE_H
#define DN_FORMATS_ONNX_FLOW_ROUTE_H

#include "formats/onnx/ops.h"

/* Up to here a tensor is taken for a list of extents or the like, and not for data. */
enum { DN_ROUTE_FEW_ELEMENTS = 64 };

typedef struct dn_route_value {
    bool used;
    bool on_host;       /* The host needs its elements. */
    bool varies, bulky; /* It follows from inputs' elements; from a large tensor's. */

    /* Above 0, it follows from constants alone, through this many nodes. Those are imported where
     * it is read, so that it is a constant of each program, and does not pass between them. */
    uint8_t fixed_depth;
    uint32_t first, last; /* It is live in front of these steps, and those between. */
} dn_route_value;

typedef struct dn_route_node {
    bool used, on_host, fixed;
} dn_route_node;

typedef struct dn_flow_route {
    const dunnage_model *model;
    dn_route_value *values;
    dn_route_node *nodes;
} dn_flow_route;

/* `outputs` are numbers of ports; NULL for all. `given` says for each input whether it replaces its
 * initializer; NULL for all. Free the route also after a failure. */
dunnage_status dn_route_init(dn_flow_route *route, const dunnage_model *model, size_t count,
                             const uint32_t *outputs, const bool *given);
void dn_route_free(dn_flow_route *route);

/* While a model is opened: before its constants are decoded, and after. */
dunnage_status dn_route_mark_used(dunnage_model *model);
dunnage_status dn_route_mark_model(dunnage_model *model);

/* One of a step's operands. The value is DN_NO_NAME where there is none. */
typedef struct dn_route_operand {
    uint32_t value;
    bool on_host; /* The step reads its elements there. */
} dn_route_operand;

uint32_t dn_route_operand_count(const dn_flow_route *route, const dn_flow_step *step);
dn_route_operand dn_route_operand_of(const dn_flow_route *route, const dn_flow_step *step,
                                     uint32_t index);

/* The first step from `at` on that a run takes in its order; or the count of steps. */
uint32_t dn_route_next(const dn_flow_route *route, uint32_t at);

#endif
