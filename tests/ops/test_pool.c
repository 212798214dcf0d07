/* Pooling against its definition. */
#include "support/reals.h"

#include <math.h>

typedef struct pool_case {
    dunnage_reduction reduction; /* 0 asks where the maxima are. */
    int rank;
    int64_t x[5], window[3], places[3];
    int64_t strides[3], dilations[3], before[3], after[3]; /* 0 is the default. */
    bool ceil_mode, count_padding, column_major, with_nan;
    reals_layout layout;
    dunnage_dtype dtype;
} pool_case;

static double position_of(const pool_case *c, const int64_t *from)
{
    int64_t position = from[0] * c->x[1] + from[1];
    for (int i = 2; i < c->rank; i++) {
        const int axis = c->column_major ? c->rank + 1 - i : i;
        position = position * c->x[axis] + from[axis];
    }
    return (double)position;
}

static double pool_at(const pool_case *c, const reals *x, const int64_t *at)
{
    double sum = 0, count = 0, largest = -INFINITY, position = -1;
    int64_t tap[3] = {0};
    do {
        int64_t from[5] = {at[0], at[1]};
        bool inside = true, padded = true;
        for (int i = 0; i < c->rank - 2; i++) {
            from[2 + i] = at[2 + i] * c->strides[i] + tap[i] * c->dilations[i] - c->before[i];
            inside &= from[2 + i] >= 0 && from[2 + i] < c->x[2 + i];
            padded &= from[2 + i] < c->x[2 + i] + c->after[i];
        }
        count += c->count_padding ? padded : inside;
        if (!inside)
            continue;
        const double value = x->values[reals_index(x, from)];
        sum += value;
        if (!isnan(largest) && (value > largest || isnan(value))) {
            largest = value;
            position = position_of(c, from);
        }
    } while (next_coordinates(c->rank - 2, c->window, tap));
    return (double[]){position, sum, sum / fmax(count, 1), largest}[c->reduction];
}

static void check_pool(const test_device *on, pool_case c)
{
    c.dtype = c.dtype ? c.dtype : DUNNAGE_FLOAT32;
    int64_t shape[5] = {c.x[0], c.x[1]};
    for (int i = 0; i < 3; i++) {
        c.strides[i] += !c.strides[i];
        c.dilations[i] += !c.dilations[i];
        shape[2 + i] = c.places[i];
    }
    reals x = reals_create(on, c.dtype, c.layout, c.rank, c.x);
    reals y = reals_create(on, c.reduction ? c.dtype : DUNNAGE_INT64, c.layout, c.rank, shape);
    for (int64_t i = 0; c.with_nan && i < x.count; i += 37)
        x.values[i] = NAN;
    reals_write(&x);
    const dunnage_window_options *options =
        DUNNAGE_OPTIONS(dunnage_window_options, .strides = c.strides, .dilations = c.dilations,
                        .pad_before = c.before, .pad_after = c.after, .ceil_mode = c.ceil_mode,
                        .count_padding = c.count_padding, .column_major = c.column_major);
    if (c.reduction)
        assert_ok(dunnage_op_pool(on->queue, c.reduction, x.tensor, c.window, options, &y.tensor));
    else
        assert_ok(dunnage_op_pool_argmax(on->queue, x.tensor, c.window, options, &y.tensor));

    int64_t at[5] = {0};
    for (int64_t i = 0; i < y.count; i++, next_coordinates(c.rank, shape, at))
        y.values[i] = pool_at(&c, &x, at);
    const bool sums = c.reduction == DUNNAGE_REDUCE_SUM || c.reduction == DUNNAGE_REDUCE_MEAN;
    reals_check(&y, sums ? 1e-5 : 0);
    reals_release(&x);
    reals_release(&y);
}

#define CHECK(kind, ...) check_pool(*state, (pool_case){.reduction = (kind), __VA_ARGS__})

