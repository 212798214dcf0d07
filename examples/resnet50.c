/* ResNet-50 with seeded weights, built through the graph API and run inside one planned arena.
 *
 *     resnet50 [DEVICE]        DEVICE is auto (the default), cpu, vulkan or vulkan:N
 */
#include "check.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

enum { SIDE = 224, CLASSES = 1000, PARAMETERS = 25610152, MOST_RUNS = 101 };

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
    dunnage_scope *scope; /* Its ops add to the graph, and it owns their results. */
    float *parameters;    /* The next free one. The graph reads them when it is compiled. */
} network;

static dunnage_tensor *parameter(network *net, float centre, float spread, int rank,
                                 const int64_t *shape)
{
    dunnage_tensor *tensor = DUNNAGE_MAKE(net->scope, dunnage_graph_add_constant, net->graph,
                                          DUNNAGE_FLOAT32, rank, shape, net->parameters);
    const size_t count = (size_t)dunnage_tensor_element_count(tensor);
    fill_randomly(net->parameters, count, centre, spread);
    net->parameters += count;
    return tensor;
}

/* A convolution and its batch norm, which compiling makes one kernel. */
static dunnage_tensor *conv(network *net, const dunnage_tensor *x, int64_t channels, int64_t window,
                            int64_t stride)
{
    const int64_t inputs = dunnage_tensor_shape(x)[1];
    const int64_t strides[] = {stride, stride}, pad[] = {window / 2, window / 2};
    const float spread = sqrtf(3.0f / (float)(inputs * window * window));
    const dunnage_tensor *weights =
        parameter(net, 0, spread, DUNNAGE_LIST(channels, inputs, window, window));
    const dunnage_tensor *scale = parameter(net, 1, 0.2f, 1, &channels);
    const dunnage_tensor *bias = parameter(net, 0, 0.1f, 1, &channels);
    const dunnage_tensor *mean = parameter(net, 0, 0.1f, 1, &channels);
    const dunnage_tensor *variance = parameter(net, 1, 0.2f, 1, &channels);

    x = DUNNAGE_OP(net->scope, conv, x, weights, NULL,
                   DUNNAGE_OPTIONS(dunnage_window_options, .strides = strides, .pad_before = pad,
                                   .pad_after = pad));
    return DUNNAGE_OP(net->scope, batch_norm, x, scale, bias, mean, variance, 1e-5f);
}

static dunnage_tensor *relu(network *net, const dunnage_tensor *x)
{
    return DUNNAGE_OP(net->scope, unary, DUNNAGE_RELU, x, NULL);
}

static dunnage_tensor *stem(network *net, const dunnage_tensor *picture)
{
    const dunnage_tensor *x = relu(net, conv(net, picture, 64, 7, 2));
    const int64_t window[] = {3, 3}, strides[] = {2, 2}, pad[] = {1, 1};
    return DUNNAGE_OP(net->scope, pool, DUNNAGE_REDUCE_MAX, x, window,
                      DUNNAGE_OPTIONS(dunnage_window_options, .strides = strides, .pad_before = pad,
                                      .pad_after = pad));
}

static dunnage_tensor *bottleneck(network *net, const dunnage_tensor *x, int64_t width,
                                  int64_t stride)
{
    const dunnage_tensor *y = relu(net, conv(net, x, width, 1, 1));
    y = relu(net, conv(net, y, width, 3, stride));
    y = conv(net, y, 4 * width, 1, 1);
    if (dunnage_tensor_shape(x)[1] != 4 * width)
        x = conv(net, x, 4 * width, 1, stride);
    return relu(net, DUNNAGE_OP(net->scope, binary, DUNNAGE_ADD, y, x));
}

static dunnage_tensor *classifier(network *net, const dunnage_tensor *x)
{
    x = DUNNAGE_OP(net->scope, reduce, DUNNAGE_REDUCE_MEAN, x, DUNNAGE_LIST(2, 3));
    x = DUNNAGE_VIEW(net->scope, flatten, x, 1, 3);
    x = DUNNAGE_OP(net->scope, matmul, x, parameter(net, 0, 0.01f, DUNNAGE_LIST(2048, CLASSES)));
    return DUNNAGE_OP(net->scope, binary, DUNNAGE_ADD, x,
                      parameter(net, 0, 0.1f, DUNNAGE_LIST(CLASSES)));
}

static dunnage_program *compile_resnet50(dunnage_device *device)
{
    static float parameters[PARAMETERS];
    network net = {.parameters = parameters};
    check(dunnage_graph_create(device, NULL, &net.graph));
    net.scope = open_scope(dunnage_graph_queue(net.graph));

    const dunnage_tensor *x = DUNNAGE_MAKE(net.scope, dunnage_graph_add_input, net.graph, "picture",
                                           DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 3, SIDE, SIDE));
    x = stem(&net, x);
    static const int blocks[] = {3, 4, 6, 3};
    for (int stage = 0; stage < 4; stage++) {
        for (int block = 0; block < blocks[stage]; block++)
            x = bottleneck(&net, x, 64 << stage, stage > 0 && block == 0 ? 2 : 1);
    }
    check(dunnage_graph_add_output(net.graph, "logits", classifier(&net, x)));

    dunnage_program *program;
    check(dunnage_graph_compile(net.graph, &program));
    dunnage_scope_release(net.scope);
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
    dunnage_queue *queue = open_queue(argc, argv, false);
    dunnage_device *device = dunnage_queue_device(queue);
    dunnage_device_info info = {.struct_size = sizeof info};
    check(dunnage_device_describe(device, &info));
    printf("ResNet-50, float32, batch 1, on %s (%s)\n\n", info.name, info.id);

    const double start = milliseconds();
    dunnage_program *program = compile_resnet50(device);
    printf("  loading        %10.2f ms   to seed, compile and upload\n", milliseconds() - start);
    print_runs(program, queue);
    print_memory(program);

    dunnage_program_release(program);
    dunnage_queue_release(queue);
    return EXIT_SUCCESS;
}
