#include "backend/vulkan/kernels/move/axis_map.h"
#include "backend/vulkan/kernels/move/group_order.h"

#include "shaders.h"

/* Mirrors shaders/move_rows.comp. */
typedef struct rows_parameters {
    uint64_t destination, source, indices, fault, index_extent;
    uint64_t border;
    dn_group_order order;
    dn_vk_divisor per_run, per_row;
    uint32_t destination_origin, source_origin, index_origin, indexed_stride;
    uint32_t chunks, chunks_per_run, rows_per_run, run_bytes, row_bytes;
    int32_t source_column, first_column, end_column;
    struct rows_axis {
        dn_vk_axis_map map;
        dn_vk_divisor per_extent;
        uint32_t extent, destination_stride, source_stride, index_stride;
    } axes[DN_MAX_RANK];
} rows_parameters;

static bool last_axis_suits(const dn_job *job)
{
    const dn_axis_map *map = &job->move.maps[dn_move_source(job)->rank - 1];
    const int64_t stride = dn_view_last_stride(dn_move_source(job));
    return map->mode == DN_MAP_NONE ? dn_abs(stride) == 1
                                    : map->mode == DN_MAP_BORDER && map->step == 1 && stride == 1;
}

static bool indexing_suits(const dn_job *job)
{
    const dn_indexing *indexing = &job->move.indexing;
    return !dn_job_is_indexed(job) ||
           (!indexing->scatter && indexing->count == 1 && indexing->extents[0] <= INT32_MAX &&
            dn_view_last_stride(&job->operands[indexing->operand]) == 0 &&
            dn_vk_span_fits(dn_job_span(job, job->move.source), dn_move_source(job)->dtype));
}

bool dn_vk_rows_suits(const dn_job *job)
{
    const dn_view *to = dn_move_destination(job);
    return dn_move_is_bitwise(job) && job->step_count <= 1 && dn_view_last_stride(to) == 1 &&
           dn_view_last_extent(to) * dn_view_element_bytes(to) >= DN_VK_CHUNK_BYTES &&
           last_axis_suits(job) && indexing_suits(job);
}

static uint64_t repeated_border(const dn_job *job)
{
    uint64_t border = job->step_count ? job->steps[0].a.bits : 0;
    for (int bits = dunnage_dtype_bits(dn_move_source(job)->dtype); bits < 64; bits *= 2)
        border |= border << bits;
    return border;
}

/* Joins the rows that follow each other in the destination into runs, and cuts those into chunks.
 */
static void set_runs(rows_parameters *parameters, const dn_view *to)
{
    const int64_t bytes = dn_view_element_bytes(to), row = dn_view_last_extent(to);
    int64_t run = row, starts = to->offset;
    int axis = to->rank - 2;
    for (; axis >= 0 && to->strides[axis] == run; axis--)
        run *= to->shape[axis];
    for (; axis >= 0; axis--)
        starts |= to->strides[axis];

    const int64_t lead = starts * bytes % DN_VK_CHUNK_BYTES ? DN_VK_CHUNK_BYTES - bytes : 0;
    parameters->row_bytes = (uint32_t)(row * bytes);
    parameters->run_bytes = (uint32_t)(run * bytes);
    parameters->rows_per_run = (uint32_t)(run / row);
    parameters->chunks_per_run = (uint32_t)dn_divide_up(lead + run * bytes, DN_VK_CHUNK_BYTES);
    parameters->chunks = (uint32_t)(dn_view_count(to) / run * parameters->chunks_per_run);
    parameters->per_run = dn_vk_divisor_of(parameters->chunks_per_run);
    parameters->per_row = dn_vk_divisor_of(parameters->row_bytes);
}

static void set_indexing(rows_parameters *parameters, const dn_work *work)
{
    const dn_indexing *indexing = &work->job->move.indexing;
    const dn_view *indices = &work->job->operands[indexing->operand];
    const dn_vk_place place = dn_vk_place_operand(work, indexing->operand);
    parameters->indices = place.base;
    parameters->index_origin = place.origin;
    parameters->fault = work->fault;
    parameters->index_extent = (uint64_t)indexing->extents[0];
    parameters->indexed_stride =
        (uint32_t)(indexing->strides[0] * dn_view_element_bytes(dn_move_source(work->job)));
    for (int axis = 0; axis < indices->rank; axis++)
        parameters->axes[indices->rank - 1 - axis].index_stride = (uint32_t)indices->strides[axis];
}

dunnage_status dn_vk_encode_row_move(dn_vk_encoder *encoder, const dn_work *work)
{
    const dn_job *job = work->job;
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    const int64_t bytes = dn_view_element_bytes(to), start = job->move.maps[to->rank - 1].start;
    const dn_vk_place destination = dn_vk_place_operand(work, DN_DESTINATION);
    const dn_vk_place source = dn_vk_place_operand(work, job->move.source);
    rows_parameters parameters = {
        .destination = destination.base,
        .source = source.base,
        .border = repeated_border(job),
        .destination_origin = (uint32_t)(destination.origin * bytes),
        .source_origin = (uint32_t)(source.origin * bytes),
        .source_column = (int32_t)(start * bytes),
        .first_column = (int32_t)(DN_MAX(-start, 0) * bytes),
        .end_column =
            (int32_t)(DN_MIN(dn_view_last_extent(from) - start, dn_view_last_extent(to)) * bytes)};
    set_runs(&parameters, to);

    uint64_t modes = 0;
    for (int slot = 0, axis = to->rank - 1; axis >= 0; slot++, axis--) {
        parameters.axes[slot] =
            (struct rows_axis){.map = dn_vk_axis_map_of(job, axis, slot, &modes),
                               .per_extent = dn_vk_divisor_of(to->shape[axis]),
                               .extent = (uint32_t)to->shape[axis],
                               .destination_stride = (uint32_t)(to->strides[axis] * bytes),
                               .source_stride = (uint32_t)(from->strides[axis] * bytes)};
    }
    const bool indexed = dn_job_is_indexed(job);
    if (indexed)
        set_indexing(&parameters, work);

    const uint32_t threads = dn_vk_move_threads(encoder->limits);
    const bool straddles =
        parameters.rows_per_run > 1 && !dn_view_rows_align(to, DN_VK_CHUNK_BYTES / bytes);
    dn_vk_launch launch = {.shader = &dn_shader_move_rows,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)dn_divide_up(parameters.chunks, threads)};
    parameters.order = dn_group_order_of(dn_group_order_ways(job), &launch.groups);
    DN_VK_SPECIALISE(&launch, threads, (uint32_t)bytes * 8, (uint32_t)to->rank, (uint32_t)modes,
                     (uint32_t)(modes >> 32),
                     indexed ? job->operands[job->move.indexing.operand].dtype : 0,
                     job->move.indexing.mode, parameters.chunks == parameters.chunks_per_run,
                     straddles, dn_view_last_stride(from) < 0);
    return encoder->launch(encoder, &launch);
}
