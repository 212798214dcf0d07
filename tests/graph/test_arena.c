/* How much memory graphs need, and what each pass has to do with it. */
#include "support/sketch.h"

#include "graph/graph.h"

#define F32 DUNNAGE_FLOAT32

static tensor relu(sketch *s, tensor x)
{
    return sketch_unary(s, DUNNAGE_RELU, x);
}

/* Planning reads no weights, so the real networks get none: only their shapes matter. */
static tensor conv_shape(sketch *s, tensor x, int64_t channels, int64_t window, int64_t stride)
{
    static const float unread;
    const int64_t strides[] = {stride, stride}, pads[] = {window / 2, window / 2};
    tensor weights =
        SKETCH(s, dunnage_graph_add_constant, s->graph, F32,
               DUNNAGE_LIST(channels, dunnage_tensor_shape(x)[1], window, window), &unread);
    return SKETCH(s, dunnage_op_conv, s->queue, x, weights, NULL,
                  DUNNAGE_OPTIONS(dunnage_window_options, .strides = strides, .pad_before = pads,
                                  .pad_after = pads));
}

static tensor normed_conv(sketch *s, tensor x, int64_t channels, int64_t window, int64_t stride)
{
    return sketch_batch_norm(s, conv_shape(s, x, channels, window, stride));
}

static tensor stem(sketch *s)
{
    tensor x =
        SKETCH(s, dunnage_graph_add_input, s->graph, "image", F32, DUNNAGE_LIST(1, 3, 224, 224));
    return sketch_pool(s, relu(s, normed_conv(s, x, 64, 7, 2)), 3, 2);
}

static dunnage_graph_report plan_with_head(sketch *s, tensor x)
{
    x = SKETCH(s, dunnage_op_reduce, s->queue, DUNNAGE_REDUCE_MEAN, x, DUNNAGE_LIST(2, 3));
    sketch_output(s, conv_shape(s, x, 1000, 1, 1));
    const dunnage_graph_report report = sketch_plan(s);
    sketch_free(s);
    return report;
}

static dunnage_graph_report plan_resnet50(void **state, bool shortcut_first, uint32_t disabled)
{
    sketch graph =
        sketch_graph(*state, DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = disabled));
    sketch *s = &graph;
    static const int blocks[] = {3, 4, 6, 3};
    tensor x = stem(s);
    for (int stage = 0; stage < 4; stage++) {
        for (int block = 0; block < blocks[stage]; block++) {
            const int64_t width = 64 << stage, stride = stage > 0 && block == 0 ? 2 : 1;
            tensor shortcut =
                block == 0 && shortcut_first ? normed_conv(s, x, 4 * width, 1, stride) : x;
            tensor y =
                relu(s, normed_conv(s, relu(s, normed_conv(s, x, width, 1, 1)), width, 3, stride));
            y = normed_conv(s, y, 4 * width, 1, 1);
            if (block == 0 && !shortcut_first)
                shortcut = normed_conv(s, x, 4 * width, 1, stride);
            x = relu(s, sketch_binary(s, DUNNAGE_ADD, y, shortcut));
        }
    }
    return plan_with_head(s, x);
}

static void resnet50_fits_its_bound(void **state)
{
    for (int shortcut_first = 0; shortcut_first < 2; shortcut_first++) {
        const dunnage_graph_report report = plan_resnet50(state, shortcut_first, 0);
        assert_int_equal(report.arena_bytes, 5218304);
        assert_true(report.optimal);
        assert_int_equal(report.kernels, 53 + 3);
    }
    assert_int_equal(plan_resnet50(state, true, 1u << DUNNAGE_PASS_ORDER).arena_bytes, 6422528);
    assert_int_equal(plan_resnet50(state, false, 1u << DUNNAGE_PASS_RESIDUAL).arena_bytes, 7225344);
    assert_int_equal(plan_resnet50(state, false, UINT32_MAX).arena_bytes, 9633792);
}

typedef tensor conv_function(sketch *s, tensor x, int64_t channels, int64_t window, int64_t stride);

/* Each concat joins all features so far, or if `nested` the last concat and one more. */
static tensor dense_block(sketch *s, tensor x, int layers, bool nested, conv_function *conv,
                          int64_t growth)
{
    tensor features[25] = {x};
    for (int layer = 1; layer <= layers; layer++) {
        tensor y = conv(s, relu(s, sketch_batch_norm(s, x)), 4 * growth, 1, 1);
        features[layer] = conv(s, relu(s, sketch_batch_norm(s, y)), growth, 3, 1);
        tensor pair[] = {x, features[layer]};
        x = SKETCH(s, dunnage_op_concat, s->queue, nested ? 2 : (size_t)layer + 1,
                   nested ? pair : features, 1, NULL);
    }
    return relu(s, sketch_batch_norm(s, x));
}

static dunnage_graph_report plan_densenet121(void **state, bool nested,
                                             const dunnage_graph_options *options)
{
    static const int layers[] = {6, 12, 24, 16};
    sketch s = sketch_graph(*state, options);
    tensor x = stem(&s);
    for (int block = 0; block < 4; block++) {
        x = dense_block(&s, x, layers[block], nested, conv_shape, 32);
        if (block < 3)
            x = sketch_pool(&s, conv_shape(&s, x, dunnage_tensor_shape(x)[1] / 2, 1, 1), 2, 2);
    }
    return plan_with_head(&s, x);
}

