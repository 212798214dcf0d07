/* In a program on a GPU, a product of a few rows shares its launch with the one that gates it. */
#include "support/check_move.h"
#include "support/reals.h"
#include "support/sketch.h"

enum { DEPTH = 288, BLOCKS = DEPTH / 32, BLOCK_BYTES = 18 };

typedef enum weights_kind { AS_STORED, IN_PANELS, IN_BLOCKS } weights_kind;

typedef struct pair_case {
    weights_kind gate, up;
    int64_t rows, columns;
    bool narrow;     /* The result is bfloat16, and so does not take the gate's memory. */
    bool reversed;   /* Each column is gated by another. */
    bool own_inputs; /* The products have one each. */
    bool paired;
} pair_case;

/* Q4_0 with a scale of 1, and levels that differ from call to call. */
static tensor make_blocks(sketch *s, int64_t columns)
{
    const size_t size = (size_t)columns * BLOCKS * BLOCK_BYTES;
    uint8_t *bytes = test_malloc(size);
    for (size_t i = 0; i < size; i++) {
        const uint8_t levels = (uint8_t)((i + s->random) * 2654435761U >> 13);
        bytes[i] = i % BLOCK_BYTES == 0 ? 0 : i % BLOCK_BYTES == 1 ? 0x3c : levels;
    }
    tensor stored = sketch_ordinary(s, DUNNAGE_UINT8, DUNNAGE_LIST(columns, BLOCKS * BLOCK_BYTES));
    assert_ok(dunnage_tensor_write(s->device->queue, stored, bytes, size));
    test_free(bytes);
    return SKETCH(s, dunnage_tensor_with_packing, stored, "Q4_0");
}

static tensor project(sketch *s, tensor x, weights_kind kind, int64_t columns)
{
    const int64_t shape[] = {columns, DEPTH};
    tensor w = kind == IN_BLOCKS   ? make_blocks(s, columns)
               : kind == IN_PANELS ? sketch_constant(s, DUNNAGE_FLOAT16, 2, shape)
                                   : sketch_ordinary(s, DUNNAGE_FLOAT16, 2, shape);
    w = SKETCH(s, dunnage_tensor_permute, w, DUNNAGE_LIST(1, 0));
    return SKETCH(s, dunnage_op_matmul, s->queue, x, w);
}

static void gate(sketch *s, const pair_case *c)
{
    tensor x = sketch_input(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(c->rows, DEPTH));
    tensor gates = sketch_unary(s, DUNNAGE_SILU, project(s, x, c->gate, c->columns));
    if (c->reversed)
        gates = SKETCH(s, dunnage_tensor_slice, gates, 1, -1, INT64_MIN, -1);
    if (c->own_inputs)
        x = sketch_input(s, DUNNAGE_FLOAT32, DUNNAGE_LIST(c->rows, DEPTH));
    tensor y = sketch_binary(s, DUNNAGE_MULTIPLY, project(s, x, c->up, c->columns), gates);
    sketch_output(s,
                  c->narrow ? SKETCH(s, dunnage_op_cast, s->queue, y, DUNNAGE_BFLOAT16, NULL) : y);
}

static uint64_t barriers_so_far(const test_device *on)
{
    dunnage_counters counters = {.struct_size = sizeof counters};
    assert_ok(dunnage_queue_finish(on->queue));
    assert_ok(dunnage_device_get_counters(on->device, &counters));
    return counters.barriers;
}

static void check_pair(const test_device *on, const pair_case *c)
{
    sketch graph = sketch_graph(on, NULL), direct = sketch_direct(on);
    gate(&graph, c);
    gate(&direct, c);
    dunnage_program *program;
    assert_ok(dunnage_graph_compile(graph.graph, &program));
    for (size_t i = 0; i < graph.inputs.count; i++) {
        tensor input = dunnage_program_input(program, i);
        assert_ok(dunnage_op_copy(on->queue, graph.inputs.items[i], &input));
    }
    const uint64_t before = barriers_so_far(on);
    assert_ok(dunnage_program_run(on->queue, program));
    assert_int_equal(barriers_so_far(on) - before, !c->paired || is_cpu_device(on));
    assert_true(sketch_same(on, dunnage_program_output(program, 0), direct.outputs.items[0]));
    dunnage_program_release(program);
    sketch_free(&graph);
    sketch_free(&direct);
}

static void a_gate_needs_no_barrier(void **state)
{
    const pair_case cases[] = {
        {IN_BLOCKS, IN_BLOCKS, 1, is_real_gpu(*state) ? 20011 : 2503, .narrow = true,
         .paired = true},
        {IN_PANELS, IN_PANELS, 1, 200, .paired = true},
        {AS_STORED, AS_STORED, 7, 38, .paired = true},
        {AS_STORED, AS_STORED, 1, 40, .reversed = true},
        {AS_STORED, AS_STORED, 1, 40, .own_inputs = true},
        {AS_STORED, IN_PANELS, 1, 40, .paired = false},
    };
    imitate_gpu(*state, true);
    for (size_t i = 0; i < DN_COUNT_OF(cases); i++)
        check_pair(*state, &cases[i]);
    imitate_gpu(*state, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_gate_needs_no_barrier)};
    return RUN_ON_DEVICES(tests);
}
