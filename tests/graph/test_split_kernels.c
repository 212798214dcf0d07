/* A user's kernel that declares how it splits is tiled with the ops around it. */
#include "support/sketch.h"

#include "base/integer.h"

#include <string.h>

static const uint32_t blur_code[] =
#include "blur.inc"
    ;

enum { CHANNELS = 16, ROWS = 37, COLUMNS = 41, GROUP_ROWS = 3, GROUP_COLUMNS = 4 };
enum { PICTURE_BYTES = CHANNELS * ROWS * COLUMNS * sizeof(float) };

static float *at(const dunnage_host_view *view, int64_t channel, int64_t row, int64_t column)
{
    const int64_t *strides = view->strides;
    return (float *)view->data + channel * strides[1] + row * strides[2] + column * strides[3];
}

/* What blur.comp does. */
static void blur_in_c(const dunnage_invocation *call)
{
    const dunnage_host_view *x = &call->views[1], *y = &call->views[2];
    const int64_t channel = call->group[2];
    for (int64_t i = 0; i < GROUP_ROWS * GROUP_COLUMNS; i++) {
        const int64_t row = (int64_t)call->group[1] * GROUP_ROWS + i / GROUP_COLUMNS;
        const int64_t column = (int64_t)call->group[0] * GROUP_COLUMNS + i % GROUP_COLUMNS;
        if (row >= y->shape[2] || column >= y->shape[3])
            continue;
        const float sum = *at(x, channel, row, column) +
                          *at(x, channel, DN_MAX(row - 2, 0), column) +
                          *at(x, channel, row, DN_MIN(column + 1, x->shape[3] - 1));
        *at(y, channel, row, column) = sum * ((const float *)call->views[0].data)[channel];
    }
}

typedef struct recipe {
    dunnage_kernel_options options;
    dunnage_parameter parameters[3];
    dunnage_split splits[2];
} recipe;

static recipe blur_recipe(size_t split_count)
{
    const size_t size = sizeof(dunnage_parameter);
    return (recipe){
        *DUNNAGE_OPTIONS(dunnage_kernel_options, .name = "blur", .spirv = blur_code,
                         .spirv_size = sizeof blur_code, .function = blur_in_c,
                         .parameter_count = 3, .split_count = split_count, .whole_parameters = 1),
        {{size, DUNNAGE_ACCESS_READ, DUNNAGE_AS_STORAGE_BUFFER, .binding = 0},
         {size, DUNNAGE_ACCESS_READ, DUNNAGE_AS_VIEW, .offset = 0},
         {size, DUNNAGE_ACCESS_DISCARD, DUNNAGE_AS_VIEW, .offset = 8}},
        {{sizeof(dunnage_split), .axis = 2, .grid_axis = 1, .group_extent = GROUP_ROWS,
          .before = 2},
         {sizeof(dunnage_split), .axis = 3, .group_extent = GROUP_COLUMNS, .after = 1}}};
}

static dunnage_status cook(const test_device *on, recipe from, dunnage_kernel **kernel)
{
    from.options.parameters = from.parameters;
    from.options.splits = from.splits;
    return dunnage_kernel_create(on->device, &from.options, kernel);
}

static dunnage_status launch(sketch *s, dunnage_kernel *kernel, tensor x, tensor y)
{
    tensor gains = sketch_constant(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(CHANNELS));
    return dunnage_kernel_launch(s->queue, kernel,
                                 DUNNAGE_LIST(dn_divide_up(COLUMNS, GROUP_COLUMNS),
                                              dn_divide_up(ROWS, GROUP_ROWS), CHANNELS),
                                 DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 3,
                                                 .tensors = (tensor[]){gains, x, y}));
}

static void network(sketch *s, dunnage_kernel *kernel)
{
    tensor x = sketch_input(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 1, ROWS, COLUMNS));
    x = sketch_conv(s, x, CHANNELS, 3, 1);
    for (int i = 0; i < 2; i++) {
        const int64_t *shape = dunnage_tensor_shape(x);
        tensor y = s->graph
                       ? SKETCH(s, dunnage_graph_add_tensor, s->graph, DUNNAGE_FLOAT32, 4, shape)
                       : SKETCH(s, dunnage_tensor_create, s->device->device, DUNNAGE_FLOAT32, 4,
                                shape, NULL);
        assert_ok(launch(s, kernel, x, y));
        x = y;
    }
    sketch_output(s, sketch_conv(s, x, 1, 3, 1));
}

