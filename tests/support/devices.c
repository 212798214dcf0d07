#include "support/devices.h"

#include "backend/vulkan/device.h"
#include "runtime/device/device.h"
#include "support/profiles.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* cmocka passes a group's set-up nothing. */
static test_device current;

static dunnage_status open_with(test_device *opened, dunnage_device_options options)
{
    options.struct_size = sizeof options;
    options.profile = opened->profile;
    const dunnage_status status = dunnage_device_open(opened->id, &options, &opened->device);
    return status ? status : dunnage_queue_create(opened->device, NULL, &opened->queue);
}

test_device reopen_test_device(const test_device *like, dunnage_device_options options)
{
    test_device opened = {.id = like->id,
                          .profile = options.profile ? options.profile : like->profile};
    assert_ok(open_with(&opened, options));
    return opened;
}

test_device reopen_without_float_controls(const test_device *like)
{
    if (strcmp(like->id, "cpu") == 0)
        skip();
    const test_device opened = reopen_test_device(like, (dunnage_device_options){0});
    dn_vk_limits *limits = &dn_vk_device_of(opened.device->backend)->limits;
    limits->packs_to_nearest = false;
    limits->keeps_specials = limits->keeps_denormals = 0;
    return opened;
}

void close_test_device(test_device *opened)
{
    dunnage_queue_release(opened->queue);
    dunnage_device_release(opened->device);
}

bool is_real_gpu(const test_device *on)
{
    return strcmp(on->id, "cpu") != 0 &&
           dn_vk_device_of(on->device->backend)->properties.deviceType !=
               VK_PHYSICAL_DEVICE_TYPE_CPU;
}

static int open_device(void **state)
{
    *state = &current;
    if (open_with(&current, (dunnage_device_options){0})) {
        print_error("%s\n", dunnage_error_message());
        return -1;
    }
    return 0;
}

static int close_device(void **state)
{
    close_test_device(*state);
    return 0;
}

static int run_under(const char *id, const char *profile, const struct CMUnitTest *tests,
                     size_t count)
{
    print_message("On %s%s%s:\n", id, profile ? "@" : "", profile ? profile : "");
    current = (test_device){.id = id, .profile = profile ? test_profile(profile) : NULL};
    if (profile && !current.profile) {
        print_error("there is no such test profile\n");
        return 1;
    }
    return _cmocka_run_group_tests(id, tests, count, open_device, close_device);
}

int run_on_devices(const struct CMUnitTest *tests, size_t count, bool all_profiles)
{
    static const char *const profiles[] = {"discrete", "rebar",      "apu",
                                           "phone",    "incoherent", "board"};
    const char *chosen = getenv("DUNNAGE_TEST_DEVICES");
    char ids[128], *rest;
    snprintf(ids, sizeof ids, "%s", chosen && *chosen ? chosen : "cpu,vulkan");

    int failures = 0;
    for (char *id = strtok_r(ids, ",", &rest); id; id = strtok_r(NULL, ",", &rest)) {
        char *profile = strchr(id, '@');
        if (profile)
            *profile++ = '\0';
        failures += run_under(id, profile, tests, count);
        if (!all_profiles || profile || strncmp(id, "vulkan", strlen("vulkan")) != 0)
            continue;
        for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
            failures += run_under(id, profiles[i], tests, count);
    }
    return failures != 0;
}
