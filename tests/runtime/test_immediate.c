/* The immediate queue, on which the importer does its shape arithmetic. */
#include "support/check.h"

#include "formats/ndarray.h"

static dunnage_tensor *tensor_of(dunnage_dtype dtype, int rank, const int64_t *shape,
                                 const void *data)
{
    dn_ndarray array;
    dunnage_tensor *tensor;
    assert_ok(dn_ndarray_describe(dtype, rank, shape, &array));
    array.data = data;
    assert_ok(dn_immediate_tensor_create(&array, &tensor));
    return tensor;
}

static void ops_are_done_when_they_return(void **state)
{
    (void)state;
    dunnage_queue *queue = dn_immediate_queue();
    dunnage_tensor *x = tensor_of(DUNNAGE_INT64, DUNNAGE_LIST(2, 3), (int64_t[]){1, 2, 3, 4, 5, 6});
    dunnage_tensor *row = tensor_of(DUNNAGE_INT64, DUNNAGE_LIST(3), (int64_t[]){10, 20, 30});
    dunnage_tensor *sum = NULL, *turned;
    assert_ok(dunnage_op_binary(queue, DUNNAGE_ADD, x, row, &sum));
    assert_ok(dunnage_tensor_permute(sum, DUNNAGE_LIST(1, 0), &turned));

    int64_t found[6];
    const int64_t expected[] = {11, 14, 22, 25, 33, 36};
    assert_ok(dn_immediate_tensor_read(turned, found));
    assert_memory_equal(found, expected, sizeof expected);
    dunnage_tensor_release(x);
    dunnage_tensor_release(row);
    dunnage_tensor_release(sum);
    dunnage_tensor_release(turned);
}

static void nibbles_are_read_from_within_a_byte(void **state)
{
    (void)state;
    dunnage_tensor *x = tensor_of(DUNNAGE_UINT4, DUNNAGE_LIST(4), (uint8_t[]){0x21, 0x43}), *part;
    assert_ok(dunnage_tensor_slice(x, 0, 1, 4, 1, &part));
    uint8_t found[2];
    assert_ok(dn_immediate_tensor_read(part, found));
    assert_int_equal(found[0], 0x32);
    assert_int_equal(found[1], 0x04);
    dunnage_tensor_release(x);
    dunnage_tensor_release(part);
}

static void what_it_cannot_do_fails_at_once(void **state)
{
    (void)state;
    dunnage_queue *queue = dn_immediate_queue();
    dunnage_tensor *x = tensor_of(DUNNAGE_INT64, DUNNAGE_LIST(2), (int64_t[]){0, -3}), *y = NULL;
    assert_fails(dunnage_op_gather(queue, x, x, 0, NULL, &y), DUNNAGE_OUT_OF_RANGE,
                 "index -3 is out of range for an axis of extent 2");
    assert_fails(dn_tensor_create_for(queue, DUNNAGE_INT64, DUNNAGE_LIST(1 << 28), &y),
                 DUNNAGE_UNSUPPORTED, "bytes on the host");
    assert_null(y);
    dunnage_tensor_release(x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ops_are_done_when_they_return),
        cmocka_unit_test(nibbles_are_read_from_within_a_byte),
        cmocka_unit_test(what_it_cannot_do_fails_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
