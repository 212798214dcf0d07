/* Checks of movement and elementwise ops. Their sizes are a matrix's rows and columns. */
#include "doctor/check/check.h"

#define ROWS (trial->check->sizes[0])
#define COLUMNS (trial->check->sizes[1])

static dunnage_tensor *copy(check_trial *trial)
{
    return OP(copy, INPUT(ROWS, COLUMNS));
}

static dunnage_tensor *crop(check_trial *trial)
{
    return OP(copy, VIEW(slice, INPUT(ROWS, COLUMNS), 1, 3, -2, 1));
}

static dunnage_tensor *transposed_input(check_trial *trial)
{
    return VIEW(permute, INPUT(ROWS, COLUMNS), DUNNAGE_LIST(1, 0));
}

static dunnage_tensor *transpose(check_trial *trial)
{
    return OP(copy, transposed_input(trial));
}

static dunnage_tensor *permute(check_trial *trial)
{
    return OP(copy, VIEW(permute, INPUT(ROWS, COLUMNS, 3), DUNNAGE_LIST(1, 0, 2)));
}

static dunnage_tensor *add_transposed(check_trial *trial)
{
    return OP(binary, DUNNAGE_ADD, INPUT(COLUMNS, ROWS), transposed_input(trial));
}

static dunnage_tensor *rescale(check_trial *trial)
{
    dunnage_tensor *scale = check_floats(trial, DUNNAGE_FLOAT32, DUNNAGE_LIST(COLUMNS, 1));
    return OP(rescale, transposed_input(trial), scale, scale, DUNNAGE_FLOAT16);
}

static dunnage_tensor *reflect(check_trial *trial)
{
    static const int64_t before[] = {2, 3}, after[] = {1, 4};
    return OP(pad, INPUT(ROWS, COLUMNS), before, after,
              DUNNAGE_OPTIONS(dunnage_pad_options, .mode = DUNNAGE_PAD_REFLECT));
}

static dunnage_tensor *concat(check_trial *trial)
{
    dunnage_tensor *parts[12];
    const size_t count = sizeof parts / sizeof parts[0];
    for (size_t i = 0; i < count; i++)
        parts[i] = INPUT(ROWS, COLUMNS + 4 * (int64_t)i);
    return OP(concat, count, parts, 1, NULL);
}

static dunnage_tensor *gather_rows(check_trial *trial)
{
    dunnage_tensor *rows = check_integers(trial, DUNNAGE_INT64, -ROWS, ROWS - 1, DUNNAGE_LIST(300));
    return OP(gather, INPUT(ROWS, COLUMNS), rows, 0, NULL);
}

static dunnage_tensor *gather_columns(check_trial *trial)
{
    dunnage_tensor *columns =
        check_integers(trial, DUNNAGE_INT32, 0, COLUMNS - 1, DUNNAGE_LIST(COLUMNS));
    return OP(gather, INPUT(ROWS, COLUMNS), columns, 1, NULL);
}

static dunnage_tensor *scatter_add(check_trial *trial)
{
    dunnage_tensor *rows = check_integers(trial, DUNNAGE_INT32, 0, 63, DUNNAGE_LIST(ROWS, COLUMNS));
    return OP(scatter_elements, INPUT(64, COLUMNS), rows, INPUT(ROWS, COLUMNS), 0,
              DUNNAGE_OPTIONS(dunnage_index_options, .reduction = DUNNAGE_SCATTER_ADD));
}

static dunnage_tensor *narrow(check_trial *trial)
{
    return OP(cast, check_floats(trial, DUNNAGE_FLOAT32, DUNNAGE_LIST(ROWS, COLUMNS)),
              trial->check->dtype, NULL);
}

static dunnage_tensor *requantize(check_trial *trial)
{
    dunnage_tensor *scale = OP(scalar, DUNNAGE_FLOAT32, dunnage_real(0.13));
    dunnage_tensor *levels = OP(quantize, INPUT(ROWS, COLUMNS), DUNNAGE_INT4,
                                DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale));
    return OP(dequantize, levels, DUNNAGE_FLOAT32);
}

static dunnage_tensor *unpack(check_trial *trial)
{
    return OP(dequantize, check_blocks(trial, ROWS, COLUMNS), trial->check->dtype);
}

