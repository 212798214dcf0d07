#include "graph/random_network.h"

#include "base/hash.h"
#include "layout/element.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_LAYERS = 9, MOST_ELEMENTS = 60000, MOST_TOKENS = 400, MOST_EXTENT = 256 };
enum { BATCH, CHANNELS, ROWS, COLUMNS };

typedef struct author {
    network *net;
    uint64_t random;
    int depth; /* Of the blocks that are open. */
} author;

#define OP(a, function, ...) SKETCH(&(a)->net->s, function, (a)->net->s.queue, __VA_ARGS__)
#define VIEW(a, function, ...) SKETCH(&(a)->net->s, function, __VA_ARGS__)

static int64_t below(author *a, int64_t limit)
{
    return (int64_t)(dn_random_next(&a->random) % (uint64_t)limit);
}

static int64_t extent(tensor x, int axis)
{
    return dunnage_tensor_shape(x)[axis];
}

/* ---- Elements ---- */

static move_buffer allocate(author *a, buffer_list *owner, dunnage_dtype dtype, int rank,
                            const int64_t *shape)
{
    dn_view view;
    assert_ok(dn_view_contiguous(dtype, rank, shape, &view));
    const size_t size = dn_dtype_bytes(dtype, dn_view_count(&view));
    const move_buffer buffer = {calloc(size, 1), size};
    assert_non_null(buffer.bytes);
    assert_ok(DN_ARRAY_PUSH(owner, buffer));
    a->net->largest_given = DN_MAX(a->net->largest_given, size);
    return buffer;
}

/* Evenly between −limit and limit. */
static move_buffer draw(author *a, buffer_list *owner, dunnage_dtype dtype, double limit, int rank,
                        const int64_t *shape)
{
    move_buffer buffer = allocate(a, owner, dtype, rank, shape);
    for (int64_t i = 0; i < (int64_t)buffer.size * 8 / dunnage_dtype_bits(dtype); i++) {
        const double value = limit * (ldexp((double)below(a, 1 << 24), -23) - 1);
        move_buffer_set(&buffer, dtype, i, dn_element_from_scalar(dunnage_real(value), dtype));
    }
    return buffer;
}

/* Each kind of constant is streamed in its own way. */
static tensor constant(author *a, move_buffer data, dunnage_dtype dtype, int rank,
                       const int64_t *shape)
{
    const int64_t kind = below(a, 4);
    return VIEW(a,
                (kind == 0   ? dunnage_graph_add_constant
                 : kind == 1 ? dunnage_graph_add_constant_copy
                             : dunnage_graph_add_lasting_constant),
                a->net->s.graph, dtype, rank, shape, data.bytes);
}

static tensor weights(author *a, double limit, int rank, const int64_t *shape)
{
    const dunnage_dtype dtype = a->net->dtype;
    return constant(a, draw(a, &a->net->constants, dtype, limit, rank, shape), dtype, rank, shape);
}

/* The limit of weights that keep the size of what they multiply. */
static double gain(int64_t depth)
{
    return sqrt(4.0 / (double)depth);
}

static tensor per_channel(author *a, tensor x)
{
    return weights(a, 1, DUNNAGE_LIST(extent(x, CHANNELS), 1, 1));
}

static tensor input(author *a, int rank, const int64_t *shape)
{
    draw(a, &a->net->inputs, a->net->dtype, 1, rank, shape);
    return VIEW(a, dunnage_graph_add_input, a->net->s.graph, "x", a->net->dtype, rank, shape);
}

static void output(author *a, tensor x)
{
    assert_ok(dunnage_graph_add_output(a->net->s.graph, "y", x));
    a->net->largest_given = DN_MAX(a->net->largest_given, dunnage_tensor_byte_count(x));
}

static tensor binary(author *a, dunnage_binary function, tensor x, tensor y)
{
    return sketch_binary(&a->net->s, function, x, y);
}

static tensor unary(author *a, dunnage_unary function, tensor x)
{
    return sketch_unary(&a->net->s, function, x);
}

/* ---- Windows ---- */

typedef struct window {
    int64_t extents[2], strides[2], dilations[2], before[2], after[2];
} window;

