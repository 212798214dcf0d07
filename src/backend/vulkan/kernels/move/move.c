/* Chooses the kernel for a move, by properties of the normalised problem. */
#include "backend/vulkan/kernels/move/plane.h"
#include "backend/vulkan/kernels/move/program.h"
#include "backend/vulkan/kernels/move/split.h"
#include "backend/vulkan/kernels/move/tiling.h"
#include "layout/narrow.h"

enum {
    /* Making a pipeline takes tens of milliseconds, so jobs this small share a few. */
    SMALL_ELEMENTS = 1 << 14,
    /* On a software device, one with steps takes hundreds. */
    SMALL_SOFTWARE_ELEMENTS = 1 << 18,
    /* A smaller move is of masks or positions, which stay small at other lengths. */
    FEWEST_TO_GROW = 256,
    /* Shorter rows waste part of what memory delivers, unless a tile joins their neighbours. */
    LONG_ROW_BYTES = 64,
    /* But a tile works on each element, which for bytes soon costs more. */
    LONG_BYTE_ROW = 24,
    /* Shorter rows of bytes leave the general kernel only narrow stores. */
    TINY_ROW_BYTES = 8,
    /* The first-level cache serves elements this close, as a picture's channels are. */
    CLOSE_STRIDE_BYTES = 4,
};

dunnage_status dn_vk_check_move(const dn_vk_limits *limits, const dn_job *job)
{
    if (dn_vk_needs_float64(job) && !limits->float64)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "this device has no float64 arithmetic");

    const dn_indexing *indexing = &job->move.indexing;
    const dn_span one_coordinate = {0, DN_MAX(indexing->count - 1, 0) * dn_abs(indexing->spacing)};
    if (!dn_vk_span_fits(one_coordinate, job->operands[indexing->operand].dtype))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the indices of one coordinate lie 2 GiB apart; make them contiguous");
    return DUNNAGE_OK;
}

static bool joins_few_planes(const dn_job *job)
{
    const dn_view *to = dn_move_destination(job);
    return to->rank > 1 && dn_view_last_extent(to) <= DN_VK_FEW_CHANNELS &&
           dn_view_is_contiguous(to) && dn_move_source(job)->strides[to->rank - 2] == 1;
}

/* Whether neighbouring threads, which follow the destination, would read scattered bytes. */
static bool needs_tile(const dn_job *job)
{
    const dn_view *from = dn_move_source(job);
    const int64_t stride = dn_abs(dn_view_last_stride(from)), bytes = dn_view_element_bytes(from);
    if (stride <= 1) {
        const int nearest = dn_view_nearest_rows(from);
        const int64_t row = dn_view_last_extent(from) * bytes;
        const bool bare_bytes = bytes == 1 && !job->step_count;
        if (nearest == from->rank - 2)
            return nearest >= 0 && bare_bytes && dn_view_last_stride(from) < 0 &&
                   row < TINY_ROW_BYTES;
        return nearest >= 0 && row < (bare_bytes ? LONG_BYTE_ROW : LONG_ROW_BYTES);
    }
    if (job->step_count > 0 && stride * bytes <= CLOSE_STRIDE_BYTES)
        return false;
    /* Words are cheap enough to load one by one: every other, or from a few planes in turn. */
    return bytes < 4 || (stride != 2 && !joins_few_planes(job));
}

/* Whether the general kernel would move whole chunks on the wider side. */
static bool moves_whole_chunks(const dn_job *job)
{
    const int width = dn_vk_general_width(job);
    dn_view from = *dn_move_source(job);
    const int bits =
        DN_MAX(dunnage_dtype_bits(dn_move_destination(job)->dtype), dunnage_dtype_bits(from.dtype));
    from.offset += dn_view_last_stride(&from) < 0;
    return width * bits >= DN_VK_CHUNK_BITS && job->move.maps[from.rank - 1].mode == DN_MAP_NONE &&
           (dn_abs(dn_view_last_stride(&from)) != 1 || dn_view_rows_align(&from, width));
}

static dunnage_status encode_large(dn_vk_encoder *encoder, const dn_work *work)
{
    const dn_job *job = work->job;
    if (dn_vk_pick_suits(encoder->limits, job))
        return dn_vk_encode_pick(encoder, work);
    if (dn_vk_channels_suits(job))
        return dn_vk_encode_channels(encoder, work);
    dn_vk_plane plane;
    if (dn_vk_plane_find(job, &plane))
        return dn_vk_encode_plane(encoder, work, &plane);
    dn_vk_tiling tiling;
    if (needs_tile(job) && dn_tiling_choose(encoder->limits, work, &tiling))
        return dn_vk_encode_tile(encoder, work, &tiling);
    if (!moves_whole_chunks(job) && dn_vk_rows_suits(job))
        return dn_vk_encode_row_move(encoder, work);
    return dn_vk_encode_general(encoder, work, DN_VK_FIT_LAYOUT);
}

