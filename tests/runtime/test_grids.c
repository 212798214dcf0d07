/* Launches whose grid is a tensor. */
#include "support/sketch.h"

#include "support/check_move.h"
#include "support/vectors.h"

#include <stdatomic.h>

#define I32 DUNNAGE_INT32

static const uint32_t code[] =
#include "grid.inc"
    ;

/* What grid.comp does. */
static void tally_in_c(const dunnage_invocation *call)
{
    atomic_uint *tally = call->views[0].data;
    tally[0]++;
    for (int axis = 0; axis < 3; axis++)
        tally[1 + axis] = call->groups[axis];
}

static dunnage_kernel *create_kernel(const test_device *on)
{
    const dunnage_parameter tally = {sizeof tally, DUNNAGE_ACCESS_READ_WRITE,
                                     DUNNAGE_AS_STORAGE_BUFFER, .binding = 0};
    dunnage_kernel *kernel;
    assert_ok(dunnage_kernel_create(
        on->device,
        DUNNAGE_OPTIONS(dunnage_kernel_options, .spirv = code, .spirv_size = sizeof code,
                        .function = tally_in_c, .parameter_count = 1, .parameters = &tally),
        &kernel));
    return kernel;
}

static dunnage_status launch(dunnage_queue *queue, dunnage_kernel *kernel, int rank,
                             const int64_t *most, tensor groups, tensor tally)
{
    assert_ok(dunnage_op_fill(queue, tally, dunnage_integer(0)));
    return dunnage_kernel_launch(queue, kernel, rank, most,
                                 DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 1,
                                                 .tensors = &tally, .counts = groups));
}

static void counts_are_held_between_zero_and_the_calls(void **state)
{
    sketch s = sketch_direct(*state);
    dunnage_queue *queue = s.queue;
    dunnage_kernel *kernel = create_kernel(s.device);
    tensor tally = sketch_ordinary(&s, I32, DUNNAGE_LIST(4));

    tensor counts = sketch_given(&s, I32, DUNNAGE_LIST(3), (int32_t[]){INT32_MAX, 3, 2});
    tensor flipped = SKETCH(&s, dunnage_tensor_flip, counts, DUNNAGE_LIST(0));
    assert_ok(launch(queue, kernel, DUNNAGE_LIST(9, 9, 5), flipped, tally));
    assert_vector(queue, tally, 30, 2, 3, 5);

    counts = sketch_given(&s, DUNNAGE_INT64, 0, NULL, &(int64_t){((int64_t)1 << 32) + 1});
    assert_ok(launch(queue, kernel, DUNNAGE_LIST(7), counts, tally));
    assert_vector(queue, tally, 7, 7, 1, 1);

    counts = sketch_given(&s, DUNNAGE_UINT32, DUNNAGE_LIST(2), (uint32_t[]){2, UINT32_MAX});
    assert_ok(launch(queue, kernel, DUNNAGE_LIST(4, 4), counts, tally));
    assert_vector(queue, tally, 8, 2, 4, 1);

    counts = sketch_given(&s, I32, DUNNAGE_LIST(2), (int32_t[]){2, -1});
    assert_ok(launch(queue, kernel, DUNNAGE_LIST(4, 4), counts, tally));
    assert_vector(queue, tally, 0, 0, 0, 0);
    dunnage_kernel_release(kernel);
    sketch_free(&s);
}

/* The first launch's tally gives the second its grid: as many groups, along one axis. */
static tensor launch_twice(sketch *s, dunnage_queue *queue, tensor counts, tensor tallies[2])
{
    dunnage_kernel *kernel = create_kernel(s->device);
    tensor doubled = SKETCH(s, dunnage_op_binary, queue, DUNNAGE_ADD, counts, counts);
    assert_ok(launch(queue, kernel, DUNNAGE_LIST(8, 8), doubled, tallies[0]));
    tensor total = SKETCH(s, dunnage_tensor_select, tallies[0], 0, 0);
    assert_ok(launch(queue, kernel, DUNNAGE_LIST(50), total, tallies[1]));
    dunnage_kernel_release(kernel);
    return tallies[1];
}

