#include "support/bytes.h"
#include "support/gate.h"

#include <string.h>

static const uint32_t bindings_code[] =
#include "bindings.inc"
    ;
static const uint32_t views_code[] =
#include "views.inc"
    ;

enum { GROUP = 4 };

/* What bindings.comp does. */
static void bindings_in_c(const dunnage_invocation *call)
{
    const int32_t *source = call->views[0].data, *bias = call->views[2].data;
    int32_t *result = call->views[1].data;
    const int64_t first = (int64_t)call->group[0] * GROUP;
    for (int64_t i = first; i < first + GROUP && i < call->views[1].shape[0]; i++)
        result[i] = source[i] * (int32_t)call->specializations[1].value + *bias +
                    *(const int32_t *)call->constants;
}

/* What views.comp does, for a source of two axes. */
static void views_in_c(const dunnage_invocation *call)
{
    const dunnage_host_view *source = &call->views[0];
    const int64_t i = (int64_t)call->group[1] * call->groups[0] + call->group[0];
    const int64_t at =
        i / source->shape[1] * source->strides[0] + i % source->shape[1] * source->strides[1];
    ((int32_t *)call->views[1].data)[i] +=
        ((const int32_t *)source->data)[at] * *(const int32_t *)call->constants;
}

typedef struct recipe {
    dunnage_kernel_options options;
    dunnage_parameter parameters[3];
    dunnage_specialization specializations[2];
} recipe;

static recipe bindings_recipe(void)
{
    return (recipe){{.struct_size = sizeof(dunnage_kernel_options),
                     .name = "affine",
                     .spirv = bindings_code,
                     .spirv_size = sizeof bindings_code,
                     .function = bindings_in_c,
                     .parameter_count = 3,
                     .specialization_count = 2},
                    {{sizeof(dunnage_parameter), DUNNAGE_ACCESS_READ, DUNNAGE_AS_STORAGE_BUFFER,
                      .set = 0, .binding = 3},
                     {sizeof(dunnage_parameter), DUNNAGE_ACCESS_DISCARD, DUNNAGE_AS_STORAGE_BUFFER,
                      .set = 2, .binding = 0},
                     {sizeof(dunnage_parameter), DUNNAGE_ACCESS_READ, DUNNAGE_AS_UNIFORM_BUFFER,
                      .set = 2, .binding = 1}},
                    {{0, GROUP}, {7, 10}}};
}

static recipe views_recipe(void)
{
    return (recipe){{.struct_size = sizeof(dunnage_kernel_options),
                     .spirv = views_code,
                     .spirv_size = sizeof views_code,
                     .function = views_in_c,
                     .parameter_count = 2},
                    .parameters = {{sizeof(dunnage_parameter), DUNNAGE_ACCESS_READ, DUNNAGE_AS_VIEW,
                                    .offset = 8},
                                   {sizeof(dunnage_parameter), DUNNAGE_ACCESS_READ_WRITE,
                                    DUNNAGE_AS_ADDRESS, .offset = 16}}};
}

static dunnage_status cook(const test_device *on, recipe from, dunnage_kernel **kernel)
{
    from.options.parameters = from.parameters;
    from.options.specializations = from.specializations;
    return dunnage_kernel_create(on->device, &from.options, kernel);
}

static dunnage_status affine(dunnage_queue *queue, dunnage_kernel *kernel, dunnage_tensor *source,
                             dunnage_tensor *result, dunnage_tensor *bias, int32_t offset)
{
    return dunnage_kernel_launch(
        queue, kernel, DUNNAGE_LIST(2),
        DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 3,
                        .tensors = (dunnage_tensor *[]){source, result, bias}, .constants = &offset,
                        .constants_size = sizeof offset));
}

