/* Random jobs of every kind, cut into random boxes: the pieces are valid, read no more than they
 * need, and together give the whole job's bits. DUNNAGE_TEST_PIECES is the number of jobs of each
 * kind, and DUNNAGE_TEST_SEED the first one's seed. */
#include "backend/vulkan/device.h"
#include "backend/vulkan/kernels/compute/compute.h"
#include "base/hash.h"
#include "layout/element.h"
#include "layout/narrow.h"
#include "runtime/device/device.h"
#include "support/check_move.h"
#include "support/random_compute.h"
#include "support/random_move.h"
#include "support/random_operands.h"
#include "support/reals.h"
#include "support/tensor_cores.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_FAILURES = 3 };

static void random_move(move_case *c, dn_job_kind kind, bool large)
{
    static void (*const generators[])(move_case *) = {random_copy,    random_mapped, random_gather,
                                                      random_scatter, random_chain,  random_chain};
    (void)kind;
    (void)large;
    generators[move_case_below(c, DN_COUNT_OF(generators))](c);
}

static void (*const generators[DN_JOB_KIND_COUNT])(move_case *, dn_job_kind, bool large) = {
    [DN_JOB_MOVE] = random_move,
    [DN_JOB_CONV] = random_conv,
    [DN_JOB_MATMUL] = random_matmul,
    [DN_JOB_POOL] = random_pool,
    [DN_JOB_REDUCE] = random_rows,
    [DN_JOB_SOFTMAX] = random_rows,
    [DN_JOB_STANDARDISE] = random_rows,
    [DN_JOB_SQUARES] = random_rows,
    [DN_JOB_EXPONENTIALS] = random_rows,
    [DN_JOB_UNPACK] = random_unpack,
    [DN_JOB_ATTENTION] = random_attention,
    [DN_JOB_JOIN] = random_join,
    [DN_JOB_RMS_NORM] = random_rows,
    [DN_JOB_SORT] = random_parts,
    [DN_JOB_MERGE] = random_parts,
    [DN_JOB_TOTALS] = random_parts,
    [DN_JOB_SCAN] = random_parts,
    [DN_JOB_RESUME] = random_parts,
    [DN_JOB_RECURRENCE] = random_recurrence,
    [DN_JOB_SUPPRESSION] = random_suppression,
};

/* ---- What a piece may read ---- */

/* The positions of the input that lie between the box's first tap and its last. */
static int64_t count_halo(const dn_job *job, const dn_box *box, int axis)
{
    const dn_window *window = dn_job_window(job);
    const int i = axis - DN_FIRST_SPATIAL_AXIS;
    const int64_t first = box->start[axis] * window->strides[i];
    const int64_t last = (box->start[axis] + box->extent[axis] - 1) * window->strides[i] +
                         (window->extents[i] - 1) * window->dilations[i];
    int64_t count = 0;
    for (int64_t at = 0; at < job->operands[DN_INPUT].shape[axis]; at++)
        count += first <= at + window->pad_before[i] && at + window->pad_before[i] <= last;
    return count;
}

static int64_t input_needed(const dn_job *job, const dn_box *box, int axis)
{
    const dn_view *destination = &job->operands[DN_DESTINATION];
    const int64_t all = job->operands[DN_INPUT].shape[axis];
    if (box->extent[axis] == destination->shape[axis])
        return all;
    switch (dn_job_kinds[job->kind].form) {
    case DN_FORM_MAPS:
        return job->move.source == DN_INPUT && job->move.maps[axis].mode ? all : box->extent[axis];
    case DN_FORM_WINDOW:
        if (axis >= DN_FIRST_SPATIAL_AXIS)
            return count_halo(job, box, axis);
        if (axis == DN_CHANNEL_AXIS && job->kind == DN_JOB_CONV && job->conv.groups == 1)
            return all;
        return all * box->extent[axis] / destination->shape[axis];
    case DN_FORM_PRODUCT:
        return axis == destination->rank - 1 ? all : box->extent[axis];
    case DN_FORM_HEADS:
    case DN_FORM_ROWS:
    case DN_FORM_PARTS:
    case DN_FORM_BLOCKS:
    case DN_FORM_TURNS:
        break;
    }
    return box->extent[axis];
}

