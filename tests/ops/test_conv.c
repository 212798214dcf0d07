/* Convolution against its definition. */
#include "support/reals.h"
#include "support/tensor_cores.h"

typedef struct conv_case {
    int rank;
    int64_t x[5], outputs, window[3];
    int64_t strides[3], dilations[3], before[3], after[3], groups; /* 0 is the default. */
    reals_layout x_layout, weight_layout, layout;
    dunnage_dtype dtype;
    bool constant; /* The weights are a graph's constant, and so are repacked. */
} conv_case;

static conv_case with_defaults(conv_case c)
{
    c.dtype = c.dtype ? c.dtype : DUNNAGE_FLOAT32;
    c.groups += !c.groups;
    for (int i = 0; i < 3; i++) {
        c.strides[i] += !c.strides[i];
        c.dilations[i] += !c.dilations[i];
    }
    return c;
}

static double convolve_at(const conv_case *c, const reals *x, const reals *w, const int64_t *at)
{
    const int64_t channels = w->view.shape[1], group = at[1] / (c->outputs / c->groups);
    int64_t tap[5] = {at[1]};
    double sum = 0;
    for (bool more = channels > 0; more;
         more = next_coordinates(c->rank - 1, w->view.shape + 1, tap + 1)) {
        int64_t from[5] = {at[0], group * channels + tap[1]};
        bool inside = true;
        for (int i = 0; i < c->rank - 2; i++) {
            from[2 + i] = at[2 + i] * c->strides[i] + tap[2 + i] * c->dilations[i] - c->before[i];
            inside &= from[2 + i] >= 0 && from[2 + i] < c->x[2 + i];
        }
        if (inside)
            sum += x->values[reals_index(x, from)] * w->values[reals_index(w, tap)];
    }
    return sum;
}

static void run_with_constant_weights(const reals *x, const reals *w, const reals *bias,
                                      const dunnage_window_options *options, reals *y)
{
    const size_t size = dunnage_tensor_byte_count(w->tensor);
    void *data = test_malloc(size);
    assert_ok(dunnage_tensor_read(x->on->queue, w->tensor, data, size));
    dunnage_graph *graph;
    dunnage_tensor *weights;
    dunnage_program *program;
    assert_ok(dunnage_graph_create(x->on->device, NULL, &graph));
    assert_ok(dunnage_graph_add_constant(graph, w->view.dtype, w->view.rank, w->view.shape, data,
                                         &weights));
    assert_ok(dunnage_op_conv(dunnage_graph_queue(graph), x->tensor, weights, bias->tensor, options,
                              &y->tensor));
    assert_ok(dunnage_graph_compile(graph, &program));
    assert_ok(dunnage_program_run(x->on->queue, program));
    dunnage_program_release(program);
    dunnage_tensor_release(weights);
    dunnage_graph_release(graph);
    test_free(data);
}

static void check_conv(const test_device *on, conv_case c)
{
    c = with_defaults(c);
    int64_t filters[5] = {c.outputs, c.x[1] / c.groups}, shape[5] = {c.x[0], c.outputs};
    for (int i = 0; i < c.rank - 2; i++) {
        const int64_t span = (c.window[i] - 1) * c.dilations[i] + 1;
        filters[2 + i] = c.window[i];
        shape[2 + i] = (c.x[2 + i] + c.before[i] + c.after[i] - span) / c.strides[i] + 1;
    }
    reals x = reals_create(on, c.dtype, c.x_layout, c.rank, c.x);
    reals w = reals_create(on, c.dtype, c.weight_layout, c.rank, filters);
    reals bias = reals_create(on, c.dtype, c.weight_layout, 1, &c.outputs);
    reals y = reals_create(on, c.dtype, c.layout, c.rank, shape);
    const dunnage_window_options *options =
        DUNNAGE_OPTIONS(dunnage_window_options, .strides = c.strides, .dilations = c.dilations,
                        .pad_before = c.before, .pad_after = c.after, .groups = c.groups);
    if (c.constant)
        run_with_constant_weights(&x, &w, &bias, options, &y);
    else
        assert_ok(dunnage_op_conv(on->queue, x.tensor, w.tensor, bias.tensor, options, &y.tensor));

    int64_t at[5] = {0};
    for (int64_t i = 0; i < y.count; i++, next_coordinates(c.rank, shape, at))
        y.values[i] = convolve_at(&c, &x, &w, at) + bias.values[at[1]];
    reals_check(&y, 1e-4);
    reals_release(&x);
    reals_release(&w);
    reals_release(&bias);
    reals_release(&y);
}

