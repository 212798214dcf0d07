/* The recurrence of an LSTM, a GRU or a plain recurrent layer, over a whole sequence in one op. The
 * state stays in float32, and each result rounds once. For the rules of ops, see move.h. */
#ifndef DUNNAGE_RECURRENCE_H
#define DUNNAGE_RECURRENCE_H

#include <dunnage/core.h>

#define DUNNAGE_MAX_HIDDEN_SIZE 8192

/* A gate's sum is its part of the step's input, plus its weights times the hidden state h. The
 * gates are listed in the order of their parts, which is ONNX's. F, G and H are the activations. */
typedef enum dunnage_cell {
    /* i, o, f, g:  c′ = F(f) × c + F(i) × G(g), and h′ = F(o) × H(c′). */
    DUNNAGE_CELL_LSTM = 0,
    /* z, r, n:  h′ = F(z) × h + (1 − F(z)) × G(n), where n's weights multiply F(r) × h. */
    DUNNAGE_CELL_GRU = 1,
    /* The same, but F(r) multiplies the product of n's weights and h, as in PyTorch. */
    DUNNAGE_CELL_GRU_RESET_AFTER = 2,
    /* One gate:  h′ = F(sum). */
    DUNNAGE_CELL_PLAIN = 3,
} dunnage_cell;

typedef enum dunnage_direction {
    DUNNAGE_DIRECTION_FORWARD = 0,
    DUNNAGE_DIRECTION_REVERSE = 1,
    DUNNAGE_DIRECTION_BOTH = 2, /* Forward, then reverse. */
} dunnage_direction;

typedef enum dunnage_activation_kind {
    DUNNAGE_ACTIVATION_DEFAULT = 0, /* The sigmoid for F of an LSTM or a GRU, and else tanh. */
    DUNNAGE_ACTIVATION_SIGMOID = 1,
    DUNNAGE_ACTIVATION_TANH = 2,
    DUNNAGE_ACTIVATION_RELU = 3,
    DUNNAGE_ACTIVATION_AFFINE = 4,           /* alpha × x + beta */
    DUNNAGE_ACTIVATION_LEAKY_RELU = 5,       /* alpha × x below 0 */
    DUNNAGE_ACTIVATION_THRESHOLDED_RELU = 6, /* 0 up to alpha */
    DUNNAGE_ACTIVATION_SCALED_TANH = 7,      /* alpha × tanh(beta × x) */
    DUNNAGE_ACTIVATION_HARD_SIGMOID = 8,     /* alpha × x + beta, held between 0 and 1 */
    DUNNAGE_ACTIVATION_ELU = 9,              /* alpha × (eˣ − 1) below 0 */
    DUNNAGE_ACTIVATION_SOFTSIGN = 10,
    DUNNAGE_ACTIVATION_SOFTPLUS = 11,
} dunnage_activation_kind;

typedef struct dunnage_activation {
    dunnage_activation_kind kind;
    float alpha, beta;
} dunnage_activation;

typedef struct dunnage_recurrence_options {
    size_t struct_size;
    dunnage_direction direction; /* D is 2 for both, and else 1. */

    /* int32 [B]: how many steps each sequence has. Its outputs are 0 from there on, and a reverse
     * pass starts there. Default: T. */
    const dunnage_tensor *lengths;

    const dunnage_tensor *initial_hidden, *initial_cell; /* [D, B, N]. Default: zeros. */

    /* [D, 3 × N], for an LSTM: factors with which c joins the sums of i and f, and c′ that of o. */
    const dunnage_tensor *peepholes;

    /* [D, N], for DUNNAGE_CELL_GRU_RESET_AFTER: added to the product before F(r) multiplies it. */
    const dunnage_tensor *reset_bias;

    float clip;                           /* Each gate's sum is held between −clip and clip. */
    bool coupled;                         /* An LSTM takes 1 − F(i) for F(f). */
    dunnage_activation activations[2][3]; /* F, G and H of each of the D directions. */
} dunnage_recurrence_options;

/* Runs B sequences of T steps through a cell of N units. `x` is [T, D, B, gates × N]: the layer's
 * input after its own product and biases, which one dunnage_op_matmul gives for all steps.
 * `weights` is [D, gates × N, N]. Every tensor but `lengths` is float32, float16 or bfloat16.
 *
 * `outputs` is h after each step, [T, D, B, N]; a new one lies in memory as [T, B, D, N], so that
 * joining its directions is a view. `hidden` and an LSTM's `cell_state` are the last h and c,
 * [D, B, N]. Any of the three may be NULL, for a result that is not wanted. A new one has the type
 * of `x`, and a given one any of those three types. */
DUNNAGE_API dunnage_status dunnage_op_recurrence(dunnage_queue *queue, dunnage_cell cell,
                                                 const dunnage_tensor *x,
                                                 const dunnage_tensor *weights,
                                                 const dunnage_recurrence_options *options,
                                                 dunnage_tensor **outputs, dunnage_tensor **hidden,
                                                 dunnage_tensor **cell_state);

#endif
