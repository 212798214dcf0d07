/* Drivers that are not at hand, played by a profile or by changing what the real loader says. */
#include "support/bytes.h"
#include "support/profiles.h"

#include "backend/vulkan/device.h"
#include "backend/vulkan/spirv/instruction.h"
#include "base/integer.h"
#include "runtime/device/device.h"

#include <stdlib.h>
#include <string.h>

static const char subset[] = "VK_KHR_portability_subset";

typedef struct driver {
    bool portable, old_loader;
    uint64_t largest_buffer;
    bool has_float_controls; /* Those below, and not the real ones. */
    VkShaderFloatControlsIndependence independence;
    VkBool32 specials[3], denormals[3]; /* For 16, 32 and 64 bits. */
} driver;

static driver played;
static PFN_vkGetInstanceProcAddr real_find;
static dn_vk_instance real;

static bool ends_with(uint32_t count, const char *const *names, const char *name)
{
    return count && !strcmp(names[count - 1], name);
}

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *host,
                                VkInstance *made)
{
    const bool named = ends_with(info->enabledExtensionCount, info->ppEnabledExtensionNames,
                                 VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
    assert_int_equal(named, info->flags == VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR);
    if (played.old_loader && named)
        return VK_ERROR_EXTENSION_NOT_PRESENT;
    if (played.portable && !named)
        return VK_ERROR_INCOMPATIBLE_DRIVER;
    return ((PFN_vkCreateInstance)real_find(NULL, "vkCreateInstance"))(info, host, made);
}

static VkResult list_extensions(VkPhysicalDevice physical, const char *layer, uint32_t *count,
                                VkExtensionProperties *all)
{
    const VkResult result = real.vkEnumerateDeviceExtensionProperties(physical, layer, count, all);
    if (played.portable && all)
        memcpy(all[*count].extensionName, subset, sizeof subset);
    *count += played.portable;
    return result;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *given,
                              const VkAllocationCallbacks *host, VkDevice *made)
{
    VkDeviceCreateInfo info = *given;
    assert_int_equal(ends_with(info.enabledExtensionCount, info.ppEnabledExtensionNames, subset),
                     played.portable);
    info.enabledExtensionCount -= played.portable;
    return real.vkCreateDevice(physical, &info, host, made);
}

static void get_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *all)
{
    real.vkGetPhysicalDeviceProperties2(physical, all);
    for (VkBaseOutStructure *link = all->pNext; link; link = link->pNext) {
        if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES &&
            played.largest_buffer)
            ((VkPhysicalDeviceMaintenance4Properties *)link)->maxBufferSize = played.largest_buffer;
        if (link->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES ||
            !played.has_float_controls)
            continue;
        VkPhysicalDeviceVulkan12Properties *v12 = (VkPhysicalDeviceVulkan12Properties *)link;
        v12->denormBehaviorIndependence = played.independence;
        v12->shaderSignedZeroInfNanPreserveFloat16 = played.specials[0];
        v12->shaderSignedZeroInfNanPreserveFloat32 = played.specials[1];
        v12->shaderSignedZeroInfNanPreserveFloat64 = played.specials[2];
        v12->shaderDenormPreserveFloat16 = played.denormals[0];
        v12->shaderDenormPreserveFloat32 = played.denormals[1];
        v12->shaderDenormPreserveFloat64 = played.denormals[2];
    }
}

