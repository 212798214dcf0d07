/* What the compute kernels launch, and refuse, for jobs and devices that a test cannot afford. */
#include "backend/vulkan/kernels/compute/cooperative.h"
#include "layout/strides.h"
#include "support/check.h"

#include <string.h>

/* The least that Vulkan promises, and a large GPU. */
static const dn_vk_limits small = {16384, 128, .compute_units = 1, .float64 = false},
                          large = {49152, 1024, .compute_units = 132, .float64 = true};

static dn_view floats(int rank, const int64_t *shape)
{
    dn_view view;
    assert_ok(dn_view_contiguous(DUNNAGE_FLOAT32, rank, shape, &view));
    return view;
}

static dn_job product(int64_t rows, int64_t depth, int64_t columns)
{
    return (dn_job){.kind = DN_JOB_MATMUL,
                    .operand_count = 3,
                    .operands = {floats(DUNNAGE_LIST(rows, columns)),
                                 floats(DUNNAGE_LIST(rows, depth)),
                                 floats(DUNNAGE_LIST(depth, columns))}};
}

static dn_job sum(int64_t rows, int64_t depth)
{
    return (dn_job){.kind = DN_JOB_REDUCE,
                    .operand_count = 2,
                    .operands = {floats(DUNNAGE_LIST(rows, 1)), floats(DUNNAGE_LIST(rows, depth))},
                    .reduce = {.axes = 0x2, .reduction = DUNNAGE_REDUCE_SUM}};
}

static dn_vk_tile tile_for(const dn_vk_limits *limits, dn_job job)
{
    dn_problem problem;
    dn_problem_of(&job, &problem);
    const dn_vk_tile *tile = dn_vk_choose_tile(limits, &problem);
    assert_non_null(tile);
    return *tile;
}

static void test_tiles_keep_to_the_limits(void **state)
{
    (void)state;
    for (int64_t rows = 1; rows < 200000; rows *= 7) {
        for (int64_t depth = 1; depth < 2000000; depth *= 11) {
            const dn_vk_tile tile = tile_for(&small, product(rows, depth, 256));
            assert_true(dn_vk_tile_threads(&tile) <= small.group_threads);
            assert_true(dn_vk_tile_shared_quads(&tile, false) * 16 <= small.shared_bytes);
            assert_true(depth / tile.stage <= DN_VK_MAX_TURNS);
        }
    }
}

static void test_only_small_products_split_their_depth(void **state)
{
    (void)state;
    assert_true(tile_for(&large, product(40, 4000, 500)).slices >= 8);
    assert_int_equal(tile_for(&large, product(8192, 512, 8192)).slices, 1);
    assert_int_equal(tile_for(&large, product(100000, 64, 256)).slices, 1);
}

/* tests/ops/test_matmul.c relies on these choices, to run those tiles where there is no GPU. */
static void test_the_imitated_gpu_takes_large_tiles(void **state)
{
    (void)state;
    dn_vk_limits imitated = large;
    imitated.compute_units = 16;
    assert_int_equal(tile_for(&imitated, product(250, 60, 252)).columns, 64);
    const dn_vk_tile sliced = tile_for(&imitated, product(250, 156, 126));
    assert_true(sliced.slices > 1 && sliced.thread_rows > 4);
}

/* As NVIDIA's, AMD's and Intel's GPUs have them. */
static const dn_vk_limits with_tensor_cores[] = {
    {49152, 1024, 132, .cooperation = {{16, 16, 16}, {16, 16, 16}, 32, 32, 256, true, true, true},
     DN_VK_NVIDIA_64_WARPS},
    {65536, 1024, 96, .cooperation = {{16, 16, 16}, {0}, 32, 32, 256, true, true, true}, DN_VK_AMD},
    {32768, 1024, 96, .cooperation = {{16, 16, 16}, {0}, 64, 16, 256, false, true, true},
     DN_VK_AMD},
    {49152, 1024, 32, .cooperation = {{8, 8, 16}, {8, 8, 16}, 8, 64, 128, true, true, true},
     DN_VK_INTEL},
    {49152, 1024, 32, .cooperation = {{8, 16, 16}, {0}, 16, 64, 128, true, true, true},
     DN_VK_INTEL},
};

