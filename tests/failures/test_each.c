/* Each allocation fails in turn, and the device is lost at each submission in turn. The outcome
 * must be an error or the right answer, with nothing leaked, and a device that is not lost must go
 * on. */
#include "base/status.h"
#include "base/workspace.h"
#include "failures/engine.h"
#include "failures/faults.h"
#include "support/devices.h"
#include "support/profiles.h"

#include <stdlib.h>
#include <string.h>

/* ---- A small model, y = relu(x W + b), as protobuf ---- */

typedef struct message {
    uint8_t bytes[2048];
    size_t size;
} message;

static void put_varint(message *to, size_t value)
{
    for (; value >= 0x80; value >>= 7)
        to->bytes[to->size++] = (uint8_t)(value | 0x80);
    to->bytes[to->size++] = (uint8_t)value;
}

static message number(message to, size_t field, size_t value)
{
    put_varint(&to, field << 3);
    put_varint(&to, value);
    return to;
}

static message data(message to, size_t field, const void *bytes, size_t size)
{
    put_varint(&to, field << 3 | 2);
    put_varint(&to, size);
    memcpy(to.bytes + to.size, bytes, size);
    to.size += size;
    return to;
}

static message text(message to, size_t field, const char *value)
{
    return data(to, field, value, strlen(value));
}

static message nest(message to, size_t field, message inner)
{
    return data(to, field, inner.bytes, inner.size);
}

static const message empty;

static message node(const char *op, const char *a, const char *b, const char *output)
{
    const message inputs = b ? text(text(empty, 1, a), 1, b) : text(empty, 1, a);
    return text(text(inputs, 2, output), 4, op);
}

static message matrix(const char *name, size_t rows, const float *values)
{
    const message shaped = number(number(number(empty, 1, rows), 1, 2), 2, 1);
    return data(text(shaped, 8, name), 9, values, rows * 2 * sizeof *values);
}

static message port(const char *name)
{
    const message two = number(empty, 1, 2), shape = nest(nest(empty, 1, two), 1, two);
    return nest(text(empty, 1, name), 2, nest(empty, 1, nest(number(empty, 1, 1), 2, shape)));
}

static message small_model(void)
{
    message graph = nest(empty, 1, node("MatMul", "x", "W", "product"));
    graph = nest(graph, 1, node("Add", "product", "b", "sum"));
    graph = nest(graph, 1, node("Relu", "sum", NULL, "y"));
    graph = nest(graph, 5, matrix("W", 2, (float[]){1, 2, 3, -4}));
    graph = nest(graph, 5, matrix("b", 1, (float[]){10, 1}));
    graph = nest(nest(graph, 11, port("x")), 12, port("y"));
    return nest(nest(number(empty, 1, 8), 7, graph), 8, number(empty, 2, 13));
}

/* ---- A decoder. Its queries are zero, so y is the mean of the values that the mask leaves. ----
 */

/* [1, 1, symbol, 1], or with the symbol on the last axis. */
static message open_port(const char *name, const char *symbol, int open_axis)
{
    message shape = empty;
    for (int axis = 0; axis < 4; axis++)
        shape = nest(shape, 1, axis == open_axis ? text(empty, 2, symbol) : number(empty, 1, 1));
    return nest(text(empty, 1, name), 2, nest(empty, 1, nest(number(empty, 1, 1), 2, shape)));
}

static message branches(message node, message first, message second)
{
    node = nest(node, 5, nest(text(empty, 1, "then_branch"), 6, first));
    return nest(node, 5, nest(text(empty, 1, "else_branch"), 6, second));
}