/* One that keeps the picture's extents, or any. */
static window draw_window(author *a, tensor x, bool keeps)
{
    window w;
    for (int i = 0; i < 2; i++) {
        const bool small = extent(x, ROWS + i) < 12;
        w.extents[i] = 1 + below(a, small ? DN_MIN(3, extent(x, ROWS + i)) : 4);
        w.dilations[i] = small || below(a, 3) ? 1 : 2 + below(a, 2);
        w.strides[i] = keeps || small || below(a, 2) ? 1 : 2 + below(a, 3) / 2;
        const int64_t reach = (w.extents[i] - 1) * w.dilations[i];
        w.before[i] = below(a, keeps ? reach + 1 : w.extents[i]);
        w.after[i] = keeps ? reach - w.before[i] : below(a, w.extents[i]);
    }
    return w;
}

static dunnage_window_options options_of(const window *w)
{
    return *DUNNAGE_OPTIONS(dunnage_window_options, .strides = w->strides,
                            .dilations = w->dilations, .pad_before = w->before,
                            .pad_after = w->after);
}

static int64_t common_divisor(author *a, int64_t first, int64_t second)
{
    int64_t divisor = below(a, 2) ? first : 1 + below(a, 4);
    while (first % divisor || second % divisor)
        divisor--;
    return divisor;
}

static tensor convolve(author *a, tensor x, int64_t channels, window w)
{
    dunnage_window_options options = options_of(&w);
    options.groups = below(a, 3) ? 1 : common_divisor(a, extent(x, CHANNELS), channels);
    const int64_t shape[] = {channels, extent(x, CHANNELS) / options.groups, w.extents[0],
                             w.extents[1]};
    tensor kernel = weights(a, gain(shape[1] * shape[2] * shape[3]), 4, shape);
    tensor bias = below(a, 2) ? weights(a, 0.2, 1, &channels) : NULL;
    return OP(a, dunnage_op_conv, x, kernel, bias, &options);
}

static tensor to_channels(author *a, tensor x, int64_t channels)
{
    return convolve(a, x, channels, draw_window(a, x, true));
}

static int64_t draw_channels(author *a)
{
    return below(a, 4) ? 4 * (2 + below(a, 7)) : 3 + below(a, 30);
}

static tensor conv(author *a, tensor x)
{
    const int64_t channels = below(a, 3) ? draw_channels(a) : extent(x, CHANNELS);
    const window w = draw_window(a, x, below(a, 2));
    x = convolve(a, x, channels, w);
    return below(a, 2) ? x : unary(a, DUNNAGE_RELU, x);
}

static tensor pool(author *a, tensor x)
{
    window w = draw_window(a, x, false);
    w.dilations[0] = w.dilations[1] = 1;
    dunnage_window_options options = options_of(&w);
    options.ceil_mode = below(a, 2);
    options.count_padding = below(a, 2);
    const dunnage_reduction reduction = below(a, 2) ? DUNNAGE_REDUCE_MAX : DUNNAGE_REDUCE_MEAN;
    return OP(a, dunnage_op_pool, reduction, x, w.extents, &options);
}

/* ---- Movement ---- */

static tensor pad(author *a, tensor x)
{
    int64_t before[4] = {0}, after[4] = {0};
    for (int axis = ROWS; axis <= COLUMNS; axis++) {
        const int64_t crop = extent(x, axis) > 8, most = DN_MIN(extent(x, axis), 4);
        before[axis] = below(a, most) - crop;
        after[axis] = below(a, most) - crop;
    }
    const dunnage_pad_mode mode = (dunnage_pad_mode)below(a, 4);
    const dunnage_scalar value = dunnage_real(mode == DUNNAGE_PAD_CONSTANT ? 0.5 : 0);
    return OP(a, dunnage_op_pad, x, before, after,
              DUNNAGE_OPTIONS(dunnage_pad_options, .mode = mode, .value = value));
}

/* Position i reads the one at i × the ratio of the extents, plus `tap`. */
static tensor sample(author *a, tensor x, int axis, int64_t count, int64_t tap)
{
    move_buffer indices = allocate(a, &a->net->constants, DUNNAGE_INT32, 1, &count);
    for (int64_t i = 0, from = extent(x, axis); i < count; i++)
        move_buffer_set(&indices, DUNNAGE_INT32, i,
                        (uint64_t)DN_MIN(i * from / count + tap, from - 1));
    return OP(a, dunnage_op_gather, x, constant(a, indices, DUNNAGE_INT32, 1, &count), axis, NULL);
}

