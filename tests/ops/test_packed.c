/* Products and convolutions whose weights are decoded as they are read, against the same with
 * weights that were decoded on the host. tests/python/test_packed.py holds the block formats to
 * gguf's. */
#include "base/hash.h"
#include "layout/blocks.h"
#include "layout/element.h"
#include "support/check_move.h"
#include "support/reals.h"
#include "support/tensor_cores.h"

#include <math.h>
#include <string.h>

/* A tensor and its real values, in row-major order. */
typedef struct weights {
    dunnage_tensor *tensor;
    float *values;
} weights;

static uint64_t draw(void)
{
    static uint64_t state = 1;
    return dn_random_next(&state);
}

static void release(weights *w)
{
    dunnage_tensor_release(w->tensor);
    test_free(w->values);
}

static dunnage_tensor *upload(const test_device *on, dunnage_dtype dtype, int rank,
                              const int64_t *shape, const void *data)
{
    dunnage_tensor *tensor;
    assert_ok(dunnage_tensor_create(on->device, dtype, rank, shape, NULL, &tensor));
    assert_ok(dunnage_tensor_write(on->queue, tensor, data, dunnage_tensor_byte_count(tensor)));
    return tensor;
}

static void put_number(uint8_t *to, double value, dunnage_dtype dtype)
{
    const uint64_t bits = dn_element_from_scalar(dunnage_real(value), dtype);
    memcpy(to, &bits, (size_t)dunnage_dtype_bits(dtype) / 8);
}

static double draw_scale(void)
{
    return ((double)(draw() % 2000) - 1000) / 65536;
}

/* Random bytes, except that the scales are ordinary numbers. */
static void draw_block(const dn_block_format *format, uint8_t *block)
{
    for (int i = 0; i < format->bytes; i++)
        block[i] = (uint8_t)draw();
    uint8_t *scale = block + format->scale_offset;
    if (format->scale_type == DN_SCALE_EXPONENT)
        *scale = (uint8_t)(120 + draw() % 8);
    else
        put_number(scale, draw_scale(),
                   format->scale_type == DN_SCALE_FLOAT32 ? DUNNAGE_FLOAT32 : DUNNAGE_FLOAT16);
    if (format->minimum != DN_NO_MINIMUM)
        put_number(scale + 2, draw_scale(), DUNNAGE_FLOAT16);
}

/* [rows, depth], from `skipped` bytes into a storage. */
static weights draw_blocks(const test_device *on, const dn_block_format *format, int64_t rows,
                           int64_t depth, int64_t skipped)
{
    const int64_t blocks = rows * depth / format->elements, size = skipped + blocks * format->bytes;
    uint8_t *bytes = test_calloc((size_t)size, 1);
    weights w = {.values = test_malloc((size_t)(rows * depth) * sizeof(float))};
    for (int64_t i = 0; i < blocks; i++) {
        draw_block(format, bytes + skipped + i * format->bytes);
        dn_block_decode(format, bytes + skipped + i * format->bytes,
                        w.values + i * format->elements);
    }
    dunnage_tensor *storage = upload(on, DUNNAGE_UINT8, 1, &size, bytes), *matrix;
    const int64_t pitch = (size - skipped) / rows;
    assert_ok(dunnage_tensor_restride(storage, DUNNAGE_LIST(rows, pitch), (int64_t[]){pitch, 1},
                                      skipped, &matrix));
    assert_ok(dunnage_tensor_with_packing(matrix, format->name, &w.tensor));
    dunnage_tensor_release(matrix);
    dunnage_tensor_release(storage);
    test_free(bytes);
    return w;
}

