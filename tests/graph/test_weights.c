/* The layouts of constant weights, which the backend chooses. */
#include "runtime/device/device.h"
#include "support/check_move.h"
#include "support/sketch.h"

#define F32 DUNNAGE_FLOAT32

/* No backend's panel divides WORDS, so repacking shows in the bytes of the weights. */
enum { WORDS = 67, WIDTH = 8, TABLE_BYTES = sizeof(float[WORDS][WIDTH]) };

static uint64_t packed_bytes(const dunnage_device *device)
{
    dn_job job = {.kind = DN_JOB_MATMUL};
    assert_ok(dn_view_contiguous(F32, DUNNAGE_LIST(WIDTH, WORDS), &job.operands[DN_WEIGHTS]));
    const dn_weight_layout layout = dn_backend_weight_layout(device->backend, &job);
    assert_int_equal(layout.order, DN_WEIGHTS_IN_PANELS);
    const uint64_t bytes = dn_round_up(WORDS, (uint64_t)layout.panel) * sizeof(float[WIDTH]);
    assert_true(bytes > TABLE_BYTES);
    return bytes;
}

static tensor logits(sketch *s, tensor x, tensor table)
{
    tensor weights = SKETCH(s, dunnage_tensor_permute, table, DUNNAGE_LIST(1, 0));
    return SKETCH(s, dunnage_op_matmul, s->queue, x, weights);
}

static tensor new_rows(sketch *s)
{
    return sketch_input(s, F32, DUNNAGE_LIST(3, WIDTH));
}

static tensor new_table(sketch *s)
{
    return sketch_constant(s, F32, DUNNAGE_LIST(WORDS, WIDTH));
}

static tensor embed(sketch *s, tensor table)
{
    tensor words = sketch_input(s, DUNNAGE_INT32, DUNNAGE_LIST(3));
    return SKETCH(s, dunnage_op_gather, s->queue, table, words, 0, NULL);
}

static void two_products(sketch *s)
{
    tensor table = new_table(s);
    sketch_output(s, logits(s, new_rows(s), table));
    sketch_output(s, logits(s, new_rows(s), table));
}

static void computed_weights(sketch *s)
{
    tensor square = sketch_constant(s, F32, DUNNAGE_LIST(WIDTH, WIDTH));
    tensor table = SKETCH(s, dunnage_op_matmul, s->queue, new_table(s), square);
    sketch_output(s, logits(s, new_rows(s), sketch_unary(s, DUNNAGE_NEGATE, table)));
}

static void only_one_packed_copy_stays(void **state)
{
    const test_device *on = *state;
    const uint64_t bytes = packed_bytes(on->device);
    const dunnage_graph_options *no_passes =
        DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = ~0u);
    assert_int_equal(sketch_check(on, two_products, NULL).weights_bytes, bytes);
    assert_int_equal(sketch_check(on, computed_weights, NULL).weights_bytes, bytes);
    assert_int_equal(sketch_check(on, computed_weights, no_passes).weights_bytes, bytes);
}

static void tied(sketch *s)
{
    tensor table = new_table(s);
    sketch_output(s, logits(s, embed(s, table), table));
}

static void tied_weights_are_stored_once(void **state)
{
    assert_int_equal(sketch_check(*state, tied, NULL).weights_bytes, TABLE_BYTES);
}

static void tied_by_content(sketch *s)
{
    static const float elements[WORDS][WIDTH] = {{1, 2}, {3, 4}};
    tensor table = sketch_given(s, F32, DUNNAGE_LIST(WORDS, WIDTH), elements);
    tensor again = sketch_given(s, F32, DUNNAGE_LIST(WORDS, WIDTH), elements);
    sketch_output(s, logits(s, embed(s, table), again));
}

static void equal_constants_are_tied(void **state)
{
    assert_int_equal(sketch_check(*state, tied_by_content, NULL).weights_bytes, TABLE_BYTES);
}

static void constants_without_data_are_not_tied(void **state)
{
    sketch s = sketch_graph(*state, NULL);
    for (int i = 0; i < 2; i++)
        sketch_output(&s, embed(&s, SKETCH(&s, dunnage_graph_add_constant, s.graph, F32,
                                           DUNNAGE_LIST(WORDS, WIDTH), NULL)));
    assert_int_equal(sketch_plan(&s).weights_bytes, 2 * TABLE_BYTES);
    sketch_free(&s);
}

