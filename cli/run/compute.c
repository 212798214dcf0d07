/* One sample, from its arrays to its outputs' arrays. This serves where no one program can be
 * prepared, as for a model that has cuts, and where the device has no room for a stream. */
#include "run.h"

#include <stdlib.h>
#include <string.h>

bool run_has_room(const run_session *session, uint64_t bytes)
{
    /* What is available may lie in pieces. */
    return !session->settings.budgeted &&
           bytes <= dunnage_device_available_bytes(session->device) / 2;
}

dunnage_status run_place_pictures(const run_session *session, run_sample *sample)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < sample->count; i++) {
        if (sample->inputs[i].as_pixels) /* The bytes, and perhaps what is made of them. */
            bytes += sample->inputs[i].array.size *
                     (uint64_t)(1 + dunnage_dtype_bits(sample->arguments[i].dtype) / 8);
    }
    return run_has_room(session, bytes) ? DUNNAGE_OK
                                        : run_normalise_on_host(&session->settings.picture, sample);
}

static dunnage_status upload_picture(const run_session *session, const run_input *input,
                                     dunnage_model_input *argument)
{
    dunnage_tensor *bytes = NULL;
    run_normaliser normaliser;
    dunnage_status status = run_normaliser_init(session->queue, &session->settings.picture, input,
                                                argument->dtype, &normaliser);
    if (!status)
        status = dunnage_tensor_create(session->device, DUNNAGE_UINT8, 3, input->array.shape, NULL,
                                       &bytes);
    if (!status)
        status = dunnage_tensor_write(session->queue, bytes, input->array.data, input->array.size);
    if (!status)
        status = dunnage_tensor_create(session->device, argument->dtype, argument->rank,
                                       argument->shape, NULL, &argument->tensor);
    if (!status)
        status = run_normalise(session->queue, &normaliser, bytes, argument->tensor);
    dunnage_tensor_release(bytes);
    run_normaliser_free(&normaliser);
    return status;
}

static dunnage_status download(const run_session *session, dunnage_tensor *tensor,
                               dn_ndarray *array)
{
    dn_ndarray_free(array);
    const dunnage_status status = dn_ndarray_create_like(tensor, array);
    return status ? status : dunnage_tensor_read(session->queue, tensor, array->owned, array->size);
}

dunnage_status run_read_output(const run_session *session, const dunnage_program *program,
                               size_t index, dn_ndarray *array)
{
    dunnage_tensor *output = dunnage_program_output(program, index);
    dunnage_tensor_placement placement = {.struct_size = sizeof placement};
    dunnage_status status = dunnage_tensor_get_placement(output, &placement);
    if (status)
        return status;
    if (placement.memory != DUNNAGE_MEMORY_HOST || array->size == 0)
        return dunnage_tensor_read(session->queue, output, array->owned, array->size);

    void *elements;
    if ((status = dunnage_tensor_map(session->queue, output, DUNNAGE_ACCESS_READ, &elements)))
        return status;
    session->mapped[index] = output;
    free(array->owned);
    array->owned = NULL;
    array->data = elements;
    return DUNNAGE_OK;
}

void run_unmap_outputs(const run_session *session)
{
    for (size_t i = 0; i < session->output_count; i++) {
        if (session->mapped[i])
            (void)dunnage_tensor_unmap(session->mapped[i]);
        session->mapped[i] = NULL;
    }
}

/* The program's own inputs and outputs are all the memory that this takes. */
static dunnage_status run_program(const run_session *session, run_sample *sample,
                                  dn_ndarray *outputs, run_figures *figures)
{
    dunnage_program *program;
    dunnage_status status = run_normalise_on_host(&session->settings.picture, sample);
    if (!status)
        status = dunnage_runner_run(session->queue, session->runner, sample->count,
                                    sample->arguments, &program);
    for (size_t i = 0; !status && i < session->output_count; i++) {
        dn_ndarray_free(&outputs[i]);
        status = dn_ndarray_create_like(dunnage_program_output(program, i), &outputs[i]);
        if (!status)
            status = run_read_output(session, program, i, &outputs[i]);
    }
    return status ? status : dunnage_program_describe(program, &figures->plan);
}

static dunnage_status compute(const run_session *session, run_sample *sample, dn_ndarray *outputs,
                              run_figures *figures)
{
    const cli_list *only = &session->settings.only;
    dunnage_tensor **results = session->results;
    dunnage_status status = run_place_pictures(session, sample);
    for (size_t i = 0; !status && i < sample->count; i++) {
        if (sample->inputs[i].as_pixels)
            status = upload_picture(session, &sample->inputs[i], &sample->arguments[i]);
    }

    const dunnage_runner_compute_options options = {
        sizeof options, only->count, (const char *const *)only->items, &figures->plan};
    const uint64_t start = dn_clock_now();
    if (!status)
        status = dunnage_runner_compute(session->queue, session->runner, sample->count,
                                        sample->arguments, &options, results);
    if (!status)
        status = dunnage_queue_finish(session->queue);
    figures->compute_ms = run_milliseconds(start, dn_clock_now());

    for (size_t i = 0; i < session->output_count; i++) {
        if (!status)
            status = download(session, results[i], &outputs[i]);
        dunnage_tensor_release(results[i]);
        results[i] = NULL;
    }
    for (size_t i = 0; i < sample->count; i++) {
        dunnage_tensor_release(sample->arguments[i].tensor);
        sample->arguments[i].tensor = NULL;
    }
    return status;
}

dunnage_status run_compute(const run_session *session, run_sample *sample, dn_ndarray *outputs,
                           run_figures *figures)
{
    *figures = (run_figures){.plan.struct_size = sizeof figures->plan};
    return (session->computes ? compute : run_program)(session, sample, outputs, figures);
}

static int find_output(const dunnage_model *model, const char *name, size_t *index)
{
    dunnage_model_port port = {.struct_size = sizeof port};
    for (*index = 0; !dunnage_model_describe_output(model, *index, &port); ++*index) {
        if (strcmp(port.name, name) == 0)
            return CLI_SUCCESS;
    }
    return cli_fail("--only: the model has no output '%s'", name);
}

int run_choose_outputs(run_session *session)
{
    const cli_list *only = &session->settings.only;
    session->output_count = only->count ? only->count : dunnage_model_output_count(session->model);
    session->computes = only->count || dunnage_model_has_cuts(session->model);
    session->outputs = calloc(session->output_count, sizeof *session->outputs);
    session->results = calloc(session->output_count, sizeof(dunnage_tensor *));
    session->mapped = calloc(session->output_count, sizeof(dunnage_tensor *));
    if (!session->outputs || !session->results || !session->mapped)
        return cli_fail("out of memory");
    for (size_t i = 0; i < session->output_count; i++) {
        session->outputs[i] = i;
        if (only->count && find_output(session->model, only->items[i], &session->outputs[i]))
            return CLI_FAILURE;
    }
    return CLI_SUCCESS;
}
