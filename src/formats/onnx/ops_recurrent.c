/* LSTM, GRU and RNN: one product for the inputs of all steps, and dunnage_op_recurrence. */
#include "formats/onnx/formulas.h"
#include "formats/onnx/quantized.h"

#include <inttypes.h>
#include <strings.h>

enum { X, W, R, BIAS, LENGTHS, INITIAL_HIDDEN, INITIAL_CELL, PEEPHOLES, W_SCALE, R_SCALE = 10 };

typedef struct recurrent_node {
    dunnage_cell cell;
    dunnage_recurrence_options options;
    bool batch_first;
    dunnage_tensor *x;
    int64_t steps, batch, features, directions, size;
    int64_t sums; /* Of all the gates of one direction. */
} recurrent_node;

/* ---- Attributes ---- */

/* With the defaults of the ops of these names. */
static const struct named_activation {
    const char *name;
    int parameters;
    dunnage_activation activation;
} named_activations[] = {
    {"Sigmoid", 0, {DUNNAGE_ACTIVATION_SIGMOID, 0, 0}},
    {"Tanh", 0, {DUNNAGE_ACTIVATION_TANH, 0, 0}},
    {"Relu", 0, {DUNNAGE_ACTIVATION_RELU, 0, 0}},
    {"Affine", 2, {DUNNAGE_ACTIVATION_AFFINE, 1, 0}},
    {"LeakyRelu", 1, {DUNNAGE_ACTIVATION_LEAKY_RELU, 0.01F, 0}},
    {"ThresholdedRelu", 1, {DUNNAGE_ACTIVATION_THRESHOLDED_RELU, 1, 0}},
    {"ScaledTanh", 2, {DUNNAGE_ACTIVATION_SCALED_TANH, 1, 1}},
    {"HardSigmoid", 2, {DUNNAGE_ACTIVATION_HARD_SIGMOID, 0.2F, 0.5F}},
    {"Elu", 1, {DUNNAGE_ACTIVATION_ELU, 1, 0}},
    {"Softsign", 0, {DUNNAGE_ACTIVATION_SOFTSIGN, 0, 0}},
    {"Softplus", 0, {DUNNAGE_ACTIVATION_SOFTPLUS, 0, 0}},
};

/* ONNX Runtime ignores their case, and so some exporters do. */
static const struct named_activation *find_activation(dn_import *node, dn_bytes name)
{
    for (size_t i = 0; i < DN_COUNT_OF(named_activations); i++) {
        const char *known = named_activations[i].name;
        if (strlen(known) == name.size &&
            strncasecmp(known, (const char *)name.data, name.size) == 0)
            return &named_activations[i];
    }
    dn_import_try(node, DN_FAIL(DUNNAGE_UNSUPPORTED, "the activation '%.*s' is not supported",
                                DN_TEXT(name)));
    return named_activations;
}

/* Each activation that has an alpha or a beta takes the next of that list. */
static void read_activations(dn_import *node, recurrent_node *n)
{
    dn_bytes names[6];
    const int64_t count = dn_import_strings(node, "activations", DN_COUNT_OF(names), names);
    const int each = n->cell == DUNNAGE_CELL_LSTM ? 3 : n->cell == DUNNAGE_CELL_PLAIN ? 1 : 2;
    /* RNN's own default lists two, whatever the direction. */
    if (count == 0 || !DN_EXPECT(node, count == each * n->directions || (each == 1 && count == 2),
                                 "there are %" PRId64 " activations; expected %" PRId64, count,
                                 each * n->directions))
        return;
    const dn_ndarray *lists[] = {dn_import_floats(node, "activation_alpha"),
                                 dn_import_floats(node, "activation_beta")};
    int64_t taken[2] = {0};
    for (int i = 0; i < count; i++) {
        const struct named_activation *named = find_activation(node, names[i]);
        dunnage_activation *activation = &n->options.activations[i / each][i % each];
        *activation = named->activation;
        for (int k = 0; k < named->parameters; k++) {
            if (lists[k] && taken[k] < lists[k]->count)
                *(k ? &activation->beta : &activation->alpha) =
                    ((const float *)lists[k]->data)[taken[k]++];
        }
    }
}

