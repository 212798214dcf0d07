/* volk's global pointers are used here alone, and only to fill tables. */
#include "backend/vulkan/instance.h"

static dn_mutex volk_mutex = DN_MUTEX_INITIALISER;

static dunnage_status find_loader(PFN_vkGetInstanceProcAddr *find)
{
    dn_mutex_lock(&volk_mutex);
    if (!vkGetInstanceProcAddr)
        (void)volkInitialize();
    *find = vkGetInstanceProcAddr;
    dn_mutex_unlock(&volk_mutex);
    if (!*find)
        return DN_FAIL(DUNNAGE_NO_DEVICE, "no Vulkan device: the Vulkan loader is not installed");
    return DUNNAGE_OK;
}

dunnage_status dn_vk_instance_load(VkInstance handle, PFN_vkGetInstanceProcAddr find,
                                   dn_vk_instance *instance)
{
    if (!find)
        DN_TRY(find_loader(&find));
    instance->handle = handle;
    instance->find = find;
    bool complete = true;
#define LOAD(name) complete &= (instance->name = (PFN_##name)find(handle, #name)) != NULL;
    DN_VK_INSTANCE_CALLS(LOAD)
#undef LOAD
    if (!complete)
        return DN_FAIL(DUNNAGE_NO_DEVICE,
                       "no Vulkan device: the instance is older than Vulkan 1.1");
    return DUNNAGE_OK;
}

/* The loader hides a driver that lacks some of Vulkan, such as MoltenVK, unless it is asked for
 * those. One that is too old to know the request hides none. It is simply tried, since listing the
 * extensions would load every driver once more. */
static VkResult create_instance(PFN_vkGetInstanceProcAddr find, VkInstance *handle)
{
    const PFN_vkCreateInstance create = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pEngineName = "Dunnage",
                                           .apiVersion = VK_API_VERSION_1_2};
    const char *const extension = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR,
                                 .pApplicationInfo = &application,
                                 .enabledExtensionCount = 1,
                                 .ppEnabledExtensionNames = &extension};
    const VkResult result = create(&info, NULL, handle);
    if (result != VK_ERROR_EXTENSION_NOT_PRESENT)
        return result;
    info.flags = info.enabledExtensionCount = 0;
    return create(&info, NULL, handle);
}

dunnage_status dn_vk_instance_create(dn_vk_instance *instance)
{
    PFN_vkGetInstanceProcAddr find;
    DN_TRY(find_loader(&find));
    VkInstance handle;
    dunnage_status status = dn_vk_check(create_instance(find, &handle), "create an instance");
    if (status)
        return dn_within("no Vulkan device",
                         status == DUNNAGE_OUT_OF_MEMORY ? status : DUNNAGE_NO_DEVICE);
    status = dn_vk_instance_load(handle, find, instance);
    if (status) {
        instance->vkDestroyInstance(handle, NULL);
        instance->handle = VK_NULL_HANDLE;
    }
    return status;
}

void dn_vk_load_device_table(dn_vk_device *device)
{
    dn_mutex_lock(&volk_mutex);
    vkGetDeviceProcAddr = device->instance.vkGetDeviceProcAddr;
    volkLoadDeviceTable(&device->vk, device->handle);
    dn_mutex_unlock(&volk_mutex);
}
