/* RMS norm, rotary embedding, argmax, top-k and running sums, in any layout and with the kernels
 * that a GPU would choose, against naive loops. */
#include "base/integer.h"
#include "support/reals.h"

#include <math.h>
#include <string.h>

typedef struct example {
    int64_t rows, length;
    dunnage_dtype dtype;
    reals_layout layout;
} example;

static reals create(void **state, example e)
{
    return reals_create(*state, e.dtype, e.layout, DUNNAGE_LIST(e.rows, e.length));
}

static void finish(reals *x, reals *result, double tolerance)
{
    reals_check(result, tolerance);
    reals_release(result);
    reals_release(x);
}

static void rms_norm(void **state)
{
    static const example examples[] = {{1, 576, DUNNAGE_FLOAT32, ROW_MAJOR},
                                       {2, 4095, DUNNAGE_FLOAT16, SCATTERED},
                                       {300, 40, DUNNAGE_BFLOAT16, COLUMN_MAJOR},
                                       {1, 300000, DUNNAGE_FLOAT32, ROW_MAJOR}};
    const test_device *on = *state;
    imitate_gpu(on, true);
    for (const example *e = examples; e < examples + DN_COUNT_OF(examples); e++) {
        const dunnage_dtype other = e->dtype == DUNNAGE_FLOAT32 ? DUNNAGE_FLOAT16 : DUNNAGE_FLOAT32;
        reals x = create(state, *e),
              y = create(state, (example){e->rows, e->length, other, e->layout});
        reals scale = create(state, (example){1, e->length, other, ROW_MAJOR});
        assert_ok(dunnage_op_rms_norm(on->queue, x.tensor, scale.tensor, -1, 0.25F, &y.tensor));
        for (int64_t first = 0; first < x.count; first += e->length) {
            double squares = 0;
            for (int64_t i = 0; i < e->length; i++)
                squares += x.values[first + i] * x.values[first + i];
            for (int64_t i = 0; i < e->length; i++)
                y.values[first + i] = x.values[first + i] * scale.values[i] /
                                      sqrt(squares / (double)e->length + 0.25);
        }
        reals_release(&scale);
        finish(&x, &y, 1e-6);
    }
    imitate_gpu(on, false);
}

/* Large enough for a pipeline that is made for its layout. */
static void rotary(void **state)
{
    const test_device *on = *state;
    const example e = {300, 64, DUNNAGE_FLOAT16, ROW_MAJOR};
    const example table = {e.rows, e.length / 2, DUNNAGE_FLOAT32, ROW_MAJOR};
    imitate_gpu(on, true);
    for (int interleaved = 0; interleaved < 2; interleaved++) {
        reals x = create(state, e), y = create(state, e);
        reals cos = create(state, table), sin = create(state, table);
        assert_ok(dunnage_op_rotary(
            on->queue, x.tensor, cos.tensor, sin.tensor,
            DUNNAGE_OPTIONS(dunnage_rotary_options, .interleaved = interleaved), &y.tensor));
        for (int64_t pair = 0; pair < cos.count; pair++) {
            const int64_t a = interleaved ? 2 * pair : pair + pair / table.length * table.length;
            const int64_t b = a + (interleaved ? 1 : table.length);
            y.values[a] = x.values[a] * cos.values[pair] - x.values[b] * sin.values[pair];
            y.values[b] = x.values[b] * cos.values[pair] + x.values[a] * sin.values[pair];
        }
        reals_release(&cos);
        reals_release(&sin);
        finish(&x, &y, 0);
    }
    imitate_gpu(on, false);
}

/* The types are narrow, so that long rows have ties. */
static const example ordered[] = {{1, 50257, DUNNAGE_FLOAT16, ROW_MAJOR},
                                  {3, 2500, DUNNAGE_INT8, COLUMN_MAJOR},
                                  {70, 33, DUNNAGE_INT64, SCATTERED}};