/* One with no rows if the product is not for tensor cores. */
static dn_vk_cooperative_tile cooperative_tile_for(const dn_vk_limits *limits, dn_job job,
                                                   dunnage_dtype input, dunnage_dtype weights)
{
    job.operands[DN_INPUT].dtype = input;
    job.operands[DN_WEIGHTS].dtype = weights;
    dn_problem problem;
    dn_problem_of(&job, &problem);
    dn_vk_cooperative_plan plan;
    const bool suits = dn_vk_cooperative_suits(limits, &job, &problem, &plan);
    return suits ? plan.tile : (dn_vk_cooperative_tile){0};
}

static dn_vk_cooperative_tile tile_of_halves(const dn_vk_limits *limits, dn_job job)
{
    return cooperative_tile_for(limits, job, DUNNAGE_FLOAT16, DUNNAGE_FLOAT16);
}

static void test_tensor_cores_keep_to_the_limits(void **state)
{
    (void)state;
    for (size_t i = 0; i < DN_COUNT_OF(with_tensor_cores); i++) {
        const dn_vk_limits *limits = &with_tensor_cores[i];
        for (int64_t rows = 9; rows < 200000; rows *= 5) {
            for (int64_t size = 24; size < 20000; size *= 3) {
                const dn_vk_cooperative_tile tile =
                    tile_of_halves(limits, product(rows, size, size));
                assert_in_range(tile.threads, 32, limits->group_threads);
                assert_true(dn_vk_cooperative_shared_quads(&tile, true, true) * 16 <=
                            limits->shared_bytes);
                /* The shader's threads take whole lines, and its slices whole matrices. */
                assert_true(DN_MAX(DN_MAX(tile.rows, tile.columns), tile.kind->stage) / 8 <=
                            tile.threads);
                const uint32_t octets = tile.rows * tile.kind->stage / 8;
                assert_true(octets < tile.threads || octets % tile.threads == 0);
                assert_int_equal(tile.kind->stage % (tile.kind->slices * tile.matrix.depth), 0);
            }
        }
    }
}

/* The slices fix the order of summation, and 96 rows cannot be loaded across. */
static void test_layouts_change_a_tile_but_not_its_slices(void **state)
{
    (void)state;
    size_t changed = 0;
    for (int64_t rows = 16; rows < 20000; rows += rows / 16 * 8 + 8) {
        for (int64_t size = 64; size < 5000; size *= 2) {
            dn_job job = product(rows, size, size);
            const dn_vk_cooperative_tile along = tile_of_halves(with_tensor_cores, job);
            job.operands[DN_INPUT].strides[0] = 1;
            job.operands[DN_INPUT].strides[1] = rows;
            job.operands[DN_WEIGHTS].offset = 1;
            const dn_vk_cooperative_tile across = tile_of_halves(with_tensor_cores, job);
            assert_int_equal(across.kind->slices, along.kind->slices);
            assert_int_equal(across.rows & (across.rows - 1), 0);
            changed += along.rows != across.rows && along.rows % 3 == 0;
        }
    }
    assert_true(changed > 0);
}

static void test_which_products_take_tensor_cores(void **state)
{
    (void)state;
    const dn_vk_limits *nvidia = &with_tensor_cores[0], *amd = &with_tensor_cores[1];
    const dunnage_dtype half = DUNNAGE_FLOAT16, brain = DUNNAGE_BFLOAT16, wide = DUNNAGE_FLOAT32;
    const dn_job square = product(4096, 4096, 4096);
    assert_true(tile_of_halves(nvidia, square).rows >= 128);
    assert_true(cooperative_tile_for(nvidia, square, brain, brain).rows >= 128);
    assert_int_equal(cooperative_tile_for(amd, square, brain, brain).rows, 0);
    assert_int_equal(cooperative_tile_for(nvidia, square, half, brain).rows, 0);
    assert_int_equal(cooperative_tile_for(nvidia, square, wide, half).rows, 0);
    assert_int_equal(cooperative_tile_for(nvidia, square, wide, wide).rows, 0);
    assert_int_equal(tile_of_halves(&large, square).rows, 0);
    assert_int_equal(tile_of_halves(nvidia, product(4, 4096, 4096)).rows, 0);
    assert_int_equal(tile_of_halves(nvidia, product(8, 4096, 4096)).rows, 16);
    assert_int_equal(tile_of_halves(nvidia, product(8, 4096, 64)).rows, 0);

    const dn_vk_cooperative_tile narrow = tile_of_halves(nvidia, product(16, 4096, 14336));
    assert_true(narrow.rows == 16 && narrow.kind->slices > 1);
}

/* Few rows wait for their weights, so take long stages. Packed weights are decoded for each tile.
 */
