/* Which kernels each backend would choose for some moves. Nothing runs, and no memory is touched.
 */
#ifndef DN_BACKEND_NAMING_H
#define DN_BACKEND_NAMING_H

#include "backend/backend.h"

#include <dunnage/tools.h>

/* Counts one launch. The name must last. */
void dn_kernel_tally_add(dn_kernel_tally *tally, const char *name);

void dn_cpu_name_moves(size_t count, const dn_work *works, dn_kernel_tally *tally);

/* By the limits of `backend` if it is Vulkan's, and else by those of a typical discrete GPU. */
dunnage_status dn_vk_name_moves(const dn_backend *backend, size_t count, const dn_work *works,
                                dn_kernel_tally *tally);

int dn_vk_typical_weight_panel(void);

#endif
