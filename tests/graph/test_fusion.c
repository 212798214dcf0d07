/* What fuses into one kernel, and what does not. Each network is also held to its direct results.
 */
#include "support/sketch.h"

#define F32 DUNNAGE_FLOAT32

static uint64_t count_passes(void **state, sketch_network *network)
{
    return sketch_check(*state, network, NULL).kernels;
}

static tensor cast(sketch *s, tensor x, dunnage_dtype dtype)
{
    return SKETCH(s, dunnage_op_cast, s->queue, x, dtype, NULL);
}

static tensor pad(sketch *s, tensor x, dunnage_pad_mode mode, int rank, const int64_t *widths)
{
    assert_int_equal(rank, dunnage_tensor_rank(x));
    return SKETCH(s, dunnage_op_pad, s->queue, x, widths, widths,
                  DUNNAGE_OPTIONS(dunnage_pad_options, .mode = mode));
}

static tensor transposed_copy(sketch *s, tensor x)
{
    return SKETCH(s, dunnage_op_copy, s->queue,
                  SKETCH(s, dunnage_tensor_permute, x, DUNNAGE_LIST(1, 0)));
}

static void residual_block(sketch *s)
{
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(1, 8, 5, 5));
    tensor y = sketch_batch_norm(s, sketch_conv(s, x, 8, 3, 1));
    sketch_output(s, sketch_unary(s, DUNNAGE_RELU, sketch_binary(s, DUNNAGE_ADD, x, y)));
}

static void product_with_functions(sketch *s)
{
    static const dunnage_unary functions[] = {DUNNAGE_SIN, DUNNAGE_COS, DUNNAGE_ATAN, DUNNAGE_LOG};
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(6, 8));
    x = SKETCH(s, dunnage_op_matmul, s->queue, x, sketch_constant(s, F32, DUNNAGE_LIST(8, 5)));
    for (size_t i = 0; i < DN_COUNT_OF(functions); i++)
        x = sketch_unary(s, functions[i], x);
    sketch_output(s, x);
}

static void a_product_takes_elementary_functions(void **state)
{
    assert_int_equal(count_passes(state, product_with_functions), 1);
}

static void conv_takes_batch_norm_add_and_relu(void **state)
{
    assert_int_equal(count_passes(state, residual_block), 1);
    assert_int_equal(sketch_check(*state, residual_block, WITHOUT_PASS(DUNNAGE_PASS_FUSE)).kernels,
                     2);
}

static void picture(sketch *s)
{
    const float means[] = {123.675f, 116.28f, 103.53f}, deviations[] = {58.395f, 57.12f, 57.375f};
    tensor x = sketch_input(s, DUNNAGE_UINT8, DUNNAGE_LIST(2, 12, 14, 3));
    x = SKETCH(s, dunnage_tensor_slice, SKETCH(s, dunnage_tensor_slice, x, 1, 2, 10, 1), 2, 3, 11,
               1);
    x = pad(s, SKETCH(s, dunnage_op_copy, s->queue, x), DUNNAGE_PAD_REFLECT,
            DUNNAGE_LIST(0, 2, 2, 0));
    x = SKETCH(s, dunnage_op_copy, s->queue,
               SKETCH(s, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 3, 1, 2)));
    x = sketch_binary(s, DUNNAGE_SUBTRACT, cast(s, x, F32),
                      sketch_given(s, F32, DUNNAGE_LIST(3, 1, 1), means));
    x = sketch_binary(s, DUNNAGE_DIVIDE, x,
                      sketch_given(s, F32, DUNNAGE_LIST(3, 1, 1), deviations));
    sketch_output(s, cast(s, x, DUNNAGE_FLOAT16));
}

static void a_picture_is_prepared_in_one_pass_with_the_same_bits(void **state)
{
    const test_device *device = *state;
    const dunnage_graph_options *bound =
        DUNNAGE_OPTIONS(dunnage_graph_options, .bind_inputs = true, .bind_outputs = true);
    sketch fused = sketch_graph(device, bound), direct = sketch_direct(device);
    picture(&fused);
    picture(&direct);
    assert_int_equal(sketch_plan(&fused).arena_bytes, 0);

    dunnage_program *program;
    dunnage_counters before = {.struct_size = sizeof before}, after = before;
    tensor output = NULL;
    assert_ok(dunnage_graph_compile(fused.graph, &program));
    assert_ok(dunnage_device_get_counters(device->device, &before));
    assert_ok(dunnage_program_run_bound(device->queue, program, 1, fused.inputs.items, 1, &output));
    assert_ok(dunnage_queue_finish(device->queue));
    assert_ok(dunnage_device_get_counters(device->device, &after));
    assert_int_equal(after.kernels - before.kernels, 1);

    uint16_t actual[2 * 3 * 12 * 12], expected[2 * 3 * 12 * 12];
    assert_ok(dunnage_tensor_read(device->queue, output, actual, sizeof actual));
    assert_ok(
        dunnage_tensor_read(device->queue, direct.outputs.items[0], expected, sizeof expected));
    assert_memory_equal(actual, expected, sizeof expected);
    dunnage_tensor_release(output);
    dunnage_program_release(program);
    sketch_free(&fused);
    sketch_free(&direct);
}

