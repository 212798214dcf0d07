#include "bench/rig.h"

#include "bench/random.h"
#include "bench/trial.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLES = 7,
    SAMPLE_NS = 2000000,    /* A sample repeats its problem for about this long. */
    WARM_UP_NS = 300000000, /* An idle GPU runs at a fraction of its speed. */
    MOST_REPEATS = 32,
};

/* Something to time: a trial on the queue, or else the host's memcpy. */
typedef struct subject {
    bench_rig *rig;
    bench_trial *trial;
    size_t copy_size;
} subject;

static dunnage_status time_on_queue(const subject *timed, int repeats, uint64_t *nanoseconds)
{
    dunnage_queue *queue = timed->rig->queue;
    dunnage_event *before = NULL, *after = NULL;
    uint64_t start = 0, end = 0;
    dunnage_status status = dunnage_queue_timestamp(queue, &before);
    for (int i = 0; !status && i < repeats; i++)
        status = bench_trial_run(timed->trial, queue);
    if (!status && !(status = dunnage_queue_timestamp(queue, &after)) &&
        !(status = dunnage_event_times(after, &end, NULL)))
        status = dunnage_event_times(before, NULL, &start);
    dunnage_event_release(before);
    dunnage_event_release(after);
    *nanoseconds = end - start;
    return status;
}

static dunnage_status time_once(const subject *timed, int repeats, uint64_t *nanoseconds)
{
    if (timed->trial)
        return time_on_queue(timed, repeats, nanoseconds);
    const uint64_t start = dn_clock_now();
    for (int i = 0; i < repeats; i++)
        memcpy(timed->rig->result, timed->rig->noise, timed->copy_size);
    *nanoseconds = dn_clock_now() - start;
    return DUNNAGE_OK;
}

