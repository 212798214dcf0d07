#include "base/hash.h"
#include "layout/normalise.h"
#include "support/check.h"
#include "support/random_move.h"
#include "support/reference_move.h"

#include <stdlib.h>

static void assert_view(const dn_view *view, dn_view expected)
{
    assert_string_equal(dn_shape_text(view->rank, view->shape).text,
                        dn_shape_text(expected.rank, expected.shape).text);
    assert_true(dn_view_equal(view, &expected));
}

static void channels_last_becomes_a_batched_transpose(void **state)
{
    (void)state;
    dn_job job;
    dn_job_copy(&job, &(dn_view){DUNNAGE_FLOAT32, 5, 0, {2, 3, 1, 4, 5}, {60, 1, 7, 15, 3}},
                &(dn_view){DUNNAGE_FLOAT32, 5, 0, {2, 3, 1, 4, 5}, {60, 20, 9, 5, 1}});
    dn_move_normalise(&job);
    assert_view(&job.operands[0], (dn_view){DUNNAGE_FLOAT32, 3, 0, {2, 20, 3}, {60, 3, 1}});
    assert_view(&job.operands[1], (dn_view){DUNNAGE_FLOAT32, 3, 0, {2, 20, 3}, {60, 1, 20}});
}

static void two_flipped_views_become_one_wide_run(void **state)
{
    (void)state;
    const dn_view flipped = {DUNNAGE_INT4, 2, 63, {4, 16}, {-16, -1}};
    dn_job job;
    dn_job_copy(&job, &flipped, &flipped);
    dn_move_normalise(&job);
    dn_move_widen(&job, 64);
    assert_view(&job.operands[0], (dn_view){DUNNAGE_UINT64, 1, 0, {4}, {1}});
    assert_view(&job.operands[1], (dn_view){DUNNAGE_UINT64, 1, 0, {4}, {1}});
}

static void a_map_inside_the_source_becomes_a_slice(void **state)
{
    (void)state;
    dn_job job;
    dn_job_copy(&job, &(dn_view){DUNNAGE_UINT8, 1, 0, {3}, {1}},
                &(dn_view){DUNNAGE_UINT8, 1, 0, {10}, {1}});
    job.move.maps[0] = (dn_axis_map){DN_MAP_REFLECT, 8, -3};
    dn_move_normalise(&job);
    assert_false(dn_move_has_maps(&job));
    assert_view(&job.operands[1], (dn_view){DUNNAGE_UINT8, 1, 8, {3}, {-3}});
}

static void assert_normal(const dn_job *job)
{
    const dn_view *to = &job->operands[DN_DESTINATION];
    assert_true(to->rank >= 1);
    for (int axis = 0; axis < to->rank && to->rank > 1; axis++) {
        assert_true(to->shape[axis] > 1 || job->move.maps[axis].mode == DN_MAP_BORDER);
        if (!job->move.indexing.scatter)
            assert_true(to->strides[axis] >= (axis + 1 < to->rank ? to->strides[axis + 1] : 1));
    }
}

static void assert_gives(const move_case *c, const move_buffer *wanted)
{
    move_buffer got = move_buffer_clone(&c->buffers.items[0]);
    reference_move(c, &got);
    assert_memory_equal(got.bytes, wanted->bytes, got.size);
    free(got.bytes);
}

static void random_moves_keep_their_meaning(void **state)
{
    (void)state;
    void (*const kinds[])(move_case *) = {random_copy, random_mapped, random_gather, random_scatter,
                                          random_chain};
    for (uint64_t seed = 0; seed < 500; seed++) {
        move_case c = {.random = dn_hash_mix(seed), .ordered = true};
        kinds[seed % DN_COUNT_OF(kinds)](&c);
        dn_job *job = &c.tasks.items[0].job;
        if (dn_view_count(&job->operands[DN_DESTINATION]) < 20000) {
            move_buffer wanted = move_buffer_clone(&c.buffers.items[0]);
            reference_move(&c, &wanted);
            dn_move_normalise(job);
            assert_normal(job);
            assert_gives(&c, &wanted);
            if (dn_move_is_bitwise(job)) {
                dn_move_widen(job, 16 << seed % 3);
                assert_normal(job);
                assert_gives(&c, &wanted);
            }
            free(wanted.bytes);
        }
        move_case_free(&c);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(channels_last_becomes_a_batched_transpose),
        cmocka_unit_test(two_flipped_views_become_one_wide_run),
        cmocka_unit_test(a_map_inside_the_source_becomes_a_slice),
        cmocka_unit_test(random_moves_keep_their_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
