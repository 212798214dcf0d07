/* Graphs whose weights stay as they are stored, against the same ops called directly. Memory is
 * poisoned, so that a scale or a block that ended too early shows. */
#include "support/check_move.h"
#include "support/sketch.h"

#define F32 DUNNAGE_FLOAT32
#define F16 DUNNAGE_FLOAT16

enum { WORDS = 35, WIDTH = 256, BLOCK = 32, BLOCKS = WIDTH / BLOCK, Q8_0_BYTES = 34 };

/* [WORDS, WIDTH] in Q8_0. The graph itself puts the blocks together, from other types. */
static tensor new_table(sketch *s)
{
    tensor parts[] = {sketch_constant(s, F16, DUNNAGE_LIST(WORDS, BLOCKS, 1)),
                      sketch_constant(s, DUNNAGE_INT8, DUNNAGE_LIST(WORDS, BLOCKS, BLOCK))};
    for (size_t i = 0; i < DN_COUNT_OF(parts); i++)
        parts[i] = SKETCH(s, dunnage_tensor_bitcast, parts[i], DUNNAGE_UINT8);
    tensor bytes = SKETCH(s, dunnage_op_concat, s->queue, DN_COUNT_OF(parts), parts, 2, NULL);
    bytes = SKETCH(s, dunnage_op_reshape, s->queue, bytes, DUNNAGE_LIST(WORDS, -1));
    return SKETCH(s, dunnage_tensor_with_packing, bytes, "Q8_0");
}

/* The same shape in int4, with scales that each run computes. */
static tensor new_quantized(sketch *s)
{
    tensor levels = sketch_constant(s, DUNNAGE_INT4, DUNNAGE_LIST(WORDS, WIDTH));
    tensor scale =
        sketch_unary(s, DUNNAGE_NEGATE, sketch_input(s, F32, DUNNAGE_LIST(WORDS, BLOCKS)));
    return SKETCH(s, dunnage_tensor_with_quantization, levels,
                  DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale, .axis = 1, .block = BLOCK));
}

static tensor transposed(sketch *s, tensor x)
{
    return SKETCH(s, dunnage_tensor_permute, x, DUNNAGE_LIST(1, 0));
}

static tensor multiply(sketch *s, tensor a, tensor b)
{
    return SKETCH(s, dunnage_op_matmul, s->queue, a, b);
}

static void add_products(sketch *s, int64_t rows)
{
    tensor table = new_table(s), words = sketch_input(s, DUNNAGE_INT32, 1, &rows);
    tensor x = SKETCH(s, dunnage_op_gather, s->queue, table, words, 0, NULL);
    x = SKETCH(s, dunnage_op_dequantize, s->queue, x, F32);
    tensor right = multiply(s, x, transposed(s, table));
    tensor left = transposed(s, multiply(s, new_quantized(s), transposed(s, x)));
    tensor parts[] = {sketch_binary(s, DUNNAGE_ADD, left, right),
                      sketch_unary(s, DUNNAGE_RELU, left)};
    sketch_output(s, SKETCH(s, dunnage_op_concat, s->queue, DN_COUNT_OF(parts), parts, 1, NULL));

    tensor narrow = sketch_constant(s, F16, DUNNAGE_LIST(WORDS, WIDTH));
    tensor y = multiply(s, narrow, sketch_input(s, F16, DUNNAGE_LIST(WIDTH, rows)));
    tensor bias = sketch_constant(s, F16, DUNNAGE_LIST(WORDS, 1));
    sketch_output(s, sketch_binary(s, DUNNAGE_ADD, y, bias));
}

static void few_rows(sketch *s)
{
    add_products(s, 3);
}

static void many_rows(sketch *s)
{
    add_products(s, 19);
}

static void any_passes_may_be_off(void **state)
{
    test_device on = reopen_test_device(*state, (dunnage_device_options){.debug_memory = true});
    const unsigned all = (2U << DUNNAGE_PASS_BARRIERS) - 1;
    for (unsigned off = 0; off <= all; off++) {
        /* A software device compiles too slowly for every set. */
        if (!is_cpu_device(&on) && off != 0 && off != all)
            continue;
        sketch_check(&on, __builtin_parity(off) ? many_rows : few_rows,
                     DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = off));
    }
    close_test_device(&on);
}

static void a_placeholder_keeps_the_bytes_of_a_packed_input(void **state)
{
    sketch s = sketch_graph(*state, NULL);
    tensor bytes = sketch_input(&s, DUNNAGE_UINT8, DUNNAGE_LIST(128, Q8_0_BYTES));
    tensor blocks = SKETCH(&s, dunnage_tensor_with_packing, bytes, "Q8_0");
    sketch_output(
        &s, SKETCH(&s, dunnage_graph_add_placeholder, s.graph, 1, &blocks, F32, DUNNAGE_LIST(64)));
    assert_int_equal(sketch_plan(&s).arena_bytes,
                     sizeof(uint8_t[128][Q8_0_BYTES]) + sizeof(float[64]));
    sketch_free(&s);
}

/* The graph puts these weights in panels, and a direct call leaves them as they are. */
static void floats_in_panels(sketch *s)
{
    static const dunnage_dtype dtypes[] = {F32, F16, DUNNAGE_BFLOAT16};
    for (size_t i = 0; i < DN_COUNT_OF(dtypes); i++) {
        tensor weights = sketch_constant(s, dtypes[i], DUNNAGE_LIST(77, 301));
        for (int64_t rows = 1; rows <= 7; rows++)
            sketch_output(s, multiply(s, sketch_input(s, F32, DUNNAGE_LIST(rows, 77)), weights));
    }
}

static void the_cpu_reads_panels_for_any_few_rows(void **state)
{
    if (!is_cpu_device(*state))
        skip();
    sketch_check(*state, floats_in_panels, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_passes_may_be_off),
        cmocka_unit_test(a_placeholder_keeps_the_bytes_of_a_packed_input),
        cmocka_unit_test(the_cpu_reads_panels_for_any_few_rows),
    };
    return RUN_ON_PROFILES(tests);
}
