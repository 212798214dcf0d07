/* A step as every shader reads it: one word, which step_of() in shaders/step_word.glsl takes apart.
 */
#ifndef DN_BACKEND_VULKAN_STEP_WORD_H
#define DN_BACKEND_VULKAN_STEP_WORD_H

#include "layout/step.h"

/* The type of the step's argument a, for a value of the type `from`. An argument that the step does
 * not use, or a zeroed one, may state none. */
static inline dunnage_dtype dn_vk_argument_dtype(const dn_step *step, dunnage_dtype from)
{
    if (step->a.dtype)
        return step->a.dtype;
    const bool scales = step->op == DN_STEP_QUANTIZE || step->op == DN_STEP_DEQUANTIZE;
    if (scales || dn_steps[step->op].parameters)
        return DUNNAGE_FLOAT32;
    return step->op == DN_STEP_SET ? step->dtype : from;
}

/* There is no room for b's type, which only a multiply-add leaves open, among three. */
static inline uint32_t dn_vk_step_word(const dn_step *step, dunnage_dtype from)
{
    const uint32_t b_type = step->op != DN_STEP_MULTIPLY_ADD    ? 0
                            : step->b.dtype == DUNNAGE_FLOAT16  ? 1
                            : step->b.dtype == DUNNAGE_BFLOAT16 ? 2
                                                                : 0;
    return step->op | from << 6 | step->dtype << 11 | (uint32_t)step->a.operand << 16 |
           dn_vk_argument_dtype(step, from) << 19 | (uint32_t)step->b.operand << 24 |
           (uint32_t)(step->swapped && !dn_steps[step->op].commutes) << 27 | b_type << 30;
}

#endif