static void test_tiles_suit_what_bounds_the_product(void **state)
{
    (void)state;
    const dn_vk_limits *h100 = &with_tensor_cores[0];
    assert_int_equal(tile_of_halves(h100, product(16, 14336, 4096)).kind->stage, 512);
    assert_int_equal(tile_of_halves(h100, product(32, 14336, 4096)).kind->stage, 256);

    dn_job packed = product(512, 4096, 14336);
    packed.packing.format = dn_block_format_find("Q4_0");
    const dn_vk_cooperative_tile wide =
        cooperative_tile_for(h100, packed, DUNNAGE_FLOAT16, DUNNAGE_UINT8);
    assert_true(wide.rows == 128 && wide.columns == 128);
}

/* Where products take longer than loads, a large tile saves little, and an idle unit costs more. */
static void test_slower_tensor_cores_get_smaller_tiles(void **state)
{
    (void)state;
    dn_vk_limits geforce = with_tensor_cores[0];
    geforce.architecture = dn_vk_architecture_of(0x10de, 48);
    size_t smaller = 0, larger = 0;
    for (int64_t rows = 100; rows < 10000; rows += rows / 8) {
        const dn_vk_cooperative_tile fast =
            tile_of_halves(with_tensor_cores, product(rows, 2048, 2048));
        const dn_vk_cooperative_tile slow = tile_of_halves(&geforce, product(rows, 2048, 2048));
        smaller += slow.rows * slow.columns < fast.rows * fast.columns;
        larger += slow.rows * slow.columns > fast.rows * fast.columns;
    }
    assert_true(smaller > 4 * larger + 4);
}

typedef struct row_count {
    dn_vk_encoder encoder;
    int64_t rows, launches;
} row_count;

/* Each part of sum(rows, 1024) must start where the one before it ended. */
static dunnage_status count_rows(dn_vk_encoder *encoder, const dn_vk_launch *launch)
{
    row_count *count = (row_count *)encoder;
    const struct {
        uint32_t rows, depth;
        float epsilon;
        dn_vk_matrices matrices;
    } *parameters = launch->parameters;
    for (int i = 0; i < 2; i++) {
        const uint64_t start = parameters->matrices.operands[i].address +
                               4 * (uint64_t)parameters->matrices.operands[i].origin;
        assert_int_equal(start, count->rows * (i == DN_INPUT ? 4096 : 4));
    }
    assert_true((uint64_t)parameters->rows * 4096 < UINT32_MAX);
    count->rows += parameters->rows;
    count->launches++;
    return DUNNAGE_OK;
}

static void test_a_job_above_32_bits_is_split(void **state)
{
    (void)state;
    const dn_job job = sum(5000001, 1024);
    row_count count = {.encoder = {.limits = &large, .launch = count_rows}};
    assert_ok(dn_vk_encode_compute(&count.encoder, &(dn_work){.job = &job}));
    assert_int_equal(count.rows, 5000001);
    assert_int_equal(count.launches, 8);

    const dn_job tall = product(3000000, 1024, 1024);
    assert_ok(dn_vk_check_compute(&large, &tall));
}

static dunnage_status count_results(dn_vk_encoder *encoder, const dn_vk_launch *launch)
{
    /* The parameters of products and of windows both start with their rows and columns. */
    const uint32_t *shape = launch->parameters;
    row_count *count = (row_count *)encoder;
    assert_true((int64_t)shape[0] * shape[1] <= DN_GIB);
    count->rows += (int64_t)shape[0] * shape[1];
    count->launches++;
    return DUNNAGE_OK;
}

static void check_split(const dn_job *job, int64_t most_launches)
{
    assert_ok(dn_job_validate(job));
    row_count count = {.encoder = {.limits = &large, .launch = count_results}};
    assert_ok(dn_vk_encode_compute(&count.encoder, &(dn_work){.job = job}));
    assert_int_equal(count.rows, dn_view_count(&job->operands[DN_DESTINATION]));
    assert_in_range(count.launches, 2, most_launches);
}

