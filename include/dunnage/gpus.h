/* The profiles of some real GPUs by name, such as "rtx4090", and of a typical "discrete" one. */
#ifndef DUNNAGE_GPUS_H
#define DUNNAGE_GPUS_H

#include <dunnage/profile.h>

/* The names are numbered from 0; this is NULL past the last. */
DUNNAGE_API const char *dunnage_gpu_name(size_t index);

/* The caller sets `struct_size`. For an unknown name, the message lists the known ones. */
DUNNAGE_API dunnage_status dunnage_gpu_get_profile(const char *name,
                                                   dunnage_device_profile *profile);

#endif
