/* Many samples through a stream, so that reading and uploading one overlaps computing another. */
#include "run.h"

#include <stdlib.h>
#include <string.h>

enum { SLOTS = 3 };

/* A stream and a program, for as long as samples have the shapes of `pattern`. */
typedef struct sample_pipeline {
    run_session *session;
    size_t input_count, output_count;
    run_sample pattern;
    dunnage_program *program;
    dunnage_stream *stream;
    dunnage_port *ports; /* The inputs, and then the outputs. */
    run_normaliser *normalisers;
    dn_ndarray *outputs;

    size_t in_flight[SLOTS]; /* The samples' numbers, the oldest first. */
    json_t **pictures;       /* For each sample that is not yet reported; or NULL. */
    size_t finished;
} sample_pipeline;

static bool fits_pattern(const sample_pipeline *line, const run_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++) {
        const run_input *given = &sample->inputs[i], *known = &line->pattern.inputs[i];
        const dn_ndarray *a = &given->array, *b = &known->array;
        if (given->as_pixels != known->as_pixels || a->dtype != b->dtype || a->rank != b->rank ||
            memcmp(a->shape, b->shape, sizeof a->shape) != 0 ||
            (line->session->samples.bindings[i].port.shaping &&
             memcmp(a->data, b->data, a->size) != 0))
            return false;
    }
    return true;
}

static void close_stream(sample_pipeline *line)
{
    dunnage_stream_release(line->stream);
    line->stream = NULL;
    run_free_sample(&line->pattern);
    for (size_t i = 0; i < line->input_count; i++)
        run_normaliser_free(&line->normalisers[i]);
    for (size_t i = 0; i < line->output_count; i++)
        dn_ndarray_free(&line->outputs[i]);
}

static dunnage_port port_for(const dn_ndarray *array)
{
    return (dunnage_port){sizeof(dunnage_port), NULL, array->dtype, array->rank, array->shape};
}

/* A slot may hold each input and output twice: for the host, and for the device. */
static uint64_t stream_bytes(const sample_pipeline *line, const run_sample *sample)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < line->input_count; i++)
        bytes += sample->inputs[i].array.size;
    for (size_t i = 0; i < line->output_count; i++)
        bytes += dunnage_tensor_byte_count(dunnage_program_output(line->program, i));
    return bytes * 2 * SLOTS;
}

static dunnage_status open_stream(sample_pipeline *line, const run_sample *sample)
{
    const run_session *session = line->session;
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < line->input_count; i++) {
        line->ports[i] = port_for(&sample->inputs[i].array);
        if (sample->inputs[i].as_pixels)
            status =
                run_normaliser_init(session->queue, &session->settings.picture, &sample->inputs[i],
                                    sample->arguments[i].dtype, &line->normalisers[i]);
    }
    dunnage_port *output_ports = line->ports + line->input_count;
    for (size_t i = 0; !status && i < line->output_count; i++) {
        status =
            dn_ndarray_create_like(dunnage_program_output(line->program, i), &line->outputs[i]);
        output_ports[i] = port_for(&line->outputs[i]);
    }
    if (!status)
        status = dunnage_queue_finish(session->queue);
    return status ? status
                  : dunnage_stream_create(session->device, line->input_count, line->ports,
                                          line->output_count, output_ports,
                                          DUNNAGE_OPTIONS(dunnage_stream_options, .slots = SLOTS),
                                          &line->stream);
}

static dunnage_status compute_frame(void *context, dunnage_queue *queue,
                                    dunnage_tensor *const *inputs, dunnage_tensor **outputs)
{
    const sample_pipeline *line = context;
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < line->input_count; i++) {
        dunnage_tensor *input = dunnage_program_input(line->program, i);
        status = line->normalisers[i].scale
                     ? run_normalise(queue, &line->normalisers[i], inputs[i], input)
                     : dunnage_op_copy(queue, inputs[i], &input);
    }
    if (!status)
        status = dunnage_program_run(queue, line->program);
    for (size_t i = 0; !status && i < line->output_count; i++)
        status = dunnage_op_copy(queue, dunnage_program_output(line->program, i), &outputs[i]);
    return status;
}

static dunnage_status submit(sample_pipeline *line, const run_sample *sample)
{
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < line->input_count; i++)
        status = dunnage_tensor_write(dunnage_stream_queue(line->stream),
                                      dunnage_stream_input(line->stream, i),
                                      sample->inputs[i].array.data, sample->inputs[i].array.size);
    if (!status)
        status = run_check_sample(sample);
    line->in_flight[dunnage_stream_pending(line->stream)] = sample->index;
    return status ? status : dunnage_stream_submit(line->stream, compute_frame, line);
}

/* Adds the sample to one of the report's two lists, which keeps what this returns. */
static json_t *list_sample(sample_pipeline *line, const char *list, size_t sample)
{
    const run_session *session = line->session;
    json_t *files = json_array();
    for (size_t i = 0; i < line->input_count; i++) {
        const char *path = run_sample_path(&session->samples, sample, i);
        json_array_append_new(files, cli_json_text(path, strlen(path)));
    }
    json_t *summary = json_pack("{sI so so*}", "index", (json_int_t)sample, "files", files,
                                "pictures", line->pictures[sample]);
    line->pictures[sample] = NULL;
    json_array_append_new(json_object_get(session->report, list), summary);
    cli_show_progress(++line->finished, session->samples.count, "");
    return summary;
}

