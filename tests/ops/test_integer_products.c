/* Products and convolutions of int8 and uint8 against their definitions, to the bit. */
#include "ops/compute.h"
#include "support/reals.h"
#include "support/sketch.h"

#define I8 DUNNAGE_INT8
#define U8 DUNNAGE_UINT8

/* ---- Operands ---- */

/* Bytes, and zero points that vary along `zero_axes`. */
typedef struct operand {
    reals bytes, zeros;
} operand;

static operand create(const test_device *on, dunnage_dtype dtype, reals_layout layout,
                      dn_axes zero_axes, int rank, const int64_t *shape)
{
    int64_t shared[DN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shared[axis] = dn_axes_hold(zero_axes, axis) ? shape[axis] : 1;
    return (operand){reals_create(on, dtype, layout, rank, shape),
                     reals_create(on, dtype, layout, rank, shared)};
}

static void fill(reals *r, double value)
{
    for (int64_t i = 0; i < r->count; i++)
        r->values[i] = value;
    reals_write(r);
}

static int64_t centred_at(const operand *x, const int64_t *at)
{
    return (int64_t)(x->bytes.values[reals_index(&x->bytes, at)] -
                     x->zeros.values[reals_index(&x->zeros, at)]);
}

static tensor as_constant(sketch *s, const reals *r)
{
    const size_t size = dunnage_tensor_byte_count(r->tensor);
    void *data = test_malloc(size + 1);
    assert_ok(dunnage_tensor_read(r->on->queue, r->tensor, data, size));
    tensor constant = sketch_given(s, r->view.dtype, r->view.rank, r->view.shape, data);
    test_free(data);
    return constant;
}

static tensor with_parameters(sketch *s, tensor bytes, tensor zeros, float scale)
{
    tensor scales =
        SKETCH(s, dunnage_tensor_broadcast, sketch_given(s, DUNNAGE_FLOAT32, 0, NULL, &scale),
               dunnage_tensor_rank(zeros), dunnage_tensor_shape(zeros));
    return SKETCH(
        s, dunnage_tensor_with_quantization, bytes,
        DUNNAGE_OPTIONS(dunnage_quantization, .scale = scales, .zero_point = zeros, .block = 1));
}

static tensor quantized(sketch *s, const operand *x, bool constant)
{
    return constant ? with_parameters(s, as_constant(s, &x->bytes), as_constant(s, &x->zeros), 1)
                    : with_parameters(s, x->bytes.tensor, x->zeros.tensor, 1);
}

static sketch begin(const test_device *on, bool graph)
{
    return graph ? sketch_graph(on, NULL) : sketch_direct(on);
}

static void check_and_release(sketch *s, operand *a, operand *b, reals *y)
{
    if (s->graph) {
        dunnage_program *program;
        assert_ok(dunnage_graph_compile(s->graph, &program));
        assert_ok(dunnage_program_run(y->on->queue, program));
        dunnage_program_release(program);
    }
    reals_check(y, 0);
    sketch_free(s);
    reals *const all[] = {&a->bytes, &a->zeros, &b->bytes, &b->zeros, y};
    for (size_t i = 0; i < DN_COUNT_OF(all); i++)
        reals_release(all[i]);
}

/* ---- Matrix products ---- */

/* Both are [batch, rows, columns]. In a graph, `b` is a constant. */
static void check_product(operand a, operand b, reals_layout layout, bool graph)
{
    const test_device *on = a.bytes.on;
    const int64_t *left = a.bytes.view.shape, *right = b.bytes.view.shape;
    reals y = reals_create(on, DUNNAGE_INT32, layout,
                           DUNNAGE_LIST(DN_MAX(left[0], right[0]), left[1], right[2]));
    sketch s = begin(on, graph);
    tensor x = quantized(&s, &a, false), weights = quantized(&s, &b, graph);
    assert_ok(dunnage_op_matmul(s.queue, x, weights, &y.tensor));

    int64_t at[3] = {0};
    for (int64_t i = 0; i < y.count; i++, next_coordinates(3, y.view.shape, at)) {
        int64_t sum = 0;
        for (int64_t k = 0; k < left[2]; k++)
            sum += centred_at(&a, (int64_t[]){at[0], at[1], k}) *
                   centred_at(&b, (int64_t[]){at[0], k, at[2]});
        y.values[i] = (int32_t)(uint32_t)sum;
    }
    check_and_release(&s, &a, &b, &y);
}

enum { BY_BATCH = 1, BY_ROW = 2, BY_COLUMN = 4 };

#define OPERAND(dtype, layout, zero_axes, ...)                                                     \
    create(*state, dtype, layout, zero_axes, DUNNAGE_LIST(__VA_ARGS__))

static void test_every_mix_of_signs(void **state)
{
    for (int mix = 0; mix < 8; mix++) {
        const dn_axes varying = mix & 4 ? ~0U : 0;
        check_product(OPERAND(mix & 1 ? I8 : U8, ROW_MAJOR, varying & BY_ROW, 1, 13, 300),
                      OPERAND(mix & 2 ? I8 : U8, ROW_MAJOR, varying & BY_COLUMN, 1, 300, 70),
                      ROW_MAJOR, mix % 3 == 0);
    }
}

static void test_sizes_around_the_tiles(void **state)
{
    static const int64_t sizes[][3] = {{1, 1100, 300}, {97, 36, 260}, {2, 2051, 33}, {3, 4, 64},
                                       {4, 8, 17},     {5, 3, 5},     {3, 0, 2}};
    for (size_t i = 0; i < 2 * DN_COUNT_OF(sizes); i++) {
        const int64_t *size = sizes[i / 2];
        check_product(OPERAND(U8, ROW_MAJOR, 0, 1, size[0], size[1]),
                      OPERAND(I8, ROW_MAJOR, 0, 1, size[1], size[2]), ROW_MAJOR, i % 2);
    }
}

static void test_any_layout_and_batches(void **state)
{
    check_product(OPERAND(U8, COLUMN_MAJOR, BY_ROW, 1, 37, 76),
                  OPERAND(U8, COLUMN_MAJOR, BY_COLUMN, 1, 76, 70), COLUMN_MAJOR, false);
    check_product(OPERAND(I8, SCATTERED, BY_BATCH | BY_ROW, 2, 9, 21),
                  OPERAND(U8, SCATTERED, BY_BATCH | BY_COLUMN, 2, 21, 13), SCATTERED, false);
    check_product(OPERAND(U8, ROW_MAJOR, BY_BATCH, 3, 5, 8),
                  OPERAND(I8, ROW_MAJOR, BY_COLUMN, 1, 8, 40), ROW_MAJOR, true);
}

/* Weights that every batch shares, with zero points that they do not. */
static void test_zero_points_of_each_batch(void **state)
{
    for (int graph = 0; graph < 2; graph++) {
        operand b = OPERAND(I8, ROW_MAJOR, BY_BATCH | BY_COLUMN, 3, 8, 40);
        fill(&b.bytes, -77);
        sketch s = begin(*state, graph);
        operand a = OPERAND(U8, ROW_MAJOR, 0, 3, 1, 8);
        fill(&a.bytes, 5);
        fill(&a.zeros, 2);
        tensor one = SKETCH(&s, dunnage_tensor_slice, as_constant(&s, &b.bytes), 0, 0, 1, 1);
        tensor shared = SKETCH(&s, dunnage_tensor_broadcast, one, DUNNAGE_LIST(3, 8, 40));
        tensor weights = with_parameters(&s, shared, b.zeros.tensor, 1);
        reals y = reals_create(*state, DUNNAGE_INT32, ROW_MAJOR, DUNNAGE_LIST(3, 1, 40));
        assert_ok(dunnage_op_matmul(s.queue, quantized(&s, &a, false), weights, &y.tensor));
        for (int64_t i = 0; i < y.count; i++)
            y.values[i] = 8 * 3 * (-77 - b.zeros.values[i]);
        check_and_release(&s, &a, &b, &y);
    }
}

/* These overflow a sum of two products in 16 bits, the 24 bits of a float, and at last an int32. */
static void check_extremes(void **state, int64_t rows, int64_t depth, int64_t columns)
{
    operand a = OPERAND(U8, ROW_MAJOR, 0, 1, rows, depth);
    operand b = OPERAND(I8, ROW_MAJOR, 0, 1, depth, columns);
    fill(&a.bytes, 255);
    fill(&a.zeros, 0);
    fill(&b.bytes, -128);
    fill(&b.zeros, 127);
    check_product(a, b, ROW_MAJOR, false);
}

static void test_nothing_saturates_or_rounds(void **state)
{
    check_extremes(state, 2, 1027, 3);
    check_extremes(state, 1, 40001, 1);
    check_extremes(state, 1, DN_LONGEST_DEPTH + 5, 1);
}

static void test_the_tiles_of_a_gpu(void **state)
{
    imitate_gpu(*state, true);
    check_product(OPERAND(U8, ROW_MAJOR, BY_ROW, 1, 250, 60),
                  OPERAND(I8, ROW_MAJOR, BY_COLUMN, 1, 60, 252), ROW_MAJOR, false);
    check_extremes(state, 3, 20001, 5);
    imitate_gpu(*state, false);
}

/* ---- Convolutions ---- */

typedef struct conv_case {
    dunnage_dtype dtype, weight_dtype;
    int64_t x[4], outputs, window, groups, stride, pad;
    reals_layout layout;
    bool graph;
} conv_case;

static int64_t convolve_at(const conv_case *c, const operand *x, const operand *w,
                           const int64_t *at)
{
    const int64_t *filter = w->bytes.view.shape, group = at[1] / (c->outputs / c->groups);
    int64_t tap[4] = {at[1]}, sum = 0;
    do {
        const int64_t from[] = {at[0], group * filter[1] + tap[1],
                                at[2] * c->stride + tap[2] - c->pad,
                                at[3] * c->stride + tap[3] - c->pad};
        if (from[2] >= 0 && from[2] < c->x[2] && from[3] >= 0 && from[3] < c->x[3])
            sum += centred_at(x, from) * centred_at(w, tap);
    } while (next_coordinates(3, filter + 1, tap + 1));
    return sum;
}

static void check_conv(void **state, conv_case c)
{
    const int64_t reach = c.window - 2 * c.pad - c.stride;
    operand x = create(*state, c.dtype, c.layout, 0, 4, c.x);
    operand w =
        OPERAND(c.weight_dtype, ROW_MAJOR, 1, c.outputs, c.x[1] / c.groups, c.window, c.window);
    reals bias = reals_create(*state, DUNNAGE_INT32, ROW_MAJOR, 1, &c.outputs);
    reals y = reals_create(
        *state, DUNNAGE_INT32, c.layout,
        DUNNAGE_LIST(c.x[0], c.outputs, (c.x[2] - reach) / c.stride, (c.x[3] - reach) / c.stride));
    sketch s = begin(*state, c.graph);
    const int64_t strides[] = {c.stride, c.stride}, pads[] = {c.pad, c.pad};
    tensor input = quantized(&s, &x, false), weights = quantized(&s, &w, c.graph);
    assert_ok(
        dunnage_op_conv(s.queue, input, weights, c.graph ? as_constant(&s, &bias) : bias.tensor,
                        DUNNAGE_OPTIONS(dunnage_window_options, .strides = strides,
                                        .pad_before = pads, .pad_after = pads, .groups = c.groups),
                        &y.tensor));
    int64_t at[4] = {0};
    for (int64_t i = 0; i < y.count; i++, next_coordinates(4, y.view.shape, at))
        y.values[i] = (double)convolve_at(&c, &x, &w, at) + bias.values[at[1]];
    check_and_release(&s, &x, &w, &y);
    reals_release(&bias);
}

static void test_convolutions(void **state)
{
    static const conv_case cases[] = {
        {U8, I8, {2, 8, 9, 7}, 40, 3, 1, 1, 1, CHANNELS_LAST, true},
        {I8, I8, {1, 3, 12, 11}, 36, 5, 1, 2, 2, ROW_MAJOR, true},
        {U8, U8, {1, 24, 5, 6}, 70, 3, 2, 1, 1, CHANNELS_LAST, true},
        {I8, U8, {2, 9, 6, 5}, 6, 2, 3, 2, 3, SCATTERED, false},
        {U8, I8, {1, 1, 36, 35}, 2, 35, 1, 1, 1, ROW_MAJOR, false},
        {U8, I8, {1, 4, 3, 3}, 1, 3, 1, 1, 0, ROW_MAJOR, true},
        /* Depthwise. */
        {U8, I8, {2, 37, 7, 12}, 37, 3, 37, 1, 1, CHANNELS_LAST, true},
        {I8, U8, {1, 5, 6, 9}, 5, 2, 5, 2, 3, ROW_MAJOR, false},
        {I8, I8, {1, 2, 20, 21}, 2, 20, 2, 1, 1, CHANNELS_LAST, false},
    };
    for (size_t i = 0; i < DN_COUNT_OF(cases); i++)
        check_conv(state, cases[i]);
}

/* ---- In graphs ---- */

enum { ROWS = 9, DEPTH = 24, COLUMNS = 128 };

static void scaled_layer(sketch *s)
{
    tensor x = sketch_input(s, U8, DUNNAGE_LIST(ROWS, DEPTH));
    x = with_parameters(s, x, sketch_given(s, U8, DUNNAGE_LIST(1, 1), &(uint8_t){3}), 0.5F);
    tensor weights = with_parameters(s, sketch_constant(s, I8, DUNNAGE_LIST(DEPTH, COLUMNS)),
                                     sketch_constant(s, I8, DUNNAGE_LIST(1, COLUMNS)), 0.25F);
    tensor sums = SKETCH(s, dunnage_op_matmul, s->queue, x, weights);
    tensor y = SKETCH(s, dunnage_op_dequantize, s->queue, sums, DUNNAGE_FLOAT32);
    y = sketch_binary(s, DUNNAGE_ADD, y,
                      sketch_constant(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(COLUMNS)));
    sketch_output(s, sketch_unary(s, DUNNAGE_RELU, y));
}

static void test_a_layer_is_one_kernel_over_bytes(void **state)
{
    const dunnage_graph_report report = sketch_check(*state, scaled_layer, NULL);
    assert_int_equal(report.kernels, 1);
    /* The weights, their zero points and scales, and the bias. */
    assert_in_range(report.weights_bytes, DEPTH * COLUMNS,
                    (DEPTH + 1 + 2 * sizeof(float)) * COLUMNS);
}

static void requantized_layer(sketch *s, int64_t addend_rows, dunnage_dtype dtype)
{
    tensor x = sketch_input(s, U8, DUNNAGE_LIST(ROWS, DEPTH));
    tensor sums = SKETCH(s, dunnage_op_matmul, s->queue, x,
                         sketch_constant(s, I8, DUNNAGE_LIST(DEPTH, COLUMNS - 9)));
    sums = sketch_binary(s, DUNNAGE_ADD, sums,
                         sketch_input(s, DUNNAGE_INT32, DUNNAGE_LIST(addend_rows, COLUMNS - 9)));
    tensor y = SKETCH(s, dunnage_op_cast, s->queue, sums, DUNNAGE_FLOAT32, NULL);
    y = sketch_binary(s, DUNNAGE_MULTIPLY, y,
                      sketch_input(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(COLUMNS - 9)));
    tensor scale = sketch_given(s, DUNNAGE_FLOAT32, 0, NULL, &(float){2});
    tensor zero = sketch_given(s, dtype, 0, NULL, &(uint8_t){101});
    y = SKETCH(s, dunnage_op_quantize, s->queue, y, dtype,
               DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale, .zero_point = zero));
    sketch_output(s, SKETCH(s, dunnage_tensor_with_quantization, y, NULL));
}

