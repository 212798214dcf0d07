/* What a decoder's step costs the host, when its cache is bound as state. The layers are tiny,
 * since only their number counts here. Times are the least of all rounds.
 *
 * usage: bench_state [DEVICE [LAYERS]] */
#include <dunnage/dunnage.h>
#include <dunnage/tools.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { HEADS = 2, SIZE = 16, WIDTH = HEADS * SIZE, PAGES = 2048, PRODUCTS = 7, ROUNDS = 12 };

typedef struct bench {
    dunnage_device *device;
    dunnage_queue *queue;
    int64_t layers;
    dunnage_tensor *table, *slots;
} bench;

static void must(dunnage_status status)
{
    if (status) {
        fprintf(stderr, "bench_state: %s\n", dunnage_error_message());
        exit(1);
    }
}

static double microseconds(void)
{
    return (double)dn_clock_now() / 1e3;
}

static dunnage_tensor *zeros(const bench *b, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    dunnage_tensor *tensor;
    must(dunnage_tensor_create(b->device, dtype, rank, shape,
                               DUNNAGE_OPTIONS(dunnage_tensor_options, .zeroed = true), &tensor));
    return tensor;
}

static dunnage_cache *create_cache(const bench *b)
{
    dunnage_cache *cache;
    must(dunnage_cache_create(b->device, b->layers, HEADS, SIZE,
                              DUNNAGE_OPTIONS(dunnage_cache_options, .pages = PAGES), &cache));
    return cache;
}

/* Takes `x` over. */
static dunnage_tensor *add_layer(const bench *b, dunnage_queue *queue, const dunnage_cache *cache,
                                 int64_t layer, dunnage_tensor *x)
{
    dunnage_tensor *keys = dunnage_cache_keys(cache, layer), *next = NULL;
    dunnage_tensor *values = dunnage_cache_values(cache, layer);
    must(dunnage_op_append(queue, keys, b->slots, x));
    must(dunnage_op_append(queue, values, b->slots, x));
    must(dunnage_op_attention(queue, x, keys, values,
                              DUNNAGE_OPTIONS(dunnage_attention_options, .page_table = b->table),
                              &next));
    for (int i = 0; i < PRODUCTS; i++) {
        dunnage_tensor *weights = zeros(b, DUNNAGE_FLOAT32, DUNNAGE_LIST(SIZE, SIZE));
        dunnage_tensor_release(x);
        x = next;
        next = NULL;
        must(dunnage_op_matmul(queue, x, weights, &next));
        dunnage_tensor_release(weights);
    }
    dunnage_tensor_release(x);
    return next;
}

static dunnage_program *compile(const bench *b, const dunnage_cache *cache)
{
    dunnage_graph *graph;
    dunnage_cache *bound;
    dunnage_program *program;
    must(dunnage_graph_create(b->device, NULL, &graph));
    must(dunnage_graph_add_cache(graph, cache, &bound));
    dunnage_tensor *x = zeros(b, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, HEADS, 1, SIZE));
    for (int64_t layer = 0; layer < b->layers; layer++)
        x = add_layer(b, dunnage_graph_queue(graph), bound, layer, x);
    must(dunnage_graph_add_output(graph, "y", x));
    must(dunnage_graph_compile(graph, &program));
    dunnage_tensor_release(x);
    dunnage_cache_release(bound);
    dunnage_graph_release(graph);
    return program;
}

typedef struct step_times {
    double extend, run;
} step_times;

/* Lowers the times to this step's. */
static void step(const bench *b, dunnage_program *program, const dunnage_cache *cache,
                 dunnage_sequence *sequence, step_times *least)
{
    const dunnage_bindings *bindings =
        DUNNAGE_OPTIONS(dunnage_bindings, .state_count = dunnage_cache_state_count(cache),
                        .states = dunnage_cache_states(cache));
    const double start = microseconds();
    must(dunnage_cache_extend(b->queue, 1, &sequence, 1, b->table, b->slots));
    const double extended = microseconds();
    must(dunnage_program_run_with(b->queue, program, bindings));
    least->run = fmin(least->run, microseconds() - extended);
    least->extend = fmin(least->extend, extended - start);
    must(dunnage_queue_finish(b->queue));
}

int main(int argc, char **argv)
{
    bench b = {.layers = argc > 2 ? strtol(argv[2], NULL, 10) : 32};
    must(dunnage_device_open(argc > 1 ? argv[1] : NULL, NULL, &b.device));
    must(dunnage_queue_create(b.device, NULL, &b.queue));
    b.table = zeros(&b, DUNNAGE_INT32, DUNNAGE_LIST(1, 1 + 256));
    b.slots = zeros(&b, DUNNAGE_INT32, DUNNAGE_LIST(1, 1));

    dunnage_cache *caches[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        caches[round] = create_cache(&b);
    dunnage_program *program = compile(&b, caches[0]);
    step_times first = {INFINITY, INFINITY}, later = first;
    for (int round = 0; round < ROUNDS; round++) {
        dunnage_sequence *sequence;
        must(dunnage_sequence_create(caches[round], &sequence));
        for (int token = 0; token < ROUNDS; token++)
            step(&b, program, caches[round], sequence, token ? &later : &first);
        dunnage_sequence_release(sequence);
    }

    dunnage_graph_report report = {.struct_size = sizeof report};
    must(dunnage_program_describe(program, &report));
    printf(
        "%zu states, %llu kernels: extend %.1f µs, run %.1f µs, first run with a cache %.0f µs\n",
        dunnage_cache_state_count(caches[0]), (unsigned long long)report.kernels, later.extend,
        later.run, first.run);
    dunnage_program_release(program);
    for (int round = 0; round < ROUNDS; round++)
        dunnage_cache_release(caches[round]);
    dunnage_tensor_release(b.table);
    dunnage_tensor_release(b.slots);
    dunnage_queue_release(b.queue);
    dunnage_device_release(b.device);
    return 0;
}
