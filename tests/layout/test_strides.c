/* The stride algebra and the overlap tests, against listing every element. */
#include "base/hash.h"
#include "layout/overlap.h"
#include "layout/strides.h"
#include "support/check.h"

enum { TRIALS = 20000, CENTRE = 200 };

static int64_t below(uint64_t *seed, int64_t limit)
{
    return (int64_t)(dn_random_next(seed) % (uint64_t)limit);
}

static dn_view random_view(uint64_t *seed, int most_rank)
{
    static const dunnage_dtype dtypes[] = {DUNNAGE_UINT4, DUNNAGE_UINT8, DUNNAGE_FLOAT32};
    dn_view view = {.dtype = dtypes[below(seed, DN_COUNT_OF(dtypes))]};
    view.rank = (int)below(seed, most_rank + 1);
    view.offset = CENTRE + below(seed, 8);
    for (int axis = 0; axis < view.rank; axis++) {
        view.shape[axis] = 1 + below(seed, 4);
        view.strides[axis] = below(seed, 25) - 12;
    }
    return view;
}

/* Of the element that comes `index`th in row-major order. */
static int64_t position(const dn_view *view, int64_t index)
{
    int64_t at = view->offset;
    for (int axis = view->rank - 1; axis >= 0; index /= view->shape[axis--])
        at += index % view->shape[axis] * view->strides[axis];
    return at;
}

static void overlap_is_exact(void **state)
{
    (void)state;
    uint64_t seed = 1;
    int overlapping = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        const dn_view a = random_view(&seed, 3), b = random_view(&seed, 3);
        const int64_t a_bits = dunnage_dtype_bits(a.dtype), b_bits = dunnage_dtype_bits(b.dtype);
        const int64_t distance = CENTRE * (a_bits - b_bits) / 8 + below(&seed, 9) - 4;
        bool expected = false;
        for (int64_t i = 0; i < dn_view_count(&a); i++) {
            for (int64_t k = 0; k < dn_view_count(&b); k++) {
                const int64_t apart =
                    8 * distance + position(&b, k) * b_bits - position(&a, i) * a_bits;
                expected |= apart < a_bits && -apart < b_bits;
            }
        }
        assert_int_equal(dn_views_overlap(&a, &b, distance), expected);
        overlapping += expected;
    }
    assert_in_range(overlapping, TRIALS / 10, TRIALS * 9 / 10);
}

static void overlap_with_itself_is_exact(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int trial = 0; trial < TRIALS; trial++) {
        const dn_view view = random_view(&seed, 4);
        bool taken[2 * CENTRE] = {0}, expected = false;
        for (int64_t i = 0; i < dn_view_count(&view); i++) {
            expected |= taken[position(&view, i)];
            taken[position(&view, i)] = true;
        }
        assert_int_equal(dn_view_overlaps_itself(&view), expected);
    }
}

static void large_interleaved_views_are_told_apart(void **state)
{
    (void)state;
    const dn_view even = {DUNNAGE_FLOAT32, 3, 0, {100000, 1000, 500}, {1001000, 1001, 2}};
    dn_view odd = even;
    odd.offset = 1;
    assert_false(dn_views_overlap(&even, &odd, 0));
    assert_true(dn_views_overlap(&even, &odd, 4));
}

/* Whether any strides give the view's elements this shape. */
static bool has_strides(const dn_view *view, dn_view shape)
{
    shape.offset = view->offset;
    int64_t inner = 1;
    for (int axis = shape.rank - 1; axis >= 0; inner *= shape.shape[axis--])
        shape.strides[axis] = position(view, inner) - view->offset;
    for (int64_t i = 0; i < dn_view_count(view); i++) {
        if (position(&shape, i) != position(view, i))
            return false;
    }
    return true;
}

static void reshape_finds_strides_wherever_there_are_any(void **state)
{
    (void)state;
    uint64_t seed = 3;
    int tried = 0, refused = 0;
    while (tried < TRIALS) {
        dn_view view = random_view(&seed, 4), reshaped;
        const dn_view shape = random_view(&seed, 4);
        if (dn_view_count(&view) != dn_view_count(&shape))
            continue;
        for (int axis = view.rank - 2; axis >= 0; axis--) {
            if (below(&seed, 2))
                view.strides[axis] = view.strides[axis + 1] * view.shape[axis + 1];
        }
        const bool found = dn_view_reshape(&view, shape.rank, shape.shape, &reshaped);
        assert_int_equal(found, has_strides(&view, shape));
        for (int64_t i = 0; found && i < dn_view_count(&view); i++)
            assert_int_equal(position(&reshaped, i), position(&view, i));
        tried++;
        refused += !found;
    }
    assert_true(refused > TRIALS / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlap_is_exact),
        cmocka_unit_test(overlap_with_itself_is_exact),
        cmocka_unit_test(large_interleaved_views_are_told_apart),
        cmocka_unit_test(reshape_finds_strides_wherever_there_are_any),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
