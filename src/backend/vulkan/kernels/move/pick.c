#include "backend/vulkan/kernels/move/move.h"

#include "shaders.h"

/* Mirrors shaders/move_pick.comp. */
typedef struct pick_parameters {
    uint64_t destination, source, indices, fault;
    dn_vk_divisor per_outer, per_inner;
    uint32_t destination_origin, source_origin, index_origin;
    uint32_t destination_pitch, source_pitch, index_pitch;
    uint32_t index_stride, index_extent, indexed_stride;
    uint32_t outers, outers_per_slab, columns_per_outer, inner, source_per_outer;
    uint32_t slabs_per_group, column_blocks;
} pick_parameters;

enum {
    MOST_PLACES = 16,        /* In a thread's registers. */
    MOST_SLABS = 8,          /* For one workgroup, of words; narrower elements get more. */
    LONGEST_ROW_BYTES = 128, /* Longer rows use whole lines without being staged. */
    SHARED_GRAIN = 4096,     /* Sizes are rounded to this, to keep pipelines few. */
};

/* What one position of the outer axis holds, in elements. */
typedef struct outer_shape {
    int64_t inner, columns, source;
} outer_shape;

static outer_shape outer_shape_of(const dn_job *job)
{
    const dn_view *to = dn_move_destination(job);
    const dn_indexing *indexing = &job->move.indexing;
    const int64_t inner = to->rank == 3 ? to->shape[2] : 1;
    return (outer_shape){inner, to->shape[1] * inner,
                         (indexing->extents[0] - 1) * indexing->strides[0] + inner};
}

static bool has_pick_form(const dn_job *job)
{
    const dn_indexing *indexing = &job->move.indexing;
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    if (!dn_job_is_indexed(job) || indexing->scatter || indexing->count != 1 || job->step_count ||
        indexing->strides[0] <= 0 || to->rank < 2 || from->strides[0] <= 0 || from->strides[1] != 0)
        return false;
    return to->rank == 2
               ? to->strides[1] == 1
               : to->rank == 3 && to->strides[2] == 1 && to->strides[1] == to->shape[2] &&
                     from->strides[2] == 1 && job->operands[indexing->operand].strides[2] == 0;
}

bool dn_vk_pick_suits(const dn_vk_limits *limits, const dn_job *job)
{
    const dn_view *from = dn_move_source(job);
    if (!has_pick_form(job) || !dn_vk_span_fits(dn_job_span(job, job->move.source), from->dtype))
        return false;
    const outer_shape one = outer_shape_of(job);
    const int64_t bytes = dn_view_element_bytes(from), picks = one.columns / one.inner;
    /* Staging reads everything, which pays once most 32-byte sectors are picked from. */
    return bytes > 0 && one.inner * bytes < LONGEST_ROW_BYTES &&
           one.source * bytes + DN_VK_CHUNK_BYTES <= limits->shared_bytes &&
           picks * (one.inner * bytes + 32) >= one.source * bytes;
}

/* Enough to fill a workgroup's registers, where outer positions follow each other closely. */
static int64_t outers_per_slab(const dn_vk_limits *limits, const dn_job *job, outer_shape one)
{
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    if (to->strides[0] != one.columns || from->strides[0] > 2 * one.source)
        return 1;
    const int64_t room =
        (limits->shared_bytes - DN_VK_CHUNK_BYTES) / dn_view_element_bytes(from) / 2;
    const int64_t outers = DN_MIN((int64_t)dn_vk_move_threads(limits) * MOST_PLACES / one.columns,
                                  room / DN_MAX(from->strides[0], one.source));
    /* A multiple of a power of two keeps the slabs aligned. */
    int64_t grain = 1;
    while (grain * 2 <= outers &&
           grain * one.columns * dn_view_element_bytes(to) % DN_VK_CHUNK_BYTES != 0)
        grain *= 2;
    return DN_MAX(outers - outers % grain, 1);
}

