/* Two-dimensional Vulkan images, for kernels to sample or store. Queues order commands on an image
 * as a whole, and see to its layout. Threads may share an image. Graphs take none. */
#ifndef DUNNAGE_IMAGE_H
#define DUNNAGE_IMAGE_H

#include <dunnage/core.h>

typedef struct dunnage_image dunnage_image;

typedef struct dunnage_image_options {
    size_t struct_size;
    bool linear; /* Sampling blends the four nearest texels, and does not take the nearest. */
    bool repeat; /* Outside 0 to 1 the image repeats, and not its edge. */
} dunnage_image_options;

/* An image of zeros with 1 or 4 channels of DUNNAGE_UINT8, which shaders see as 0 to 1, _FLOAT16 or
 * _FLOAT32. DUNNAGE_UNSUPPORTED on the CPU backend. */
DUNNAGE_API dunnage_status dunnage_image_create(dunnage_device *device, dunnage_dtype dtype,
                                                int64_t height, int64_t width, int channels,
                                                const dunnage_image_options *options,
                                                dunnage_image **image);

DUNNAGE_API dunnage_image *dunnage_image_retain(dunnage_image *image);

/* Safe while queued work still uses the image. */
DUNNAGE_API void dunnage_image_release(dunnage_image *image);

/* These enqueue a copy of the whole image. The tensor is any view of the image's type and of shape
 * [height, width, channels], or with one channel also [height, width]. */
DUNNAGE_API dunnage_status dunnage_image_copy_from_tensor(dunnage_queue *queue,
                                                          dunnage_image *image,
                                                          const dunnage_tensor *tensor);
DUNNAGE_API dunnage_status dunnage_image_copy_to_tensor(dunnage_queue *queue, dunnage_image *image,
                                                        dunnage_tensor *tensor);

#endif
