/* Graphs that seeded networks seldom are, each under a budget and against its run without one. */
#include "base/array.h"
#include "base/integer.h"
#include "base/pages.h"
#include "support/devices.h"

#include <stdlib.h>
#include <string.h>

enum { ROWS = 64, WIDTH = 256 };

typedef dunnage_tensor *tensor;

typedef struct builder {
    const test_device *on;
    dunnage_graph *graph;
    dunnage_scope *scope;
    tensor captured; /* Float32 [ROWS, WIDTH]. */
} builder;

typedef void (*build_function)(builder *b);

#define OP(...) DUNNAGE_OP(b->scope, __VA_ARGS__)
#define VIEW(...) DUNNAGE_VIEW(b->scope, __VA_ARGS__)
#define INTO(result, op, ...)                                                                      \
    assert_ok(dunnage_op_##op(dunnage_graph_queue(b->graph), __VA_ARGS__, &(tensor){result}))

static tensor input(builder *b, dunnage_dtype dtype, int rank, const int64_t *shape)
{
    return DUNNAGE_MAKE(b->scope, dunnage_graph_add_input, b->graph, "x", dtype, rank, shape);
}

static tensor floats(builder *b)
{
    return input(b, DUNNAGE_FLOAT32, DUNNAGE_LIST(ROWS, WIDTH));
}

static void output(builder *b, tensor y)
{
    assert_ok(dunnage_scope_check(b->scope));
    assert_ok(dunnage_graph_add_output(b->graph, "y", y));
}

/* A kernel that no pass joins with its neighbours. */
static tensor sums(builder *b, tensor x, int axis)
{
    return OP(cumsum, x, axis, NULL);
}

/* ---- Running ---- */

static builder build(const test_device *on, build_function function, dunnage_graph_options options)
{
    builder b = {.on = on};
    options.struct_size = sizeof options;
    options.speeds = DUNNAGE_OPTIONS(dunnage_speeds, .kernel_seconds = 1e-3); /* Few tiles. */
    options.disabled_rewrites |= 1U << DUNNAGE_REWRITE_STATISTICS;
    assert_ok(dunnage_graph_create(on->device, &options, &b.graph));
    assert_ok(dunnage_scope_create(dunnage_graph_queue(b.graph), NULL, &b.scope));
    assert_ok(dunnage_tensor_create(on->device, DUNNAGE_FLOAT32, DUNNAGE_LIST(ROWS, WIDTH), NULL,
                                    &b.captured));
    function(&b);
    return b;
}

static void release(builder *b)
{
    dunnage_scope_release(b->scope);
    dunnage_graph_release(b->graph);
    dunnage_tensor_release(b->captured);
}

/* Small whole numbers, or any bits for a type that is not float32 or int32. */
static void fill(const test_device *on, tensor x)
{
    const size_t size = dunnage_tensor_byte_count(x);
    uint32_t *words = malloc(size + 4);
    assert_non_null(words);
    for (uint32_t i = 0; i <= size / 4; i++) {
        words[i] = i * 2654435769U;
        if (dunnage_tensor_dtype(x) == DUNNAGE_INT32)
            words[i] %= 61;
        if (dunnage_tensor_dtype(x) == DUNNAGE_FLOAT32)
            memcpy(&words[i], &(float){(float)(words[i] % 7)}, 4);
    }
    assert_ok(dunnage_tensor_write(on->queue, x, words, size));
    free(words);
}

/* A hash of the tensor's bytes and of `hash`. */
static uint64_t absorb(const test_device *on, uint64_t hash, tensor x)
{
    const size_t size = dunnage_tensor_byte_count(x);
    uint8_t *bytes = calloc(size + 1, 1);
    assert_non_null(bytes);
    assert_ok(dunnage_tensor_read(on->queue, x, bytes, size));
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    free(bytes);
    return hash;
}

/* Of the outputs and the captured tensor, after each of two runs. */
static uint64_t hash_runs(const builder *b)
{
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(b->graph, &program));
    fill(b->on, b->captured);
    uint64_t hash = 1;
    for (int run = 0; run < 2; run++) {
        for (size_t i = 0; i < dunnage_program_input_count(program); i++)
            fill(b->on, dunnage_program_input(program, i));
        assert_ok(dunnage_program_run(b->on->queue, program));
        for (size_t i = 0; i < dunnage_program_output_count(program); i++)
            hash = absorb(b->on, hash, dunnage_program_output(program, i));
        hash = absorb(b->on, hash, b->captured);
    }
    dunnage_program_release(program);
    return hash;
}