/* From the nearest neighbour, or from two. */
static tensor resize_to(author *a, tensor x, int64_t rows, int64_t columns)
{
    const bool blends = below(a, 2);
    for (int axis = ROWS; axis <= COLUMNS; axis++) {
        const int64_t shape[] = {axis == ROWS ? rows : columns, 1};
        tensor y = sample(a, x, axis, shape[0], 0);
        if (blends) {
            tensor next = sample(a, x, axis, shape[0], 1);
            tensor share = weights(a, 0.7, axis == ROWS ? 2 : 1, shape);
            y = binary(a, DUNNAGE_ADD, y, binary(a, DUNNAGE_MULTIPLY, next, share));
        }
        x = y;
    }
    return x;
}

static tensor resize(author *a, tensor x)
{
    const int64_t thirds = 2 + below(a, 5);
    return resize_to(a, x, (extent(x, ROWS) * thirds + 2) / 3,
                     (extent(x, COLUMNS) * thirds + 2) / 3);
}

static tensor shuffle(author *a, tensor x)
{
    const dunnage_block_order order = (dunnage_block_order)below(a, 2);
    if (extent(x, ROWS) % 2 == 0 && extent(x, COLUMNS) % 2 == 0 && extent(x, CHANNELS) <= 32)
        return OP(a, dunnage_op_space_to_depth, x, 2, order);
    const int64_t block = 2 + below(a, 3) / 2;
    x = to_channels(a, x, block * block * (1 + below(a, 4)));
    return OP(a, dunnage_op_depth_to_space, x, block, order);
}

/* As the importer has it: a convolution gives each phase, and a move interleaves them. */
static tensor transposed_conv(author *a, tensor x)
{
    const int64_t taps = 1 + below(a, 3), channels = 2 + below(a, 6), stride = 2 + below(a, 2);
    const window full = {{taps, taps}, {1, 1}, {1, 1}, {taps - 1, taps - 1}, {taps - 1, taps - 1}};
    x = convolve(a, x, channels * stride * 2, full);
    const int64_t batch = extent(x, BATCH), rows = extent(x, ROWS), columns = extent(x, COLUMNS);
    x = OP(a, dunnage_op_reshape, x, DUNNAGE_LIST(batch, channels, stride, 2, rows, columns));
    x = VIEW(a, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 1, 4, 2, 5, 3));
    x = OP(a, dunnage_op_reshape, x, DUNNAGE_LIST(batch, channels, rows * stride, columns * 2));
    const int64_t crop[] = {0, 0, 1 - taps, 1 - taps};
    return OP(a, dunnage_op_pad, x, crop, crop, NULL);
}

static tensor view(author *a, tensor x)
{
    const int64_t axis = CHANNELS + below(a, 3), kind = below(a, 3);
    if (kind == 0)
        return VIEW(a, dunnage_tensor_permute, x, DUNNAGE_LIST(BATCH, CHANNELS, COLUMNS, ROWS));
    if (kind == 1 || extent(x, (int)axis) < 8)
        return VIEW(a, dunnage_tensor_flip, x, 1, &axis);
    const int64_t start = below(a, 3), step = 1 + below(a, 2);
    return VIEW(a, dunnage_tensor_slice, x, (int)axis, start, INT64_MAX, step);
}

/* ---- Statistics ---- */

static tensor group_norm(author *a, tensor x)
{
    const int64_t *shape = dunnage_tensor_shape(x);
    const int64_t groups = common_divisor(a, shape[CHANNELS], shape[CHANNELS]);
    const int64_t apart[] = {shape[BATCH], groups, -1, shape[ROWS], shape[COLUMNS]};
    const int rank = below(a, 2) ? 3 : 5;
    tensor y = OP(a, dunnage_op_reshape, x, rank, apart);
    y = OP(a, dunnage_op_layer_norm, y, NULL, NULL, 2, 0.01F);
    y = OP(a, dunnage_op_reshape, y, 4, shape);
    return unary(a, DUNNAGE_SILU, binary(a, DUNNAGE_MULTIPLY, y, per_channel(a, x)));
}

static tensor pool_globally(author *a, tensor x)
{
    const dunnage_reduction reduction = (dunnage_reduction)(DUNNAGE_REDUCE_MEAN + below(a, 3));
    return OP(a, dunnage_op_reduce, reduction, x, DUNNAGE_LIST(ROWS, COLUMNS));
}

