/* Cutting a move in two: until 32 bits index it, or until a faster kernel can take the most of it.
 */
#ifndef DN_BACKEND_VULKAN_SPLIT_H
#define DN_BACKEND_VULKAN_SPLIT_H

#include "backend/vulkan/kernels/move/move.h"

/* The parts are the positions of `axis` before `at`, and the rest. With `at` 0 there is no cut. */
typedef struct dn_cut {
    int axis;
    int64_t at;
} dn_cut;

/* Normalises, drops what the source's maps never reach and borders that never apply, and widens the
 * elements of a plain copy. */
void dn_vk_simplify(dn_job *job);

/* For a simplified move. */
dn_cut dn_vk_cut_to_fit(const dn_job *job);
dn_cut dn_vk_cut_for_speed(const dn_job *job);

#endif