#define CHECK(...) check_conv(*state, (conv_case){__VA_ARGS__})
#define NHWC .x_layout = CHANNELS_LAST, .layout = CHANNELS_LAST
#define SAME .before = {1, 1, 1}, .after = {1, 1, 1}

static void test_layers_of_a_network(void **state)
{
    CHECK(.rank = 4, .x = {1, 3, 29, 31}, .outputs = 64, .window = {7, 7}, .strides = {2, 2},
          .before = {3, 3}, .after = {3, 3}, .layout = CHANNELS_LAST, .constant = true);
    CHECK(.rank = 4, .x = {2, 40, 9, 7}, .outputs = 72, .window = {3, 3}, SAME, NHWC,
          .constant = true);
    CHECK(.rank = 4, .x = {3, 16, 14, 14}, .outputs = 300, .window = {1, 1}, .strides = {2, 2},
          NHWC, .constant = true);
}

#define CHECK_HALVES(...) ON_TENSOR_CORES(*state, CHECK(.dtype = DUNNAGE_FLOAT16, __VA_ARGS__))

static void test_on_tensor_cores(void **state)
{
    if (!has_tensor_cores(*state))
        skip();
    CHECK_HALVES(.rank = 4, .x = {1, 3, 29, 31}, .outputs = 64, .window = {7, 7}, .strides = {2, 2},
                 .before = {3, 3}, .after = {3, 3}, .layout = CHANNELS_LAST, .constant = true);
    CHECK_HALVES(.rank = 4, .x = {3, 40, 6, 4}, .outputs = 50, .window = {1, 1});
    CHECK_HALVES(.rank = 3, .x = {2, 36, 41}, .outputs = 30, .window = {4}, .dilations = {2},
                 .groups = 3, SAME, NHWC, .weight_layout = CHANNELS_LAST);
    CHECK_HALVES(.rank = 5, .x = {1, 6, 4, 5, 6}, .outputs = 18, .window = {3, 2, 3}, .groups = 2,
                 SAME, .x_layout = SCATTERED, .weight_layout = SCATTERED, .layout = SCATTERED);
    imitate_gpu(*state, true);
    CHECK_HALVES(.rank = 4, .x = {2, 40, 19, 17}, .outputs = 72, .window = {3, 3}, SAME, NHWC,
                 .constant = true);
    CHECK_HALVES(.rank = 4, .x = {1, 128, 7, 7}, .outputs = 48, .window = {3, 3}, .groups = 2,
                 .strides = {2, 2}, SAME, NHWC, .constant = true);
    imitate_gpu(*state, false);
}

static void test_one_to_three_spatial_axes_in_any_layout(void **state)
{
    CHECK(.rank = 3, .x = {2, 5, 23}, .outputs = 7, .window = {4}, .strides = {3}, .dilations = {2},
          .before = {5}, .x_layout = SCATTERED, .weight_layout = SCATTERED, .layout = SCATTERED);
    CHECK(.rank = 4, .x = {2, 3, 8, 9}, .outputs = 5, .window = {2, 4}, .after = {0, 3},
          .x_layout = CHANNELS_LAST, .weight_layout = COLUMN_MAJOR);
    CHECK(.rank = 5, .x = {2, 4, 5, 6, 7}, .outputs = 12, .window = {3, 2, 3}, .strides = {1, 2, 3},
          .dilations = {2, 1, 1}, SAME, .x_layout = CHANNELS_LAST, .layout = COLUMN_MAJOR);
}

