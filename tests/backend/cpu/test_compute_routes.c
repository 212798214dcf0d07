/* The CPU has kernels for certain layouts and widths. Each gives the bits of the general one, which
 * a scattered input or a wider result takes. */
#include "support/reals.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { WIDE = 40 };

static reals floats_of(const test_device *on, reals_layout layout, int rank, const int64_t *shape)
{
    return reals_create(on, DUNNAGE_FLOAT32, layout, rank, shape);
}

/* The first `count` of the first axis, in another layout. */
static reals copy_of(const reals *r, reals_layout layout, int64_t count)
{
    dn_view view = r->view;
    view.shape[0] = count;
    reals copy = floats_of(r->on, layout, view.rank, view.shape);
    memcpy(copy.values, r->values, (size_t)copy.count * sizeof *copy.values);
    reals_write(&copy);
    return copy;
}

/* `a` is all of `b`, or its first channels if there is one image. Any NaN is as good as another.
 * Releases both. */
static void assert_same_bits(const test_device *on, dunnage_tensor *a, dunnage_tensor *b)
{
    const size_t size = dunnage_tensor_byte_count(a), other = dunnage_tensor_byte_count(b);
    float *ours = test_malloc(size), *theirs = test_malloc(other);
    assert_ok(dunnage_tensor_read(on->queue, a, ours, size));
    assert_ok(dunnage_tensor_read(on->queue, b, theirs, other));
    assert_true(size > 0 && size <= other);
    for (size_t i = 0; i < size / sizeof *ours; i++) {
        if (!isnan(ours[i]) || !isnan(theirs[i]))
            assert_memory_equal(&ours[i], &theirs[i], sizeof *ours);
    }
    test_free(ours);
    test_free(theirs);
    dunnage_tensor_release(a);
    dunnage_tensor_release(b);
}

typedef struct window_case {
    int rank;
    int64_t x[5], window[3], stride, dilation, before, after;
} window_case;

static const window_case windows[] = {
    {4, {1, 3, 5, 150}, {3, 3}, 1, 1, 1, 1},      {4, {1, 16, 11, 37}, {3, 3}, 2, 1, 1, 0},
    {4, {1, 37, 9, 41}, {7, 7}, 1, 1, 3, 3},      {4, {1, 300, 4, 5}, {3, 2}, 1, 2, 2, 1},
    {4, {1, 100, 3, 70}, {1, 5}, 1, 3, 0, 0},     {3, {1, 4, 200}, {101}, 1, 1, 50, 50},
    {5, {1, 5, 3, 4, 35}, {2, 3, 2}, 1, 1, 1, 1}, {3, {1, 18, 40}, {2}, 1, 1, 3, 4},
    {4, {1, 128, 3, 40}, {3, 3}, 1, 1, 1, 1},     {4, {1, 17, 30, 140}, {2, 5}, 1, 1, 1, 2},
    {4, {1, 20, 23, 50}, {2, 2}, 5, 2, 0, 1},     {3, {1, 17, 3300}, {4}, 3, 2, 5, 0},
};

/* A convolution, or without weights a pooling. */
static dunnage_tensor *slide_as(const window_case *c, const reals *x, const reals *w,
                                dunnage_reduction reduction, dunnage_window_options options)
{
    options.strides = (const int64_t[]){c->stride, c->stride, c->stride};
    options.dilations = (const int64_t[]){c->dilation, c->dilation, c->dilation};
    options.pad_before = (const int64_t[]){c->before, c->before, c->before};
    options.pad_after = (const int64_t[]){c->after, c->after, c->after};
    dunnage_tensor *y = NULL;
    assert_ok(w ? dunnage_op_conv(x->on->queue, x->tensor, w->tensor, NULL, &options, &y)
                : dunnage_op_pool(x->on->queue, reduction, x->tensor, c->window, &options, &y));
    return y;
}

static dunnage_tensor *slide(const window_case *c, const reals *x, const reals *w, int64_t groups)
{
    return slide_as(c, x, w, 0, *DUNNAGE_OPTIONS(dunnage_window_options, .groups = groups));
}

static dunnage_tensor *pool(const window_case *c, const reals *x, dunnage_reduction reduction,
                            bool count_padding)
{
    return slide_as(c, x, NULL, reduction,
                    *DUNNAGE_OPTIONS(dunnage_window_options, .count_padding = count_padding));
}

static reals filters_of(const test_device *on, const window_case *c, reals_layout layout,
                        int64_t outputs, int64_t inputs)
{
    return floats_of(on, layout, c->rank,
                     (int64_t[]){outputs, inputs, c->window[0], c->window[1], c->window[2]});
}

