/* Which shader runs a move, and how a move is split. No device is needed. */
#include "backend/vulkan/kernels/move/group_order.h"
#include "backend/vulkan/kernels/move/plane.h"
#include "backend/vulkan/kernels/move/tiling.h"
#include "base/hash.h"
#include "support/check.h"
#include "support/large_move.h"

#include <string.h>

typedef struct recorder {
    dn_vk_encoder encoder;
    int launches, barriers;
    dn_vk_launch first;
    bool one_pipeline;
} recorder;

static const dn_vk_limits large_gpu = {
    .shared_bytes = 48 << 10, .group_threads = 1024, .compute_units = 132, .float64 = true};
static const dn_vk_limits least_gpu = {
    .shared_bytes = 16 << 10, .group_threads = 128, .compute_units = 1};

static dunnage_status record_launch(dn_vk_encoder *encoder, const dn_vk_launch *launch)
{
    recorder *seen = (recorder *)encoder;
    if (seen->launches++ == 0)
        seen->first = *launch;
    seen->one_pipeline &=
        launch->shader == seen->first.shader &&
        memcmp(launch->constants, seen->first.constants, sizeof launch->constants) == 0;
    assert_in_range(launch->parameter_size, 1, DN_VK_PARAMETER_BYTES);
    assert_in_range(launch->groups, 1, INT32_MAX);
    return DUNNAGE_OK;
}

static dunnage_status record_barrier(dn_vk_encoder *encoder)
{
    ((recorder *)encoder)->barriers++;
    return DUNNAGE_OK;
}

static dn_work bind(const dn_job *job)
{
    dn_work work = {.job = job};
    for (int i = 0; i < DN_MAX_OPERANDS; i++)
        work.addresses[i] = (uint64_t)(i + 1) << 40;
    return work;
}

static recorder encode_for(const dn_vk_limits *limits, size_t count, const dn_job *jobs)
{
    recorder seen = {{limits, record_launch, .barrier = record_barrier}, .one_pipeline = true};
    dn_work works[200];
    for (size_t i = 0; i < count; i++)
        works[i] = bind(&jobs[i]);
    assert_ok(dn_vk_encode_move(&seen.encoder, count, works));
    return seen;
}

static recorder encode(size_t count, const dn_job *jobs)
{
    return encode_for(&large_gpu, count, jobs);
}

/* A contiguous destination, from a source with these strides. */
static dn_job copy_of(dunnage_dtype dtype, int rank, const int64_t *shape, int same_rank,
                      const int64_t *strides)
{
    assert_int_equal(rank, same_rank);
    dn_view to;
    assert_ok(dn_view_contiguous(dtype, rank, shape, &to));
    dn_view from = to;
    memcpy(from.strides, strides, (size_t)rank * sizeof *strides);
    from.offset = -dn_view_span(&from).first;
    dn_job job = {0};
    dn_job_copy(&job, &to, &from);
    return job;
}

static void assert_one_launch_of(dn_job job, const char *shader)
{
    const recorder seen = encode(1, &job);
    assert_string_equal(seen.first.shader->name, shader);
    assert_int_equal(seen.launches, 1);
}