static void an_ordinary_shader_is_ordered_with_ops(void **state)
{
    const test_device *on = *state;
    dunnage_queue *queue = out_of_order_queue(on->device);
    dunnage_kernel *kernel;
    assert_ok(cook(on, bindings_recipe(), &kernel));
    dunnage_tensor *x = vector_from(queue, 5, 1), *y = vector_from(queue, 5, 0);
    dunnage_tensor *bias = vector_of(queue, 0);
    const dunnage_counters before = counters_of(on->device);
    vector_fill(queue, bias, 0, 1, 3);
    /* More launches than one pool of descriptors holds. */
    for (int32_t i = 0; i <= 40; i++)
        assert_ok(affine(queue, kernel, x, y, bias, i * 100));
    assert_ok(affine(queue, kernel, y, x, bias, 0));
    dunnage_kernel_release(kernel);
    vector_fill(queue, bias, 0, 1, 0);
    assert_ok(dunnage_queue_finish(queue));
    assert_int_equal(counters_of(on->device).barriers - before.barriers, 43);
    assert_vector(queue, x, 40133, 40233, 40333, 40433, 40533);
    RELEASE(x, y, bias);
    dunnage_queue_release(queue);
}

static void a_view_of_any_strides_and_an_address(void **state)
{
    const test_device *on = *state;
    dunnage_kernel *kernel;
    assert_ok(cook(on, views_recipe(), &kernel));
    dunnage_tensor *x = vector_from(on->queue, 12, 0), *y = vector_from(on->queue, 8, 1000);
    dunnage_tensor *arguments[2] = {NULL, vector_part(y, 1, 7)};
    assert_ok(
        dunnage_tensor_restride(x, DUNNAGE_LIST(3, 2), (const int64_t[]){-1, 6}, 4, arguments));
    const int32_t factor = 10;
    const dunnage_launch_options *options =
        DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 2, .tensors = arguments,
                        .constants = &factor, .constants_size = sizeof factor);
    assert_ok(dunnage_kernel_launch(on->queue, kernel, DUNNAGE_LIST(2, 3), options));
    assert_ok(dunnage_kernel_launch(on->queue, kernel, DUNNAGE_LIST(2, 0), options));
    assert_vector(on->queue, y, 1000, 1041, 1102, 1033, 1094, 1025, 1086, 1007);
    RELEASE(x, y, arguments[0], arguments[1]);
    dunnage_kernel_release(kernel);
}

static void a_kernel_is_a_node_of_a_graph(void **state)
{
    const test_device *on = *state;
    dunnage_kernel *kernel;
    dunnage_graph *graph;
    dunnage_program *program;
    dunnage_tensor *x, *bias, *doubled = NULL, *y, *sum = NULL;
    assert_ok(cook(on, bindings_recipe(), &kernel));
    assert_ok(dunnage_graph_create(on->device, NULL, &graph));
    dunnage_queue *queue = dunnage_graph_queue(graph);
    assert_ok(dunnage_graph_add_input(graph, "x", DUNNAGE_INT32, DUNNAGE_LIST(3), &x));
    const int32_t five = 5;
    assert_ok(dunnage_graph_add_constant(graph, DUNNAGE_INT32, DUNNAGE_LIST(1), &five, &bias));
    assert_ok(dunnage_graph_add_tensor(graph, DUNNAGE_INT32, DUNNAGE_LIST(3), &y));
    assert_ok(dunnage_op_binary(queue, DUNNAGE_ADD, x, x, &doubled));
    assert_ok(affine(queue, kernel, doubled, y, bias, 100));
    assert_ok(dunnage_op_binary(queue, DUNNAGE_ADD, y, x, &sum));
    assert_ok(dunnage_graph_add_output(graph, "sum", sum));
    dunnage_kernel_release(kernel);
    assert_ok(dunnage_graph_compile(graph, &program));
    RELEASE(x, bias, doubled, y, sum);
    dunnage_graph_release(graph);

    for (int32_t run = 0; run < 2; run++) {
        assert_ok(dunnage_tensor_write(on->queue, dunnage_program_input(program, 0),
                                       (int32_t[]){run, 2, 3}, 12));
        assert_ok(dunnage_program_run(on->queue, program));
        assert_vector(on->queue, dunnage_program_output(program, 0), 105 + 21 * run, 147, 168);
    }
    dunnage_program_release(program);
}

