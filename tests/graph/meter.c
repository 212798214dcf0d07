#include "graph/meter.h"

#include "backend/vulkan/device.h"
#include "runtime/device/device.h"
#include "support/check.h"

#include <string.h>

enum { MOST_BLOCKS = 4096 };

static struct {
    dn_memory real;
    PFN_vkAllocateMemory allocate_memory; /* NULL on the CPU. */
    uint64_t asked;                       /* In the latest call of that. */
    struct {
        const dn_block *block;
        uint64_t size;
    } blocks[MOST_BLOCKS];
    size_t count;
    uint64_t held, peak;
} meter;

static VkResult allocate_memory(VkDevice device, const VkMemoryAllocateInfo *info,
                                const VkAllocationCallbacks *host, VkDeviceMemory *made)
{
    meter.asked = info->allocationSize;
    return meter.allocate_memory(device, info, host, made);
}

/* All that the host cannot reach counts, whatever it was asked for. */
static bool counts(dn_memory_use use, const dn_block *block)
{
    return !block->mapped || use == DN_MEMORY_COMPUTE || use == DN_MEMORY_INPUT;
}

static dunnage_status allocate(dn_backend *backend, dn_memory_use use, uint64_t size,
                               dn_block **block)
{
    DN_TRY(meter.real.allocate(backend, use, size, block));
    if (!counts(use, *block))
        return DUNNAGE_OK;
    assert_true(meter.count < MOST_BLOCKS);
    meter.blocks[meter.count].block = *block;
    meter.held += meter.blocks[meter.count++].size = meter.allocate_memory ? meter.asked : size;
    meter.peak = DN_MAX(meter.peak, meter.held);
    return DUNNAGE_OK;
}

static void free_block(dn_backend *backend, dn_block *block)
{
    for (size_t i = 0; i < meter.count; i++) {
        if (meter.blocks[i].block == block) {
            meter.held -= meter.blocks[i].size;
            meter.blocks[i] = meter.blocks[--meter.count];
            break;
        }
    }
    meter.real.free(backend, block);
}

void meter_attach(dunnage_device *device)
{
    dn_backend *backend = device->backend;
    memset(&meter, 0, sizeof meter);
    meter.real.allocate = backend->memory->allocate;
    meter.real.free = backend->memory->free;
    backend->memory->allocate = allocate;
    backend->memory->free = free_block;
    if (backend->info.kind != DUNNAGE_DEVICE_CPU) {
        meter.allocate_memory = dn_vk_device_of(backend)->vk.vkAllocateMemory;
        dn_vk_device_of(backend)->vk.vkAllocateMemory = allocate_memory;
    }
}

uint64_t meter_held_bytes(void)
{
    return meter.held;
}

uint64_t meter_take_peak(void)
{
    const uint64_t peak = meter.peak;
    meter.peak = meter.held;
    return peak;
}
