/* States: what they hold, and how a run changes that wholly or not at all.
 *
 * A run never harms what the state held before. It appends to pages past their length, and gives
 * the other pairs new tensors, which nothing writes again. So a run can be taken back until it is
 * known to have succeeded, and a fork copies nothing. */
#include "base/integer.h"
#include "base/sized.h"
#include "formats/onnx/room.h"
#include "formats/onnx/state/step.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A state and its forks. */
typedef struct state_family {
    size_t members;
    dunnage_cache *cache; /* NULL until a run needs it. */
    bool spoiled;         /* A run may have left a data error in the pools. */

    /* The member whose run may yet fail. No other runs meanwhile, since it would share the error.
     */
    dunnage_state *running;
    dunnage_event *event;
} state_family;

struct dunnage_state {
    dunnage_runner *runner;
    const dn_pairing *pairing;
    state_family *family;

    dn_pages pages;
    dunnage_tensor **tensors; /* For each pair; NULL if it is paged, and before the first run. */
    dunnage_tensor *
        *others; /* Those from before the run, or those that are about to replace them. */

    /* Of a run that was taken back, until a call reports it. */
    dunnage_status failure;
    char message[512];
};

static void release_tensors(const dunnage_state *state, dunnage_tensor **tensors)
{
    for (size_t i = 0; i < state->pairing->pairs.count; i++) {
        dunnage_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

static void swap_tensors(dunnage_state *state)
{
    dunnage_tensor **tensors = state->tensors;
    state->tensors = state->others;
    state->others = tensors;
}

/* ---- The end of a run ---- */

static void end_run(state_family *family, bool keep)
{
    dunnage_state *state = family->running;
    if (keep) {
        dn_pages_commit(&state->pages);
    } else {
        dn_pages_retract(&state->pages);
        swap_tensors(state);
        family->spoiled = true;
    }
    release_tensors(state, state->others);
    dunnage_event_release(family->event);
    family->running = NULL;
    family->event = NULL;
}

static dunnage_status settle(dunnage_state *state)
{
    state_family *family = state->family;
    dunnage_state *running = family->running;
    if (running) {
        running->failure = dunnage_event_wait(family->event, DUNNAGE_FOREVER);
        if (running->failure)
            snprintf(running->message, sizeof running->message, "%s", dunnage_error_message());
        end_run(family, !running->failure);
    }
    const dunnage_status failure = state->failure;
    state->failure = DUNNAGE_OK;
    return failure
               ? DN_FAIL(failure, "the last run failed, and the state is as it was before it: %s",
                         state->message)
               : DUNNAGE_OK;
}

dunnage_status dunnage_state_wait(dunnage_state *state)
{
    DN_REQUIRE(state, "state_wait: state is NULL");
    return settle(state);
}

void dunnage_state_undo(dunnage_state *state)
{
    if (state->family->running == state)
        end_run(state->family, false);
    state->failure = DUNNAGE_OK;
}

/* ---- Making and changing states ---- */

static dunnage_status share_pairing(dunnage_runner *runner, const dunnage_state_options *options,
                                    const dn_pairing **pairing)
{
    dn_pairing *made;
    DN_TRY(DN_ARRAY_RESERVE(&runner->pairings, runner->pairings.count + 1));
    DN_TRY(dn_onnx_check_files(runner->model));
    DN_TRY(dn_pairing_create(runner->model, options, &made));
    for (size_t i = 0; i < runner->pairings.count; i++) {
        if (dn_pairing_equal(runner->pairings.items[i], made)) {
            dn_pairing_free(made);
            *pairing = runner->pairings.items[i];
            return DUNNAGE_OK;
        }
    }
    *pairing = runner->pairings.items[runner->pairings.count++] = made;
    return DUNNAGE_OK;
}

/* An empty one, in a new family if that is NULL. */
static dunnage_status create(dunnage_runner *runner, const dn_pairing *pairing,
                             state_family *family, dunnage_state **state)
{
    dunnage_state *made = malloc(sizeof *made);
    dunnage_tensor **tensors = calloc(pairing->pairs.count, sizeof(dunnage_tensor *));
    dunnage_tensor **others = calloc(pairing->pairs.count, sizeof(dunnage_tensor *));
    if (!made || !tensors || !others || (!family && !(family = calloc(1, sizeof *family)))) {
        free(made);
        free(tensors);
        free(others);
        return DN_FAIL_MEMORY();
    }
    *made = (dunnage_state){runner, pairing, family, .tensors = tensors, .others = others};
    dn_refcount_retain(&runner->references);
    family->members++;
    *state = made;
    return DUNNAGE_OK;
}

dunnage_status dunnage_state_create(dunnage_runner *runner, const dunnage_state_options *options,
                                    dunnage_state **state)
{
    DN_REQUIRE(runner && state, "state_create: %s is NULL", runner ? "state" : "runner");
    DN_REQUIRE(!runner->graph_options.bind_inputs && !runner->graph_options.bind_outputs,
               "state_create: the runner's programs bind tensors");
    dunnage_state_options known;
    const dn_pairing *pairing;
    DN_TRY(DN_SIZED_READ(options, &known));
    DN_TRY(share_pairing(runner, &known, &pairing));
    return create(runner, pairing, NULL, state);
}

void dunnage_state_reset(dunnage_state *state)
{
    dunnage_state_undo(state);
    dn_pages_clear(&state->pages);
    release_tensors(state, state->tensors);
}

void dunnage_state_release(dunnage_state *state)
{
    if (!state)
        return;
    dunnage_state_reset(state);
    if (--state->family->members == 0) {
        dunnage_cache_release(state->family->cache);
        free(state->family);
    }
    free(state->tensors);
    free(state->others);
    dunnage_runner_release(state->runner);
    free(state);
}

dunnage_status dunnage_state_fork(dunnage_state *state, dunnage_state **fork)
{
    DN_REQUIRE(state && fork, "state_fork: %s is NULL", state ? "fork" : "state");
    DN_TRY(settle(state));
    dunnage_state *made;
    DN_TRY(create(state->runner, state->pairing, state->family, &made));
    for (size_t i = 0; i < state->pairing->pairs.count; i++)
        made->tensors[i] = state->tensors[i] ? dunnage_tensor_retain(state->tensors[i]) : NULL;
    const dunnage_status status = dn_pages_fork(&state->pages, &made->pages);
    if (status)
        dunnage_state_release(made);
    else
        *fork = made;
    return status;
}

int64_t dunnage_state_length(const dunnage_state *state)
{
    int64_t length = dn_pages_length(&state->pages);
    for (size_t i = 0; i < state->pairing->pairs.count; i++) {
        const int axis = state->pairing->pairs.items[i].growing_axis;
        if (state->tensors[i] && axis >= 0)
            length = DN_MAX(length, dunnage_tensor_shape(state->tensors[i])[axis]);
    }
    return length;
}

static dunnage_status cut_tensor(dunnage_state *state, size_t index, int64_t length)
{
    const dn_pair *pair = &state->pairing->pairs.items[index];
    const dunnage_tensor *tensor = state->tensors[index];
    const char *name = state->runner->model->inputs.items[pair->input].name;
    if (pair->lasting) {
        state->others[index] = dunnage_tensor_retain(state->tensors[index]);
        return DUNNAGE_OK;
    }
    /* One that is shorter than the others is a window too, which has lost its first tokens. */
    const int64_t held = dunnage_state_length(state);
    if (pair->growing_axis < 0 || held >= pair->window ||
        dunnage_tensor_shape(tensor)[pair->growing_axis] != held)
        return DN_FAIL(
            DUNNAGE_UNSUPPORTED,
            "'%s' does not keep each token, so it cannot go back; fork the state beforehand", name);
    return dunnage_tensor_slice(tensor, pair->growing_axis, 0, length, 1, &state->others[index]);
}

dunnage_status dunnage_state_truncate(dunnage_state *state, int64_t length)
{
    DN_REQUIRE(state, "state_truncate: state is NULL");
    DN_TRY(settle(state));
    const int64_t held = dunnage_state_length(state);
    if (length < 0 || length > held)
        return DN_FAIL(DUNNAGE_OUT_OF_RANGE,
                       "state_truncate: length is %" PRId64 "; expected 0 to %" PRId64, length,
                       held);
    if (length == 0)
        dunnage_state_reset(state);
    if (length == 0 || length == held)
        return DUNNAGE_OK;

    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < state->pairing->pairs.count; i++)
        status = state->tensors[i] ? cut_tensor(state, i, length) : DUNNAGE_OK;
    if (!status) {
        swap_tensors(state);
        dn_pages_truncate(&state->pages, length);
    }
    release_tensors(state, state->others);
    return dn_within("state_truncate", status);
}

bool dunnage_state_holds_output(const dunnage_state *state, size_t index)
{
    return index < state->runner->model->outputs.count && state->pairing->held_outputs[index];
}

dunnage_status dunnage_state_describe(const dunnage_state *state, dunnage_state_report *report)
{
    DN_REQUIRE(state, "state_describe: state is NULL");
    dunnage_cache_report cache = {.struct_size = sizeof cache};
    if (state->family->cache)
        DN_TRY(dunnage_cache_describe(state->family->cache, &cache));
    dunnage_state_report known = {
        .pairs = state->pairing->pairs.count,
        .paged_pairs = 2 * (uint64_t)state->pairing->layers,
        .cache_bytes = cache.bytes,
        .used_bytes = (uint64_t)cache.used_pages * cache.page_bytes,
        .shared_bytes = (uint64_t)cache.shared_pages * cache.page_bytes,
        .compilations = state->runner->compilations,
    };
    for (size_t i = 0; i < state->pairing->pairs.count; i++)
        known.tensor_bytes += state->tensors[i] ? dunnage_tensor_byte_count(state->tensors[i]) : 0;
    return dn_within("state_describe", DN_SIZED_WRITE(report, &known));
}

/* ---- Running ---- */

static dunnage_status clear_errors(dunnage_queue *queue, state_family *family)
{
    for (size_t i = 0;
         family->spoiled && family->cache && i < dunnage_cache_state_count(family->cache); i++)
        DN_TRY(dunnage_tensor_clear_error(queue, dunnage_cache_states(family->cache)[i]));
    family->spoiled = false;
    return DUNNAGE_OK;
}

/* The program's last outputs are the pairs'. */
static dunnage_status copy_presents(dunnage_queue *queue, dunnage_state *state,
                                    const dunnage_program *program)
{
    const dn_pairing *pairing = state->pairing;
    size_t output = pairing->model->outputs.count - pairing->pairs.count;
    for (size_t i = 0; i < pairing->pairs.count; i++) {
        if (pairing->pairs.items[i].paged)
            continue;
        const dunnage_tensor *present = dunnage_program_output(program, output++);
        if (state->tensors[i] && dn_pair_is_kept(&pairing->pairs.items[i], present))
            state->others[i] = dunnage_tensor_retain(state->tensors[i]);
        else
            DN_TRY(dn_output_copy(queue, present, &state->others[i]));
    }
    return DUNNAGE_OK;
}

static dunnage_status run(dn_step_call *call, dunnage_state *state, dunnage_program **program)
{
    state_family *family = state->family;
    DN_TRY(clear_errors(call->queue, family));
    dunnage_status status =
        dn_step_call_flows(call) ? dn_step_run_flow(call, program) : dn_step_run(call, program);
    if (!status)
        status = dunnage_queue_get_last_event(call->queue, &family->event);
    if (!status)
        status = copy_presents(call->queue, state, *program);
    swap_tensors(state);
    family->running = state;
    if (status)
        end_run(family, false);
    return status;
}

dunnage_status dunnage_state_run(dunnage_queue *queue, dunnage_state *state, size_t count,
                                 const dunnage_model_input *inputs, dunnage_program **program)
{
    DN_REQUIRE(queue && state && program, "state_run: an argument is NULL");
    DN_REQUIRE(dunnage_queue_device(queue) == state->runner->device,
               "state_run: the queue belongs to another device");
    DN_TRY(settle(state));
    dn_step_call call = {
        .queue = queue,
        .runner = state->runner,
        .pairing = state->pairing,
        .cache = &state->family->cache,
        .pages = &state->pages,
        .past = dn_pages_length(&state->pages),
    };
    dunnage_program *prepared = NULL;
    dunnage_status status = dn_step_call_gather(&call, count, inputs, state->tensors);
    if (!status)
        status = run(&call, state, &prepared);
    dn_step_call_free(&call);
    if (!status)
        *program = prepared;
    return status;
}
