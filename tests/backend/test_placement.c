#include "backend/placement.h"
#include "backend/profile.h"
#include "base/hash.h"
#include "support/check.h"
#include "support/profiles.h"

static const struct {
    const char *profile;
    int types[DN_MEMORY_USE_COUNT]; /* Compute, upload, readback, parameters, input, shared. */
    bool direct_write, direct_read;
} expectations[] = {
    {"discrete", {4, 3, 5, 0, 4, 5}, false, false},   {"rebar", {1, 2, 3, 0, 0, 3}, false, false},
    {"apu", {2, 1, 3, 2, 2, 2}, true, false},         {"phone", {3, 2, 3, 2, 3, 3}, true, true},
    {"incoherent", {0, 1, 1, 1, 0, 1}, false, false}, {"board", {0, 0, 0, 0, 0, 0}, true, true},
};

static int best(const dunnage_device_profile *table, uint32_t allowed, dn_memory_use use,
                uint64_t size)
{
    const dn_placement placement = dn_placement_for(table, allowed, use, size);
    assert_non_null(placement.reason);
    return placement.count ? placement.types[0] : -1;
}

static void choices_do_not_depend_on_the_order_of_types(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (size_t i = 0; i < sizeof expectations / sizeof *expectations; i++) {
        const dunnage_device_profile *original = test_profile(expectations[i].profile);
        dunnage_device_profile table = *original;
        for (int round = 0; round < 200; round++) {
            for (int use = 0; use < DN_MEMORY_USE_COUNT; use++)
                assert_memory_equal(&table.types[best(&table, UINT32_MAX, use, 4096)],
                                    &original->types[expectations[i].types[use]],
                                    sizeof *table.types);
            dn_memory_choices choices;
            assert_ok(dn_memory_explain(&table, &choices));
            assert_int_equal(choices.write.direct, expectations[i].direct_write);
            assert_int_equal(choices.read.direct, expectations[i].direct_read);

            dunnage_memory_type *other = &table.types[dn_random_next(&random) % table.type_count];
            const dunnage_memory_type first = table.types[0];
            table.types[0] = *other;
            *other = first;
        }
    }
}

static void compute_never_falls_back_to_the_window_or_the_host(void **state)
{
    (void)state;
    const dunnage_device_profile *table = test_profile("discrete");
    assert_int_equal(dn_placement_for(table, UINT32_MAX, DN_MEMORY_COMPUTE, 1).count, 1);
    assert_int_equal(best(table, ~(1U << 4), DN_MEMORY_COMPUTE, 1), -1);
    assert_int_equal(best(table, UINT32_MAX, DN_MEMORY_COMPUTE, table->heaps[2].size + 1), -1);
}

static void special_types_are_never_chosen(void **state)
{
    (void)state;
    for (int use = 0; use < DN_MEMORY_USE_COUNT; use++) {
        assert_int_equal(best(test_profile("phone"), 0x3, use, 1), -1);
        assert_int_equal(best(test_profile("discrete"), 1U << 2, use, 1), -1);
    }
}

static void allowed_types_and_size_change_the_choice(void **state)
{
    (void)state;
    const dunnage_device_profile *table = test_profile("discrete");
    assert_int_equal(best(table, ~(1U << 5), DN_MEMORY_READBACK, 1), 3);
    assert_int_equal(best(table, 1U << 0, DN_MEMORY_READBACK, 1), -1);
    assert_int_equal(best(table, UINT32_MAX, DN_MEMORY_PARAMETERS, 64 << 20), 3);
    assert_int_equal(best(test_profile("rebar"), UINT32_MAX, DN_MEMORY_INPUT, 64 << 20), 1);
}

static void staging_is_decided_by_direction_and_size(void **state)
{
    (void)state;
    const dunnage_device_profile *card = test_profile("rebar"), *apu = test_profile("apu");
    assert_true(dn_route_upload(card, 0, 4096).direct);
    assert_false(dn_route_upload(card, 0, 1 << 20).direct);
    assert_false(dn_route_readback(card, 0, 1).direct);
    assert_true(dn_route_readback(card, 3, 1 << 30).direct);
    assert_true(dn_route_upload(apu, 2, 1 << 30).direct);
    assert_true(dn_route_readback(apu, 2, 64).direct);
    assert_false(dn_route_readback(apu, 2, 1 << 20).direct);
}

static void a_card_with_no_host_memory_reads_back_from_its_own(void **state)
{
    (void)state;
    dunnage_device_profile table = *test_profile("local");
    dn_memory_choices choices;
    assert_ok(dn_memory_explain(&table, &choices));
    assert_int_equal(choices.device.type, 1);
    assert_int_equal(choices.upload.type, 2);
    assert_int_equal(choices.readback.type, 2);
    assert_int_equal(best(&table, UINT32_MAX, DN_MEMORY_SHARED, 1), 2);
    assert_int_equal(best(&table, 0x3, DN_MEMORY_READBACK, 1), 0);
    assert_true(dn_route_upload(&table, 2, 1 << 30).direct);
    assert_true(dn_route_readback(&table, 2, 1 << 30).direct);

    table.types[table.type_count++] =
        (dunnage_memory_type){DN_TYPE_LOCAL | DN_TYPE_VISIBLE | DN_TYPE_CACHED, 0};
    assert_int_equal(best(&table, UINT32_MAX, DN_MEMORY_READBACK, 1), 3);
    assert_false(dn_route_readback(&table, 2, 1 << 30).direct);
}

#define assert_refused(change, words)                                                              \
    do {                                                                                           \
        dunnage_device_profile given = *test_profile("rebar"), read;                               \
        given.change;                                                                              \
        assert_fails(dn_profile_read(&given, &read), DUNNAGE_INVALID_ARGUMENT, words);             \
    } while (0)

static void impossible_profiles_are_refused(void **state)
{
    (void)state;
    assert_refused(struct_size = 0, "struct_size");
    assert_refused(kind = DUNNAGE_DEVICE_CPU, "kind is 0");
    assert_refused(heap_count = 17, "17 heaps");
    assert_refused(type_count = 0, "0 memory types");
    assert_refused(types[2].heap = 2, "type 2 is in heap 2");
    assert_refused(buffer_types = 0xc, "suits tensors");
    assert_refused(buffer_types = 0x3, "suits transfers");
    assert_refused(non_coherent_atom = 48, "atom is 48");
    assert_refused(non_coherent_atom = 512, "atom is 512");
    assert_refused(largest_allocation = 100, "largest allocation is 100");
    assert_refused(workgroup_count[1] = 7, "workgroup count limit is 7");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(choices_do_not_depend_on_the_order_of_types),
        cmocka_unit_test(compute_never_falls_back_to_the_window_or_the_host),
        cmocka_unit_test(special_types_are_never_chosen),
        cmocka_unit_test(allowed_types_and_size_change_the_choice),
        cmocka_unit_test(staging_is_decided_by_direction_and_size),
        cmocka_unit_test(a_card_with_no_host_memory_reads_back_from_its_own),
        cmocka_unit_test(impossible_profiles_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
