/* A state's run of a model with flow: a journey that is given each pair as a tensor. Where a merged
 * decoder's pairs are paged, only the first run goes so, and its keys and values begin the pages.
 */
#include "base/integer.h"
#include "formats/onnx/flow/journey.h"
#include "formats/onnx/room.h"
#include "formats/onnx/state/step.h"

#include <stdlib.h>

static dunnage_status check_present(const dunnage_model *model, const dn_pair *pair,
                                    const dunnage_tensor *present)
{
    const dn_onnx_port *input = &model->inputs.items[pair->input];
    const dn_import_type type = dn_import_type_of(present);
    const dunnage_status status =
        dn_pair_is_kept(pair, present)
            ? DUNNAGE_OK
            : dn_onnx_check_port(input, type.dtype, type.rank, type.shape);
    if (status)
        dn_message_prefix("output '%s' cannot be input '%s'",
                          model->outputs.items[pair->output].name, input->name);
    return status;
}

static dunnage_status give_empty_past(const dn_step_call *call, const dn_pair *pair)
{
    const dn_onnx_port *port = &call->pairing->model->inputs.items[pair->input];
    dn_onnx_argument *argument = &call->arguments[pair->input];
    const int64_t shape[] = {call->batch, DN_MAX(pair->shape[DN_PAST_HEADS], 0), 0,
                             DN_MAX(pair->shape[DN_PAST_SIZE], 0)};
    *argument = (dn_onnx_argument){port, .given = true};
    DN_TRY(dn_ndarray_describe(port->dtype, DN_PAST_RANK, shape, &argument->array));
    argument->array.data = "";
    return DUNNAGE_OK;
}

/* The program's outputs from `first` on are the pools' entries, in their order. */
static dunnage_status begin_pages(const dn_step_call *call, const dunnage_program *program,
                                  size_t first)
{
    const dn_import_type keys = dn_import_type_of(dunnage_program_output(program, first));
    const dn_import_type values = dn_import_type_of(dunnage_program_output(program, first + 1));
    const dn_new_entries entries = {
        call->pairing->dtype,       call->pairing->layers,      call->batch,
        keys.shape[DN_PAST_HEADS],  keys.shape[DN_PAST_TOKENS], keys.shape[DN_PAST_SIZE],
        values.shape[DN_PAST_SIZE],
    };
    DN_REQUIRE(entries.batch > 0 && entries.tokens > 0, "a run with a state needs a token");
    const int64_t columns = 1 + dn_divide_up(entries.tokens, DN_PAGE_TOKENS);
    dunnage_device *device = call->runner->device;
    dunnage_tensor *table = NULL, *slots = NULL;
    dunnage_status status = dunnage_tensor_create(device, DUNNAGE_INT32,
                                                  DUNNAGE_LIST(call->batch, columns), NULL, &table);
    if (!status)
        status = dunnage_tensor_create(device, DUNNAGE_INT32,
                                       DUNNAGE_LIST(call->batch, entries.tokens), NULL, &slots);
    if (!status)
        status = dn_pages_extend(call->queue, call->pages, call->cache, &entries,
                                 dn_runner_pool_limit(call->runner), NULL, table, slots);
    for (int64_t i = 0; !status && i < 2 * entries.layers; i++) {
        dunnage_tensor *pool = i % 2 ? dunnage_cache_values(*call->cache, i / 2)
                                     : dunnage_cache_keys(*call->cache, i / 2);
        status = dunnage_op_append(call->queue, pool, slots,
                                   dunnage_program_output(program, first + (size_t)i));
    }
    dunnage_tensor_release(table);
    dunnage_tensor_release(slots);
    return status;
}

static dunnage_status run(const dn_step_call *call, uint32_t *outputs, dunnage_program **program)
{
    const dn_pairing *pairing = call->pairing;
    const dunnage_model *model = pairing->model;
    const dn_pair *pairs = pairing->pairs.items;
    const size_t first_pool = model->outputs.count - 2 * (size_t)pairing->layers;
    size_t count = 0;
    for (uint32_t i = 0; i < model->outputs.count; i++) {
        if (!pairing->held_outputs[i])
            outputs[count++] = i;
    }
    for (size_t i = 0, next = count; i < pairing->pairs.count; i++) {
        outputs[pairs[i].paged ? first_pool + pairs[i].pool : next++] = pairs[i].output;
        if (pairs[i].paged)
            DN_TRY(give_empty_past(call, &pairs[i]));
    }

    dn_journey_call journey = {call->queue,     call->runner,         model->inputs.count,
                               call->arguments, model->outputs.count, .outputs = outputs};
    DN_TRY(dn_journey_run(&journey));
    *program = journey.program;
    for (size_t i = 0, next = count; i < pairing->pairs.count; i++) {
        const size_t output = pairs[i].paged ? first_pool + pairs[i].pool : next++;
        DN_TRY(check_present(model, &pairs[i], dunnage_program_output(*program, output)));
    }
    return pairing->layers ? begin_pages(call, *program, first_pool) : DUNNAGE_OK;
}

dunnage_status dn_step_run_flow(const dn_step_call *call, dunnage_program **program)
{
    uint32_t *outputs = malloc(call->pairing->model->outputs.count * sizeof *outputs);
    if (!outputs)
        return DN_FAIL_MEMORY();
    dunnage_status status = run(call, outputs, program);
    /* The programs may have left no room for the pools. */
    for (int attempts = 0;
         call->runner->fitted && dn_runner_retreat(call->runner, status, &attempts);) {
        dn_pages_retract(call->pages);
        status = run(call, outputs, program);
    }
    free(outputs);
    return status;
}