static void check_values(const test_device *on, const dunnage_tensor *tensor, const float *expected)
{
    const size_t size = (size_t)dunnage_tensor_element_count(tensor) * sizeof(float);
    float *found = test_malloc(size);
    dunnage_tensor *real = NULL;
    assert_ok(dunnage_op_dequantize(on->queue, tensor, DUNNAGE_DTYPE_DEFAULT, &real));
    assert_ok(dunnage_tensor_read(on->queue, real, found, size));
    for (size_t i = 0; i < size / sizeof(float); i++) {
        if (found[i] != expected[i])
            fail_msg("%s: value %zu is %.9g, not %.9g", dunnage_tensor_packing(tensor, NULL), i,
                     found[i], expected[i]);
    }
    dunnage_tensor_release(real);
    test_free(found);
}

/* Each `unit` of the values becomes multiples of its largest magnitude / 127. */
static void round_to_int8(reals *x, int unit)
{
    for (double *run = x->values; run < x->values + x->count; run += unit) {
        float largest = 0;
        for (int i = 0; i < unit; i++)
            largest = fmaxf(largest, fabsf((float)run[i]));
        const float scale = largest / 127;
        for (int i = 0; i < unit; i++)
            run[i] = (double)nearbyintf((float)run[i] / scale) * scale;
    }
}

/* x times the transpose of `w`, which is [columns, depth]. Unless `unit` is 0, x is expected to be
 * rounded in runs of that length. */
static void check_product_with(const test_device *on, const weights *w, int64_t rows,
                               dunnage_dtype dtype, reals_layout layout,
                               const dunnage_matmul_options *options, int unit)
{
    const int64_t columns = dunnage_tensor_shape(w->tensor)[0],
                  depth = dunnage_tensor_shape(w->tensor)[1];
    reals x = reals_create(on, dtype, layout, DUNNAGE_LIST(rows, depth));
    reals y = reals_create(on, dtype, ROW_MAJOR, DUNNAGE_LIST(rows, columns));
    dunnage_tensor *transposed;
    assert_ok(dunnage_tensor_permute(w->tensor, DUNNAGE_LIST(1, 0), &transposed));
    assert_ok(dunnage_op_matmul_with(on->queue, x.tensor, transposed, options, &y.tensor));
    if (unit)
        round_to_int8(&x, unit);
    for (int64_t i = 0; i < y.count; i++) {
        y.values[i] = 0;
        for (int64_t k = 0; k < depth; k++)
            y.values[i] += x.values[i / columns * depth + k] * w->values[i % columns * depth + k];
    }
    reals_check(&y, 4e-6);
    dunnage_tensor_release(transposed);
    reals_release(&x);
    reals_release(&y);
}

static void check_product(const test_device *on, const weights *w, int64_t rows,
                          dunnage_dtype dtype, reals_layout layout)
{
    check_product_with(on, w, rows, dtype, layout, NULL, 0);
}

static void test_every_format_decodes(void **state)
{
    for (const dn_block_format *format = dn_block_formats; format->name; format++) {
        for (int64_t skipped = 0; skipped <= is_real_gpu(*state); skipped++) {
            weights w = draw_blocks(*state, format, 5, 512, skipped);
            check_values(*state, w.tensor, w.values);
            release(&w);
        }
    }
}

/* Each pairing is a shader to compile, so on Vulkan the formats take turns. A GPU takes three. */
static void test_every_format_multiplies(void **state)
{
    static const struct {
        int64_t rows, skipped;
        dunnage_dtype dtype;
        reals_layout layout;
    } inputs[] = {
        {1, 0, DUNNAGE_FLOAT32, ROW_MAJOR},  {35, 0, DUNNAGE_FLOAT32, ROW_MAJOR},
        {1, 0, DUNNAGE_FLOAT16, ROW_MAJOR},  {2, 3, DUNNAGE_FLOAT32, SCATTERED},
        {3, 4, DUNNAGE_BFLOAT16, ROW_MAJOR}, {13, 0, DUNNAGE_FLOAT16, ROW_MAJOR},
    };
    const test_device *on = *state;
    const size_t period = strcmp(on->id, "cpu") == 0 ? 1 : is_real_gpu(on) ? 2 : 5;
    for (const dn_block_format *format = dn_block_formats; format->name; format++) {
        const size_t turn = (size_t)(format - dn_block_formats) % period;
        for (size_t i = turn; i < DN_COUNT_OF(inputs); i += period) {
            imitate_gpu(on, inputs[i].rows <= 16);
            weights w = draw_blocks(on, format, 37, 768, inputs[i].skipped);
            check_product(on, &w, inputs[i].rows, inputs[i].dtype, inputs[i].layout);
            release(&w);
        }
    }
    imitate_gpu(on, false);
}

