#include "backend/vulkan/device.h"

static const char *describe(VkResult result)
{
    switch (result) {
    case VK_ERROR_INITIALIZATION_FAILED:
        return "the driver did not start";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return "no Vulkan driver is installed";
    case VK_ERROR_LAYER_NOT_PRESENT:
        return "a layer is missing";
    case VK_ERROR_EXTENSION_NOT_PRESENT:
    case VK_ERROR_FEATURE_NOT_PRESENT:
        return "the driver lacks a feature";
    case VK_ERROR_INVALID_EXTERNAL_HANDLE:
        return "the driver refused the handle";
    default:
        return "the driver failed";
    }
}

dunnage_status dn_vk_check(VkResult result, const char *action)
{
    switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE:
        return DUNNAGE_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "cannot %s: out of host memory", action);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_MEMORY_MAP_FAILED:
    case VK_ERROR_TOO_MANY_OBJECTS:
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_FRAGMENTED_POOL:
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "cannot %s: out of device memory", action);
    case VK_ERROR_DEVICE_LOST:
        return DN_FAIL(DUNNAGE_DEVICE_LOST, "cannot %s: the device is lost", action);
    default:
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "cannot %s: %s (VkResult %d)", action, describe(result),
                       result);
    }
}
