/* Long rows in graphs, with elementwise ops behind them. Each network is held to its direct
 * results.
 */
#include "support/sketch.h"

#define F32 DUNNAGE_FLOAT32

static tensor cast(sketch *s, tensor x, dunnage_dtype dtype)
{
    return SKETCH(s, dunnage_op_cast, s->queue, x, dtype, NULL);
}

static tensor normalise(sketch *s, int64_t rows)
{
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(1, rows, 512));
    tensor scale = sketch_constant(s, F32, DUNNAGE_LIST(512));
    tensor bias = sketch_constant(s, F32, DUNNAGE_LIST(512));
    return SKETCH(s, dunnage_op_layer_norm, s->queue, x, scale, bias, 1, 1e-5F);
}

/* More than lavapipe's loops have turns for, were they all fused. */
static tensor add_costly_steps(sketch *s, tensor x)
{
    const float exponent = 2, modulus = 1000;
    x = sketch_binary(s, DUNNAGE_POW, x, sketch_given(s, F32, 0, NULL, &exponent));
    x = sketch_binary(s, DUNNAGE_FMOD, x, sketch_given(s, F32, 0, NULL, &modulus));
    return sketch_unary(s, DUNNAGE_NEGATE, sketch_unary(s, DUNNAGE_SIGMOID, x));
}

static void longest_whole_norm(sketch *s)
{
    sketch_output(s, add_costly_steps(s, normalise(s, 512)));
}

static void norm_in_stages(sketch *s)
{
    sketch_output(s, add_costly_steps(s, normalise(s, 2048)));
}

static void softmax_in_place(sketch *s)
{
    tensor x = sketch_unary(s, DUNNAGE_NEGATE, sketch_input(s, F32, DUNNAGE_LIST(2, 300001)));
    assert_ok(dunnage_op_softmax(s->queue, x, 1, &x));
    sketch_output(s, sketch_unary(s, DUNNAGE_LOG, x));
}

static void statistics(sketch *s)
{
    tensor x = sketch_input(s, DUNNAGE_FLOAT16, DUNNAGE_LIST(2, 600, 601));
    for (int reduction = DUNNAGE_REDUCE_SUM; reduction <= DUNNAGE_REDUCE_VARIANCE; reduction++) {
        tensor y = SKETCH(s, dunnage_op_reduce, s->queue, reduction, x, DUNNAGE_LIST(1, 2));
        sketch_output(s, sketch_unary(s, DUNNAGE_NEGATE, cast(s, y, F32)));
    }
}

static void steps_follow_long_rows(void **state)
{
    sketch_check(*state, longest_whole_norm, NULL);
    sketch_check(*state, norm_in_stages, NULL);
    sketch_check(*state, softmax_in_place, NULL);
    sketch_check(*state, statistics, NULL);
}

static tensor ones(sketch *s, int rank, const int64_t *shape)
{
    const uint16_t one = 0x3c00;
    return SKETCH(s, dunnage_tensor_broadcast, sketch_given(s, DUNNAGE_FLOAT16, 0, NULL, &one),
                  rank, shape);
}

/* The sum is too large for float16, so the product must be rounded before the cast. */
static void deep_product(sketch *s)
{
    enum { DEPTH = (1 << 22) + 3 };
    tensor x = sketch_unary(s, DUNNAGE_RELU, sketch_input(s, DUNNAGE_FLOAT16, DUNNAGE_LIST(DEPTH)));
    tensor y = SKETCH(s, dunnage_op_matmul, s->queue, x, ones(s, DUNNAGE_LIST(DEPTH)));
    sketch_output(s, sketch_unary(s, DUNNAGE_ATAN, sketch_unary(s, DUNNAGE_LOG, cast(s, y, F32))));
}

static void steps_follow_a_deep_product(void **state)
{
    sketch_check(*state, deep_product, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_follow_long_rows),
        cmocka_unit_test(steps_follow_a_deep_product),
    };
    return RUN_ON_DEVICES(tests);
}