/* A merged one has the same nodes in both branches of an If. */
static message small_decoder(bool merged)
{
    const message axis = number(text(empty, 1, "axis"), 3, 2);
    const message order = data(text(empty, 1, "perm"), 8, (uint8_t[]){0, 1, 3, 2}, 4);
    message graph = nest(empty, 1, nest(node("Concat", "past_k", "x", "present_k"), 5, axis));
    graph = nest(graph, 1, nest(node("Concat", "past_v", "x", "present_v"), 5, axis));
    graph = nest(graph, 1, node("Shape", "present_k", NULL, "shape"));
    graph = nest(graph, 1, node("Reshape", "present_v", "shape", "v"));
    graph = nest(graph, 1, nest(node("Transpose", "present_k", NULL, "k"), 5, order));
    graph = nest(graph, 1, node("Sub", "x", "x", "q"));
    graph = nest(graph, 1, node("MatMul", "q", "k", "s"));
    graph = nest(graph, 1, node("Neg", "mask", NULL, "bias"));
    graph = nest(graph, 1, node("Add", "s", "bias", "masked"));
    graph = nest(graph, 1, node("Softmax", "masked", NULL, "p"));
    graph = nest(graph, 1, node("MatMul", "p", "v", "mean"));
    graph = nest(graph, 1, node("Add", "mean", "past_x", "y"));
    graph = nest(graph, 1, node("Neg", "x", NULL, "present_x"));
    const char *const inputs[] = {"past_k", "past_v", "past_x", "x", "mask"};
    const char *const outputs[] = {"present_k", "present_v", "present_x", "y"};
    for (int i = 0; i < 4; i++)
        graph = nest(graph, 12, text(empty, 1, outputs[i]));
    if (merged) {
        message choice = branches(node("If", "use_cache_branch", NULL, outputs[0]), graph, graph);
        const message truth = nest(empty, 1, number(empty, 1, 9));
        graph = nest(empty, 11, nest(text(empty, 1, "use_cache_branch"), 2, truth));
        for (int i = 0; i < 4; i++) {
            choice = i ? text(choice, 2, outputs[i]) : choice;
            graph = nest(graph, 12, text(empty, 1, outputs[i]));
        }
        graph = nest(graph, 1, choice);
    }
    for (int i = 0; i < 5; i++)
        graph = nest(graph, 11,
                     open_port(inputs[i], i < 2 ? "past" : "total",
                               i < 2    ? 2
                               : i == 4 ? 3
                                        : -1));
    return nest(nest(number(empty, 1, 8), 7, graph), 8, number(empty, 2, 13));
}

/* ---- A loop, which doubles x and joins two copies of it until its sum passes 100. ---- */

static message small_loop(void)
{
    const message axis = number(text(empty, 1, "axis"), 3, 0);
    const message shaped = text(number(empty, 2, 1), 8, "limit");
    message body = nest(empty, 1, node("Add", "v", "v", "twice"));
    body = nest(body, 1, node("SequenceConstruct", "twice", "x", "both"));
    body = nest(body, 1, nest(node("ConcatFromSequence", "both", NULL, "w"), 5, axis));
    body = nest(body, 1, node("ReduceSum", "w", NULL, "sum"));
    body = nest(body, 1, node("Less", "sum", "limit", "more"));
    const char *const names[] = {"i", "c", "v", "more", "w", "sum"};
    for (size_t i = 0; i < 6; i++)
        body = nest(body, 11 + i / 3, text(empty, 1, names[i]));

    const message loop = text(text(node("Loop", "", "", "y"), 1, "x"), 2, "sums");
    message graph = nest(empty, 1, nest(loop, 5, nest(text(empty, 1, "body"), 6, body)));
    graph = nest(graph, 5, data(shaped, 9, &(float){100}, sizeof(float)));
    const message any_floats = nest(empty, 1, number(empty, 1, 1));
    graph = nest(graph, 11, nest(text(empty, 1, "x"), 2, any_floats));
    graph = nest(nest(graph, 12, text(empty, 1, "y")), 12, text(empty, 1, "sums"));
    return nest(nest(number(empty, 1, 8), 7, graph), 8, number(empty, 2, 13));
}

/* ---- Scenarios. Each returns the first failure, or checks its answer. ---- */

static dunnage_status load_and_run(const test_device *on)
{
    const message file = small_model();
    const float x[] = {1, 0, 1, 1}, expected[] = {11, 3, 14, 0};
    const dunnage_model_input input = {sizeof input, "x", DUNNAGE_FLOAT32, DUNNAGE_LIST(2, 2),
                                       .data = x};
    dunnage_model *model = NULL;
    dunnage_runner *runner = NULL;
    dunnage_program *program = NULL;
    dunnage_status status = dunnage_model_parse(file.bytes, file.size, NULL, &model);
    AND(dunnage_runner_create(on->device, model, NULL, &runner));
    for (int run = 0; run < 2; run++) {
        float y[4];
        AND(dunnage_runner_run(on->queue, runner, 1, &input, &program));
        AND(dunnage_tensor_read(on->queue, dunnage_program_output(program, 0), y, sizeof y));
        if (!status)
            assert_memory_equal(y, expected, sizeof y);
    }
    dunnage_runner_release(runner);
    dunnage_model_release(model);
    return status;
}