static const struct {
    int32_t counts[2], total;
} rounds[] = {{{1, 3}, 12}, {{0, 3}, 0}, {{4, 100}, 50}, {{1, 1}, 4}};

static void check_round(dunnage_queue *queue, size_t round, tensor tally)
{
    const int32_t total = rounds[round].total;
    assert_vector(queue, tally, total, total, total > 0, total > 0);
}

static void each_replay_reads_its_grid(void **state)
{
    sketch s = sketch_direct(*state);
    dunnage_queue *queue = out_of_order_queue(s.device->device);
    tensor counts = sketch_ordinary(&s, I32, DUNNAGE_LIST(2));
    tensor tallies[] = {sketch_ordinary(&s, I32, DUNNAGE_LIST(4)),
                        sketch_ordinary(&s, I32, DUNNAGE_LIST(4))};
    dunnage_recording *recording;
    assert_ok(dunnage_recording_create(s.device->device, &recording));
    launch_twice(&s, dunnage_recording_queue(recording), counts, tallies);
    assert_ok(dunnage_recording_finish(recording));
    for (size_t round = 0; round < DN_COUNT_OF(rounds); round++) {
        assert_ok(dunnage_tensor_write(queue, counts, rounds[round].counts, sizeof(int32_t[2])));
        assert_ok(dunnage_recording_replay(queue, recording));
        check_round(queue, round, tallies[1]);
        check_round(queue, round, launch_twice(&s, queue, counts, tallies));
    }
    dunnage_recording_release(recording);
    dunnage_queue_release(queue);
    sketch_free(&s);
}

static void each_run_reads_its_grid(void **state)
{
    const test_device *on = *state;
    sketch s = sketch_graph(on, NULL);
    tensor counts = sketch_input(&s, I32, DUNNAGE_LIST(2));
    tensor tallies[] = {SKETCH(&s, dunnage_graph_add_tensor, s.graph, I32, DUNNAGE_LIST(4)),
                        SKETCH(&s, dunnage_graph_add_tensor, s.graph, I32, DUNNAGE_LIST(4))};
    sketch_output(&s, launch_twice(&s, s.queue, counts, tallies));
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(s.graph, &program));
    for (size_t round = 0; round < DN_COUNT_OF(rounds); round++) {
        assert_ok(dunnage_tensor_write(on->queue, dunnage_program_input(program, 0),
                                       rounds[round].counts, sizeof(int32_t[2])));
        assert_ok(dunnage_program_run(on->queue, program));
        check_round(on->queue, round, dunnage_program_output(program, 0));
    }
    dunnage_program_release(program);
    sketch_free(&s);
}

static void bad_grids_are_refused(void **state)
{
    sketch s = sketch_direct(*state), graph = sketch_graph(*state, NULL);
    dunnage_kernel *kernel = create_kernel(s.device);
    tensor tally = sketch_ordinary(&s, I32, DUNNAGE_LIST(4));
    tensor pair = sketch_ordinary(&s, I32, DUNNAGE_LIST(2));
    const dunnage_status invalid = DUNNAGE_INVALID_ARGUMENT;
    assert_fails(launch(s.queue, kernel, DUNNAGE_LIST(4), pair, tally), invalid,
                 "counts is int32 [2]; expected int32, uint32 or int64 [1]");
    assert_fails(launch(s.queue, kernel, DUNNAGE_LIST(4),
                        sketch_ordinary(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(1)), tally),
                 invalid, "counts is float32");
    assert_fails(
        launch(s.queue, kernel, DUNNAGE_LIST(4), sketch_input(&graph, I32, DUNNAGE_LIST(1)), tally),
        invalid, "counts belongs to a graph");
    if (!is_cpu_device(s.device))
        assert_fails(launch(s.queue, kernel, DUNNAGE_LIST(1, UINT32_MAX), pair, tally),
                     DUNNAGE_UNSUPPORTED, "groups on axis 1");
    dunnage_kernel_release(kernel);
    sketch_free(&graph);
    sketch_free(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_held_between_zero_and_the_calls),
        cmocka_unit_test(each_replay_reads_its_grid),
        cmocka_unit_test(each_run_reads_its_grid),
        cmocka_unit_test(bad_grids_are_refused),
    };
    return RUN_ON_DEVICES(tests);
}
