#include "base/hash.h"
#include "runtime/memory/spans.h"
#include "support/check.h"

enum { UNIT = DN_STORAGE_ALIGNMENT, UNITS = 3000, HELD = 64 };

static uint64_t longest_gap(const bool *used)
{
    uint64_t longest = 0, run = 0;
    for (int unit = 0; unit < UNITS; unit++) {
        run = used[unit] ? 0 : run + 1;
        longest = run > longest ? run : longest;
    }
    return longest * UNIT;
}

static void mark(bool *used, const dn_pool_span *span, bool now)
{
    for (uint64_t unit = span->offset / UNIT; unit < (span->offset + span->size) / UNIT; unit++) {
        assert_true(unit < UNITS && used[unit] != now);
        used[unit] = now;
    }
}

/* Against a map of the block: spans never overlap, and a request fails only if no gap holds it. */
static void random_use_matches_a_map(void **state)
{
    (void)state;
    dn_block block = {.size = UNITS * UNIT};
    dn_spans spans = {0};
    dn_pool_span *first, *held[HELD] = {0};
    bool used[UNITS] = {0};
    uint64_t random = 7, refusals = 0;
    assert_ok(dn_spans_add(&spans, &block, &first));
    for (int step = 0; step < 50000 + HELD; step++) {
        dn_pool_span **span = &held[step < 50000 ? dn_random_next(&random) % HELD : step - 50000U];
        if (*span) {
            mark(used, *span, false);
            dn_spans_give(&spans, *span);
            *span = NULL;
        } else if (step < 50000) {
            const uint64_t most = 2U << dn_random_next(&random) % 10;
            const uint64_t size = (1 + dn_random_next(&random) % most) * UNIT;
            assert_ok(dn_spans_take(&spans, size, span));
            assert_true(*span ? (*span)->size == size : longest_gap(used) < size);
            refusals += !*span;
            if (*span)
                mark(used, *span, true);
        }
    }
    assert_true(refusals > 100);
    assert_true(dn_spans_block_is_free(first));
    assert_int_equal(first->size, block.size);
    dn_spans_remove(&spans, first);
    assert_int_equal(spans.rows_in_use, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_use_matches_a_map)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
