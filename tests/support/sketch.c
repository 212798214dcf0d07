#include "support/sketch.h"

#include "base/hash.h"
#include "layout/element.h"
#include "layout/view.h"
#include "support/move_case.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

sketch sketch_direct(const test_device *device)
{
    return (sketch){.device = device, .queue = device->queue};
}

sketch sketch_graph(const test_device *device, const dunnage_graph_options *options)
{
    sketch s = sketch_direct(device);
    assert_ok(dunnage_graph_create(device->device, options, &s.graph));
    s.queue = dunnage_graph_queue(s.graph);
    return s;
}

void sketch_free(sketch *s)
{
    dunnage_graph_release(s->graph);
    for (size_t i = 0; i < s->tensors.count; i++)
        dunnage_tensor_release(s->tensors.items[i]);
    free(s->tensors.items);
    free(s->inputs.items);
    free(s->states.items);
    free(s->outputs.items);
}

tensor sketch_keep(sketch *s, dunnage_status status, const char *file, int line)
{
    check_status(status, DUNNAGE_OK, "", file, line);
    tensor made = s->made;
    s->made = NULL;
    assert_ok(DN_ARRAY_PUSH(&s->tensors, made));
    return made;
}

static move_buffer allocate(dunnage_dtype dtype, int64_t count)
{
    const size_t size = dn_dtype_bytes(dtype, count);
    const move_buffer buffer = {calloc(size + 1, 1), size};
    assert_non_null(buffer.bytes);
    return buffer;
}

static move_buffer draw(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape, int limit)
{
    dn_view view;
    assert_ok(dn_view_contiguous(dtype, rank, shape, &view));
    const int64_t count = dn_view_count(&view);
    move_buffer buffer = allocate(dtype, count);
    for (int64_t i = 0; i < count; i++) {
        const int64_t value = (int64_t)(dn_random_next(&s->random) % (2u * limit + 1)) - limit;
        move_buffer_set(&buffer, dtype, i, dn_element_from_scalar(dunnage_integer(value), dtype));
    }
    return buffer;
}

static tensor upload(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape,
                     const void *data)
{
    tensor x = SKETCH(s, dunnage_tensor_create, s->device->device, dtype, rank, shape, NULL);
    assert_ok(dunnage_tensor_write(s->device->queue, x, data, dunnage_tensor_byte_count(x)));
    return x;
}

tensor sketch_ordinary(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    const move_buffer buffer = draw(s, dtype, rank, shape, 7);
    tensor x = upload(s, dtype, rank, shape, buffer.bytes);
    free(buffer.bytes);
    return x;
}

tensor sketch_input(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    tensor x = sketch_ordinary(s, dtype, rank, shape);
    assert_ok(DN_ARRAY_PUSH(&s->inputs, x));
    return s->graph ? SKETCH(s, dunnage_graph_add_input, s->graph, "x", dtype, rank, shape) : x;
}

tensor sketch_state(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    tensor x = sketch_ordinary(s, dtype, rank, shape);
    assert_ok(DN_ARRAY_PUSH(&s->states, x));
    return s->graph ? SKETCH(s, dunnage_graph_add_state, s->graph, "s", dtype, rank, shape) : x;
}

tensor sketch_given(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape,
                    const void *data)
{
    return s->graph ? SKETCH(s, dunnage_graph_add_constant_copy, s->graph, dtype, rank, shape, data)
                    : upload(s, dtype, rank, shape, data);
}

tensor sketch_constant(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    const move_buffer buffer = draw(s, dtype, rank, shape, 1);
    tensor x = sketch_given(s, dtype, rank, shape, buffer.bytes);
    free(buffer.bytes);
    return x;
}

void sketch_output(sketch *s, tensor x)
{
    if (s->graph)
        assert_ok(dunnage_graph_add_output(s->graph, "y", x));
    else
        x = SKETCH(s, dunnage_op_copy, s->queue, x);
    assert_ok(DN_ARRAY_PUSH(&s->outputs, x));
}

static dunnage_window_options sliding(const int64_t *strides, const int64_t *pads)
{
    return *DUNNAGE_OPTIONS(dunnage_window_options, .strides = strides, .pad_before = pads,
                            .pad_after = pads);
}

tensor sketch_conv(sketch *s, tensor x, int64_t channels, int64_t window, int64_t stride)
{
    const int64_t strides[] = {stride, stride}, pads[] = {window / 2, window / 2};
    const dunnage_window_options options = sliding(strides, pads);
    tensor weights = sketch_constant(
        s, DUNNAGE_FLOAT32, DUNNAGE_LIST(channels, dunnage_tensor_shape(x)[1], window, window));
    return SKETCH(s, dunnage_op_conv, s->queue, x, weights, NULL, &options);
}

