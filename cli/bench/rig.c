#include "bench/rig.h"

#include "bench/random.h"
#include "bench/trial.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLES = 7,
    SAMPLE_NS = 2000000, /* A sample repeats its problem for about this long. */
    WARM_UP_NS = 500000000,
    MOST_REPEATS = 32,
};

/* All problems are cut from one tensor for each type and side, so that few bytes cross the bus. */
typedef struct buffer_pool {
    int64_t count;
    dunnage_tensor *tensor;
} buffer_pool;

/* A problem, and the plain copy that it is held against. */
typedef struct pairing {
    bench_problem copy;
    bench_trial trial, ceiling;
} pairing;

typedef struct rig {
    dunnage_queue *queue;
    bool on_cpu; /* Where the ceiling is the host's memcpy. */
    buffer_pool inputs[DN_DTYPE_LIMIT], outputs[DN_DTYPE_LIMIT];
    uint8_t *noise, *result; /* What every input pool holds; the last output. */
    size_t count;
    pairing *pairs;
} rig;

static void need(rig *bench, const bench_problem *problem)
{
    const bench_view output = bench_output(problem);
    const int64_t counts[] = {bench_input_span(problem), output.offset + bench_count(&output)};
    buffer_pool *pools[] = {&bench->inputs[problem->dtype],
                            &bench->outputs[bench_output_dtype(problem)]};
    for (int side = 0; side < 2; side++)
        pools[side]->count = counts[side] > pools[side]->count ? counts[side] : pools[side]->count;
}

/* Makes the tensors of one side, and host memory as large as the largest. */
static dunnage_status create_pools(const rig *bench, buffer_pool *pools, uint8_t **host,
                                   size_t *size)
{
    *size = sizeof(uint64_t);
    for (dunnage_dtype dtype = 1; dn_dtype_kind(dtype); dtype++) {
        const dunnage_status status =
            dunnage_tensor_create(dunnage_queue_device(bench->queue), dtype, 1, &pools[dtype].count,
                                  NULL, &pools[dtype].tensor);
        if (status)
            return status;
        const size_t needed = dunnage_tensor_byte_count(pools[dtype].tensor) + sizeof(uint64_t);
        *size = needed > *size ? needed : *size;
    }
    return (*host = malloc(*size)) ? DUNNAGE_OK : DUNNAGE_OUT_OF_MEMORY;
}

static dunnage_status set_up(rig *bench, const bench_problem *problems)
{
    for (size_t i = 0; i < bench->count; i++) {
        pairing *pair = &bench->pairs[i];
        const int64_t size = (int64_t)(bench_useful_bytes(&problems[i]) / 2 + 255) / 256 * 256;
        pair->copy = (bench_problem){"Copy", .dtype = DUNNAGE_UINT8, .shape = {size}};
        pair->trial.problem = &problems[i];
        pair->ceiling.problem = &pair->copy;
        need(bench, &problems[i]);
        need(bench, &pair->copy);
    }
    size_t size;
    dunnage_status status = create_pools(bench, bench->outputs, &bench->result, &size);
    if (status || (status = create_pools(bench, bench->inputs, &bench->noise, &size)))
        return status;

    uint64_t state = 0;
    for (size_t at = 0; at + sizeof state <= size; at += sizeof state) {
        const uint64_t word = bench_random(&state);
        memcpy(bench->noise + at, &word, sizeof word);
    }
    for (dunnage_dtype dtype = 1; !status && dn_dtype_kind(dtype); dtype++) {
        dunnage_tensor *tensor = bench->inputs[dtype].tensor;
        status = dunnage_tensor_write(bench->queue, tensor, bench->noise,
                                      dunnage_tensor_byte_count(tensor));
    }
    return status;
}

static dunnage_status prepare(const rig *bench, bench_trial *trial)
{
    return bench_trial_prepare(trial, bench->queue, bench->inputs[trial->problem->dtype].tensor,
                               bench->outputs[bench_output_dtype(trial->problem)].tensor);
}

/* Runs the problem once, and leaves its output in the rig's `result`. */
static dunnage_status try_out(const rig *bench, pairing *pair, uint64_t *kernels)
{
    const dunnage_device *device = dunnage_queue_device(bench->queue);
    dunnage_counters before = {.struct_size = sizeof before}, after = before;
    dunnage_status status = prepare(bench, &pair->ceiling);
    if (!status && !(status = prepare(bench, &pair->trial)) &&
        !(status = dunnage_device_get_counters(device, &before)) &&
        !(status = bench_trial_run(&pair->trial, bench->queue)) &&
        !(status = dunnage_device_get_counters(device, &after)))
        status = dunnage_tensor_read(bench->queue, pair->trial.output, bench->result,
                                     dunnage_tensor_byte_count(pair->trial.output));
    *kernels = after.kernels - before.kernels;
    return status;
}