static void kernels_follow_the_normalised_problem(void **state)
{
    (void)state;
    assert_one_launch_of(copy_of(DUNNAGE_INT8, DUNNAGE_LIST(5, 1, 4096), DUNNAGE_LIST(4096, 9, 1)),
                         "move_linear");
    assert_one_launch_of(copy_of(DUNNAGE_INT8, DUNNAGE_LIST(999, 999), DUNNAGE_LIST(1001, 1)),
                         "move_rows");
    assert_one_launch_of(copy_of(DUNNAGE_INT8, DUNNAGE_LIST(999, 999), DUNNAGE_LIST(1, 999)),
                         "move_plane");
    assert_one_launch_of(copy_of(DUNNAGE_INT8, DUNNAGE_LIST(999, 999), DUNNAGE_LIST(999, -1)),
                         "move_rows");
    assert_one_launch_of(copy_of(DUNNAGE_INT8, DUNNAGE_LIST(9999, 7), DUNNAGE_LIST(1, 9999)),
                         "move_tile_plain");
    assert_one_launch_of(copy_of(DUNNAGE_INT8, DUNNAGE_LIST(3, 8192), DUNNAGE_LIST(1, 3)),
                         "move_channels");
    assert_one_launch_of(copy_of(DUNNAGE_INT4, DUNNAGE_LIST(999, 999), DUNNAGE_LIST(1, 999)),
                         "move_general_plain");

    dn_job gather = copy_of(DUNNAGE_FLOAT32, DUNNAGE_LIST(100, 4000), DUNNAGE_LIST(4000, 0));
    gather.operands[gather.operand_count++] = (dn_view){DUNNAGE_INT64, 2, 0, {100, 4000}, {0, 1}};
    gather.move.indexing =
        (dn_indexing){.operand = 2, .count = 1, .extents = {4000}, .strides = {1}};
    assert_one_launch_of(gather, "move_pick");
}

static int count_reaching(void (*generate)(move_case *), const char *shader)
{
    int count = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        move_case c = {.random = dn_hash_mix(seed)};
        generate(&c);
        count += strcmp(encode(1, &c.tasks.items->job).first.shader->name, shader) == 0;
        move_case_free(&c);
    }
    return count;
}

/* Else the random tests would pass without having run a kernel. */
static void large_cases_reach_their_kernels(void **state)
{
    (void)state;
    assert_in_range(count_reaching(large_transpose, "move_plane"), 25, 100);
    assert_in_range(count_reaching(large_transpose, "move_tile_plain"), 15, 100);
    assert_in_range(count_reaching(large_transpose, "move_channels"), 10, 100);
    assert_in_range(count_reaching(large_row_copy, "move_rows"), 50, 100);
    assert_in_range(count_reaching(large_picture, "move_general_plain"), 50, 100);
    assert_in_range(count_reaching(large_pick, "move_pick"), 50, 100);
}

/* Of ten cases on two compute units, those that this shader runs with that constant above `least`.
 */
static int count_larger(void (*generate)(move_case *), const char *shader, int constant,
                        uint32_t least)
{
    dn_vk_limits limits = large_gpu;
    limits.compute_units = 2;
    int count = 0;
    for (uint64_t seed = 0; seed < 10; seed++) {
        move_case c = {.random = dn_hash_mix(seed)};
        generate(&c);
        dn_job jobs[6];
        for (size_t i = 0; i < c.tasks.count; i++)
            jobs[i] = c.tasks.items[i].job;
        const dn_vk_launch launch = encode_for(&limits, c.tasks.count, jobs).first;
        count += strcmp(launch.shader->name, shader) == 0 && launch.constants[constant] > least;
        move_case_free(&c);
    }
    return count;
}

static void larger_cases_reach_their_paths(void **state)
{
    (void)state;
    enum { CONCAT_STORES = 3, PICK_IN_PIECES = 7, SHUFFLE_STORES = 21 };
    assert_in_range(count_larger(large_shuffle, "move_shuffle", SHUFFLE_STORES, 0), 6, 10);
    assert_in_range(count_larger(large_concat, "move_concat", CONCAT_STORES, 1), 6, 10);
    assert_in_range(count_larger(long_pick, "move_pick", PICK_IN_PIECES, 0), 6, 10);
}

static void only_short_rows_with_far_neighbours_take_turns(void **state)
{
    (void)state;
    const dn_job far = copy_of(DUNNAGE_INT8, DUNNAGE_LIST(6, 99999, 71), DUNNAGE_LIST(71, 426, 1));
    const dn_job near = copy_of(DUNNAGE_INT8, DUNNAGE_LIST(6, 999, 71), DUNNAGE_LIST(71, 426, 1));
    const dn_job wide =
        copy_of(DUNNAGE_INT8, DUNNAGE_LIST(6, 9999, 999), DUNNAGE_LIST(999, 5994, 1));
    assert_int_equal(dn_group_order_ways(&far), 6);
    assert_int_equal(dn_group_order_ways(&near), 1);
    assert_int_equal(dn_group_order_ways(&wide), 1);
}

