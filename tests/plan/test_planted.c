/* Problems that are built around a plan, and are large enough for the search to jump far back.
 * Whatever it prunes, it must never call one impossible, and seldom miss a plan as good. */
#include "plan/problems.h"

enum { COUNT = 40, HEIGHT = 48, LENGTH = 16, BLOCK = 24 };
enum { ALIGNED = 1, PADDED = 2, PINNED = 4, GAPS = 8, BLOCKS = 16, ALL = 32 };

typedef struct problem {
    size_t count;
    dunnage_plan_buffer buffers[COUNT];
    dunnage_plan_gap gaps[COUNT];
    uint64_t offsets[COUNT];
} problem;

static void add_features(problem *p, int features, uint64_t *random)
{
    dunnage_plan_buffer *buffer = &p->buffers[p->count];
    buffer->offset = p->offsets[p->count] = 2 * between(random, 0, HEIGHT / 2 - 1);
    buffer->size = DN_MIN(buffer->size, HEIGHT - buffer->offset);
    if (features & PADDED) {
        buffer->size -= between(random, 0, 1);
        buffer->alignment = 2;
    }
    if (features & ALIGNED && between(random, 0, 1))
        buffer->alignment = buffer->offset % 8 ? 4 : 8;
    if (features & GAPS && buffer->upper - buffer->lower > 2 && between(random, 0, 1)) {
        p->gaps[p->count] = (dunnage_plan_gap){.lower = buffer->lower + 1, buffer->upper - 1};
        buffer->gaps = &p->gaps[p->count];
        buffer->gap_count = 1;
    }
    buffer->pinned = features & PINNED && between(random, 0, 7) == 0;
}

/* Throws buffers at the arena, ever smaller, and keeps those that land in free room. */
static void plant(problem *p, int features, uint64_t *random)
{
    p->count = 0;
    for (int throws = 0; throws < 4000 && p->count < COUNT; throws++) {
        const int64_t lower = between(random, 0, LENGTH - 1), upper = lower + between(random, 2, 7);
        const int64_t size = 2 * between(random, DN_MAX(4 - throws / 200, 1), 8);
        p->buffers[p->count] = BUFFER(lower, upper, size);
        add_features(p, features, random);
        p->count += is_in_place(p->buffers, p->offsets, p->count, features & BLOCKS ? BLOCK : 0);
    }
}

static void a_planted_plan_is_matched(void **state)
{
    (void)state;
    uint64_t random = 1;
    int searched = 0, missed = 0;
    for (int round = 0; round < rounds(1600); round++) {
        const int features = round % ALL;
        problem p;
        plant(&p, features, &random);
        dunnage_plan_options options = {sizeof options, .capacity = HEIGHT, .effort = 1,
                                        .largest_block = features & BLOCKS ? BLOCK : 0};
        dunnage_plan_report report = {.struct_size = sizeof report};
        assert_ok(dunnage_plan_solve(p.count, p.buffers, &options, p.offsets, &report));
        searched += report.verdict == DUNNAGE_PLAN_NOT_FOUND;

        options.effort = 10000000;
        assert_ok(dunnage_plan_solve(p.count, p.buffers, &options, p.offsets, &report));
        assert_int_not_equal(report.verdict, DUNNAGE_PLAN_IMPOSSIBLE);
        missed += report.verdict == DUNNAGE_PLAN_NOT_FOUND;
        assert_true(is_valid(p.count, p.buffers, p.offsets, options.largest_block));
    }
    assert_true(searched > rounds(1000));
    assert_in_range(missed, 0, rounds(80));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_planted_plan_is_matched)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