static void quantized_chain(sketch *s)
{
    const float scales[] = {0.5f, 0.25f, 3};
    const int8_t zero_points[] = {-3, 0, 17};
    tensor scale = sketch_given(s, F32, DUNNAGE_LIST(3), scales);
    tensor zero_point = sketch_given(s, DUNNAGE_INT8, DUNNAGE_LIST(3), zero_points);
    tensor x = SKETCH(
        s, dunnage_op_quantize, s->queue, sketch_input(s, F32, DUNNAGE_LIST(3, 10)), DUNNAGE_INT8,
        DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale, .zero_point = zero_point));
    x = transposed_copy(s, pad(s, x, DUNNAGE_PAD_CONSTANT, DUNNAGE_LIST(0, 2)));
    sketch_output(s, SKETCH(s, dunnage_op_dequantize, s->queue, x, F32));
}

static void channel_shuffle(sketch *s)
{
    tensor parts[2];
    for (size_t i = 0; i < DN_COUNT_OF(parts); i++)
        parts[i] = cast(s, sketch_input(s, DUNNAGE_INT8, DUNNAGE_LIST(2, 4, 6)), F32);
    tensor x = SKETCH(s, dunnage_op_concat, s->queue, 2, parts, 1, NULL);
    x = SKETCH(s, dunnage_tensor_reshape, x, DUNNAGE_LIST(2, 2, 4, 6));
    x = SKETCH(s, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 2, 1, 3));
    x = SKETCH(s, dunnage_op_reshape, s->queue, x, DUNNAGE_LIST(2, 8, 6));
    sketch_output(s, cast(s, x, DUNNAGE_FLOAT16));
}

static void pad_of_pad(sketch *s)
{
    tensor x =
        pad(s, sketch_input(s, F32, DUNNAGE_LIST(4, 5)), DUNNAGE_PAD_REFLECT, DUNNAGE_LIST(0, 3));
    sketch_output(s, pad(s, x, DUNNAGE_PAD_CONSTANT, DUNNAGE_LIST(1, 2)));
}

static void gather_between_copies(sketch *s)
{
    tensor x = transposed_copy(s, cast(s, sketch_input(s, DUNNAGE_INT8, DUNNAGE_LIST(6, 8)), F32));
    x = SKETCH(s, dunnage_op_gather, s->queue, x, sketch_input(s, DUNNAGE_INT32, DUNNAGE_LIST(5)),
               0, NULL);
    sketch_output(s, transposed_copy(s, x));
}

static void chains_of_movement_are_one_pass(void **state)
{
    assert_int_equal(count_passes(state, quantized_chain), 1);
    assert_int_equal(count_passes(state, channel_shuffle), 1);
    assert_int_equal(count_passes(state, pad_of_pad), 1);
    assert_int_equal(count_passes(state, gather_between_copies), 1);
}

static void tiled_sigmoid(sketch *s)
{
    tensor x = sketch_unary(s, DUNNAGE_SIGMOID, sketch_input(s, F32, DUNNAGE_LIST(6)));
    sketch_output(s, SKETCH(s, dunnage_op_tile, s->queue, x, (int64_t[]){8}));
}

static void shared_conv(sketch *s)
{
    tensor y = sketch_conv(s, sketch_input(s, F32, DUNNAGE_LIST(1, 8, 1, 1)), 8, 1, 1);
    sketch_output(s, sketch_unary(s, DUNNAGE_RELU, y));
    sketch_output(s, sketch_unary(s, DUNNAGE_NEGATE, y));
}

static void expensive_work_is_not_repeated(void **state)
{
    assert_int_equal(count_passes(state, tiled_sigmoid), 2);
    assert_int_equal(count_passes(state, shared_conv), 3);
}

static void there_and_back(sketch *s)
{
    tensor x = transposed_copy(s, transposed_copy(s, sketch_input(s, F32, DUNNAGE_LIST(6, 8))));
    sketch_output(s, SKETCH(s, dunnage_op_softmax, s->queue, x, 1));
}

static void inverse_transposes_cancel(void **state)
{
    assert_int_equal(count_passes(state, there_and_back), 1);
    assert_int_equal(
        sketch_check(*state, there_and_back, WITHOUT_PASS(DUNNAGE_PASS_COMPOSE)).kernels, 1);

    const dunnage_graph_options *none =
        DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = ~0u);
    assert_int_equal(sketch_check(*state, there_and_back, none).kernels, 3);
}

