/* Graphs whose extents vary: how many pipelines a large GPU would need for them, which the encoders
 * tell without one, and that the kernels which are so chosen are right. */
#include "support/reals.h"
#include "support/sketch.h"

#include "backend/vulkan/pipelines.h"
#include "graph/graph.h"
#include "support/profiles.h"

#include <stdlib.h>
#include <string.h>

#define F32 DUNNAGE_FLOAT32

static const dn_vk_limits h100 = {49152, 1024, .compute_units = 132, .float64 = true};

/* ---- Networks ---- */

typedef void network(sketch *s, int64_t batch, int64_t extent);

/* Planning needs no elements. */
static tensor weights(sketch *s, int rank, const int64_t *shape)
{
    return SKETCH(s, dunnage_graph_add_constant, s->graph, F32, rank, shape, NULL);
}

static tensor input(sketch *s, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    return SKETCH(s, dunnage_graph_add_input, s->graph, "x", dtype, rank, shape);
}

static tensor linear(sketch *s, tensor x, int64_t depth, int64_t columns)
{
    x = SKETCH(s, dunnage_op_matmul, s->queue, x, weights(s, DUNNAGE_LIST(depth, columns)));
    return sketch_binary(s, DUNNAGE_ADD, weights(s, DUNNAGE_LIST(columns)), x);
}

static tensor norm(sketch *s, tensor x, int64_t width)
{
    return SKETCH(s, dunnage_op_layer_norm, s->queue, x, weights(s, 1, &width),
                  weights(s, 1, &width), 2, 1e-5F);
}

/* A layer of MiniLM. */
static void encoder(sketch *s, int64_t batch, int64_t length)
{
    enum { WIDTH = 384, HEADS = 12, INNER = 1536 };
    tensor x = SKETCH(s, dunnage_op_gather, s->queue, weights(s, DUNNAGE_LIST(30522, WIDTH)),
                      input(s, DUNNAGE_INT64, DUNNAGE_LIST(batch, length)), 0, NULL);
    x = norm(s, x, WIDTH);
    tensor mask = input(s, DUNNAGE_INT64, DUNNAGE_LIST(batch, 1, 1, length));
    mask = sketch_unary(s, DUNNAGE_LOG, SKETCH(s, dunnage_op_cast, s->queue, mask, F32, NULL));
    tensor heads[3];
    for (int i = 0; i < 3; i++) {
        heads[i] = SKETCH(s, dunnage_tensor_reshape, linear(s, x, WIDTH, WIDTH),
                          DUNNAGE_LIST(batch, length, HEADS, WIDTH / HEADS));
        heads[i] = SKETCH(s, dunnage_tensor_permute, heads[i], DUNNAGE_LIST(0, 2, 1, 3));
    }
    tensor y = SKETCH(s, dunnage_op_attention, s->queue, heads[0], heads[1], heads[2],
                      DUNNAGE_OPTIONS(dunnage_attention_options, .mask = mask));
    y = SKETCH(s, dunnage_tensor_permute, y, DUNNAGE_LIST(0, 2, 1, 3));
    y = SKETCH(s, dunnage_op_reshape, s->queue, y, DUNNAGE_LIST(batch, length, WIDTH));
    x = norm(s, sketch_binary(s, DUNNAGE_ADD, linear(s, y, WIDTH, WIDTH), x), WIDTH);
    y = sketch_unary(s, DUNNAGE_GELU, linear(s, x, WIDTH, INNER));
    sketch_output(s, norm(s, sketch_binary(s, DUNNAGE_ADD, linear(s, y, INNER, WIDTH), x), WIDTH));
}

static tensor conv(sketch *s, tensor x, int64_t channels, int64_t window, int64_t stride)
{
    const int64_t strides[] = {stride, stride}, pads[] = {window / 2, window / 2};
    tensor w = weights(s, DUNNAGE_LIST(channels, dunnage_tensor_shape(x)[1], window, window));
    return SKETCH(s, dunnage_op_conv, s->queue, x, w, weights(s, 1, &channels),
                  DUNNAGE_OPTIONS(dunnage_window_options, .strides = strides, .pad_before = pads,
                                  .pad_after = pads));
}

/* A block of each of ResNet's stages. */
static void convolutions(sketch *s, int64_t batch, int64_t side)
{
    tensor x = input(s, F32, DUNNAGE_LIST(batch, 3, side, side + side % 7));
    x = sketch_pool(s, sketch_unary(s, DUNNAGE_RELU, conv(s, x, 64, 7, 2)), 3, 2);
    for (int64_t channels = 128; channels <= 512; channels *= 2) {
        x = sketch_unary(s, DUNNAGE_RELU, conv(s, x, channels, 3, 2));
        tensor y = sketch_binary(s, DUNNAGE_ADD, conv(s, x, channels, 1, 1), x);
        x = sketch_unary(s, DUNNAGE_RELU, y);
    }
    sketch_output(s, x);
}