static pick_parameters parameters_of(const dn_work *work, outer_shape one)
{
    const dn_job *job = work->job;
    const dn_indexing *indexing = &job->move.indexing;
    const dn_vk_place destination = dn_vk_place_operand(work, DN_DESTINATION);
    const dn_vk_place source = dn_vk_place_operand(work, job->move.source);
    const dn_vk_place index = dn_vk_place_operand(work, indexing->operand);
    return (pick_parameters){.destination = destination.base,
                             .source = source.base,
                             .indices = index.base,
                             .fault = work->fault,
                             .per_outer = dn_vk_divisor_of(one.columns),
                             .per_inner = dn_vk_divisor_of(one.inner),
                             .destination_origin = destination.origin,
                             .source_origin = source.origin,
                             .index_origin = index.origin,
                             .destination_pitch = (uint32_t)dn_move_destination(job)->strides[0],
                             .source_pitch = (uint32_t)dn_move_source(job)->strides[0],
                             .index_pitch = (uint32_t)job->operands[indexing->operand].strides[0],
                             .index_stride = (uint32_t)job->operands[indexing->operand].strides[1],
                             .index_extent = (uint32_t)indexing->extents[0],
                             .indexed_stride = (uint32_t)indexing->strides[0],
                             .outers = (uint32_t)dn_move_destination(job)->shape[0],
                             .columns_per_outer = (uint32_t)one.columns,
                             .inner = (uint32_t)one.inner,
                             .source_per_outer = (uint32_t)one.source};
}

dunnage_status dn_vk_encode_pick(dn_vk_encoder *encoder, const dn_work *work)
{
    const dn_job *job = work->job;
    const dn_vk_limits *limits = encoder->limits;
    const dn_view *to = dn_move_destination(job);
    const outer_shape one = outer_shape_of(job);
    const int64_t bytes = dn_view_element_bytes(to), outers = outers_per_slab(limits, job, one);
    const int64_t columns = outers * one.columns, slabs = dn_divide_up(to->shape[0], outers);
    const int64_t staged =
        ((outers - 1) * dn_move_source(job)->strides[0] + one.source) * bytes + DN_VK_CHUNK_BYTES;

    const int64_t edges = to->offset | outers * to->strides[0] | columns |
                          to->shape[0] % outers * one.columns | DN_VK_CHUNK_BYTES / bytes;
    const int64_t width = edges & -edges;
    const int64_t per_word = DN_MAX(4 / bytes, 1),
                  places = DN_MIN(MOST_PLACES / 2 * per_word, MOST_PLACES);
    int64_t threads = 128;
    while (threads * 2 <= limits->group_threads && threads * places < DN_MAX(columns, staged / 8))
        threads *= 2;
    const int64_t column_blocks = dn_divide_up(columns, threads * MOST_PLACES);
    /* Slabs that share their indices save that traffic, while enough workgroups remain. */
    pick_parameters parameters = parameters_of(work, one);
    const int64_t spare = parameters.index_pitch ? 1 : slabs / (8 * (int64_t)limits->compute_units);
    parameters.outers_per_slab = (uint32_t)outers;
    parameters.slabs_per_group = (uint32_t)DN_MAX(DN_MIN(spare, MOST_SLABS * per_word), 1);
    parameters.column_blocks = (uint32_t)column_blocks;

    dn_vk_launch launch = {
        .shader = &dn_shader_move_pick,
        .parameters = &parameters,
        .parameter_size = sizeof parameters,
        .groups = (uint32_t)(dn_divide_up(slabs, parameters.slabs_per_group) * column_blocks)};
    DN_VK_SPECIALISE(
        &launch, (uint32_t)threads, (uint32_t)bytes * 8,
        job->operands[job->move.indexing.operand].dtype, job->move.indexing.mode, (uint32_t)width,
        (uint32_t)dn_divide_up(columns, column_blocks * threads * width),
        (uint32_t)dn_divide_up(staged, threads * DN_VK_CHUNK_BYTES),
        (uint32_t)DN_MIN(dn_round_up((uint64_t)staged, SHARED_GRAIN), limits->shared_bytes) / 4);
    return encoder->launch(encoder, &launch);
}