static void small_dense_block(sketch *s)
{
    tensor x = sketch_conv(s, sketch_input(s, F32, DUNNAGE_LIST(2, 4, 3, 3)), 4, 1, 1);
    sketch_output(s, dense_block(s, x, 3, false, sketch_conv, 2));
}

static void densenet121_copies_nothing(void **state)
{
    for (int variant = 0; variant < 4; variant++) {
        const dunnage_layout layout = variant / 2 ? DUNNAGE_LAYOUT_NCHW : DUNNAGE_LAYOUT_NHWC;
        const dunnage_graph_report report = plan_densenet121(
            state, variant % 2, DUNNAGE_OPTIONS(dunnage_graph_options, .layout = layout));
        assert_int_equal(report.copied_bytes, 0);
        assert_int_equal(report.kernels, 2 + 58 * 3 + 3 * 3 + 3);
    }
    const uint32_t disabled = 1u << DUNNAGE_PASS_CONCAT | 1u << DUNNAGE_PASS_COMPOSE;
    assert_true(
        plan_densenet121(state, false,
                         DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = disabled))
            .copied_bytes > 30000000);
    assert_int_equal(sketch_check(*state, small_dense_block, NULL).copied_bytes, 0);
}

static void shuffled(sketch *s)
{
    tensor x = sketch_conv(s, sketch_input(s, F32, DUNNAGE_LIST(1, 4, 3, 3)), 8, 1, 1);
    x = SKETCH(s, dunnage_tensor_reshape, x, DUNNAGE_LIST(1, 2, 4, 3, 3));
    x = SKETCH(s, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 2, 1, 3, 4));
    x = SKETCH(s, dunnage_op_reshape, s->queue, x, DUNNAGE_LIST(1, 8, 3, 3));
    sketch_output(s, sketch_conv(s, SKETCH(s, dunnage_tensor_slice, x, 1, 4, 8, 1), 4, 1, 1));
}

static int64_t last_channel_stride(void **state, const dunnage_graph_options *options)
{
    sketch s = sketch_graph(*state, options);
    shuffled(&s);
    sketch_plan(&s);
    const dn_ir *ir = &s.graph->blueprint->layout->ir;
    dn_term conv;
    dn_term_load(ir->nodes.items[ir->nodes.count - 1].terms, &conv);
    assert_int_equal(conv.job.kind, DN_JOB_CONV);
    sketch_free(&s);
    return conv.job.operands[DN_INPUT].strides[1];
}

static void a_shuffle_keeps_the_graphs_layout(void **state)
{
    sketch_check(*state, shuffled, NULL);
    assert_int_equal(last_channel_stride(state, NULL), 1);
    assert_int_equal(last_channel_stride(state, WITHOUT_PASS(DUNNAGE_PASS_LAYOUT)), 9);
    assert_int_equal(last_channel_stride(state, DUNNAGE_OPTIONS(dunnage_graph_options,
                                                                .layout = DUNNAGE_LAYOUT_NCHW)),
                     9);
}

static tensor product(sketch *s, tensor x, int64_t columns)
{
    tensor weights = sketch_constant(s, F32, DUNNAGE_LIST(dunnage_tensor_shape(x)[1], columns));
    return SKETCH(s, dunnage_op_matmul, s->queue, x, weights);
}

/* Written layer by layer, so that every wide result is live at once. */
static void branches(sketch *s)
{
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(4, 16)), wide[100];
    for (size_t i = 0; i < DN_COUNT_OF(wide); i++)
        wide[i] = product(s, x, 64);
    for (size_t i = 0; i < DN_COUNT_OF(wide); i++)
        x = sketch_binary(s, DUNNAGE_ADD, x, product(s, wide[i], 16));
    sketch_output(s, x);
}

static void branches_are_finished_one_by_one(void **state)
{
    assert_int_equal(sketch_check(*state, branches, NULL).arena_bytes,
                     sizeof(float[4][16 + 64 + 16]));
    assert_true(sketch_check(*state, branches, WITHOUT_PASS(DUNNAGE_PASS_ORDER)).arena_bytes >
                sizeof(float[100][4][64]));
}

/* The peak is early, and leaves room for the later branches to run side by side. */
static void peak_then_branches(sketch *s)
{
    tensor x = product(s, product(s, sketch_input(s, F32, DUNNAGE_LIST(4, 16)), 512), 16);
    for (int i = 0; i < 4; i++)
        sketch_output(s, product(s, product(s, x, 16), 16));
}

static void equal_plans_are_chosen_by_their_barriers(void **state)
{
    const dunnage_graph_report chosen = sketch_check(*state, peak_then_branches, NULL);
    const dunnage_graph_report plain =
        sketch_check(*state, peak_then_branches, WITHOUT_PASS(DUNNAGE_PASS_BARRIERS));
    assert_int_equal(chosen.arena_bytes, plain.arena_bytes);
    assert_int_equal(chosen.barriers, 3);
    assert_int_equal(chosen.reuse_barriers, 0);
    assert_true(plain.reuse_barriers > 0);
}

