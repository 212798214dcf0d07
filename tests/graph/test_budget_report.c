/* What a graph says of budgets that it was not given. */
#include "support/sketch.h"

#include <dunnage/gpus.h>
#include <dunnage/tools.h>

#include <math.h>

static const dunnage_speeds speeds = {sizeof speeds, .float32_flops = 1e11};

static sketch filters(const test_device *on, uint64_t budget, const dunnage_speeds *given)
{
    sketch s = sketch_graph(
        on, DUNNAGE_OPTIONS(dunnage_graph_options, .memory_budget = budget, .speeds = given));
    tensor x = sketch_input(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 2, 64, 64));
    sketch_output(&s, sketch_conv(&s, sketch_conv(&s, x, 32, 3, 1), 2, 3, 1));
    return s;
}

static dunnage_prediction predict(const sketch *s, uint64_t memory, uint64_t arena)
{
    dunnage_prediction time = {.struct_size = sizeof time};
    assert_ok(dunnage_graph_predict(s->graph, memory, arena, &time));
    return time;
}

static void the_curve_runs_from_the_least_to_the_whole(void **state)
{
    sketch s = filters(*state, 0, NULL);
    uint64_t memory, arena;
    assert_ok(dunnage_graph_find_least(s.graph, &memory, NULL));
    assert_ok(dunnage_graph_find_least(s.graph, NULL, &arena));
    const dunnage_graph_report whole = sketch_plan(&s);
    assert_true(memory < whole.peak_bytes && arena < whole.arena_bytes);

    assert_true(predict(&s, 0, 0).relative_time == 1);
    assert_true(predict(&s, whole.peak_bytes, whole.arena_bytes).relative_time == 1);
    const dunnage_prediction ends[] = {predict(&s, memory, 0), predict(&s, 0, arena)};
    for (size_t i = 0; i < DN_COUNT_OF(ends); i++)
        assert_true(isfinite(ends[i].relative_time) && ends[i].relative_time > 1 &&
                    ends[i].seconds == 0);
    assert_true(isinf(predict(&s, memory / 2, 0).relative_time));
    assert_true(isinf(predict(&s, 0, arena / 2).relative_time));
    assert_true(isinf(predict(&s, memory / 2, arena).relative_time));
    assert_true(isinf(predict(&s, memory, arena / 2).relative_time));
    sketch_free(&s);
}

static void a_prediction_is_near_the_plan_for_that_budget(void **state)
{
    sketch whole = filters(*state, 0, &speeds);
    const dunnage_graph_report unlimited = sketch_plan(&whole);
    sketch fitted = filters(*state, unlimited.peak_bytes / 3, &speeds);
    const dunnage_graph_report plan = sketch_plan(&fitted);
    assert_true(plan.fitted && plan.whole_peak_bytes == unlimited.peak_bytes);
    assert_true(plan.extra_flops == plan.flops - unlimited.flops);
    assert_true(plan.relative_time == plan.predicted_seconds / unlimited.predicted_seconds);
    assert_true(fabs(predict(&whole, plan.memory_budget, 0).seconds / plan.predicted_seconds - 1) <
                0.25);
    assert_true(predict(&fitted, 0, 0).seconds == unlimited.predicted_seconds);
    sketch_free(&whole);
    sketch_free(&fitted);
}

/* Runs of products with weights take turns with runs that have none, as attention's do. */
static dunnage_graph_report plan_bursts(const test_device *on, uint64_t budget,
                                        const dunnage_speeds *given)
{
    enum { WIDTH = 512, BURSTS = 12, PRODUCTS = 8 };
    sketch s = sketch_graph(
        on, DUNNAGE_OPTIONS(dunnage_graph_options, .memory_budget = budget, .speeds = given));
    tensor x = SKETCH(&s, dunnage_graph_add_input, s.graph, "x", DUNNAGE_FLOAT32,
                      DUNNAGE_LIST(WIDTH, WIDTH));
    for (int i = 0; i < 2 * BURSTS * PRODUCTS; i++) {
        tensor factor =
            i / PRODUCTS % 2 ? sketch_constant(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(WIDTH, WIDTH)) : x;
        x = SKETCH(&s, dunnage_op_matmul, s.queue, x, factor);
    }
    sketch_output(&s, x);
    const dunnage_graph_report plan = sketch_plan(&s);
    sketch_free(&s);
    return plan;
}

static void weights_cross_while_kernels_need_none(void **state)
{
    (void)state;
    const dunnage_speeds even = {sizeof even, .float32_flops = 1e12, .bus_bytes_per_second = 1.3e9};
    dunnage_device_profile profile = {.struct_size = sizeof profile};
    test_device discrete = {0};
    assert_ok(dunnage_gpu_get_profile("discrete", &profile));
    assert_ok(dn_device_open_stand_in(&profile, &discrete.device));
    const dunnage_graph_report whole = plan_bursts(&discrete, 0, &even);
    const dunnage_graph_report fitted = plan_bursts(&discrete, whole.peak_bytes / 4, &even);
    const double transfers = (double)fitted.crossing_bytes / even.bus_bytes_per_second;
    assert_true(fitted.predicted_seconds < 1.1 * fmax(transfers, whole.predicted_seconds));
    dunnage_device_release(discrete.device);
}

static void bad_arguments_are_named(void **state)
{
    const test_device *on = *state;
    sketch s = filters(on, 0, NULL);
    assert_fails(dunnage_graph_find_least(NULL, NULL, NULL), DUNNAGE_INVALID_ARGUMENT, "graph");
    assert_fails(dunnage_graph_predict(s.graph, 0, 0, NULL), DUNNAGE_INVALID_ARGUMENT, "NULL");
    sketch_free(&s);

    dunnage_graph *graph;
    const dunnage_speeds absurd = {sizeof absurd, .float16_flops = 1e-300};
    assert_fails(dunnage_graph_create(
                     on->device, DUNNAGE_OPTIONS(dunnage_graph_options, .speeds = &absurd), &graph),
                 DUNNAGE_INVALID_ARGUMENT, "float16_flops");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_curve_runs_from_the_least_to_the_whole),
        cmocka_unit_test(a_prediction_is_near_the_plan_for_that_budget),
        cmocka_unit_test(weights_cross_while_kernels_need_none),
        cmocka_unit_test(bad_arguments_are_named),
    };
    return RUN_ON_DEVICES(tests);
}
