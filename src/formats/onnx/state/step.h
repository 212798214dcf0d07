/* A step: a model's program for runs with a state, and all that tells which runs it serves.
 *
 * The model is built for the present lengths, as any model is, but a Concat onto a paged past
 * becomes an append, and attention reads the pages. A *general* step serves other lengths too, up
 * to its capacity, for as long as its side holds. An *exact* one serves one length: it is for long
 * prompts, whose masks are better made on the device, and for models that use their cache in some
 * other way, which then read a copy of it. */
#ifndef DN_FORMATS_ONNX_STATE_STEP_H
#define DN_FORMATS_ONNX_STATE_STEP_H

#include "formats/onnx/runner.h"
#include "formats/onnx/state/pages.h"
#include "formats/onnx/state/side.h"

/* One run of a state. */
typedef struct dn_step_call {
    dunnage_queue *queue;
    dunnage_runner *runner;
    const dn_pairing *pairing;

    /* One for each of the model's inputs, in order. The state's tensors count as given. An input
     * that the host needs has data. */
    dn_onnx_argument *arguments;

    dunnage_cache **cache;
    dn_pages *pages;
    int64_t batch, past; /* Of the pages. */
} dn_step_call;

/* Whether the run is a journey, and no step. */
static inline bool dn_step_call_flows(const dn_step_call *call)
{
    return call->pairing->with_past ? call->past == 0 : call->pairing->model->has_flow;
}

/* Whether a step reads this argument where it is, as a state of its program. */
static inline bool dn_step_binds(const dn_pairing *pairing, const dn_onnx_argument *argument)
{
    const uint32_t pair = pairing->uses[argument->port->value].pair;
    return pair && pairing->pairs.items[pair - 1].lasting;
}

/* Sets the arguments and the batch. `held` has the state's tensor, or NULL, for each pair. Free the
 * call also after a failure. */
dunnage_status dn_step_call_gather(dn_step_call *call, size_t count,
                                   const dunnage_model_input *inputs, dunnage_tensor *const *held);
void dn_step_call_free(dn_step_call *call);

/* The program's inputs are the given ones that do not vary, and then the feeds. Its outputs are the
 * model's that are not paired, and then those of the pairs that are not paged. Its states are the
 * lasting pairs, the table, the slots and the pools. */
struct dn_model_step {
    dn_side side;
    dn_onnx_key key;
    int64_t exact_past; /* -1 for a general step. */

    dn_new_entries entries;
    int64_t pool_pages;
    dunnage_tensor *table, *slots;
};

/* NULL is harmless. */
void dn_model_step_free(dn_model_step *step);

/* Finds or compiles the step, extends the pages, and enqueues the run. After a failure the pages
 * are to be retracted. */
dunnage_status dn_step_run(const dn_step_call *call, dunnage_program **program);

/* The same for a model with flow. Its program has the same outputs. */
dunnage_status dn_step_run_flow(const dn_step_call *call, dunnage_program **program);

/* ---- Between step.c and step_build.c ---- */

/* Compiles the step, and leaves the pages extended and the side computed for this run. */
dunnage_status dn_step_build(const dn_step_call *call, const uint8_t *roles, dn_model_step *step,
                             dunnage_program **program);

/* By the step's entries. The side has been computed. */
dunnage_status dn_step_extend(const dn_step_call *call, dn_model_step *step);

#endif