/* ---- Counting ---- */

typedef struct census {
    dn_vk_encoder base;
    DN_ARRAY(dn_vk_launch) pipelines;
} census;

static dunnage_status note_launch(dn_vk_encoder *base, const dn_vk_launch *launch)
{
    census *self = (census *)base;
    for (size_t i = 0; i < self->pipelines.count; i++) {
        const dn_vk_launch *known = &self->pipelines.items[i];
        if (known->shader == launch->shader && known->constant_count == launch->constant_count &&
            !memcmp(known->constants, launch->constants, sizeof known->constants))
            return DUNNAGE_OK;
    }
    return DN_ARRAY_PUSH(&self->pipelines, *launch);
}

static void encode_run(census *seen, const dn_ir *ir, bool foresees)
{
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        dn_term term;
        assert_int_equal(ir->nodes.items[n].term_count, 1);
        dn_term_load(ir->nodes.items[n].terms, &term);
        dn_job_set_varying(&term.job, ir->options.varying);
        const dn_work work = {.job = &term.job};
        const bool moves = term.job.kind == DN_JOB_MOVE;
        assert_ok(moves ? dn_vk_encode_move(&seen->base, 1, &work)
                        : dn_vk_encode_compute(&seen->base, &work));
        if (foresees)
            assert_ok((moves ? dn_vk_foresee_move : dn_vk_foresee_compute)(&seen->base, &work));
    }
}

static void visit(census *seen, const test_device *on, network *build, bool varying, int64_t batch,
                  int64_t extent)
{
    sketch s = sketch_graph(on, DUNNAGE_OPTIONS(dunnage_graph_options, .varying = varying));
    build(&s, batch, extent);
    assert_ok(dn_graph_seal(s.graph));
    encode_run(seen, &s.graph->blueprint->layout->ir, varying && seen->pipelines.count == 0);
    sketch_free(&s);
}

typedef struct counts {
    size_t first, later; /* The pipelines that the first shape compiles, and all others together. */
} counts;

typedef struct sweep {
    int64_t first, least, most, step, batch;
} sweep;

static counts count_pipelines(network *build, bool varying, sweep extents)
{
    test_device on = {0};
    assert_ok(dn_device_open_stand_in(test_profile("discrete"), &on.device));
    census seen = {.base = {.limits = &h100, .launch = note_launch}};
    visit(&seen, &on, build, varying, 1, extents.first);
    const size_t first = seen.pipelines.count;
    for (int64_t extent = extents.least; extent <= extents.most; extent += extents.step)
        visit(&seen, &on, build, varying, extents.batch, extent);
    free(seen.pipelines.items);
    dunnage_device_release(on.device);
    print_message("%zu pipelines first, and %zu later\n", first, seen.pipelines.count - first);
    return (counts){first, seen.pipelines.count - first};
}

static void no_length_needs_another_pipeline(void **state)
{
    (void)state;
    const int64_t firsts[] = {8, 37, 512};
    for (size_t i = 0; i < DN_COUNT_OF(firsts); i++) {
        const counts found = count_pipelines(encoder, true, (sweep){firsts[i], 1, 512, 1, 1});
        assert_in_range(found.first, 1, 48);
        assert_int_equal(found.later, 0);
    }
    assert_in_range(count_pipelines(encoder, true, (sweep){37, 1, 512, 3, 8}).later, 0, 4);
    assert_true(count_pipelines(encoder, false, (sweep){37, 1, 512, 1, 1}).later > 20);
}

static void no_picture_needs_another_pipeline(void **state)
{
    (void)state;
    const counts found = count_pipelines(convolutions, true, (sweep){224, 160, 1200, 13, 1});
    assert_in_range(found.first, 1, 24);
    assert_int_equal(found.later, 0);
}

/* ---- On a device ---- */

static void small_network(sketch *s, int64_t length)
{
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(length, 24));
    tensor y =
        SKETCH(s, dunnage_op_matmul, s->queue, x, sketch_constant(s, F32, DUNNAGE_LIST(24, 40)));
    sketch_output(s, sketch_binary(s, DUNNAGE_ADD, sketch_constant(s, F32, DUNNAGE_LIST(40)), y));
    y = sketch_input(s, F32, DUNNAGE_LIST(2, length, 3));
    y = SKETCH(s, dunnage_tensor_permute, y, DUNNAGE_LIST(2, 0, 1));
    y = sketch_binary(s, DUNNAGE_SUBTRACT, y, sketch_constant(s, F32, DUNNAGE_LIST(3, 1, 1)));
    sketch_output(s, y);
}