static void overwritten_source(sketch *s)
{
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(4, 4));
    tensor kept = transposed_copy(s, x), row = SKETCH(s, dunnage_tensor_select, x, 0, 1);
    assert_ok(dunnage_op_fill(s->queue, row, dunnage_real(100)));
    sketch_output(s, sketch_binary(s, DUNNAGE_ADD, kept, x));
}

static void written_in_place(sketch *s)
{
    tensor y = sketch_conv(s, sketch_input(s, F32, DUNNAGE_LIST(1, 8, 1, 1)), 8, 1, 1);
    assert_ok(dunnage_op_unary(s->queue, DUNNAGE_RELU, y, NULL, &y));
    sketch_output(s, y);
}

static void only_writes_that_matter_stop_fusion(void **state)
{
    assert_int_equal(count_passes(state, overwritten_source), 3);
    assert_int_equal(count_passes(state, written_in_place), 1);
}

static void cache_update(sketch *s)
{
    const int32_t row = 2;
    tensor cache = sketch_input(s, F32, DUNNAGE_LIST(6, 8)),
           update = sketch_input(s, F32, DUNNAGE_LIST(1, 8));
    tensor indices = sketch_given(s, DUNNAGE_INT32, DUNNAGE_LIST(1, 1), &row);
    sketch_output(s, SKETCH(s, dunnage_op_scatter_nd, s->queue, cache, indices, update, NULL));
}

static void a_scatter_does_not_copy_a_source_that_ends_there(void **state)
{
    assert_int_equal(count_passes(state, cache_update), 1);
    assert_int_equal(
        sketch_check(*state, cache_update, WITHOUT_PASS(DUNNAGE_PASS_IN_PLACE)).kernels, 2);
}

static void quantized_table(sketch *s)
{
    const float step = 0.25f;
    tensor scale = sketch_given(s, F32, 0, NULL, &step);
    tensor table = SKETCH(s, dunnage_tensor_with_quantization,
                          sketch_constant(s, DUNNAGE_INT8, DUNNAGE_LIST(16, 8)),
                          DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale));
    table = SKETCH(s, dunnage_op_dequantize, s->queue, table, F32);
    sketch_output(s, SKETCH(s, dunnage_op_gather, s->queue, table,
                            sketch_input(s, DUNNAGE_INT32, DUNNAGE_LIST(5)), 0, NULL));
}

static void a_quantized_table_stays_small(void **state)
{
    assert_int_equal(sketch_check(*state, quantized_table, NULL).weights_bytes, 16 * 8);
}

static void constant_expressions(sketch *s)
{
    const float half = 0.5f;
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(64, 16));
    tensor row = sketch_binary(s, DUNNAGE_ADD, sketch_constant(s, F32, DUNNAGE_LIST(16)),
                               sketch_constant(s, F32, DUNNAGE_LIST(16)));
    tensor rows = SKETCH(s, dunnage_tensor_broadcast, row, DUNNAGE_LIST(64, 16));
    tensor filled = SKETCH(s, dunnage_op_copy, s->queue, x);
    assert_ok(dunnage_op_fill(s->queue, filled, dunnage_real(3)));
    x = sketch_binary(s, DUNNAGE_MULTIPLY, x, SKETCH(s, dunnage_op_copy, s->queue, rows));
    x = sketch_binary(s, DUNNAGE_SUBTRACT, sketch_given(s, F32, 0, NULL, &half), x);
    sketch_conv(s, sketch_input(s, F32, DUNNAGE_LIST(1, 8, 1, 1)), 8, 1, 1);
    sketch_output(s, sketch_binary(s, DUNNAGE_ADD, x, filled));
}

static void numbers_expansions_and_dead_work_take_no_memory(void **state)
{
    const dunnage_graph_report report = sketch_check(*state, constant_expressions, NULL);
    assert_int_equal(report.kernels, 1);
    assert_in_range(report.weights_bytes, sizeof(float[16]), sizeof(float[2][16]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_takes_elementary_functions),
        cmocka_unit_test(conv_takes_batch_norm_add_and_relu),
        cmocka_unit_test(a_picture_is_prepared_in_one_pass_with_the_same_bits),
        cmocka_unit_test(chains_of_movement_are_one_pass),
        cmocka_unit_test(expensive_work_is_not_repeated),
        cmocka_unit_test(inverse_transposes_cancel),
        cmocka_unit_test(only_writes_that_matter_stop_fusion),
        cmocka_unit_test(a_scatter_does_not_copy_a_source_that_ends_there),
        cmocka_unit_test(a_quantized_table_stays_small),
        cmocka_unit_test(numbers_expansions_and_dead_work_take_no_memory),
    };
    return RUN_ON_DEVICES(tests);
}