/* The validator ties the other operands' shapes to these two. */
static void check_piece(const dn_job *job, const dn_box *box, const dn_job *piece)
{
    assert_ok(dn_job_validate(piece));
    for (int axis = 0; axis < job->operands[DN_DESTINATION].rank; axis++) {
        assert_int_equal(piece->operands[DN_DESTINATION].shape[axis], box->extent[axis]);
        if (job->operand_count > DN_INPUT)
            assert_in_range(piece->operands[DN_INPUT].shape[axis], 0, input_needed(job, box, axis));
    }
    for (int i = 0; i < job->operand_count; i++) {
        const dn_range whole = dn_job_range(job, i), part = dn_job_range(piece, i);
        assert_true(part.begin == part.end || (whole.begin <= part.begin && part.end <= whole.end));
    }
}

/* ---- Cutting ---- */

/* Cuts the box in two, `depth` times over, and adds a task for each piece. Some pieces are cut from
 * the job, and some from a larger piece. */
static void cut(move_case *c, const dn_job *job, const dn_box *box, int64_t depth)
{
    move_task piece = c->tasks.items[0];
    piece.job = *job;
    dn_job_narrow(&piece.job, box);
    check_piece(job, box, &piece.job);

    int axes[DN_MAX_RANK], count = 0;
    for (int axis = 0; axis < job->operands[DN_DESTINATION].rank; axis++) {
        if (box->extent[axis] > dn_job_grain(job, axis))
            axes[count++] = axis;
    }
    if (depth == 0 || count == 0) {
        assert_ok(DN_ARRAY_PUSH(&c->tasks, piece));
        return;
    }
    const int axis = axes[move_case_below(c, count)];
    const int64_t grain = dn_job_grain(job, axis);
    const int64_t at = grain * (1 + move_case_below(c, (box->extent[axis] - 1) / grain));
    const bool again = move_case_once_in(c, 2);
    dn_box halves[2];
    halves[0] = halves[1] = again ? dn_job_box(&piece.job) : *box;
    halves[0].extent[axis] = at;
    halves[1].start[axis] += at;
    halves[1].extent[axis] -= at;
    const int64_t first = move_case_below(c, 2);
    cut(c, again ? &piece.job : job, &halves[first], depth - 1);
    cut(c, again ? &piece.job : job, &halves[!first], move_case_below(c, depth));
}

/* Task 0 is the whole job, and the others are its pieces. */
static move_case random_case(const test_device *device, dn_job_kind kind, uint64_t seed, bool large)
{
    if (!generators[kind])
        fail_msg("jobs of the kind \"%s\" have no generator", dn_job_kinds[kind].name);
    move_case c = {.random = dn_hash_mix(seed) + kind, .ordered = is_cpu_device(device)};
    generators[kind](&c, kind, large);
    const dn_job whole = c.tasks.items[0].job;
    assert_int_equal(whole.kind, kind);
    assert_ok(dn_job_validate(&whole));

    /* On Vulkan most pieces need a pipeline of their own, which takes longer than all else. */
    const dn_box box = dn_job_box(&whole);
    cut(&c, &whole, &box, large ? 1 : 1 + move_case_below(&c, is_cpu_device(device) ? 5 : 2));
    return c;
}

/* ---- Running ---- */

static bool pieces_agree(const test_device *device, const move_case *c)
{
    move_buffer whole, pieces;
    const dunnage_status status = run_tasks_in_turn(device, c, 0, 1, &whole);
    const dunnage_status of_pieces = run_tasks_in_turn(device, c, 1, c->tasks.count, &pieces);
    /* A move may meet a bad index, and a GPU need not have float64. */
    bool agree = status == of_pieces && (!status || status == DUNNAGE_OUT_OF_RANGE ||
                                         (status == DUNNAGE_UNSUPPORTED && is_real_gpu(device)));
    if (!agree)
        print_error("The whole gives status %d and the pieces %d: %s\n", status, of_pieces,
                    dunnage_error_message());
    const dunnage_dtype dtype = c->tasks.items[0].job.operands[DN_DESTINATION].dtype;
    for (int64_t i = 0; agree && !status && i < move_buffer_count(&whole, dtype); i++) {
        const uint64_t x = move_buffer_get(&pieces, dtype, i),
                       y = move_buffer_get(&whole, dtype, i);
        agree = x == y;
        if (!agree)
            print_error("Position %" PRId64 " holds 0x%" PRIx64 ", not 0x%" PRIx64 ".\n", i, x, y);
    }
    free(whole.bytes);
    free(pieces.bytes);
    return agree;
}