static void bad_kernels_are_refused(void **state)
{
    const test_device *on = *state;
    const bool on_cpu = table_of(on).kind == DUNNAGE_DEVICE_CPU;
    dunnage_kernel *kernel;
    recipe bad;
#define REFUSE(change, status, words)                                                              \
    (bad = bindings_recipe(), (change), assert_fails(cook(on, bad, &kernel), status, words))
    const dunnage_status invalid = DUNNAGE_INVALID_ARGUMENT;
    REFUSE(bad.parameters[2].mode = DUNNAGE_ACCESS_WRITE, invalid, "parameter 2: a uniform buffer");
    REFUSE(bad.parameters[2].binding = 0, invalid, "parameters 1 and 2 have the same");
    REFUSE(bad.parameters[0].set = 4, invalid, "set 4");
    REFUSE(bad.parameters[0].struct_size = 0, invalid, "parameters: struct_size is 0");
    REFUSE(bad.specializations[1].id = 0, invalid, "given twice");
    if (on_cpu) {
        REFUSE(bad.options.function = NULL, DUNNAGE_UNSUPPORTED, "function is NULL");
        return;
    }
    REFUSE(bad.options.spirv = NULL, DUNNAGE_UNSUPPORTED, "spirv is NULL");
    REFUSE(bad.options.spirv = (uint8_t[sizeof bindings_code]){0}, invalid, "not a SPIR-V module");
    REFUSE(bad.options.entry = "other", invalid, "no compute entry point \"other\"");
    REFUSE(bad.parameters[1].mode = DUNNAGE_ACCESS_READ, invalid, "but the shader writes it");
    REFUSE(bad.parameters[0].binding = 4, invalid, "storage buffer at set 0, binding 3");
    REFUSE(bad.parameters[2].passing = DUNNAGE_AS_STORAGE_BUFFER, invalid, "has a uniform buffer");
    REFUSE(bad.specializations[0].value = 1 << 20, DUNNAGE_UNSUPPORTED, "a workgroup of 1048576");
    for (size_t size = 1; size < sizeof bindings_code; size++)
        REFUSE(bad.options.spirv_size = size, invalid, "spirv");
#undef REFUSE
}

static void a_view_or_an_address_with_no_parameter_is_refused(void **state)
{
    const test_device *on = *state;
    if (table_of(on).kind == DUNNAGE_DEVICE_CPU)
        skip();
    const dunnage_status invalid = DUNNAGE_INVALID_ARGUMENT;
    dunnage_kernel *kernel;
    recipe bad = views_recipe();
    bad.parameters[0].offset = 0;
    assert_fails(cook(on, bad, &kernel), invalid, "no parameter gives the DunnageView at offset 8");
    bad = views_recipe();
    bad.parameters[0].passing = DUNNAGE_AS_ADDRESS;
    assert_fails(cook(on, bad, &kernel), invalid, "parameter 0 is an address; the shader has a");

    bad = views_recipe();
    bad.options.parameter_count = 1;
    assert_ok(cook(on, bad, &kernel));
    dunnage_tensor *x = vector_from(on->queue, 4, 0);
    assert_fails(dunnage_kernel_launch(
                     on->queue, kernel, DUNNAGE_LIST(1),
                     DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 1, .tensors = &x)),
                 invalid, "follows the address at offset 16");
    RELEASE(x);
    dunnage_kernel_release(kernel);
}

