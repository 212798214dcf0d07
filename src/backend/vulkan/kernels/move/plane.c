#include "backend/vulkan/kernels/move/plane.h"

#include "shaders.h"

/* These mirror shaders/move_plane.comp. */
enum { BLOCK_ROWS = 4, MARGIN_WORDS = 4, THREAD_BYTES = BLOCK_ROWS * DN_VK_CHUNK_BYTES };

typedef struct plane_level {
    dn_vk_divisor per_size;
    uint32_t weight;
} plane_level;

typedef struct plane_slots {
    dn_vk_divisor per_count;
    uint32_t count;
} plane_slots;

typedef struct plane_axis {
    dn_vk_divisor per_count;
    uint32_t count;
    uint32_t source_stride, destination_stride, down, across;
} plane_axis;

typedef struct plane_parameters {
    uint64_t source, destination;
    uint32_t source_origin, destination_origin;
    uint32_t height, width, tile_height, tile_step, tile_width, tiles;
    uint32_t row_pitch, chunk_pitch;
    plane_slots loads, stores[2];
    plane_level source_levels[DN_VK_PLANE_MOST_AXES], destination_levels[DN_VK_PLANE_MOST_AXES];
    plane_axis grid[DN_MAX_RANK];
} plane_parameters;

enum {
    SECTOR_BYTES = 32,    /* Two tiles that share one both write it, at twice the cost. */
    SHORTEST_BYTES = 64,  /* The tile kernel is better at joining shorter rows. */
    RAGGED_BYTES = 144,   /* And narrow elements up to here, if that spares ragged ends. */
    TALL_BYTES = 512,     /* The ends of such a height hardly count, */
    NARROWEST_BYTES = 24, /* and beside it a width need only fill most of two chunks. */
    ENOUGH_BYTES = 16384, /* A side this long gains nothing from another axis. */
    BANKS = 32,
    BANK_SKEW = 5,      /* Between the chunks that neighbouring threads load. */
    SHARED_GRAIN = 256, /* Words. Sizes are rounded to this, to keep pipelines few. */
};

/* In elements. */
typedef struct tile {
    int64_t height, width;
    int64_t step;         /* Down to the next tile, which overlaps this one. */
    int64_t down, across; /* How many cover the plane. */
} tile;

static bool holds(const dn_vk_plane_side *side, int axis)
{
    for (int i = 0; i < side->count; i++) {
        if (side->axes[i] == axis)
            return true;
    }
    return false;
}

/* Adds the axis that continues the side in `view`, unless the other side has it. */
static bool extend(dn_vk_plane_side *side, const dn_vk_plane_side *other, const dn_view *view)
{
    if (side->count == DN_VK_PLANE_MOST_AXES ||
        side->extent * dn_view_element_bytes(view) >= ENOUGH_BYTES)
        return false;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->strides[axis] == side->extent && !holds(other, axis)) {
            side->axes[side->count++] = axis;
            side->extent *= view->shape[axis];
            return true;
        }
    }
    return false;
}

/* Whether every run of the side starts and ends at a multiple of `bytes`. */
static bool side_aligns(const dn_vk_plane_side *side, const dn_view *view, int64_t bytes)
{
    int64_t edges = view->offset | side->extent;
    for (int axis = 0; axis < view->rank; axis++)
        edges |= holds(side, axis) ? 0 : view->strides[axis];
    return edges * dn_view_element_bytes(view) % bytes == 0;
}

/* Here each row of the destination has two ragged ends, while the tile kernel joins rows that
 * follow each other. But that kernel works on each element, which costs most for narrow ones. */
static bool beats_tile(const dn_vk_plane *plane, const dn_view *to)
{
    const int64_t bytes = dn_view_element_bytes(to);
    const int64_t height = plane->height.extent * bytes, width = plane->width.extent * bytes;
    const bool joined = to->strides[plane->width.axes[0]] == plane->height.extent;
    if (bytes < 4 && joined && !plane->height.aligned && height < RAGGED_BYTES)
        return false;
    return height >= SHORTEST_BYTES &&
           width >= (bytes < 4 && height >= TALL_BYTES ? NARROWEST_BYTES : SHORTEST_BYTES);
}

