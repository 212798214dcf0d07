/* A transpose as planes, whose height is contiguous in the destination and whose width is in the
 * source. */
#ifndef DN_BACKEND_VULKAN_PLANE_H
#define DN_BACKEND_VULKAN_PLANE_H

#include "backend/vulkan/kernels/move/move.h"

enum { DN_VK_PLANE_MOST_AXES = 4 };

/* Axes that one operand walks as one, from the innermost. */
typedef struct dn_vk_plane_side {
    int count;
    int axes[DN_VK_PLANE_MOST_AXES];
    int64_t extent;
    bool aligned; /* All its runs are whole chunks, or for the height whole sectors. */
} dn_vk_plane_side;

typedef struct dn_vk_plane {
    dn_vk_plane_side height, width;
} dn_vk_plane;

/* False unless the move is a plain transpose, with sides long enough for this kernel. */
bool dn_vk_plane_find(const dn_job *job, dn_vk_plane *plane);

dunnage_status dn_vk_encode_plane(dn_vk_encoder *encoder, const dn_work *work,
                                  const dn_vk_plane *plane);

#endif
