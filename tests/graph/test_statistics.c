/* A graph whose statistics are in stages gives the outputs of the graph itself. */
#include "graph/fit/statistics.h"
#include "graph/graph.h"
#include "graph/validate.h"
#include "ops/compute.h"
#include "support/check_move.h"
#include "support/sketch.h"

static const int64_t places[] = {2, 3};

/* Rows and columns are primes, so the last part of each is ragged. */
static tensor picture(sketch *s)
{
    return sketch_conv(s, sketch_input(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(2, 3, 23, 37)), 8, 3, 1);
}

static tensor group_norm(sketch *s, tensor x, int64_t groups)
{
    tensor y = SKETCH(s, dunnage_op_reshape, s->queue, x, DUNNAGE_LIST(2, groups, -1));
    y = SKETCH(s, dunnage_op_layer_norm, s->queue, y, NULL, NULL, 2, 1e-5F);
    return SKETCH(s, dunnage_op_reshape, s->queue, y, 4, dunnage_tensor_shape(x));
}

static void group_norms(sketch *s)
{
    tensor x = sketch_conv(s, group_norm(s, picture(s), 2), 8, 3, 1);
    sketch_output(s, group_norm(s, x, 8));
}

static void reductions(sketch *s)
{
    tensor x = picture(s);
    for (dunnage_reduction kind = DUNNAGE_REDUCE_SUM; kind <= DUNNAGE_REDUCE_VARIANCE; kind++)
        sketch_output(s, SKETCH(s, dunnage_op_reduce, s->queue, kind, x, 2, places));
}

static void softmax_and_rms_norm(sketch *s)
{
    tensor x = SKETCH(s, dunnage_op_reshape, s->queue, picture(s), DUNNAGE_LIST(2, 8, -1));
    sketch_output(s, SKETCH(s, dunnage_op_softmax, s->queue, x, 2));
    sketch_output(s, SKETCH(s, dunnage_op_rms_norm, s->queue, x, NULL, 2, 1e-5F));
}

/* More steps and operands join the norm than its last stage has room for. */
static void norm_with_many_steps(sketch *s)
{
    tensor x = SKETCH(s, dunnage_op_layer_norm, s->queue, picture(s), NULL, NULL, 2, 1e-5F);
    for (int i = 0; i < 6; i++)
        x = sketch_binary(s, DUNNAGE_ADD, x,
                          sketch_constant(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(8, 23, 37)));
    sketch_output(s, x);
}

static void norm_of_a_state_in_place(sketch *s)
{
    tensor state = sketch_state(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(2, 3, 16, 32));
    assert_ok(dunnage_op_layer_norm(s->queue, state, NULL, NULL, 2, 1e-5F, &state));
    sketch_output(s, state);
}

static void norm_of_tokens(sketch *s)
{
    tensor x = sketch_input(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(200, 128));
    sketch_output(s, SKETCH(s, dunnage_op_layer_norm, s->queue, x, NULL, NULL, 1, 1e-5F));
}

static int64_t longest_row(const dn_ir *ir)
{
    int64_t longest = 0;
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        dn_term term;
        dn_term_load(ir->nodes.items[n].terms, &term);
        if (dn_job_kinds[term.job.kind].form == DN_FORM_ROWS)
            longest =
                DN_MAX(longest, dn_row_length(&term.job.operands[DN_INPUT], term.job.reduce.axes));
    }
    return longest;
}

/* Makes the staged graph the one that the blueprint's programs run. */
static bool stage(dn_blueprint *blueprint)
{
    bool changed;
    assert_ok(dn_fit_stage_statistics(&blueprint->whole.ir, &blueprint->fitted.ir, &changed));
    assert_ok(dn_ir_validate(&blueprint->fitted.ir));
    assert_ok(dn_layout_plan(&blueprint->fitted));
    blueprint->layout = &blueprint->fitted;
    return changed;
}

static void check(const test_device *device, sketch_network *network, bool expected)
{
    sketch graph = sketch_graph(device, NULL), direct = sketch_direct(device);
    network(&graph);
    network(&direct);
    sketch_plan(&graph);
    dn_blueprint *blueprint = graph.graph->blueprint;
    const dn_ir *whole = &blueprint->whole.ir, *staged = &blueprint->fitted.ir;
    assert_int_equal(stage(blueprint), expected);
    if (expected)
        assert_true(longest_row(staged) * 8 < longest_row(whole));
    else
        assert_int_equal(staged->nodes.count, whole->nodes.count);
    assert_true(sketch_agrees(&graph, &direct, NULL));
    sketch_free(&graph);
    sketch_free(&direct);
}

static void statistics_of_pictures_are_taken_in_parts(void **state)
{
    static sketch_network *const networks[] = {group_norms, reductions, softmax_and_rms_norm,
                                               norm_with_many_steps, norm_of_a_state_in_place};
    /* A software Vulkan device takes long to compile each new kernel. */
    for (size_t i = 0; i < (is_cpu_device(*state) ? DN_COUNT_OF(networks) : 1); i++)
        check(*state, networks[i], true);
}

static void many_short_rows_are_left_alone(void **state)
{
    check(*state, norm_of_tokens, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(statistics_of_pictures_are_taken_in_parts),
        cmocka_unit_test(many_short_rows_are_left_alone),
    };
    return RUN_ON_DEVICES(tests);
}
