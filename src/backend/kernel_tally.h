/* Counting the kernels that a backend would choose. */
#ifndef DN_BACKEND_KERNEL_TALLY_H
#define DN_BACKEND_KERNEL_TALLY_H

#include <dunnage/tools.h>

/* Counts one launch. The name must last. */
void dn_kernel_tally_add(dn_kernel_tally *tally, const char *name);

#endif