/* Which side gets an axis that would continue both: the shorter, unless that leaves the destination
 * short ragged rows of narrow elements, which cost more than the source's do. */
static bool height_goes_first(const dn_vk_plane *plane, int64_t bytes)
{
    const int64_t height = plane->height.extent * bytes, width = plane->width.extent * bytes;
    return height < width || (bytes < 4 && height < RAGGED_BYTES && height % SECTOR_BYTES != 0 &&
                              width >= SHORTEST_BYTES);
}

bool dn_vk_plane_find(const dn_job *job, dn_vk_plane *plane)
{
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    dn_vk_plane_side *height = &plane->height, *width = &plane->width;
    *plane = (dn_vk_plane){{.extent = 1}, {.extent = 1}};
    if (!dn_move_is_plain_copy(job) || !extend(height, width, to) || !extend(width, height, from))
        return false;
    while (height_goes_first(plane, dn_view_element_bytes(to))
               ? extend(height, width, to) || extend(width, height, from)
               : extend(width, height, from) || extend(height, width, to))
        continue;
    height->aligned = side_aligns(height, to, SECTOR_BYTES);
    width->aligned = side_aligns(width, from, DN_VK_CHUNK_BYTES);
    return beats_tile(plane, to);
}

/* The tile of `chunks` source chunks a row, with the least height that needs no more tiles. */
static tile tile_of(const dn_vk_plane *plane, int64_t bytes, int64_t threads, int64_t chunks)
{
    const int64_t height = plane->height.extent, most = threads / chunks * BLOCK_ROWS;
    tile found = {.height = height, .width = chunks * DN_VK_CHUNK_BYTES / bytes, .down = 1};
    found.across = dn_divide_up(plane->width.extent, found.width);
    if (height <= most)
        return found;

    const int64_t grain = SECTOR_BYTES / bytes, overlap = plane->height.aligned ? 0 : grain;
    const int64_t longest_step = (most - overlap) / grain * grain;
    found.down = dn_divide_up(height - overlap, longest_step);
    found.step = dn_divide_up(dn_divide_up(height - overlap, found.down), grain) * grain;
    found.height = found.step + overlap;
    return found;
}

/* A tile takes as long as a full one, however little of it is used, and each run wastes about a
 * sector at its ends. */
static int64_t cost_of(const dn_vk_plane *plane, tile chosen, int64_t threads)
{
    return chosen.down * chosen.across * (threads * THREAD_BYTES + chosen.height * SECTOR_BYTES) +
           chosen.down * plane->width.extent * SECTOR_BYTES;
}

static tile choose_tile(const dn_vk_plane *plane, int64_t bytes, int64_t threads)
{
    tile best = tile_of(plane, bytes, threads, 1);
    for (int64_t chunks = 2; threads / chunks * BLOCK_ROWS * bytes >= 2 * SECTOR_BYTES; chunks++) {
        const tile next = tile_of(plane, bytes, threads, chunks);
        if (cost_of(plane, next, threads) < cost_of(plane, best, threads))
            best = next;
    }
    return best;
}

/* The rows of `view` are numbered along the side that the other operand has contiguous. */
static void set_levels(plane_level *levels, const dn_vk_plane_side *side, const dn_view *view)
{
    int64_t size = 1, lap = 0;
    for (int i = 0; i < side->count; i++) {
        const int64_t stride = view->strides[side->axes[i]] * dn_view_element_bytes(view);
        levels[i] = (plane_level){dn_vk_divisor_of(size), (uint32_t)(stride - lap)};
        size *= view->shape[side->axes[i]];
        lap = stride * view->shape[side->axes[i]];
    }
}

static plane_slots slots_of(int64_t count)
{
    return (plane_slots){dn_vk_divisor_of(DN_MAX(count, 1)), (uint32_t)count};
}

