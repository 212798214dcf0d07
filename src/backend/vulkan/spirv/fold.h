/* What is known of one 32-bit integer or boolean, and arithmetic on that. */
#ifndef DN_BACKEND_VULKAN_SPIRV_FOLD_H
#define DN_BACKEND_VULKAN_SPIRV_FOLD_H

#include <stdint.h>

/* The value's bits, or one of these. A cell only ever moves from UNSET towards VARYING. */
typedef int64_t dn_spirv_cell;
enum { DN_SPIRV_UNSET = -1, DN_SPIRV_VARYING = -2 };

/* VARYING for an instruction that is not folded, or whose result is undefined. One with a single
 * operand takes it twice. */
dn_spirv_cell dn_spirv_fold(uint32_t opcode, dn_spirv_cell a, dn_spirv_cell b);

/* The same for a function of GLSL.std.450. */
dn_spirv_cell dn_spirv_fold_function(uint32_t function, dn_spirv_cell a, dn_spirv_cell b);

#endif