/* After its message. */
static void list_failure(sample_pipeline *line, size_t sample)
{
    const char *message = cli_last_message();
    json_object_set_new(list_sample(line, "failed", sample), "error",
                        cli_json_text(message, strlen(message)));
}

/* Only a fault of the sample's own lets the others go on. */
static int fail_sample(sample_pipeline *line, size_t sample, dunnage_status status)
{
    cli_fail("%s: %s", run_sample_name(&line->session->samples, sample), dunnage_error_message());
    list_failure(line, sample);
    return status == DUNNAGE_DEVICE_LOST ? CLI_FAILURE : CLI_SUCCESS;
}

/* A result that cannot be written ends the command, since the next would fare no better. */
static int deliver(sample_pipeline *line, size_t sample)
{
    json_t *results = json_object();
    const int status = run_deliver(line->session, sample, line->outputs, results);
    if (status)
        list_failure(line, sample);
    else
        json_object_update(list_sample(line, "samples", sample), results);
    json_decref(results);
    return status;
}

static int receive(sample_pipeline *line)
{
    const size_t sample = line->in_flight[0];
    memmove(line->in_flight, line->in_flight + 1, (SLOTS - 1) * sizeof *line->in_flight);
    dunnage_status status = dunnage_stream_receive(line->stream);
    for (size_t i = 0; !status && i < line->output_count; i++)
        status = dunnage_tensor_read(dunnage_stream_queue(line->stream),
                                     dunnage_stream_output(line->stream, i), line->outputs[i].owned,
                                     line->outputs[i].size);
    return status ? fail_sample(line, sample, status) : deliver(line, sample);
}

static int drain(sample_pipeline *line)
{
    while (line->stream && dunnage_stream_pending(line->stream)) {
        if (receive(line))
            return CLI_FAILURE;
    }
    return CLI_SUCCESS;
}

/* Samples cannot overlap if the host waits at a model's cuts, or there is no room for slots. */
static int compute_alone(sample_pipeline *line, run_sample *sample)
{
    run_figures figures;
    if (run_report_load(line->session))
        return CLI_FAILURE;
    dunnage_status status = run_compute(line->session, sample, line->outputs, &figures);
    if (status || (status = run_check_sample(sample)))
        return fail_sample(line, sample->index, status);
    return run_report_plan(line->session, &figures.plan) ? CLI_FAILURE
                                                         : deliver(line, sample->index);
}

/* May take the sample over. */
static int feed(sample_pipeline *line, run_sample *sample)
{
    const bool fits = line->stream && fits_pattern(line, sample);
    if (!fits) {
        if (drain(line))
            return CLI_FAILURE;
        close_stream(line);
        dunnage_status status = dunnage_runner_prepare(line->session->runner, sample->count,
                                                       sample->arguments, &line->program);
        if (status)
            return fail_sample(line, sample->index, status);
        if (run_report_program(line->session, line->program))
            return CLI_FAILURE;
        if (!run_has_room(line->session, stream_bytes(line, sample)))
            return compute_alone(line, sample);
        if ((status = open_stream(line, sample)))
            return fail_sample(line, sample->index, status);
        line->pattern = *sample;
        *sample = (run_sample){0};
        sample = &line->pattern;
    }
    const dunnage_status status = submit(line, sample);
    if (status)
        return fail_sample(line, sample->index, status);
    return dunnage_stream_is_full(line->stream) ? receive(line) : CLI_SUCCESS;
}

static int feed_all(sample_pipeline *line)
{
    const run_session *session = line->session;
    int status = run_begin_trace(session);
    for (size_t index = 0; !status && index < session->samples.count; index++) {
        run_sample sample;
        if (run_load_sample(&session->samples, index, &session->settings.picture, &sample)) {
            list_failure(line, index);
        } else {
            line->pictures[index] = run_describe_pictures(&sample, &session->settings.picture);
            status = session->computes ? compute_alone(line, &sample) : feed(line, &sample);
        }
        run_unmap_outputs(session);
        run_free_sample(&sample);
    }
    if (!status)
        status = drain(line);
    close_stream(line);

    const double elapsed = run_milliseconds(session->start, dn_clock_now()) -
                           json_real_value(json_object_get(session->report, "load_ms"));
    json_object_set_new(session->report, "sample_ms", json_real(elapsed / (double)line->finished));
    const size_t failed = json_array_size(json_object_get(session->report, "failed"));
    if (!status && failed)
        return cli_fail("%zu of %zu samples failed", failed, line->finished);
    return status;
}

int run_many(run_session *session)
{
    const size_t inputs = session->samples.binding_count;
    const size_t outputs = session->output_count;
    sample_pipeline line = {
        .session = session,
        .input_count = inputs,
        .output_count = outputs,
        .ports = calloc(inputs + outputs, sizeof *line.ports),
        .normalisers = calloc(inputs, sizeof *line.normalisers),
        .outputs = calloc(outputs, sizeof *line.outputs),
        .pictures = calloc(session->samples.count, sizeof(json_t *)),
    };
    const bool allocated = line.ports && line.normalisers && line.outputs && line.pictures;
    json_object_update_new(session->report, json_pack("{s[] s[]}", "samples", "failed"));
    const int status = allocated ? feed_all(&line) : cli_fail("out of memory");
    for (size_t i = 0; line.pictures && i < session->samples.count; i++)
        json_decref(line.pictures[i]);
    free(line.pictures);
    free(line.ports);
    free(line.normalisers);
    free(line.outputs);
    return status;
}
