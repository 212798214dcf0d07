#include "backend/vulkan/kernels/move/program.h"

#include "backend/vulkan/kernels/step_word.h"

dn_vk_program dn_vk_program_of(const dn_work *work)
{
    const dn_job *job = work->job;
    dunnage_dtype dtype = dn_move_source(job)->dtype;
    dn_vk_program program = {.outline = dn_move_destination(job)->dtype | dtype << 5 |
                                        (uint32_t)job->move.source << 10 |
                                        (uint32_t)job->step_count << 13};
    for (int i = 0; i < job->operand_count; i++) {
        /* What indices add to the source or the destination is added in 64 bits. */
        const dn_vk_place place = i != DN_DESTINATION && i == job->move.indexing.operand
                                      ? dn_vk_place_operand(work, i)
                                      : dn_vk_place_span(work, i, dn_view_span(&job->operands[i]));
        program.bases[i] = place.base;
        program.origins[i] = place.origin;
    }
    for (int s = 0; s < job->step_count; s++) {
        program.steps[s] = dn_vk_step_word(&job->steps[s], dtype);
        program.constants[s][0] = job->steps[s].a.bits;
        program.constants[s][1] = job->steps[s].b.bits;
        dtype = job->steps[s].dtype;
    }
    return program;
}

void dn_vk_program_specialise(const dn_vk_program *program, dn_vk_launch *launch)
{
    DN_VK_SPECIALISE(launch, program->outline);
    for (int s = 0; s < DN_MAX_STEPS; s++)
        DN_VK_SPECIALISE(launch, program->steps[s]);
}

static bool is_all_float32(const dn_job *job)
{
    dunnage_dtype dtype = dn_move_source(job)->dtype;
    for (int s = 0; dtype == DUNNAGE_FLOAT32 && s < job->step_count; s++) {
        const dn_step *step = &job->steps[s];
        if (step->op == DN_STEP_MULTIPLY_ADD && dn_dtype_is_half_float(step->b.dtype))
            return false;
        dtype = step->dtype == dtype ? dn_vk_argument_dtype(step, dtype) : step->dtype;
    }
    return dtype == DUNNAGE_FLOAT32;
}

void dn_vk_program_interpret(const dn_job *job, dn_vk_launch *launch)
{
    const bool narrow = !dn_vk_is_plain(job) && is_all_float32(job);
    dn_vk_program_specialise(&(dn_vk_program){.outline = narrow ? DUNNAGE_FLOAT32 : 0}, launch);
}

bool dn_vk_is_plain(const dn_job *job)
{
    for (int s = 0; s < job->step_count; s++) {
        if (!dn_step_sets_constant(&job->steps[s]))
            return false;
    }
    return job->move.indexing.reduction == DUNNAGE_SCATTER_REPLACE;
}

bool dn_vk_needs_float64(const dn_job *job)
{
    for (int s = 0; s < job->step_count; s++) {
        const dn_step *step = &job->steps[s];
        if (step->dtype == DUNNAGE_FLOAT64 && dn_steps[step->op].function &&
            step->op != DN_STEP_NEGATE)
            return true;
    }
    return job->move.indexing.reduction != DUNNAGE_SCATTER_REPLACE &&
           dn_move_destination(job)->dtype == DUNNAGE_FLOAT64;
}