static void an_arena_may_be_several_blocks(void **state)
{
    const dunnage_graph_report report = sketch_check(
        *state, branches, DUNNAGE_OPTIONS(dunnage_graph_options, .largest_block = 1024));
    assert_int_equal(report.blocks, 2);

    sketch s = sketch_graph(*state, DUNNAGE_OPTIONS(dunnage_graph_options, .largest_block = 1000,
                                                    .disabled_rewrites = UINT32_MAX));
    assert_ok(dunnage_graph_set_label(s.graph, "wide"));
    branches(&s);
    dunnage_program *program;
    assert_fails(dunnage_graph_compile(s.graph, &program), DUNNAGE_UNSUPPORTED,
                 "'wide' takes 1024 bytes");
    assert_fails(dunnage_graph_compile(s.graph, &program), DUNNAGE_INVALID_ARGUMENT,
                 "failed before");
    sketch_free(&s);
}

static void a_capacity_stops_compiling_but_not_planning(void **state)
{
    sketch s = sketch_graph(*state, DUNNAGE_OPTIONS(dunnage_graph_options, .capacity = 1500));
    branches(&s);
    assert_int_equal(sketch_plan(&s).arena_bytes, 1536);
    dunnage_program *program;
    assert_fails(dunnage_graph_compile(s.graph, &program), DUNNAGE_OUT_OF_MEMORY,
                 "capacity is 1500");
    sketch_free(&s);
}

static dunnage_graph_saving saving_of(sketch *s, dunnage_pass pass)
{
    dunnage_graph_saving saving = {.struct_size = sizeof saving};
    assert_ok(dunnage_graph_describe_pass(s->graph, pass, &saving));
    return saving;
}

static void the_plan_can_be_read(void **state)
{
    sketch s = sketch_graph(*state, WITHOUT_PASS(DUNNAGE_PASS_VIEWS));
    tensor x = sketch_input(&s, F32, DUNNAGE_LIST(4, 16));
    assert_ok(dunnage_graph_set_label(s.graph, "hidden"));
    x = relu(&s, product(&s, x, 64));
    sketch_output(&s, SKETCH(&s, dunnage_op_softmax, s.queue, x, 1));

    dunnage_graph_buffer buffers[3] = {{.struct_size = sizeof *buffers}};
    size_t count;
    assert_ok(dunnage_graph_list_buffers(s.graph, 3, buffers, &count));
    assert_int_equal(count, 2);
    assert_string_equal(buffers[0].label, "x");
    assert_string_equal(buffers[1].label, "hidden");
    assert_true(buffers[0].upper == 1 && buffers[1].lower == 0 && buffers[1].upper == 2);
    assert_true(buffers[0].offset >= buffers[1].offset + 1024 ||
                buffers[1].offset >= buffers[0].offset + 256);

    assert_int_equal(saving_of(&s, DUNNAGE_PASS_FUSE).kernels, 1);
    assert_int_equal(saving_of(&s, DUNNAGE_PASS_FUSE).traffic_bytes, 2048);
    assert_int_equal(saving_of(&s, DUNNAGE_PASS_IN_PLACE).peak_bytes, 1024 - 256);
    assert_false(saving_of(&s, DUNNAGE_PASS_VIEWS).enabled);
    assert_null(dunnage_pass_name(DUNNAGE_PASS_BARRIERS + 1));
    sketch_free(&s);
}

/* With quadratic work in any pass, these would not end in time. */
static void large_graphs_are_planned(void **state)
{
    sketch s = sketch_graph(*state, NULL);
    tensor x = sketch_input(&s, F32, DUNNAGE_LIST(4, 16)), joined = x;
    tensor weights = sketch_constant(&s, F32, DUNNAGE_LIST(16, 16));
    enum { LAYERS = 8000 };
    for (int layer = 0; layer < LAYERS; layer++) {
        x = sketch_binary(&s, DUNNAGE_ADD, x,
                          relu(&s, SKETCH(&s, dunnage_op_matmul, s.queue, x, weights)));
        joined = SKETCH(&s, dunnage_op_concat, s.queue, 2, (tensor[]){joined, x}, 0, NULL);
    }
    sketch_output(&s, joined);
    assert_int_equal(sketch_plan(&s).kernels, LAYERS + 1);
    sketch_free(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resnet50_fits_its_bound),
        cmocka_unit_test(densenet121_copies_nothing),
        cmocka_unit_test(a_shuffle_keeps_the_graphs_layout),
        cmocka_unit_test(branches_are_finished_one_by_one),
        cmocka_unit_test(equal_plans_are_chosen_by_their_barriers),
        cmocka_unit_test(an_arena_may_be_several_blocks),
        cmocka_unit_test(a_capacity_stops_compiling_but_not_planning),
        cmocka_unit_test(the_plan_can_be_read),
        cmocka_unit_test(large_graphs_are_planned),
    };
    return RUN_ON_DEVICES(tests);
}
