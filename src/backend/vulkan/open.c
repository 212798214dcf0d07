/* Listing the Vulkan devices, and opening one of the library's own. */
#include "backend/vulkan/instance.h"

#include "backend/vulkan/type.h"
#include "base/integer.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_DEVICES = 64 };

typedef struct physical_devices {
    uint32_t count;
    VkPhysicalDevice items[MOST_DEVICES];
} physical_devices;

static dunnage_status enumerate(const dn_vk_instance *instance, physical_devices *all)
{
    all->count = MOST_DEVICES;
    const dunnage_status status =
        dn_vk_check(instance->vkEnumeratePhysicalDevices(instance->handle, &all->count, all->items),
                    "list the devices");
    if (status == DUNNAGE_OUT_OF_MEMORY)
        return status;
    /* The loader reports it as a failure when drivers are installed but none finds its hardware. */
    if (status || !all->count)
        return DN_FAIL(DUNNAGE_NO_DEVICE, "no Vulkan device: no driver found one");
    return DUNNAGE_OK;
}

static dunnage_status survey_at(const dn_vk_instance *instance, const physical_devices *all,
                                uint32_t index, dn_vk_survey *survey)
{
    DN_TRY(dn_vk_survey_device(instance, all->items[index], survey));
    snprintf(survey->info.id, sizeof survey->info.id, "vulkan:%u", index);
    return DUNNAGE_OK;
}

static dunnage_status list_devices(const dn_vk_instance *instance, dn_device_list *list)
{
    physical_devices all;
    DN_TRY(enumerate(instance, &all));
    for (uint32_t i = 0; i < all.count; i++) {
        dn_vk_survey survey;
        DN_TRY(survey_at(instance, &all, i, &survey));
        DN_TRY(DN_ARRAY_PUSH(list, survey.info));
    }
    return DUNNAGE_OK;
}

dunnage_status dn_vk_list(dn_device_list *list)
{
    dn_vk_instance instance;
    dunnage_status status = dn_vk_instance_create(&instance);
    if (!status) {
        status = list_devices(&instance, list);
        instance.vkDestroyInstance(instance.handle, NULL);
    }
    return status == DUNNAGE_NO_DEVICE ? DUNNAGE_OK : status;
}

static int merit_of(const dunnage_device_info *info)
{
    if (info->unusable[0])
        return 0;
    if (info->kind == DUNNAGE_DEVICE_SOFTWARE)
        return 1;
    return info->kind == DUNNAGE_DEVICE_DISCRETE_GPU ? 3 : 2;
}

static dunnage_status choose(dn_vk_device *device, int wanted, dn_vk_survey *chosen)
{
    physical_devices all;
    DN_TRY(enumerate(&device->instance, &all));
    if (wanted >= (int)all.count)
        return DN_FAIL(DUNNAGE_NO_DEVICE, "there is no vulkan:%d; the last device is vulkan:%u",
                       wanted, all.count - 1);

    uint32_t index = (uint32_t)DN_MAX(wanted, 0);
    DN_TRY(survey_at(&device->instance, &all, index, chosen));
    for (uint32_t i = 1; wanted < 0 && i < all.count; i++) {
        dn_vk_survey other;
        DN_TRY(survey_at(&device->instance, &all, i, &other));
        if (merit_of(&other.info) > merit_of(&chosen->info)) {
            *chosen = other;
            index = i;
        }
    }
    const dunnage_device_info *info = &chosen->info;
    if (info->unusable[0])
        return DN_FAIL(DUNNAGE_NO_DEVICE, "%s (%s) cannot be used: %s", info->id, info->name,
                       info->unusable);
    if (wanted == DN_BEST_GPU && info->kind == DUNNAGE_DEVICE_SOFTWARE)
        return DN_FAIL(DUNNAGE_NO_DEVICE, "no Vulkan device is a GPU");
    device->physical = all.items[index];
    return DUNNAGE_OK;
}

static dunnage_status create_device(dn_vk_device *device, dn_vk_survey *survey)
{
    /* A queue for each direction, where there are two, lets both run at once. */
    const bool dedicated = survey->transfer_family != survey->compute_family;
    const uint32_t transfers = DN_MIN(survey->families[survey->transfer_family].queueCount, 2);
    const float priorities[] = {0.5F, 0.5F};
    const VkDeviceQueueCreateInfo queues[] = {
        {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, survey->compute_family, 1,
         priorities},
        {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, survey->transfer_family, transfers,
         priorities},
    };
    dn_vk_features_link(&survey->features, &survey->extensions);
    const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .pNext = &survey->features.core,
                                     .queueCreateInfoCount = dedicated ? 2 : 1,
                                     .pQueueCreateInfos = queues,
                                     .enabledExtensionCount = survey->extension_count,
                                     .ppEnabledExtensionNames = survey->extension_names};
    VkDevice handle;
    DN_TRY(dn_vk_check(device->instance.vkCreateDevice(device->physical, &info, NULL, &handle),
                       "open the device"));
    device->handle = handle;
    dn_vk_load_device_table(device);

    device->family_count = info.queueCreateInfoCount;
    device->families[0] = survey->compute_family;
    device->families[1] = survey->transfer_family;
    device->dedicated_transfer_queue = dedicated;
    for (int index = 0; index < DN_LANE_COUNT; index++) {
        dn_vk_lane *lane = &device->lanes[index];
        lane->family = device->families[index != DN_LANE_COMPUTE];
        lane->timestamp_bits = survey->families[lane->family].timestampValidBits;
        const uint32_t queue = dedicated && index == DN_LANE_DOWNLOAD ? transfers - 1 : 0;
        device->vk.vkGetDeviceQueue(handle, lane->family, queue, &lane->queue);
    }
    return DUNNAGE_OK;
}

dunnage_status dn_vk_open(int index, const dunnage_device_options *options, dn_pool *pool,
                          dn_backend **backend)
{
    (void)pool;
    dn_vk_device *device = calloc(1, sizeof *device);
    if (!device)
        return DN_FAIL_MEMORY();
    dn_vk_survey survey;
    dunnage_status status = dn_vk_instance_create(&device->instance);
    if (!status)
        status = choose(device, index, &survey);
    if (!status)
        status = create_device(device, &survey);
    if (status) {
        dn_vk_close(&device->base);
        return status;
    }
    return dn_vk_start(device, &survey, options, backend);
}
