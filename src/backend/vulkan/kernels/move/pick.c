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
    uint32_t slabs_per_group, period, column_blocks, pieces;
} pick_parameters;

enum {
    MOST_PLACES = 16,        /* In a thread's registers. */
    MOST_SLABS = 8,          /* For one workgroup. */
    MOST_COSTLY_SLABS = 128, /* The same where its places cost more than its data. */
    MOST_PIECES = 10,        /* Of words or less; half as many of wider elements. */
    SECTOR_BYTES = 32,       /* The least that memory delivers. */
    LONGEST_ROW_BYTES = 128, /* Longer rows use whole lines without being staged. */
    THREAD_BYTES = 64,       /* The most that one has on its way from memory. */
    SHARED_GRAIN = 4096,     /* Sizes are rounded to these, to keep pipelines few. */
    THREAD_GRAIN = 64,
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

/* Staging reads everything, which pays once most sectors are picked from. */
static bool staging_pays(outer_shape one, int64_t bytes, int64_t columns)
{
    return columns / one.inner * (one.inner * bytes + SECTOR_BYTES) >= one.source * bytes;
}

bool dn_vk_pick_suits(const dn_vk_limits *limits, const dn_job *job)
{
    const dn_view *from = dn_move_source(job);
    const int64_t bytes = dn_view_element_bytes(from);
    if (!has_pick_form(job) || !dn_vk_span_fits(dn_job_span(job, job->move.source), from->dtype))
        return false;
    const outer_shape one = outer_shape_of(job);
    if (bytes == 0 || one.inner * bytes >= LONGEST_ROW_BYTES)
        return false;
    if (one.source * bytes + DN_VK_CHUNK_BYTES <= limits->shared_bytes)
        return staging_pays(one, bytes, one.columns);

    /* Each workgroup stages all the pieces for its own columns, and looks at every place for each.
     * That pays only while they are few, and the workgroups fill the device. */
    const int64_t held = (int64_t)limits->group_threads * MOST_PLACES;
    return staging_pays(one, bytes, DN_MIN(one.columns, held)) &&
           one.source * bytes * dn_divide_up(bytes, 4) <=
               MOST_PIECES * (int64_t)limits->shared_bytes &&
           from->shape[0] * dn_divide_up(one.columns, held) >= limits->compute_units;
}

/* The most columns that come before a slab's first in its first chunk. */
static int64_t lead_of(const dn_view *to)
{
    const int64_t per_chunk = DN_VK_CHUNK_BYTES / dn_view_element_bytes(to);
    return (to->offset | to->strides[0]) % per_chunk ? per_chunk - 1 : 0;
}

/* Enough to fill a workgroup's registers, where outer positions follow each other closely. */
static int64_t outers_per_slab(const dn_vk_limits *limits, const dn_job *job, outer_shape one)
{
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    if (to->strides[0] != one.columns || from->strides[0] > 2 * one.source)
        return 1;
    const int64_t held = (int64_t)dn_vk_move_threads(limits) * MOST_PLACES - lead_of(to);
    const int64_t room =
        (limits->shared_bytes - DN_VK_CHUNK_BYTES) / dn_view_element_bytes(from) / 2;
    return DN_MAX(DN_MIN(held / one.columns, room / DN_MAX(from->strides[0], one.source)), 1);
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

/* The workgroups for a slab. */
typedef struct pick_team {
    int64_t groups, threads;
    int64_t stores; /* Of each thread. */
} pick_team;

static pick_team team_for(const dn_vk_limits *limits, int64_t bytes, int64_t columns, int64_t piece)
{
    const int64_t places = bytes < 4 ? MOST_PLACES : MOST_PLACES / 2;
    int64_t threads = 128;
    while (threads * 2 <= limits->group_threads &&
           (threads * places < columns || threads * places * 8 < piece))
        threads *= 2;
    const int64_t groups = dn_divide_up(columns, threads * MOST_PLACES);
    const int64_t chunks = dn_divide_up(columns * bytes, groups * DN_VK_CHUNK_BYTES);
    const int64_t stores = dn_divide_up(chunks, threads);
    const int64_t needed = DN_MAX(dn_divide_up(chunks, stores), piece / THREAD_BYTES);
    return (pick_team){
        groups, DN_MIN(dn_divide_up(DN_MAX(needed, 128), THREAD_GRAIN) * THREAD_GRAIN, threads),
        stores};
}

/* Slabs that share their indices save that traffic, while enough workgroups remain. Returns the
 * number of workgroups. */
static int64_t share_slabs(pick_parameters *parameters, const dn_vk_limits *limits, int64_t bytes)
{
    const int64_t slabs = dn_divide_up(parameters->outers, parameters->outers_per_slab);
    parameters->period = parameters->slabs_per_group = 1;
    if (parameters->index_pitch)
        return slabs * parameters->column_blocks;

    const int64_t pitches = parameters->destination_pitch | parameters->source_pitch;
    const int64_t period = dn_vk_chunk_period(pitches * bytes * parameters->outers_per_slab);
    const int64_t alike = dn_divide_up(slabs, period), abreast = period * parameters->column_blocks;
    /* The more its places cost beside its data, the longer a workgroup keeps them. */
    const bool in_pieces = parameters->pieces > 1, costly = in_pieces || bytes < 4;
    const int64_t per_unit = in_pieces ? 2 : bytes == 1 ? 4 : 8;
    const int64_t rounds = DN_MAX(per_unit * limits->compute_units / abreast,
                                  dn_divide_up(alike, costly ? MOST_COSTLY_SLABS : MOST_SLABS));
    parameters->period = (uint32_t)period;
    parameters->slabs_per_group = (uint32_t)dn_divide_up(alike, rounds);
    return dn_divide_up(alike, parameters->slabs_per_group) * abreast;
}

/* Narrow elements take so many registers that few workgroups are at work. Each then needs more than
 * one slab on its way from memory. */
static int64_t batch_for(const dn_vk_limits *limits, int64_t bytes, pick_team team, int64_t piece)
{
    const int64_t threads = DN_MAX(team.threads, dn_vk_move_threads(limits));
    return bytes < 4 ? DN_MAX(DN_MIN(threads * THREAD_BYTES, limits->shared_bytes) / piece, 1) : 1;
}

dunnage_status dn_vk_encode_pick(dn_vk_encoder *encoder, const dn_work *work)
{
    const dn_job *job = work->job;
    const dn_vk_limits *limits = encoder->limits;
    const dn_view *to = dn_move_destination(job);
    const outer_shape one = outer_shape_of(job);
    const int64_t bytes = dn_view_element_bytes(to), outers = outers_per_slab(limits, job, one);
    const int64_t staged =
        ((outers - 1) * dn_move_source(job)->strides[0] + one.source) * bytes + DN_VK_CHUNK_BYTES;
    const int64_t even_piece = dn_divide_up(staged, dn_divide_up(staged, limits->shared_bytes));
    const int64_t piece =
        (int64_t)DN_MIN(dn_round_up((uint64_t)even_piece, SHARED_GRAIN), limits->shared_bytes);
    const pick_team team = team_for(limits, bytes, lead_of(to) + outers * one.columns, piece);

    pick_parameters parameters = parameters_of(work, one);
    parameters.outers_per_slab = (uint32_t)outers;
    parameters.column_blocks = (uint32_t)team.groups;
    parameters.pieces = (uint32_t)dn_divide_up(staged, piece);
    const int64_t groups = share_slabs(&parameters, limits, bytes);
    const bool batches = parameters.slabs_per_group > 1 && parameters.pieces == 1;
    dn_vk_launch launch = {.shader = &dn_shader_move_pick,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)groups};
    DN_VK_SPECIALISE(
        &launch, (uint32_t)team.threads, (uint32_t)bytes * 8,
        job->operands[job->move.indexing.operand].dtype, job->move.indexing.mode,
        (uint32_t)team.stores,
        (uint32_t)dn_divide_up(DN_MIN(staged, piece), team.threads * DN_VK_CHUNK_BYTES),
        (uint32_t)piece / DN_VK_CHUNK_BYTES, parameters.pieces > 1,
        batches ? (uint32_t)batch_for(limits, bytes, team, piece) : 1);
    return encoder->launch(encoder, &launch);
}