static void tied_and_widened(sketch *s)
{
    tensor narrow = sketch_constant(s, DUNNAGE_INT8, DUNNAGE_LIST(WORDS, WIDTH));
    tensor table = SKETCH(s, dunnage_op_cast, s->queue, narrow, F32, NULL);
    sketch_output(s, logits(s, embed(s, table), table));
}

static void a_table_that_the_gather_widens_itself_is_repacked(void **state)
{
    const test_device *on = *state;
    assert_int_equal(sketch_check(on, tied_and_widened, NULL).weights_bytes,
                     TABLE_BYTES / sizeof(float) + packed_bytes(on->device));
}

static void changed_weights(sketch *s)
{
    tensor table = SKETCH(s, dunnage_op_copy, s->queue, new_table(s)), x = new_rows(s);
    sketch_output(s, logits(s, x, table));
    tensor first = SKETCH(s, dunnage_tensor_slice, table, 0, 0, 3, 1);
    assert_ok(dunnage_op_copy(s->queue, x, &first));
    sketch_output(s, logits(s, x, table));
}

static void weights_that_a_run_changes_are_not_repacked(void **state)
{
    const dunnage_graph_report report = sketch_check(*state, changed_weights, NULL);
    assert_int_equal(report.weights_bytes, TABLE_BYTES);
    assert_int_equal(report.kernels, 4);
}

enum { DEPTH = 256 };

static void narrow_table_on_the_left(sketch *s)
{
    tensor table = sketch_constant(s, DUNNAGE_FLOAT16, DUNNAGE_LIST(WORDS, DEPTH));
    tensor x = sketch_input(s, DUNNAGE_FLOAT16, DUNNAGE_LIST(DEPTH));
    sketch_output(s, SKETCH(s, dunnage_op_matmul, s->queue, table, x));
}

static void narrow_table_on_the_right(sketch *s)
{
    tensor table = sketch_constant(s, DUNNAGE_FLOAT16, DUNNAGE_LIST(WORDS, DEPTH));
    sketch_output(s, logits(s, sketch_input(s, DUNNAGE_FLOAT16, DUNNAGE_LIST(DEPTH)), table));
}

static void narrow_floats_are_the_weights_on_either_side_of_a_vector(void **state)
{
    const uint64_t bytes = sketch_check(*state, narrow_table_on_the_right, NULL).weights_bytes;
    assert_true(bytes > sizeof(uint16_t[WORDS][DEPTH]));
    assert_int_equal(sketch_check(*state, narrow_table_on_the_left, NULL).weights_bytes, bytes);
}

static void a_stand_in_answers_as_vulkan_does(void **state)
{
    const test_device *on = *state;
    if (is_cpu_device(on))
        skip();
    dunnage_device_profile profile = {.struct_size = sizeof profile};
    dunnage_device *stand_in;
    assert_ok(dunnage_device_get_profile(on->device, &profile));
    assert_ok(dn_device_open_stand_in(&profile, &stand_in));
    assert_int_equal(packed_bytes(stand_in), packed_bytes(on->device));

    /* The CPU would take indices that lie this far apart. */
    const dn_view one = {.dtype = DUNNAGE_INT32, .rank = 1, .shape = {1}};
    const dn_job gather = {
        .kind = DN_JOB_MOVE,
        .operand_count = 3,
        .operands = {one, one, one},
        .move = {.source = 1,
                 .indexing = {
                     .operand = 2, .count = 2, .spacing = (int64_t)1 << 32, .extents = {1, 1}}}};
    assert_fails(dn_backend_check(stand_in->backend, &gather), DUNNAGE_UNSUPPORTED, "2 GiB apart");
    dunnage_device_release(stand_in);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_one_packed_copy_stays),
        cmocka_unit_test(tied_weights_are_stored_once),
        cmocka_unit_test(equal_constants_are_tied),
        cmocka_unit_test(constants_without_data_are_not_tied),
        cmocka_unit_test(a_table_that_the_gather_widens_itself_is_repacked),
        cmocka_unit_test(weights_that_a_run_changes_are_not_repacked),
        cmocka_unit_test(narrow_floats_are_the_weights_on_either_side_of_a_vector),
        cmocka_unit_test(a_stand_in_answers_as_vulkan_does),
    };
    return RUN_ON_DEVICES(tests);
}
