/* States: tensors that are bound for each run and updated in place. */
#include "support/sketch.h"

#include "graph/program.h"
#include "support/vectors.h"

#define I32 DUNNAGE_INT32
#define F32 DUNNAGE_FLOAT32
#define INVALID DUNNAGE_INVALID_ARGUMENT

/* Each state gains its number, counted from 1. The graph has no output. */
static dunnage_program *compile_counters(const test_device *device, size_t count, int64_t extent)
{
    sketch s = sketch_graph(device, NULL);
    for (size_t i = 0; i < count; i++) {
        tensor state = SKETCH(&s, dunnage_graph_add_state, s.graph, "count", I32, 1, &extent);
        tensor step = sketch_given(&s, I32, 0, NULL, &(int32_t){(int32_t)i + 1});
        assert_ok(dunnage_op_binary(s.queue, DUNNAGE_ADD, state, step, &state));
    }
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(s.graph, &program));
    sketch_free(&s);
    return program;
}

static dunnage_status run(dunnage_queue *queue, dunnage_program *program, size_t count,
                          const tensor *states)
{
    return dunnage_program_run_with(
        queue, program, DUNNAGE_OPTIONS(dunnage_bindings, .state_count = count, .states = states));
}

static uint64_t used_bytes(const test_device *device)
{
    uint64_t bytes = 0;
    dunnage_heap_usage usage = {.struct_size = sizeof usage};
    for (uint32_t heap = 0; !dunnage_device_get_heap_usage(device->device, heap, &usage); heap++)
        bytes += usage.used_bytes;
    return bytes;
}

static void states_are_written_where_they_are_and_in_no_order(void **state)
{
    dunnage_program *program = compile_counters(*state, 3, 1000);
    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_program_describe(program, &report));
    assert_int_equal(report.kernels, 3);
    assert_int_equal(report.barriers, 0);
    assert_int_equal(report.arena_bytes, 0);
    assert_int_equal(report.copied_bytes, 0);

    dunnage_port port = {.struct_size = sizeof port};
    assert_int_equal(dunnage_program_state_count(program), 3);
    assert_int_equal(dunnage_program_input_count(program), 0);
    assert_ok(dunnage_program_describe_state(program, 2, &port));
    assert_string_equal(port.name, "count");
    assert_true(port.dtype == I32 && port.rank == 1 && port.shape[0] == 1000);
    dunnage_program_release(program);
}

/* They are more than the program keeps recordings for, and views of one tensor. */
static void one_program_serves_many_sequences(void **state)
{
    enum { SEQUENCES = 70 };
    const test_device *device = *state;
    dunnage_program *program = compile_counters(device, 2, 1);
    tensor all = vector_from(device->queue, 2 * (int64_t)SEQUENCES, 0);
    int32_t expected[2 * SEQUENCES], found[2 * SEQUENCES];
    for (int i = 0; i < 2 * SEQUENCES; i++)
        expected[i] = i;
    for (int64_t turn = 0; turn < 200; turn++) {
        const int64_t at = 2 * (turn % (turn < 150 ? SEQUENCES : 3));
        tensor states[] = {vector_part(all, at, at + 1), vector_part(all, at + 1, at + 2)};
        assert_ok(run(device->queue, program, 2, states));
        expected[at] += 1;
        expected[at + 1] += 2;
        release_tensors(2, states);
    }
    assert_ok(dunnage_tensor_read(device->queue, all, found, sizeof found));
    assert_memory_equal(found, expected, sizeof found);
    dunnage_program_release(program);
    RELEASE(all);
}

static void a_recording_keeps_no_state_alive(void **state)
{
    const test_device *device = *state;
    const int64_t extent = 1 << 20;
    dunnage_program *program = compile_counters(device, 1, extent);
    for (int32_t round = 0; round < 6; round++) {
        tensor counts = vector_from(device->queue, extent, round);
        for (int i = 0; i < 3; i++)
            assert_ok(run(device->queue, program, 1, &counts));
        tensor first = vector_part(counts, 0, 2);
        assert_vector(device->queue, first, round + 3, round + 4);
        const uint64_t before = used_bytes(device);
        RELEASE(counts, first);
        assert_true(before - used_bytes(device) >= (uint64_t)extent * sizeof(int32_t));
        /* The next tensor lies in the same place, or in a new block that may have its address. */
        if (round % 2)
            dunnage_device_trim(device->device);
    }
    dunnage_program_release(program);
}

static size_t count_recordings(const dunnage_program *program)
{
    size_t count = 0;
    for (size_t i = 0; i < program->placement.bindings.count; i++)
        count += program->placement.bindings.items[i].recordings != NULL;
    return count;
}

static void only_sets_that_are_in_use_keep_their_recordings(void **state)
{
    const test_device *device = *state;
    dunnage_program *program = compile_counters(device, 1, 1);
    tensor all = vector_from(device->queue, 40, 0);
    for (int64_t turn = 0; turn < 60; turn++) {
        /* Twenty take turns twice, and then twenty others come once. */
        const int64_t at = turn < 20 ? turn : turn - 20;
        tensor one = vector_part(all, at, at + 1);
        assert_ok(run(device->queue, program, 1, &one));
        RELEASE(one);
        if (turn % 20 == 19)
            assert_int_equal(count_recordings(program), turn == 39 ? 20 : 8);
    }
    dunnage_program_release(program);
    RELEASE(all);
}

static void delay_line(sketch *s)
{
    tensor line = sketch_state(s, F32, DUNNAGE_LIST(4, 8));
    sketch_output(s, line);
    tensor parts[] = {SKETCH(s, dunnage_tensor_slice, line, 0, 1, 4, 1),
                      sketch_input(s, F32, DUNNAGE_LIST(1, 8))};
    tensor next = SKETCH(s, dunnage_op_concat, s->queue, 2, parts, 0, NULL);
    assert_ok(dunnage_op_copy(s->queue, next, &line));
    sketch_output(s, line);
}

