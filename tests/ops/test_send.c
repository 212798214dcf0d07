/* Tensors between two devices. Under a discrete GPU's profile the host reaches neither side. */
#include "support/profiles.h"
#include "support/reals.h"
#include "support/vectors.h"

#include <stdlib.h>
#include <string.h>

/* The device under test, again, and as far from the host as it can be. */
static test_device open_far(const test_device *like)
{
    const bool vulkan = strcmp(like->id, "cpu") != 0;
    return reopen_test_device(
        like, (dunnage_device_options){.struct_size = sizeof(dunnage_device_options),
                                       .profile = vulkan ? test_profile("discrete") : NULL});
}

static void send_views(const test_device *from, const test_device *to, dunnage_dtype dtype,
                       reals_layout read, reals_layout written)
{
    reals x = reals_create(from, dtype, read, DUNNAGE_LIST(3, 5, 7));
    reals y = reals_create(to, dtype, written, DUNNAGE_LIST(3, 5, 7));
    memcpy(y.values, x.values, (size_t)x.count * sizeof *x.values);
    assert_ok(dunnage_tensor_send(from->queue, x.tensor, to->queue, &y.tensor));
    reals_check(&y, 0);
    reals_release(&x);
    reals_release(&y);
}

static void test_any_views_by_each_way(void **state)
{
    test_device far = open_far(*state), other = open_far(*state), cpu = {.id = "cpu"};
    cpu = open_far(&cpu);
    const test_device *const ways[][2] = {{&cpu, &far}, {&far, &cpu}, {&far, &other}, {&far, &far}};
    for (size_t i = 0; i < DN_COUNT_OF(ways); i++) {
        send_views(ways[i][0], ways[i][1], DUNNAGE_FLOAT32, ROW_MAJOR, ROW_MAJOR);
        send_views(ways[i][0], ways[i][1], DUNNAGE_INT16, SCATTERED, COLUMN_MAJOR);
    }
    close_test_device(&cpu);
    close_test_device(&other);
    close_test_device(&far);
}

/* Host tensors have a mirror, so on every backend these go through the buffer. Their halves meet
 * within a byte. */
static void test_a_large_tensor_goes_in_pieces(void **state)
{
    const test_device *on = *state;
    test_device far = open_far(on);
    enum { COUNT = (17 << 20) + 2, BYTES = COUNT / 2 };
    uint8_t *sent = malloc(BYTES), *got = malloc(BYTES);
    assert_true(sent && got);
    for (size_t i = 0; i < BYTES; i++)
        sent[i] = (uint8_t)(i % 251);
    const dunnage_tensor_options host = {sizeof host, .memory = DUNNAGE_MEMORY_HOST,
                                         .zeroed = true};
    dunnage_tensor *x, *y;
    assert_ok(dunnage_tensor_create(on->device, DUNNAGE_UINT4, DUNNAGE_LIST(1, COUNT), &host, &x));
    assert_ok(dunnage_tensor_create(far.device, DUNNAGE_UINT4, DUNNAGE_LIST(1, COUNT), &host, &y));
    assert_ok(dunnage_tensor_write(on->queue, x, sent, BYTES));
    assert_ok(dunnage_tensor_send(on->queue, x, far.queue, &y));
    assert_ok(dunnage_tensor_read(far.queue, y, got, BYTES));
    assert_true(!memcmp(sent, got, BYTES));
    free(sent);
    free(got);
    RELEASE(x, y);
    close_test_device(&far);
}

static void test_it_is_ordered_on_both_devices(void **state)
{
    const test_device *on = *state;
    test_device far = open_far(on);
    dunnage_tensor *x = vector_from(on->queue, 3, 1), *y = vector_from(far.queue, 3, 7);
    dunnage_tensor *earlier = vector_from(far.queue, 3, 0), *back = NULL;
    vector_fill(on->queue, x, 0, 1, 9);
    vector_copy(far.queue, earlier, y);
    assert_ok(dunnage_tensor_send(on->queue, x, far.queue, &y));
    vector_fill(on->queue, x, 0, 3, 0);
    vector_fill(far.queue, y, 2, 3, 5);
    assert_ok(dunnage_tensor_send(far.queue, y, on->queue, &back));
    assert_vector(far.queue, earlier, 7, 8, 9);
    assert_vector(on->queue, back, 9, 2, 5);
    RELEASE(x, y, earlier, back);
    close_test_device(&far);
}

static void test_a_refusal_or_a_data_error_writes_nothing(void **state)
{
    const test_device *on = *state;
    test_device far = open_far(on);
    dunnage_tensor *x = vector_from(on->queue, 3, 1), *y = vector_from(far.queue, 3, 7);
    dunnage_tensor *part = vector_part(x, 0, 2), *spoilt = NULL, *scale = NULL, *quantized;
    assert_ok(dunnage_op_gather(on->queue, x, x, 0, NULL, &spoilt));
    assert_ok(dunnage_op_scalar(on->queue, DUNNAGE_FLOAT32, dunnage_real(2), &scale));
    assert_ok(dunnage_tensor_with_quantization(
        x, DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale), &quantized));

    assert_fails(dunnage_tensor_send(on->queue, spoilt, far.queue, &y), DUNNAGE_OUT_OF_RANGE, "3");
    assert_fails(dunnage_tensor_send(on->queue, part, far.queue, &y), DUNNAGE_INVALID_ARGUMENT,
                 "send: result has shape [3]; expected [2]");
    assert_fails(dunnage_tensor_send(on->queue, quantized, far.queue, &y), DUNNAGE_UNSUPPORTED,
                 "source is quantized");
    assert_fails(dunnage_tensor_send(far.queue, x, on->queue, &y), DUNNAGE_INVALID_ARGUMENT,
                 "source: the tensor is on another device");
    assert_fails(dunnage_tensor_send(on->queue, x, far.queue, &x), DUNNAGE_INVALID_ARGUMENT,
                 "result: the tensor is on another device");
    assert_vector(far.queue, y, 7, 8, 9);
    RELEASE(x, y, part, spoilt, scale, quantized);
    close_test_device(&far);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_views_by_each_way),
        cmocka_unit_test(test_a_large_tensor_goes_in_pieces),
        cmocka_unit_test(test_it_is_ordered_on_both_devices),
        cmocka_unit_test(test_a_refusal_or_a_data_error_writes_nothing),
    };
    return RUN_ON_DEVICES(tests);
}
