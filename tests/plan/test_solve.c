/* The planner's contract, and problems that are too large for brute force. */
#include "plan/problems.h"

#include <string.h>

enum { MOST = 140000, CAPACITY = 1024 };

static dunnage_plan_buffer buffers[MOST];
static uint64_t offsets[MOST];

static dunnage_plan_report solve(size_t count, dunnage_plan_options options)
{
    options.struct_size = sizeof options;
    dunnage_plan_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_plan_solve(count, buffers, &options, offsets, &report));
    options.capacity = 0;
    assert_ok(dunnage_plan_check(count, buffers, &options, offsets, NULL));
    return report;
}

/* Cuts a rectangle again and again, so that a plan with no free byte is known to exist. */
static void make_tight(dunnage_plan_buffer *pieces, size_t count, int64_t start, uint64_t seed)
{
    pieces[0] = BUFFER(start, start + 1000, CAPACITY);
    for (size_t made = 1; made < count;) {
        dunnage_plan_buffer *piece = &pieces[between(&seed, 0, (int64_t)made - 1)];
        const bool in_time = between(&seed, 0, 1);
        if (in_time && piece->upper - piece->lower > 40) {
            const int64_t cut = between(&seed, piece->lower + 1, piece->upper - 1);
            pieces[made++] = BUFFER(cut, piece->upper, piece->size);
            piece->upper = cut;
        } else if (!in_time && piece->size > 40) {
            const uint64_t cut = between(&seed, 1, (int64_t)piece->size - 1);
            pieces[made++] = BUFFER(piece->lower, piece->upper, cut);
            piece->size -= cut;
        }
    }
}

static void make_loose(size_t count, int64_t longest, uint64_t seed)
{
    for (size_t i = 0; i < count; i++) {
        const int64_t lower = between(&seed, 0, 2 * (int64_t)count);
        const int64_t upper = lower + between(&seed, 1, longest);
        buffers[i] = BUFFER(lower, upper, between(&seed, 1, 1 << 16));
    }
}

static void the_search_finds_what_the_heuristics_miss(void **state)
{
    (void)state;
    for (int seed = 0; seed < rounds(10); seed++) {
        make_tight(buffers, 200, 0, seed);
        const dunnage_plan_report hurried =
            solve(200, (dunnage_plan_options){.capacity = CAPACITY, .effort = 1});
        assert_int_equal(hurried.verdict, DUNNAGE_PLAN_NOT_FOUND);
        assert_false(hurried.optimal);
        const dunnage_plan_report report = solve(200, (dunnage_plan_options){0});
        assert_int_equal(report.arena_bytes, CAPACITY);
        assert_true(report.optimal && is_valid(200, buffers, offsets, 0));
    }
}

static void parts_are_solved_with_or_without_a_buffer_across_them(void **state)
{
    (void)state;
    enum { PARTS = 8, EACH = 120, COUNT = PARTS * EACH };
    for (int part = 0; part < PARTS; part++)
        make_tight(buffers + part * EACH, EACH, part * 1000, part);
    assert_int_equal(solve(COUNT, (dunnage_plan_options){0}).arena_bytes, CAPACITY);
    buffers[COUNT] = BUFFER(0, PARTS * 1000, 7);
    assert_int_equal(solve(COUNT + 1, (dunnage_plan_options){0}).arena_bytes, CAPACITY + 7);
}

static void plans_repeat_and_keep_to_the_effort(void **state)
{
    (void)state;
    enum { COUNT = 5000, EFFORT = 60000000 };
    static uint64_t first[COUNT];
    make_loose(COUNT, 400, 1);
    const dunnage_plan_report report = solve(COUNT, (dunnage_plan_options){.effort = EFFORT});
    assert_in_range(report.steps, EFFORT / 2, EFFORT + EFFORT / 20);
    memcpy(first, offsets, sizeof first);
    solve(COUNT, (dunnage_plan_options){.effort = EFFORT});
    assert_memory_equal(first, offsets, sizeof first);

    assert_true(solve(COUNT, (dunnage_plan_options){.time_limit_ns = 1}).steps < EFFORT / 5);
}

/* With tens of thousands of buffers live at once, a single move can cost more than all the effort.
 */
static void a_wide_problem_keeps_to_the_effort(void **state)
{
    (void)state;
    enum { COUNT = 60000, EFFORT = 400000000 };
    make_loose(COUNT, COUNT, 4);
    buffers[0].pinned = true;
    assert_in_range(solve(COUNT, (dunnage_plan_options){.effort = EFFORT}).steps, 0,
                    EFFORT + EFFORT / 20);
}

static void valid_hints_are_the_plan_to_beat(void **state)
{
    (void)state;
    make_tight(buffers, 200, 0, 3);
    solve(200, (dunnage_plan_options){0});
    for (size_t i = 0; i < 200; i++) {
        buffers[i].hinted = true;
        buffers[i].offset = offsets[i];
    }
    assert_int_equal(solve(200, (dunnage_plan_options){.effort = 1}).arena_bytes, CAPACITY);
    buffers[0].offset = UINT64_MAX;
    assert_true(solve(200, (dunnage_plan_options){.effort = 1}).arena_bytes > CAPACITY);
}

static void a_long_problem_is_improved_in_windows(void **state)
{
    (void)state;
    make_loose(MOST, 30, 2);
    const dunnage_plan_report hurried = solve(MOST, (dunnage_plan_options){.effort = 1});
    const dunnage_plan_report report = solve(MOST, (dunnage_plan_options){.effort = 500000000});
    assert_true(hurried.arena_bytes > report.lower_bound_bytes);
    assert_int_equal(report.arena_bytes, report.lower_bound_bytes);
}

