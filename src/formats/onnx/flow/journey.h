/* A journey runs a route on a device. It goes by legs, which it builds as it meets new shapes and
 * keeps. Between them it takes steps itself, on the device's own queue: those of a loop that is not
 * unrolled, those on sequences, and those that read numbers which have come back from the device.
 */
#ifndef DN_FORMATS_ONNX_FLOW_JOURNEY_H
#define DN_FORMATS_ONNX_FLOW_JOURNEY_H

#include "formats/onnx/runner.h"

typedef struct dn_journey_call {
    dunnage_queue *queue;
    dunnage_runner *runner;
    size_t argument_count;
    const dn_onnx_argument *arguments; /* Those that are not given are ignored. */
    size_t output_count;
    const uint32_t *outputs; /* Numbers of ports. */

    /* Room for a new handle of each output. If it is NULL, `program` is set instead: the last of
     * the run, which has those outputs and lasts until the runner's next call. */
    dunnage_tensor **results;
    dunnage_program *program;
    dunnage_graph_report report; /* Of all programs of the run. */
} dn_journey_call;

dunnage_status dn_journey_run(dn_journey_call *call);
void dn_journey_free(dn_journey *journey);

#endif