static void an_output_has_a_state_as_it_was_then(void **state)
{
    sketch_check(*state, delay_line, NULL);
    sketch_check(*state, delay_line,
                 DUNNAGE_OPTIONS(dunnage_graph_options, .bind_inputs = true, .bind_outputs = true));
}

static void wrong_states_are_refused_and_nothing_is_written(void **state)
{
    const test_device *device = *state;
    dunnage_queue *queue = device->queue;
    dunnage_program *program = compile_counters(device, 2, 2);
    tensor good = vector_from(queue, 2, 0), wide = vector_from(queue, 3, 0);
    assert_fails(dunnage_program_run(queue, program), INVALID, "0 states are given");
    assert_fails(run(queue, program, 2, NULL), INVALID, "states is NULL");
    assert_fails(run(queue, program, 2, (tensor[]){good, NULL}), INVALID, "state 1 ('count')");
    assert_fails(run(queue, program, 2, (tensor[]){good, wide}), INVALID, "expected int32 [2]");
    for (int again = 0; again < 2; again++)
        assert_fails(run(queue, program, 2, (tensor[]){good, good}), INVALID, "overlaps");
    assert_vector(queue, good, 0, 1);
    dunnage_program_release(program);

    sketch s = sketch_graph(device, NULL);
    tensor sum = SKETCH(&s, dunnage_graph_add_state, s.graph, "sum", I32, DUNNAGE_LIST(2));
    assert_ok(dunnage_op_binary(s.queue, DUNNAGE_ADD, sum, good, &sum));
    assert_ok(dunnage_graph_compile(s.graph, &program));
    assert_fails(run(queue, program, 1, &good), INVALID, "a storage that the graph uses");
    dunnage_program_release(program);
    sketch_free(&s);
    RELEASE(good, wide);
}

/* The second state is mapped, so the second kernel is refused. */
static void a_run_fails_whole_or_says_that_its_states_are_lost(void **state)
{
    const test_device *device = *state;
    dunnage_queue *queue = device->queue;
    dunnage_program *program = compile_counters(device, 2, 1);
    tensor states[] = {vector_of(queue, 10), NULL};
    assert_ok(dunnage_tensor_create(
        device->device, I32, DUNNAGE_LIST(1),
        DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = DUNNAGE_MEMORY_SHARED), &states[1]));
    int32_t *mapped;
    assert_ok(dunnage_tensor_map(queue, states[1], DUNNAGE_ACCESS_DISCARD, (void **)&mapped));
    *mapped = 20;
    assert_fails(run(queue, program, 2, states), INVALID, "mapped");
    assert_vector(queue, states[0], 10);

    assert_ok(dunnage_trace_begin(device->device));
    assert_fails(run(queue, program, 2, states), INVALID, "the states are lost");
    assert_ok(dunnage_tensor_unmap(states[1]));
    assert_ok(run(queue, program, 2, states));
    assert_ok(dunnage_trace_end(device->device, NULL));
    assert_ok(run(queue, program, 2, states));
    assert_vector(queue, states[1], 24);
    dunnage_program_release(program);
    release_tensors(2, states);
}

static void a_run_with_a_bad_index_says_which_state_is_lost(void **state)
{
    const test_device *device = *state;
    dunnage_queue *queue = device->queue;
    tensor table = vector_from(queue, 4, 10), index = vector_of(queue, 4);
    sketch s = sketch_graph(device, NULL);
    tensor steps = SKETCH(&s, dunnage_graph_add_state, s.graph, "steps", I32, DUNNAGE_LIST(1));
    tensor sum = SKETCH(&s, dunnage_graph_add_state, s.graph, "sum", I32, DUNNAGE_LIST(1));
    assert_ok(dunnage_op_unary(s.queue, DUNNAGE_NEGATE, steps, NULL, &steps));
    tensor picked = SKETCH(&s, dunnage_op_gather, s.queue, table, index, 0, NULL);
    assert_ok(dunnage_op_binary(s.queue, DUNNAGE_ADD, sum, picked, &sum));
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(s.graph, &program));

    int32_t value;
    tensor states[] = {vector_of(queue, 1), vector_of(queue, 0)};
    assert_ok(run(queue, program, 2, states));
    vector_fill(queue, index, 0, 1, 2);
    assert_ok(run(queue, program, 2, states));
    assert_vector(queue, states[0], 1);
    assert_fails(dunnage_tensor_read(queue, states[1], &value, sizeof value), DUNNAGE_OUT_OF_RANGE,
                 "index 4");

    vector_fill(queue, states[1], 0, 1, 100);
    assert_ok(run(queue, program, 2, states));
    assert_vector(queue, states[1], 112);
    dunnage_program_release(program);
    sketch_free(&s);
    RELEASE(table, index, states[0], states[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(states_are_written_where_they_are_and_in_no_order),
        cmocka_unit_test(one_program_serves_many_sequences),
        cmocka_unit_test(a_recording_keeps_no_state_alive),
        cmocka_unit_test(only_sets_that_are_in_use_keep_their_recordings),
        cmocka_unit_test(an_output_has_a_state_as_it_was_then),
        cmocka_unit_test(wrong_states_are_refused_and_nothing_is_written),
        cmocka_unit_test(a_run_fails_whole_or_says_that_its_states_are_lost),
        cmocka_unit_test(a_run_with_a_bad_index_says_which_state_is_lost),
    };
    return RUN_ON_DEVICES(tests);
}