/* The depth of the smaller blocks ends within a stage. */
static void test_every_format_multiplies_on_tensor_cores(void **state)
{
    if (!has_tensor_cores(*state))
        skip();
    test_device on = reopen_test_device(*state, (dunnage_device_options){0});
    for (const dn_block_format *format = dn_block_formats; format->name; format++) {
        const int64_t turn = format - dn_block_formats;
        imitate_gpu(&on, turn % 4 == 0);
        weights w = draw_blocks(&on, format, 37, 3 * format->elements, turn % 3);
        ON_TENSOR_CORES(&on, check_product(&on, &w, turn % 8 ? 70 : 9, DUNNAGE_FLOAT16, ROW_MAJOR));
        release(&w);
    }
    close_test_device(&on);
}

typedef struct affine_case {
    dunnage_dtype dtype, scale_dtype;
    int64_t depth, block; /* Without a block, the parameters vary along `axis`, if it is 0 or 1. */
    int axis;
    bool zero_point, columns_last;
} affine_case;

static dunnage_tensor *draw_stored(const test_device *on, dunnage_dtype dtype, int rank,
                                   const int64_t *shape)
{
    dn_view view;
    assert_ok(dn_view_contiguous(dtype, rank, shape, &view));
    const size_t size = (size_t)(dn_view_count(&view) * dunnage_dtype_bits(dtype) + 7) / 8;
    uint8_t *bytes = test_malloc(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)draw() & (dn_dtype_is_float(dtype) ? 0xbf : 0xff);
    dunnage_tensor *tensor = upload(on, dtype, rank, shape, bytes);
    test_free(bytes);
    return tensor;
}

/* Takes `stored` over. */
static weights quantize_as(const test_device *on, dunnage_tensor *stored, affine_case c)
{
    const int64_t *extents = dunnage_tensor_shape(stored);
    const int64_t shape[] = {extents[c.block || c.axis < 0 ? 0 : c.axis],
                             c.block ? dn_divide_up(c.depth, c.block) : 0};
    const int rank = c.block ? 2 : c.axis >= 0;
    reals scale = reals_create(on, c.scale_dtype, SCATTERED, rank, shape);
    dunnage_tensor *zero = c.zero_point ? draw_stored(on, c.dtype, rank, shape) : NULL,
                   *real = NULL;

    const size_t size = (size_t)dunnage_tensor_element_count(stored) * sizeof(float);
    weights w = {.values = test_malloc(size)};
    assert_ok(dunnage_tensor_with_quantization(
        stored,
        DUNNAGE_OPTIONS(dunnage_quantization, scale.tensor, zero, c.block ? 1 : c.axis, c.block),
        &w.tensor));
    assert_ok(dunnage_op_dequantize(on->queue, w.tensor, DUNNAGE_FLOAT32, &real));
    assert_ok(dunnage_tensor_read(on->queue, real, w.values, size));
    dunnage_tensor_release(real);
    dunnage_tensor_release(zero);
    dunnage_tensor_release(stored);
    reals_release(&scale);
    return w;
}

static weights draw_affine(const test_device *on, int64_t columns, affine_case c)
{
    if (!c.columns_last)
        return quantize_as(on, draw_stored(on, c.dtype, DUNNAGE_LIST(columns, c.depth)), c);
    dunnage_tensor *stored = draw_stored(on, c.dtype, DUNNAGE_LIST(c.depth, columns)), *transposed;
    assert_ok(dunnage_tensor_permute(stored, DUNNAGE_LIST(1, 0), &transposed));
    dunnage_tensor_release(stored);
    return quantize_as(on, transposed, c);
}

