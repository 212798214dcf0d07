/* Terse float32 ops for writing test networks, on a graph's queue or an ordinary one. A sketch owns
 * every tensor that it makes, and fails the test where a call fails. */
#ifndef TESTS_SUPPORT_SKETCH_H
#define TESTS_SUPPORT_SKETCH_H

#include "base/array.h"
#include "support/devices.h"

typedef dunnage_tensor *tensor;

typedef struct sketch {
    const test_device *device;
    dunnage_graph *graph; /* NULL if the ops run directly. */
    dunnage_queue *queue;
    DN_ARRAY(tensor) tensors;
    DN_ARRAY(tensor) inputs; /* Ordinary tensors that hold the inputs' elements. */
    DN_ARRAY(tensor) states; /* Likewise, and a run updates them. */
    DN_ARRAY(tensor) outputs;
    uint64_t random; /* For the elements of inputs and constants. */
    tensor made;
} sketch;

sketch sketch_graph(const test_device *device, const dunnage_graph_options *options);
sketch sketch_direct(const test_device *device);
void sketch_free(sketch *s);

/* Keeps what a call made: SKETCH(s, dunnage_op_copy, s->queue, x) */
#define SKETCH(s, function, ...)                                                                   \
    sketch_keep(s, function(__VA_ARGS__, &(s)->made), __FILE__, __LINE__)
tensor sketch_keep(sketch *s, dunnage_status status, const char *file, int line);

/* These hold small random integers, so that sums of their products are exact in any order. */
tensor sketch_ordinary(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape);
tensor sketch_input(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape);
tensor sketch_state(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape);
tensor sketch_constant(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape);

/* A constant with these packed elements. */
tensor sketch_given(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape,
                    const void *data);

void sketch_output(sketch *s, tensor x);

/* A square window, padded so that stride 1 keeps the extents. */
tensor sketch_conv(sketch *s, tensor x, int64_t channels, int64_t window, int64_t stride);
tensor sketch_pool(sketch *s, tensor x, int64_t window, int64_t stride);
tensor sketch_batch_norm(sketch *s, tensor x);
tensor sketch_unary(sketch *s, dunnage_unary function, tensor x);
tensor sketch_binary(sketch *s, dunnage_binary function, tensor a, tensor b);

dunnage_graph_report sketch_plan(sketch *s);

/* Compiles the graph, runs it, and holds its outputs and states to those of the same ops run
 * directly. `options` are those that the graph was made with. Returns whether they agree within
 * rounding. */
bool sketch_agrees(sketch *graph, sketch *direct, const dunnage_graph_options *options);

/* Whether two ordinary tensors have the same type and shape, and elements within rounding. */
bool sketch_same(const test_device *device, tensor actual, tensor expected);

/* Builds a network both ways, requires that they agree, and gives the graph's report. */
typedef void sketch_network(sketch *s);
dunnage_graph_report sketch_check(const test_device *device, sketch_network *network,
                                  const dunnage_graph_options *options);

#define WITHOUT_PASS(pass) DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = 1u << (pass))

#endif
