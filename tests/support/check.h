/* cmocka, with the headers that it needs and assertions on statuses. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <dunnage/dunnage.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

void check_status(dunnage_status status, dunnage_status expected, const char *words,
                  const char *file, int line);

#define assert_ok(call) check_status(call, DUNNAGE_OK, "", __FILE__, __LINE__)

/* The call fails with this status, and its message holds these words. */
#define assert_fails(call, status, words) check_status(call, status, words, __FILE__, __LINE__)

/* The number in this environment variable, if it is set. */
uint64_t test_setting(const char *name, uint64_t otherwise);

#endif