static void test_one_large_image_is_split(void **state)
{
    (void)state;
    const dn_window window = {{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
    dn_view image = floats(DUNNAGE_LIST(1, 8, 20001, 20001));
    dn_job job = {.kind = DN_JOB_POOL,
                  .operand_count = 2,
                  .operands = {image, image},
                  .pool = {.window = window, .reduction = DUNNAGE_REDUCE_MEAN}};
    check_split(&job, 4);

    dn_view_pack_channels(&image, true);
    job = (dn_job){.kind = DN_JOB_CONV,
                   .operand_count = 3,
                   .operands = {image, image, floats(DUNNAGE_LIST(8, 8, 3, 3))},
                   .conv = {.window = window, .groups = 1}};
    check_split(&job, 4);
}

static void test_large_weights_are_split_between_columns(void **state)
{
    (void)state;
    dn_job job = product(1, 16384, 200000);
    dn_view_pack(&job.operands[DN_WEIGHTS], (int[]){1, 0});
    check_split(&job, 4);
    job.matmul.panels = true;
    job.operands[DN_WEIGHTS] = floats(DUNNAGE_LIST(1, 6250, 32, 16384));
    check_split(&job, 4);
}

static void test_refusals(void **state)
{
    (void)state;
    dn_job job = product(1, 500000000, 1);
    assert_fails(dn_vk_check_compute(&large, &job), DUNNAGE_UNSUPPORTED, "500000000 products");
    job = product(64, 65536, 65536);
    assert_fails(dn_vk_check_compute(&large, &job), DUNNAGE_UNSUPPORTED, "too large for Vulkan");
    job = sum((int64_t)1 << 50, 2);
    assert_fails(dn_vk_check_compute(&large, &job), DUNNAGE_UNSUPPORTED, "over 4096 parts");
    job = sum(1, 1000000000);
    assert_fails(dn_vk_check_compute(&large, &job), DUNNAGE_UNSUPPORTED, "1000000000 elements");
    job = sum(2, 2);
    job.operands[DN_DESTINATION].dtype = job.operands[DN_INPUT].dtype = DUNNAGE_FLOAT64;
    assert_fails(dn_vk_check_compute(&small, &job), DUNNAGE_UNSUPPORTED, "float64");
}

typedef struct launch_log {
    dn_vk_encoder encoder;
    dn_vk_launch kinds[16]; /* One for each pipeline. */
    int count;
} launch_log;

static dunnage_status log_launch(dn_vk_encoder *encoder, const dn_vk_launch *launch)
{
    enum { THREADS_CONSTANT = 10 };
    launch_log *log = (launch_log *)encoder;
    assert_in_range(launch->constants[THREADS_CONSTANT], 1, encoder->limits->group_threads);
    for (int i = 0; i < log->count; i++) {
        if (log->kinds[i].shader == launch->shader &&
            !memcmp(log->kinds[i].constants, launch->constants, sizeof launch->constants))
            return DUNNAGE_OK;
    }
    assert_true(log->count < (int)DN_COUNT_OF(log->kinds));
    log->kinds[log->count++] = *launch;
    return DUNNAGE_OK;
}

static int attention_pipelines(const dn_vk_limits *limits, int64_t size)
{
    launch_log log = {.encoder = {.limits = limits, .launch = log_launch}};
    for (int64_t sequences = 1; sequences < 40; sequences += 3) {
        for (int64_t tokens = 1; tokens < 600; tokens += 1 + tokens / 16) {
            const dn_view q = floats(DUNNAGE_LIST(sequences, 8, 4, tokens, size));
            const dn_view k = floats(DUNNAGE_LIST(sequences, 8, 1, 3 * tokens + sequences, size));
            const dn_job job = {.kind = DN_JOB_ATTENTION,
                                .operand_count = 4,
                                .operands = {q, q, k, k},
                                .attention = {.parts = 1, .queries = tokens}};
            assert_ok(dn_vk_encode_compute(&log.encoder, &(dn_work){.job = &job}));
        }
    }
    return log.count;
}

static void test_extents_give_attention_few_pipelines(void **state)
{
    (void)state;
    for (int64_t size = 32; size <= DUNNAGE_MAX_HEAD_SIZE; size *= 2) {
        assert_in_range(attention_pipelines(&large, size), 2, 6);
        assert_in_range(attention_pipelines(&small, size), 2, 6);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tiles_keep_to_the_limits),
        cmocka_unit_test(test_only_small_products_split_their_depth),
        cmocka_unit_test(test_the_imitated_gpu_takes_large_tiles),
        cmocka_unit_test(test_tensor_cores_keep_to_the_limits),
        cmocka_unit_test(test_layouts_change_a_tile_but_not_its_slices),
        cmocka_unit_test(test_which_products_take_tensor_cores),
        cmocka_unit_test(test_tiles_suit_what_bounds_the_product),
        cmocka_unit_test(test_slower_tensor_cores_get_smaller_tiles),
        cmocka_unit_test(test_a_job_above_32_bits_is_split),
        cmocka_unit_test(test_one_large_image_is_split),
        cmocka_unit_test(test_large_weights_are_split_between_columns),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_extents_give_attention_few_pipelines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
