/* Recurrences in any layout, and with a GPU's workgroups, against their definition. The tests of
 * the ONNX ops have the options. */
#include "support/reals.h"

#include <math.h>
#include <string.h>

enum { MOST_SIZE = 300 };

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double product(const double *weights, const double *h, int64_t size)
{
    double sum = 0;
    for (int64_t k = 0; k < size; k++)
        sum += weights[k] * h[k];
    return sum;
}

static void take_step(dunnage_cell cell, const double *x, const double *weights, int64_t size,
                      double *h, double *c)
{
    double sums[4 * MOST_SIZE] = {0}, reset[MOST_SIZE];
    for (int64_t i = 0; i < (cell == DUNNAGE_CELL_LSTM ? 4 : 2) * size; i++)
        sums[i] = x[i] + product(weights + i * size, h, size);
    for (int64_t i = 0; i < size; i++)
        reset[i] = sigmoid(sums[size + i]) * h[i];
    for (int64_t i = 0; i < size; i++) {
        const double first = sigmoid(sums[i]);
        if (cell == DUNNAGE_CELL_LSTM) {
            c[i] = sigmoid(sums[2 * size + i]) * c[i] + first * tanh(sums[3 * size + i]);
            h[i] = sigmoid(sums[size + i]) * tanh(c[i]);
        } else {
            const int64_t n = 2 * size + i;
            h[i] =
                first * h[i] + (1 - first) * tanh(x[n] + product(weights + n * size, reset, size));
        }
    }
}

/* In both directions, with the last hidden state written over the first. */
static void check_layer(const test_device *on, dunnage_cell cell, reals_layout layout,
                        int64_t steps, int64_t batch, int64_t size)
{
    const int64_t sums = (cell == DUNNAGE_CELL_LSTM ? 4 : 3) * size;
    reals x = reals_create(on, DUNNAGE_FLOAT32, layout, DUNNAGE_LIST(steps, 2, batch, sums));
    reals weights = reals_create(on, DUNNAGE_FLOAT16, layout, DUNNAGE_LIST(2, sums, size));
    reals hidden = reals_create(on, DUNNAGE_FLOAT32, layout, DUNNAGE_LIST(2, batch, size));
    reals y = reals_create(on, DUNNAGE_FLOAT32, layout, DUNNAGE_LIST(steps, 2, batch, size));
    for (int64_t i = 0; i < weights.count; i++)
        weights.values[i] /= sqrt((double)size);
    reals_write(&weights);
    assert_ok(dunnage_op_recurrence(on->queue, cell, x.tensor, weights.tensor,
                                    DUNNAGE_OPTIONS(dunnage_recurrence_options,
                                                    .direction = DUNNAGE_DIRECTION_BOTH,
                                                    .initial_hidden = hidden.tensor),
                                    &y.tensor, &hidden.tensor, NULL));

    for (int64_t row = 0; row < 2 * batch; row++) {
        double *h = hidden.values + row * size, c[MOST_SIZE] = {0};
        for (int64_t step = 0; step < steps; step++) {
            const int64_t at = (row < batch ? step : steps - 1 - step) * 2 * batch + row;
            take_step(cell, x.values + at * sums, weights.values + row / batch * sums * size, size,
                      h, c);
            memcpy(y.values + at * size, h, (size_t)size * sizeof *h);
        }
    }
    reals_check(&y, 1e-5);
    reals_check(&hidden, 1e-5);
    reals_release(&x);
    reals_release(&weights);
    reals_release(&hidden);
    reals_release(&y);
}

static void operands_and_results_have_any_layout(void **state)
{
    for (int layout = 0; layout < LAYOUT_COUNT; layout++)
        check_layer(*state, DUNNAGE_CELL_LSTM, (reals_layout)layout, 3, 5, 70);
}

static void a_gpu_shares_sums_among_more_threads(void **state)
{
    imitate_gpu(*state, true);
    check_layer(*state, DUNNAGE_CELL_LSTM, ROW_MAJOR, 3, 6, MOST_SIZE);
    check_layer(*state, DUNNAGE_CELL_GRU, ROW_MAJOR, 4, 2, 100);
    check_layer(*state, DUNNAGE_CELL_GRU, ROW_MAJOR, 5, 9, 30);
    imitate_gpu(*state, false);
}

/* A small layer takes several launches, and a large one more than any other job may have. */
static void sequences_may_be_long(void **state)
{
    const bool real = is_real_gpu(*state);
    check_layer(*state, DUNNAGE_CELL_LSTM, ROW_MAJOR, real ? 70000 : 600, 1, 2);
    if (real)
        check_layer(*state, DUNNAGE_CELL_LSTM, ROW_MAJOR, 5000, 1, 65);
}

static void bad_arguments_are_refused(void **state)
{
    const test_device *on = *state;
    reals x = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, DUNNAGE_LIST(2, 1, 3, 8));
    reals weights = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, DUNNAGE_LIST(1, 8, 2));
    reals last = reals_create(on, DUNNAGE_FLOAT32, ROW_MAJOR, DUNNAGE_LIST(1, 3, 2));
    dunnage_tensor *y = NULL;
#define REFUSED(cell, options, hidden, cell_state, words)                                          \
    assert_fails(dunnage_op_recurrence(on->queue, cell, x.tensor, weights.tensor, options, &y,     \
                                       hidden, cell_state),                                        \
                 DUNNAGE_INVALID_ARGUMENT, words)
    REFUSED((dunnage_cell)4, NULL, NULL, NULL, "cell is 4");
    REFUSED(DUNNAGE_CELL_GRU, NULL, NULL, NULL, "expected [1, 6, 2]");
    REFUSED(DUNNAGE_CELL_LSTM, NULL, &last.tensor, &last.tensor, "results overlap");
    REFUSED(DUNNAGE_CELL_LSTM, NULL, &x.tensor, NULL, "hidden");
    REFUSED(DUNNAGE_CELL_LSTM,
            DUNNAGE_OPTIONS(dunnage_recurrence_options, .activations[1][2].kind = 12), NULL, NULL,
            "the kind 12");
    assert_null(y);
    reals_release(&x);
    reals_release(&weights);
    reals_release(&last);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operands_and_results_have_any_layout),
        cmocka_unit_test(a_gpu_shares_sums_among_more_threads),
        cmocka_unit_test(sequences_may_be_long),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return RUN_ON_DEVICES(tests);
}
