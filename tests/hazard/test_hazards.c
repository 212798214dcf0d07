#include "support/check.h"

#include "base/hash.h"
#include "hazard/hazards.h"

enum { BYTES = 96, COMMANDS = 60, MOST_ACCESSES = 3 };

/* For each byte, its last writer and a bit for each reader since. */
typedef struct naive {
    int writer[BYTES];
    uint64_t readers[BYTES];
} naive;

/* For each hazard and byte, a bit for each command to wait for. */
typedef uint64_t expectation[3][BYTES];

static void naive_find(const naive *model, const dn_access *access, expectation expected)
{
    for (uint64_t byte = access->range.begin; byte < access->range.end; byte++) {
        if (model->writer[byte])
            expected[access->write ? DN_WRITE_AFTER_WRITE : DN_READ_AFTER_WRITE][byte] |=
                (uint64_t)1 << model->writer[byte];
        if (access->write)
            expected[DN_WRITE_AFTER_READ][byte] |= model->readers[byte];
    }
}

static void naive_record(naive *model, int command, const dn_access *access)
{
    for (uint64_t byte = access->range.begin; byte < access->range.end; byte++) {
        model->readers[byte] = access->write ? 0 : model->readers[byte] | (uint64_t)1 << command;
        if (access->write)
            model->writer[byte] = command;
    }
}

static bool is_not(void *gone, uint64_t owner)
{
    return owner != (uint64_t) * (int *)gone;
}

static void check_command(dn_hazards *hazards, naive *model, int command, uint64_t *random)
{
    dn_access accesses[MOST_ACCESSES];
    const size_t count = 1 + dn_random_next(random) % MOST_ACCESSES;
    expectation expected = {{0}}, found = {{0}};
    for (size_t i = 0; i < count; i++) {
        const uint64_t size = dn_random_next(random) % (i ? 8 : 48);
        const uint64_t begin = dn_random_next(random) % (BYTES - size);
        accesses[i] = (dn_access){{begin, begin + size}, dn_random_next(random) % 3 == 0, 0};
        naive_find(model, &accesses[i], expected);
    }
    assert_ok(dn_hazards_find(hazards, count, accesses));
    for (size_t i = 0; i < hazards->conflicts.count; i++) {
        const dn_conflict *conflict = &hazards->conflicts.items[i];
        assert_true(conflict->range.begin < conflict->range.end);
        for (uint64_t byte = conflict->range.begin; byte < conflict->range.end; byte++)
            found[conflict->hazard][byte] |= (uint64_t)1 << conflict->owner;
    }
    assert_memory_equal(found, expected, sizeof found);

    dn_hazards_record(hazards, (uint64_t)command, count, accesses);
    for (size_t i = 0; i < 2 * count; i++) {
        if (accesses[i % count].write == (i < count))
            naive_record(model, command, &accesses[i % count]);
    }
}

static void conflicts_match_a_record_of_every_byte(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed++) {
        uint64_t random = seed;
        dn_hazards hazards = {0};
        naive model = {0};
        for (int command = 1; command <= COMMANDS; command++) {
            check_command(&hazards, &model, command, &random);
            int gone = 1 + (int)(dn_random_next(&random) % COMMANDS);
            dn_hazards_prune(&hazards, is_not, &gone);
            for (int byte = 0; byte < BYTES; byte++) {
                model.readers[byte] &= ~((uint64_t)1 << gone);
                model.writer[byte] = model.writer[byte] == gone ? 0 : model.writer[byte];
            }
        }
        dn_hazards_destroy(&hazards);
    }
}

static void rewriting_the_same_bytes_keeps_the_record_small(void **state)
{
    (void)state;
    dn_hazards hazards = {0};
    for (uint64_t i = 0; i < 100000; i++) {
        const uint64_t column = i % 10;
        const dn_access accesses[] = {{{column, 990 + column}, i % 2, 0}, {{2000, 2004}, true, 0}};
        uint64_t level;
        assert_ok(dn_hazards_level(&hazards, 2, accesses, &level));
        assert_int_equal(level, i);
        assert_in_range(hazards.conflicts.count, 0, 16);
    }
    assert_in_range(hazards.writes.nodes.capacity, 1, 64);
    dn_hazards_destroy(&hazards);
}

static void merging_joins_what_touches_and_bridges_only_reads(void **state)
{
    (void)state;
    dn_access items[] = {{{8, 16}, true, 8},   {{30, 34}, false, 0}, {{0, 8}, true, 8},
                         {{20, 28}, false, 0}, {{17, 18}, true, 1},  {{40, 44}, false, 0}};
    dn_accesses accesses = {items, 6, 6};
    dn_accesses_merge(&accesses, 2);
    const dn_access expected[] = {
        {{20, 34}, false, 0}, {{40, 44}, false, 0}, {{0, 16}, true, 16}, {{17, 18}, true, 1}};
    assert_int_equal(accesses.count, 4);
    for (size_t i = 0; i < 4; i++) {
        assert_memory_equal(&items[i].range, &expected[i].range, sizeof(dn_range));
        assert_int_equal(items[i].write, expected[i].write);
        assert_int_equal(items[i].replaced, expected[i].replaced);
    }
}

static void only_reads_that_lie_wholly_within_a_write_are_dropped(void **state)
{
    (void)state;
    dn_access items[] = {{{0, 2}, false, 0},   {{4, 8}, false, 0},   {{9, 12}, false, 0},
                         {{20, 22}, false, 0}, {{29, 31}, false, 0}, {{4, 8}, true, 0},
                         {{10, 30}, true, 0}};
    dn_accesses accesses = {items, 7, 7};
    dn_accesses_drop_written_reads(&accesses);
    const uint64_t begins[] = {0, 9, 29, 4, 10};
    assert_int_equal(accesses.count, 5);
    for (size_t i = 0; i < 5; i++)
        assert_int_equal(items[i].range.begin, begins[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conflicts_match_a_record_of_every_byte),
        cmocka_unit_test(rewriting_the_same_bytes_keeps_the_record_small),
        cmocka_unit_test(merging_joins_what_touches_and_bridges_only_reads),
        cmocka_unit_test(only_reads_that_lie_wholly_within_a_write_are_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