static void small_moves_share_one_pipeline(void **state)
{
    (void)state;
    const dn_job jobs[] = {
        copy_of(DUNNAGE_UINT8, DUNNAGE_LIST(7, 9), DUNNAGE_LIST(1, 7)),
        copy_of(DUNNAGE_FLOAT64, DUNNAGE_LIST(3, 4, 5), DUNNAGE_LIST(-1, 0, 3)),
        copy_of(DUNNAGE_INT4, DUNNAGE_LIST(33), DUNNAGE_LIST(2)),
    };
    const recorder seen = encode(DN_COUNT_OF(jobs), jobs);
    assert_int_equal(seen.launches, 3);
    assert_true(seen.one_pipeline);
}

static dn_vk_launch replayed_launch(int64_t tokens, dn_step_op op)
{
    dn_job job = copy_of(DUNNAGE_FLOAT32, DUNNAGE_LIST(tokens, 3, 64), DUNNAGE_LIST(1000, 100, 1));
    job.steps[job.step_count++] = (dn_step){.op = op, .dtype = DUNNAGE_FLOAT32};
    recorder seen = {.encoder = {&large_gpu, record_launch, record_barrier, .replayed = true}};
    const dn_work work = bind(&job);
    assert_ok(dn_vk_encode_move(&seen.encoder, 1, &work));
    return seen.first;
}

static void replayed_moves_get_pipelines_for_steps_and_not_extents(void **state)
{
    (void)state;
    const dn_vk_launch one = replayed_launch(1, DN_STEP_EXP),
                       more = replayed_launch(7, DN_STEP_EXP),
                       other = replayed_launch(1, DN_STEP_LOG);
    assert_memory_equal(one.constants, more.constants, sizeof one.constants);
    assert_memory_not_equal(one.constants, other.constants, sizeof one.constants);
}

static void a_concat_takes_a_launch_for_each_128_parts(void **state)
{
    (void)state;
    static dn_job parts[200];
    for (int i = 0; i < 200; i++) {
        parts[i] = copy_of(DUNNAGE_FLOAT16, DUNNAGE_LIST(1000, 3), DUNNAGE_LIST(3, 1));
        parts[i].operands[DN_DESTINATION].strides[0] = 600;
        parts[i].operands[DN_DESTINATION].offset = 3 * (int64_t)i;
    }
    assert_int_equal(encode(128, parts).launches, 1);
    assert_int_equal(encode(200, parts).launches, 2);
}

static void moves_past_31_bits_are_split(void **state)
{
    (void)state;
    const dn_job copy = copy_of(DUNNAGE_UINT8, DUNNAGE_LIST(3 * DN_GIB), DUNNAGE_LIST(1));
    assert_int_equal(encode(1, &copy).launches, 2);

    const dn_job far_rows = copy_of(DUNNAGE_UINT8, DUNNAGE_LIST(2, 8), DUNNAGE_LIST(3 * DN_GIB, 1));
    assert_int_equal(encode(1, &far_rows).launches, 2);

    /* The map's interior is a plain copy, so the parts stay few. */
    dn_job pad = copy_of(DUNNAGE_UINT8, DUNNAGE_LIST(3 * DN_GIB), DUNNAGE_LIST(1));
    pad.operands[1].shape[0] -= 6;
    pad.move.maps[0] = (dn_axis_map){DN_MAP_REFLECT, -3, 1};
    assert_in_range(encode(1, &pad).launches, 2, 8);
}

