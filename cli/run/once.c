/* One sample, run once or repeatedly, with each run timed and counted. */
#include "run.h"

#include <stdlib.h>

/* For an input that is a picture. */
typedef struct picture_feed {
    dunnage_tensor *bytes;
    run_normaliser normaliser;
} picture_feed;

typedef struct trial {
    run_session *session;
    run_sample *sample;
    dunnage_program *program;
    run_figures figures; /* If there is none. */
    picture_feed *feeds;
    dn_ndarray *outputs;
    size_t output_count;
    double *compute_times, *total_times;
} trial;

static dunnage_status prepare(trial *t)
{
    const run_session *session = t->session;
    dunnage_status status = dunnage_runner_prepare(session->runner, t->sample->count,
                                                   t->sample->arguments, &t->program);
    if (!status)
        status = run_place_pictures(session, t->sample);
    for (size_t i = 0; !status && i < t->sample->count; i++) {
        const run_input *input = &t->sample->inputs[i];
        if (!input->as_pixels)
            continue;
        status = dunnage_tensor_create(session->device, DUNNAGE_UINT8, 3, input->array.shape, NULL,
                                       &t->feeds[i].bytes);
        if (!status)
            status = run_normaliser_init(session->queue, &session->settings.picture, input,
                                         t->sample->arguments[i].dtype, &t->feeds[i].normaliser);
    }
    for (size_t i = 0; !status && i < t->output_count; i++)
        status = dn_ndarray_create_like(dunnage_program_output(t->program, i), &t->outputs[i]);
    return status;
}

static dunnage_status upload(const trial *t)
{
    dunnage_queue *queue = t->session->queue;
    dunnage_status status = DUNNAGE_OK;
    for (size_t i = 0; !status && i < t->sample->count; i++) {
        const dn_ndarray *array = &t->sample->inputs[i].array;
        dunnage_tensor *input = dunnage_program_input(t->program, i), *bytes = t->feeds[i].bytes;
        status = dunnage_tensor_write(queue, bytes ? bytes : input, array->data, array->size);
        if (!status && bytes)
            status = run_normalise(queue, &t->feeds[i].normaliser, bytes, input);
    }
    return status ? status : dunnage_queue_finish(queue);
}

static dunnage_status run_timed(const trial *t, size_t index)
{
    dunnage_queue *queue = t->session->queue;
    run_unmap_outputs(t->session);
    const uint64_t start = dn_clock_now();
    dunnage_status status = upload(t);
    const uint64_t uploaded = dn_clock_now();
    if (!status)
        status = dunnage_program_run(queue, t->program);
    if (!status)
        status = dunnage_queue_finish(queue);
    const uint64_t computed = dn_clock_now();
    for (size_t i = 0; !status && i < t->output_count; i++)
        status = run_read_output(t->session, t->program, i, &t->outputs[i]);
    t->compute_times[index] = run_milliseconds(uploaded, computed);
    t->total_times[index] = run_milliseconds(start, dn_clock_now());
    return status;
}

static dunnage_status compute_timed(trial *t, size_t index)
{
    const uint64_t start = dn_clock_now();
    const dunnage_status status = run_compute(t->session, t->sample, t->outputs, &t->figures);
    t->compute_times[index] = t->figures.compute_ms;
    t->total_times[index] = run_milliseconds(start, dn_clock_now());
    return status;
}

static int run_counted(trial *t, size_t index, json_t *runs)
{
    dunnage_counters before = {.struct_size = sizeof before}, after = before;
    if (dunnage_device_get_counters(t->session->device, &before) ||
        (t->session->computes ? compute_timed(t, index) : run_timed(t, index)) ||
        dunnage_device_get_counters(t->session->device, &after) || run_check_sample(t->sample))
        return cli_fail_library();

#define COUNTED(field) #field, (json_int_t)(after.field - before.field)
    json_t *run =
        json_pack("{sf sf sI sI sI sI sI sI sI}", "run_ms", t->compute_times[index], "total_ms",
                  t->total_times[index], COUNTED(allocations), COUNTED(driver_allocations),
                  COUNTED(uploaded_bytes), COUNTED(downloaded_bytes), COUNTED(kernels),
                  COUNTED(barriers), COUNTED(submissions));
#undef COUNTED
    return json_array_append_new(runs, run) ? cli_fail("out of memory") : CLI_SUCCESS;
}

/* The first run warms caches and clocks, so it counts only if it is the only one. */
static double median_after_first(double *times, size_t count)
{
    if (count > 1) {
        times++;
        count--;
    }
    return dn_sort_for_median(count, times);
}

static int run_trial(trial *t)
{
    run_session *session = t->session;
    if (!session->computes && prepare(t))
        return cli_fail_library();
    if ((t->program ? run_report_program(session, t->program) : run_report_load(session)) ||
        run_begin_trace(session))
        return CLI_FAILURE;

    const size_t count = session->settings.repeat;
    json_t *runs = json_array();
    if (json_object_set_new(session->report, "runs", runs))
        return cli_fail("out of memory");
    for (size_t i = 0; i < count; i++) {
        if (run_counted(t, i, runs))
            return CLI_FAILURE;
    }
    if (session->computes && run_report_plan(session, &t->figures.plan))
        return CLI_FAILURE;
    json_t *medians = json_pack("{sf sf}", "run_ms", median_after_first(t->compute_times, count),
                                "total_ms", median_after_first(t->total_times, count));
    if (json_object_update_new(session->report, medians))
        return cli_fail("out of memory");
    json_t *pictures = run_describe_pictures(t->sample, &session->settings.picture);
    if (pictures)
        json_object_set_new(session->report, "pictures", pictures);
    return run_deliver(session, 0, t->outputs, session->report);
}

int run_once(run_session *session, run_sample *sample)
{
    const size_t output_count = session->output_count;
    trial t = {
        .session = session,
        .sample = sample,
        .feeds = calloc(sample->count + 1, sizeof *t.feeds),
        .outputs = calloc(output_count, sizeof *t.outputs),
        .output_count = output_count,
        .compute_times = calloc(session->settings.repeat, sizeof *t.compute_times),
        .total_times = calloc(session->settings.repeat, sizeof *t.total_times),
    };
    const bool allocated = t.feeds && t.outputs && t.compute_times && t.total_times;
    const int status = allocated ? run_trial(&t) : cli_fail("out of memory");

    run_unmap_outputs(session);
    for (size_t i = 0; t.feeds && i < sample->count; i++) {
        dunnage_tensor_release(t.feeds[i].bytes);
        run_normaliser_free(&t.feeds[i].normaliser);
    }
    for (size_t i = 0; t.outputs && i < output_count; i++)
        dn_ndarray_free(&t.outputs[i]);
    free(t.feeds);
    free(t.outputs);
    free(t.compute_times);
    free(t.total_times);
    return status;
}