/* With a quarter of its arena, or the least; and with each of parking and recomputing alone. */
static void check(void **state, build_function function)
{
    builder whole = build(*state, function, (dunnage_graph_options){0});
    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_graph_plan(whole.graph, &report));
    const uint64_t expected = hash_runs(&whole);
    release(&whole);

    int fitted = 0;
    for (int parks = 0; parks < 2; parks++) {
        dunnage_graph_options options = {.disabled_rewrites =
                                             parks ? 0 : 1U << DUNNAGE_REWRITE_PARK};
        builder b = build(*state, function, options);
        assert_ok(dunnage_graph_find_least(b.graph, NULL, &options.arena_budget));
        release(&b);
        options.arena_budget = DN_MAX(options.arena_budget, report.arena_bytes / 4);
        if (options.arena_budget >= report.arena_bytes)
            continue;
        b = build(*state, function, options);
        assert_int_equal(hash_runs(&b), expected);
        release(&b);
        fitted++;
    }
    assert_true(fitted > 0);
}

#define CORNER(name)                                                                               \
    static void build_##name(builder *b);                                                          \
    static void name(void **state)                                                                 \
    {                                                                                              \
        check(state, build_##name);                                                                \
    }                                                                                              \
    static void build_##name(builder *b)

/* ---- Corners ---- */

CORNER(updates_in_place)
{
    const tensor x = floats(b), y = sums(b, x, 1);
    INTO(x, binary, DUNNAGE_ADD, x, VIEW(flip, y, DUNNAGE_LIST(0)));
    INTO(VIEW(slice, y, 0, 1, ROWS, 1), copy, VIEW(slice, y, 0, 0, ROWS - 1, 1));
    INTO(VIEW(slice, y, 1, 0, WIDTH, 2), copy, VIEW(slice, x, 1, 1, WIDTH, 2));
    output(b, sums(b, OP(binary, DUNNAGE_SUBTRACT, y, x), 1));
}

CORNER(captured_tensors_that_alias)
{
    const tensor flipped = VIEW(flip, b->captured, DUNNAGE_LIST(0));
    const tensor y = sums(b, OP(binary, DUNNAGE_ADD, floats(b), flipped), 1);
    INTO(b->captured, binary, DUNNAGE_MIN, y, sums(b, y, 1));
    output(b, sums(b, OP(binary, DUNNAGE_ADD, y, flipped), 1));
}

CORNER(outputs_that_are_inputs_or_constants)
{
    static const float table[WIDTH] = {1, 2, 3};
    const tensor x = floats(b), y = sums(b, x, 1);
    floats(b);
    output(b, x);
    output(b, y);
    output(b, y);
    output(b, VIEW(broadcast,
                   DUNNAGE_MAKE(b->scope, dunnage_graph_add_lasting_constant, b->graph,
                                DUNNAGE_FLOAT32, DUNNAGE_LIST(WIDTH), table),
                   DUNNAGE_LIST(ROWS, WIDTH)));
}

/* The first part of the concat is read alone, twice by one node, long before the second is made. */
CORNER(a_skip_into_a_concat)
{
    const tensor skip = sums(b, floats(b), 1);
    tensor y = OP(binary, DUNNAGE_MIN, skip, skip);
    for (int i = 0; i < 6; i++)
        y = OP(binary, DUNNAGE_MIN, sums(b, y, 1), y);
    output(b, sums(b, OP(concat, 2, ((tensor[]){skip, y}), 1, NULL), 1));
}

CORNER(nibbles_in_odd_rows)
{
    const tensor x = input(b, DUNNAGE_INT4, DUNNAGE_LIST(257, 255));
    const tensor turned = OP(roll, VIEW(flip, x, DUNNAGE_LIST(1)), (const int64_t[]){3, 1});
    output(b, OP(cast, sums(b, OP(cast, turned, DUNNAGE_FLOAT32, NULL), 1), DUNNAGE_INT4, NULL));
    output(b, OP(copy, VIEW(permute, turned, DUNNAGE_LIST(1, 0))));
}

CORNER(bitcasts)
{
    const tensor bytes = VIEW(bitcast, sums(b, floats(b), 1), DUNNAGE_UINT8);
    const tensor shifted = OP(copy, VIEW(slice, bytes, 1, 3, 4 * WIDTH - 5, 1));
    output(b, OP(copy, VIEW(flip, VIEW(bitcast, shifted, DUNNAGE_INT64), DUNNAGE_LIST(0, 1))));
    output(b, OP(cast, VIEW(bitcast, shifted, DUNNAGE_UINT4), DUNNAGE_UINT8, NULL));
}

CORNER(empty_tensors)
{
    const tensor x = floats(b), none = input(b, DUNNAGE_FLOAT32, DUNNAGE_LIST(ROWS, 0));
    const tensor product = OP(matmul, none, input(b, DUNNAGE_FLOAT32, DUNNAGE_LIST(0, WIDTH)));
    const tensor padded =
        OP(pad, none, (const int64_t[]){0, 1}, (const int64_t[]){0, WIDTH - 1}, NULL);
    const tensor total = OP(reduce, DUNNAGE_REDUCE_SUM, none, DUNNAGE_LIST(1));
    const tensor joined = OP(concat, 3, ((tensor[]){none, sums(b, x, 1), none}), 1, NULL);
    output(b,
           sums(b, OP(binary, DUNNAGE_ADD, OP(binary, DUNNAGE_ADD, joined, product), padded), 1));
    output(b, total);
    output(b, sums(b, none, 0));
}

/* ---- Bound tensors ---- */

enum { NIBBLES = 1 << 16 };

static void build_nibbles(builder *b)
{
    const tensor x = input(b, DUNNAGE_UINT4, DUNNAGE_LIST(NIBBLES));
    const tensor wide = VIEW(reshape, OP(cast, x, DUNNAGE_FLOAT32, NULL), DUNNAGE_LIST(-1, WIDTH));
    output(b, sums(b, wide, 1));
}

static void a_bound_tensor_may_start_within_a_byte(void **state)
{
    const test_device *on = *state;
    dunnage_graph_options options = {.bind_inputs = true, .bind_outputs = true};
    uint64_t hashes[2];
    for (int fitted = 0; fitted < 2; fitted++) {
        builder built = build(on, build_nibbles, options), *b = &built;
        dunnage_program *program;
        assert_ok(dunnage_graph_find_least(b->graph, &options.memory_budget, NULL));
        assert_ok(dunnage_graph_compile(b->graph, &program));
        tensor y = NULL, all = DUNNAGE_MAKE(b->scope, dunnage_tensor_create, on->device,
                                            DUNNAGE_UINT4, DUNNAGE_LIST(NIBBLES + 2), NULL);
        fill(on, all);
        const tensor x = VIEW(slice, all, 0, 1, NIBBLES + 1, 1);
        assert_ok(dunnage_program_run_bound(on->queue, program, 1, &x, 1, &y));
        hashes[fitted] = absorb(on, 1, y);
        dunnage_tensor_release(y);
        dunnage_program_release(program);
        release(b);
    }
    assert_int_equal(hashes[0], hashes[1]);
}

/* ---- Data errors ---- */

enum { COLUMNS = 4096, PLANE_BYTES = ROWS * COLUMNS * 4 };

/* Its tiles are columns, so their shares interleave, and the weights cross between them. */
static void build_lookup(builder *b)
{
    static const float zeros[ROWS * COLUMNS];
    const tensor weights = DUNNAGE_MAKE(b->scope, dunnage_graph_add_lasting_constant, b->graph,
                                        DUNNAGE_FLOAT32, DUNNAGE_LIST(ROWS, COLUMNS), zeros);
    const tensor indices = input(b, DUNNAGE_INT32, DUNNAGE_LIST(COLUMNS));
    const tensor picked = sums(b, OP(gather, b->captured, indices, 1, NULL), 0);
    output(b, sums(b, OP(binary, DUNNAGE_ADD, picked, weights), 0));
}

static dunnage_status read_last_row(const test_device *on, tensor x)
{
    static float row[COLUMNS];
    tensor last;
    assert_ok(dunnage_tensor_select(x, 0, -1, &last));
    const dunnage_status status = dunnage_tensor_read(on->queue, last, row, sizeof row);
    dunnage_tensor_release(last);
    return status;
}

/* A set of bound tensors is recorded when it comes again, so some of these runs are and some not.
 */
static void check_bad_indices(const test_device *on, dunnage_graph_options options)
{
    static const struct {
        int set, bad_place;
    } runs[] = {{0, 0}, {1, -1}, {0, 0}, {0, -1}, {1, COLUMNS / 2}, {2, -1}};
    builder built = build(on, build_lookup, options), *b = &built;
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(b->graph, &program));
    fill(on, b->captured);
    const bool bound = options.bind_inputs;
    tensor sets[3], y = dunnage_tensor_retain(dunnage_program_output(program, 0));
    for (size_t i = 0; i < DN_COUNT_OF(sets); i++)
        sets[i] = bound ? DUNNAGE_MAKE(b->scope, dunnage_tensor_create, on->device, DUNNAGE_INT32,
                                       DUNNAGE_LIST(COLUMNS), NULL)
                        : dunnage_program_input(program, 0);
    for (size_t i = 0; i < DN_COUNT_OF(runs); i++) {
        int32_t indices[COLUMNS] = {0};
        if (runs[i].bad_place >= 0)
            indices[runs[i].bad_place] = WIDTH;
        const tensor x = sets[runs[i].set];
        assert_ok(dunnage_tensor_write(on->queue, x, indices, sizeof indices));
        assert_ok(dunnage_program_run_bound(on->queue, program, bound, &x, bound, &y));
        if (runs[i].bad_place >= 0)
            assert_fails(read_last_row(on, y), DUNNAGE_OUT_OF_RANGE, "index 256 is out of range");
        else
            assert_ok(read_last_row(on, y));
    }
    dunnage_tensor_release(y);
    dunnage_program_release(program);
    release(b);
}