static dunnage_status loop_until_done(const test_device *on)
{
    const message file = small_loop();
    const float x[] = {1, 2}, expected[] = {9, 21, 45, 93, 189};
    const dunnage_model_input input = {sizeof input, "x", DUNNAGE_FLOAT32, DUNNAGE_LIST(2),
                                       .data = x};
    const dunnage_runner_compute_options only = {sizeof only, 1,
                                                 .output_names = (const char *[]){"sums"}};
    dunnage_model *model = NULL;
    dunnage_runner *runner = NULL;
    dunnage_program *program = NULL;
    dunnage_tensor *sums = NULL;
    float found[2][5];
    dunnage_status status = dunnage_model_parse(file.bytes, file.size, NULL, &model);
    AND(dunnage_runner_create(on->device, model, NULL, &runner));
    AND(dunnage_runner_compute(on->queue, runner, 1, &input, &only, &sums));
    AND(dunnage_runner_run(on->queue, runner, 1, &input, &program));
    AND(dunnage_tensor_read(on->queue, sums, found[0], sizeof expected));
    AND(dunnage_tensor_read(on->queue, dunnage_program_output(program, 1), found[1],
                            sizeof expected));
    for (int i = 0; !status && i < 2; i++)
        assert_memory_equal(found[i], expected, sizeof expected);
    dunnage_tensor_release(sums);
    dunnage_runner_release(runner);
    dunnage_model_release(model);
    return status;
}

/* The mask hides the second token, and y is less the last x. */
static dunnage_status decode_once(const test_device *on, dunnage_state *state, float x,
                                  float expected)
{
    const float mask[] = {0, 1000, 0};
    const int64_t length = dunnage_state_length(state);
    const dunnage_model_input inputs[] = {
        {sizeof *inputs, "x", DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 1, 1, 1), .data = &x},
        {sizeof *inputs, "mask", DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 1, 1, length + 1), .data = mask},
    };
    dunnage_program *program = NULL;
    float y = 0;
    dunnage_status status = dunnage_state_run(on->queue, state, 2, inputs, &program);
    if (!status &&
        (status = dunnage_tensor_read(on->queue, dunnage_program_output(program, 0), &y, sizeof y)))
        dunnage_state_undo(state);
    AND(dunnage_state_wait(state));
    assert_true(status || y == expected);
    assert_int_equal(dunnage_state_length(state), length + !status);
    return status;
}

/* Only one allocation fails, so a second try gives the right answer if the state is as it was. */
static dunnage_status decode(const test_device *on, dunnage_state *state, float x, float expected)
{
    const dunnage_status status = decode_once(on, state, x, expected);
    assert_true(!status || !decode_once(on, state, x, expected));
    return status;
}

static dunnage_status decode_either(const test_device *on, bool merged)
{
    const message file = small_decoder(merged);
    dunnage_model *model = NULL;
    dunnage_runner *runner = NULL;
    dunnage_state *state = NULL, *fork = NULL;
    dunnage_status status = dunnage_model_parse(file.bytes, file.size, NULL, &model);
    AND(dunnage_runner_create(on->device, model, NULL, &runner));
    AND(dunnage_state_create(runner, NULL, &state));
    dunnage_runner_release(runner);
    dunnage_model_release(model);
    AND(decode(on, state, 8, 8));
    AND(decode(on, state, 1, 8 - 8));
    AND(dunnage_state_fork(state, &fork));
    AND(decode(on, fork, 2, 5 - 1));
    AND(decode(on, state, 4, 6 - 1));
    dunnage_state_release(state);
    dunnage_state_release(fork);
    return status;
}

static dunnage_status decode_and_fork(const test_device *on)
{
    return decode_either(on, false);
}

static dunnage_status decode_merged(const test_device *on)
{
    return decode_either(on, true);
}

static dunnage_status pass_on(void *context, dunnage_queue *queue, dunnage_tensor *const *inputs,
                              dunnage_tensor **outputs)
{
    DN_TRY(dunnage_queue_transfer(queue, inputs[0], context));
    return dunnage_queue_transfer(queue, context, outputs[0]);
}

