#include "backend/vulkan/kernels/move/move.h"

#include "shaders.h"

/* Mirrors shaders/move_channels.comp. */
typedef struct channels_parameters {
    uint64_t source, destination;
    uint32_t source_origin, destination_origin;
    uint32_t plane_pitch;
    uint32_t count;
    struct channels_axis {
        dn_vk_divisor per_extent;
        uint32_t extent, source_stride, destination_stride;
    } axes[DN_MAX_RANK];
} channels_parameters;

/* A thread takes all the channels of a few pixels. */
typedef struct channel_move {
    bool splits; /* Interleaved channels to planes; else planes to interleaved channels. */
    int channel_axis, pixel_axis;
    int64_t pixels; /* A thread's, which are also the elements in each of its loads. */
} channel_move;

static bool interleaves(const dn_view *view, int channel_axis, int pixel_axis)
{
    return view->shape[channel_axis] <= DN_VK_FEW_CHANNELS &&
           view->strides[pixel_axis] == view->shape[channel_axis];
}

/* Whether each run along the pixels starts at a multiple of `width`. */
static bool runs_align(const dn_view *view, const channel_move *move, bool interleaved,
                       int64_t width)
{
    int64_t starts = view->offset;
    for (int axis = 0; axis < view->rank; axis++) {
        const bool within = axis == move->pixel_axis || (interleaved && axis == move->channel_axis);
        starts |= within ? 0 : view->strides[axis];
    }
    return starts % width == 0;
}

static bool find_channels(const dn_job *job, channel_move *move)
{
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    const int last = to->rank - 1, dense = dn_view_nearest_rows(from);
    if (!dn_move_is_plain_copy(job) || dense < 0 || from->strides[dense] != 1 ||
        to->strides[last] != 1)
        return false;

    const int64_t width = DN_VK_CHUNK_BYTES / dn_view_element_bytes(to);
    if (interleaves(from, dense, last))
        *move = (channel_move){true, dense, last, width};
    else if (interleaves(to, last, dense) && width % to->shape[last] == 0)
        *move = (channel_move){false, last, dense, width / to->shape[last]};
    else
        return false;
    return to->shape[move->pixel_axis] % move->pixels == 0 &&
           runs_align(from, move, move->splits, move->pixels) &&
           runs_align(to, move, !move->splits, width);
}

bool dn_vk_channels_suits(const dn_job *job)
{
    channel_move move;
    return find_channels(job, &move);
}

dunnage_status dn_vk_encode_channels(dn_vk_encoder *encoder, const dn_work *work)
{
    const dn_job *job = work->job;
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    channel_move move;
    if (!find_channels(job, &move))
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "the move neither splits nor joins aligned channels");

    const int64_t bytes = dn_view_element_bytes(to), width = DN_VK_CHUNK_BYTES / bytes;
    const dn_vk_place source = dn_vk_place_operand(work, job->move.source);
    const dn_vk_place destination = dn_vk_place_operand(work, DN_DESTINATION);
    channels_parameters parameters = {
        .source = source.base,
        .destination = destination.base,
        .source_origin = (uint32_t)(source.origin / move.pixels),
        .destination_origin = (uint32_t)(destination.origin / width),
        .plane_pitch =
            (uint32_t)((move.splits ? to : from)->strides[move.channel_axis] / move.pixels),
        .count = (uint32_t)(dn_view_count(to) / to->shape[move.channel_axis] / move.pixels)};
    uint32_t rank = 0;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        if (axis == move.channel_axis)
            continue;
        const int64_t step = axis == move.pixel_axis ? move.pixels : 1;
        const int64_t extent = to->shape[axis] / step;
        parameters.axes[rank++] =
            (struct channels_axis){dn_vk_divisor_of(extent), (uint32_t)extent,
                                   (uint32_t)(from->strides[axis] * step / move.pixels),
                                   (uint32_t)(to->strides[axis] * step / width)};
    }

    const uint32_t threads = dn_vk_move_threads(encoder->limits);
    dn_vk_launch launch = {.shader = &dn_shader_move_channels,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)dn_divide_up(parameters.count, threads)};
    DN_VK_SPECIALISE(&launch, threads, (uint32_t)bytes * 8, (uint32_t)to->shape[move.channel_axis],
                     move.splits, rank);
    return encoder->launch(encoder, &launch);
}