static void test_quantized_weights_multiply(void **state)
{
    static const affine_case cases[] = {
        {DUNNAGE_UINT4, DUNNAGE_FLOAT16, 384, .block = 32, .zero_point = true},
        {DUNNAGE_INT4, DUNNAGE_FLOAT32, 320, .block = 128},
        {DUNNAGE_INT4, DUNNAGE_FLOAT32, 301, .block = 16, .zero_point = true},
        {DUNNAGE_UINT4, DUNNAGE_BFLOAT16, 270, .block = 64, .zero_point = true,
         .columns_last = true},
        {DUNNAGE_INT8, DUNNAGE_FLOAT32, 272, .axis = 0},
        {DUNNAGE_INT8, DUNNAGE_FLOAT32, 259, .axis = 0, .zero_point = true, .columns_last = true},
        {DUNNAGE_UINT8, DUNNAGE_FLOAT32, 288, .axis = -1, .zero_point = true},
        {DUNNAGE_UINT8, DUNNAGE_FLOAT32, 260, .axis = 1, .zero_point = true},
        {DUNNAGE_INT8, DUNNAGE_FLOAT16, 300, .block = 7},
        {DUNNAGE_FLOAT8_E4M3FN, DUNNAGE_FLOAT32, 256, .block = 128},
        {DUNNAGE_FLOAT8_E5M2, DUNNAGE_FLOAT32, 264, .axis = 0, .zero_point = true,
         .columns_last = true},
        {DUNNAGE_INT16, DUNNAGE_FLOAT32, 40, .axis = 0},
    };
    const test_device *on = *state;
    for (size_t i = 0; i < DN_COUNT_OF(cases); i++) {
        weights w = draw_affine(on, i % 2 ? 44 : 37, cases[i]);
        check_product(on, &w, 21, DUNNAGE_FLOAT32, ROW_MAJOR);
        /* Weights of more than 8 bits are decoded beforehand. */
        if (has_tensor_cores(on) && dunnage_dtype_bits(cases[i].dtype) <= 8)
            ON_TENSOR_CORES(on, check_product(on, &w, 21, DUNNAGE_FLOAT16, ROW_MAJOR));
        imitate_gpu(on, true);
        check_product(on, &w, 1 + (int64_t)i % 3, DUNNAGE_FLOAT32, ROW_MAJOR);
        imitate_gpu(on, false);
        release(&w);
    }
}

/* More columns than the device has threads for, so that each team takes several quads of them. */
static void test_wide_weights_multiply(void **state)
{
    const test_device *on = *state;
    const int64_t columns = is_real_gpu(on) ? 30011 : 3203, depth = 1024;
    const affine_case four_bits = {DUNNAGE_UINT4, DUNNAGE_FLOAT16, depth, .block = 32,
                                   .zero_point = true};
    weights all[] = {draw_blocks(on, dn_block_format_find("Q4_0"), columns, depth, 0),
                     draw_blocks(on, dn_block_format_find("Q4_K"), columns, depth, 0),
                     draw_affine(on, columns, four_bits)};
    imitate_gpu(on, true);
    for (size_t i = 0; i < DN_COUNT_OF(all); i++) {
        check_product(on, &all[i], 1 + (int64_t)i % 2, i == 1 ? DUNNAGE_FLOAT16 : DUNNAGE_FLOAT32,
                      ROW_MAJOR);
        release(&all[i]);
    }
    imitate_gpu(on, false);
}

static const dunnage_matmul_options in_int8 = {sizeof in_int8, .precision = DUNNAGE_INT8};

/* Takes the weights over. Only the CPU rounds. */
static void check_rounded(const test_device *on, weights w, int unit)
{
    check_product_with(on, &w, 1, DUNNAGE_FLOAT32, ROW_MAJOR, &in_int8,
                       is_cpu_device(on) ? unit : 0);
    if (is_cpu_device(on)) {
        check_product_with(on, &w, 3, DUNNAGE_FLOAT16, SCATTERED, &in_int8, unit);
        check_product_with(on, &w, 35, DUNNAGE_FLOAT32, ROW_MAJOR, &in_int8, unit);
    }
    release(&w);
}

