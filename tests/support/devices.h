/* Runs one suite on every backend. */
#ifndef TESTS_SUPPORT_DEVICES_H
#define TESTS_SUPPORT_DEVICES_H

#include "support/check.h"

/* Each test's `*state`. */
typedef struct test_device {
    const char *id;
    dunnage_device *device;
    dunnage_queue *queue;
} test_device;

/* Runs the tests on each device in DUNNAGE_TEST_DEVICES (default "cpu,vulkan"), and returns the
 * exit status. A device that does not open is a failure. */
int run_on_devices(const struct CMUnitTest *tests, size_t count);

#define RUN_ON_DEVICES(tests) run_on_devices(tests, sizeof(tests) / sizeof((tests)[0]))

#endif
