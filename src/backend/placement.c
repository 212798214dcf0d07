#include "backend/placement.h"

/* What a type is like: its four ordinary flags, and where its heap stands. */
enum {
    LOCAL = DN_TYPE_LOCAL,
    VISIBLE = DN_TYPE_VISIBLE,
    COHERENT = DN_TYPE_COHERENT,
    CACHED = DN_TYPE_CACHED,
    ORDINARY = LOCAL | VISIBLE | COHERENT | CACHED,
    MAIN = 0x10,      /* In the largest device-local heap. */
    WINDOW = 0x20,    /* Mappable, in a smaller device-local heap that the driver needs too. */
    BULKY = 0x40,     /* The request is too large to spend scarce mapped device memory on. */
    ALL_LOCAL = 0x80, /* The device has no mappable type in host memory. */
};

/* Below this size, reading uncached memory takes less time than one submission. */
enum { UNCACHED_READ_LIMIT = 4 << 10 };

enum { BULKY_SIZE = 16 << 20, SMALLEST_IMPORT = 32 << 20 };

/* A use's choices are tried in order. A list ends with a zeroed entry. */
typedef struct choice {
    unsigned with, without;
    const char *reason;
} choice;

static const choice discrete_compute[] = {
    {MAIN, VISIBLE, "device-local in the main heap, and out of the host's reach"},
    {MAIN, 0, "device-local in the main heap"},
    {LOCAL, WINDOW, "device-local; the main heap is too small or not allowed"},
    {0},
};

static const choice discrete_input[] = {
    {MAIN | VISIBLE | COHERENT, BULKY, "the main heap is mappable, so small writes go straight in"},
    {MAIN, VISIBLE, "device-local in the main heap; writes are staged"},
    {LOCAL, WINDOW, "device-local; writes are staged"},
    {0},
};

static const choice unified_compute[] = {
    {MAIN | VISIBLE | CACHED | COHERENT, 0,
     "device-local and host-cached, so neither direction needs staging"},
    {MAIN | VISIBLE | CACHED, 0,
     "device-local and host-cached, so neither direction needs staging, only a flush"},
    {MAIN | VISIBLE | COHERENT, 0, "device-local and mappable, so uploads need no staging"},
    {MAIN | VISIBLE, 0, "device-local and mappable, so uploads need only a flush"},
    {MAIN, 0, "device-local in the main heap, which cannot be mapped"},
    {VISIBLE, WINDOW | CACHED, "host memory, which this GPU shares"},
    {0, WINDOW, "host memory, which this GPU shares"},
    {0},
};

static const choice upload[] = {
    {VISIBLE | COHERENT, LOCAL | CACHED, "host memory, write-combined: the host only writes it"},
    {VISIBLE | COHERENT, LOCAL, "coherent host memory"},
    {VISIBLE, LOCAL, "host memory, flushed after each write"},
    {MAIN | VISIBLE | COHERENT, CACHED, "mappable and write-combined: the host only writes it"},
    {MAIN | VISIBLE | COHERENT, 0, "mappable and coherent"},
    {VISIBLE, 0, "mappable"},
    {0},
};

static const choice discrete_readback[] = {
    {VISIBLE | CACHED | COHERENT, LOCAL, "host-cached, so the host reads it at full speed"},
    {VISIBLE | CACHED, LOCAL, "host-cached, and invalidated before each read"},
    {VISIBLE, LOCAL, "host memory; no type on this side of the bus is cached"},
    {ALL_LOCAL | VISIBLE | CACHED | COHERENT, WINDOW,
     "host-cached; all mappable memory is device-local"},
    {ALL_LOCAL | VISIBLE | CACHED, WINDOW, "host-cached; all mappable memory is device-local"},
    {ALL_LOCAL | VISIBLE, WINDOW, "in the main heap; all mappable memory is device-local"},
    {ALL_LOCAL | VISIBLE | CACHED, 0, "the host-cached window; no other memory is mappable"},
    {ALL_LOCAL | VISIBLE, 0, "the window; no other memory is mappable"},
    {0},
};

static const choice unified_readback[] = {
    {VISIBLE | CACHED | COHERENT, WINDOW, "host-cached, so the host reads it at full speed"},
    {VISIBLE | CACHED, WINDOW, "host-cached, and invalidated before each read"},
    {VISIBLE, WINDOW, "mappable; no type is host-cached"},
    {VISIBLE, 0, "mappable; no type is host-cached"},
    {0},
};

static const choice parameters[] = {
    {MAIN | VISIBLE | COHERENT, BULKY, "device-local and mappable"},
    {WINDOW | COHERENT, BULKY, "the mappable window, which suits small data that kernels read"},
    {VISIBLE | COHERENT, LOCAL | CACHED, "host memory, write-combined"},
    {VISIBLE | COHERENT, WINDOW, "mappable and coherent"},
    {VISIBLE, 0, "mappable"},
    {0},
};

static const choice unified_shared[] = {
    {MAIN | VISIBLE | CACHED | COHERENT, 0, "device-local and host-cached"},
    {MAIN | VISIBLE | CACHED, 0, "device-local and host-cached, with flushes"},
    {MAIN | VISIBLE, 0, "device-local and mappable, though slow for the host to read"},
    {VISIBLE | CACHED, WINDOW, "host-cached; the main heap cannot be mapped"},
    {VISIBLE, 0, "mappable"},
    {0},
};

/* Across a bus no one type suits both sides, so shared memory is two storages, of which this
 * places the host's. */