/* `size_axis` is the axis of R that has the hidden size. True while there has been no failure. */
static bool read_node(dn_import *node, int size_axis, recurrent_node *n)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    *n = (recurrent_node){(dunnage_cell)node->variant,
                          {.struct_size = sizeof n->options},
                          dn_import_int(node, "layout", 0),
                          .x = dn_import_input(node, X)};
    if (n->cell == DUNNAGE_CELL_GRU && dn_import_int(node, "linear_before_reset", 0))
        n->cell = DUNNAGE_CELL_GRU_RESET_AFTER;
    n->options.direction = (dunnage_direction)dn_import_choice(node, "direction", directions);
    n->directions = n->options.direction == DUNNAGE_DIRECTION_BOTH ? 2 : 1;
    n->options.clip = dn_import_float(node, "clip", 0);
    n->options.coupled = n->cell == DUNNAGE_CELL_LSTM && dn_import_int(node, "input_forget", 0);
    read_activations(node, n);

    dunnage_tensor *weights = dn_import_input(node, R);
    const dn_import_type x = dn_import_type_of(n->x);
    if (!dn_import_expect_rank(node, n->x, "X", 3) || !dn_import_expect_rank(node, weights, "R", 3))
        return false;
    if (!dn_dtype_is_compute_float(x.dtype))
        return dn_import_try(node, DN_FAIL(DUNNAGE_UNSUPPORTED,
                                           "X is %s; expected float32, float16 or bfloat16",
                                           dunnage_dtype_name(x.dtype)));
    n->steps = x.shape[n->batch_first];
    n->batch = x.shape[!n->batch_first];
    n->features = x.shape[2];
    n->size = dn_import_type_of(weights).shape[size_axis];
    n->sums = n->size * (n->cell == DUNNAGE_CELL_LSTM ? 4 : n->cell == DUNNAGE_CELL_PLAIN ? 1 : 3);
    const int64_t stated = dn_import_int(node, "hidden_size", n->size);
    return DN_EXPECT(node, stated == n->size, "hidden_size is %" PRId64 ", but R's is %" PRId64,
                     stated, n->size);
}

/* ---- Operands ---- */

static dunnage_tensor *checked_input(dn_import *node, uint32_t index, const char *name, int rank,
                                     const int64_t *shape)
{
    dunnage_tensor *input = dn_import_input(node, index);
    return dn_import_expect_shape(node, input, name, rank, shape) ? input : NULL;
}

/* Between a state's layout in the model and [directions, batch, size]. */
static dunnage_tensor *turn_state(dn_import *node, const recurrent_node *n, dunnage_tensor *state)
{
    return state && n->batch_first ? DN_PERMUTE(node, state, 1, 0, 2) : state;
}

/* Both halves of the bias join the input's product, except the part that a GRU's reset scales. */
static dunnage_tensor *add_bias(dn_import *node, recurrent_node *n, dunnage_tensor *sums)
{
    if (!dn_import_has_input(node, BIAS))
        return sums;
    dunnage_tensor *both = dn_import_widen(
        node, checked_input(node, BIAS, "B", DUNNAGE_LIST(n->directions, 2 * n->sums)));
    dunnage_tensor *second = dn_import_slice(node, both, 1, n->sums, 2 * n->sums);
    if (n->cell == DUNNAGE_CELL_GRU_RESET_AFTER) {
        n->options.reset_bias = dn_import_slice(node, second, 1, 2 * n->size, n->sums);
        second = dn_import_pad_axis(node, dn_import_slice(node, second, 1, 0, 2 * n->size), 1, 0,
                                    n->size);
    }
    dunnage_tensor *bias = DN_APPLY(node, dn_import_slice(node, both, 1, 0, n->sums), ADD, second);
    return DN_APPLY(node, sums, ADD, DN_RESHAPE(node, bias, n->directions * n->sums));
}

/* As in ONNX Runtime, an empty sequence ends with zeros, whatever it starts with. */
static dunnage_tensor *last_state(dn_import *node, const recurrent_node *n, dunnage_tensor *state,
                                  bool had_initial)
{
    if (had_initial && n->options.lengths) {
        dunnage_tensor *empty = DN_APPLY(node, dn_import_input(node, LENGTHS), LESS, 1);
        state = dn_import_replace(node, dn_import_along(node, empty, 1, 3), 0, state);
    }
    return turn_state(node, n, state);
}