static void with_a_bias(sketch *s)
{
    requantized_layer(s, 1, U8);
}

static void with_a_shortcut(sketch *s)
{
    requantized_layer(s, ROWS, I8);
}

static void test_requantizing_joins_the_kernel(void **state)
{
    assert_int_equal(sketch_check(*state, with_a_bias, NULL).kernels, 1);
    assert_int_equal(sketch_check(*state, with_a_shortcut, NULL).kernels, 1);
}

static void test_the_result_has_both_scales(void **state)
{
    sketch s = sketch_direct(*state);
    tensor a = with_parameters(&s, sketch_given(&s, U8, DUNNAGE_LIST(2), (uint8_t[]){200, 10}),
                               sketch_given(&s, U8, DUNNAGE_LIST(1), &(uint8_t){100}), 0.5F);
    tensor b = sketch_given(&s, I8, DUNNAGE_LIST(2, 2), (int8_t[]){1, 2, -3, 4});
    tensor scales = sketch_given(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(2), (float[]){2, 8});
    tensor columns = SKETCH(&s, dunnage_tensor_with_quantization, b,
                            DUNNAGE_OPTIONS(dunnage_quantization, .scale = scales, .axis = 1));
    tensor sums = SKETCH(&s, dunnage_op_matmul, s.queue, a, columns);
    assert_true(
        sketch_same(*state, SKETCH(&s, dunnage_op_dequantize, s.queue, sums, DUNNAGE_FLOAT32),
                    sketch_given(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(2), (float[]){370, -640})));

    tensor refused = NULL;
    assert_fails(dunnage_op_matmul(s.queue, columns, b, &refused), DUNNAGE_UNSUPPORTED,
                 "a is quantized along axis 1");
    assert_fails(dunnage_op_matmul(s.queue, b, b, &b), DUNNAGE_INVALID_ARGUMENT, "expected int32");
    sketch_free(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_mix_of_signs),
        cmocka_unit_test(test_sizes_around_the_tiles),
        cmocka_unit_test(test_any_layout_and_batches),
        cmocka_unit_test(test_zero_points_of_each_batch),
        cmocka_unit_test(test_nothing_saturates_or_rounds),
        cmocka_unit_test(test_the_tiles_of_a_gpu),
        cmocka_unit_test(test_convolutions),
        cmocka_unit_test(test_a_layer_is_one_kernel_over_bytes),
        cmocka_unit_test(test_requantizing_joins_the_kernel),
        cmocka_unit_test(test_the_result_has_both_scales),
    };
    return RUN_ON_DEVICES(tests);
}
