/* ResNet-50 with seeded weights, built through the graph API and run inside one planned arena.
 *
 *     resnet50 [DEVICE]        DEVICE is auto (the default), cpu, vulkan or vulkan:N
 */
#include <dunnage/dunnage.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SIDE = 224, CLASSES = 1000, PARAMETERS = 25610152, MOST_TENSORS = 512, MOST_RUNS = 101 };

static void check(dunnage_status status)
{
    if (status) {
        fprintf(stderr, "resnet50: %s\n", dunnage_error_message());
        exit(EXIT_FAILURE);
    }
}

static void fill_randomly(float *values, size_t count, float centre, float spread)
{
    static uint64_t state = 50;
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        values[i] = centre + spread * ((float)(state >> 40) / (1 << 23) - 1);
    }
}

/* ---- The network ---- */

typedef struct network {
    dunnage_graph *graph;
    dunnage_queue *queue; /* Ops on it add to the graph. */
    float *parameters;    /* The graph reads them when it is compiled. */
    size_t parameter_count;
    dunnage_tensor *tensors[MOST_TENSORS]; /* Every handle, so that they are released together. */
    size_t tensor_count;
} network;

static dunnage_tensor **next_tensor(network *net)
{
    return &net->tensors[net->tensor_count++];
}

static dunnage_tensor *parameter(network *net, float centre, float spread, int rank,
                                 const int64_t *shape)
{
    float *values = net->parameters + net->parameter_count;
    dunnage_tensor **tensor = next_tensor(net);
    check(dunnage_graph_add_constant(net->graph, DUNNAGE_FLOAT32, rank, shape, values, tensor));

    const size_t count = (size_t)dunnage_tensor_element_count(*tensor);
    fill_randomly(values, count, centre, spread);
    net->parameter_count += count;
    return *tensor;
}

/* A convolution and its batch norm, which compiling makes one kernel. */
static dunnage_tensor *conv(network *net, const dunnage_tensor *x, int64_t channels, int64_t window,
                            int64_t stride)
{
    const int64_t inputs = dunnage_tensor_shape(x)[1], pad[] = {window / 2, window / 2};
    const float spread = sqrtf(3.0f / (float)(inputs * window * window));
    const dunnage_tensor *weights =
        parameter(net, 0, spread, DUNNAGE_LIST(channels, inputs, window, window));
    const dunnage_tensor *scale = parameter(net, 1, 0.2f, 1, &channels);
    const dunnage_tensor *bias = parameter(net, 0, 0.1f, 1, &channels);
    const dunnage_tensor *mean = parameter(net, 0, 0.1f, 1, &channels);
    const dunnage_tensor *variance = parameter(net, 1, 0.2f, 1, &channels);

    dunnage_tensor **sums = next_tensor(net), **y = next_tensor(net);
    check(dunnage_op_conv(net->queue, x, weights, NULL,
                          DUNNAGE_OPTIONS(dunnage_window_options,
                                          .strides = (int64_t[]){stride, stride}, .pad_before = pad,
                                          .pad_after = pad),
                          sums));
    check(dunnage_op_batch_norm(net->queue, *sums, scale, bias, mean, variance, 1e-5f, y));
    return *y;
}

static dunnage_tensor *relu(network *net, const dunnage_tensor *x)
{
    dunnage_tensor **y = next_tensor(net);
    check(dunnage_op_unary(net->queue, DUNNAGE_RELU, x, NULL, y));
    return *y;
}

static dunnage_tensor *add(network *net, const dunnage_tensor *a, const dunnage_tensor *b)
{
    dunnage_tensor **sum = next_tensor(net);
    check(dunnage_op_binary(net->queue, DUNNAGE_ADD, a, b, sum));
    return *sum;
}

static dunnage_tensor *stem(network *net, const dunnage_tensor *picture)
{
    const dunnage_tensor *x = relu(net, conv(net, picture, 64, 7, 2));
    const int64_t window[] = {3, 3}, strides[] = {2, 2}, pad[] = {1, 1};
    dunnage_tensor **pooled = next_tensor(net);
    check(dunnage_op_pool(net->queue, DUNNAGE_REDUCE_MAX, x, window,
                          DUNNAGE_OPTIONS(dunnage_window_options, .strides = strides,
                                          .pad_before = pad, .pad_after = pad),
                          pooled));
    return *pooled;
}

static dunnage_tensor *bottleneck(network *net, const dunnage_tensor *x, int64_t width,
                                  int64_t stride)
{
    const dunnage_tensor *y = relu(net, conv(net, x, width, 1, 1));
    y = relu(net, conv(net, y, width, 3, stride));
    y = conv(net, y, 4 * width, 1, 1);
    const bool reshapes = dunnage_tensor_shape(x)[1] != 4 * width;
    return relu(net, add(net, y, reshapes ? conv(net, x, 4 * width, 1, stride) : x));
}