static int compare_times(const void *a, const void *b)
{
    const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static dunnage_status median_seconds(const subject *timed, double *seconds)
{
    /* The first run makes pipelines and touches pages; the next tells how long one takes. */
    uint64_t once = 0, samples[SAMPLES];
    dunnage_status status = time_once(timed, 1, &once);
    const uint64_t warm = dn_clock_now() + (timed->rig->warm ? 0 : WARM_UP_NS);
    do {
        status = status ? status : time_once(timed, 1, &once);
    } while (!status && dn_clock_now() < warm);
    timed->rig->warm = true;

    const int repeats =
        once * MOST_REPEATS <= SAMPLE_NS ? MOST_REPEATS : (int)(SAMPLE_NS / once) + 1;
    for (int i = 0; !status && i < SAMPLES; i++)
        status = time_once(timed, repeats, &samples[i]);
    if (status)
        return status;
    qsort(samples, SAMPLES, sizeof *samples, compare_times);
    *seconds = (double)(samples[SAMPLES / 2] + 1) / repeats / 1e9;
    return DUNNAGE_OK;
}

static bool reserve_host(uint8_t **bytes, size_t *capacity, size_t size)
{
    uint8_t *grown = size > *capacity ? realloc(*bytes, size) : *bytes;
    if (!grown)
        return false;
    *bytes = grown;
    *capacity = size > *capacity ? size : *capacity;
    return true;
}

/* The same bytes however often it grows, since older pools hold its start. */
static bool reserve_noise(bench_rig *rig, size_t size)
{
    const size_t filled = rig->noise_size;
    if (!reserve_host(&rig->noise, &rig->noise_size, (size + 7) / 8 * 8))
        return false;
    uint64_t state = filled;
    for (size_t at = filled; at < rig->noise_size; at += sizeof state) {
        const uint64_t word = bench_random(&state);
        memcpy(rig->noise + at, &word, sizeof word);
    }
    return true;
}

/* Grows by a margin, so that problems of about one size share a tensor. */
static dunnage_status reserve_tensor(bench_rig *rig, dunnage_dtype dtype, int64_t count,
                                     bool is_input)
{
    dunnage_tensor **tensor = is_input ? &rig->pools[dtype].input : &rig->pools[dtype].output;
    if (*tensor && dunnage_tensor_element_count(*tensor) >= count)
        return DUNNAGE_OK;
    dunnage_tensor_release(*tensor);
    *tensor = NULL;
    const dunnage_status status = dunnage_tensor_create(
        dunnage_queue_device(rig->queue), dtype, DUNNAGE_LIST(count + count / 8), NULL, tensor);
    if (status)
        return status;
    const size_t size = dunnage_tensor_byte_count(*tensor);
    if (!(is_input ? reserve_noise(rig, size)
                   : reserve_host(&rig->result, &rig->result_size, size)))
        return DUNNAGE_OUT_OF_MEMORY;
    return is_input ? dunnage_tensor_write(rig->queue, *tensor, rig->noise, size) : DUNNAGE_OK;
}

static dunnage_status prepare(bench_rig *rig, bench_trial *trial)
{
    const bench_problem *problem = trial->problem;
    const bench_view output = bench_output(problem);
    const dunnage_dtype written = bench_output_dtype(problem);
    dunnage_status status = reserve_tensor(rig, problem->dtype, bench_input_span(problem), true);
    if (!status)
        status = reserve_tensor(rig, written, output.offset + bench_count(&output), false);
    return status ? status
                  : bench_trial_prepare(trial, rig->queue, rig->pools[problem->dtype].input,
                                        rig->pools[written].output);
}

/* On a GPU the library's own linear copy, which matches the driver's; on the CPU, memcpy. */
static dunnage_status measure_ceiling(bench_rig *rig, uint64_t traffic, double *ceiling)
{
    const int64_t size = (int64_t)(traffic / 2 + 255) / 256 * 256;
    const bench_problem copy = {.dtype = DUNNAGE_UINT8, .shape = {size}};
    dunnage_device_info info = {.struct_size = sizeof info};
    bench_trial trial = {.problem = &copy};
    dunnage_status status = dunnage_device_describe(dunnage_queue_device(rig->queue), &info);
    const subject timed = {rig, info.kind == DUNNAGE_DEVICE_CPU ? NULL : &trial, (size_t)size};
    double seconds = 1;
    if (!status && !(status = prepare(rig, &trial)))
        status = median_seconds(&timed, &seconds);
    bench_trial_free(&trial);
    *ceiling = 2 * (double)size / seconds;
    return status;
}

static dunnage_status count_passes(bench_rig *rig, bench_trial *trial, uint64_t *passes)
{
    const dunnage_device *device = dunnage_queue_device(rig->queue);
    dunnage_counters before = {.struct_size = sizeof before}, after = before;
    dunnage_status status = dunnage_device_counters(device, &before);
    if (!status && !(status = bench_trial_run(trial, rig->queue)))
        status = dunnage_device_counters(device, &after);
    *passes = after.passes - before.passes;
    return status;
}

int bench_measure(bench_rig *rig, const bench_problem *problem, bench_result *result)
{
    bench_trial trial = {.problem = problem};
    dunnage_status status = measure_ceiling(rig, bench_useful_bytes(problem), &result->ceiling);
    if (!status && !(status = prepare(rig, &trial)) &&
        !(status = median_seconds(&(subject){.rig = rig, .trial = &trial}, &result->seconds)) &&
        !(status = count_passes(rig, &trial, &result->passes)))
        status = dunnage_tensor_read(rig->queue, trial.output, rig->result,
                                     dunnage_tensor_byte_count(trial.output));
    const int64_t wrong = status ? -1 : bench_trial_check(&trial, rig->noise, rig->result);
    bench_trial_free(&trial);

    const cli_text input = bench_input_text(problem);
    if (status)
        return cli_fail("%s, %s: %s", problem->name, input.text,
                        status == DUNNAGE_OUT_OF_MEMORY ? "out of memory; try --shrink"
                                                        : dunnage_error_message());
    if (wrong >= 0)
        return cli_fail("%s, %s: element %" PRId64 " is wrong", problem->name, input.text, wrong);
    return CLI_SUCCESS;
}

void bench_rig_free(bench_rig *rig)
{
    for (size_t i = 0; i < sizeof rig->pools / sizeof *rig->pools; i++) {
        dunnage_tensor_release(rig->pools[i].input);
        dunnage_tensor_release(rig->pools[i].output);
    }
    free(rig->noise);
    free(rig->result);
}
