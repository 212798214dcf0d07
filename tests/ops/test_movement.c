/* What only the C API shows of views and movement. tests/python holds the ops to NumPy. */
#include "ops/op.h"
#include "support/devices.h"

#include <string.h>

static dunnage_queue *queue;

/* Every tensor of a test, so that it need not release them one by one. */
static dunnage_tensor *held[64];
static size_t held_count;

static int begin(void **state)
{
    queue = ((test_device *)*state)->queue;
    return 0;
}

static int end(void **state)
{
    (void)state;
    for (; held_count > 0; held[held_count] = NULL)
        dunnage_tensor_release(held[--held_count]);
    return 0;
}

/* An empty place for a result, which is then newest(). */
static dunnage_tensor **next(void)
{
    assert_true(held_count < DN_COUNT_OF(held));
    return &held[held_count++];
}

static dunnage_tensor *newest(void)
{
    return held[held_count - 1];
}

#define MADE(call) (assert_ok(call), newest())

static dunnage_tensor *tensor_of(dunnage_dtype dtype, int rank, const int64_t *shape,
                                 const void *data)
{
    dunnage_tensor *tensor =
        MADE(dunnage_tensor_create(dunnage_queue_device(queue), dtype, rank, shape, NULL, next()));
    assert_ok(dunnage_tensor_write(queue, tensor, data, dunnage_tensor_byte_count(tensor)));
    return tensor;
}

static dunnage_tensor *counting(int rank, const int64_t *shape)
{
    int8_t values[64];
    for (size_t i = 0; i < sizeof values; i++)
        values[i] = (int8_t)i;
    return tensor_of(DUNNAGE_INT8, rank, shape, values);
}

static void assert_bytes(const dunnage_tensor *tensor, const void *expected, size_t size)
{
    uint8_t found[256];
    assert_int_equal(dunnage_tensor_byte_count(tensor), size);
    assert_ok(dunnage_tensor_read(queue, tensor, found, size));
    assert_memory_equal(found, expected, size);
}

