/* Random moves on every device, against the reference. DUNNAGE_TEST_MOVES is the number of each
 * kind and DUNNAGE_TEST_SEED the first one's seed; DUNNAGE_TEST_ONLY is a pattern of test names. */
#include "backend/vulkan/device.h"
#include "base/hash.h"
#include "runtime/device/device.h"
#include "support/check_move.h"
#include "support/large_move.h"
#include "support/random_move.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_FAILURES = 3, FIRST_LARGE_KIND = 8, FIRST_LARGER_KIND = 12 };

static void check_random(void **state, void (*generate)(move_case *), uint64_t kind)
{
    const test_device *device = *state;
    /* Most cases need a pipeline of their own, which takes longer than all else. */
    const uint64_t usual = kind >= FIRST_LARGER_KIND  ? 5
                           : kind >= FIRST_LARGE_KIND ? 12
                           : is_cpu_device(device)    ? 200
                                                      : 40;
    const uint64_t count = test_setting("DUNNAGE_TEST_MOVES", usual);
    const uint64_t first = test_setting("DUNNAGE_TEST_SEED", 0);
    int failures = 0;
    for (uint64_t seed = first; seed < first + count && failures < MOST_FAILURES; seed++) {
        move_case c = {.random = dn_hash_mix(seed) + kind, .ordered = is_cpu_device(device)};
        generate(&c);
        if (!check_move(device, &c)) {
            print_error("Repeat it with DUNNAGE_TEST_SEED=%" PRIu64 " DUNNAGE_TEST_MOVES=1\n\n",
                        seed);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
}

/* A workgroup takes several tiles or slabs only once every compute unit has enough. */
static void check_on_two_units(void **state, void (*generate)(move_case *), uint64_t kind)
{
    const test_device *device = *state;
    if (is_cpu_device(device)) {
        check_random(state, generate, kind);
        return;
    }
    dn_vk_limits *limits = &dn_vk_device_of(device->device->backend)->limits;
    const uint32_t units = limits->compute_units;
    limits->compute_units = 2;
    check_random(state, generate, kind);
    limits->compute_units = units;
}

static void copies(void **state)
{
    check_random(state, random_copy, 1);
}

static void maps(void **state)
{
    check_random(state, random_mapped, 2);
}

static void gathers(void **state)
{
    check_random(state, random_gather, 3);
}

static void scatters(void **state)
{
    check_random(state, random_scatter, 4);
}

static void concats(void **state)
{
    check_random(state, random_concat, 5);
}

static void chains(void **state)
{
    check_random(state, random_chain, 6);
}

static void pads(void **state)
{
    if (!is_cpu_device(*state))
        skip(); /* Only the CPU treats these apart from other maps. */
    check_random(state, random_padded, 7);
}

static void large_transposes(void **state)
{
    check_random(state, large_transpose, FIRST_LARGE_KIND);
}

static void large_rows(void **state)
{
    check_random(state, large_row_copy, FIRST_LARGE_KIND + 1);
}

static void large_pictures(void **state)
{
    check_random(state, large_picture, FIRST_LARGE_KIND + 2);
}

static void large_picks(void **state)
{
    check_on_two_units(state, large_pick, FIRST_LARGE_KIND + 3);
}

static void large_shuffles(void **state)
{
    check_on_two_units(state, large_shuffle, FIRST_LARGER_KIND);
}

static void large_concats(void **state)
{
    check_on_two_units(state, large_concat, FIRST_LARGER_KIND + 1);
}

static void long_picks(void **state)
{
    check_on_two_units(state, long_pick, FIRST_LARGER_KIND + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies),        cmocka_unit_test(maps),
        cmocka_unit_test(gathers),       cmocka_unit_test(scatters),
        cmocka_unit_test(concats),       cmocka_unit_test(chains),
        cmocka_unit_test(pads),          cmocka_unit_test(large_transposes),
        cmocka_unit_test(large_rows),    cmocka_unit_test(large_pictures),
        cmocka_unit_test(large_picks),   cmocka_unit_test(large_shuffles),
        cmocka_unit_test(large_concats), cmocka_unit_test(long_picks),
    };
    cmocka_set_test_filter(getenv("DUNNAGE_TEST_ONLY"));
    return RUN_ON_DEVICES(tests);
}
