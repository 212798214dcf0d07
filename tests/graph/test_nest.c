/* The geometry of tiles, against counting element by element. */
#include "graph/fit/nest.h"
#include "graph/fit/piece.h"
#include "layout/normalise.h"
#include "layout/strides.h"
#include "support/check.h"
#include "support/random_operands.h"

enum { CASES = 20000 };

/* A value, and a job whose destination is any view of it: of another type, reversed, stepped,
 * diagonal, or running over several of its axes. */
typedef struct drawn_access {
    move_case c;
    dn_nest nest;
    dn_job job;
} drawn_access;

static bool draw_view(drawn_access *a, const dn_view *value, uint64_t size, dunnage_dtype dtype)
{
    dn_view view = {.dtype = dtype, .rank = (int)move_case_below(&a->c, 4)};
    const int64_t count = (int64_t)size * 8 / dunnage_dtype_bits(dtype);
    view.offset = move_case_below(&a->c, DN_MAX(count, 1));
    for (int axis = 0; axis < view.rank; axis++) {
        view.shape[axis] = 1 + move_case_below(&a->c, 6);
        view.strides[axis] = value->strides[move_case_below(&a->c, value->rank)] *
                                 RANDOM_PICK(&a->c, 1, 1, 1, 1, -1, 2) +
                             RANDOM_PICK(&a->c, 0, 0, 0, 0, 0, 1);
    }
    dn_job_copy(&a->job, &view, &view);
    return dn_view_span(&view).first >= 0 && dn_view_span(&view).last < count;
}

static drawn_access draw_access(uint64_t seed)
{
    drawn_access a = {.c.random = seed};
    for (;;) {
        dn_view value = {.dtype = (dunnage_dtype)RANDOM_PICK(&a.c, DUNNAGE_INT4, DUNNAGE_UINT8,
                                                             DUNNAGE_FLOAT16, DUNNAGE_FLOAT32),
                         .rank = 1 + (int)move_case_below(&a.c, 4)};
        for (int axis = 0; axis < value.rank; axis++)
            value.shape[axis] = 1 + move_case_below(&a.c, 8);
        dn_view_pack_rows(&value);
        const uint64_t size = dn_dtype_bytes(value.dtype, dn_view_count(&value));
        const dunnage_dtype dtype = move_case_once_in(&a.c, 5) ? DUNNAGE_FLOAT32 : value.dtype;
        dn_nest_init(&a.nest, &value, size,
                     DN_MAX(dunnage_dtype_bits(dtype), dunnage_dtype_bits(value.dtype)));
        if (draw_view(&a, &value, size, dtype))
            return a;
    }
}

/* The coordinates of a view's element number `index`, and the position of its first bit. */
static int64_t find_element(const dn_view *view, int64_t index, int64_t *coordinates)
{
    int64_t position = view->offset;
    for (int axis = view->rank - 1; axis >= 0; index /= view->shape[axis--]) {
        coordinates[axis] = index % view->shape[axis];
        position += coordinates[axis] * view->strides[axis];
    }
    return position * dunnage_dtype_bits(view->dtype);
}

/* Where a bit of the value lies in a packed copy of the box, or -1. */
static int64_t find_in_box(const dn_nest *nest, const dn_box *box, int64_t bit)
{
    int64_t packed = 0;
    for (int d = 0; d < nest->rank; d++) {
        const int64_t at = bit / nest->strides[d] % nest->extents[d] - box->start[d];
        if (at < 0 || at >= box->extent[d])
            return -1;
        packed = packed * box->extent[d] + at;
    }
    return packed;
}

static dn_box draw_box(drawn_access *a)
{
    dn_box box = {0};
    for (int d = 0; d < a->nest.rank; d++) {
        box.start[d] = move_case_below(&a->c, a->nest.extents[d]);
        box.extent[d] = 1 + move_case_below(&a->c, a->nest.extents[d] - box.start[d]);
    }
    return box;
}

static void an_operand_finds_its_elements_in_any_box_that_holds_its_bound(void **state)
{
    (void)state;
    int partial = 0;
    for (uint64_t seed = 0; seed < CASES; seed++) {
        drawn_access a = draw_access(seed);
        dn_box held = dn_nest_bound(&a.nest, &a.job, DN_DESTINATION);
        const dn_box other = draw_box(&a), whole = dn_nest_box(&a.nest);
        if (seed % 2)
            dn_box_join(a.nest.rank, &held, &other);
        dn_nest_align(&a.nest, &held);
        partial += !dn_box_equal(a.nest.rank, &held, &whole);

        const dn_view *view = &a.job.operands[1];
        dn_nest_translate(&a.nest, &held, &a.job, DN_DESTINATION);
        for (int64_t i = 0, at[DN_MAX_RANK]; i < dn_view_count(view); i++) {
            const int64_t bit = find_element(view, i, at),
                          last = dunnage_dtype_bits(view->dtype) - 1;
            const int64_t packed = find_element(&a.job.operands[DN_DESTINATION], i, at);
            assert_int_equal(find_in_box(&a.nest, &held, bit), packed);
            assert_int_equal(find_in_box(&a.nest, &held, bit + last), packed + last);
        }
    }
    assert_true(partial > CASES / 2);
}

