#include "support/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* cmocka passes a group's set-up nothing. */
static test_device current;

static int open_device(void **state)
{
    *state = &current;
    if (dunnage_device_open(current.id, NULL, &current.device) ||
        dunnage_queue_create(current.device, NULL, &current.queue)) {
        print_error("%s\n", dunnage_error_message());
        return -1;
    }
    return 0;
}

static int close_device(void **state)
{
    (void)state;
    dunnage_queue_release(current.queue);
    dunnage_device_release(current.device);
    return 0;
}

int run_on_devices(const struct CMUnitTest *tests, size_t count)
{
    const char *chosen = getenv("DUNNAGE_TEST_DEVICES");
    char ids[128], *rest;
    snprintf(ids, sizeof ids, "%s", chosen && *chosen ? chosen : "cpu,vulkan");

    int failures = 0;
    for (char *id = strtok_r(ids, ",", &rest); id; id = strtok_r(NULL, ",", &rest)) {
        print_message("On %s:\n", id);
        current = (test_device){.id = id};
        failures += _cmocka_run_group_tests(id, tests, count, open_device, close_device);
    }
    return failures != 0;
}