/* From the caller's memory through shared memory, a stream and an arena. */
static dunnage_status use_every_memory(const test_device *on)
{
    enum { SIZE = 256 << 10 };
    static _Alignas(65536) uint8_t sent[SIZE], received[SIZE];
    memset(sent, sent[0] + 1, SIZE);
    const int64_t size = SIZE;
    const dunnage_port frame = {sizeof frame, NULL, DUNNAGE_UINT8, 1, &size};
    dunnage_tensor *lent = NULL, *shared = NULL, *cut = NULL;
    dunnage_arena *arena = NULL;
    dunnage_stream *stream = NULL;
    dunnage_status status = dunnage_arena_create(on->device, SIZE, &arena);
    AND(dunnage_tensor_create(on->device, DUNNAGE_UINT8, 1, &size,
                              DUNNAGE_OPTIONS(dunnage_tensor_options, .arena = arena), &cut));
    AND(dunnage_tensor_create(
        on->device, DUNNAGE_UINT8, 1, &size,
        DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = DUNNAGE_MEMORY_SHARED), &shared));
    AND(dunnage_tensor_wrap_host(on->device, DUNNAGE_UINT8, 1, &size, NULL, sent, NULL, &lent));
    AND(dunnage_stream_create(on->device, 1, &frame, 1, &frame, NULL, &stream));
    AND(dunnage_queue_transfer(on->queue, lent, dunnage_stream_input(stream, 0)));
    AND(dunnage_stream_submit(stream, pass_on, cut));
    AND(dunnage_stream_receive(stream));
    AND(dunnage_queue_transfer(on->queue, dunnage_stream_output(stream, 0), shared));
    AND(dunnage_tensor_read(on->queue, shared, received, SIZE));
    assert_true(status || memcmp(sent, received, SIZE) == 0);
    dunnage_stream_release(stream);
    dunnage_arena_release(arena);
    dunnage_tensor_release(lent);
    dunnage_tensor_release(shared);
    dunnage_tensor_release(cut);
    return status;
}

/* Both ops take stages, with temporaries between them. */
static dunnage_status sum_and_sort(const test_device *on)
{
    enum { LENGTH = 9000, K = 1500 };
    dunnage_tensor *ones = NULL, *sums = NULL, *values = NULL, *indices = NULL;
    int32_t largest[K];
    dunnage_status status =
        dunnage_tensor_create(on->device, DUNNAGE_INT32, DUNNAGE_LIST(LENGTH), NULL, &ones);
    AND(dunnage_op_fill(on->queue, ones, dunnage_integer(1)));
    AND(dunnage_op_cumsum(on->queue, ones, 0, NULL, &sums));
    AND(dunnage_tensor_clear_error(on->queue, sums));
    AND(dunnage_op_top_k(on->queue, sums, 0, K, NULL, &values, &indices));
    assert_true(!values == !indices);
    AND(dunnage_tensor_read(on->queue, values, largest, sizeof largest));
    assert_true(status || (largest[0] == LENGTH && largest[K - 1] == LENGTH - K + 1));
    dunnage_tensor_release(ones);
    dunnage_tensor_release(sums);
    dunnage_tensor_release(values);
    dunnage_tensor_release(indices);
    return status;
}

/* Both ops copy their operands into the form that their jobs take. */
static dunnage_status recur_and_suppress(const test_device *on)
{
    dunnage_tensor *x = NULL, *weights = NULL, *scores = NULL;
    dunnage_tensor *outputs = NULL, *boxes = NULL, *chosen = NULL;
    int32_t numbers[2];
    dunnage_status status =
        dunnage_tensor_create(on->device, DUNNAGE_FLOAT16, DUNNAGE_LIST(3, 1, 2, 16), NULL, &x);
    AND(dunnage_tensor_create(on->device, DUNNAGE_FLOAT16, DUNNAGE_LIST(1, 16, 4), NULL, &weights));
    AND(dunnage_op_fill(on->queue, x, dunnage_real(1)));
    AND(dunnage_op_fill(on->queue, weights, dunnage_real(0.5)));
    AND(dunnage_op_recurrence(on->queue, DUNNAGE_CELL_LSTM, x, weights, NULL, &outputs, &boxes,
                              NULL));
    assert_true(!outputs == !boxes);
    AND(dunnage_tensor_create(on->device, DUNNAGE_FLOAT16, DUNNAGE_LIST(1, 1, 2), NULL, &scores));
    AND(dunnage_op_fill(on->queue, scores, dunnage_real(1)));
    AND(dunnage_op_nms(on->queue, boxes, scores, 0.5F, 2, NULL, &chosen));
    AND(dunnage_tensor_read(on->queue, chosen, numbers, sizeof numbers));
    assert_true(status || (numbers[0] == 0 && numbers[1] == 1));
    dunnage_tensor *const all[] = {x, weights, scores, outputs, boxes, chosen};
    for (size_t i = 0; i < DN_COUNT_OF(all); i++)
        dunnage_tensor_release(all[i]);
    return status;
}