/* The table's rows are looked up at load, as a BERT's positions are. */
static void positions(sketch *s, int64_t length)
{
    static const int32_t zeros[100];
    tensor rows =
        SKETCH(s, dunnage_graph_add_constant, s->graph, DUNNAGE_INT32, DUNNAGE_LIST(length), zeros);
    tensor y = SKETCH(s, dunnage_op_gather, s->queue,
                      sketch_constant(s, F32, DUNNAGE_LIST(100, 384)), rows, 0, NULL);
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(length, 384));
    sketch_output(s, sketch_binary(s, DUNNAGE_ADD, x, y));
}

static size_t count_compiled(const test_device *on)
{
    const dn_vk_variants *variants = &dn_vk_device_of(on->device->backend)->pipelines->variants;
    size_t count = 0;
    for (size_t i = 0; i < variants->capacity; i++)
        count += variants->table[i] && variants->table[i]->pipeline;
    return count;
}

typedef void sized_network(sketch *s, int64_t length);

static dunnage_program *compile_for(const test_device *on, dunnage_workspace *workspace,
                                    sized_network *build, int64_t length)
{
    dunnage_program *program;
    sketch s = sketch_graph(
        on, DUNNAGE_OPTIONS(dunnage_graph_options, .workspace = workspace, .varying = true));
    build(&s, length);
    assert_ok(dunnage_graph_compile(s.graph, &program));
    sketch_free(&s);
    return program;
}

static void later_programs_compile_nothing(void **state)
{
    static const struct {
        sized_network *build;
        int64_t first, later[2];
    } cases[] = {{small_network, 70, {1, 2000}}, {positions, 20, {2, 100}}};
    if (strcmp(((const test_device *)*state)->id, "cpu") == 0)
        skip();
    test_device on = reopen_test_device(*state, (dunnage_device_options){.threads = 2});
    imitate_gpu(&on, true);
    for (size_t i = 0; i < DN_COUNT_OF(cases); i++) {
        dunnage_program_release(compile_for(&on, NULL, cases[i].build, cases[i].first));
        const size_t compiled = count_compiled(&on);
        for (size_t k = 0; k < DN_COUNT_OF(cases[i].later); k++)
            dunnage_program_release(compile_for(&on, NULL, cases[i].build, cases[i].later[k]));
        assert_int_equal(count_compiled(&on), compiled);
    }
    close_test_device(&on);
}

static void growing_lengths_seldom_move_programs(void **state)
{
    const test_device *on = *state;
    dunnage_workspace *workspace;
    assert_ok(dunnage_workspace_create(on->device, &workspace));
    dunnage_program *first = compile_for(on, workspace, small_network, 100);
    uint64_t arena_bytes = 0;
    int sizes = 0;
    for (int64_t length = 104; length <= 200; length += 4) {
        dunnage_program *program = compile_for(on, workspace, small_network, length);
        dunnage_graph_report needed = {.struct_size = sizeof needed};
        dunnage_workspace_report held = {.struct_size = sizeof held};
        assert_ok(dunnage_program_describe(program, &needed));
        assert_ok(dunnage_workspace_describe(workspace, &held));
        assert_in_range(held.arena_bytes, needed.arena_bytes, needed.arena_bytes * 3 / 2);
        sizes += held.arena_bytes != arena_bytes;
        arena_bytes = held.arena_bytes;
        dunnage_program_release(program);
    }
    assert_int_equal(sizes, 2);
    dunnage_program_release(first);
    dunnage_workspace_release(workspace);
}

static void softmax_of_any_length(sketch *s)
{
    const int64_t lengths[] = {5, 70};
    for (size_t i = 0; i < DN_COUNT_OF(lengths); i++) {
        tensor x = sketch_input(s, F32, DUNNAGE_LIST(19, lengths[i]));
        sketch_output(s, SKETCH(s, dunnage_op_softmax, s->queue, x, 1));
    }
}

static void one_row_and_many(sketch *s)
{
    small_network(s, 1);
    small_network(s, 131);
}

static void results_are_right(void **state)
{
    const dunnage_graph_options *options = DUNNAGE_OPTIONS(dunnage_graph_options, .varying = true);
    imitate_gpu(*state, true);
    sketch_check(*state, one_row_and_many, options);
    sketch_check(*state, softmax_of_any_length, options);
    imitate_gpu(*state, false);
}

int main(void)
{
    const struct CMUnitTest counting[] = {
        cmocka_unit_test(no_length_needs_another_pipeline),
        cmocka_unit_test(no_picture_needs_another_pipeline),
    };
    const struct CMUnitTest running[] = {
        cmocka_unit_test(later_programs_compile_nothing),
        cmocka_unit_test(growing_lengths_seldom_move_programs),
        cmocka_unit_test(results_are_right),
    };
    return cmocka_run_group_tests(counting, NULL, NULL) | RUN_ON_DEVICES(running);
}
