/* Unless a shader declares otherwise, a driver may assume that no float is infinite, NaN or -0, and
 * may flush denormals. Declaring what a device lacks is invalid, so it is added at run time. */
#ifndef DN_BACKEND_VULKAN_SPIRV_FLOAT_CONTROLS_H
#define DN_BACKEND_VULKAN_SPIRV_FLOAT_CONTROLS_H

#include "backend/vulkan/spirv/instruction.h"

/* For a module of SPIR-V 1.4 or later with one entry point. `specials` and `denormals` are sets of
 * widths in bits, such as 32 | 64. */
dunnage_status dn_spirv_declare_float_controls(dn_spirv_words *module, uint32_t specials,
                                               uint32_t denormals);

#endif