/* In a scope, by a resize with few taps on one axis and many on the other, to a second device. */
static dunnage_status resize_and_send(const test_device *on)
{
    dunnage_device *other = NULL;
    dunnage_queue *there = NULL;
    dunnage_scope *scope = NULL;
    dunnage_status status = dunnage_device_open(on->id, NULL, &other);
    AND(dunnage_queue_create(other, NULL, &there));
    AND(dunnage_scope_create(on->queue, NULL, &scope));
    if (!status) {
        dunnage_tensor *x = DUNNAGE_OP(scope, scalar, DUNNAGE_UINT8, dunnage_integer(7));
        x = DUNNAGE_OP(scope, resize, DUNNAGE_VIEW(scope, broadcast, x, DUNNAGE_LIST(2, 9)),
                       DUNNAGE_LIST(3, 1),
                       DUNNAGE_OPTIONS(dunnage_resize_options, .mode = DUNNAGE_RESIZE_LINEAR,
                                       .coordinates = DUNNAGE_COORDINATES_TF_CROP_AND_RESIZE,
                                       .antialias = true));
        x = DUNNAGE_MAKE(scope, dunnage_tensor_send, on->queue, x, there);
        uint8_t got[3] = {0};
        if (DUNNAGE_TRY(scope, dunnage_tensor_read(there, x, got, sizeof got)))
            assert_memory_equal(got, "\7\7\7", sizeof got);
        status = dunnage_scope_check(scope);
    }
    dunnage_scope_release(scope);
    dunnage_queue_release(there);
    dunnage_device_release(other);
    return status;
}

typedef dunnage_status scenario(const test_device *on);

static void fail_in_turn(const test_device *like, scenario *run, fault_kind kind)
{
    /* The discrete profile takes the longest paths. */
    const bool vulkan = strcmp(like->id, "cpu") != 0;
    if (!vulkan && kind != FAULT_HOST)
        skip();
    const dunnage_device_options options = {
        sizeof options, 2,
        .profile = vulkan && !like->profile ? test_profile("discrete") : like->profile};
    /* Hundreds of second tries, each compiling the model's shaders, would take too long. */
    const bool try_again = !vulkan || kind != FAULT_HOST || run != load_and_run;
    /* A real driver takes a good part of a second to open each turn's device, so it gets a sample.
     */
    const long stride = kind != FAULT_LOSS && is_real_gpu(like) ? 7 : 1;
    const long live = fault_live_objects();
    long turn = 0, errors = 0;
    for (bool struck = true; struck; turn += stride) {
        test_device on = {0};
        dn_message_set("%s", "");
        fault_arm(kind, turn);
        dunnage_status status = dunnage_device_open(like->id, &options, &on.device);
        AND(dunnage_queue_create(on.device, NULL, &on.queue));
        AND(run(&on));
        struck = fault_disarm();

        errors += status != DUNNAGE_OK;
        const dunnage_status due = kind == FAULT_LOSS ? DUNNAGE_DEVICE_LOST : DUNNAGE_OUT_OF_MEMORY;
        if (status ? !struck || status != due || !*dunnage_error_message()
                   : struck && kind == FAULT_LOSS)
            fail_msg("turn %ld: status %d \"%s\"", turn, status, dunnage_error_message());
        if (status && on.queue && kind == FAULT_LOSS)
            assert_fails(dunnage_queue_finish(on.queue), DUNNAGE_DEVICE_LOST, "lost");
        else if (status && on.queue && try_again && run(&on))
            fail_msg("turn %ld: afterwards, \"%s\"", turn, dunnage_error_message());
        close_test_device(&on);
        if (fault_live_objects() != live)
            fail_msg("turn %ld: %ld objects leaked", turn, fault_live_objects() - live);
    }
    print_message("%ld failures gave %ld errors\n", turn / stride - 1, errors);
    assert_true(errors > 0);
}