/* With no time at all, the plan comes from the method of last resort. */
static void every_method_heeds_every_constraint(void **state)
{
    (void)state;
    enum { COUNT = 4000 };
    static dunnage_plan_gap gaps[COUNT];
    make_loose(COUNT, 200, 3);
    for (size_t i = 0; i < COUNT; i++) {
        dunnage_plan_buffer *buffer = &buffers[i];
        buffer->alignment = i % 3 ? 0 : 1 + i % 100;
        gaps[i] = (dunnage_plan_gap){buffer->lower, (buffer->lower + buffer->upper) / 2,
                                     i % 4 ? 0 : buffer->size / 3, i % 4 ? 0 : buffer->size / 2};
        gaps[i].lower = (gaps[i].lower + gaps[i].upper) / 2;
        buffer->gaps = &gaps[i];
        buffer->gap_count = i % 2 == 0;
        buffer->pinned = i < 10;
        buffer->offset = i * 200000;
    }
    dunnage_plan_options options = {.alignment = 64, .largest_block = 200000, .time_limit_ns = 1};
    const uint64_t last_resort = solve(COUNT, options).arena_bytes;
    options.time_limit_ns = 0;
    options.effort = 300000000;
    assert_true(solve(COUNT, options).arena_bytes < last_resort);
}

static void empty_things_and_extreme_times(void **state)
{
    (void)state;
    dunnage_plan_report report = {.struct_size = sizeof report};
    assert_ok(dunnage_plan_solve(0, NULL, NULL, NULL, &report));
    assert_true(report.arena_bytes == 0 && report.optimal);

    buffers[0] = BUFFER(INT64_MIN, INT64_MAX, (uint64_t)1 << 60);
    buffers[1] = BUFFER(INT64_MAX - 1, INT64_MAX, 5);
    buffers[2] = BUFFER(4, 4, 9);
    buffers[3] = BUFFER(0, 9, 0);
    report = solve(4, (dunnage_plan_options){.capacity = UINT64_MAX, .effort = UINT64_MAX});
    assert_int_equal(report.arena_bytes, ((uint64_t)1 << 60) + 5);
    assert_int_equal(report.no_reuse_bytes, ((uint64_t)1 << 60) + 14);
}

static void an_older_struct_sets_the_stride(void **state)
{
    (void)state;
    const struct {
        size_t struct_size;
        int64_t lower, upper;
        uint64_t size;
    } older[] = {{sizeof older[0], 0, 2, 8}, {0, 1, 3, 4}};
    assert_ok(dunnage_plan_solve(2, (const void *)older, NULL, offsets, NULL));
    assert_true(offsets[0] == 0 && offsets[1] == 8);
}

static void refuse(dunnage_plan_buffer buffer, dunnage_status status, const char *words)
{
    buffers[0] = BUFFER(0, 9, 4, .pinned = true, .name = "first");
    buffers[1] = buffer;
    offsets[0] = offsets[1] = 77;
    const dunnage_plan_options options = {sizeof options, .largest_block = 64};
    assert_fails(dunnage_plan_solve(2, buffers, &options, offsets, NULL), status, words);
    assert_true(offsets[0] == 77 && offsets[1] == 77);
}

static void bad_input_is_named(void **state)
{
    (void)state;
    const dunnage_status invalid = DUNNAGE_INVALID_ARGUMENT;
    const dunnage_plan_gap late = {.lower = 1, .upper = 5}, wide = {0, 1, 0, 5};
    refuse(BUFFER(3, 2, 1), invalid, "buffer 1: its lifetime ends at 2");
    refuse(BUFFER(0, 2, 65, .name = "big"), invalid, "buffer 'big': its 65 bytes do not fit");
    refuse(BUFFER(0, 2, 4, .gap_count = 1), invalid, "gaps is NULL");
    refuse(BUFFER(0, 2, 4, .gap_count = 1, .gaps = &late), invalid, "within the lifetime");
    refuse(BUFFER(0, 2, 4, .gap_count = 1, .gaps = &wide), invalid, "[0, 5) of only 4");
    refuse(BUFFER(0, 2, 4, .pinned = true, .offset = 3), invalid, "'first' and buffer 1");
    refuse(BUFFER(0, 2, 4, .pinned = true, .offset = 62), invalid, "crosses the end");
    refuse(BUFFER(0, 2, 4, .pinned = true, .offset = 9, .alignment = 2), invalid, "not aligned");
    refuse(BUFFER(0, 2, 4, .alignment = UINT64_MAX), DUNNAGE_UNSUPPORTED, "2^62");
    assert_fails(dunnage_plan_solve(1, NULL, NULL, offsets, NULL), invalid, "buffers is NULL");
    assert_fails(dunnage_plan_solve(SIZE_MAX, buffers, NULL, offsets, NULL), DUNNAGE_UNSUPPORTED,
                 "limit");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_search_finds_what_the_heuristics_miss),
        cmocka_unit_test(parts_are_solved_with_or_without_a_buffer_across_them),
        cmocka_unit_test(plans_repeat_and_keep_to_the_effort),
        cmocka_unit_test(a_wide_problem_keeps_to_the_effort),
        cmocka_unit_test(valid_hints_are_the_plan_to_beat),
        cmocka_unit_test(a_long_problem_is_improved_in_windows),
        cmocka_unit_test(every_method_heeds_every_constraint),
        cmocka_unit_test(empty_things_and_extreme_times),
        cmocka_unit_test(an_older_struct_sets_the_stride),
        cmocka_unit_test(bad_input_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
