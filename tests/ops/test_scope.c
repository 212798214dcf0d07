/* Scopes, and numbers as operands. */
#include "support/reals.h"
#include "support/vectors.h"

#include <math.h>

static dunnage_scope *scope_on(dunnage_queue *queue)
{
    dunnage_scope *scope;
    assert_ok(dunnage_scope_create(queue, NULL, &scope));
    return scope;
}

static uint64_t used_bytes(const dunnage_device *device)
{
    dunnage_heap_usage usage = {.struct_size = sizeof usage};
    assert_ok(dunnage_device_get_heap_usage(device, 0, &usage));
    return usage.used_bytes;
}

static void test_a_scope_releases_all_but_what_is_retained(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 3, 1);
    const uint64_t before = used_bytes(on->device);
    dunnage_scope *scope = scope_on(on->queue);
    dunnage_tensor *y = x;
    for (int i = 0; i < 100; i++)
        y = DUNNAGE_OP(scope, binary, DUNNAGE_ADD, DUNNAGE_VIEW(scope, flip, x, DUNNAGE_LIST(0)),
                       DUNNAGE_OP(scope, copy, y));
    assert_ok(dunnage_scope_check(scope));
    dunnage_tensor_retain(y);
    assert_true(used_bytes(on->device) >= before + 200 * 12);
    dunnage_scope_release(scope);
    assert_vector(on->queue, y, 301, 202, 103);
    dunnage_tensor_release(y);
    assert_true(used_bytes(on->device) < before + 200 * 12);
    dunnage_tensor_release(x);
}

static void count_failure(void *count, dunnage_status status)
{
    assert_fails(status, DUNNAGE_OUT_OF_RANGE, "select");
    ++*(int *)count;
}

static void test_the_first_failure_sticks(void **state)
{
    const test_device *on = *state;
    int failures = 0;
    dunnage_scope *scope;
    assert_ok(dunnage_scope_create(
        on->queue,
        DUNNAGE_OPTIONS(dunnage_scope_options, .on_failure = count_failure, .context = &failures),
        &scope));
    dunnage_tensor *x = vector_from(on->queue, 3, 1);
    assert_true(DUNNAGE_TRY(scope, dunnage_op_fill(on->queue, x, dunnage_integer(7))));
    assert_null(DUNNAGE_OP(scope, copy, DUNNAGE_VIEW(scope, select, x, 0, 3)));
    assert_null(DUNNAGE_OP(scope, copy, x));
    assert_false(DUNNAGE_TRY(scope, dunnage_op_fill(on->queue, x, dunnage_integer(8))));
    assert_vector(on->queue, x, 7, 7, 7);

    assert_fails(dunnage_scope_create(NULL, NULL, &scope), DUNNAGE_INVALID_ARGUMENT, "queue");
    assert_fails(dunnage_scope_check(scope), DUNNAGE_OUT_OF_RANGE, "select");
    assert_int_equal(failures, 1);
    dunnage_scope_release(scope);
    dunnage_scope_release(NULL);
    dunnage_tensor_release(x);
}

/* Each function gives the bits that it gives with the number in a tensor, on either side. */
static void check_numbers(const test_device *on, dunnage_dtype dtype, dunnage_scalar number,
                          int count, const int64_t *functions)
{
    reals x = reals_create(on, dtype, SCATTERED, DUNNAGE_LIST(3, 5));
    dunnage_scope *scope = scope_on(on->queue);
    const dunnage_tensor *held = DUNNAGE_OP(scope, scalar, dtype, number);
    for (int i = 0; i < 2 * count; i++) {
        const dunnage_binary function = (dunnage_binary)functions[i / 2];
        const dunnage_tensor *both[] = {
            i % 2 ? DUNNAGE_OP(scope, scalar_binary, function, number, x.tensor)
                  : DUNNAGE_OP(scope, binary_scalar, function, x.tensor, number),
            DUNNAGE_OP(scope, binary, function, i % 2 ? held : x.tensor, i % 2 ? x.tensor : held)};
        assert_ok(dunnage_scope_check(scope));
        uint64_t bits[2][15] = {0};
        for (int k = 0; k < 2; k++)
            assert_ok(dunnage_tensor_read(on->queue, both[k], bits[k],
                                          dunnage_tensor_byte_count(both[1])));
        assert_memory_equal(bits[0], bits[1], sizeof *bits);
    }
    dunnage_scope_release(scope);
    reals_release(&x);
}

