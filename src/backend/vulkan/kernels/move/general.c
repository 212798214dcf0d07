#include "backend/vulkan/kernels/move/axis_map.h"
#include "backend/vulkan/kernels/move/group_order.h"
#include "backend/vulkan/kernels/move/program.h"

#include "layout/element.h"
#include "shaders.h"

#include <math.h>

/* These mirror shaders/move_general.glsl. */
enum { ACCESS_STRIDED, ACCESS_SAME, ACCESS_PACKED, ACCESS_REVERSED };
enum {
    UNINDEXED,
    GATHER,
    SCATTER,
    SCATTER_WORDS,
    SCATTER_WITHIN_WORDS,
    SCATTER_IN_ORDER,
    SCATTER_HALVES
};

typedef struct general_parameters {
    dn_vk_program program;
    dn_group_order order;
    uint64_t map_modes;
    uint32_t rank, indexing;
    uint32_t run_count;
    uint32_t index_spacing;
    uint32_t last_start;
    uint32_t identity;
    uint32_t first_turn, end_turn;
    uint64_t fault;
    int64_t index_extents[DN_MAX_RANK], index_strides[DN_MAX_RANK];
    struct general_axis {
        dn_vk_axis_map map;
        dn_vk_divisor per_extent;
        uint32_t extent;
        uint32_t strides[DN_MAX_OPERANDS];
    } axes[DN_MAX_RANK];
} general_parameters;

enum {
    MOST_VALUES = 16,       /* In a thread's registers. */
    MOST_PLANE_VALUES = 24, /* Those of several planes share their coordinates. */
    /* Updates that one thread applies in a launch. Some drivers cap a shader's loop iterations. */
    TURNS_PER_LAUNCH = 256,
    /* A small job's rank is filled up to a multiple of this, since an extent of 1 would change it.
     */
    SHARED_RANK = 4,
};

/* An infinite identity becomes an integer type's limit. */
static const struct {
    uint32_t step;
    double identity;
} joins[] = {
    [DUNNAGE_SCATTER_ADD] = {DN_STEP_ADD, -0.0},
    [DUNNAGE_SCATTER_MULTIPLY] = {DN_STEP_MULTIPLY, 1},
    [DUNNAGE_SCATTER_MIN] = {DN_STEP_MIN, INFINITY},
    [DUNNAGE_SCATTER_MAX] = {DN_STEP_MAX, -INFINITY},
};

/* In order is exact but serial. 64-bit elements have no atomics, and Vulkan does not promise that
 * their stores are whole, so for them the only other way is to take their halves apart. */
static uint32_t index_use(const dn_job *job)
{
    if (!job->move.indexing.scatter)
        return dn_job_is_indexed(job) ? GATHER : UNINDEXED;
    const dunnage_dtype dtype = dn_move_destination(job)->dtype;
    const dunnage_scatter_reduction reduction = job->move.indexing.reduction;
    const int bits = dunnage_dtype_bits(dtype);
    if (reduction == DUNNAGE_SCATTER_REPLACE)
        return bits == 64 ? SCATTER_HALVES : SCATTER;
    if (bits == 64) {
        const bool has_halves = !dn_dtype_is_float(dtype) && reduction != DUNNAGE_SCATTER_MULTIPLY;
        return has_halves ? SCATTER_HALVES : SCATTER_IN_ORDER;
    }
    if (dn_move_turns(job) <= TURNS_PER_LAUNCH)
        return SCATTER_IN_ORDER;
    return bits == 32 ? SCATTER_WORDS : SCATTER_WITHIN_WORDS;
}

static uint32_t access_of(const dn_job *job, int operand, int width)
{
    dn_view view = job->operands[operand];
    const int64_t stride = dn_view_last_stride(&view);
    if (width == 1)
        return ACCESS_STRIDED;
    if (operand != DN_DESTINATION && operand == job->move.source) {
        if (job->move.maps[view.rank - 1].mode != DN_MAP_NONE)
            return ACCESS_STRIDED;
        for (int k = 0; k < job->move.indexing.count; k++) {
            if (stride != 0 && job->move.indexing.strides[k] % width != 0)
                return ACCESS_STRIDED;
        }
    }
    if (stride == 0)
        return ACCESS_SAME;
    view.offset += stride < 0;
    if (dn_abs(stride) != 1 || !dn_view_rows_align(&view, width) ||
        dunnage_dtype_bits(view.dtype) * width > DN_VK_CHUNK_BITS)
        return ACCESS_STRIDED;
    return stride > 0 ? ACCESS_PACKED : ACCESS_REVERSED;
}

