#include "backend/vulkan/kernels/move/move.h"

#include "shaders.h"

enum {
    MOST_PARTS = 128,
    WORD_BYTES = 4,
    /* Parts this wide write whole lines alone, and the row kernel moves them in larger units. */
    WIDE_PART_BYTES = 4096,
    /* With more in a store, a warp's loads would each reach over many lines. */
    MOST_UNITS = 4,
    MOST_LAPS = 8,
    SMALL_BYTES = 1 << 20, /* Below this, launches cost more than narrow units. */
};

/* Mirrors shaders/move_concat.comp. */
typedef struct concat_parameters {
    uint64_t destination;
    dn_vk_divisor per_row, per_lap;
    uint32_t origin, pitch, columns;
    uint32_t head, stores, loose;
    uint32_t lap, rows_per_lap;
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

/* The fewest rows that have at least so many bytes, in whole pairs of chunks. */
static int64_t rows_for(int64_t bytes, int64_t width)
{
    const int64_t period = 2 * dn_vk_chunk_period(width);
    return dn_divide_up(bytes, period * width) * period;
}

/* A thread's stores share its searches, which count for more the narrower the units are. */
static int64_t laps_for(int64_t unit, int64_t store)
{
    if (unit < WORD_BYTES)
        return MOST_LAPS;
    return (unit == WORD_BYTES ? 2 : 1) * DN_VK_CHUNK_BYTES / store;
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

    /* Rows that follow each other are one run, which only its ends keep from whole stores. */
    const int64_t widest =
        pitch == width ? DN_VK_CHUNK_BYTES : grain_of(strips->to | (uint64_t)(pitch | width));
    const int64_t store = DN_MIN(widest, MOST_UNITS * unit), size = rows * width;
    const int64_t lead = (int64_t)(strips->to % (uint64_t)store);
    const int64_t head = DN_MIN((store - lead) % store, size), stores = (size - head) / store;

    const int64_t threads = dn_vk_move_threads(encoder->limits);
    const int64_t rows_per_lap = DN_MIN(rows_for(threads * store, width), rows);
    const int64_t lap = dn_divide_up(rows_per_lap * width, store), laps = laps_for(unit, store);
    const int64_t turns = size >= SMALL_BYTES && rows >= laps * rows_per_lap ? laps : 1;
    concat_parameters parameters = {.destination = strips->to - (uint64_t)lead,
                                    .per_row = dn_vk_divisor_of(width / unit),
                                    .per_lap = dn_vk_divisor_of(lap),
                                    .origin = (uint32_t)(lead / unit),
                                    .pitch = (uint32_t)(pitch / unit),
                                    .columns = (uint32_t)(width / unit),
                                    .head = (uint32_t)(head / unit),
                                    .stores = (uint32_t)stores,
                                    .loose = (uint32_t)((size - stores * store) / unit),
                                    .lap = (uint32_t)lap,
                                    .rows_per_lap = (uint32_t)rows_per_lap};
    for (size_t i = 0; i < parts; i++) {
        parameters.parts[i] =
            (struct concat_part){strips[i].from, (uint32_t)(strips[i].from_pitch / unit),
                                 (uint32_t)((int64_t)(strips[i].to - strips->to) / unit)};
    }
    const uint32_t search_steps = 64 - (uint32_t)__builtin_clzll(parts - 1);
    for (size_t i = parts; i < (size_t)1 << search_steps; i++)
        parameters.parts[i].first_column = UINT32_MAX;

    const int64_t busy = turns > 1 ? dn_divide_up(stores, turns * lap) * lap : DN_MAX(stores, 1);
    dn_vk_launch launch = {.shader = &dn_shader_move_concat,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = (uint32_t)dn_divide_up(busy, threads)};
    DN_VK_SPECIALISE(&launch, (uint32_t)threads, (uint32_t)unit * 8, (uint32_t)(store / unit),
                     (uint32_t)turns, search_steps);
    *taken = parts;
    return encoder->launch(encoder, &launch);
}