static void convolutions_of_any_width_agree(void **state)
{
    static const int64_t widths[] = {1, 3, 7, 12, 16, 32, WIDE};
    for (const window_case *c = windows; c < windows + DN_COUNT_OF(windows); c++) {
        reals scattered = floats_of(*state, SCATTERED, c->rank, c->x);
        reals wide = filters_of(*state, c, ROW_MAJOR, WIDE, c->x[1]);
        for (size_t i = 0; i < DN_COUNT_OF(widths); i++) {
            reals x = copy_of(&scattered, i == 2 ? ROW_MAJOR : CHANNELS_LAST, 1);
            reals w = copy_of(&wide, i % 2 ? ROW_MAJOR : COLUMN_MAJOR, widths[i]);
            assert_same_bits(*state, slide(c, &x, &w, 1), slide(c, &scattered, &wide, 1));
            reals_release(&x);
            reals_release(&w);
        }
        reals_release(&scattered);
        reals_release(&wide);
    }
}

static void narrow_groups_agree(void **state)
{
    static const int64_t sizes[][3] = {
        {70, 4, 4}, {130, 1, 2}, {3, 16, 16}, {5, 24, 7}, {2, 2, 32}};
    for (size_t i = 0; i < DN_COUNT_OF(sizes); i++) {
        const int64_t groups = sizes[i][0], inputs = sizes[i][1], outputs = sizes[i][2];
        const window_case c = {4,     {2, groups * inputs, 7, 19}, {3, 3}, i % 2 ? 2 : 1, 1, i != 2,
                               i != 2};
        reals scattered = floats_of(*state, SCATTERED, c.rank, c.x);
        reals x = copy_of(&scattered, CHANNELS_LAST, 2);
        reals w =
            filters_of(*state, &c, i % 2 ? ROW_MAJOR : COLUMN_MAJOR, groups * outputs, inputs);
        assert_same_bits(*state, slide(&c, &x, &w, groups), slide(&c, &scattered, &w, groups));
        reals_release(&scattered);
        reals_release(&x);
        reals_release(&w);
    }
}

static void windows_in_any_layout_agree(void **state)
{
    for (size_t i = 0; i < DN_COUNT_OF(windows); i++) {
        window_case c = windows[i];
        c.x[0] = 2;
        reals scattered = floats_of(*state, SCATTERED, c.rank, c.x);
        reals x = copy_of(&scattered, CHANNELS_LAST, 2);
        reals w = filters_of(*state, &c, COLUMN_MAJOR, c.x[1], 1);
        assert_same_bits(*state, slide(&c, &x, &w, c.x[1]), slide(&c, &scattered, &w, c.x[1]));
        static const dunnage_reduction reductions[] = {DUNNAGE_REDUCE_MAX, DUNNAGE_REDUCE_MEAN,
                                                       DUNNAGE_REDUCE_MEAN};
        for (int k = 0; k < 3; k++)
            assert_same_bits(*state, pool(&c, &x, reductions[k], k == 2),
                             pool(&c, &scattered, reductions[k], k == 2));
        reals_release(&scattered);
        reals_release(&x);
        reals_release(&w);
    }
}

/* One kernel skips the padding and another multiplies it, which must not show even in a product
 * that is infinite, or that underflows to −0. */
static void padding_changes_no_bit(void **state)
{
    static const window_case c = {4, {1, 20, 6, 9}, {3, 3}, 1, 1, 1, 1};
    static const double weights[] = {INFINITY, 1e-30};
    for (size_t i = 0; i < DN_COUNT_OF(weights); i++) {
        reals planes = floats_of(*state, ROW_MAJOR, c.rank, c.x);
        reals w = filters_of(*state, &c, COLUMN_MAJOR, c.x[1], 1);
        for (int64_t k = 0; k < planes.count; k++)
            planes.values[k] = -1e-30;
        for (int64_t k = 0; k < w.count; k++)
            w.values[k] = weights[i];
        reals_write(&planes);
        reals_write(&w);
        reals x = copy_of(&planes, CHANNELS_LAST, 1);
        assert_same_bits(*state, slide(&c, &x, &w, c.x[1]), slide(&c, &planes, &w, c.x[1]));
        reals_release(&planes);
        reals_release(&x);
        reals_release(&w);
    }
}

enum { SOFTMAX = -3, LAYER_NORM, RMS_NORM };

static const int row_ops[] = {SOFTMAX,
                              LAYER_NORM,
                              RMS_NORM,
                              DUNNAGE_REDUCE_SUM,
                              DUNNAGE_REDUCE_MEAN,
                              DUNNAGE_REDUCE_MAX,
                              DUNNAGE_REDUCE_VARIANCE};