/* The elements in a chunk of the widest operand that changes along the last axis. */
static int full_width(const dn_job *job)
{
    const dn_indexing *indexing = &job->move.indexing;
    if (indexing->scatter ||
        (dn_job_is_indexed(job) && dn_view_last_stride(&job->operands[indexing->operand]) != 0))
        return 1;

    int width = MOST_VALUES;
    for (int i = 0; i < job->operand_count; i++) {
        if (dn_view_last_stride(&job->operands[i]) != 0)
            width = DN_MIN(width, DN_VK_CHUNK_BITS / dunnage_dtype_bits(job->operands[i].dtype));
    }
    return width;
}

int dn_vk_general_width(const dn_job *job)
{
    int width = full_width(job);
    while (width > 1 && (dn_view_last_extent(dn_move_destination(job)) % width != 0 ||
                         access_of(job, DN_DESTINATION, width) != ACCESS_PACKED))
        width /= 2;
    return width;
}

/* The width of runs that may each end in the next row. */
static int straddling_width(const dn_job *job)
{
    const dn_view *to = dn_move_destination(job);
    int width = dn_job_is_indexed(job) || !dn_view_is_contiguous(to) ? 1 : full_width(job);
    while (width > dn_view_last_extent(to) + 1)
        width /= 2;
    return width;
}

static uint32_t access_word(const dn_job *job, int width, bool straddles)
{
    uint32_t word = 0;
    for (int i = 0; i < job->operand_count; i++) {
        const uint32_t access = access_of(job, i, width);
        word |= (straddles && access != ACCESS_SAME ? ACCESS_STRIDED : access) << 2 * i;
    }
    return word;
}

/* Enough runs for a thread to have a chunk's worth of loads in flight. */
static int runs_per_thread(const dn_job *job, int width)
{
    if (job->move.indexing.scatter)
        return 1;
    /* Twice that where each load first waits for an index. */
    const int runs = (1 + dn_job_is_indexed(job)) * DN_VK_CHUNK_BITS /
                     (width * dunnage_dtype_bits(dn_move_source(job)->dtype));
    return DN_MAX(DN_MIN(DN_MIN(runs, 8), MOST_VALUES / width), 1);
}

/* What one thread moves: `runs` runs of `width` elements. */
typedef struct thread_share {
    int width, runs;
    bool straddles;
    int plane_axis; /* The one along which its runs differ, or -1 where they follow the others'. */
} thread_share;

/* The axis of a few channels that lie side by side in the source, as a picture's do, or -1. */
static int interleaved_axis(const dn_job *job)
{
    const dn_view *from = dn_move_source(job);
    for (int axis = 0; !dn_job_is_indexed(job) && axis < from->rank - 1; axis++) {
        if (dn_abs(from->strides[axis]) == 1 && from->shape[axis] <= DN_VK_FEW_CHANNELS &&
            job->move.maps[axis].mode == DN_MAP_NONE && dn_view_last_stride(from) != 0)
            return axis;
    }
    return -1;
}

static thread_share share_of(const dn_job *job)
{
    const dn_view *to = dn_move_destination(job);
    const int whole_width = dn_vk_general_width(job), axis = interleaved_axis(job);
    int width = DN_MAX(straddling_width(job), whole_width);
    if (axis < 0)
        return (thread_share){width, runs_per_thread(job, width), width > whole_width, -1};

    while (width > 1 && ((to->offset | to->strides[axis]) % width != 0 ||
                         width * to->shape[axis] > MOST_PLANE_VALUES))
        width /= 2;
    return (thread_share){width, (int)to->shape[axis], width > whole_width, axis};
}

static void add_axis(general_parameters *parameters, const dn_job *job, int axis)
{
    const int slot = (int)parameters->rank++;
    const int64_t extent = dn_move_destination(job)->shape[axis];
    struct general_axis *entry = &parameters->axes[slot];
    entry->map = dn_vk_axis_map_of(job, axis, slot, &parameters->map_modes);
    entry->per_extent = dn_vk_divisor_of(extent);
    entry->extent = (uint32_t)extent;
    for (int i = 0; i < job->operand_count; i++)
        entry->strides[i] = (uint32_t)job->operands[i].strides[axis];
    for (int s = 0; s < job->step_count; s++)
        parameters->program.border_axes[s] |= (job->steps[s].axes >> axis & 1) << slot;
}

/* From the last axis to the first, with those that one thread walks after the others: an ordered
 * scatter's turns, or the planes. */
static void add_axes(general_parameters *parameters, const dn_job *job, bool in_order,
                     int plane_axis)
{
    const dn_view *to = dn_move_destination(job);
    for (int turning = 0; turning < 2; turning++) {
        for (int axis = to->rank - 1; axis >= 0; axis--) {
            if ((axis == plane_axis || (in_order && to->strides[axis] == 0)) == turning)
                add_axis(parameters, job, axis);
        }
    }
}