static void test_maximum(void **state)
{
    CHECK(DUNNAGE_REDUCE_MAX, .rank = 4, .x = {2, 20, 9, 80}, .window = {3, 3}, .places = {5, 40},
          .strides = {2, 2}, .before = {1, 1}, .after = {1, 1}, .layout = CHANNELS_LAST,
          .with_nan = true);
    CHECK(DUNNAGE_REDUCE_MAX, .rank = 5, .x = {1, 3, 6, 5, 7}, .window = {2, 2, 2},
          .places = {2, 4, 3}, .strides = {2, 1, 2}, .dilations = {2, 1, 3}, .after = {0, 0, 1},
          .layout = SCATTERED, .dtype = DUNNAGE_INT8);
    CHECK(DUNNAGE_REDUCE_MAX, .rank = 3, .x = {2, 5, 9}, .window = {4}, .places = {6},
          .dtype = DUNNAGE_UINT8);
}

static void test_mean_with_and_without_padding(void **state)
{
    for (int counted = 0; counted < 2; counted++) {
        CHECK(DUNNAGE_REDUCE_MEAN, .rank = 4, .x = {2, 6, 8, 9}, .window = {3, 4}, .places = {5, 4},
              .strides = {2, 3}, .before = {1, 2}, .after = {1, 0}, .ceil_mode = true,
              .count_padding = counted, .layout = CHANNELS_LAST);
    }
    CHECK(DUNNAGE_REDUCE_SUM, .rank = 3, .x = {1, 1, 300}, .window = {70}, .places = {234},
          .before = {3}, .dtype = DUNNAGE_FLOAT16);
}

static void test_rounding_up_adds_no_window_behind_the_input(void **state)
{
    CHECK(DUNNAGE_REDUCE_MAX, .rank = 4, .x = {1, 1, 2, 5}, .window = {1, 2}, .places = {1, 3},
          .strides = {2, 2}, .ceil_mode = true);
}

static void test_a_window_over_the_whole_input(void **state)
{
    CHECK(DUNNAGE_REDUCE_MEAN, .rank = 4, .x = {2, 40, 7, 7}, .window = {7, 7}, .places = {1, 1},
          .layout = CHANNELS_LAST);
}

static void test_where_the_first_maxima_are(void **state)
{
    CHECK(0, .rank = 4, .x = {2, 5, 12, 13}, .window = {5, 5}, .places = {5, 5}, .strides = {2, 2},
          .before = {1, 0}, .dtype = DUNNAGE_UINT8);
    CHECK(0, .rank = 5, .x = {2, 3, 4, 5, 6}, .window = {2, 2, 3}, .places = {3, 4, 4},
          .column_major = true, .with_nan = true, .layout = CHANNELS_LAST);
}

static void test_refusals(void **state)
{
    const test_device *on = *state;
    reals x = reals_create(on, DUNNAGE_INT8, ROW_MAJOR, DUNNAGE_LIST(1, 1, 4));
    dunnage_tensor *y = NULL;
    const int64_t two = 2, five = 5;
    assert_fails(dunnage_op_pool(on->queue, DUNNAGE_REDUCE_MEAN, x.tensor, &two, NULL, &y),
                 DUNNAGE_UNSUPPORTED, "pool: x is int8");
    assert_fails(dunnage_op_pool(on->queue, DUNNAGE_REDUCE_VARIANCE, x.tensor, &two, NULL, &y),
                 DUNNAGE_INVALID_ARGUMENT, "reduction is 4");
    assert_fails(dunnage_op_pool(on->queue, DUNNAGE_REDUCE_MAX, x.tensor, &five, NULL, &y),
                 DUNNAGE_INVALID_ARGUMENT, "the window spans 5");
    assert_fails(dunnage_op_pool_argmax(on->queue, x.tensor, NULL, NULL, &y),
                 DUNNAGE_INVALID_ARGUMENT, "window is NULL");
    assert_null(y);
    reals_release(&x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_maximum),
        cmocka_unit_test(test_mean_with_and_without_padding),
        cmocka_unit_test(test_rounding_up_adds_no_window_behind_the_input),
        cmocka_unit_test(test_a_window_over_the_whole_input),
        cmocka_unit_test(test_where_the_first_maxima_are),
        cmocka_unit_test(test_refusals),
    };
    return RUN_ON_DEVICES(tests);
}
