#include "bench/trial.h"

#include "bench/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HOT_POSITIONS = 256, CHECKED_END = 2048, CHECKED_SAMPLES = 16384, CHANNELS = 3 };

/* ImageNet's: 1 / (255 × deviation), and -mean / deviation. */
static const float scales[CHANNELS] = {0.01712475F, 0.01750700F, 0.01742919F};
static const float biases[CHANNELS] = {-2.1179039F, -2.0357143F, -1.8044444F};

static dunnage_status cut(const dunnage_tensor *pool, bench_view view, dunnage_tensor **tensor)
{
    return dunnage_tensor_restride(pool, view.rank, view.shape, view.strides, view.offset, tensor);
}

static dunnage_status upload(dunnage_queue *queue, dunnage_dtype dtype, int rank,
                             const int64_t *shape, const void *data, dunnage_tensor **tensor)
{
    const dunnage_status status =
        dunnage_tensor_create(dunnage_queue_device(queue), dtype, rank, shape, NULL, tensor);
    return status ? status
                  : dunnage_tensor_write(queue, *tensor, data, dunnage_tensor_byte_count(*tensor));
}

static void draw_indices(bench_indices kind, int64_t count, int64_t *indices)
{
    uint64_t state = 1;
    for (int64_t i = 0; i < count; i++) {
        const int64_t last = kind == BENCH_HOT && count > HOT_POSITIONS ? HOT_POSITIONS : count;
        indices[i] =
            kind == BENCH_HOT || kind == BENCH_SCATTERED ? bench_between(&state, 0, last - 1) : i;
        if (kind == BENCH_SHUFFLED) {
            const int64_t other = bench_between(&state, 0, i);
            indices[i] = indices[other];
            indices[other] = i;
        }
    }
}

static dunnage_status prepare_indices(bench_trial *trial, dunnage_queue *queue)
{
    const int64_t count = trial->problem->shape[trial->problem->axis];
    trial->host_indices = malloc((size_t)count * sizeof *trial->host_indices);
    if (!trial->host_indices)
        return DUNNAGE_OUT_OF_MEMORY;
    draw_indices(trial->problem->indices, count, trial->host_indices);
    const int64_t picks = bench_output(trial->problem).shape[trial->problem->axis];
    return upload(queue, DUNNAGE_INT64, 1, &picks, trial->host_indices, &trial->indices);
}

static dunnage_status move(const bench_trial *trial, dunnage_queue *queue, dunnage_tensor **result)
{
    const bench_problem *problem = trial->problem;
    const dunnage_tensor *input = trial->inputs[0];
    switch (problem->op) {
    case BENCH_PAD:
        return dunnage_op_pad(queue, input, problem->margins, problem->margins,
                              DUNNAGE_OPTIONS(dunnage_pad_options, .mode = problem->pad_mode),
                              result);
    case BENCH_CONCAT:
        return dunnage_op_concat(queue, (size_t)problem->parts, trial->inputs, problem->axis, NULL,
                                 result);
    case BENCH_GATHER:
        return dunnage_op_gather(queue, input, trial->indices, problem->axis, NULL, result);
    case BENCH_PIXEL_SHUFFLE:
        return dunnage_op_depth_to_space(queue, input, 2, DUNNAGE_CHANNEL_MAJOR, result);
    default:
        return dunnage_op_copy(queue, input, result);
    }
}

/* The ops one by one, as a user would write them. Fusing them is the graph's part. */
static dunnage_status compile_chain(bench_trial *trial, dunnage_queue *queue)
{
    dunnage_graph *graph = NULL;
    dunnage_tensor *moved = NULL;
    dunnage_status status =
        upload(queue, DUNNAGE_FLOAT32, DUNNAGE_LIST(CHANNELS, 1, 1), scales, &trial->scale);
    if (!status)
        status = upload(queue, DUNNAGE_FLOAT32, DUNNAGE_LIST(CHANNELS, 1, 1), biases, &trial->bias);
    if (!status)
        status = dunnage_graph_create(dunnage_queue_device(queue), NULL, &graph);
    if (!status)
        status = move(trial, dunnage_graph_queue(graph), &moved);
    if (!status)
        status = dunnage_op_rescale(dunnage_graph_queue(graph), moved, trial->scale, trial->bias,
                                    trial->problem->normalised, &trial->output);
    if (!status)
        status = dunnage_graph_compile(graph, &trial->program);
    dunnage_tensor_release(moved);
    dunnage_graph_release(graph);
    return status;
}