static const struct {
    const choice *discrete, *unified;
} choices[DN_MEMORY_USE_COUNT] = {
    [DN_MEMORY_COMPUTE] = {discrete_compute, unified_compute},
    [DN_MEMORY_UPLOAD] = {upload, upload},
    [DN_MEMORY_READBACK] = {discrete_readback, unified_readback},
    [DN_MEMORY_PARAMETERS] = {parameters, parameters},
    [DN_MEMORY_INPUT] = {discrete_input, unified_compute},
    [DN_MEMORY_SHARED] = {discrete_readback, unified_shared},
};

/* Any other flag marks a special purpose: protected, lazily allocated, AMD's device-coherent. */
static bool is_ordinary(const dunnage_device_profile *table, uint32_t type)
{
    return (table->types[type].flags & ~(uint32_t)ORDINARY) == 0;
}

static uint64_t heap_size(const dunnage_device_profile *table, uint32_t type)
{
    return table->heaps[table->types[type].heap].size;
}

static uint64_t main_heap_size(const dunnage_device_profile *table)
{
    uint64_t largest = 0;
    for (uint32_t type = 0; type < table->type_count; type++) {
        if (is_ordinary(table, type) && table->types[type].flags & LOCAL &&
            heap_size(table, type) > largest)
            largest = heap_size(table, type);
    }
    return largest;
}

static bool maps_host_memory(const dunnage_device_profile *table)
{
    for (uint32_t type = 0; type < table->type_count; type++) {
        if (is_ordinary(table, type) && (table->types[type].flags & (LOCAL | VISIBLE)) == VISIBLE)
            return true;
    }
    return false;
}

static unsigned traits_of(const dunnage_device_profile *table, uint32_t type, uint64_t main_size)
{
    const unsigned flags = table->types[type].flags;
    if (!(flags & LOCAL))
        return flags;
    if (heap_size(table, type) == main_size)
        return flags | MAIN;
    return flags & VISIBLE ? flags | WINDOW : flags;
}

dn_placement dn_placement_for(const dunnage_device_profile *table, uint32_t allowed,
                              dn_memory_use use, uint64_t size)
{
    dn_placement placement = {.reason = "no allowed memory type suits it and is large enough"};
    const uint64_t main_size = main_heap_size(table);
    const unsigned common =
        (size > BULKY_SIZE ? BULKY : 0U) | (maps_host_memory(table) ? 0U : ALL_LOCAL);
    const choice *next = dn_has_bus(table) ? choices[use].discrete : choices[use].unified;
    for (; next->reason; next++) {
        for (uint32_t type = 0; type < table->type_count; type++) {
            const unsigned traits = traits_of(table, type, main_size) | common;
            if (!(allowed >> type & 1) || !is_ordinary(table, type) ||
                size > heap_size(table, type) || (traits & next->with) != next->with ||
                traits & next->without)
                continue;
            if (placement.count == 0)
                placement.reason = next->reason;
            placement.types[placement.count++] = (int)type;
            allowed &= ~(1U << type);
        }
    }
    return placement;
}

uint32_t dn_buffer_types(const dunnage_device_profile *table)
{
    return table->buffer_types ? table->buffer_types : UINT32_MAX;
}

/* Where there is no host memory to stage in, staging memory is across the bus too. */
static bool staging_is_nearer(const dunnage_device_profile *table, int type)
{
    return dn_has_bus(table) && dn_type_has(table, type, LOCAL) && maps_host_memory(table);
}

dn_memory_route dn_route_upload(const dunnage_device_profile *table, int type, uint64_t size)
{
    if (!dn_type_has(table, type, VISIBLE))
        return (dn_memory_route){false, "the host cannot reach the memory"};
    if (dn_has_bus(table) && !maps_host_memory(table))
        return (dn_memory_route){true, "staging memory would be across the bus too"};
    if (!staging_is_nearer(table, type))
        return (dn_memory_route){true,
                                 "the memory is the host's own, so staging would only add a copy"};
    if (size <= DN_DIRECT_WRITE_LIMIT && dn_type_has(table, type, COHERENT))
        return (dn_memory_route){true,
                                 "a small write across the bus is quicker than a copy command"};
    return (dn_memory_route){false,
                             "the copy engine crosses the bus faster than the host's stores"};
}

dn_memory_route dn_route_readback(const dunnage_device_profile *table, int type, uint64_t size)
{
    if (!dn_type_has(table, type, VISIBLE))
        return (dn_memory_route){false, "the host cannot reach the memory"};
    if (staging_is_nearer(table, type))
        return (dn_memory_route){false,
                                 "each load from mapped device memory would wait for the bus"};
    if (dn_type_has(table, type, CACHED))
        return (dn_memory_route){true,
                                 "the memory is host-cached, so staging would only add a copy"};
    if (size <= UNCACHED_READ_LIMIT)
        return (dn_memory_route){true,
                                 "so few uncached bytes are read sooner than a copy is submitted"};

    const dn_placement staging =
        dn_placement_for(table, dn_buffer_types(table), DN_MEMORY_READBACK, 0);
    if (staging.count && dn_type_has(table, staging.types[0], CACHED))
        return (dn_memory_route){false,
                                 "the memory is uncached, so it is copied to a cached type first"};
    return (dn_memory_route){true, "no type is host-cached, so staging would be read no faster"};
}

/* Pinning pages is about three times as fast as one thread copies them, but does not overlap the
 * transfer, so two threads already draw level. */
bool dn_import_pays(const dunnage_device_profile *table, int threads, uint64_t size)
{
    return dn_has_bus(table) && threads == 1 && size >= SMALLEST_IMPORT;
}