static dunnage_tensor *classifier(network *net, const dunnage_tensor *x)
{
    dunnage_tensor **means = next_tensor(net), **row = next_tensor(net), **sums = next_tensor(net);
    check(dunnage_op_reduce(net->queue, DUNNAGE_REDUCE_MEAN, x, DUNNAGE_LIST(2, 3), means));
    check(dunnage_tensor_flatten(*means, 1, 3, row));
    const dunnage_tensor *weights = parameter(net, 0, 0.01f, DUNNAGE_LIST(2048, CLASSES));
    check(dunnage_op_matmul(net->queue, *row, weights, sums));
    return add(net, *sums, parameter(net, 0, 0.1f, DUNNAGE_LIST(CLASSES)));
}

static dunnage_program *compile_resnet50(dunnage_device *device)
{
    static float parameters[PARAMETERS];
    network net = {.parameters = parameters};
    check(dunnage_graph_create(device, NULL, &net.graph));
    net.queue = dunnage_graph_queue(net.graph);

    dunnage_tensor **picture = next_tensor(&net);
    check(dunnage_graph_add_input(net.graph, "picture", DUNNAGE_FLOAT32,
                                  DUNNAGE_LIST(1, 3, SIDE, SIDE), picture));
    const dunnage_tensor *x = stem(&net, *picture);
    static const int blocks[] = {3, 4, 6, 3};
    for (int stage = 0; stage < 4; stage++) {
        for (int block = 0; block < blocks[stage]; block++)
            x = bottleneck(&net, x, 64 << stage, stage > 0 && block == 0 ? 2 : 1);
    }
    check(dunnage_graph_add_output(net.graph, "logits", classifier(&net, x)));

    dunnage_program *program;
    check(dunnage_graph_compile(net.graph, &program));
    for (size_t i = 0; i < net.tensor_count; i++)
        dunnage_tensor_release(net.tensors[i]);
    dunnage_graph_release(net.graph);
    return program;
}

/* ---- Running it ---- */

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Uploads, runs and reads back. Returns the time that took. */
static double classify(dunnage_program *program, dunnage_queue *queue, const float *picture,
                       float *logits)
{
    const double start = milliseconds();
    check(dunnage_tensor_write(queue, dunnage_program_input(program, 0), picture,
                               sizeof(float[3 * SIDE * SIDE])));
    check(dunnage_program_run(queue, program));
    check(dunnage_tensor_read(queue, dunnage_program_output(program, 0), logits,
                              sizeof(float[CLASSES])));
    return milliseconds() - start;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_runs(dunnage_program *program, dunnage_queue *queue)
{
    static float picture[3 * SIDE * SIDE], logits[CLASSES];
    fill_randomly(picture, sizeof picture / sizeof *picture, 0, 2);
    classify(program, queue, picture, logits);

    dunnage_counters before = {.struct_size = sizeof before}, after = before;
    check(dunnage_device_get_counters(dunnage_queue_device(queue), &before));
    double times[MOST_RUNS];
    size_t runs = 0;
    for (double spent = 0; runs < MOST_RUNS && spent < 1000; runs++)
        spent += times[runs] = classify(program, queue, picture, logits);
    check(dunnage_device_get_counters(dunnage_queue_device(queue), &after));
    qsort(times, runs, sizeof *times, compare_times);

    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        best = logits[i] > logits[best] ? i : best;
    printf("  a run          %10.2f ms   the median of %zu, with upload and readback\n",
           times[runs / 2], runs);
    printf("  allocations    %10" PRIu64 "      in all of those runs\n",
           after.allocations - before.allocations);
    printf("  top class      %10d      with logit %.4f; the weights are random\n\n", best,
           logits[best]);
}

static void print_memory(const dunnage_program *program)
{
    dunnage_graph_report report = {.struct_size = sizeof report};
    check(dunnage_program_describe(program, &report));
    printf("  weights        %10" PRIu64 " bytes\n", report.weights_bytes);
    printf("  arena          %10" PRIu64 " bytes%s\n", report.arena_bytes,
           report.optimal ? ", proven optimal" : "");
    printf("  lower bound    %10" PRIu64 " bytes\n", report.lower_bound_bytes);
    printf("  with no reuse  %10" PRIu64 " bytes, %.1f times the arena\n", report.no_reuse_bytes,
           (double)report.no_reuse_bytes / (double)report.arena_bytes);
    printf("  kernels        %10" PRIu64 ", with %" PRIu64 " barriers\n", report.kernels,
           report.barriers);
}

int main(int argc, char **argv)
{
    dunnage_device *device;
    dunnage_queue *queue;
    dunnage_device_info info = {.struct_size = sizeof info};
    check(dunnage_device_open(argc > 1 ? argv[1] : "auto", NULL, &device));
    check(dunnage_device_describe(device, &info));
    check(dunnage_queue_create(device, NULL, &queue));
    printf("ResNet-50, float32, batch 1, on %s (%s)\n\n", info.name, info.id);

    const double start = milliseconds();
    dunnage_program *program = compile_resnet50(device);
    printf("  loading        %10.2f ms   to seed, compile and upload\n", milliseconds() - start);
    print_runs(program, queue);
    print_memory(program);

    dunnage_program_release(program);
    dunnage_queue_release(queue);
    dunnage_device_release(device);
    return EXIT_SUCCESS;
}
