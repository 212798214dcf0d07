#include "support/vectors.h"

#include <stdlib.h>

dunnage_tensor *vector_from(dunnage_queue *queue, int64_t count, int32_t first)
{
    int32_t *values = calloc((size_t)count + 1, sizeof *values);
    assert_non_null(values);
    for (int32_t i = 0; i < count; i++)
        values[i] = first + i;
    dunnage_tensor *vector;
    assert_ok(dunnage_tensor_create(dunnage_queue_device(queue), DUNNAGE_INT32, DUNNAGE_LIST(count),
                                    NULL, &vector));
    assert_ok(dunnage_tensor_write(queue, vector, values, (size_t)count * sizeof *values));
    assert_ok(dunnage_queue_finish(queue));
    free(values);
    return vector;
}

dunnage_tensor *vector_of(dunnage_queue *queue, int32_t value)
{
    return vector_from(queue, 1, value);
}

dunnage_tensor *vector_part(const dunnage_tensor *vector, int64_t start, int64_t end)
{
    dunnage_tensor *part;
    assert_ok(dunnage_tensor_slice(vector, 0, start, end, 1, &part));
    return part;
}

void vector_fill(dunnage_queue *queue, dunnage_tensor *vector, int64_t start, int64_t end,
                 int32_t value)
{
    dunnage_tensor *part = vector_part(vector, start, end);
    assert_ok(dunnage_op_fill(queue, part, dunnage_integer(value)));
    dunnage_tensor_release(part);
}

void vector_copy(dunnage_queue *queue, dunnage_tensor *to, const dunnage_tensor *from)
{
    assert_ok(dunnage_op_copy(queue, from, &to));
}

void check_vector(dunnage_queue *queue, const dunnage_tensor *vector, int count,
                  const int64_t *expected, const char *file, int line)
{
    int32_t values[64];
    assert_in_range(count, 1, 64);
    check_status(dunnage_tensor_read(queue, vector, values, (size_t)count * sizeof *values),
                 DUNNAGE_OK, "", file, line);
    for (int i = 0; i < count; i++) {
        if (values[i] != expected[i]) {
            print_error("element %d is %d; expected %d\n", i, values[i], (int)expected[i]);
            _fail(file, line);
        }
    }
}

void release_tensors(size_t count, dunnage_tensor *const *tensors)
{
    for (size_t i = 0; i < count; i++)
        dunnage_tensor_release(tensors[i]);
}

dunnage_queue *out_of_order_queue(dunnage_device *device)
{
    dunnage_queue *queue;
    assert_ok(dunnage_queue_create(
        device, DUNNAGE_OPTIONS(dunnage_queue_options, .out_of_order = true), &queue));
    return queue;
}

dunnage_event *last_event(dunnage_queue *queue)
{
    dunnage_event *event;
    assert_ok(dunnage_queue_get_last_event(queue, &event));
    return event;
}

dunnage_counters counters_of(const dunnage_device *device)
{
    dunnage_counters counters = {.struct_size = sizeof counters};
    assert_ok(dunnage_device_get_counters(device, &counters));
    return counters;
}