static void float64_arithmetic_needs_the_feature(void **state)
{
    (void)state;
    dn_job job = copy_of(DUNNAGE_FLOAT64, DUNNAGE_LIST(4), DUNNAGE_LIST(1));
    job.steps[job.step_count++] = (dn_step){.op = DN_STEP_CAST, .dtype = DUNNAGE_FLOAT64};
    assert_ok(dn_vk_check_move(&least_gpu, &job));
    job.steps[0].op = DN_STEP_ADD;
    assert_ok(dn_vk_check_move(&large_gpu, &job));
    assert_fails(dn_vk_check_move(&least_gpu, &job), DUNNAGE_UNSUPPORTED, "float64");
}

static void tiles_fit_the_least_device(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int round = 0; round < 2000; round++) {
        int64_t shape[4];
        for (int axis = 0; axis < 4; axis++)
            shape[axis] = 2 + (int64_t)(dn_random_next(&random) % (round >> axis & 1 ? 5 : 120));
        const dn_job job =
            copy_of(dn_dtype_unsigned(8 << round / 16 % 4), 4, shape,
                    DUNNAGE_LIST(1, shape[0], shape[0] * shape[1], shape[0] * shape[1] * shape[2]));
        const dn_work work = bind(&job);
        dn_vk_tiling tiling;
        assert_true(dn_tiling_choose(&least_gpu, &work, &tiling));
        assert_in_range(tiling.bytes, 1, least_gpu.shared_bytes);
        for (int axis = 0; axis < 4; axis++)
            assert_in_range(tiling.extents[axis], 1, shape[axis]);

        dn_vk_limits limits = least_gpu;
        limits.group_threads <<= round % 3;
        recorder seen = {.encoder = {&limits, record_launch, .barrier = record_barrier}};
        dn_vk_plane plane;
        if (dn_vk_plane_find(&job, &plane))
            assert_ok(dn_vk_encode_plane(&seen.encoder, &work, &plane));
        assert_in_range(4 * seen.first.constants[2], 0, limits.shared_bytes);
    }
}

/* The middle axis continues the rows of both sides. */
static void ragged_destination_rows_are_lengthened_first(void **state)
{
    (void)state;
    for (int64_t height = 96; height <= 98; height += 2) {
        const dn_job job =
            copy_of(DUNNAGE_UINT8, DUNNAGE_LIST(80, 600, height), DUNNAGE_LIST(1, 80, 48000));
        dn_vk_plane plane;
        assert_true(dn_vk_plane_find(&job, &plane));
        assert_int_equal(plane.height.extent, height == 96 ? height : 600 * height);
    }
}

static void divisors_are_exact_below_2_to_the_31(void **state)
{
    (void)state;
    uint64_t random = 2;
    for (int round = 0; round < 100000; round++) {
        const uint32_t d = 1 + (uint32_t)(dn_random_next(&random) >> (33 + round % 31));
        const uint32_t multiple = (uint32_t)(dn_random_next(&random) >> 33) / d * d;
        const dn_vk_divisor by = dn_vk_divisor_of(d);
        const uint32_t numerators[] = {multiple, multiple ? multiple - 1 : 0, INT32_MAX};
        for (size_t i = 0; i < DN_COUNT_OF(numerators); i++) {
            const uint32_t n = numerators[i], high = (uint32_t)((uint64_t)n * by.multiplier >> 32);
            assert_int_equal((high + n) >> by.shift, n / d);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_follow_the_normalised_problem),
        cmocka_unit_test(large_cases_reach_their_kernels),
        cmocka_unit_test(ragged_destination_rows_are_lengthened_first),
        cmocka_unit_test(larger_cases_reach_their_paths),
        cmocka_unit_test(only_short_rows_with_far_neighbours_take_turns),
        cmocka_unit_test(small_moves_share_one_pipeline),
        cmocka_unit_test(replayed_moves_get_pipelines_for_steps_and_not_extents),
        cmocka_unit_test(a_concat_takes_a_launch_for_each_128_parts),
        cmocka_unit_test(moves_past_31_bits_are_split),
        cmocka_unit_test(float64_arithmetic_needs_the_feature),
        cmocka_unit_test(tiles_fit_the_least_device),
        cmocka_unit_test(divisors_are_exact_below_2_to_the_31),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