static void test_the_input_is_rounded_where_that_is_allowed(void **state)
{
    static const struct {
        affine_case weights;
        int unit;
    } cases[] = {
        {{DUNNAGE_UINT4, DUNNAGE_FLOAT16, 576, .block = 32, .zero_point = true}, 32},
        {{DUNNAGE_INT4, DUNNAGE_FLOAT32, 2400, .block = 64}, 32},
        {{DUNNAGE_UINT4, DUNNAGE_FLOAT32, 624, .block = 16, .zero_point = true}, 16},
        {{DUNNAGE_INT4, DUNNAGE_BFLOAT16, 336, .block = 128, .zero_point = true}, 16},
        {{DUNNAGE_UINT8, DUNNAGE_FLOAT32, 1120, .block = 32, .zero_point = true}, 32},
        {{DUNNAGE_INT8, DUNNAGE_FLOAT32, 272, .axis = 0, .zero_point = true}, 16},
        {{DUNNAGE_UINT8, DUNNAGE_FLOAT32, 288, .axis = -1}, 32},
        {{DUNNAGE_INT4, DUNNAGE_FLOAT32, 296, .block = 16}, 0},
        {{DUNNAGE_INT8, DUNNAGE_FLOAT32, 256, .block = 32, .columns_last = true}, 0},
        {{DUNNAGE_FLOAT8_E4M3FN, DUNNAGE_FLOAT32, 256, .block = 128}, 0},
    };
    const test_device *on = *state;
    for (size_t i = 0; i < (is_cpu_device(on) ? DN_COUNT_OF(cases) : 1); i++)
        check_rounded(on, draw_affine(on, i % 2 ? 64 : 301, cases[i].weights), cases[i].unit);
    for (const dn_block_format *format = dn_block_formats; is_cpu_device(on) && format->name;
         format++)
        check_rounded(on, draw_blocks(on, format, 75, 768, 1),
                      format->codebook               ? 0
                      : format->group_elements == 16 ? 16
                                                     : 32);
}

static void test_rounding_keeps_zeros_and_what_is_no_number(void **state)
{
    const test_device *on = *state;
    const float x[4][64] = {{0}, {1, [40] = NAN}, {[3] = INFINITY}, {1e-44F}};
    weights w = draw_blocks(on, dn_block_format_find("Q4_0"), 1, 64, 0);
    dunnage_tensor *input = upload(on, DUNNAGE_FLOAT32, DUNNAGE_LIST(4, 64), x), *column, *y = NULL;
    assert_ok(dunnage_tensor_permute(w.tensor, DUNNAGE_LIST(1, 0), &column));
    assert_fails(dunnage_op_matmul_with(
                     on->queue, input, column,
                     DUNNAGE_OPTIONS(dunnage_matmul_options, .precision = DUNNAGE_INT4), &y),
                 DUNNAGE_INVALID_ARGUMENT, "precision");
    assert_ok(dunnage_op_matmul_with(on->queue, input, column, &in_int8, &y));
    float found[4];
    assert_ok(dunnage_tensor_read(on->queue, y, found, sizeof found));
    assert_true(found[0] == 0 && isnan(found[1]) && !isfinite(found[2]) &&
                fabsf(found[3]) < 1e-40F);
    dunnage_tensor_release(input);
    dunnage_tensor_release(column);
    dunnage_tensor_release(y);
    release(&w);
}

static weights draw_floats(const test_device *on, dunnage_dtype dtype, reals_layout layout,
                           int64_t columns, int64_t depth)
{
    reals stored = reals_create(on, dtype, layout, DUNNAGE_LIST(columns, depth));
    const weights w = {dunnage_tensor_retain(stored.tensor),
                       test_malloc((size_t)stored.count * sizeof(float))};
    for (int64_t k = 0; k < stored.count; k++)
        w.values[k] = (float)stored.values[k];
    reals_release(&stored);
    return w;
}

