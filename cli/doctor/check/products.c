/* Checks of products, windows and attention. */
#include "doctor/check/check.h"

/* ---- The sizes are rows, depth and columns ---- */

static dunnage_tensor *product(check_trial *trial)
{
    const int64_t *sizes = trial->check->sizes;
    return OP(matmul, INPUT(sizes[0], sizes[1]), INPUT(sizes[1], sizes[2]));
}

/* With the weights as models store them: a row for each column of the result. */
static dunnage_tensor *project(check_trial *trial, const dunnage_tensor *x)
{
    const int64_t *sizes = trial->check->sizes;
    dunnage_tensor *weights = trial->check->packing ? check_blocks(trial, sizes[2], sizes[1])
                                                    : WEIGHTS(sizes[2], sizes[1]);
    return OP(matmul, x, VIEW(permute, weights, DUNNAGE_LIST(1, 0)));
}

static dunnage_tensor *layer(check_trial *trial)
{
    return project(trial, INPUT(trial->check->sizes[0], trial->check->sizes[1]));
}

static dunnage_tensor *gated_layer(check_trial *trial)
{
    const dunnage_tensor *x = INPUT(trial->check->sizes[0], trial->check->sizes[1]);
    dunnage_tensor *gate = OP(unary, DUNNAGE_SILU, project(trial, x), NULL);
    return OP(binary, DUNNAGE_MULTIPLY, project(trial, x), gate);
}

static dunnage_tensor *gelu_layer(check_trial *trial)
{
    dunnage_tensor *sums = OP(binary, DUNNAGE_ADD, layer(trial), WEIGHTS(trial->check->sizes[2]));
    return OP(unary, DUNNAGE_GELU, sums, NULL);
}

/* With a scale for every 32 weights. */
static dunnage_tensor *int4_layer(check_trial *trial)
{
    const int64_t *sizes = trial->check->sizes;
    dunnage_tensor *levels =
        check_integers(trial, DUNNAGE_INT4, -8, 7, DUNNAGE_LIST(sizes[2], sizes[1]));
    dunnage_tensor *scales = INPUT(sizes[2], sizes[1] / 32);
    dunnage_tensor *weights =
        VIEW(with_quantization, levels,
             DUNNAGE_OPTIONS(dunnage_quantization, .scale = scales, .axis = 1, .block = 32));
    return OP(matmul, INPUT(sizes[0], sizes[1]), VIEW(permute, weights, DUNNAGE_LIST(1, 0)));
}

/* ---- The sizes are a picture's side and channels, a window's side, and the filters ---- */

static dunnage_tensor *picture(check_trial *trial)
{
    const int64_t *sizes = trial->check->sizes;
    return VIEW(permute, INPUT(1, sizes[0], sizes[0], sizes[1]), DUNNAGE_LIST(0, 3, 1, 2));
}

static dunnage_tensor *convolve(check_trial *trial, int64_t groups)
{
    const int64_t *sizes = trial->check->sizes;
    const int64_t pads[] = {sizes[2] / 2, sizes[2] / 2};
    const dunnage_window_options window = {sizeof window, .pad_before = pads, .pad_after = pads,
                                           .groups = groups};
    dunnage_tensor *filters = WEIGHTS(sizes[3], sizes[1] / groups, sizes[2], sizes[2]);
    dunnage_tensor *sums = OP(conv, picture(trial), filters, WEIGHTS(sizes[3]), &window);
    return OP(unary, DUNNAGE_RELU, sums, NULL);
}

static dunnage_tensor *conv(check_trial *trial)
{
    return convolve(trial, 1);
}

static dunnage_tensor *depthwise(check_trial *trial)
{
    return convolve(trial, trial->check->sizes[1]);
}

static dunnage_tensor *max_pool(check_trial *trial)
{
    const int64_t side = trial->check->sizes[2];
    const int64_t window[] = {side, side}, strides[] = {2, 2}, pads[] = {1, 1};
    return OP(pool, DUNNAGE_REDUCE_MAX, picture(trial), window,
              DUNNAGE_OPTIONS(dunnage_window_options, .strides = strides, .pad_before = pads,
                              .pad_after = pads));
}