static bool check_case(const test_device *device, const move_case *c, uint64_t seed)
{
    if (pieces_agree(device, c))
        return true;
    move_case_print(c);
    print_error("Repeat it with DUNNAGE_TEST_SEED=%" PRIu64 " DUNNAGE_TEST_PIECES=1\n\n", seed);
    return false;
}

static void pieces_give_the_bits_of_the_whole(void **state)
{
    const test_device *device = *state;
    const uint64_t count = test_setting("DUNNAGE_TEST_PIECES", is_cpu_device(device) ? 300 : 4);
    const uint64_t first = test_setting("DUNNAGE_TEST_SEED", 0);
    int failures = 0;
    for (int kind = 0; kind < DN_JOB_KIND_COUNT; kind++) {
        for (uint64_t seed = first; seed < first + count && failures < MOST_FAILURES; seed++) {
            move_case c = random_case(device, (dn_job_kind)kind, seed, false);
            failures += !check_case(device, &c, seed);
            move_case_free(&c);
        }
    }
    assert_int_equal(failures, 0);
}

/* ---- Pieces that a GPU would take in another way, were they jobs of their own ---- */

typedef struct spy {
    dn_vk_encoder encoder;
    dn_vk_launch launch;
} spy;

static dunnage_status note_launch(dn_vk_encoder *encoder, const dn_vk_launch *launch)
{
    ((spy *)encoder)->launch = *launch;
    return DUNNAGE_OK;
}

static dn_vk_launch launch_of(const test_device *device, const dn_job *job)
{
    spy s = {.encoder = {.limits = &dn_vk_device_of(device->device->backend)->limits,
                         .launch = note_launch}};
    const dunnage_status status = dn_vk_encode_compute(&s.encoder, &(dn_work){.job = job});
    return status ? (dn_vk_launch){0} : s.launch;
}

static bool relies_on_the_whole(const test_device *device, const move_case *c)
{
    bool relies = false;
    for (size_t t = 1; t < c->tasks.count; t++) {
        dn_job job = c->tasks.items[t].job;
        const dn_vk_launch as_piece = launch_of(device, &job);
        job.whole = (dn_whole){0};
        const dn_vk_launch alone = launch_of(device, &job);
        relies |= memcmp(as_piece.constants, alone.constants, sizeof alone.constants) != 0;
    }
    /* A narrower result would round most differences away. */
    return relies && c->tasks.items[0].job.operands[DN_DESTINATION].dtype == DUNNAGE_FLOAT32;
}

static void pieces_keep_the_order_of_a_gpu(void **state)
{
    enum { MOST_TRIES = 200 };
    static const dn_job_kind kinds[] = {DN_JOB_CONV, DN_JOB_MATMUL, DN_JOB_REDUCE, DN_JOB_SOFTMAX,
                                        DN_JOB_STANDARDISE};
    const test_device *device = *state;
    if (is_cpu_device(device))
        skip();
    const uint64_t count = test_setting("DUNNAGE_TEST_PIECES", is_real_gpu(device) ? 4 : 1);
    imitate_gpu(device, true);
    /* The cases are too small to fill a large GPU, whose choices would then not depend on size. */
    uint32_t *units = &dn_vk_device_of(device->device->backend)->limits.compute_units;
    const uint32_t own_units = *units;
    *units = DN_MIN(*units, 16);
    int failures = 0;
    for (size_t k = 0; k < DN_COUNT_OF(kinds); k++) {
        uint64_t seed = test_setting("DUNNAGE_TEST_SEED", 0), found = 0;
        for (const uint64_t end = seed + count * MOST_TRIES; found < count && seed < end; seed++) {
            move_case c = random_case(device, kinds[k], seed, true);
            if (relies_on_the_whole(device, &c)) {
                found++;
                failures += !check_case(device, &c, seed);
            }
            move_case_free(&c);
        }
        if (found < count)
            print_error("No piece of a %s relies on the whole.\n", dn_job_kinds[kinds[k]].name);
        failures += found < count;
    }
    *units = own_units;
    imitate_gpu(device, false);
    assert_int_equal(failures, 0);
}