static void test_narrow_floats_multiply_wide_inputs(void **state)
{
    const test_device *on = *state;
    imitate_gpu(on, true);
    for (int i = 0; i < 6; i++) {
        const int64_t depth = i < 4 ? 1032 : 301;
        weights w = draw_floats(on, i % 2 ? DUNNAGE_BFLOAT16 : DUNNAGE_FLOAT16,
                                i % 3 == 2 ? COLUMN_MAJOR : ROW_MAJOR, 28, depth);
        check_product(on, &w, (int64_t[]){1, 16, 4, 2, 1, 7}[i],
                      i == 1 ? DUNNAGE_FLOAT16 : DUNNAGE_FLOAT32, ROW_MAJOR);
        release(&w);
    }
    imitate_gpu(on, false);
}

/* Against the product with the real values as float32, lying along the columns. */
static void check_bits(const test_device *on, const weights *w, int64_t rows)
{
    const int64_t *shape = dunnage_tensor_shape(w->tensor);
    reals x = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, DUNNAGE_LIST(rows, shape[1]));
    float *across = test_malloc((size_t)(shape[0] * shape[1]) * sizeof(float));
    for (int64_t i = 0; i < shape[0] * shape[1]; i++)
        across[i % shape[1] * shape[0] + i / shape[1]] = w->values[i];
    dunnage_tensor *sides[2] = {
        upload(on, DUNNAGE_FLOAT32, DUNNAGE_LIST(shape[1], shape[0]), across)};
    assert_ok(dunnage_tensor_permute(w->tensor, DUNNAGE_LIST(1, 0), &sides[1]));

    const size_t size = (size_t)(rows * shape[0]) * sizeof(float);
    uint8_t *results = test_malloc(2 * size);
    for (size_t i = 0; i < 2; i++) {
        dunnage_tensor *y = NULL;
        assert_ok(dunnage_op_matmul(on->queue, x.tensor, sides[i], &y));
        assert_ok(dunnage_tensor_read(on->queue, y, results + i * size, size));
        dunnage_tensor_release(y);
        dunnage_tensor_release(sides[i]);
    }
    assert_memory_equal(results, results + size, size);
    test_free(results);
    test_free(across);
    reals_release(&x);
}

/* Takes the weights over. These rows reach each of the CPU's kernels. */
static void check_bits_for_any_rows(const test_device *on, weights w)
{
    static const int64_t rows[] = {1, 2, 16, 17};
    for (size_t i = 0; i < DN_COUNT_OF(rows); i++)
        check_bits(on, &w, rows[i]);
    release(&w);
}

static void test_the_cpu_sums_in_one_order(void **state)
{
    static const dunnage_dtype stored[] = {DUNNAGE_INT4,          DUNNAGE_UINT4,
                                           DUNNAGE_INT8,          DUNNAGE_UINT8,
                                           DUNNAGE_FLOAT8_E4M3FN, DUNNAGE_FLOAT8_E5M2};
    static const dunnage_dtype floats[] = {DUNNAGE_FLOAT32, DUNNAGE_FLOAT16, DUNNAGE_BFLOAT16};
    static const int64_t blocks[] = {0, 1, 12, 24, 32, 4096};
    const test_device *on = *state;
    if (!is_cpu_device(on))
        skip();
    for (const dn_block_format *format = dn_block_formats; format->name; format++) {
        check_bits_for_any_rows(on, draw_blocks(on, format, 64, 3 * format->elements, 1));
        check_bits_for_any_rows(on, draw_blocks(on, format, 35, 4352, 0));
    }
    for (size_t i = 0; i < DN_COUNT_OF(stored) * DN_COUNT_OF(blocks) * 2; i++) {
        const affine_case c = {stored[i / 2 % DN_COUNT_OF(stored)],
                               floats[draw() % DN_COUNT_OF(floats)],
                               draw() % 4 ? 1096 : 4200,
                               blocks[i / 2 / DN_COUNT_OF(stored)],
                               .zero_point = draw() % 2,
                               .columns_last = i % 2};
        check_bits_for_any_rows(on, draw_affine(on, draw() % 2 ? 64 : 75, c));
    }
    for (size_t i = 0; i < DN_COUNT_OF(floats); i++) {
        check_bits_for_any_rows(on, draw_floats(on, floats[i], ROW_MAJOR, 288, 38));
        check_bits_for_any_rows(on, draw_floats(on, floats[i], ROW_MAJOR, 37, 4202));
        check_bits_for_any_rows(on, draw_floats(on, floats[i], COLUMN_MAJOR, 300, 301));
    }
}