/* ---- The sizes are queries, keys and a head's size ---- */

static dunnage_tensor *attention(check_trial *trial)
{
    enum { HEADS = 8, KEY_HEADS = 2 };
    const int64_t *sizes = trial->check->sizes;
    return OP(attention, INPUT(1, HEADS, sizes[0], sizes[2]),
              INPUT(1, KEY_HEADS, sizes[1], sizes[2]), INPUT(1, KEY_HEADS, sizes[1], sizes[2]),
              DUNNAGE_OPTIONS(dunnage_attention_options, .scale = 0.5F, .causal = true));
}

/* On a GPU, the count of rows chooses between the kernels for decoding, small tiles and large ones.
 */
const kernel_check check_products[] = {
    {"product float32", product, {2048, 128, 2048}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"product float16", product, {2048, 128, 2048}, SUMS, .dtype = DUNNAGE_FLOAT16},
    {"product bfloat16", product, {256, 512, 384}, SUMS, .dtype = DUNNAGE_BFLOAT16},
    {"product int8", product, {256, 512, 384}, EXACT, .dtype = DUNNAGE_INT8},
    {"product float32, odd", product, {67, 333, 129}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"product float16, odd", product, {67, 333, 129}, SUMS, .dtype = DUNNAGE_FLOAT16},
    {"layer with GELU", gelu_layer, {197, 384, 1536}, SUMS, DUNNAGE_FLOAT32, .compiled = true},
    {"decode float32", layer, {1, 1024, 1024}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"decode float16", layer, {1, 2048, 1024}, SUMS, DUNNAGE_FLOAT16, .compiled = true},
    {"decode with a gate", gated_layer, {1, 512, 1024}, SUMS, DUNNAGE_FLOAT32, .compiled = true},
    {"decode Q4_0", layer, {1, 2048, 2048}, SUMS, DUNNAGE_FLOAT32, .packing = "Q4_0"},
    {"decode Q4_K", layer, {1, 2048, 2048}, SUMS, DUNNAGE_FLOAT32, .packing = "Q4_K"},
    {"decode Q6_K", layer, {1, 2048, 2048}, SUMS, DUNNAGE_FLOAT32, .packing = "Q6_K"},
    {"decode Q8_0, 8 rows", layer, {8, 2048, 2048}, SUMS, DUNNAGE_FLOAT32, .packing = "Q8_0"},
    {"decode int4", int4_layer, {1, 1024, 1024}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"prefill Q4_K float32", layer, {256, 512, 1024}, SUMS, DUNNAGE_FLOAT32, .packing = "Q4_K"},
    {"prefill Q4_K float16", layer, {256, 512, 1024}, HALVES, DUNNAGE_FLOAT16, .packing = "Q4_K"},
    {"prefill int4 float16", int4_layer, {128, 512, 512}, HALVES, .dtype = DUNNAGE_FLOAT16},
    {"convolution float32", conv, {56, 64, 3, 64}, SUMS, DUNNAGE_FLOAT32, .compiled = true},
    {"convolution float16", conv, {56, 64, 3, 64}, SUMS, DUNNAGE_FLOAT16, .compiled = true},
    {"convolution of RGB", conv, {112, 3, 7, 64}, SUMS, DUNNAGE_FLOAT32, .compiled = true},
    {"depthwise convolution", depthwise, {56, 96, 3, 96}, SUMS, DUNNAGE_FLOAT32, .compiled = true},
    {"max pool", max_pool, {112, 64, 3}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"attention float32", attention, {300, 300, 64}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"attention float16", attention, {300, 300, 128}, HALVES, .dtype = DUNNAGE_FLOAT16},
    {"attention, one query", attention, {1, 3000, 128}, HALVES, .dtype = DUNNAGE_FLOAT16},
    {0},
};
