#include "backend/vulkan/kernels/move/move.h"

#include "shaders.h"

enum { MOST_CHANNELS = 4 };

/* Mirrors shaders/move_channels.comp. */
typedef struct channels_parameters {
    uint64_t planar, interleaved;
    uint32_t planar_origin, interleaved_origin, channel_stride, count;
    struct channels_axis {
        dn_vk_divisor per_extent;
        uint32_t extent, planar_stride, interleaved_stride;
    } axes[DN_MAX_RANK];
} channels_parameters;

/* Which operand is which, and the two axes that change places. */
typedef struct roles {
    int planar, interleaved;
    int channel_axis, pixel_axis;
} roles;

static int axis_of_stride_1(const dn_view *view)
{
    int axis = view->rank - 1;
    while (axis >= 0 && view->strides[axis] != 1)
        axis--;
    return axis;
}

static bool find_roles(const dn_job *job, int planar, int interleaved, roles *found)
{
    const dn_view *planes = &job->operands[planar], *pixels = &job->operands[interleaved];
    const int channel = axis_of_stride_1(pixels), pixel = axis_of_stride_1(planes);
    if (channel < 0 || pixel < 0 || channel == pixel || pixels->shape[channel] > MOST_CHANNELS ||
        pixels->strides[pixel] != pixels->shape[channel])
        return false;

    int64_t edges =
        planes->offset | pixels->offset | planes->shape[pixel] | planes->strides[channel];
    for (int axis = 0; axis < planes->rank; axis++)
        edges |=
            axis == channel || axis == pixel ? 0 : planes->strides[axis] | pixels->strides[axis];
    *found = (roles){planar, interleaved, channel, pixel};
    return edges * dn_view_element_bytes(planes) % DN_VK_CHUNK_BYTES == 0;
}

static bool choose_roles(const dn_job *job, roles *found)
{
    return job->step_count == 0 && !dn_move_is_indexed(job) && !dn_move_has_maps(job) &&
           dn_view_element_bytes(dn_move_source(job)) > 0 &&
           (find_roles(job, DN_DESTINATION, job->move.source, found) ||
            find_roles(job, job->move.source, DN_DESTINATION, found));
}

bool dn_vk_channels_suits(const dn_job *job)
{
    roles found;
    return choose_roles(job, &found);
}

dunnage_status dn_vk_encode_channels(dn_vk_encoder *encoder, const dn_work *work)
{
    roles role = {0};
    choose_roles(work->job, &role);
    const dn_view *planes = &work->job->operands[role.planar];
    const dn_view *pixels = &work->job->operands[role.interleaved];
    const int64_t width = DN_VK_CHUNK_BITS / dunnage_dtype_bits(planes->dtype);
    const int64_t channels = planes->shape[role.channel_axis];
    const int64_t chunks = planes->shape[role.pixel_axis] / width;
    const dn_vk_place planar = dn_vk_place_operand(work, role.planar);
    const dn_vk_place interleaved = dn_vk_place_operand(work, role.interleaved);
    channels_parameters parameters = {
        .planar = planar.base,
        .interleaved = interleaved.base,
        .planar_origin = (uint32_t)(planar.origin / width),
        .interleaved_origin = (uint32_t)(interleaved.origin / width),
        .channel_stride = (uint32_t)(planes->strides[role.channel_axis] / width),
        .count = (uint32_t)(dn_view_count(planes) / channels / width),
        .axes = {{dn_vk_divisor_of(chunks), (uint32_t)chunks, 1, (uint32_t)channels}}};
    uint32_t rank = 1;
    for (int axis = planes->rank - 1; axis >= 0; axis--) {
        if (axis != role.channel_axis && axis != role.pixel_axis)
            parameters.axes[rank++] = (struct channels_axis){
                dn_vk_divisor_of(planes->shape[axis]), (uint32_t)planes->shape[axis],
                (uint32_t)(planes->strides[axis] / width),
                (uint32_t)(pixels->strides[axis] / width)};
    }

    const uint32_t threads = dn_vk_move_threads(encoder->limits);
    dn_vk_launch launch = {.shader = &dn_shader_move_channels,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)dn_divide_up(parameters.count, threads)};
    DN_VK_SPECIALISE(&launch, threads, (uint32_t)dunnage_dtype_bits(planes->dtype),
                     (uint32_t)channels, role.interleaved == DN_DESTINATION, rank);
    return encoder->launch(encoder, &launch);
}
