/* A leg: a program for the steps from one place of a route up to the next cut.
 *
 * Building one walks the steps on a graph's queue for as long as they need nothing that the device
 * has yet to compute. What the steps read of the run's values becomes the leg's *needs*: a tensor
 * of some shape, which the program binds, or a few elements, which it is built for. The leg serves
 * again wherever its needs are alike. What is live at its end becomes its *results*. */
#ifndef DN_FORMATS_ONNX_FLOW_LEG_H
#define DN_FORMATS_ONNX_FLOW_LEG_H

#include "formats/onnx/flow/walk.h"
#include "formats/onnx/import.h"
#include "formats/onnx/runner.h"

typedef struct dn_leg_need {
    uint32_t value;
    bool elements; /* If not, it is the program's next input. */
} dn_leg_need;

typedef enum dn_leg_part {
    DN_PART_TENSOR,
    DN_PART_COUNT,    /* Of the tensor before it. */
    DN_PART_SEQUENCE, /* Empty, until the items that follow. */
    DN_PART_ITEM,
    DN_PART_ABSENT,
} dn_leg_part;

/* A value, or a part of one. */
typedef struct dn_leg_result {
    uint32_t value;
    dn_leg_part part;
    int axis;                /* Of a count. */
    dunnage_tensor *on_host; /* Building has computed it. */
    size_t port;             /* Else: among the program's inputs and then its outputs. */
} dn_leg_result;

typedef struct dn_leg {
    DN_ARRAY(dn_leg_need) needs;
    dn_onnx_key key; /* Of its needs. */
    DN_ARRAY(dn_leg_result) results;
    dunnage_program *program; /* NULL if the device has nothing to do. */
    size_t input_count, output_count;
    bool final; /* It has no results: the program's outputs are the run's. */

    uint32_t end;
    uint64_t turns; /* That it has unrolled. */
} dn_leg;

typedef struct dn_leg_options {
    uint64_t unrolled_steps; /* At most. */
    bool varying;

    /* Ports, if the run is to end in a program that has these outputs in its arena; else NULL. */
    const uint32_t *final_outputs;
    size_t final_count;
} dn_leg_options;

/* Whether a leg can take this operand from the run. */
bool dn_leg_can_need(const dn_flow_walk *run, dn_route_operand operand);

/* From where `run` stands. Free the leg also after a failure. */
dunnage_status dn_leg_build(dn_leg *leg, dunnage_runner *runner, const dn_flow_walk *run,
                            const dn_leg_options *options);
void dn_leg_free(dn_leg *leg);

/* Replaces `key` by that of the leg's needs as the run has them now. */
dunnage_status dn_leg_make_key(const dn_leg *leg, const dn_flow_walk *run, dn_onnx_key *key);

/* Enqueues the program, gives the run the results, and moves it to the leg's end. */
dunnage_status dn_leg_run(const dn_leg *leg, dn_flow_walk *run);

/* Of a value that is a tensor, in whichever form. */
dn_import_type dn_leg_type_of(const dn_onnx_forms *forms);

#endif
