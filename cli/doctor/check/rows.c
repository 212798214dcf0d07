/* Checks of the ops that work along rows. Their sizes are the count of rows and their length. */
#include "doctor/check/check.h"

#define ROWS (trial->check->sizes[0])
#define LENGTH (trial->check->sizes[1])

static dunnage_tensor *sum(check_trial *trial)
{
    return OP(reduce, DUNNAGE_REDUCE_SUM, INPUT(ROWS, LENGTH), DUNNAGE_LIST(1));
}

static dunnage_tensor *column_maxima(check_trial *trial)
{
    return OP(reduce, DUNNAGE_REDUCE_MAX, INPUT(ROWS, LENGTH), DUNNAGE_LIST(0));
}

static dunnage_tensor *softmax(check_trial *trial)
{
    return OP(softmax, INPUT(ROWS, LENGTH), 1);
}

static dunnage_tensor *layer_norm(check_trial *trial)
{
    return OP(layer_norm, INPUT(ROWS, LENGTH), INPUT(LENGTH), INPUT(LENGTH), 1, 1e-5F);
}

static dunnage_tensor *rms_norm(check_trial *trial)
{
    return OP(rms_norm, INPUT(ROWS, LENGTH), INPUT(LENGTH), 1, 1e-5F);
}

static dunnage_tensor *argmax(check_trial *trial)
{
    return OP(argmax, INPUT(ROWS, LENGTH), 1, NULL);
}

static dunnage_tensor *top_positions(check_trial *trial)
{
    return OP(top_k, INPUT(ROWS, LENGTH), 1, trial->check->sizes[2], NULL, NULL);
}

static dunnage_tensor *running_sums(check_trial *trial)
{
    return OP(cumsum, INPUT(ROWS, LENGTH), 1, NULL);
}

/* The weights are small, so that the cell forgets rounding errors and does not amplify them. */
static dunnage_tensor *recur(check_trial *trial, dunnage_cell cell, int64_t gates)
{
    enum { UNITS = 128 };
    dunnage_tensor *weights =
        OP(binary_scalar, DUNNAGE_MULTIPLY, INPUT(1, gates * UNITS, UNITS), dunnage_real(0.0625));
    dunnage_tensor *x = INPUT(LENGTH, 1, ROWS, gates * UNITS), *outputs = NULL;
    if (!DUNNAGE_TRY(trial->scope, dunnage_op_recurrence(dunnage_scope_queue(trial->scope), cell, x,
                                                         weights, NULL, &outputs, NULL, NULL)))
        return NULL;
    dunnage_tensor *kept = OP(contiguous, outputs);
    dunnage_tensor_release(outputs);
    return kept;
}

static dunnage_tensor *lstm(check_trial *trial)
{
    return recur(trial, DUNNAGE_CELL_LSTM, 4);
}

static dunnage_tensor *gru(check_trial *trial)
{
    return recur(trial, DUNNAGE_CELL_GRU_RESET_AFTER, 3);
}

/* The corners are whole numbers, so that no rounding decides whether two boxes overlap. */
static dunnage_tensor *suppress(check_trial *trial)
{
    dunnage_tensor *corners =
        check_integers(trial, DUNNAGE_INT32, 0, 100, DUNNAGE_LIST(1, LENGTH, 4));
    return OP(nms, OP(cast, corners, DUNNAGE_FLOAT32, NULL), INPUT(1, ROWS, LENGTH), 0.4999F, 100,
              NULL);
}

const kernel_check check_rows[] = {
    {"sum float32", sum, {300, 1000}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"sum float64", sum, {300, 1000}, DOUBLES, .dtype = DUNNAGE_FLOAT64},
    {"sum int32", sum, {300, 1000}, EXACT, .dtype = DUNNAGE_INT32},
    {"sum, long rows", sum, {4, 300000}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"maxima of columns", column_maxima, {49, 2048}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"softmax", softmax, {1000, 197}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"softmax, long rows", softmax, {4, 50000}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"layer norm", layer_norm, {300, 768}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"RMS norm", rms_norm, {64, 4096}, SUMS, .dtype = DUNNAGE_FLOAT16},
    {"argmax", argmax, {8, 50000}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"top-k", top_positions, {4, 50000, 40}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"sort", top_positions, {4, 10000, 10000}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {"running sums float32", running_sums, {8, 20000}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"running sums float64", running_sums, {100, 1000}, DOUBLES, .dtype = DUNNAGE_FLOAT64},
    {"LSTM", lstm, {4, 20}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"GRU", gru, {4, 20}, SUMS, .dtype = DUNNAGE_FLOAT32},
    {"suppress boxes", suppress, {4, 1000}, EXACT, .dtype = DUNNAGE_FLOAT32},
    {0},
};