static PFN_vkVoidFunction find(VkInstance instance, const char *name)
{
    const PFN_vkVoidFunction found = real_find(instance, name);
#define REPLACE(call, by)                                                                          \
    if (!strcmp(name, #call)) {                                                                    \
        real.call = (PFN_##call)found;                                                             \
        return (PFN_vkVoidFunction)(by);                                                           \
    }
    REPLACE(vkEnumerateDeviceExtensionProperties, list_extensions)
    REPLACE(vkCreateDevice, create_device)
    REPLACE(vkGetPhysicalDeviceProperties2, get_properties)
#undef REPLACE
    return strcmp(name, "vkCreateInstance") ? found : (PFN_vkVoidFunction)create_instance;
}

static test_device open_as(const test_device *like, driver wanted)
{
    if (table_of(like).kind == DUNNAGE_DEVICE_CPU)
        skip();
    played = wanted;
    real_find = dn_vk_device_of(like->device->backend)->instance.find;
    vkGetInstanceProcAddr = find;
    const test_device on =
        reopen_test_device(like, (dunnage_device_options){.no_pipeline_cache = true});
    vkGetInstanceProcAddr = real_find;
    return on;
}

static void a_portability_driver_opens_and_so_does_an_old_loader(void **state)
{
    const driver drivers[] = {{.portable = true}, {.old_loader = true}};
    for (size_t i = 0; i < DN_COUNT_OF(drivers); i++) {
        test_device on = open_as(*state, drivers[i]);
        dunnage_tensor *x = vector_from(on.queue, 2, 7);
        assert_vector(on.queue, x, 7, 8);
        RELEASE(x);
        close_test_device(&on);
    }
}

static void no_storage_is_larger_than_the_largest_buffer(void **state)
{
    test_device on = open_as(*state, (driver){.largest_buffer = 3 * MIB - 1});
    const int64_t largest = 3 * MIB - DN_STORAGE_ALIGNMENT;
    assert_int_equal(on.device->backend->info.largest_allocation, largest);
    assert_int_equal(table_of(&on).largest_allocation, largest);
    dunnage_tensor *x = new_bytes(&on, largest, DUNNAGE_MEMORY_DEVICE), *none;
    assert_fails(create_bytes(&on, largest + 1, (dunnage_tensor_options){0}, &none),
                 DUNNAGE_OUT_OF_MEMORY, "largest allocation");
    RELEASE(x);
    close_test_device(&on);
}

static void a_card_with_no_host_memory_has_every_kind_of_tensor(void **state)
{
    if (table_of(*state).kind == DUNNAGE_DEVICE_CPU)
        skip();
    test_device on =
        reopen_test_device(*state, (dunnage_device_options){.profile = test_profile("local")});
    uint8_t *bytes = noise(MIB, 1);
    for (int kind = DUNNAGE_MEMORY_DEVICE; kind <= DUNNAGE_MEMORY_SHARED; kind++) {
        dunnage_tensor *x = new_bytes(&on, MIB, (dunnage_memory_kind)kind);
        write_bytes(&on, x, bytes);
        assert_holds(&on, x, bytes);
        RELEASE(x);
    }
    free(bytes);
    close_test_device(&on);
}

typedef struct controls {
    uint32_t specials, denormals;
    bool capable_of_specials, capable_of_denormals;
} controls;

static controls declared;

/* The real driver may lack what is declared, and so never sees it. */
static VkResult note_controls(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *host, VkShaderModule *made)
{
    (void)device, (void)host, (void)made;
    declared = (controls){0};
    DN_SPIRV_EACH (at, info->pCode + DN_SPIRV_HEADER_WORDS, info->pCode + info->codeSize / 4) {
        if (dn_spirv_opcode(at) == SpvOpCapability) {
            declared.capable_of_specials |= at[1] == SpvCapabilitySignedZeroInfNanPreserve;
            declared.capable_of_denormals |= at[1] == SpvCapabilityDenormPreserve;
        } else if (dn_spirv_opcode(at) == SpvOpExecutionMode) {
            declared.specials |= at[2] == SpvExecutionModeSignedZeroInfNanPreserve ? at[3] : 0;
            declared.denormals |= at[2] == SpvExecutionModeDenormPreserve ? at[3] : 0;
        }
    }
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

static void shaders_declare_the_float_controls_that_the_device_has(void **state)
{
#define CONTROLS(rule) .has_float_controls = true, VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_##rule
    static const struct {
        driver offered;
        uint32_t specials, denormals;
    } cases[] = {
        {{CONTROLS(ALL), {1, 1, 1}, {1, 1, 1}}, 16 | 32 | 64, 16},
        {{CONTROLS(ALL), {0, 0, 0}, {0, 1, 1}}, 0, 0},
        {{CONTROLS(32_BIT_ONLY), {0, 1, 0}, {1, 1, 1}}, 32, 16 | 64},
        {{CONTROLS(32_BIT_ONLY), {1, 1, 0}, {1, 0, 0}}, 16 | 32, 0},
        {{CONTROLS(NONE), {1, 1, 1}, {1, 1, 1}}, 16 | 32 | 64, 0},
    };
#undef CONTROLS
    for (size_t i = 0; i < DN_COUNT_OF(cases); i++) {
        test_device on = open_as(*state, cases[i].offered);
        dunnage_tensor *x = vector_from(on.queue, 2, 0);
        dn_vk_device_of(on.device->backend)->vk.vkCreateShaderModule = note_controls;
        assert_fails(dunnage_op_binary(on.queue, DUNNAGE_ADD, x, x, &x), DUNNAGE_OUT_OF_MEMORY,
                     "compile the shader");
        assert_int_equal(declared.specials, cases[i].specials);
        assert_int_equal(declared.denormals, cases[i].denormals);
        assert_int_equal(declared.capable_of_specials, cases[i].specials != 0);
        assert_int_equal(declared.capable_of_denormals, cases[i].denormals != 0);
        RELEASE(x);
        close_test_device(&on);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_portability_driver_opens_and_so_does_an_old_loader),
        cmocka_unit_test(no_storage_is_larger_than_the_largest_buffer),
        cmocka_unit_test(a_card_with_no_host_memory_has_every_kind_of_tensor),
        cmocka_unit_test(shaders_declare_the_float_controls_that_the_device_has),
    };
    return RUN_ON_DEVICES(tests);
}
