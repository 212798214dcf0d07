#include "support/check.h"

#include "backend/vulkan/instance.h"
#include "backend/vulkan/spirv/interface.h"
#include "shaders.h"

#include <stdlib.h>
#include <string.h>

static void the_list_starts_with_the_cpu_and_fits_an_older_struct(void **state)
{
    (void)state;
    size_t count;
    assert_ok(dunnage_device_list(0, NULL, &count));
    assert_true(count >= 1);
    struct {
        size_t struct_size;
        char id[32];
    } older[2] = {{.struct_size = sizeof *older}};
    assert_ok(dunnage_device_list(2, (dunnage_device_info *)older, &count));
    assert_string_equal(older[0].id, "cpu");
    assert_string_equal(older[1].id, count > 1 ? "vulkan:0" : "");
}

static void bad_names_are_refused(void **state)
{
    (void)state;
    static const char *const names[] = {"",          "cuda",    "vulkan:",           "vulkan:-1",
                                        "vulkan:1x", "vulkan0", "vulkan:99999999999"};
    dunnage_device *device = NULL;
    for (size_t i = 0; i < DN_COUNT_OF(names); i++)
        assert_fails(dunnage_device_open(names[i], NULL, &device), DUNNAGE_INVALID_ARGUMENT,
                     "expected auto, cpu, vulkan or vulkan:N");
    assert_fails(dunnage_device_open("vulkan:63", NULL, &device), DUNNAGE_NO_DEVICE, "no ");
    assert_null(device);
}

static dn_vk_instance real;

static void lack_a_feature(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *features)
{
    real.vkGetPhysicalDeviceFeatures2(physical, features);
    ((dn_vk_features *)features)->v12.storageBuffer8BitAccess = VK_FALSE;
}

static void be_old(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties)
{
    real.vkGetPhysicalDeviceProperties(physical, properties);
    properties->apiVersion = VK_API_VERSION_1_1;
}

static void a_device_below_the_floor_has_its_reason(void **state)
{
    (void)state;
    const char *devices = getenv("DUNNAGE_TEST_DEVICES");
    if (devices && !strstr(devices, "vulkan"))
        skip();
    assert_ok(dn_vk_instance_create(&real));
    VkPhysicalDevice physical;
    assert_true(real.vkEnumeratePhysicalDevices(real.handle, &(uint32_t){1}, &physical) >= 0);
    dn_vk_instance poorer = real;
    dn_vk_survey survey;
    poorer.vkGetPhysicalDeviceFeatures2 = lack_a_feature;
    assert_ok(dn_vk_survey_device(&poorer, physical, &survey));
    assert_string_equal(survey.info.unusable, "it lacks storageBuffer8BitAccess");
    poorer.vkGetPhysicalDeviceProperties = be_old;
    assert_ok(dn_vk_survey_device(&poorer, physical, &survey));
    assert_string_equal(survey.info.unusable, "it has Vulkan 1.1; 1.2 is needed");
    real.vkDestroyInstance(real.handle, NULL);
}

/* Optional features are enabled where they exist, so no driver would object to this. */
static void the_shaders_need_nothing_above_the_floor(void **state)
{
    (void)state;
    const dn_vk_shader *const shaders[] = {DN_SHADERS};
    for (size_t i = 0; i < DN_COUNT_OF(shaders); i++) {
        dn_spirv_interface interface;
        assert_ok(dn_spirv_read(shaders[i]->code, shaders[i]->size / 4,
                                &(dunnage_kernel_options){.entry = "main"}, &interface));
        uint64_t optional = 1ULL << SpvCapabilityInt8 | 1ULL << SpvCapabilityInt16 |
                            1ULL << SpvCapabilityInt64 | 1ULL << SpvCapabilityFloat16;
        if (shaders[i]->cooperative) /* These run only where tensor cores are enabled. */
            optional &= ~(1ULL << SpvCapabilityFloat16);
        if (!strstr(shaders[i]->name, "float64"))
            optional |= 1ULL << SpvCapabilityFloat64;
        if (interface.capabilities & optional)
            fail_msg("%s needs the capabilities %llx", shaders[i]->name,
                     (unsigned long long)(interface.capabilities & optional));
    }
}

/* Last, since it hides the drivers for good. */
static void without_a_driver_there_is_still_the_cpu(void **state)
{
    (void)state;
#ifdef _WIN32
    skip(); /* Under Wine, the loader does not see this environment. */
#endif
    setenv("VK_ICD_FILENAMES", "/no/such/driver.json", true);
    setenv("VK_DRIVER_FILES", "/no/such/driver.json", true);
    size_t count;
    dunnage_device *device;
    dunnage_device_info info = {.struct_size = sizeof info};
    assert_ok(dunnage_device_list(0, NULL, &count));
    assert_int_equal(count, 1);
    assert_fails(dunnage_device_open("vulkan", NULL, &device), DUNNAGE_NO_DEVICE,
                 "no Vulkan device");
    assert_ok(dunnage_device_open("auto", NULL, &device));
    assert_ok(dunnage_device_describe(device, &info));
    assert_string_equal(info.id, "cpu");
    dunnage_device_release(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_list_starts_with_the_cpu_and_fits_an_older_struct),
        cmocka_unit_test(bad_names_are_refused),
        cmocka_unit_test(a_device_below_the_floor_has_its_reason),
        cmocka_unit_test(the_shaders_need_nothing_above_the_floor),
        cmocka_unit_test(without_a_driver_there_is_still_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