static tensor excite(author *a, tensor x)
{
    tensor gate = to_channels(a, pool_globally(a, x), extent(x, CHANNELS));
    return binary(a, DUNNAGE_MULTIPLY, x, unary(a, DUNNAGE_SIGMOID, gate));
}

/* Along one axis, or over all places. It is scaled back to about 1. */
static tensor softmax(author *a, tensor x)
{
    const int64_t *shape = dunnage_tensor_shape(x);
    const bool flat = below(a, 2);
    const int axis = flat ? ROWS : CHANNELS + (int)below(a, 3);
    tensor y = unary(a, DUNNAGE_TANH, x);
    if (flat)
        y = OP(a, dunnage_op_reshape, y, DUNNAGE_LIST(shape[BATCH], shape[CHANNELS], -1));
    const double length = (double)extent(y, axis);
    y = OP(a, dunnage_op_reshape, OP(a, dunnage_op_softmax, y, axis), 4, shape);
    return binary(a, DUNNAGE_MULTIPLY, y, weights(a, length, DUNNAGE_LIST(shape[CHANNELS], 1, 1)));
}

/* ---- Tokens, which are [batch, tokens, width] ---- */

static tensor packed_weights(author *a, int64_t depth, int64_t columns)
{
    const char *format = below(a, 2) ? "Q4_0" : "Q8_0";
    int64_t elements, bytes;
    assert_ok(dunnage_packing_get_block(format, &elements, &bytes));
    const int64_t shape[] = {columns, depth / elements * bytes};
    move_buffer data = allocate(a, &a->net->constants, DUNNAGE_UINT8, 2, shape);
    for (size_t i = 0; i < data.size; i++)
        data.bytes[i] = (uint8_t)below(a, 256);
    /* Each block starts with its scale. */
    const dunnage_scalar scale = dunnage_real(gain(depth) / (bytes > elements ? 128 : 8));
    for (int64_t i = 0; i < (int64_t)data.size; i += bytes)
        move_buffer_set(&data, DUNNAGE_FLOAT16, i / 2,
                        dn_element_from_scalar(scale, DUNNAGE_FLOAT16));
    tensor w =
        VIEW(a, dunnage_tensor_with_packing, constant(a, data, DUNNAGE_UINT8, 2, shape), format);
    return VIEW(a, dunnage_tensor_permute, w, DUNNAGE_LIST(1, 0));
}

static tensor quantized_weights(author *a, int64_t depth, int64_t columns)
{
    const dunnage_dtype dtype = below(a, 2) ? DUNNAGE_INT8 : DUNNAGE_INT4;
    const int64_t shape[] = {depth, columns};
    tensor w = constant(a, draw(a, &a->net->constants, dtype, 7.9, 2, shape), dtype, 2, shape);
    tensor scale = weights(a, gain(depth) / 4, 1, &columns);
    return VIEW(a, dunnage_tensor_with_quantization, w,
                DUNNAGE_OPTIONS(dunnage_quantization, .scale = scale, .axis = 1));
}

static tensor linear(author *a, tensor x, int64_t columns)
{
    const int64_t depth = extent(x, 2), kind = below(a, 4);
    tensor w = kind <= 1 && depth % 32 == 0 ? packed_weights(a, depth, columns)
               : kind == 2                  ? quantized_weights(a, depth, columns)
                                            : weights(a, gain(depth), DUNNAGE_LIST(depth, columns));
    x = OP(a, dunnage_op_matmul, x, w);
    return below(a, 2) ? x : binary(a, DUNNAGE_ADD, x, weights(a, 0.2, 1, &columns));
}

static tensor to_heads(author *a, tensor x, int64_t heads, int64_t size)
{
    x = linear(a, x, heads * size);
    x = OP(a, dunnage_op_reshape, x, DUNNAGE_LIST(extent(x, 0), extent(x, 1), heads, size));
    return VIEW(a, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 2, 1, 3));
}