/* Along the last axis. Any other `op` is a reduction. */
static dunnage_tensor *over_rows(int op, const reals *x)
{
    dunnage_queue *queue = x->on->queue;
    dunnage_tensor *y = NULL;
    if (op == SOFTMAX)
        assert_ok(dunnage_op_softmax(queue, x->tensor, -1, &y));
    else if (op == LAYER_NORM)
        assert_ok(dunnage_op_layer_norm(queue, x->tensor, NULL, NULL, -1, 1e-5F, &y));
    else if (op == RMS_NORM)
        assert_ok(dunnage_op_rms_norm(queue, x->tensor, NULL, -1, 1e-5F, &y));
    else
        assert_ok(dunnage_op_reduce(queue, (dunnage_reduction)op, x->tensor, DUNNAGE_LIST(-1), &y));
    return y;
}

static void rows_in_any_layout_agree(void **state)
{
    static const int64_t shapes[][3] = {{2, 3, 9001}, {1, 300, 49}, {3, 17, 5}, {2, 64, 130}};
    for (size_t i = 0; i < DN_COUNT_OF(shapes); i++) {
        reals along = floats_of(*state, ROW_MAJOR, 3, shapes[i]);
        along.values[1] = NAN;
        along.values[shapes[i][2]] = -INFINITY;
        reals_write(&along);
        reals across = copy_of(&along, CHANNELS_LAST, shapes[i][0]);
        for (size_t k = 0; k < DN_COUNT_OF(row_ops); k++)
            assert_same_bits(*state, over_rows(row_ops[k], &across), over_rows(row_ops[k], &along));
        reals_release(&along);
        reals_release(&across);
    }
}

/* Two rows are too few to be turned into lanes. */
static void short_rows_agree(void **state)
{
    static const int64_t lengths[] = {1, 2, 7, 16, 33, 48};
    for (size_t i = 0; i < DN_COUNT_OF(lengths); i++) {
        reals many = floats_of(*state, ROW_MAJOR, 2, (int64_t[]){300, lengths[i]});
        reals two = copy_of(&many, ROW_MAJOR, 2);
        for (size_t k = 0; k < DN_COUNT_OF(row_ops); k++)
            assert_same_bits(*state, over_rows(row_ops[k], &two), over_rows(row_ops[k], &many));
        reals_release(&many);
        reals_release(&two);
    }
}

/* As resizing does, along each axis of a picture and from each layout to each other. */
static void check_gather(const test_device *on, reals_layout from, reals_layout to, int axis,
                         double step)
{
    int64_t shape[] = {1, 35, 20, 45}, at[4] = {0};
    reals x = floats_of(on, from, 4, shape);
    const int64_t extent = shape[axis];
    shape[axis] = 70;
    reals indices = reals_create(on, DUNNAGE_INT32, ROW_MAJOR, 1, &shape[axis]);
    for (int64_t i = 0; i < indices.count; i++)
        indices.values[i] = fmod(floor((double)i * step), (double)extent);
    reals_write(&indices);
    reals y = floats_of(on, to, 4, shape);
    assert_ok(dunnage_op_gather(on->queue, x.tensor, indices.tensor, axis, NULL, &y.tensor));
    for (int64_t i = 0; i < y.count; i++, next_coordinates(4, shape, at)) {
        int64_t source[] = {at[0], at[1], at[2], at[3]};
        source[axis] = (int64_t)indices.values[at[axis]];
        y.values[i] = x.values[reals_index(&x, source)];
    }
    reals_check(&y, 0);
    reals_release(&x);
    reals_release(&indices);
    reals_release(&y);
}

static void gathers_turn_pictures(void **state)
{
    for (int axis = 1; axis < 4; axis++) {
        for (int i = 0; i < 4; i++) {
            check_gather(*state, i & 1 ? CHANNELS_LAST : ROW_MAJOR,
                         i & 2 ? CHANNELS_LAST : ROW_MAJOR, axis, 0.5);
            check_gather(*state, i & 1 ? CHANNELS_LAST : ROW_MAJOR,
                         i & 2 ? CHANNELS_LAST : ROW_MAJOR, axis, 17);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_of_any_width_agree), cmocka_unit_test(narrow_groups_agree),
        cmocka_unit_test(windows_in_any_layout_agree),     cmocka_unit_test(padding_changes_no_bit),
        cmocka_unit_test(rows_in_any_layout_agree),        cmocka_unit_test(short_rows_agree),
        cmocka_unit_test(gathers_turn_pictures),
    };
    setenv("DUNNAGE_TEST_DEVICES", "cpu", 1);
    return RUN_ON_DEVICES(tests);
}
