/* Checking the device profiles that callers give. */
#ifndef DN_BACKEND_PROFILE_H
#define DN_BACKEND_PROFILE_H

#include <dunnage/profile.h>

/* Copies the profile, or fails, naming the field, if no GPU could have it. */
dunnage_status dn_profile_read(const dunnage_device_profile *given,
                               dunnage_device_profile *profile);

#endif