static void test_few_channels(void **state)
{
    CHECK(.rank = 4, .x = {2, 3, 9, 70}, .outputs = 24, .window = {7, 7}, .strides = {2, 2},
          .before = {3, 3}, .after = {3, 2});
    CHECK(.rank = 3, .x = {1, 1, 700}, .outputs = 20, .window = {301}, .strides = {5},
          .before = {150});
    CHECK(.rank = 4, .x = {2, 20, 4, 50}, .outputs = 3, .window = {3, 3}, .dilations = {1, 2}, SAME,
          .x_layout = CHANNELS_LAST, .constant = true);
}

static void test_planes_of_many_channels(void **state)
{
    CHECK(.rank = 4, .x = {1, 112, 3, 37}, .outputs = 48, .window = {3, 3}, SAME, .constant = true);
    CHECK(.rank = 4, .x = {1, 2 * 100, 3, 18}, .outputs = 2 * 17, .window = {2, 3}, .groups = 2,
          SAME);
    CHECK(.rank = 3, .x = {2, 256, 40}, .outputs = 16, .window = {5}, .strides = {2}, SAME,
          .dtype = DUNNAGE_FLOAT16);
}

static void test_groups(void **state)
{
    CHECK(.rank = 4, .x = {2, 12, 6, 5}, .outputs = 18, .window = {3, 3}, .groups = 3, SAME, NHWC);
    CHECK(.rank = 4, .x = {1, 6, 6, 5}, .outputs = 12, .window = {3, 3}, .groups = 6, NHWC,
          .constant = true);
    CHECK(.rank = 3, .x = {1, 16, 11}, .outputs = 2 * 70, .window = {2}, .groups = 2, NHWC,
          .constant = true);
}

static void test_depthwise(void **state)
{
    CHECK(.rank = 4, .x = {2, 268, 5, 41}, .outputs = 268, .window = {3, 3}, .groups = 268, SAME,
          NHWC, .constant = true);
    CHECK(.rank = 4, .x = {1, 58, 15, 17}, .outputs = 58, .window = {7, 7}, .strides = {2, 2},
          .before = {3, 3}, .after = {2, 3}, .groups = 58, NHWC);
    CHECK(.rank = 5, .x = {2, 3, 4, 5, 9}, .outputs = 3, .window = {2, 1, 3},
          .dilations = {1, 1, 3}, .groups = 3, SAME, .weight_layout = SCATTERED);
}

static void test_the_kernels_of_a_gpu(void **state)
{
    imitate_gpu(*state, true);
    CHECK(.rank = 4, .x = {1, 36, 7, 7}, .outputs = 72, .window = {3, 3}, SAME, NHWC,
          .constant = true);
    CHECK(.rank = 4, .x = {1, 20, 9, 9}, .outputs = 40, .window = {2, 2});
    CHECK(.rank = 4, .x = {1, 8, 7, 7}, .outputs = 8, .window = {5, 5}, .groups = 8, SAME, NHWC,
          .constant = true);
    imitate_gpu(*state, false);
}

/* As many turns as a shader's loop is ever given on lavapipe, which silently ends longer ones. */
static void test_the_longest_loops(void **state)
{
    CHECK(.rank = 3, .x = {1, 2, 99999}, .outputs = 2, .window = {100000}, .after = {1});
    CHECK(.rank = 3, .x = {1, 2, 49999}, .outputs = 2, .window = {50000}, .after = {1},
          .groups = 2);
}

static void test_half_precision(void **state)
{
    CHECK(.rank = 4, .x = {1, 24, 7, 7}, .outputs = 68, .window = {3, 3}, SAME, NHWC,
          .dtype = DUNNAGE_FLOAT16, .constant = true);
    CHECK(.rank = 3, .x = {2, 5, 9}, .outputs = 3, .window = {3}, SAME, .layout = SCATTERED,
          .dtype = DUNNAGE_BFLOAT16);
    CHECK(.rank = 4, .x = {1, 12, 6, 6}, .outputs = 12, .window = {3, 3}, .groups = 12, SAME, NHWC,
          .dtype = DUNNAGE_FLOAT16);
}

