#include "backend/vulkan/kernels/move/move.h"

#include "shaders.h"

enum {
    MOST_PARTS = 128,
    WORD_BYTES = 4,
    /* Parts this wide write whole lines alone, and the row kernel moves them in larger units. */
    WIDE_PART_BYTES = 256,
    SMALL_BYTES = 1 << 20, /* Below this, launches cost more than narrow units. */
};

/* Mirrors shaders/move_concat.comp. */
typedef struct concat_parameters {
    uint64_t destination;
    dn_vk_divisor per_row;
    uint32_t pitch, columns, stores;
    struct concat_part {
        uint64_t source;
        uint32_t pitch, first_column;
    } parts[MOST_PARTS];
} concat_parameters;

/* A copy of `rows` runs of `width` bytes. */
typedef struct strip {
    uint64_t to, from;
    int64_t rows, width, to_pitch, from_pitch;
} strip;

static bool as_strip(const dn_work *work, strip *result)
{
    if (work->job->step_count || dn_job_is_indexed(work->job) || dn_move_has_maps(work->job))
        return false;
    dn_job job;
    dn_job_copy(&job, dn_move_destination(work->job), dn_move_source(work->job));
    dn_move_normalise(&job);
    const dn_view *to = dn_move_destination(&job), *from = dn_move_source(&job);
    const int64_t bytes = dn_view_element_bytes(to);
    const bool has_runs = dn_view_last_stride(to) == 1 && dn_view_last_stride(from) == 1;
    const bool has_rows = to->rank > has_runs;
    if (bytes == 0 || to->rank > 1 + has_runs || from->strides[0] < 0 ||
        !dn_vk_span_fits(dn_view_span(from), from->dtype))
        return false;
    *result =
        (strip){.to = work->addresses[DN_DESTINATION] + (uint64_t)(to->offset * bytes),
                .from = work->addresses[work->job->move.source] + (uint64_t)(from->offset * bytes),
                .rows = has_rows ? to->shape[0] : 1,
                .width = (has_runs ? dn_view_last_extent(to) : 1) * bytes,
                .to_pitch = has_rows ? to->strides[0] * bytes : 0,
                .from_pitch = has_rows ? from->strides[0] * bytes : 0};
    return true;
}

/* The leading works whose strips lie side by side. */
static size_t collect(size_t count, const dn_work *works, strip *strips, int64_t *width)
{
    size_t taken = 0;
    for (*width = 0; taken < DN_MIN(count, MOST_PARTS); *width += strips[taken++].width) {
        strip *next = &strips[taken];
        if (!as_strip(&works[taken], next) || next->to != strips->to + (uint64_t)*width ||
            next->rows != strips->rows || next->to_pitch != strips->to_pitch ||
            (next->rows - 1) * next->to_pitch + *width + next->width >= DN_VK_INDEX_LIMIT)
            break;
    }
    return taken;
}

/* The largest power of two, up to a chunk, that divides the number. */
static int64_t grain_of(uint64_t number)
{
    return (int64_t)1 << __builtin_ctzll(number | DN_VK_CHUNK_BYTES);
}

dunnage_status dn_vk_encode_concat(dn_vk_encoder *encoder, size_t count, const dn_work *works,
                                   size_t *taken)
{
    strip strips[MOST_PARTS];
    int64_t width;
    const size_t parts = collect(count, works, strips, &width);
    *taken = 0;
    if (parts < 2)
        return DUNNAGE_OK;

    const int64_t rows = strips->rows, pitch = rows > 1 ? strips->to_pitch : width;
    uint64_t edges = (uint64_t)pitch;
    for (size_t i = 0; i < parts; i++)
        edges |= strips[i].to | strips[i].from | (uint64_t)(strips[i].width | strips[i].from_pitch);
    const int64_t unit = grain_of(edges);
    if (unit < WORD_BYTES && width >= (int64_t)parts * WIDE_PART_BYTES &&
        rows * width >= SMALL_BYTES)
        return DUNNAGE_OK;

    const int64_t store =
        grain_of(strips->to | (uint64_t)(pitch == width ? rows * width : pitch | width));
    concat_parameters parameters = {.destination = strips->to,
                                    .per_row = dn_vk_divisor_of(width / unit),
                                    .pitch = (uint32_t)(pitch / unit),
                                    .columns = (uint32_t)(width / unit),
                                    .stores = (uint32_t)(rows * width / store)};
    for (size_t i = 0; i < parts; i++) {
        parameters.parts[i] =
            (struct concat_part){strips[i].from, (uint32_t)(strips[i].from_pitch / unit),
                                 (uint32_t)((int64_t)(strips[i].to - strips->to) / unit)};
    }
    const uint32_t search_steps = 64 - (uint32_t)__builtin_clzll(parts - 1);
    for (size_t i = parts; i < (size_t)1 << search_steps; i++)
        parameters.parts[i].first_column = UINT32_MAX;

    const uint32_t threads = dn_vk_move_threads(encoder->limits);
    const int64_t stores_per_thread = DN_MIN(DN_VK_CHUNK_BYTES / store, 8);
    dn_vk_launch launch = {
        .shader = &dn_shader_move_concat,
        .parameters = &parameters,
        .parameter_size = sizeof parameters,
        .groups = (uint32_t)dn_divide_up(parameters.stores, threads * stores_per_thread)};
    DN_VK_SPECIALISE(&launch, threads, (uint32_t)unit * 8, (uint32_t)(store / unit),
                     (uint32_t)stores_per_thread, search_steps);
    *taken = parts;
    return encoder->launch(encoder, &launch);
}