/* Any bytes, so scales are also denormal, infinite or NaN, and zeros have both signs. */
static void test_the_cpu_decodes_any_bytes(void **state)
{
    enum { BLOCKS = 1500 };
    const test_device *on = *state;
    if (!is_cpu_device(on))
        skip();
    for (const dn_block_format *format = dn_block_formats; format->name; format++) {
        const int64_t size = BLOCKS * format->bytes, count = BLOCKS * format->elements;
        uint8_t *bytes = test_malloc((size_t)size);
        float *found = test_malloc((size_t)count * sizeof *found), expected[DN_LARGEST_BLOCK];
        for (int64_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)(draw() % 4 ? draw() : draw() % 3 - 1);
        dunnage_tensor *plain = upload(on, DUNNAGE_UINT8, 1, &size, bytes), *packed, *real = NULL;
        assert_ok(dunnage_tensor_with_packing(plain, format->name, &packed));
        assert_ok(dunnage_op_dequantize(on->queue, packed, DUNNAGE_FLOAT32, &real));
        assert_ok(dunnage_tensor_read(on->queue, real, found, (size_t)count * sizeof *found));
        for (int64_t i = 0; i < count; i++) {
            if (i % format->elements == 0)
                dn_block_decode(format, bytes + i / format->elements * format->bytes, expected);
            const float x = found[i], y = expected[i % format->elements];
            if (isnan(y) ? !isnan(x) : x != y || !signbit(x) != !signbit(y))
                fail_msg("%s: value %d is %a, not %a", format->name, (int)i, x, y);
        }
        dunnage_tensor_release(real);
        dunnage_tensor_release(packed);
        dunnage_tensor_release(plain);
        test_free(found);
        test_free(bytes);
    }
}

static void check_convolution(const test_device *on, int64_t channels, int64_t groups,
                              affine_case c)
{
    weights w =
        quantize_as(on, draw_stored(on, c.dtype, DUNNAGE_LIST(12, channels / groups, 3, 3)), c);
    dunnage_tensor *real = upload(on, DUNNAGE_FLOAT32, 4, dunnage_tensor_shape(w.tensor), w.values),
                   *expected = NULL;
    reals x = reals_create(on, DUNNAGE_FLOAT32, CHANNELS_LAST, DUNNAGE_LIST(2, channels, 6, 5));
    reals y = reals_create(on, DUNNAGE_FLOAT32, CHANNELS_LAST, DUNNAGE_LIST(2, 12, 6, 5));
    const int64_t pads[] = {1, 1};
    const dunnage_window_options *options = DUNNAGE_OPTIONS(
        dunnage_window_options, .pad_before = pads, .pad_after = pads, .groups = groups);
    assert_ok(dunnage_op_conv(on->queue, x.tensor, w.tensor, NULL, options, &y.tensor));
    assert_ok(dunnage_op_conv(on->queue, x.tensor, real, NULL, options, &expected));

    float values[2 * 12 * 6 * 5];
    assert_ok(dunnage_tensor_read(on->queue, expected, values, sizeof values));
    for (int64_t i = 0; i < y.count; i++)
        y.values[i] = values[i];
    reals_check(&y, 4e-6);
    dunnage_tensor_release(real);
    dunnage_tensor_release(expected);
    reals_release(&x);
    reals_release(&y);
    release(&w);
}

