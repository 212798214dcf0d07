#include "base/thread.h"
#include "base/workspace.h"
#include "support/check.h"

#include <stdatomic.h>
#include <string.h>

enum { THREADS = 4, TURNS = 20, FIRST_BYTES = 100, SECOND_BYTES = DN_WORKSPACE_BYTES - 128 };

static bool out_of_memory;
static atomic_int allocations;

void *__real_dn_aligned_allocate(size_t alignment, size_t size);
void *__wrap_dn_aligned_allocate(size_t alignment, size_t size);

void *__wrap_dn_aligned_allocate(size_t alignment, size_t size)
{
    allocations++;
    return out_of_memory ? NULL : __real_dn_aligned_allocate(alignment, size);
}

typedef struct user {
    uint8_t mark;
    bool disturbed;
} user;

static bool holds(const uint8_t *bytes, size_t size, uint8_t mark)
{
    return (uintptr_t)bytes % 64 == 0 && bytes[0] == mark && !memcmp(bytes, bytes + 1, size - 1);
}

static void *fill_workspace(void *context)
{
    user *u = context;
    for (int turn = 0; turn < TURNS; turn++) {
        uint8_t *first = memset(dn_workspace_take(FIRST_BYTES), u->mark, FIRST_BYTES);
        uint8_t *second = memset(dn_workspace_take(SECOND_BYTES), u->mark + 100, SECOND_BYTES);
        dn_thread_yield();
        u->disturbed |= !holds(second, SECOND_BYTES, u->mark + 100);
        dn_workspace_give_back(second);
        dn_thread_yield();
        u->disturbed |= !holds(first, FIRST_BYTES, u->mark);
        dn_workspace_give_back(first);
    }
    return NULL;
}

static void fill_side_by_side(void)
{
    user users[THREADS];
    dn_thread threads[THREADS];
    allocations = 0;
    for (int i = 0; i < THREADS; i++) {
        users[i] = (user){.mark = (uint8_t)(i + 1)};
        assert_ok(dn_thread_start(fill_workspace, &users[i], &threads[i]));
    }
    for (int i = 0; i < THREADS; i++) {
        dn_thread_join(threads[i]);
        assert_false(users[i].disturbed);
    }
}

static void each_thread_allocates_once(void **state)
{
    (void)state;
    out_of_memory = false;
    fill_side_by_side();
    assert_int_equal(allocations, THREADS);
}

static void threads_without_memory_take_turns(void **state)
{
    (void)state;
    out_of_memory = true;
    fill_side_by_side();
    assert_int_equal(allocations, THREADS * TURNS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_thread_allocates_once),
        cmocka_unit_test(threads_without_memory_take_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
