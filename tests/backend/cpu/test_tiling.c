/* The choices that make large moves fast. Any other would give the same results, so only this test
 * and the benchmarks would notice. */
#include "backend/cpu/kernels/move/tiling.h"
#include "support/check.h"

static dn_cpu_tiling tiling;

static void plan_copy(dn_view source, bool streaming)
{
    dn_view destination;
    assert_ok(dn_view_contiguous(source.dtype, source.rank, source.shape, &destination));
    dn_job job;
    dn_job_copy(&job, &destination, &source);
    dn_tiling_plan(&tiling, dn_simd_for(DN_ISA_PORTABLE), &(dn_work){&job, {4096, 8192}, 0},
                   streaming);
}

static void long_rows_need_no_stage(void **state)
{
    (void)state;
    const dn_view flipped = {DUNNAGE_FLOAT32, 2, 4999, {3000, 5000}, {5000, -1}};
    plan_copy(flipped, true);
    assert_int_equal(tiling.route, DN_ROUTE_STREAMED);
    plan_copy(flipped, false);
    assert_int_equal(tiling.route, DN_ROUTE_DIRECT);
}

static void a_transposition_keeps_runs_long_on_both_sides(void **state)
{
    (void)state;
    for (int size = 1; size <= 8; size *= 2) {
        plan_copy((dn_view){dn_dtype_unsigned(8 * size), 2, 0, {5003, 4099}, {1, 5003}}, true);
        assert_int_equal(tiling.route, DN_ROUTE_STAGED);
        assert_true(tiling.box[0] * size >= 256 && tiling.box[1] * size >= 256);
    }
}

static void short_inner_axes_are_joined_by_the_next(void **state)
{
    (void)state;
    plan_copy((dn_view){DUNNAGE_FLOAT32, 4, 0, {10, 300, 200, 12}, {1, 10, 3000, 600000}}, true);
    assert_int_equal(tiling.row_axis, 0);
    assert_int_equal(tiling.run_axis, 2);
    assert_true(tiling.box[0] * tiling.box[1] >= 64 && tiling.box[2] * tiling.box[3] >= 48);
}

static void tiny_matrices_are_tiled_along_their_batch(void **state)
{
    (void)state;
    plan_copy((dn_view){DUNNAGE_FLOAT32, 3, 0, {100000, 3, 3}, {9, 1, 3}}, false);
    assert_int_equal(tiling.row_axis, 0);
    assert_true(tiling.tile[0] >= 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_rows_need_no_stage),
        cmocka_unit_test(a_transposition_keeps_runs_long_on_both_sides),
        cmocka_unit_test(short_inner_axes_are_joined_by_the_next),
        cmocka_unit_test(tiny_matrices_are_tiled_along_their_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
