/* A move's operands and steps, as shaders/program.glsl reads them. */
#ifndef DN_BACKEND_VULKAN_PROGRAM_H
#define DN_BACKEND_VULKAN_PROGRAM_H

#include "backend/vulkan/kernels/move/move.h"

typedef struct dn_vk_program {
    uint64_t bases[DN_MAX_OPERANDS];
    uint64_t constants[DN_MAX_STEPS][2];
    uint32_t origins[DN_MAX_OPERANDS];
    uint32_t border_axes[DN_MAX_STEPS];
    uint32_t steps[DN_MAX_STEPS];
    uint32_t outline;
} dn_vk_program;

/* All but the border axes, which depend on the order that a kernel gives the axes. */
dn_vk_program dn_vk_program_of(const dn_work *work);

/* Either sets a launch's first constants: to the program, or so that the shader interprets its
 * parameters. Steps that stay in float32 have an interpreter that compiles far sooner. */
void dn_vk_program_specialise(const dn_vk_program *program, dn_vk_launch *launch);
void dn_vk_program_interpret(const dn_job *job, dn_vk_launch *launch);

/* Whether the job only copies bits and sets constants, for which there are smaller shaders. */
bool dn_vk_is_plain(const dn_job *job);

/* Whether the job computes in float64. To move, cast, negate or compare it needs only integers. */
bool dn_vk_needs_float64(const dn_job *job);

#endif
