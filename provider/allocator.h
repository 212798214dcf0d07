/* memory.h as ONNX Runtime's allocator and data transfer. */
#ifndef EP_ALLOCATOR_H
#define EP_ALLOCATOR_H

#include "device.h"

/* `info` must outlive the allocator. `device` is as for ep_memory_allocate. */
OrtStatus *ep_allocator_create(const OrtMemoryInfo *info, ep_device *device, OrtAllocator **result);
void ep_allocator_release(OrtAllocator *allocator);

extern OrtDataTransferImpl ep_data_transfer;

/* Whether the value is in the provider's memory. */
bool ep_holds(const OrtValue *value);

#endif