static void a_preimage_holds_every_element_that_is_wanted(void **state)
{
    (void)state;
    int narrowed = 0;
    for (uint64_t seed = 0; seed < CASES; seed++) {
        drawn_access a = draw_access(seed);
        const dn_view *view = &a.job.operands[DN_DESTINATION];
        const dn_box wanted = draw_box(&a);
        dn_box box;
        const bool any = dn_nest_preimage(&a.nest, &wanted, &a.job, &box);
        narrowed += any && dn_box_volume(view->rank, &box) < dn_view_count(view);
        for (int64_t i = 0, at[DN_MAX_RANK]; i < dn_view_count(view); i++) {
            const int64_t first = find_element(view, i, at);
            bool is_wanted = false;
            for (int bit = 0; bit < dunnage_dtype_bits(view->dtype); bit++)
                is_wanted |= find_in_box(&a.nest, &wanted, first + bit) >= 0;
            assert_true(any || !is_wanted);
            for (int axis = 0; is_wanted && axis < view->rank; axis++)
                assert_in_range(at[axis], box.start[axis], box.start[axis] + box.extent[axis] - 1);
        }
    }
    assert_true(narrowed > CASES / 50);
}

static void subtracting_a_box_loses_only_what_that_holds(void **state)
{
    (void)state;
    int shrunk = 0;
    for (uint64_t seed = 0; seed < CASES / 10; seed++) {
        drawn_access a = draw_access(seed);
        const dn_box box = draw_box(&a), other = draw_box(&a);
        dn_box rest = box;
        const bool any = dn_box_subtract(a.nest.rank, &rest, &other);
        shrunk += !any || !dn_box_equal(a.nest.rank, &rest, &box);
        for (int64_t bit = 0; bit < a.nest.extents[0] * a.nest.strides[0]; bit += 3) {
            if (find_in_box(&a.nest, &box, bit) >= 0 && find_in_box(&a.nest, &other, bit) < 0)
                assert_true(any && find_in_box(&a.nest, &rest, bit) >= 0);
        }
    }
    assert_true(shrunk > CASES / 100);
}

static void check_pad(dn_axis_map map, int64_t extent, int64_t start, int64_t count)
{
    dn_job job, piece;
    dn_job_copy(&job, &(dn_view){DUNNAGE_UINT8, 1, 0, {12}, {1}},
                &(dn_view){DUNNAGE_UINT8, 1, 0, {extent}, {1}});
    job.move.maps[0] = map;
    dn_piece_make(&job, NULL, &(dn_box){{start}, {count}}, &piece);
    const dn_view *source = &piece.operands[1];
    for (int64_t i = 0; i < count; i++) {
        const int64_t read = dn_map_apply(&piece.move.maps[0], source->shape[0], i);
        assert_int_equal(read < 0 ? -1 : source->offset + read,
                         dn_map_apply(&map, extent, start + i));
    }
    if (map.mode == DN_MAP_BORDER || map.mode == DN_MAP_EDGE)
        assert_in_range(source->shape[0], 1, dn_abs(map.step) * (count - 1) + 1);
}

static void a_piece_of_a_pad_reads_what_the_pad_does(void **state)
{
    (void)state;
    move_case c = {0};
    for (int i = 0; i < CASES; i++) {
        const dn_axis_map map = {
            (dn_map_mode)RANDOM_PICK(&c, DN_MAP_BORDER, DN_MAP_EDGE, DN_MAP_REFLECT, DN_MAP_WRAP),
            move_case_below(&c, 25) - 12, RANDOM_PICK(&c, 1, 1, 1, -1, 2, -3)};
        const int64_t extent = 1 + move_case_below(&c, 10), start = move_case_below(&c, 12);
        check_pad(map, extent, start, 1 + move_case_below(&c, 12 - start));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_operand_finds_its_elements_in_any_box_that_holds_its_bound),
        cmocka_unit_test(a_preimage_holds_every_element_that_is_wanted),
        cmocka_unit_test(subtracting_a_box_loses_only_what_that_holds),
        cmocka_unit_test(a_piece_of_a_pad_reads_what_the_pad_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