/* `sums` is the product of X, with the directions side by side on its last axis. */
static dunnage_tensor *recur(dn_import *node, recurrent_node *n, dunnage_tensor *sums,
                             dunnage_tensor *weights)
{
    dunnage_recurrence_options *o = &n->options;
    const dn_import_type x = dn_import_type_of(n->x);
    const bool lstm = n->cell == DUNNAGE_CELL_LSTM;
    sums =
        DN_RESHAPE(node, add_bias(node, n, sums), x.shape[0], x.shape[1], n->directions, n->sums);
    sums = DN_PERMUTE(node, sums, n->batch_first, 2, !n->batch_first, 3);
    o->lengths = dn_import_optional_input(node, LENGTHS);
    o->initial_hidden = turn_state(node, n, dn_import_optional_input(node, INITIAL_HIDDEN));
    o->initial_cell = turn_state(node, n, dn_import_optional_input(node, INITIAL_CELL));
    o->peepholes = dn_import_optional_input(node, PEEPHOLES);

    dunnage_tensor *results[3] = {0}, **wanted[3] = {0};
    for (uint32_t i = 0; i < 2U + lstm; i++) {
        if (!dn_import_wants_output(node, i))
            continue;
        wanted[i] = &results[i];
        results[i] =
            i ? dn_import_empty(node, x.dtype, DUNNAGE_LIST(n->directions, n->batch, n->size))
              : dn_import_empty(node, x.dtype,
                                DUNNAGE_LIST(x.shape[0], x.shape[1], n->directions, n->size));
    }
    /* Exporters go on to join the directions, which is then a view. */
    dunnage_tensor *y = results[0];
    if (y)
        results[0] = DN_PERMUTE(node, y, n->batch_first, 2, !n->batch_first, 3);
    if (node->status ||
        !dn_import_try(node, dunnage_op_recurrence(node->queue, n->cell, sums, weights, o,
                                                   wanted[0], wanted[1], wanted[2])))
        return NULL;
    for (uint32_t i = 1; i < 3; i++) {
        if (results[i])
            dn_import_set_output(
                node, i,
                last_state(node, n, results[i], i == 1 ? o->initial_hidden : o->initial_cell));
    }
    return n->batch_first ? y : results[0];
}

/* ---- The ops ---- */

static dunnage_tensor *import_recurrent(dn_import *node)
{
    recurrent_node n;
    if (!read_node(node, 2, &n) || !dn_import_expect_alike(node, W) ||
        !dn_import_expect_alike(node, R))
        return NULL;
    dunnage_tensor *w = checked_input(node, W, "W", DUNNAGE_LIST(n.directions, n.sums, n.features));
    w = DN_PERMUTE(node, DN_RESHAPE(node, w, n.directions * n.sums, n.features), 1, 0);
    return recur(node, &n, dn_import_wide_matmul(node, n.x, w), dn_import_input(node, R));
}

/* A scale or a zero point, of which each direction has one, or one for each sum. */
static dunnage_tensor *parameter_of_sums(dn_import *node, const recurrent_node *n,
                                         dunnage_tensor *x)
{
    if (!x)
        return NULL;
    x = DN_RESHAPE(node, x, n->directions, -1);
    return DN_VIEW(node, dunnage_tensor_broadcast, x, DUNNAGE_LIST(n->directions, n->sums));
}

static dunnage_tensor *dequantize_recurrent(dn_import *node, const recurrent_node *n)
{
    dunnage_tensor *r = dn_import_bytes(node, R);
    dn_import_expect_shape(node, r, "R", DUNNAGE_LIST(n->directions, n->size, n->sums));
    r = dn_import_cast(node, DN_PERMUTE(node, r, 1, 0, 2), DUNNAGE_FLOAT32);
    dunnage_tensor *zero = parameter_of_sums(node, n, dn_import_zero_point(node, R_SCALE + 1));
    if (zero)
        r = DN_APPLY(node, r, SUBTRACT, dn_import_cast(node, zero, DUNNAGE_FLOAT32));
    r = DN_APPLY(node, r, MULTIPLY, parameter_of_sums(node, n, dn_import_input(node, R_SCALE)));
    return DN_PERMUTE(node, r, 1, 2, 0);
}

/* X is quantized by its range, as in ONNX Runtime. The hidden state, which that quantizes anew for
 * each step, stays in floats. */
static dunnage_tensor *import_dynamic_quantize_lstm(dn_import *node)
{
    recurrent_node n;
    if (!read_node(node, 1, &n))
        return NULL;
    const int64_t columns = n.directions * n.sums;
    dunnage_tensor *w = dn_import_bytes(node, W);
    dn_import_expect_shape(node, w, "W", DUNNAGE_LIST(n.directions, n.features, n.sums));
    w = DN_RESHAPE(node, DN_PERMUTE(node, w, 1, 0, 2), n.features, columns);
    dunnage_tensor *scale = parameter_of_sums(node, &n, dn_import_input(node, W_SCALE));
    dunnage_tensor *zero = parameter_of_sums(node, &n, dn_import_zero_point(node, W_SCALE + 1));
    scale = DN_RESHAPE(node, scale, columns);
    zero = zero ? DN_RESHAPE(node, zero, columns) : NULL;
    dunnage_tensor *sums = dn_import_dynamic_product(node, n.x, w, scale, zero);
    return recur(node, &n, sums, dequantize_recurrent(node, &n));
}

const dn_onnx_op dn_onnx_recurrent_ops[] = {
    {"LSTM", import_recurrent, .variant = DUNNAGE_CELL_LSTM},
    {"GRU", import_recurrent, .variant = DUNNAGE_CELL_GRU},
    {"RNN", import_recurrent, .variant = DUNNAGE_CELL_PLAIN},
    {"DynamicQuantizeLSTM", import_dynamic_quantize_lstm, DUNNAGE_CELL_LSTM,
     .domain = DN_MICROSOFT},
    {0},
};
