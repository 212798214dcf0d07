/* A model as one list of steps, in which control flow is jumps:
 *
 *     If:                        BRANCH  nodes  JOIN  nodes  JOIN
 *     Loop, Scan, SequenceMap:   ENTER  TEST  nodes  REPEAT  LEAVE
 *
 * All that a loop remembers is in values: its body's inputs, its count of turns, and a sequence in
 * each output that it gathers. So a place in the list and the values that are live there are the
 * whole state of a run, and a run can be cut in front of any step. */
#ifndef DN_FORMATS_ONNX_FLOW_CODE_H
#define DN_FORMATS_ONNX_FLOW_CODE_H

#include "base/array.h"

#include <dunnage/model.h>

typedef enum dn_flow_kind {
    DN_FLOW_NODE,
    DN_FLOW_BRANCH, /* Jumps to the second branch unless the condition holds. */
    DN_FLOW_JOIN,   /* Gives a branch's results to the outputs, and jumps past the If. */
    DN_FLOW_ENTER,  /* Gives the body its first inputs. */
    DN_FLOW_TEST,   /* Gives the body this turn's slices, or jumps to LEAVE. */
    DN_FLOW_REPEAT, /* Takes the body's results, and jumps to TEST. */
    DN_FLOW_LEAVE,
} dn_flow_kind;

typedef enum dn_flow_passing {
    DN_PASS_COPY,
    DN_PASS_SLICE,  /* This turn's part of a tensor or a sequence. */
    DN_PASS_APPEND, /* To the sequence that `to` holds while the loop runs. */
    DN_PASS_STACK,  /* That sequence becomes a tensor. `from` is what was appended. */
} dn_flow_passing;

/* How a step hands one value to another. A step reads all of its links before it writes any. */
typedef struct dn_flow_link {
    dn_flow_passing passing;
    uint32_t to, from;
    uint32_t index; /* Among the loop's slices, or among the outputs that it gathers. */
} dn_flow_link;

typedef struct dn_flow_step {
    dn_flow_kind kind;
    uint32_t node;
    uint32_t jump;
    uint32_t first_link, link_count;
} dn_flow_step;

typedef struct dn_flow_code {
    DN_ARRAY(dn_flow_step) steps;
    DN_ARRAY(dn_flow_link) links;
} dn_flow_code;

void dn_flow_code_free(dn_flow_code *code);

/* Adds a node's step; or checks its bodies, and adds the steps in front of the first. */
dunnage_status dn_flow_begin_node(dunnage_model *model, uint32_t number);

/* Adds the steps that follow the nodes of a body. */
dunnage_status dn_flow_end_body(dunnage_model *model, uint32_t number, int which);

/* The operands of any kind of loop. Each single value may be DN_NO_NAME. */
typedef struct dn_flow_loop {
    uint32_t trips, first_condition;             /* Of a Loop. */
    uint32_t counter, condition, next_condition; /* Of its body. */
    uint32_t turn;
    bool batched; /* The Scan of opset 8, whose operands all have a batch axis in front. */

    uint32_t carried, sliced, gathered; /* How many. */
    /* The node's inputs and the body's are the carried and then the sliced ones. The body's outputs
     * and the node's are the carried and then the gathered ones, but a node may lack the last. */
    const uint32_t *inputs, *parameters, *results, *outputs;
} dn_flow_loop;

dn_flow_loop dn_flow_loop_of(const dunnage_model *model, uint32_t number);

#endif
