/* The validation layer cannot see accesses by device address, so this is the proof that commands
 * are ordered. DUNNAGE_TEST_PROGRAMS sets how many programs run on each device. */
#include "support/devices.h"

#include "hazard/hazards.h"
#include "model/order_checker.h"
#include "model/program.h"
#include "runtime/device/device.h"

#include <stdlib.h>

enum { NO_RULE = -1 };

static int removed_rule = NO_RULE;

/* The linker sends the scheduler's searches here, so that a rule can be taken away. */
dunnage_status __real_dn_hazards_find(dn_hazards *hazards, size_t count, const dn_access *accesses);
dunnage_status __wrap_dn_hazards_find(dn_hazards *hazards, size_t count, const dn_access *accesses);

dunnage_status __wrap_dn_hazards_find(dn_hazards *hazards, size_t count, const dn_access *accesses)
{
    DN_TRY(__real_dn_hazards_find(hazards, count, accesses));
    size_t kept = 0;
    for (size_t i = 0; i < hazards->conflicts.count; i++) {
        if ((int)hazards->conflicts.items[i].hazard != removed_rule)
            hazards->conflicts.items[kept++] = hazards->conflicts.items[i];
    }
    hazards->conflicts.count = kept;
    return DUNNAGE_OK;
}

static void random_programs_are_right_and_ordered(void **state)
{
    const test_device *on = *state;
    const char *asked = getenv("DUNNAGE_TEST_PROGRAMS");
    const bool on_cpu = on->device->backend->info.kind == DUNNAGE_DEVICE_CPU;
    const uint64_t count = asked ? strtoull(asked, NULL, 10) : on_cpu ? 600 : 30;
    order_verdict verdict = {0};
    order_checker_begin(on->device);
    uint64_t seed = 0;
    bool right = true;
    for (; seed < count && right && !verdict.unordered; seed++) {
        right = run_random_program(on->device, seed, false);
        order_checker_judge(&verdict);
        if (seed % 1000 == 999 && right && !verdict.unordered)
            print_message("%llu programs passed\n", (unsigned long long)seed + 1);
    }
    order_checker_end();

    print_message("%llu programs; %zu conflicting pairs, %zu across lanes, %zu unordered\n",
                  (unsigned long long)seed, verdict.conflicts, verdict.across_lanes,
                  verdict.unordered);
    assert_true(right);
    assert_int_equal(verdict.unordered, 0);
    assert_true(verdict.conflicts > 100 * count);
    assert_true(verdict.across_lanes > 0 || !on->device->backend->transfer_lanes);
}

static void without_any_one_rule_the_checker_objects(void **state)
{
    (void)state;
    /* On one thread, commands that lack their order still cannot race. */
    dunnage_device *device;
    assert_ok(
        dunnage_device_open("cpu", DUNNAGE_OPTIONS(dunnage_device_options, .threads = 1), &device));
    for (int rule = NO_RULE; rule <= DN_WRITE_AFTER_WRITE; rule++) {
        order_verdict verdict = {0};
        size_t wrong = 0;
        removed_rule = rule;
        order_checker_begin(device);
        for (uint64_t seed = 0; seed < 30; seed++) {
            wrong += !run_random_program(device, seed, true);
            order_checker_judge(&verdict);
        }
        order_checker_end();
        removed_rule = NO_RULE;
        assert_int_equal(verdict.unordered > 0, rule != NO_RULE);
        assert_int_equal(wrong > 0, rule != NO_RULE);
    }
    dunnage_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_programs_are_right_and_ordered)};
    const struct CMUnitTest proofs[] = {cmocka_unit_test(without_any_one_rule_the_checker_objects)};
    return RUN_ON_DEVICES(tests) | cmocka_run_group_tests(proofs, NULL, NULL);
}
