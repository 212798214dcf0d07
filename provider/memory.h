/* The memory of ONNX Runtime's values.
 *
 * ONNX Runtime wants addresses, adds offsets to them, and allocates before it is known which device
 * will use a value. So each block is host memory, which gives it its addresses and holds its bytes
 * at first, and which costs nothing while it is not touched. Its bytes move to a tensor when that
 * pays, and stay on the host if the device has no room. Threads may make these calls at once. */
#ifndef EP_MEMORY_H
#define EP_MEMORY_H

#include "device.h"

/* `device` is NULL for the values that users make outside a session. Gives NULL if memory is out.
 */
void *ep_memory_allocate(ep_device *device, size_t size);
void ep_memory_free(void *address);

/* Copies from and to the host's own memory. */
OrtStatus *ep_memory_write(void *address, const void *data, size_t size);
OrtStatus *ep_memory_read(const void *address, void *data, size_t size);

OrtStatus *ep_memory_copy(void *to, const void *from, size_t size);

/* A uint8 tensor of these bytes, for kernels of `device` to read or to write. If `*bytes` becomes
 * NULL they are on the host, and the caller uses the address itself. */
OrtStatus *ep_memory_view(ep_device *device, const void *address, size_t size,
                          dunnage_access_mode mode, dunnage_tensor **bytes);

#endif