static void add_indexing(general_parameters *parameters, const dn_work *work)
{
    const dn_indexing *indexing = &work->job->move.indexing;
    parameters->indexing = (uint32_t)indexing->operand |
                           work->job->operands[indexing->operand].dtype << 3 |
                           (uint32_t)indexing->count << 8 | indexing->mode << 12;
    parameters->index_spacing = (uint32_t)indexing->spacing;
    parameters->fault = work->fault;
    parameters->identity = (uint32_t)dn_element_from_scalar(
        dunnage_real(joins[indexing->reduction].identity), dn_move_destination(work->job)->dtype);
    for (int k = 0; k < indexing->count; k++) {
        parameters->index_extents[k] = indexing->extents[k];
        parameters->index_strides[k] = indexing->strides[k];
    }
}

static const dn_vk_shader *shader_for(const dn_job *job)
{
    if (dn_vk_is_plain(job))
        return &dn_shader_move_general_plain;
    return dn_vk_needs_float64(job) ? &dn_shader_move_general_float64 : &dn_shader_move_general;
}

/* The high halves are settled first, and then the low ones. A sum needs only one launch. */
static dunnage_status launch_halves(dn_vk_encoder *encoder, const dn_job *job,
                                    const dn_vk_launch *launch, general_parameters *parameters)
{
    DN_TRY(encoder->launch(encoder, launch));
    if (job->move.indexing.reduction == DUNNAGE_SCATTER_ADD)
        return DUNNAGE_OK;
    DN_TRY(encoder->barrier(encoder));
    parameters->first_turn = 1;
    return encoder->launch(encoder, launch);
}

dunnage_status dn_vk_encode_general(dn_vk_encoder *encoder, const dn_work *work, dn_vk_fit fit)
{
    const bool specialised = fit != DN_VK_FIT_ANY;
    const dn_job *job = work->job;
    const uint32_t use = index_use(job), threads = dn_vk_move_threads(encoder->limits);
    const thread_share share =
        fit == DN_VK_FIT_LAYOUT ? share_of(job) : (thread_share){1, 1, false, -1};
    const int width = share.width, runs = share.runs;
    const bool straddles = share.straddles, by_planes = share.plane_axis >= 0;
    const int64_t count = dn_view_count(dn_move_destination(job)) / (by_planes ? runs : 1);
    const int64_t lead = straddles ? dn_move_destination(job)->offset % width : 0;
    const int64_t turns = use == SCATTER_IN_ORDER ? dn_move_turns(job) : 1;

    general_parameters parameters = {.program = dn_vk_program_of(work),
                                     .run_count =
                                         (uint32_t)(dn_divide_up(lead + count, width) / turns),
                                     .last_start = (uint32_t)(count - width)};
    add_axes(&parameters, job, use == SCATTER_IN_ORDER, share.plane_axis);
    while (fit == DN_VK_FIT_STEPS && parameters.rank % SHARED_RANK != 0)
        parameters.axes[parameters.rank++] =
            (struct general_axis){.per_extent = dn_vk_divisor_of(1), .extent = 1};
    if (dn_job_is_indexed(job))
        add_indexing(&parameters, work);

    dn_vk_launch launch = {.shader = shader_for(job),
                           .parameters = &parameters,
                           .parameter_size = offsetof(general_parameters, axes) +
                                             parameters.rank * sizeof *parameters.axes,
                           .groups = (uint32_t)dn_divide_up(
                               parameters.run_count, threads * (int64_t)(by_planes ? 1 : runs))};
    if (specialised)
        dn_vk_program_specialise(&parameters.program, &launch);
    else
        dn_vk_program_interpret(job, &launch);
    DN_VK_SPECIALISE(&launch, threads, (uint32_t)width, (uint32_t)runs, use,
                     joins[job->move.indexing.reduction].step);
    if (specialised) {
        parameters.order = dn_group_order_of(
            by_planes || fit == DN_VK_FIT_STEPS ? 1 : dn_group_order_ways(job), &launch.groups);
        DN_VK_SPECIALISE(&launch, parameters.rank - by_planes, (uint32_t)parameters.map_modes,
                         (uint32_t)(parameters.map_modes >> 32), parameters.indexing,
                         access_word(job, width, straddles), straddles, by_planes,
                         fit == DN_VK_FIT_STEPS);
    }

    if (use == SCATTER_HALVES)
        return launch_halves(encoder, job, &launch, &parameters);
    for (int64_t turn = 0; turn < turns; turn += TURNS_PER_LAUNCH) {
        if (turn > 0)
            DN_TRY(encoder->barrier(encoder));
        parameters.first_turn = (uint32_t)turn;
        parameters.end_turn = (uint32_t)DN_MIN(turn + TURNS_PER_LAUNCH, turns);
        DN_TRY(encoder->launch(encoder, &launch));
    }
    return DUNNAGE_OK;
}