#define assert_holds(tensor, type, ...)                                                            \
    assert_bytes(tensor, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

static dunnage_tensor *slice(const dunnage_tensor *tensor, int64_t start, int64_t stop,
                             int64_t step)
{
    return MADE(dunnage_tensor_slice(tensor, -1, start, stop, step, next()));
}

static void slices_follow_onnx(void **state)
{
    (void)state;
    dunnage_tensor *x = counting(DUNNAGE_LIST(5));
    assert_holds(slice(x, -1, INT64_MIN, -1), int8_t, 4, 3, 2, 1, 0);
    assert_int_equal(dunnage_tensor_element_count(slice(x, 0, 5, -1)), 0);
    assert_int_equal(dunnage_tensor_element_count(slice(x, 4, -1, -1)), 0);
    assert_holds(slice(x, -10, -10, -1), int8_t, 0);
    assert_holds(slice(x, 1, INT64_MAX, INT64_MAX), int8_t, 1);
    assert_holds(slice(x, INT64_MAX, INT64_MIN, INT64_MIN), int8_t, 4);
    assert_int_equal(dunnage_tensor_element_count(slice(slice(x, 0, 0, 1), -1, INT64_MIN, -1)), 0);
    assert_fails(dunnage_tensor_slice(x, 0, 0, 5, 0, next()), DUNNAGE_INVALID_ARGUMENT,
                 "slice: step is 0");
}

static void flatten_and_split(void **state)
{
    (void)state;
    dunnage_tensor *x = counting(DUNNAGE_LIST(2, 3, 2)), *parts[2] = {0};
    dunnage_tensor *flat = MADE(dunnage_tensor_flatten(x, 1, -1, next()));
    assert_memory_equal(dunnage_tensor_shape(flat), ((int64_t[]){2, 6}), 2 * sizeof(int64_t));
    assert_fails(dunnage_tensor_flatten(slice(x, -1, INT64_MIN, -1), 0, 2, next()),
                 DUNNAGE_UNSUPPORTED, "takes a copy");

    assert_fails(dunnage_tensor_split(flat, 1, 2, (int64_t[]){4, 1}, parts),
                 DUNNAGE_INVALID_ARGUMENT, "add up to 5; expected 6");
    assert_null(parts[0]);
    assert_ok(dunnage_tensor_split(flat, 1, 2, (int64_t[]){5, 1}, parts));
    dunnage_tensor_release(parts[0]);
    assert_holds(*next() = parts[1], int8_t, 5, 11);
}

static void contiguous_copies_only_when_it_must(void **state)
{
    (void)state;
    dunnage_tensor *x = counting(DUNNAGE_LIST(2, 3));
    dunnage_tensor *row = MADE(dunnage_tensor_select(x, 0, 1, next()));
    dunnage_tensor *column = MADE(dunnage_tensor_select(x, 1, 1, next()));
    assert_true(dunnage_tensor_can_overlap(MADE(dunnage_op_contiguous(queue, row, next())), x));
    assert_false(dunnage_tensor_can_overlap(MADE(dunnage_op_contiguous(queue, column, next())), x));
    assert_holds(newest(), int8_t, 1, 4);
}

/* The tasks of one command have no barrier between them. */
static void interleaved_writes_both_land(void **state)
{
    (void)state;
    enum { BYTES = 1 << 17, GUARD = 6 };
    static const struct {
        dunnage_dtype dtype;
        int64_t values[2];
        uint8_t pattern[4];
    } cases[] = {
        {DUNNAGE_UINT4, {0x1, 0x2}, {0x21, 0x21, 0x21, 0x21}},
        {DUNNAGE_UINT8, {0x11, 0x22}, {0x11, 0x22, 0x11, 0x22}},
        {DUNNAGE_UINT16, {0x1111, 0x2222}, {0x11, 0x11, 0x22, 0x22}},
    };
    static uint8_t bytes[BYTES];
    for (size_t c = 0; c < DN_COUNT_OF(cases); c++) {
        const dunnage_dtype dtype = cases[c].dtype;
        const int64_t bits = dunnage_dtype_bits(dtype), guard = GUARD * 8 / bits;
        memset(bytes, 0xee, sizeof bytes);
        dunnage_tensor *x = tensor_of(dtype, DUNNAGE_LIST(BYTES * 8 / bits), bytes);
        dn_task tasks[2];
        for (int i = 0; i < 2; i++) {
            dn_task_move(&tasks[i], slice(x, guard + i, -guard, 2), NULL);
            dn_task_step(&tasks[i],
                         (dn_step){DN_STEP_SET, dtype,
                                   .a = dn_constant(dunnage_integer(cases[c].values[i]), dtype)});
        }
        assert_ok(dn_op_run(queue, 2, tasks));
        assert_ok(dunnage_tensor_read(queue, x, bytes, sizeof bytes));
        for (size_t i = 0; i < BYTES; i++)
            assert_int_equal(bytes[i], i < GUARD || i >= BYTES - GUARD
                                           ? 0xee
                                           : cases[c].pattern[(i - GUARD) % 4]);
    }
}

/* [[0, 1, 2], [3, 4, 5]] in blocks of 2, which means [[-1, 0, 4], [8, 12, 32]]. */
static dunnage_tensor *quantized(void)
{
    dunnage_tensor *scale = tensor_of(DUNNAGE_FLOAT32, DUNNAGE_LIST(2, 2), (float[]){1, 2, 4, 8});
    dunnage_tensor *zero = tensor_of(DUNNAGE_INT8, DUNNAGE_LIST(2, 2), (int8_t[]){1, 0, 1, 1});
    dunnage_tensor *stored = counting(DUNNAGE_LIST(2, 3));
    const dunnage_quantization *blocks = DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale,
                                                         .zero_point = zero, .axis = 1, .block = 2);
    return MADE(dunnage_tensor_with_quantization(stored, blocks, next()));
}

static dunnage_tensor *real(const dunnage_tensor *tensor)
{
    return MADE(dunnage_op_dequantize(queue, tensor, DUNNAGE_DTYPE_DEFAULT, next()));
}

/* Each of these makes parameters of its own, which the sanitizers hold it to releasing. */
static void ops_make_parameters(void **state)
{
    (void)state;
    dunnage_tensor *x = quantized();
    dunnage_tensor *indices = tensor_of(DUNNAGE_INT8, DUNNAGE_LIST(2), (int8_t[]){2, 0});
    assert_holds(real(MADE(dunnage_op_gather(queue, x, indices, 1, NULL, next()))), float, 4, -1,
                 32, 8);
    assert_holds(real(MADE(dunnage_op_roll(queue, x, (int64_t[]){1, 1}, next()))), float, 32, 8, 12,
                 4, -1, 0);
    assert_holds(real(MADE(dunnage_op_tile(queue, x, (int64_t[]){1, 2}, next()))), float, -1, 0, 4,
                 -1, 0, 4, 8, 12, 32, 8, 12, 32);
    assert_holds(real(MADE(dunnage_op_reshape(queue, x, DUNNAGE_LIST(6), next()))), float, -1, 0, 4,
                 8, 12, 32);
    assert_holds(real(MADE(dunnage_op_convert_layout(queue, x, DUNNAGE_LAYOUT_BLOCKED, 4, next()))),
                 float, -1, 0, 4, 0, 8, 12, 32, 0);
    const dunnage_pad_options *sixteen =
        DUNNAGE_OPTIONS(dunnage_pad_options, .value = dunnage_real(16));
    assert_holds(real(MADE(dunnage_op_pad(queue, x, (int64_t[]){0, 1}, (int64_t[]){-1, 0}, sixteen,
                                          next()))),
                 float, 16, -1, 0, 4);
    dunnage_tensor *parts[] = {slice(x, 2, 3, 1), x};
    assert_holds(real(MADE(dunnage_op_concat(queue, 2, parts, 1, NULL, next()))), float, 4, -1, 0,
                 4, 32, 8, 12, 32);

    dunnage_quantization found = {.struct_size = sizeof found};
    assert_ok(dunnage_tensor_get_quantization(x, &found));
    *next() = found.zero_point;
    assert_holds(*next() = found.scale, float, 1, 2, 4, 8);
    assert_true(found.axis == 1 && found.block == 2);
}