/* Each reduction would need an interpreter of its own, which takes as long as fifty pipelines. */
static bool is_small(const dn_vk_limits *limits, const dn_job *job)
{
    if (job->move.indexing.reduction != DUNNAGE_SCATTER_REPLACE)
        return false;
    return dn_view_count(dn_move_destination(job)) <
           (limits->software && !dn_vk_is_plain(job) ? SMALL_SOFTWARE_ELEMENTS : SMALL_ELEMENTS);
}

/* An interpreter waits for memory once for each step, and every replay would pay for that. */
static dn_vk_fit small_fit(const dn_vk_encoder *encoder, const dn_job *job)
{
    return encoder->replayed && !encoder->limits->software && !dn_move_is_plain_copy(job)
               ? DN_VK_FIT_STEPS
               : DN_VK_FIT_ANY;
}

static dunnage_status encode_job(dn_vk_encoder *encoder, const dn_work *original, dn_job *job);

static dunnage_status encode_parts(dn_vk_encoder *encoder, const dn_work *original, dn_job *job,
                                   dn_cut cut)
{
    /* A scatter may be cut where its updates meet, off the grain: the barrier keeps their order. */
    const bool on_grain = cut.at % dn_job_grain(job, cut.axis) == 0;
    void (*narrow)(dn_job *, int, int64_t, int64_t) =
        on_grain ? dn_job_narrow_axis : dn_move_narrow;
    dn_job rest = *job;
    narrow(&rest, cut.axis, cut.at, dn_move_destination(job)->shape[cut.axis] - cut.at);
    narrow(job, cut.axis, 0, cut.at);
    DN_TRY(encode_job(encoder, original, job));
    if (rest.move.indexing.scatter)
        DN_TRY(encoder->barrier(encoder));
    return encode_job(encoder, original, &rest);
}

/* `job` is the original's, or a part of it, and is rewritten. */
static dunnage_status encode_job(dn_vk_encoder *encoder, const dn_work *original, dn_job *job)
{
    const bool small = is_small(encoder->limits, job);
    dn_vk_simplify(job);
    dn_cut cut = dn_vk_cut_to_fit(job);
    if (!cut.at && !small)
        cut = dn_vk_cut_for_speed(job);
    if (cut.at)
        return encode_parts(encoder, original, job, cut);

    dn_work work = *original;
    work.job = job;
    if (small && job->move.varying && !encoder->limits->software)
        return dn_vk_encode_general(encoder, &work, DN_VK_FIT_STEPS);
    if (dn_vk_linear_suits(job))
        return dn_vk_encode_linear(encoder, &work);
    return small ? dn_vk_encode_general(encoder, &work, small_fit(encoder, job))
                 : encode_large(encoder, &work);
}

dunnage_status dn_vk_foresee_move(dn_vk_encoder *encoder, const dn_work *original)
{
    dn_job job;
    dn_job_assign(&job, original->job);
    dn_vk_simplify(&job);
    if (dn_vk_cut_to_fit(&job).at)
        return DUNNAGE_OK;
    dn_work work = *original;
    work.job = &job;
    DN_TRY(dn_vk_encode_general(encoder, &work, DN_VK_FIT_STEPS));
    if (dn_view_count(dn_move_destination(original->job)) < FEWEST_TO_GROW)
        return DUNNAGE_OK;
    return dn_vk_linear_suits(&job) ? dn_vk_encode_linear(encoder, &work)
                                    : dn_vk_encode_general(encoder, &work, DN_VK_FIT_LAYOUT);
}

dunnage_status dn_vk_encode_move(dn_vk_encoder *encoder, size_t count, const dn_work *works)
{
    for (size_t next = 0; next < count;) {
        size_t joined = 0;
        if (count - next > 1)
            DN_TRY(dn_vk_encode_concat(encoder, count - next, works + next, &joined));
        if (!joined) {
            dn_job job;
            dn_job_assign(&job, works[next].job);
            DN_TRY(encode_job(encoder, &works[next], &job));
        }
        next += DN_MAX(joined, 1);
    }
    return DUNNAGE_OK;
}
