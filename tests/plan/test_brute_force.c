/* On small problems the planner and the checker agree with trying every offset. */
#include "plan/problems.h"

enum { MOST = 12 };
enum { ALIGNED = 1, PADDED = 2, PINNED = 4, GAPS = 8, BLOCKS = 16, WINDOWS = 32 };

typedef struct problem {
    size_t count;
    dunnage_plan_buffer buffers[MOST];
    dunnage_plan_gap gaps[MOST];
    dunnage_plan_options options;
} problem;

static void add_features(problem *p, size_t index, int features, uint64_t *random)
{
    dunnage_plan_buffer *buffer = &p->buffers[index];
    buffer->alignment = features & PADDED ? 3 : 1;
    if (features & ALIGNED)
        buffer->alignment *= between(random, 1, 4);
    if (features & (GAPS | WINDOWS) && between(random, 0, 1)) {
        dunnage_plan_gap *gap = &p->gaps[index];
        gap->lower = between(random, buffer->lower, buffer->upper - 1);
        gap->upper = between(random, gap->lower + 1, buffer->upper);
        gap->kept_to = features & WINDOWS ? between(random, 0, (int64_t)buffer->size) : 0;
        gap->kept_from = between(random, 0, (int64_t)gap->kept_to);
        buffer->gaps = gap;
        buffer->gap_count = 1;
    }
    if (features & PINNED && between(random, 0, 3) == 0) {
        buffer->offset = between(random, 0, 8);
        buffer->pinned = is_allowed(buffer, buffer->offset, p->options.largest_block);
        for (const dunnage_plan_buffer *other = p->buffers; other < buffer; other++)
            buffer->pinned &=
                !other->pinned || !collide(other, other->offset, buffer, buffer->offset);
    }
}

/* Every time is filled up to one load, since the lower bound is easy to reach otherwise. */
static void make_problem(problem *p, size_t most, int features, uint64_t *random)
{
    *p = (problem){.options.struct_size = sizeof p->options};
    p->options.largest_block = features & BLOCKS ? between(random, 5, 9) : 0;
    const int64_t load = between(random, 4, 9);
    for (int64_t time = 0; p->count < most; time++) {
        int64_t room = load;
        for (size_t i = 0; i < p->count; i++)
            room -= p->buffers[i].upper > time ? (int64_t)p->buffers[i].size : 0;
        for (; room > 0 && p->count < most; p->count++) {
            const int64_t size = between(random, 1 + (room > 1), DN_MIN(room, 5));
            p->buffers[p->count] = BUFFER(time, time + between(random, 1, 4), size);
            add_features(p, p->count, features, random);
            room -= size;
        }
    }
}

static bool can_fit(const problem *p, uint64_t capacity, uint64_t *offsets, size_t index)
{
    if (index == p->count)
        return true;
    for (offsets[index] = 0; offsets[index] + p->buffers[index].size <= capacity;
         offsets[index]++) {
        if (is_in_place(p->buffers, offsets, index, p->options.largest_block) &&
            can_fit(p, capacity, offsets, index + 1))
            return true;
    }
    return false;
}

static dunnage_plan_report solve(problem *p, uint64_t capacity, uint64_t effort)
{
    uint64_t offsets[MOST];
    dunnage_plan_report report = {.struct_size = sizeof report};
    p->options.capacity = capacity;
    p->options.effort = effort;
    assert_ok(dunnage_plan_solve(p->count, p->buffers, &p->options, offsets, &report));
    assert_true(is_valid(p->count, p->buffers, offsets, p->options.largest_block));
    return report;
}

/* Returns on how many problems the lower bound was out of reach. */
static int compare(size_t most, int features, int count)
{
    uint64_t random = features, offsets[MOST];
    int above_bound = 0;
    for (int round = 0; round < rounds(count); round++) {
        problem p;
        make_problem(&p, most, features, &random);
        const dunnage_plan_report best = solve(&p, 0, 0);
        const uint64_t arena = best.arena_bytes;
        assert_true(best.optimal || features & WINDOWS);
        if (!best.optimal || arena == best.lower_bound_bytes)
            continue;
        above_bound++;
        assert_false(can_fit(&p, arena - 1, offsets, 0));
        const dunnage_plan_verdict verdict = solve(&p, arena, 0).verdict;
        assert_true(verdict == DUNNAGE_PLAN_FITS ||
                    (verdict == DUNNAGE_PLAN_NOT_FOUND && features & WINDOWS));
        assert_int_equal(solve(&p, arena - 1, 0).verdict, DUNNAGE_PLAN_IMPOSSIBLE);

        const dunnage_plan_report hurried = solve(&p, arena, between(&random, 1, 20000));
        assert_int_not_equal(hurried.verdict, DUNNAGE_PLAN_IMPOSSIBLE);
        assert_true(!hurried.optimal || hurried.arena_bytes == arena);
    }
    return above_bound;
}

static void plain_problems(void **state)
{
    (void)state;
    assert_true(compare(MOST, 0, 20000) > 10);
}

static void each_mix_of_features(void **state)
{
    (void)state;
    int above_bound = 0;
    for (int features = 1; features < 2 * WINDOWS; features++)
        above_bound += compare(features & (features - 1) ? 6 : 8, features, 300);
    assert_true(above_bound > 3000);
}

static void the_checker_accepts_exactly_the_valid_plans(void **state)
{
    (void)state;
    uint64_t random = 1, offsets[MOST];
    int valid = 0;
    for (int round = 0; round < rounds(20000); round++) {
        problem p;
        make_problem(&p, 5, round % (2 * WINDOWS), &random);
        p.options.effort = 1;
        assert_ok(dunnage_plan_solve(p.count, p.buffers, &p.options, offsets, NULL));
        offsets[between(&random, 0, 4)] = between(&random, 0, 12);
        const bool expected = is_valid(p.count, p.buffers, offsets, p.options.largest_block);
        assert_int_equal(dunnage_plan_check(p.count, p.buffers, &p.options, offsets, NULL),
                         expected ? DUNNAGE_OK : DUNNAGE_INVALID_ARGUMENT);
        valid += expected;
    }
    assert_in_range(valid, rounds(2000), rounds(18000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_problems),
        cmocka_unit_test(each_mix_of_features),
        cmocka_unit_test(the_checker_accepts_exactly_the_valid_plans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
