/* Timing a batch's commands on the device, and putting the times on the host's clock. */
#include "backend/vulkan/batch.h"

#include "base/integer.h"

#include <dunnage/tools.h>

enum { FEWEST_QUERIES = 64, TIMES_PER_READ = 128 };

dunnage_status dn_vk_queries_reset(dn_vk_batch *batch, size_t count, const dn_entry *entries)
{
    const dn_vk_device *device = batch->device;
    uint32_t needed = 0;
    for (size_t i = 0; i < count; i++)
        needed += entries[i].times ? 2 : 0;
    if (!needed || !device->lanes[batch->base.lane].timestamp_bits)
        return DUNNAGE_OK;

    if (needed > batch->query_capacity) {
        const VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                            .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                            .queryCount = DN_MAX(2 * needed, FEWEST_QUERIES)};
        VkQueryPool larger;
        DN_TRY(dn_vk_check(device->vk.vkCreateQueryPool(device->handle, &info, NULL, &larger),
                           "create a query pool"));
        device->vk.vkDestroyQueryPool(device->handle, batch->queries, NULL);
        batch->queries = larger;
        batch->query_capacity = info.queryCount;
    }
    device->vk.vkResetQueryPool(device->handle, batch->queries, 0, needed);
    return DUNNAGE_OK;
}

/* Once only, so that the difference of two times is always the device's own. Where the driver
 * cannot read the device's clock, the first timed command is taken to start when it was submitted.
 */
static void match_clocks(const dn_vk_batch *batch, uint64_t first_tick)
{
    dn_vk_device *device = batch->device;
    const VkCalibratedTimestampInfoEXT domain = {
        .sType = VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT,
        .timeDomain = VK_TIME_DOMAIN_DEVICE_EXT};
    uint64_t deviation;
    if (device->extensions.calibrated_timestamps &&
        !device->vk.vkGetCalibratedTimestampsEXT(device->handle, 1, &domain, &device->known_tick,
                                                 &deviation)) {
        device->known_time = dn_clock_now();
    } else {
        device->known_tick = first_tick;
        device->known_time = batch->submitted_at;
    }
}

/* A counter of few bits wraps, so of the times that it could mean, this takes the one nearest to
 * the batch's submission. */
static uint64_t time_of(const dn_vk_batch *batch, uint64_t tick)
{
    const dn_vk_device *device = batch->device;
    const double period = device->properties.limits.timestampPeriod;
    const uint32_t unused_bits = 64 - device->lanes[batch->base.lane].timestamp_bits;
    const int64_t expected =
        (int64_t)((double)(int64_t)(batch->submitted_at - device->known_time) / period);
    const uint64_t excess = (tick - device->known_tick - (uint64_t)expected) << unused_bits;
    const int64_t ticks = expected + ((int64_t)excess >> unused_bits);
    return device->known_time + (uint64_t)(int64_t)((double)ticks * period);
}

void dn_vk_batch_read_times(dn_batch *base)
{
    const dn_vk_batch *batch = (const dn_vk_batch *)base;
    const dn_vk_device *device = batch->device;
    for (size_t first = 0; first < batch->timed.count; first += TIMES_PER_READ) {
        const size_t count = DN_MIN(batch->timed.count - first, TIMES_PER_READ);
        uint64_t ticks[2 * TIMES_PER_READ];
        if (device->vk.vkGetQueryPoolResults(device->handle, batch->queries, (uint32_t)(2 * first),
                                             (uint32_t)(2 * count), sizeof ticks, ticks,
                                             sizeof *ticks,
                                             VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT))
            return;
        if (!device->known_time)
            match_clocks(batch, ticks[0]);
        for (size_t i = 0; i < count; i++)
            *batch->timed.items[first + i] =
                (dn_times){time_of(batch, ticks[2 * i]), time_of(batch, ticks[2 * i + 1])};
    }
}