/* As one op, or as two products around a softmax. */
static tensor attend(author *a, tensor x)
{
    const bool fused = below(a, 3), causal = below(a, 2);
    const int64_t key_heads = 1 + below(a, 2), size = 8 << below(a, 2);
    const int64_t heads = key_heads << (fused ? below(a, 2) : 0);
    const int64_t reach = causal && below(a, 2) ? 1 + below(a, 40) : 0;
    tensor q = to_heads(a, x, heads, size), k = to_heads(a, x, key_heads, size);
    tensor v = to_heads(a, x, key_heads, size), y;
    if (fused) {
        y = OP(a, dunnage_op_attention, q, k, v,
               DUNNAGE_OPTIONS(dunnage_attention_options, .causal = causal, .window = reach));
    } else {
        k = VIEW(a, dunnage_tensor_permute, k, DUNNAGE_LIST(0, 1, 3, 2));
        y = unary(a, DUNNAGE_TANH, OP(a, dunnage_op_matmul, q, k));
        y = OP(a, dunnage_op_matmul, OP(a, dunnage_op_softmax, y, 3), v);
    }
    y = VIEW(a, dunnage_tensor_permute, y, DUNNAGE_LIST(0, 2, 1, 3));
    return OP(a, dunnage_op_reshape, y, DUNNAGE_LIST(extent(x, 0), extent(x, 1), heads * size));
}

static tensor expand(author *a, tensor x)
{
    const int64_t width = 32 * (1 + below(a, 4));
    tensor y = unary(a, DUNNAGE_GELU, linear(a, x, width));
    return below(a, 2)
               ? y
               : binary(a, DUNNAGE_MULTIPLY, y, unary(a, DUNNAGE_TANH, linear(a, x, width)));
}

/* A transformer's layer, with each place of the picture as a token. */
static tensor transform(author *a, tensor picture)
{
    const int64_t *shape = dunnage_tensor_shape(picture), width = shape[CHANNELS];
    tensor x = OP(a, dunnage_op_reshape, picture, DUNNAGE_LIST(shape[BATCH], width, -1));
    x = VIEW(a, dunnage_tensor_permute, x, DUNNAGE_LIST(0, 2, 1));
    tensor scale = weights(a, 1, 1, &width);
    tensor y = below(a, 2) ? OP(a, dunnage_op_layer_norm, x, scale, NULL, 2, 0.01F)
                           : OP(a, dunnage_op_rms_norm, x, scale, 2, 0.01F);
    y = extent(x, 1) <= MOST_TOKENS && below(a, 3) ? attend(a, y) : expand(a, y);
    y = binary(a, DUNNAGE_ADD, x, linear(a, y, width));
    return OP(a, dunnage_op_reshape, VIEW(a, dunnage_tensor_permute, y, DUNNAGE_LIST(0, 2, 1)), 4,
              shape);
}

/* ---- Updates ---- */

/* Writes into a result that others read before and afterwards. */
static tensor update(author *a, tensor x)
{
    x = to_channels(a, x, extent(x, CHANNELS));
    tensor before = to_channels(a, x, extent(x, CHANNELS));
    const int axis = CHANNELS + (int)below(a, 3);
    const int64_t start = below(a, extent(x, axis)), step = 1 + below(a, 2);
    tensor part = VIEW(a, dunnage_tensor_slice, x, axis, start, INT64_MAX, step);
    tensor other = VIEW(a, dunnage_tensor_slice, before, axis, start, INT64_MAX, step);
    assert_ok(dunnage_op_binary(a->net->s.queue, DUNNAGE_MAX, part, other, &part));
    return below(a, 2) ? x : binary(a, DUNNAGE_SUBTRACT, x, before);
}

/* A state is read through a window, and then takes a new picture. */
static tensor carry(author *a, tensor x)
{
    const int64_t shape[] = {extent(x, BATCH), 2, extent(x, ROWS), extent(x, COLUMNS)};
    draw(a, &a->net->states, a->net->dtype, 1, 4, shape);
    tensor state = VIEW(a, dunnage_graph_add_state, a->net->s.graph, "s", a->net->dtype, 4, shape);
    x = binary(a, DUNNAGE_ADD, x, to_channels(a, state, extent(x, CHANNELS)));
    tensor next = to_channels(a, x, 2);
    if (below(a, 2))
        assert_ok(dunnage_op_copy(a->net->s.queue, next, &state));
    else
        assert_ok(dunnage_op_binary(a->net->s.queue, DUNNAGE_ADD, state, next, &state));
    return x;
}

/* ---- Blocks ---- */

static tensor add_layer(author *a, tensor x);