static void test_nothing_to_sum_leaves_the_bias(void **state)
{
    CHECK(.rank = 3, .x = {2, 0, 4}, .outputs = 3, .window = {2});
    CHECK(.rank = 3, .x = {2, 2, 0}, .outputs = 3, .window = {2}, .before = {2}, .after = {1});
    CHECK(.rank = 3, .x = {0, 2, 4}, .outputs = 3, .window = {2});
}

static void test_a_new_result_has_its_channels_last(void **state)
{
    const test_device *on = *state;
    reals x = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, DUNNAGE_LIST(2, 1, 4, 5));
    reals w = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, DUNNAGE_LIST(3, 1, 1, 1));
    dunnage_tensor *y = NULL;
    assert_ok(dunnage_op_conv(on->queue, x.tensor, w.tensor, NULL, NULL, &y));
    assert_memory_equal(dunnage_tensor_strides(y), ((int64_t[]){60, 1, 15, 3}), 32);
    dunnage_tensor_release(y);
    reals_release(&x);
    reals_release(&w);
}

static void test_refusals(void **state)
{
    const test_device *on = *state;
    reals x = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, DUNNAGE_LIST(1, 4, 3));
    reals w = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, DUNNAGE_LIST(2, 4, 2));
    reals flat = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, DUNNAGE_LIST(3));
    reals ints = reals_create(on, DUNNAGE_INT32, ROW_MAJOR, DUNNAGE_LIST(2, 4, 2));
    dunnage_tensor *y = NULL;
#define REFUSES(x, w, bias, option, words)                                                         \
    assert_fails(dunnage_op_conv(on->queue, (x).tensor, (w).tensor, bias,                          \
                                 DUNNAGE_OPTIONS(dunnage_window_options, option), &y),             \
                 DUNNAGE_INVALID_ARGUMENT, words)
    REFUSES(x, w, NULL, .groups = 3, "conv: groups is 3");
    REFUSES(x, w, NULL, .groups = 2, "expected 2 input channels");
    REFUSES(x, w, NULL, .strides = (int64_t[]){0}, "strides[0] is 0");
    REFUSES(x, w, NULL, .pad_after = (int64_t[]){INT64_MAX}, "pad_after[0]");
    REFUSES(x, w, NULL, .dilations = (int64_t[]){3}, "the window spans 4");
    REFUSES(x, w, flat.tensor, .groups = 1, "bias has shape [3]; expected [2]");
    REFUSES(x, flat, NULL, .groups = 1, "expected rank 3");
    REFUSES(flat, w, NULL, .groups = 1, "one to three spatial axes");
    REFUSES(x, ints, NULL, .groups = 1, "weights is int32");
    assert_fails(dunnage_op_conv(on->queue, ints.tensor, ints.tensor, NULL, NULL, &y),
                 DUNNAGE_UNSUPPORTED, "x is int32");
    assert_null(y);
    reals_release(&x);
    reals_release(&w);
    reals_release(&flat);
    reals_release(&ints);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_layers_of_a_network),
        cmocka_unit_test(test_on_tensor_cores),
        cmocka_unit_test(test_one_to_three_spatial_axes_in_any_layout),
        cmocka_unit_test(test_few_channels),
        cmocka_unit_test(test_planes_of_many_channels),
        cmocka_unit_test(test_groups),
        cmocka_unit_test(test_depthwise),
        cmocka_unit_test(test_the_kernels_of_a_gpu),
        cmocka_unit_test(test_the_longest_loops),
        cmocka_unit_test(test_half_precision),
        cmocka_unit_test(test_nothing_to_sum_leaves_the_bias),
        cmocka_unit_test(test_a_new_result_has_its_channels_last),
        cmocka_unit_test(test_refusals),
    };
    return RUN_ON_DEVICES(tests);
}
