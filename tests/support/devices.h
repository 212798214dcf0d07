/* Runs one suite on every backend. */
#ifndef TESTS_SUPPORT_DEVICES_H
#define TESTS_SUPPORT_DEVICES_H

#include "support/check.h"

/* Each test's `*state`. */
typedef struct test_device {
    const char *id;
    const dunnage_device_profile *profile; /* NULL without one. */
    dunnage_device *device;
    dunnage_queue *queue;
} test_device;

/* Runs the tests on each device in DUNNAGE_TEST_DEVICES (default "cpu,vulkan"), and returns the
 * exit status. "vulkan@phone" is that device under a profile of support/profiles.h. With
 * `all_profiles`, a plain Vulkan device also runs under each. One that does not open is a failure.
 */
int run_on_devices(const struct CMUnitTest *tests, size_t count, bool all_profiles);

#define RUN_ON_DEVICES(tests) run_on_devices(tests, sizeof(tests) / sizeof((tests)[0]), false)
#define RUN_ON_PROFILES(tests) run_on_devices(tests, sizeof(tests) / sizeof((tests)[0]), true)

/* The same device again with other options, which keep its profile unless they have their own. */
test_device reopen_test_device(const test_device *like, dunnage_device_options options);

/* The same again as a GPU that promises nothing of denormals, infinity, NaN and -0, so that shaders
 * take their careful paths. Skips the test on the CPU backend. */
test_device reopen_without_float_controls(const test_device *like);

void close_test_device(test_device *opened);

/* Neither the CPU backend nor a software driver, whatever profile it plays. */
bool is_real_gpu(const test_device *on);

#endif
