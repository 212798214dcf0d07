/* A walk takes a route's steps one by one, on a graph's queue or on the device's own. In a graph a
 * jump is taken while building, so a branch is inlined and a loop is unrolled. */
#ifndef DN_FORMATS_ONNX_FLOW_WALK_H
#define DN_FORMATS_ONNX_FLOW_WALK_H

#include "formats/onnx/flow/route.h"
#include "formats/onnx/values.h"

typedef struct dn_flow_walk {
    const dn_flow_route *route;
    dn_onnx_values *values;
    uint32_t at; /* The next step. */

    uint64_t turns, loop_limit; /* Of all loops together. */
    uint64_t steps_left;        /* That unrolling may still add to the graph. */
} dn_flow_walk;

static inline bool dn_flow_is_done(const dn_flow_walk *walk)
{
    return walk->at == walk->route->model->code.steps.count;
}

static inline const dn_flow_step *dn_flow_next_step(const dn_flow_walk *walk)
{
    return &walk->route->model->code.steps.items[walk->at];
}

/* Imports the nodes of a value that follows from constants, unless that is done. */
dunnage_status dn_flow_make_fixed(dn_flow_walk *walk, uint32_t value);

/* Whether the step cannot have this operand until the device has computed something: its elements,
 * or the count that gives its shape. */
bool dn_flow_must_wait(const dn_onnx_values *values, dn_route_operand operand);

/* Takes the next step, none of whose operands must be waited for. */
dunnage_status dn_flow_advance(dn_flow_walk *walk);

/* Adds turns to the walk's, or fails at the limit. */
dunnage_status dn_flow_count_turns(dn_flow_walk *walk, uint64_t turns);

/* ---- control.c ---- */

/* Takes a step that is not DN_FLOW_NODE, and sets `at` to the one that follows it. */
dunnage_status dn_flow_control(dn_flow_walk *walk);

/* In front of a TEST: the most turns that the loop has left, which is INT64_MAX if only its
 * condition can tell. Any fault is left for the step to report. */
int64_t dn_flow_turns_left(const dn_flow_walk *walk);

#endif