dunnage_status bench_trial_prepare(bench_trial *trial, dunnage_queue *queue,
                                   const dunnage_tensor *input_pool,
                                   const dunnage_tensor *output_pool)
{
    const bench_problem *problem = trial->problem;
    dunnage_status status = cut(output_pool, bench_output(problem), &trial->output);
    for (int64_t part = 0; !status && (part == 0 || part < problem->parts); part++)
        status = cut(input_pool, bench_input(problem, part), &trial->inputs[part]);
    if (!status && problem->op == BENCH_GATHER)
        status = prepare_indices(trial, queue);
    if (!status && problem->normalised)
        status = compile_chain(trial, queue);
    /* So that what an earlier problem left there cannot pass the check. */
    return status ? status : dunnage_op_fill(queue, trial->output, dunnage_integer(77));
}

dunnage_status bench_trial_run(bench_trial *trial, dunnage_queue *queue)
{
    return trial->program ? dunnage_program_run(queue, trial->program)
                          : move(trial, queue, &trial->output);
}

void bench_trial_free(bench_trial *trial)
{
    for (int part = 0; part < BENCH_MAX_PARTS; part++)
        dunnage_tensor_release(trial->inputs[part]);
    dunnage_program_release(trial->program);
    dunnage_tensor_release(trial->output);
    dunnage_tensor_release(trial->indices);
    dunnage_tensor_release(trial->scale);
    dunnage_tensor_release(trial->bias);
    free(trial->host_indices);
}

/* Good to the type's last place, for values that are not tiny. */
static bool is_close(const uint8_t *element, dunnage_dtype dtype, float expected)
{
    if (dtype == DUNNAGE_FLOAT32) {
        float value;
        memcpy(&value, element, sizeof value);
        return value == expected;
    }
    const int half = element[0] | element[1] << 8;
    const float magnitude = ldexpf((float)(1024 + half % 1024), (half >> 10 & 31) - 25);
    return fabsf((half >> 15 ? -magnitude : magnitude) - expected) <= fabsf(expected) / 2048;
}

static bool is_right(const bench_trial *trial, const uint8_t *pool, const uint8_t *output,
                     int64_t element)
{
    static const uint8_t border[sizeof(uint64_t)] = {0};
    const bench_problem *problem = trial->problem;
    const int64_t origin = bench_origin_of(problem, trial->host_indices, element);
    const int64_t size = dunnage_dtype_bits(problem->dtype) / 8;
    const uint8_t *source = origin < 0 ? border : pool + origin * size;
    if (!problem->normalised)
        return memcmp(output + element * size, source, (size_t)size) == 0;

    const int64_t channel = element / bench_output(problem).strides[1] % CHANNELS;
    return is_close(output + element * dunnage_dtype_bits(problem->normalised) / 8,
                    problem->normalised, (float)*source * scales[channel] + biases[channel]);
}

int64_t bench_trial_check(const bench_trial *trial, const uint8_t *pool, const uint8_t *output)
{
    const int64_t count = dunnage_tensor_element_count(trial->output);
    uint64_t state = 2;
    for (int64_t i = -CHECKED_END; i < CHECKED_END + CHECKED_SAMPLES; i++) {
        const int64_t element =
            i < CHECKED_END ? (i % count + count) % count : bench_between(&state, 0, count - 1);
        if (!is_right(trial, pool, output, element))
            return element;
    }
    return -1;
}
