/* Cuts a shader down to what its specialization constants leave of it.
 *
 * Drivers inline every call before they fold a constant, so a kernel pays for all the steps and
 * types that it does not use, once for each element that a thread holds: seconds where milliseconds
 * would do. This folds integers and booleans through calls and local variables, makes a copy of
 * each function for each set of constant arguments, and drops what is dead. Inlining, unrolling and
 * all else is left to the driver, which must still be given the constants.
 *
 * It is for the library's own shaders, as glslang writes them unoptimised, and checks nothing. A
 * local variable is constant only if all its live stores agree, and so a loop's counter never is;
 * nor is a global variable, or an element of an array. */
#ifndef DN_BACKEND_VULKAN_SPIRV_SPECIALISE_H
#define DN_BACKEND_VULKAN_SPIRV_SPECIALISE_H

#include "backend/vulkan/spirv/instruction.h"

#include <volk.h>

/* Fills an empty array, whose items the caller frees, also on failure. DUNNAGE_UNSUPPORTED if the
 * shader has an instruction that is not known here. */
dunnage_status dn_spirv_specialise(const uint32_t *words, size_t count,
                                   const VkSpecializationInfo *constants, dn_spirv_words *result);

#endif