static void bad_launches_are_refused(void **state)
{
    const test_device *on = *state;
    dunnage_kernel *kernel;
    assert_ok(cook(on, bindings_recipe(), &kernel));
    dunnage_tensor *x = vector_from(on->queue, 8, 0), *shifted = vector_part(x, 1, 8);
    dunnage_tensor *strided = slice_of(x, 0, 8, 2), *empty = vector_part(x, 0, 0);
    const dunnage_status invalid = DUNNAGE_INVALID_ARGUMENT;
    assert_fails(affine(on->queue, kernel, x, NULL, x, 0), invalid, "affine: tensor 1: it is NULL");
    assert_fails(affine(on->queue, kernel, strided, x, x, 0), invalid,
                 "tensor 0 is not contiguous");
    assert_fails(dunnage_kernel_launch(on->queue, kernel, DUNNAGE_LIST(1), NULL), invalid,
                 "given 0 tensors and 0 images; expected 3 and 0");
    assert_fails(dunnage_kernel_launch(on->queue, kernel, DUNNAGE_LIST(-1), NULL), invalid,
                 "the grid is [-1]");
    if (table_of(on).kind != DUNNAGE_DEVICE_CPU) {
        const dunnage_counters before = counters_of(on->device);
        assert_fails(affine(on->queue, kernel, shifted, x, x, 0), DUNNAGE_UNSUPPORTED,
                     "parameter 0: it starts 4 bytes past a multiple of");
        assert_fails(affine(on->queue, kernel, empty, x, x, 0), invalid, "an empty tensor");
        assert_fails(
            dunnage_kernel_launch(on->queue, kernel, DUNNAGE_LIST(1, UINT32_MAX),
                                  DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 3,
                                                  .tensors = (dunnage_tensor *[]){x, x, x})),
            DUNNAGE_UNSUPPORTED, "groups on axis 1");
        assert_int_equal(counters_of(on->device).kernels, before.kernels);
    }
    RELEASE(x, shifted, strided, empty);
    dunnage_kernel_release(kernel);
}

static void a_profile_limits_what_can_be_bound(void **state)
{
    const test_device *like = *state;
    dunnage_device_profile profile = table_of(like);
    if (profile.kind == DUNNAGE_DEVICE_CPU)
        skip();
    profile.storage_buffer_range = 16;
    test_device on = reopen_test_device(like, (dunnage_device_options){.profile = &profile});
    dunnage_kernel *kernel;
    assert_ok(cook(&on, bindings_recipe(), &kernel));
    dunnage_tensor *x = vector_from(on.queue, 5, 0);
    assert_fails(affine(on.queue, kernel, x, x, x, 0), DUNNAGE_UNSUPPORTED,
                 "it has 20 bytes; the device binds at most 16");
    RELEASE(x);
    dunnage_kernel_release(kernel);
    close_test_device(&on);
}

/* Returns only once the other launch has begun. */
static void meet(const dunnage_invocation *call)
{
    atomic_bool *flags[2];
    memcpy(flags, call->constants, sizeof flags);
    *flags[0] = true;
    spin_until(flags[1]);
}

static void on_the_cpu_independent_kernels_run_side_by_side(void **state)
{
    if (table_of(*state).kind != DUNNAGE_DEVICE_CPU)
        skip();
    test_device on = reopen_test_device(*state, (dunnage_device_options){.threads = 2});
    dunnage_queue *queue = out_of_order_queue(on.device);
    dunnage_kernel *kernel;
    assert_ok(dunnage_kernel_create(
        on.device, DUNNAGE_OPTIONS(dunnage_kernel_options, .function = meet), &kernel));
    atomic_bool begun[2] = {false, false};
    for (int i = 0; i < 2; i++) {
        atomic_bool *flags[2] = {&begun[i], &begun[1 - i]};
        assert_ok(dunnage_kernel_launch(queue, kernel, DUNNAGE_LIST(1),
                                        DUNNAGE_OPTIONS(dunnage_launch_options, .constants = flags,
                                                        .constants_size = sizeof flags)));
    }
    assert_ok(dunnage_queue_finish(queue));
    assert_true(begun[0] && begun[1]);
    dunnage_kernel_release(kernel);
    dunnage_queue_release(queue);
    close_test_device(&on);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ordinary_shader_is_ordered_with_ops),
        cmocka_unit_test(a_view_of_any_strides_and_an_address),
        cmocka_unit_test(a_kernel_is_a_node_of_a_graph),
        cmocka_unit_test(bad_kernels_are_refused),
        cmocka_unit_test(a_view_or_an_address_with_no_parameter_is_refused),
        cmocka_unit_test(bad_launches_are_refused),
        cmocka_unit_test(a_profile_limits_what_can_be_bound),
        cmocka_unit_test(on_the_cpu_independent_kernels_run_side_by_side),
    };
    return RUN_ON_DEVICES(tests);
}