/* ---- Tensor cores ---- */

/* Whether the job's sums are nearly those of the kernels for devices without tensor cores. */
static bool agrees_with_other_kernels(const test_device *device, const move_case *c)
{
    dn_vk_cooperation *cooperation = &dn_vk_device_of(device->device->backend)->limits.cooperation;
    const dn_vk_cooperation own = *cooperation;
    move_buffer found, expected;
    assert_ok(run_tasks_in_turn(device, c, 0, 1, &found));
    *cooperation = (dn_vk_cooperation){0};
    assert_ok(run_tasks_in_turn(device, c, 0, 1, &expected));
    *cooperation = own;

    const dunnage_dtype dtype = c->tasks.items[0].job.operands[DN_DESTINATION].dtype;
    double largest = 0, error = 0;
    for (int64_t i = 0; i < move_buffer_count(&found, dtype); i++) {
        const double x = dn_element_to_double(move_buffer_get(&found, dtype, i), dtype);
        const double y = dn_element_to_double(move_buffer_get(&expected, dtype, i), dtype);
        largest = fmax(largest, fabs(y));
        error = fmax(error, !isnan(x) == !isnan(y) ? fabs(x - y) : INFINITY);
    }
    free(found.bytes);
    free(expected.bytes);
    return error <= largest * (dtype == DUNNAGE_BFLOAT16 ? 0x1p-6 : 0x1p-9);
}

static void pieces_agree_on_tensor_cores(void **state)
{
    enum { MOST_TRIES = 1000 };
    static const dn_job_kind kinds[] = {DN_JOB_CONV, DN_JOB_MATMUL, DN_JOB_ATTENTION};
    const test_device *device = *state;
    if (!has_tensor_cores(device))
        skip();
    const uint64_t count = test_setting("DUNNAGE_TEST_PIECES", is_real_gpu(device) ? 3 : 1);
    imitate_gpu(device, true);
    for (size_t k = 0; k < DN_COUNT_OF(kinds); k++) {
        uint64_t seed = test_setting("DUNNAGE_TEST_SEED", 0), found = 0;
        for (const uint64_t end = seed + count * MOST_TRIES; found < count && seed < end; seed++) {
            move_case c = random_case(device, kinds[k], seed, true);
            const dn_job *job = &c.tasks.items[0].job;
            const dn_vk_shader *shader = launch_of(device, job).shader;
            if (shader && shader->cooperative) {
                found++;
                assert_true(check_case(device, &c, seed));
                /* Steps may magnify a rounding, random blocks may lie beyond float16, and each
                 * kernel of attention shares the keys among its parts in its own way. */
                if (!job->step_count && !job->packing.format && job->kind != DN_JOB_ATTENTION &&
                    !agrees_with_other_kernels(device, &c))
                    fail_msg("the sums of seed %" PRIu64 " differ from the other kernels'", seed);
            }
            move_case_free(&c);
        }
        /* Some GPUs with tensor cores do not use them for attention. */
        assert_true(found == count || (kinds[k] == DN_JOB_ATTENTION && is_real_gpu(device)));
    }
    imitate_gpu(device, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_give_the_bits_of_the_whole),
        cmocka_unit_test(pieces_keep_the_order_of_a_gpu),
        cmocka_unit_test(pieces_agree_on_tensor_cores),
    };
    cmocka_set_test_filter(getenv("DUNNAGE_TEST_ONLY"));
    return RUN_ON_DEVICES(tests);
}
