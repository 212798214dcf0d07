#include "support/check.h"

#include "base/pool.h"
#include "base/thread.h"

#include <stdatomic.h>

enum { TURNS = 24, THREADS = 4 };

typedef struct tally {
    dn_pool *pool;
    int visits[TURNS][TURNS];
} tally;

static void visit(void *row, size_t index)
{
    ((int *)row)[index]++;
}

static void visit_row(void *context, size_t index)
{
    tally *all = context;
    dn_pool_for(all->pool, TURNS, visit, all->visits[index]);
}

static void *visit_often(void *context)
{
    for (int round = 0; round < 50; round++)
        dn_pool_for(((tally *)context)->pool, TURNS, visit_row, context);
    return NULL;
}

static void nested_loops_of_several_callers_take_each_turn_once(void **state)
{
    (void)state;
    dn_pool *pool;
    assert_ok(dn_pool_create(THREADS, &pool));
    assert_int_equal(dn_pool_threads(pool), THREADS);
    tally tallies[3] = {{.pool = pool}, {.pool = pool}, {.pool = NULL}};
    dn_thread callers[3];
    for (int i = 0; i < 3; i++)
        assert_ok(dn_thread_start(visit_often, &tallies[i], &callers[i]));
    for (int i = 0; i < 3; i++) {
        dn_thread_join(callers[i]);
        for (int k = 0; k < TURNS * TURNS; k++)
            assert_int_equal(tallies[i].visits[k / TURNS][k % TURNS], 50);
    }
    dn_pool_destroy(pool);
}

/* No turn ends until all have begun, which takes every thread. */
static void meet(void *arrived, size_t index)
{
    atomic_fetch_add((atomic_int *)arrived, 1);
    for (unsigned turn = (unsigned)index; atomic_load((atomic_int *)arrived) < THREADS; turn++)
        dn_thread_relax(turn);
}

static void sleeping_workers_wake_for_a_loop(void **state)
{
    (void)state;
    dn_pool *pool;
    assert_ok(dn_pool_create(THREADS, &pool));
    for (int round = 0; round < 3; round++) {
        dn_thread_sleep(5000000);
        atomic_int arrived = 0;
        dn_pool_for(pool, THREADS, meet, &arrived);
        assert_int_equal(arrived, THREADS);
    }
    dn_pool_destroy(pool);
    assert_fails(dn_pool_create(-1, &pool), DUNNAGE_INVALID_ARGUMENT, "threads is -1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_loops_of_several_callers_take_each_turn_once),
        cmocka_unit_test(sleeping_workers_wake_for_a_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