/* Tiles that share lines of the cache come close together. Returns the number of axes. */
static uint32_t set_grid(plane_parameters *parameters, const dn_job *job, const dn_vk_plane *plane,
                         tile chosen)
{
    const dn_view *to = dn_move_destination(job), *from = dn_move_source(job);
    const int64_t bytes = dn_view_element_bytes(to);
    const bool across_first = chosen.across < chosen.down;
    plane_axis *grid = parameters->grid;
    grid[across_first] =
        (plane_axis){.count = (uint32_t)chosen.down, .down = (uint32_t)chosen.step};
    grid[!across_first] =
        (plane_axis){.count = (uint32_t)chosen.across, .across = (uint32_t)chosen.width};
    uint32_t count = 2;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        if (!holds(&plane->height, axis) && !holds(&plane->width, axis))
            grid[count++] =
                (plane_axis){.count = (uint32_t)to->shape[axis],
                             .source_stride = (uint32_t)(from->strides[axis] * bytes),
                             .destination_stride = (uint32_t)(to->strides[axis] * bytes)};
    }
    parameters->tiles = 1;
    for (uint32_t i = 0; i < count; i++) {
        grid[i].per_count = dn_vk_divisor_of(grid[i].count);
        parameters->tiles *= grid[i].count;
    }
    return count;
}

/* A tile's padding may add half to what its threads load. */
static int64_t threads_for(const dn_vk_limits *limits)
{
    const int64_t threads = dn_vk_move_threads(limits);
    return 2 * threads * THREAD_BYTES <= limits->shared_bytes ? threads : threads / 2;
}

dunnage_status dn_vk_encode_plane(dn_vk_encoder *encoder, const dn_work *work,
                                  const dn_vk_plane *plane)
{
    const dn_job *job = work->job;
    const int64_t bytes = dn_view_element_bytes(dn_move_destination(job));
    const int64_t threads = threads_for(encoder->limits);
    const int64_t per_chunk = DN_VK_CHUNK_BYTES / bytes;
    const tile chosen = choose_tile(plane, bytes, threads);
    const int64_t row_pitch = dn_divide_up(chosen.height, BLOCK_ROWS) * bytes | 1;
    const int64_t chunk_pitch =
        per_chunk * row_pitch + dn_floor_mod(BANK_SKEW - per_chunk * row_pitch, BANKS);
    const int64_t words = 3 * MARGIN_WORDS + chosen.width / per_chunk * chunk_pitch;
    const int64_t lead = plane->height.aligned ? 0 : per_chunk - 1;

    const dn_vk_place source = dn_vk_place_operand(work, job->move.source);
    const dn_vk_place destination = dn_vk_place_operand(work, DN_DESTINATION);
    /* The shader finds sectors by offsets, so they count from one. */
    const uint32_t slack = (uint32_t)(destination.base % SECTOR_BYTES);
    plane_parameters parameters = {
        .source = source.base,
        .destination = destination.base - slack,
        .source_origin = (uint32_t)(source.origin * bytes),
        .destination_origin = (uint32_t)(destination.origin * bytes) + slack,
        .height = (uint32_t)plane->height.extent,
        .width = (uint32_t)plane->width.extent,
        .tile_height = (uint32_t)chosen.height,
        .tile_step = (uint32_t)chosen.step,
        .tile_width = (uint32_t)chosen.width,
        .row_pitch = (uint32_t)row_pitch,
        .chunk_pitch = (uint32_t)chunk_pitch,
        .loads = slots_of(chosen.width / per_chunk),
        .stores = {slots_of(chosen.step / per_chunk),
                   slots_of(dn_divide_up(lead + chosen.height, per_chunk))}};
    set_levels(parameters.source_levels, &plane->height, dn_move_source(job));
    set_levels(parameters.destination_levels, &plane->width, dn_move_destination(job));
    const uint32_t grid_axes = set_grid(&parameters, job, plane, chosen);

    dn_vk_launch launch = {.shader = &dn_shader_move_plane,
                           .parameters = &parameters,
                           .parameter_size = sizeof parameters,
                           .groups = parameters.tiles};
    DN_VK_SPECIALISE(&launch, (uint32_t)threads, (uint32_t)bytes * 8,
                     (uint32_t)dn_round_up((uint64_t)words, SHARED_GRAIN), grid_axes,
                     (uint32_t)plane->height.count, (uint32_t)plane->width.count,
                     plane->width.aligned, plane->height.aligned);
    return encoder->launch(encoder, &launch);
}
