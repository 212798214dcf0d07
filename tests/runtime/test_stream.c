#include "support/bytes.h"

#include <stdlib.h>

/* Large enough for the transfer queue. */
static const int64_t frame_size = 300 * KIB, four = 4, none = 0;

static dunnage_status flip_and_copy(void *context, dunnage_queue *queue,
                                    dunnage_tensor *const *inputs, dunnage_tensor **outputs)
{
    ++*(int *)context;
    dunnage_tensor *flipped = slice_of(inputs[0], -1, INT64_MIN, -1);
    const dunnage_status status = dunnage_op_copy(queue, flipped, &outputs[1]);
    dunnage_tensor_release(flipped);
    return status ? status : dunnage_op_copy(queue, inputs[1], &outputs[0]);
}

static void assert_next_frame(dunnage_stream *stream, uint64_t frame)
{
    assert_ok(dunnage_stream_receive(stream));
    uint8_t *sent = noise(frame_size, frame);
    dunnage_tensor *output = dunnage_stream_output(stream, 1);
    void *mapped;
    assert_ok(
        dunnage_tensor_map(dunnage_stream_queue(stream), output, DUNNAGE_ACCESS_READ, &mapped));
    int64_t same = 0;
    while (same < frame_size && ((uint8_t *)mapped)[same] == sent[frame_size - 1 - same])
        same++;
    assert_int_equal(same, frame_size);
    assert_ok(dunnage_tensor_unmap(output));
    free(sent);
}

static void frames_arrive_in_order_with_no_allocation(void **state)
{
    const test_device *on = *state;
    const dunnage_port inputs[] = {{sizeof inputs[0], NULL, DUNNAGE_UINT8, 1, &frame_size},
                                   {sizeof inputs[0], NULL, DUNNAGE_INT4, 1, &none}};
    const dunnage_port outputs[] = {inputs[1], inputs[0]};
    for (int slots = 2; slots <= 3; slots++) {
        dunnage_stream *stream;
        assert_ok(dunnage_stream_create(on->device, 2, inputs, 2, outputs,
                                        DUNNAGE_OPTIONS(dunnage_stream_options, .slots = slots),
                                        &stream));
        const dunnage_counters before = counters_of(on->device);
        int calls = 0;
        uint64_t received = 0;
        for (uint64_t frame = 0; frame < 7; frame++) {
            uint8_t *data = noise(frame_size, frame);
            assert_ok(dunnage_tensor_write(dunnage_stream_queue(stream),
                                           dunnage_stream_input(stream, 0), data, frame_size));
            free(data);
            assert_ok(dunnage_stream_submit(stream, flip_and_copy, &calls));
            if (dunnage_stream_is_full(stream))
                assert_next_frame(stream, received++);
        }
        assert_int_equal(dunnage_stream_pending(stream), slots - 1);
        while (dunnage_stream_pending(stream))
            assert_next_frame(stream, received++);
        assert_true(calls == 7 && received == 7);
        assert_int_equal(counters_of(on->device).allocations, before.allocations);
        assert_ok(dunnage_stream_submit(stream, flip_and_copy, &calls));
        dunnage_stream_release(stream);
    }
}

static dunnage_status look_up(void *context, dunnage_queue *queue, dunnage_tensor *const *inputs,
                              dunnage_tensor **outputs)
{
    return dunnage_op_gather(queue, context, inputs[0], 0, NULL, outputs);
}

static void a_bad_frame_fails_alone(void **state)
{
    const test_device *on = *state;
    const dunnage_port port = {sizeof port, NULL, DUNNAGE_UINT8, 1, &four};
    dunnage_tensor *table = new_bytes(on, 4, DUNNAGE_MEMORY_DEVICE);
    write_bytes(on, table, "abcd");
    dunnage_stream *stream;
    assert_ok(dunnage_stream_create(on->device, 1, &port, 1, &port, NULL, &stream));
    assert_null(dunnage_stream_input(stream, 1));
    assert_null(dunnage_stream_output(stream, 0));
    assert_fails(dunnage_stream_receive(stream), DUNNAGE_INVALID_ARGUMENT, "no frame");
    assert_fails(dunnage_stream_submit(stream, look_up, NULL), DUNNAGE_INVALID_ARGUMENT, "NULL");

    for (int round = 0; round < 2; round++) {
        for (int frame = 0; frame < 3; frame++) {
            const uint8_t indices[] = {3, 2, frame == round ? 44 : 1, 0};
            write_bytes(on, dunnage_stream_input(stream, 0), indices);
            assert_ok(dunnage_stream_submit(stream, look_up, table));
        }
        assert_fails(dunnage_stream_submit(stream, look_up, table), DUNNAGE_INVALID_ARGUMENT,
                     "all 3 slots");
        for (int frame = 0; frame < 3; frame++) {
            if (frame == round) {
                assert_fails(dunnage_stream_receive(stream), DUNNAGE_OUT_OF_RANGE, "44");
                continue;
            }
            assert_ok(dunnage_stream_receive(stream));
            assert_holds(on, dunnage_stream_output(stream, 0), "dcba");
        }
    }
    dunnage_stream_release(stream);
    dunnage_tensor_release(table);
    assert_fails(dunnage_stream_create(on->device, 1, &port, 1, &port,
                                       DUNNAGE_OPTIONS(dunnage_stream_options, .slots = 1),
                                       &stream),
                 DUNNAGE_INVALID_ARGUMENT, "slots is 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_arrive_in_order_with_no_allocation),
        cmocka_unit_test(a_bad_frame_fails_alone),
    };
    return RUN_ON_PROFILES(tests);
}
