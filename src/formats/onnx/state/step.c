/* Chooses a state's step, and runs it. */
#include "formats/onnx/state/step.h"

#include "base/integer.h"
#include "formats/onnx/room.h"

#include <stdlib.h>

/* The host makes masks of up to this many elements, which takes it some milliseconds. */
enum { MOST_HOST_MASK = 1 << 20 };

void dn_model_step_free(dn_model_step *step)
{
    if (!step)
        return;
    dn_side_free(&step->side);
    free(step->key.items);
    dunnage_tensor_release(step->table);
    dunnage_tensor_release(step->slots);
    free(step);
}

/* The inputs' types, and the shapes that the side does not look after. */
static dunnage_status make_key(const dn_step_call *call, const uint8_t *roles, dn_onnx_key *key)
{
    key->count = 0;
    DN_TRY(dn_onnx_key_append(key, &call->batch, sizeof call->batch));
    for (size_t i = 0; i < call->pairing->model->inputs.count; i++) {
        const dn_onnx_argument *argument = &call->arguments[i];
        if (argument->given)
            DN_TRY(dn_onnx_key_append_type(key, argument,
                                           !(roles[argument->port->value] & DN_ROLE_GROWS)));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_step_extend(const dn_step_call *call, dn_model_step *step)
{
    const uint32_t value = call->pairing->last_positions;
    const dn_ndarray *last_positions = NULL;
    if (value != DN_NO_NAME)
        DN_TRY(dn_onnx_values_array(&step->side.values, step->side.first_equal[value],
                                    &last_positions));
    DN_TRY(dn_runner_admit(
        call->runner, dn_pages_growing_bytes(call->pages, *call->cache, step->entries.tokens)));
    return dn_pages_extend(call->queue, call->pages, call->cache, &step->entries,
                           dn_runner_pool_limit(call->runner), last_positions, step->table,
                           step->slots);
}

/* ---- Choosing ---- */

/* If it serves, the pages are left extended and the side computed. */
static dunnage_status try_step(const dn_step_call *call, dn_model_step *step, bool *serves)
{
    *serves =
        dn_side_holds(&step->side, call->arguments, call->past, call->past + step->entries.tokens);
    if (!*serves || call->pairing->layers == 0)
        return DUNNAGE_OK;
    const dunnage_status status = dn_step_extend(call, step);
    *serves = !status && dn_pages_in_cache(*call->cache) == step->pool_pages;
    if (!*serves) {
        dn_pages_retract(call->pages);
        dn_side_clear(&step->side);
    }
    return status;
}

/* Only extending tells whether the pools grow, so steps for larger ones have a second turn. */
static dunnage_status find_step(const dn_step_call *call, const uint8_t *roles, bool *found)
{
    dunnage_runner *runner = call->runner;
    DN_TRY(make_key(call, roles, &runner->key));
    const int64_t pages = dn_pages_in_cache(*call->cache);
    for (int larger = 0; larger < 2; larger++) {
        for (size_t i = runner->kept.count; i-- > 0;) {
            dn_model_step *step = runner->kept.items[i].step;
            if (!step || step->side.roles != roles ||
                !dn_onnx_key_equal(&step->key, &runner->key) ||
                (step->exact_past >= 0 && step->exact_past != call->past) ||
                (larger ? step->pool_pages <= pages : step->pool_pages != pages))
                continue;
            DN_TRY(try_step(call, step, found));
            if (*found) {
                dn_runner_touch(runner, i);
                return DUNNAGE_OK;
            }
        }
    }
    return DUNNAGE_OK;
}

static dunnage_status add_step(const dn_step_call *call, const uint8_t *roles)
{
    dunnage_runner *runner = call->runner;
    DN_TRY(DN_ARRAY_RESERVE(&runner->kept, runner->kept.count + 1));
    dn_kept_program kept = {.step = calloc(1, sizeof *kept.step)};
    if (!kept.step)
        return DN_FAIL_MEMORY();
    kept.step->exact_past = roles == call->pairing->general_roles ? -1 : call->past;
    dunnage_status status = make_key(call, roles, &kept.step->key);
    if (!status)
        status = dn_step_build(call, roles, kept.step, &kept.program);
    if (status)
        dn_model_step_free(kept.step);
    else
        dn_runner_keep(runner, kept);
    return status;
}

/* Only a build finds the number of new tokens, but the inputs hint at it: [batch, tokens, ...]. */
static bool has_small_mask(const dn_step_call *call)
{
    const dn_pairing *pairing = call->pairing;
    int64_t tokens = INT32_MAX;
    bool masked = false;
    for (size_t i = 0; i < pairing->model->inputs.count; i++) {
        const dn_onnx_argument *argument = &call->arguments[i];
        if (argument->given && argument->array.rank >= 2)
            tokens = DN_MIN(tokens, argument->array.shape[1]);
    }
    for (size_t i = 0; i < pairing->attentions.count; i++)
        masked |= pairing->attentions.items[i].mask_count > 0;
    return !masked || tokens == 1 || tokens == INT32_MAX ||
           tokens * (call->past + tokens) <= MOST_HOST_MASK / DN_MAX(call->batch, 1);
}

/* Makes the step the runner's most recent program. */
static dunnage_status choose_step(const dn_step_call *call)
{
    const dn_pairing *pairing = call->pairing;
    const bool general = pairing->general_roles && has_small_mask(call);
    bool found = false;
    if (general)
        DN_TRY(find_step(call, pairing->general_roles, &found));
    if (!found)
        DN_TRY(find_step(call, pairing->exact_roles, &found));
    if (found)
        return DUNNAGE_OK;

    /* If the fault is the model's or the inputs', the exact build meets it too, and reports it. */
    const dunnage_status status =
        general ? add_step(call, pairing->general_roles) : DUNNAGE_UNSUPPORTED;
    if (status != DUNNAGE_UNSUPPORTED && status != DUNNAGE_INVALID_ARGUMENT &&
        status != DUNNAGE_OUT_OF_RANGE)
        return status;
    dn_pages_retract(call->pages);
    return add_step(call, pairing->exact_roles);
}

/* ---- Running ---- */

static dunnage_status write_inputs(const dn_step_call *call, dn_model_step *step,
                                   const dunnage_program *program)
{
    size_t count = 0;
    for (size_t i = 0; i < call->pairing->model->inputs.count; i++) {
        const dn_onnx_argument *argument = &call->arguments[i];
        if (!argument->given || step->side.roles[argument->port->value] & DN_ROLE_VARIES ||
            dn_step_binds(call->pairing, argument))
            continue;
        dunnage_tensor *input = dunnage_program_input(program, count++);
        DN_TRY(argument->tensor ? dunnage_op_copy(call->queue, argument->tensor, &input)
                                : dunnage_tensor_write(call->queue, input, argument->array.data,
                                                       argument->array.size));
    }
    return dn_side_write_feeds(call->queue, &step->side, program, count);
}

static dunnage_status enqueue(const dn_step_call *call, const dn_model_step *step,
                              dunnage_program *program)
{
    if (call->pairing->layers == 0)
        return dunnage_program_run(call->queue, program);
    const size_t pools = dunnage_cache_state_count(*call->cache);
    dunnage_tensor **states =
        malloc((call->pairing->pairs.count + pools + 2) * sizeof(dunnage_tensor *));
    if (!states)
        return DN_FAIL_MEMORY();
    size_t count = 0;
    for (size_t i = 0; i < call->pairing->model->inputs.count; i++) {
        const dn_onnx_argument *argument = &call->arguments[i];
        if (argument->given && dn_step_binds(call->pairing, argument) &&
            !(step->side.roles[argument->port->value] & DN_ROLE_VARIES))
            states[count++] = argument->tensor;
    }
    states[count++] = step->table;
    states[count++] = step->slots;
    memcpy(states + count, dunnage_cache_states(*call->cache), pools * sizeof(dunnage_tensor *));
    const dunnage_status status = dunnage_program_run_with(
        call->queue, program,
        DUNNAGE_OPTIONS(dunnage_bindings, .state_count = count + pools, .states = states));
    free(states);
    return status;
}

dunnage_status dn_step_run(const dn_step_call *call, dunnage_program **program)
{
    DN_TRY(dn_runner_check_files(call->runner));
    dunnage_status status = choose_step(call);
    if (dn_runner_make_room(call->runner, status)) {
        dn_pages_retract(call->pages);
        status = choose_step(call);
    }
    DN_TRY(status);
    const dn_kept_program *kept = &call->runner->kept.items[call->runner->kept.count - 1];
    status = write_inputs(call, kept->step, kept->program);
    dn_side_clear(&kept->step->side);
    DN_TRY(status);
    *program = kept->program;
    return enqueue(call, kept->step, kept->program);
}
