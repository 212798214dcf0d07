#include "backend/vulkan/kernels/move/move.h"

#include "shaders.h"

/* Mirrors shaders/move_pick.comp. */
typedef struct pick_parameters {
    uint64_t destination, source, indices, fault;
    uint32_t destination_origin, source_origin, index_origin;
    uint32_t destination_pitch, source_pitch, index_pitch, index_stride;
    uint32_t rows, rows_per_group, columns, column_blocks, source_columns;
} pick_parameters;

enum {
    MOST_INDICES = 16,      /* In a thread's registers. */
    LEAST_ROW_BYTES = 1024, /* The first-level cache serves shorter rows as well. */
    SHARED_GRAIN = 4096,    /* Sizes are rounded to this, to keep pipelines few. */
};

static int64_t staged_bytes(const dn_job *job)
{
    return job->move.indexing.extents[0] * dn_view_element_bytes(dn_move_source(job)) +
           DN_VK_CHUNK_BYTES;
}

bool dn_vk_pick_suits(const dn_vk_limits *limits, const dn_job *job)
{
    const dn_indexing *indexing = &job->move.indexing;
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    if (!dn_move_is_indexed(job) || indexing->scatter || indexing->count != 1 || job->step_count)
        return false;
    /* Staging reads the whole row, which pays once most of its 32-byte sectors are picked from. */
    return to->rank == 2 && to->strides[1] == 1 && from->strides[1] == 0 &&
           indexing->strides[0] == 1 && staged_bytes(job) >= LEAST_ROW_BYTES &&
           staged_bytes(job) <= limits->shared_bytes && to->shape[1] * 32 >= staged_bytes(job) &&
           dn_vk_span_fits(dn_job_span(job, job->move.source), from->dtype);
}

dunnage_status dn_vk_encode_pick(dn_vk_encoder *encoder, const dn_work *work)
{
    const dn_job *job = work->job;
    const dn_indexing *indexing = &job->move.indexing;
    const dn_view *to = dn_move_destination(job), *indices = &job->operands[indexing->operand];
    const int64_t rows = to->shape[0], columns = to->shape[1], bytes = dn_view_element_bytes(to);

    int64_t width = DN_VK_CHUNK_BYTES / bytes;
    while (columns % width != 0 || !dn_view_rows_align(to, width))
        width /= 2;
    uint32_t threads = 128;
    while (threads * 2 <= encoder->limits->group_threads &&
           threads * (int64_t)knob("K_INDICES", MOST_INDICES) <
               DN_MAX(columns, staged_bytes(job) / 8))
        threads *= 2;
    const int64_t column_blocks = dn_divide_up(columns, threads * MOST_INDICES);
    const int64_t stores = dn_divide_up(columns, column_blocks * threads * width);
    /* Sharing indices among rows saves their traffic, while enough workgroups remain. */
    const int64_t spare_rows = rows / (8 * (int64_t)encoder->limits->compute_units);
    const int64_t rows_per_group =
        indices->strides[0] ? 1 : DN_MAX(DN_MIN(spare_rows, knob("K_PICK_ROWS", 8)), 1);

    const dn_vk_place destination = dn_vk_place_operand(work, DN_DESTINATION);
    const dn_vk_place source = dn_vk_place_operand(work, job->move.source);
    const dn_vk_place index = dn_vk_place_operand(work, indexing->operand);
    const pick_parameters parameters = {.destination = destination.base,
                                        .source = source.base,
                                        .indices = index.base,
                                        .fault = work->fault,
                                        .destination_origin = destination.origin,
                                        .source_origin = source.origin,
                                        .index_origin = index.origin,
                                        .destination_pitch = (uint32_t)to->strides[0],
                                        .source_pitch = (uint32_t)dn_move_source(job)->strides[0],
                                        .index_pitch = (uint32_t)indices->strides[0],
                                        .index_stride = (uint32_t)indices->strides[1],
                                        .rows = (uint32_t)rows,
                                        .rows_per_group = (uint32_t)rows_per_group,
                                        .columns = (uint32_t)columns,
                                        .column_blocks = (uint32_t)column_blocks,
                                        .source_columns = (uint32_t)indexing->extents[0]};
    const uint64_t shared_bytes = DN_MIN(dn_round_up((uint64_t)staged_bytes(job), SHARED_GRAIN),
                                         encoder->limits->shared_bytes);
    dn_vk_launch launch = {.shader = &dn_shader_move_pick,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups =
                               (uint32_t)(dn_divide_up(rows, rows_per_group) * column_blocks)};
    DN_VK_SPECIALISE(&launch, threads, (uint32_t)bytes * 8, indices->dtype, indexing->mode,
                     (uint32_t)width, (uint32_t)stores,
                     (uint32_t)dn_divide_up(staged_bytes(job), threads * DN_VK_CHUNK_BYTES),
                     (uint32_t)shared_bytes / 4);
    return encoder->launch(encoder, &launch);
}