#define IN_TURN(name, run, kind)                                                                   \
    static void name(void **state)                                                                 \
    {                                                                                              \
        fail_in_turn(*state, run, kind);                                                           \
    }

IN_TURN(a_model_without_host_memory, load_and_run, FAULT_HOST)
IN_TURN(a_model_without_driver_memory, load_and_run, FAULT_DRIVER)
IN_TURN(a_model_on_a_lost_device, load_and_run, FAULT_LOSS)
IN_TURN(transfers_without_host_memory, use_every_memory, FAULT_HOST)
IN_TURN(transfers_without_driver_memory, use_every_memory, FAULT_DRIVER)
IN_TURN(transfers_on_a_lost_device, use_every_memory, FAULT_LOSS)
IN_TURN(an_engine_without_host_memory, act_as_an_engine, FAULT_HOST)
IN_TURN(an_engine_without_driver_memory, act_as_an_engine, FAULT_DRIVER)
IN_TURN(an_engine_on_a_lost_device, act_as_an_engine, FAULT_LOSS)
IN_TURN(a_cache_on_a_lost_device, use_a_cache, FAULT_LOSS)

/* On Vulkan each turn would compile five shaders, to take the same paths through the ops. */
static void stages_without_host_memory(void **state)
{
    const test_device *on = *state;
    if (strcmp(on->id, "cpu") != 0)
        skip();
    fail_in_turn(on, sum_and_sort, FAULT_HOST);
    fail_in_turn(on, recur_and_suppress, FAULT_HOST);
    fail_in_turn(on, resize_and_send, FAULT_HOST);
}

static void a_state_without_host_memory(void **state)
{
    const test_device *on = *state;
    if (strcmp(on->id, "cpu") != 0)
        skip();
    fail_in_turn(on, decode_and_fork, FAULT_HOST);
}

static void control_flow_without_host_memory(void **state)
{
    const test_device *on = *state;
    if (strcmp(on->id, "cpu") != 0)
        skip();
    fail_in_turn(on, loop_until_done, FAULT_HOST);
    fail_in_turn(on, decode_merged, FAULT_HOST);
}

/* Each turn would compile its shaders anew, so on Vulkan it is cache_model that fails allocations.
 */
static void a_cache_without_host_memory(void **state)
{
    if (strcmp(((const test_device *)*state)->id, "cpu") != 0)
        skip();
    fail_in_turn(*state, use_a_cache, FAULT_HOST);
}

static void a_precision_without_host_memory(void **state)
{
    if (strcmp(((const test_device *)*state)->id, "cpu") != 0)
        skip();
    fail_in_turn(*state, run_narrow, FAULT_HOST);
}

static void a_budget_without_host_memory(void **state)
{
    if (strcmp(((const test_device *)*state)->id, "cpu") != 0)
        skip();
    fail_in_turn(*state, run_under_a_budget, FAULT_HOST);
}

int main(void)
{
    /* With no cache file, every turn makes the same calls. */
    setenv("DUNNAGE_CACHE_DIR", "", 1);
    /* A thread keeps its workspace until it ends, which is no leak. */
    dn_workspace_give_back(dn_workspace_take(1));
    cmocka_set_test_filter(getenv("DUNNAGE_TEST_ONLY"));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transfers_without_host_memory),
        cmocka_unit_test(transfers_without_driver_memory),
        cmocka_unit_test(transfers_on_a_lost_device),
        cmocka_unit_test(an_engine_without_host_memory),
        cmocka_unit_test(an_engine_without_driver_memory),
        cmocka_unit_test(an_engine_on_a_lost_device),
        cmocka_unit_test(a_cache_without_host_memory),
        cmocka_unit_test(a_precision_without_host_memory),
        cmocka_unit_test(a_budget_without_host_memory),
        cmocka_unit_test(a_cache_on_a_lost_device),
        cmocka_unit_test(a_model_without_host_memory),
        cmocka_unit_test(a_model_without_driver_memory),
        cmocka_unit_test(a_model_on_a_lost_device),
        cmocka_unit_test(stages_without_host_memory),
        cmocka_unit_test(a_state_without_host_memory),
        cmocka_unit_test(control_flow_without_host_memory),
    };
    return RUN_ON_DEVICES(tests);
}