/* Some layers, and then back to the extents of `x`. */
static tensor branch(author *a, tensor x)
{
    tensor y = x;
    a->depth++;
    for (int64_t left = a->depth > 2 ? 0 : 1 + below(a, 3); left > 0; left--)
        y = add_layer(a, y);
    a->depth--;
    if (extent(y, ROWS) != extent(x, ROWS) || extent(y, COLUMNS) != extent(x, COLUMNS))
        y = resize_to(a, y, extent(x, ROWS), extent(x, COLUMNS));
    return y;
}

static tensor residual(author *a, tensor x)
{
    return binary(a, DUNNAGE_ADD, x, to_channels(a, branch(a, x), extent(x, CHANNELS)));
}

static tensor skip_connection(author *a, tensor x)
{
    const int64_t place = below(a, 2);
    tensor parts[] = {x, x};
    parts[place] = branch(a, x);
    const bool alike = extent(parts[0], CHANNELS) == extent(parts[1], CHANNELS);
    const int axis = alike && below(a, 2) ? ROWS + (int)below(a, 2) : CHANNELS;
    return OP(a, dunnage_op_concat, 2, parts, axis, NULL);
}

static tensor mask(author *a, tensor x)
{
    return binary(a, DUNNAGE_MULTIPLY, x,
                  input(a, DUNNAGE_LIST(extent(x, ROWS), extent(x, COLUMNS))));
}

static tensor side_output(author *a, tensor x)
{
    output(a, below(a, 2) ? pool_globally(a, x) : to_channels(a, x, 1));
    return x;
}

static tensor add_layer(author *a, tensor x)
{
#define LAYER(function)                                                                            \
    {                                                                                              \
#function, function                                                                        \
    }
    static const struct {
        const char *name;
        tensor (*add)(author *a, tensor x);
    } layers[] = {
        LAYER(conv),        LAYER(conv),
        LAYER(conv),        LAYER(conv),
        LAYER(pool),        LAYER(pad),
        LAYER(resize),      LAYER(shuffle),
        LAYER(view),        LAYER(transposed_conv),
        LAYER(excite),      LAYER(softmax),
        LAYER(group_norm),  LAYER(update),
        LAYER(carry),       LAYER(residual),
        LAYER(transform),   LAYER(transform),
        LAYER(mask),        LAYER(skip_connection),
        LAYER(side_output),
    };
    const int64_t chosen = below(a, DN_COUNT_OF(layers));
    char *recipe = a->net->recipe;
    snprintf(recipe + strlen(recipe), sizeof a->net->recipe - strlen(recipe), " %.*s%s", a->depth,
             "...", layers[chosen].name);
    x = layers[chosen].add(a, x);
    while (dunnage_tensor_element_count(x) > MOST_ELEMENTS)
        x = sketch_pool(&a->net->s, x, 2, 2);
    return x;
}

network network_create(const test_device *device, uint64_t seed,
                       const dunnage_graph_options *options)
{
    network net = {.s = sketch_graph(device, options)};
    author a = {&net, dn_hash_mix(seed), 0};
    net.dtype = below(&a, 3) ? DUNNAGE_FLOAT32 : DUNNAGE_FLOAT16;
    int64_t shape[] = {below(&a, 3) ? 1 : 2 + below(&a, 2), 0, 0, 0};
    shape[CHANNELS] = 1 + below(&a, 3);
    shape[ROWS] = below(&a, 6) ? 8 + below(&a, 32) : 1;
    shape[COLUMNS] = 8 + below(&a, shape[ROWS] > 1 ? 32 : MOST_EXTENT);
    tensor x = input(&a, 4, shape);
    x = to_channels(&a, x, draw_channels(&a));
    for (int64_t left = 1 + below(&a, (int64_t)DN_MIN(1 + seed / 4, MOST_LAYERS)); left > 0; left--)
        x = add_layer(&a, x);
    output(&a, below(&a, 4) ? to_channels(&a, x, 1 + below(&a, 3)) : x);
    return net;
}

void free_buffers(buffer_list *buffers)
{
    for (size_t i = 0; i < buffers->count; i++)
        free(buffers->items[i].bytes);
    free(buffers->items);
}

void network_free(network *net)
{
    sketch_free(&net->s);
    free_buffers(&net->inputs);
    free_buffers(&net->states);
    free_buffers(&net->constants);
}