static dunnage_tensor *divide(check_trial *trial)
{
    dunnage_tensor *divisors = OP(binary_scalar, DUNNAGE_ADD, INPUT(COLUMNS), dunnage_integer(2));
    return OP(binary, DUNNAGE_DIVIDE, INPUT(ROWS, COLUMNS), divisors);
}

static dunnage_tensor *functions(check_trial *trial)
{
    static const dunnage_unary all[] = {DUNNAGE_EXP,  DUNNAGE_ERF, DUNNAGE_TANH, DUNNAGE_SIGMOID,
                                        DUNNAGE_GELU, DUNNAGE_SIN, DUNNAGE_SILU};
    enum { COUNT = sizeof all / sizeof all[0] };
    dunnage_tensor *x = INPUT(ROWS, COLUMNS), *results[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        results[i] = OP(unary, all[i], x, NULL);
    return OP(stack, COUNT, results, 0, NULL);
}

static dunnage_tensor *rotary(check_trial *trial)
{
    return OP(rotary, INPUT(8, ROWS, COLUMNS), INPUT(ROWS, COLUMNS / 2), INPUT(ROWS, COLUMNS / 2),
              NULL);
}

/* A small move goes to a kernel that interprets it, and any other to one that is made for it. */
const kernel_check check_moves[] = {
    {"copy", copy, {1000, 1001}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"crop", crop, {700, 1001}, EXACT, .dtype = DUNNAGE_UINT8},
    {"transpose float32", transpose, {1000, 777}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"transpose float16", transpose, {1024, 768}, EXACT, .dtype = DUNNAGE_FLOAT16},
    {"transpose uint8", transpose, {1001, 515}, EXACT, .dtype = DUNNAGE_UINT8},
    {"transpose, small", transpose, {37, 50}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"channels to planes", transpose, {512 * 512, 3}, EXACT, .dtype = DUNNAGE_UINT8},
    {"transpose short rows", permute, {400, 301}, EXACT, .dtype = DUNNAGE_FLOAT16},
    {"transpose and add", add_transposed, {700, 600}, FUNCTIONS, .dtype = DUNNAGE_FLOAT32},
    {"rescale a picture", rescale, {512 * 512, 3}, FUNCTIONS, .dtype = DUNNAGE_UINT8},
    {"transpose and rescale", rescale, {700, 600}, FUNCTIONS, .dtype = DUNNAGE_FLOAT32},
    {"pad by reflection", reflect, {600, 500}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"concat", concat, {1000, 8}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"concat bytes", concat, {4001, 3}, EXACT, .dtype = DUNNAGE_UINT8},
    {"gather rows", gather_rows, {1000, 771}, EXACT, .dtype = DUNNAGE_FLOAT16},
    {"gather columns", gather_columns, {2000, 256}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"gather from long rows", gather_columns, {100, 30001}, EXACT, .dtype = DUNNAGE_FLOAT16},
    {"scatter-add float32", scatter_add, {1000, 100}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"scatter-add int32", scatter_add, {1000, 100}, EXACT, .dtype = DUNNAGE_INT32},
    {"cast to float16", narrow, {600, 500}, EXACT, .dtype = DUNNAGE_FLOAT16},
    {"cast to bfloat16", narrow, {600, 500}, EXACT, .dtype = DUNNAGE_BFLOAT16},
    {"cast to float8", narrow, {600, 500}, EXACT, .dtype = DUNNAGE_FLOAT8_E4M3FN},
    {"quantize to int4", requantize, {600, 500}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"unpack Q4_K", unpack, {300, 1024}, FUNCTIONS, DUNNAGE_FLOAT32, .packing = "Q4_K"},
    {"divide float32", divide, {600, 500}, FUNCTIONS, .dtype = DUNNAGE_FLOAT32},
    {"divide float64", divide, {600, 500}, DOUBLES, .dtype = DUNNAGE_FLOAT64},
    {"divide int64, small", divide, {30, 50}, EXACT, .dtype = DUNNAGE_INT64},
    {"functions", functions, {600, 500}, FUNCTIONS, .dtype = DUNNAGE_FLOAT32},
    {"rotary", rotary, {300, 128}, FUNCTIONS, .dtype = DUNNAGE_FLOAT32},
    {0},
};
