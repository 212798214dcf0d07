/* Messages, and structs that carry their size. */
#include "base/sized.h"
#include "support/check.h"

typedef struct older {
    size_t struct_size;
    int64_t first;
} older;

typedef struct newer {
    size_t struct_size;
    int64_t first, second;
} newer;

static void an_older_program_gets_defaults_for_new_options(void **state)
{
    (void)state;
    newer known = {1, 2, 3};
    assert_ok(DN_SIZED_READ(DUNNAGE_OPTIONS(older, .first = 7), &known));
    assert_int_equal(known.first, 7);
    assert_int_equal(known.second, 0);
    assert_ok(DN_SIZED_READ(NULL, &known));
    assert_int_equal(known.first, 0);
}

static void a_newer_program_is_refused_only_if_it_sets_an_unknown_option(void **state)
{
    (void)state;
    older known;
    assert_ok(DN_SIZED_READ(DUNNAGE_OPTIONS(newer, .first = 7), &known));
    assert_fails(DN_SIZED_READ(DUNNAGE_OPTIONS(newer, .second = 1), &known), DUNNAGE_UNSUPPORTED,
                 "does not know");
    assert_fails(DN_SIZED_READ(&(older){.first = 7}, &known), DUNNAGE_INVALID_ARGUMENT,
                 "struct_size is 0");
}

static void a_report_stops_at_the_callers_size(void **state)
{
    (void)state;
    const newer report = {sizeof report, 5, 6};
    newer given = {sizeof(older), 0, 99};
    assert_ok(DN_SIZED_WRITE(&given, &report));
    assert_int_equal(given.struct_size, sizeof(older));
    assert_int_equal(given.first, 5);
    assert_int_equal(given.second, 99);
}

static void a_message_is_one_line_with_its_context_first(void **state)
{
    (void)state;
    const dunnage_status status = DN_FAIL(DUNNAGE_BAD_FILE, "node '%s' is odd", "a\nb\x1b");
    assert_int_equal(dn_within("model", status), DUNNAGE_BAD_FILE);
    assert_string_equal(dunnage_error_message(), "model: node 'a?b?' is odd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_older_program_gets_defaults_for_new_options),
        cmocka_unit_test(a_newer_program_is_refused_only_if_it_sets_an_unknown_option),
        cmocka_unit_test(a_report_stops_at_the_callers_size),
        cmocka_unit_test(a_message_is_one_line_with_its_context_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