tensor sketch_pool(sketch *s, tensor x, int64_t window, int64_t stride)
{
    const int64_t strides[] = {stride, stride}, pads[] = {(window - 1) / 2, (window - 1) / 2};
    const dunnage_window_options options = sliding(strides, pads);
    const int64_t extents[] = {window, window};
    return SKETCH(s, dunnage_op_pool, s->queue, DUNNAGE_REDUCE_MAX, x, extents, &options);
}

tensor sketch_batch_norm(sketch *s, tensor x)
{
    tensor terms[4];
    for (size_t i = 0; i < DN_COUNT_OF(terms); i++)
        terms[i] = sketch_constant(s, DUNNAGE_FLOAT32, 1, dunnage_tensor_shape(x) + 1);
    return SKETCH(s, dunnage_op_batch_norm, s->queue, x, terms[0], terms[1], terms[2], terms[3], 3);
}

tensor sketch_unary(sketch *s, dunnage_unary function, tensor x)
{
    return SKETCH(s, dunnage_op_unary, s->queue, function, x, NULL);
}

tensor sketch_binary(sketch *s, dunnage_binary function, tensor a, tensor b)
{
    return SKETCH(s, dunnage_op_binary, s->queue, function, a, b);
}

dunnage_graph_report sketch_plan(sketch *s)
{
    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_graph_plan(s->graph, &report));
    return report;
}

static move_buffer download(const test_device *device, tensor x)
{
    const move_buffer buffer = allocate(dunnage_tensor_dtype(x), dunnage_tensor_element_count(x));
    assert_ok(dunnage_tensor_read(device->queue, x, buffer.bytes, buffer.size));
    return buffer;
}

static double element(const move_buffer *buffer, dunnage_dtype dtype, int64_t i)
{
    return dn_element_to_double(move_buffer_get(buffer, dtype, i), dtype);
}

bool sketch_same(const test_device *device, tensor actual, tensor expected)
{
    const dunnage_dtype dtype = dunnage_tensor_dtype(expected);
    const int64_t count = dunnage_tensor_element_count(expected);
    assert_int_equal(dunnage_tensor_dtype(actual), dtype);
    assert_int_equal(dunnage_tensor_rank(actual), dunnage_tensor_rank(expected));
    assert_memory_equal(dunnage_tensor_shape(actual), dunnage_tensor_shape(expected),
                        (size_t)dunnage_tensor_rank(expected) * sizeof(int64_t));

    const move_buffer a = download(device, actual), b = download(device, expected);
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(element(&b, dtype, i)));
    int64_t i = 0;
    while (i < count && fabs(element(&a, dtype, i) - element(&b, dtype, i)) <= 1e-5 * largest)
        i++;
    if (i < count)
        print_error("element %" PRId64 " is %g; expected %g\n", i, element(&a, dtype, i),
                    element(&b, dtype, i));
    free(a.bytes);
    free(b.bytes);
    return i == count;
}

bool sketch_agrees(sketch *graph, sketch *direct, const dunnage_graph_options *options)
{
    dunnage_queue *queue = graph->device->queue;
    const size_t bound_inputs = options && options->bind_inputs ? graph->inputs.count : 0;
    const size_t bound_outputs = options && options->bind_outputs ? graph->outputs.count : 0;
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(graph->graph, &program));
    for (size_t i = bound_inputs; i < graph->inputs.count; i++) {
        tensor input = dunnage_program_input(program, i);
        assert_ok(dunnage_op_copy(queue, graph->inputs.items[i], &input));
    }

    tensor *outputs = graph->outputs.items;
    for (size_t i = 0; i < graph->outputs.count; i++)
        outputs[i] = dunnage_tensor_retain(dunnage_program_output(program, i));
    assert_ok(dunnage_program_run_with(
        queue, program,
        DUNNAGE_OPTIONS(dunnage_bindings, .state_count = graph->states.count,
                        .states = graph->states.items, .input_count = bound_inputs,
                        .inputs = graph->inputs.items, .output_count = bound_outputs,
                        .outputs = outputs)));
    dunnage_program_release(program);

    bool same = true;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        assert_true(dunnage_tensor_is_contiguous(outputs[i]));
        same &= sketch_same(graph->device, outputs[i], direct->outputs.items[i]);
        dunnage_tensor_release(outputs[i]);
    }
    for (size_t i = 0; i < bound_inputs; i++)
        same &= sketch_same(graph->device, graph->inputs.items[i], direct->inputs.items[i]);
    for (size_t i = 0; i < graph->states.count; i++)
        same &= sketch_same(graph->device, graph->states.items[i], direct->states.items[i]);
    return same;
}

dunnage_graph_report sketch_check(const test_device *device, sketch_network *network,
                                  const dunnage_graph_options *options)
{
    sketch graph = sketch_graph(device, options), direct = sketch_direct(device);
    network(&graph);
    network(&direct);
    const dunnage_graph_report report = sketch_plan(&graph);
    assert_true(sketch_agrees(&graph, &direct, options));
    sketch_free(&graph);
    sketch_free(&direct);
    return report;
}
