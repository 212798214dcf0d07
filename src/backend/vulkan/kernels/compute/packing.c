/* What shaders need in order to decode an operand: see blocks.glsl and packed.glsl. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "base/integer.h"
#include "shaders.h"

#include <string.h>

enum { FIRST_CONSTANT = 40, UNPACK_THREADS = 128 };

static uint32_t field_word(dn_field field)
{
    return field.offset | (uint32_t)field.bits << 8 |
           (uint32_t)__builtin_ctz(DN_MAX(field.span, 1)) << 12;
}

static uint32_t format_word(const dn_block_format *format)
{
    return (uint32_t)__builtin_ctz((unsigned)format->elements) | (uint32_t)format->bytes << 4 |
           (uint32_t)format->scale_offset << 13 | format->scale_type << 21 | format->minimum << 23 |
           format->grouping << 25 | (uint32_t)(format->group_elements > 16) << 27 |
           (uint32_t)(format->codebook != NULL) << 28;
}

uint32_t dn_vk_run_alignment(const dn_job *job, int operand, int axis)
{
    const dn_view *view = &job->operands[operand];
    int64_t multiples = view->offset;
    for (int other = 0; other < view->rank; other++)
        multiples |= other != axis && view->shape[other] > 1 ? view->strides[other] : 0;
    if (job->packing.format && operand == dn_vk_decoded_operand(job))
        multiples |= job->packing.format->bytes;
    const uint64_t bits = (uint64_t)multiples * (uint64_t)dunnage_dtype_bits(view->dtype) | 128;
    return (uint32_t)(bits & -bits) / 8;
}

bool dn_vk_parameters_in_runs(const dn_job *job, const dn_problem *problem)
{
    return !job->packing.parameters || job->packing.block % 16 == 0 ||
           job->packing.block >= problem->depth;
}

void dn_vk_bind_packing(const dn_job *job, const dn_problem *problem, dn_vk_matrices *matrices,
                        dn_vk_launch *launch)
{
    const dn_block_format *format = job->packing.format;
    matrices->packing.by_block =
        dn_vk_divisor_of(DN_MAX(DN_MIN(job->packing.block, problem->depth), 1));
    matrices->packing.weight_rows = (uint32_t)problem->weight_rows;
    matrices->packing.parameter_rows = (uint32_t)problem->parameter_rows;
    if (format && format->codebook)
        memcpy(matrices->codebook, format->codebook, sizeof matrices->codebook);

    const int operand = dn_vk_decoded_operand(job), rank = job->operands[operand].rank;
    const dn_split_field levels = format ? format->levels : (dn_split_field){0};
    const dn_split_field groups = format ? format->groups : (dn_split_field){0};
    const uint32_t constants[] = {
        format ? format_word(format) : 0,
        field_word(levels.low) | field_word(levels.high) << 16,
        field_word(groups.low) | field_word(groups.high) << 16,
        levels.bias | (uint32_t)groups.bias << 8,
        dn_vk_run_alignment(job, operand, operand == DN_INPUT ? rank - 1 : rank - 2),
        (uint32_t)job->packing.parameters,
        dn_vk_parameters_in_runs(job, problem),
    };
    assert(launch->constant_count <= FIRST_CONSTANT);
    launch->constant_count = FIRST_CONSTANT;
    dn_vk_add_constants(launch, DN_COUNT_OF(constants), constants);
}

dunnage_status dn_vk_encode_unpack(dn_vk_encoder *encoder, const dn_work *work,
                                   const dn_problem *problem)
{
    struct {
        uint32_t blocks;
        dn_vk_matrices matrices;
    } parameters = {.blocks = (uint32_t)problem->rows};
    const int64_t quads = problem->rows * problem->columns / 4;
    dn_vk_launch launch = {.shader = &dn_shader_unpack,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)dn_divide_up(quads, UNPACK_THREADS)};
    dn_vk_bind_matrices(work, problem, 1, &parameters.matrices, &launch);
    dn_vk_add_constants(&launch, 2, (const uint32_t[]){0, UNPACK_THREADS});
    dn_vk_bind_packing(work->job, problem, &parameters.matrices, &launch);
    return encoder->launch(encoder, &launch);
}