static void argmax(void **state)
{
    const test_device *on = *state;
    imitate_gpu(on, true);
    for (size_t n = 0; n < DN_COUNT_OF(ordered); n++) {
        const example e = ordered[n];
        const dunnage_argmax_options options = {sizeof options, .smallest = n == 2, .last = n == 1};
        reals x = create(state, e),
              found = create(state, (example){e.rows, 1, DUNNAGE_INT64, e.layout});
        assert_ok(dunnage_op_argmax(on->queue, x.tensor, 1, &options, &found.tensor));
        for (int64_t row = 0; row < e.rows; row++) {
            const double *values = x.values + row * e.length, sign = options.smallest ? -1 : 1;
            int64_t best = 0;
            for (int64_t i = 1; i < e.length; i++) {
                if (values[i] == values[best] ? options.last
                                              : sign * values[i] > sign * values[best])
                    best = i;
            }
            found.values[row] = (double)best;
        }
        finish(&x, &found, 0);
    }
    imitate_gpu(on, false);
}

static void top_k(void **state)
{
    enum { K = 20 };
    const test_device *on = *state;
    for (const example *e = ordered; e < ordered + DN_COUNT_OF(ordered); e++) {
        reals x = create(state, *e),
              values = create(state, (example){e->rows, K, e->dtype, e->layout});
        reals indices = create(state, (example){e->rows, K, DUNNAGE_INT64, SCATTERED});
        assert_ok(
            dunnage_op_top_k(on->queue, x.tensor, -1, K, NULL, &values.tensor, &indices.tensor));
        for (int64_t i = 0; i < values.count; i++) {
            double *left = x.values + i / K * e->length;
            int64_t best = 0;
            for (int64_t at = 1; at < e->length; at++)
                best = left[at] > left[best] ? at : best;
            values.values[i] = left[best];
            indices.values[i] = (double)best;
            left[best] = -INFINITY;
        }
        reals_check(&values, 0);
        reals_release(&values);
        finish(&x, &indices, 0);
    }
}

static void top_k_may_overwrite_its_input(void **state)
{
    const test_device *on = *state;
    reals x = create(state, (example){1, 3, DUNNAGE_INT64, ROW_MAJOR});
    reals values = create(state, (example){1, 3, DUNNAGE_INT64, ROW_MAJOR});
    memcpy(x.values, (double[]){5, 9, 7}, 3 * sizeof *x.values);
    reals_write(&x);
    dunnage_tensor *same = x.tensor;
    assert_int_equal(dunnage_op_top_k(on->queue, x.tensor, 1, 3, NULL, &same, &x.tensor),
                     DUNNAGE_INVALID_ARGUMENT);
    assert_int_equal(dunnage_op_top_k(on->queue, x.tensor, 1, 3, NULL, NULL, NULL),
                     DUNNAGE_INVALID_ARGUMENT);
    assert_ok(dunnage_op_top_k(on->queue, x.tensor, 1, 3, NULL, &values.tensor, &x.tensor));
    memcpy(x.values, (double[]){1, 2, 0}, 3 * sizeof *x.values);
    memcpy(values.values, (double[]){9, 7, 5}, 3 * sizeof *x.values);
    reals_check(&x, 0);
    finish(&x, &values, 0);
}

static void cumsum(void **state)
{
    static const example examples[] = {{2, 20001, DUNNAGE_FLOAT32, ROW_MAJOR},
                                       {100, 70, DUNNAGE_FLOAT16, COLUMN_MAJOR},
                                       {3, 5000, DUNNAGE_INT64, SCATTERED},
                                       {37, 50, DUNNAGE_INT32, ROW_MAJOR}};
    const test_device *on = *state;
    imitate_gpu(on, true);
    for (size_t n = 0; n < DN_COUNT_OF(examples); n++) {
        const example e = examples[n];
        const dunnage_cumsum_options options = {sizeof options, .exclusive = n % 2,
                                                .reverse = n != 1};
        reals x = create(state, e); /* It is summed in place. */
        assert_ok(dunnage_op_cumsum(on->queue, x.tensor, 1, &options, &x.tensor));
        double sum = 0;
        for (int64_t i = 0; i < x.count; i++) {
            double *value = &x.values[options.reverse ? x.count - 1 - i : i];
            const double before = i % e.length ? sum : 0;
            sum = before + *value;
            *value = options.exclusive ? before : sum;
        }
        reals_check(&x, dn_dtype_is_float(e.dtype) ? 1e-5 : 0);
        reals_release(&x);
    }
    imitate_gpu(on, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rms_norm), cmocka_unit_test(rotary),
        cmocka_unit_test(argmax),   cmocka_unit_test(top_k),
        cmocka_unit_test(cumsum),   cmocka_unit_test(top_k_may_overwrite_its_input),
    };
    return RUN_ON_DEVICES(tests);
}