static void a_bad_index_spoils_its_own_run_alone(void **state)
{
    for (int variant = 0; variant < 4; variant++) {
        const bool bound = variant & 1;
        dunnage_graph_options options = {.bind_inputs = bound,
                                         .bind_outputs = bound,
                                         .memory_budget = PLANE_BYTES / 2 * 3,
                                         .pinned_limit = 1,
                                         .disabled_rewrites = 1U << DUNNAGE_REWRITE_PARK};
        if (variant & 2) {
            builder b = build(*state, build_lookup, options);
            assert_ok(dunnage_graph_find_least(b.graph, &options.memory_budget, NULL));
            release(&b);
        }
        check_bad_indices(*state, options);
    }
}

/* ---- No budget ---- */

/* Its inputs and its output each take two thirds of the machine's memory. */
static void build_vast(builder *b)
{
    const int64_t rows = (int64_t)(dn_pages_installed() / 3 * 2 / (WIDTH * sizeof(float)));
    const tensor x = input(b, DUNNAGE_FLOAT32, DUNNAGE_LIST(rows, WIDTH));
    output(b, OP(binary, DUNNAGE_ADD, x, input(b, DUNNAGE_FLOAT32, DUNNAGE_LIST(rows, WIDTH))));
}

static void nothing_is_parked_unasked_in_memory_that_the_host_lacks(void **state)
{
    if (strcmp(((const test_device *)*state)->id, "cpu") != 0)
        skip();
    builder b = build(*state, build_vast, (dunnage_graph_options){0});
    dunnage_graph_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_graph_plan(b.graph, &report));
    assert_false(report.fitted);
    release(&b);

    b = build(*state, build_vast, (dunnage_graph_options){.memory_budget = report.peak_bytes / 4});
    assert_ok(dunnage_graph_plan(b.graph, &report));
    assert_int_equal(report.parked_bytes, report.whole_peak_bytes / 2 * 3);
    release(&b);
}

int main(void)
{
    /* A device without a bus, and one with. */
    setenv("DUNNAGE_TEST_DEVICES", "cpu,vulkan@discrete", 0);
    cmocka_set_test_filter(getenv("DUNNAGE_TEST_ONLY"));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(updates_in_place),
        cmocka_unit_test(captured_tensors_that_alias),
        cmocka_unit_test(outputs_that_are_inputs_or_constants),
        cmocka_unit_test(a_skip_into_a_concat),
        cmocka_unit_test(nibbles_in_odd_rows),
        cmocka_unit_test(bitcasts),
        cmocka_unit_test(empty_tensors),
        cmocka_unit_test(a_bad_index_spoils_its_own_run_alone),
        cmocka_unit_test(a_bound_tensor_may_start_within_a_byte),
        cmocka_unit_test(nothing_is_parked_unasked_in_memory_that_the_host_lacks),
    };
    return RUN_ON_DEVICES(tests);
}