static dunnage_status time_on_queue(dunnage_queue *queue, bench_trial *trial, int repeats,
                                    uint64_t *nanoseconds)
{
    dunnage_event *before = NULL, *after = NULL;
    uint64_t start = 0, end = 0;
    dunnage_status status = dunnage_queue_timestamp(queue, &before);
    for (int i = 0; !status && i < repeats; i++)
        status = bench_trial_run(trial, queue);
    if (!status && !(status = dunnage_queue_timestamp(queue, &after)) &&
        !(status = dunnage_event_get_times(after, &end, NULL)))
        status = dunnage_event_get_times(before, NULL, &start);
    dunnage_event_release(before);
    dunnage_event_release(after);
    *nanoseconds = end - start;
    return status;
}

static dunnage_status time_once(const rig *bench, bench_trial *trial, bool is_ceiling, int repeats,
                                uint64_t *nanoseconds)
{
    if (!is_ceiling || !bench->on_cpu)
        return time_on_queue(bench->queue, trial, repeats, nanoseconds);
    const uint64_t start = dn_clock_now();
    for (int i = 0; i < repeats; i++)
        memcpy(bench->result, bench->noise, (size_t)trial->problem->shape[0]);
    *nanoseconds = dn_clock_now() - start;
    return DUNNAGE_OK;
}

static dunnage_status median_seconds(const rig *bench, bench_trial *trial, bool is_ceiling,
                                     double *seconds)
{
    uint64_t once = 0;
    dunnage_status status = time_once(bench, trial, is_ceiling, 1, &once);
    const int repeats =
        once * MOST_REPEATS <= SAMPLE_NS ? MOST_REPEATS : (int)(SAMPLE_NS / once) + 1;
    double samples[SAMPLES];
    for (int i = 0; !status && i < SAMPLES; i++) {
        uint64_t nanoseconds;
        status = time_once(bench, trial, is_ceiling, repeats, &nanoseconds);
        samples[i] = (double)(nanoseconds ? nanoseconds : 1);
    }
    if (status)
        return status;
    *seconds = dn_sort_for_median(SAMPLES, samples) / repeats / 1e9;
    return DUNNAGE_OK;
}

/* With no pause from the warm-up on, since an idle GPU falls to a fraction of its speed. */
static dunnage_status time_all(const rig *bench, bench_result *results)
{
    dunnage_status status = DUNNAGE_OK;
    double copy_seconds = 1;
    for (const uint64_t warm = dn_clock_now() + WARM_UP_NS; !status && dn_clock_now() < warm;)
        status = median_seconds(bench, &bench->pairs->ceiling, true, &copy_seconds);
    for (size_t i = 0; !status && i < bench->count; i++) {
        pairing *pair = &bench->pairs[i];
        if (!(status = median_seconds(bench, &pair->ceiling, true, &copy_seconds)))
            status = median_seconds(bench, &pair->trial, false, &results[i].seconds);
        results[i].ceiling = 2 * (double)pair->copy.shape[0] / copy_seconds;
    }
    return status;
}

static int fail(dunnage_status status)
{
    return status == DUNNAGE_OUT_OF_MEMORY ? cli_fail("out of memory; try --shrink")
                                           : cli_fail_library();
}

static int measure(rig *bench, const bench_problem *problems, bench_result *results)
{
    dunnage_device_info info = {.struct_size = sizeof info};
    dunnage_status status = dunnage_device_describe(dunnage_queue_device(bench->queue), &info);
    bench->on_cpu = info.kind == DUNNAGE_DEVICE_CPU;
    if (status || (status = set_up(bench, problems)))
        return fail(status);
    for (size_t i = 0; i < bench->count; i++) {
        if ((status = try_out(bench, &bench->pairs[i], &results[i].kernels)))
            return fail(status);
        const int64_t wrong =
            bench_trial_check(&bench->pairs[i].trial, bench->noise, bench->result);
        if (wrong >= 0)
            return cli_fail("%s, %s: element %" PRId64 " is wrong", problems[i].name,
                            bench_input_text(&problems[i]).text, wrong);
    }
    return (status = time_all(bench, results)) ? fail(status) : CLI_SUCCESS;
}

int bench_measure(dunnage_queue *queue, size_t count, const bench_problem *problems,
                  bench_result *results)
{
    rig bench = {.queue = queue, .count = count, .pairs = calloc(count, sizeof *bench.pairs)};
    if (!bench.pairs)
        return fail(DUNNAGE_OUT_OF_MEMORY);
    const int exit_status = measure(&bench, problems, results);
    for (size_t i = 0; i < count; i++) {
        bench_trial_free(&bench.pairs[i].trial);
        bench_trial_free(&bench.pairs[i].ceiling);
    }
    for (dunnage_dtype dtype = 1; dn_dtype_kind(dtype); dtype++) {
        dunnage_tensor_release(bench.inputs[dtype].tensor);
        dunnage_tensor_release(bench.outputs[dtype].tensor);
    }
    free(bench.noise);
    free(bench.result);
    free(bench.pairs);
    return exit_status;
}
