/* What a user's SPIR-V asks of its pipeline. A mismatch there is undefined behaviour in the driver,
 * so it is read here first. This does not validate the rest of the module. */
#ifndef DN_BACKEND_VULKAN_SPIRV_INTERFACE_H
#define DN_BACKEND_VULKAN_SPIRV_INTERFACE_H

#include "backend/user.h"
#include "backend/vulkan/spirv/push_constants.h"

typedef struct dn_spirv_binding {
    uint32_t set, binding;
    dunnage_passing passing;
    bool written;
} dn_spirv_binding;

typedef struct dn_spirv_interface {
    uint64_t capabilities; /* A bit for each below 64. */
    uint32_t group_size[3];
    dn_spirv_push_use push;
    /* Those that the code uses. With several entry points they are not told apart, and so none. */
    size_t binding_count;
    dn_spirv_binding bindings[DN_MAX_PARAMETERS];
} dn_spirv_interface;

/* Of the options it takes the entry point, which is not NULL, and the specializations. */
dunnage_status dn_spirv_read(const uint32_t *words, size_t count,
                             const dunnage_kernel_options *options, dn_spirv_interface *interface);

#endif