static uint64_t least_arena(const test_device *on, dunnage_kernel *kernel)
{
    sketch s = sketch_graph(on, NULL);
    network(&s, kernel);
    uint64_t least;
    assert_ok(dunnage_graph_find_least(s.graph, NULL, &least));
    sketch_free(&s);
    return least;
}

static bool agrees_under(const test_device *on, dunnage_kernel *kernel, uint64_t arena_budget)
{
    const dunnage_graph_options *options =
        DUNNAGE_OPTIONS(dunnage_graph_options, .arena_budget = arena_budget);
    sketch graph = sketch_graph(on, options), direct = sketch_direct(on);
    network(&graph, kernel);
    network(&direct, kernel);
    assert_true(sketch_plan(&graph).arena_bytes <= arena_budget);
    const bool agrees = sketch_agrees(&graph, &direct, options);
    sketch_free(&graph);
    sketch_free(&direct);
    return agrees;
}

static void a_kernel_that_splits_runs_in_less_than_one_tensor(void **state)
{
    test_device on = reopen_test_device(*state, (dunnage_device_options){.debug_memory = true});
    for (size_t axes = 0; axes <= 2; axes++) {
        dunnage_kernel *kernel;
        assert_ok(cook(&on, blur_recipe(axes), &kernel));
        const uint64_t least = least_arena(&on, kernel);
        assert_true(axes ? least < PICTURE_BYTES * 3 / 4 : least >= 2 * PICTURE_BYTES);
        assert_true(agrees_under(&on, kernel, DN_MAX(least, PICTURE_BYTES * 3 / 4)));
        if (!strcmp(on.id, "cpu"))
            assert_true(agrees_under(&on, kernel, least));
        dunnage_kernel_release(kernel);
    }
    close_test_device(&on);
}

static void a_halo_that_is_declared_too_small_shows(void **state)
{
    recipe wrong = blur_recipe(1);
    wrong.splits[0].before--;
    dunnage_kernel *kernel;
    assert_ok(cook(*state, wrong, &kernel));
    assert_false(agrees_under(*state, kernel, PICTURE_BYTES * 3 / 4));
    dunnage_kernel_release(kernel);
}

#define assert_refused(change, words)                                                              \
    do {                                                                                           \
        recipe bad = blur_recipe(2);                                                               \
        bad.change;                                                                                \
        assert_fails(cook(*state, bad, &kernel), DUNNAGE_INVALID_ARGUMENT, words);                 \
    } while (0)

static void bad_declarations_are_refused(void **state)
{
    dunnage_kernel *kernel;
    assert_refused(splits[1].axis = 2, "axis 2 is given twice");
    assert_refused(splits[1].axis = -1, "axis is -1");
    assert_refused(splits[0].grid_axis = 3, "grid_axis is 3");
    assert_refused(splits[0].after = -1, "must not be negative");
    assert_refused(options.split_count = 13, "the limit is 12");
    assert_refused(options.whole_parameters = 0, "parameter 0 is neither passed as a view");
    assert_refused(options.whole_parameters = 5, "parameter 2 is written");
    assert_refused(parameters[2].mode = DUNNAGE_ACCESS_READ_WRITE, "the mode DISCARD");
    assert_refused(parameters[1].mode = DUNNAGE_ACCESS_DISCARD, "it writes 2 parameters");

    sketch s = sketch_direct(*state);
    assert_ok(cook(*state, blur_recipe(2), &kernel));
    tensor x = sketch_input(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 1, 5, 4));
    tensor y = sketch_input(&s, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 1, 5, 6));
    assert_fails(launch(&s, kernel, x, y), DUNNAGE_INVALID_ARGUMENT, "it splits along axis 3");
    dunnage_kernel_release(kernel);
    sketch_free(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_that_splits_runs_in_less_than_one_tensor),
        cmocka_unit_test(a_halo_that_is_declared_too_small_shows),
        cmocka_unit_test(bad_declarations_are_refused),
    };
    return RUN_ON_DEVICES(tests);
}