static void test_numbers_are_operands_on_either_side(void **state)
{
    check_numbers(*state, DUNNAGE_FLOAT32, dunnage_real(0.3),
                  DUNNAGE_LIST(DUNNAGE_DIVIDE, DUNNAGE_LESS));
    check_numbers(*state, DUNNAGE_FLOAT16, dunnage_real(0.3), DUNNAGE_LIST(DUNNAGE_SUBTRACT));
    check_numbers(*state, DUNNAGE_INT8, dunnage_real(-3), DUNNAGE_LIST(DUNNAGE_MOD));
    check_numbers(*state, DUNNAGE_INT64, dunnage_integer(INT64_MAX - 2),
                  DUNNAGE_LIST(DUNNAGE_SUBTRACT));
}

static void test_a_number_takes_no_memory_and_no_kernel(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 3, 1);
    const dunnage_counters before = counters_of(on->device);
    assert_ok(dunnage_op_scalar_binary(on->queue, DUNNAGE_SUBTRACT, dunnage_integer(10), x, &x));
    assert_int_equal(counters_of(on->device).allocations, before.allocations);
    assert_vector(on->queue, x, 9, 8, 7);

    dunnage_graph *graph;
    dunnage_program *program;
    assert_ok(dunnage_graph_create(on->device, NULL, &graph));
    dunnage_scope *scope = scope_on(dunnage_graph_queue(graph));
    const dunnage_tensor *y = DUNNAGE_OP(
        scope, where, DUNNAGE_OP(scope, binary_scalar, DUNNAGE_LESS, x, dunnage_integer(9)), x,
        DUNNAGE_OP(scope, scalar, DUNNAGE_INT32, dunnage_integer(-1)));
    DUNNAGE_TRY(scope, dunnage_graph_add_output(graph, "y", y));
    assert_ok(dunnage_scope_check(scope));
    assert_ok(dunnage_graph_compile(graph, &program));
    dunnage_graph_release(graph);
    dunnage_scope_release(scope);

    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_program_describe(program, &report));
    assert_int_equal(report.weights_bytes, 0);
    assert_ok(dunnage_program_run(on->queue, program));
    assert_vector(on->queue, dunnage_program_output(program, 0), -1, 8, 7);
    dunnage_program_release(program);
    dunnage_tensor_release(x);
}

static void test_an_integer_must_hold_the_number(void **state)
{
    const test_device *on = *state;
    const struct {
        dunnage_dtype dtype;
        dunnage_scalar number;
    } refused[] = {
        {DUNNAGE_INT32, dunnage_real(0.5)},     {DUNNAGE_INT32, dunnage_real(NAN)},
        {DUNNAGE_INT32, dunnage_real(0x1p31)},  {DUNNAGE_INT64, dunnage_real(0x1p63)},
        {DUNNAGE_UINT64, dunnage_real(0x1p64)}, {DUNNAGE_UINT64, dunnage_integer(-1)},
        {DUNNAGE_UINT8, dunnage_integer(256)},  {DUNNAGE_BOOL, dunnage_integer(2)},
    };
    dunnage_tensor *x = vector_from(on->queue, 3, 1), *y = NULL;
    for (size_t i = 0; i < DN_COUNT_OF(refused); i++)
        assert_fails(dunnage_op_scalar(on->queue, refused[i].dtype, refused[i].number, &y),
                     DUNNAGE_INVALID_ARGUMENT, "does not hold");
    assert_fails(dunnage_op_binary_scalar(on->queue, DUNNAGE_MULTIPLY, x, dunnage_real(0.5), &y),
                 DUNNAGE_INVALID_ARGUMENT, "b is 0.5, which int32 does not hold");
    assert_fails(dunnage_op_scalar_binary(on->queue, DUNNAGE_AND, dunnage_real(1), x, &y),
                 DUNNAGE_INVALID_ARGUMENT, "b is int32; expected bool");
    assert_null(y);
    dunnage_tensor_release(x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_scope_releases_all_but_what_is_retained),
        cmocka_unit_test(test_the_first_failure_sticks),
        cmocka_unit_test(test_numbers_are_operands_on_either_side),
        cmocka_unit_test(test_a_number_takes_no_memory_and_no_kernel),
        cmocka_unit_test(test_an_integer_must_hold_the_number),
    };
    return RUN_ON_DEVICES(tests);
}
