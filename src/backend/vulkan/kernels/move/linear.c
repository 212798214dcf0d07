#include "backend/vulkan/kernels/move/move.h"

#include "shaders.h"

bool dn_vk_linear_suits(const dn_job *job)
{
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    const int64_t per_chunk = DN_VK_CHUNK_BITS / dunnage_dtype_bits(to->dtype);
    return job->step_count == 0 && !dn_job_is_indexed(job) && !dn_move_has_maps(job) &&
           to->rank == 1 && to->strides[0] == 1 && from->strides[0] == 1 &&
           (to->offset | from->offset | to->shape[0]) % per_chunk == 0;
}

dunnage_status dn_vk_encode_linear(dn_vk_encoder *encoder, const dn_work *work)
{
    const dn_view *to = dn_move_destination(work->job);
    const struct {
        uint64_t destination, source;
        uint32_t chunks;
    } parameters = {
        dn_vk_place_operand(work, DN_DESTINATION).base,
        dn_vk_place_operand(work, work->job->move.source).base,
        (uint32_t)(dn_dtype_bytes(to->dtype, to->shape[0]) / DN_VK_CHUNK_BYTES),
    };
    const uint32_t threads = dn_vk_move_threads(encoder->limits);
    dn_vk_launch launch = {.shader = &dn_shader_move_linear,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)dn_divide_up(parameters.chunks, threads)};
    DN_VK_SPECIALISE(&launch, threads);
    return encoder->launch(encoder, &launch);
}
