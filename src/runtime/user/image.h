/* An image, as kernels' launches see it. */
#ifndef DN_RUNTIME_IMAGE_H
#define DN_RUNTIME_IMAGE_H

#include "runtime/queue/body.h"

#include <dunnage/image.h>

struct dunnage_image {
    dn_refcount references;
    dunnage_device *device; /* Retained. */
    dn_resource *resource;
    dn_image_format format;
    dn_range
        range; /* Stands for it among the hazards: one byte, at an address that no memory has. */
};

/* Fails unless commands on the queue may use the image. */
dunnage_status dn_image_check(const dunnage_queue *queue, const dunnage_image *image);

/* Notes the access, and keeps the image for the command. */
dunnage_status dn_image_declare(dn_body *body, const dunnage_image *image,
                                dunnage_access_mode mode);

#endif