static void a_refusal_writes_nothing(void **state)
{
    (void)state;
    dunnage_tensor *x = quantized(), *out = counting(DUNNAGE_LIST(2, 3)), *none = NULL;
    dunnage_tensor *parts[3] = {0};
    assert_fails(dunnage_tensor_split(x, 1, 3, (int64_t[]){1, 2, 0}, parts), DUNNAGE_UNSUPPORTED,
                 "cuts through");
    assert_null(parts[0]);
    assert_fails(dunnage_op_roll(queue, x, (int64_t[]){0, 1}, &out), DUNNAGE_INVALID_ARGUMENT,
                 "roll: result does not have the quantization");
    assert_fails(dunnage_op_cast(queue, out, DUNNAGE_INT16, NULL, &out), DUNNAGE_INVALID_ARGUMENT,
                 "cast: result is int8; expected int16");
    assert_fails(dunnage_op_binary(queue, DUNNAGE_ADD, out, real(x), &none),
                 DUNNAGE_INVALID_ARGUMENT, "add: b is float32; expected int8");
    assert_fails(dunnage_op_unary(queue, DUNNAGE_SQRT, out, NULL, &none), DUNNAGE_INVALID_ARGUMENT,
                 "sqrt: x is int8; expected a float");
    assert_null(none);
    assert_holds(out, int8_t, 0, 1, 2, 3, 4, 5);
}

#define assert_invalid(call, words) assert_fails(call, DUNNAGE_INVALID_ARGUMENT, words)

static void null_and_unknown_arguments_are_named(void **state)
{
    (void)state;
    dunnage_tensor *x = counting(DUNNAGE_LIST(1, 1, 2, 2)), *none = NULL;
    const int64_t zeros[4] = {0};
    assert_invalid(dunnage_op_copy(NULL, x, &none), "queue is NULL");
    assert_invalid(dunnage_op_copy(queue, NULL, &none), "source is NULL");
    assert_invalid(dunnage_op_copy(queue, x, NULL), "result is NULL");
    assert_invalid(dunnage_op_concat(queue, 0, NULL, 0, NULL, &none), "no sources");
    assert_invalid(dunnage_op_stack(queue, 2, (dunnage_tensor *[]){x, NULL}, 0, NULL, &none),
                   "source 1: it is NULL");
    assert_invalid(dunnage_op_tile(queue, x, NULL, &none), "repeats is NULL");
    assert_invalid(dunnage_op_pad(queue, x, zeros, zeros,
                                  DUNNAGE_OPTIONS(dunnage_pad_options, .mode = 9), &none),
                   "mode is 9");
    assert_invalid(dunnage_op_gather(queue, x, NULL, 0, NULL, &none), "indices is NULL");
    assert_invalid(dunnage_op_space_to_depth(queue, x, 3, DUNNAGE_BLOCK_MAJOR, &none),
                   "expected a multiple of 3");
    assert_invalid(dunnage_op_binary(queue, 99, x, x, &none), "function is 99");
    assert_invalid(dunnage_op_cast(queue, x, 99, NULL, &none), "dtype is 99");
    assert_invalid(dunnage_op_dequantize(queue, x, 0, &none), "has no quantization");
    assert_invalid(dunnage_tensor_permute(x, DUNNAGE_LIST(0, 1, 2, -2), &none),
                   "axis 2 is given twice");
    assert_invalid(dunnage_tensor_reshape(x, DUNNAGE_LIST(-1, -1), &none), "more than one -1");
    assert_invalid(dunnage_tensor_reshape(x, 2, NULL, &none), "shape is NULL");
    assert_invalid(dunnage_tensor_squeeze(x, DUNNAGE_LIST(2), &none), "axis 2 has extent 2");
    assert_null(none);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(slices_follow_onnx),
        TEST(flatten_and_split),
        TEST(contiguous_copies_only_when_it_must),
        TEST(interleaved_writes_both_land),
        TEST(ops_make_parameters),
        TEST(a_refusal_writes_nothing),
        TEST(null_and_unknown_arguments_are_named),
    };
    return RUN_ON_DEVICES(tests);
}