static void test_quantized_filters(void **state)
{
    check_convolution(*state, 8, 1, (affine_case){DUNNAGE_INT8, DUNNAGE_FLOAT32, .axis = 0});
    check_convolution(*state, 9, 3,
                      (affine_case){DUNNAGE_UINT8, DUNNAGE_FLOAT32, .axis = 0, .zero_point = true});
    check_convolution(*state, 12, 12, (affine_case){DUNNAGE_INT8, DUNNAGE_FLOAT16, .axis = -1});
    check_convolution(*state, 5, 1, (affine_case){DUNNAGE_INT4, DUNNAGE_FLOAT32, .axis = 1});
}

static void test_rows_stay_packed(void **state)
{
    const test_device *on = *state;
    weights w = draw_blocks(on, dn_block_format_find("Q6_K"), 6, 512, 0);
    dunnage_tensor *rows, *row, *half, *gathered = NULL;
    assert_ok(dunnage_tensor_slice(w.tensor, 0, 2, 5, 1, &rows));
    check_values(on, rows, w.values + 2 * 512);
    assert_ok(dunnage_tensor_select(w.tensor, 0, -1, &row));
    assert_ok(dunnage_tensor_slice(row, 0, 256, INT64_MAX, 1, &half));
    check_values(on, half, w.values + 5 * 512 + 256);

    dunnage_tensor *indices = upload(on, DUNNAGE_INT32, DUNNAGE_LIST(1, 2), (int32_t[]){3, 4});
    assert_ok(dunnage_op_gather(on->queue, w.tensor, indices, 0, NULL, &gathered));
    assert_string_equal(dunnage_tensor_packing(gathered, NULL), "Q6_K");
    assert_int_equal(dunnage_tensor_shape(gathered)[2], 512);
    assert_int_equal(dunnage_tensor_byte_count(gathered), 4 * 210);
    check_values(on, gathered, w.values + 3 * 512);

    dunnage_tensor *refused = NULL;
    assert_fails(dunnage_tensor_slice(w.tensor, 1, 0, 32, 1, &refused), DUNNAGE_UNSUPPORTED,
                 "Q6_K blocks of 256");
    assert_fails(dunnage_op_gather(on->queue, w.tensor, indices, 1, NULL, &refused),
                 DUNNAGE_UNSUPPORTED, "whole rows");
    assert_fails(dunnage_op_cast(on->queue, w.tensor, DUNNAGE_FLOAT32, NULL, &refused),
                 DUNNAGE_UNSUPPORTED, "packed as Q6_K");
    assert_fails(dunnage_tensor_with_packing(indices, "IQ2_XXS", &refused), DUNNAGE_UNSUPPORTED,
                 "IQ2_XXS");
    assert_null(refused);
    dunnage_tensor *const made[] = {rows, row, half, gathered, indices};
    for (size_t i = 0; i < DN_COUNT_OF(made); i++)
        dunnage_tensor_release(made[i]);
    release(&w);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_format_decodes),
        cmocka_unit_test(test_every_format_multiplies),
        cmocka_unit_test(test_every_format_multiplies_on_tensor_cores),
        cmocka_unit_test(test_quantized_weights_multiply),
        cmocka_unit_test(test_wide_weights_multiply),
        cmocka_unit_test(test_the_input_is_rounded_where_that_is_allowed),
        cmocka_unit_test(test_rounding_keeps_zeros_and_what_is_no_number),
        cmocka_unit_test(test_narrow_floats_multiply_wide_inputs),
        cmocka_unit_test(test_the_cpu_sums_in_one_order),
        cmocka_unit_test(test_the_cpu_decodes_any_bytes),
        cmocka_unit_test(test_quantized_filters),
        cmocka_unit_test(test_rows_stay_packed),
    };
    return RUN_ON_DEVICES(tests);
}
