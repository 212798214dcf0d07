/* Users' kernels and images, as backends are given them. */
#ifndef DN_BACKEND_USER_H
#define DN_BACKEND_USER_H

#include "backend/memory.h"
#include "backend/resource.h"
#include "layout/view.h"

#include <dunnage/kernel.h>

enum { DN_MAX_PARAMETERS = 32, DN_MAX_SETS = 4, DN_MAX_CONSTANT_BYTES = 256 };

static inline bool dn_passes_image(dunnage_passing passing)
{
    return passing == DUNNAGE_AS_SAMPLED_IMAGE || passing == DUNNAGE_AS_STORAGE_IMAGE;
}

static inline bool dn_passes_by_binding(dunnage_passing passing)
{
    return passing != DUNNAGE_AS_VIEW && passing != DUNNAGE_AS_ADDRESS;
}

/* It borrows the view. */
static inline dunnage_host_view dn_host_view(void *data, const dn_view *view)
{
    return (dunnage_host_view){data, view->dtype, view->rank, view->shape, view->strides};
}

/* A tensor or an image. */
typedef struct dn_launch_argument {
    const dn_view *view;
    dn_place place; /* Of coordinate zero. Its block is NULL if there are no elements. */
    dn_resource *image;
} dn_launch_argument;

typedef struct dn_launch {
    uint32_t groups[3]; /* None is 0. */
    /* Unless its block is NULL, three uint32 to take in their place when the launch runs. They are
     * no larger, may be 0, and lie in the device's own compute memory. */
    dn_place indirect;
    size_t constants_size;
    uint8_t constants[DN_MAX_CONSTANT_BYTES]; /* Zero beyond that size. */
    size_t count;
    const dunnage_parameter *parameters;
    const dn_launch_argument *arguments;
} dn_launch;

typedef struct dn_image_format {
    dunnage_dtype dtype;
    int channels;
    uint32_t width, height;
    bool linear, repeat;
} dn_image_format;

static inline uint64_t dn_texel_bytes(const dn_image_format *format)
{
    return dn_dtype_bytes(format->dtype, format->channels);
}

typedef enum dn_image_action {
    DN_IMAGE_CLEAR,
    DN_IMAGE_WRITE, /* From packed texels, aligned to their size and to 4. */
    DN_IMAGE_READ,
} dn_image_action;

#endif
