#include "doctor/measure.h"

#include <string.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)

enum { HOST_VISIBLE = 0x2, ORDINARY_FLAGS = 0xf };

/* An idle GPU runs at a fraction of its speed. */
static const double warm_up_seconds = 0.3;

static dunnage_status kernel_copy(probe_trial *with)
{
    return dunnage_op_copy(with->queue, with->from, &with->to);
}

static dunnage_status engine_copy(probe_trial *with)
{
    return dunnage_queue_transfer(with->queue, with->from, with->to);
}

/* In small pieces, since uncached memory may be a thousand times slower to read; and each further
 * on than the last, since a type that is not called cached may be cached all the same. */
static dunnage_status host_copy(probe_trial *with)
{
    if (with->at + with->size > with->span)
        with->at = 0;
    memcpy((char *)with->to_bytes + with->at, (char *)with->from_bytes + with->at, with->size);
    with->at += with->size;
    return DUNNAGE_OK;
}

static dunnage_status write_tensor(probe_trial *with)
{
    const dunnage_status status =
        dunnage_tensor_write(with->queue, with->to, with->from_bytes, with->size);
    return status ? status : dunnage_queue_finish(with->queue);
}

static dunnage_status read_tensor(probe_trial *with)
{
    return dunnage_tensor_read(with->queue, with->from, with->to_bytes, with->size);
}

static dunnage_status create_bytes(dunnage_queue *queue, uint64_t size, dunnage_memory_kind kind,
                                   dunnage_tensor **tensor)
{
    return dunnage_tensor_create(dunnage_queue_device(queue), DUNNAGE_UINT8,
                                 DUNNAGE_LIST((int64_t)size),
                                 DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = kind), tensor);
}

static dunnage_status cycle_pooled(probe_trial *with)
{
    dunnage_tensor *tensor = NULL;
    const dunnage_status status =
        create_bytes(with->queue, with->size, DUNNAGE_MEMORY_DEVICE, &tensor);
    dunnage_tensor_release(tensor);
    return status;
}

static dunnage_status cycle_block(probe_trial *with)
{
    dunnage_device *device = dunnage_queue_device(with->queue);
    dunnage_tensor *tensor = NULL;
    void *mapped;
    const dunnage_status status =
        dn_tensor_create_in_type(device, with->type, with->size, &tensor, &mapped);
    dunnage_tensor_release(tensor);
    dunnage_device_trim(device);
    return status;
}

static double rate_of(stopwatch *watch, action *act, probe_trial with)
{
    return (double)with.size / doctor_seconds_for(watch, act, with);
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Warms the device up, and finds a size that takes it a few milliseconds to copy. */
static uint64_t settle(stopwatch *watch)
{
    probe_trial probe = {.queue = watch->queue, .size = 4 * MIB};
    watch->status = create_bytes(watch->queue, probe.size, DUNNAGE_MEMORY_DEVICE, &probe.from);
    for (double spent = 0; spent < warm_up_seconds && !watch->status;)
        spent += doctor_time_round(watch, kernel_copy, &probe, 16);
    const double rate = rate_of(watch, kernel_copy, probe);
    dunnage_tensor_release(probe.to);
    dunnage_tensor_release(probe.from);
    uint64_t size = probe.size;
    while (size < 256 * MIB && 4 * (double)size < rate * DOCTOR_ROUND_SECONDS)
        size *= 4;
    return size;
}

static double host_rate(stopwatch *watch, void *to, void *from, uint64_t span)
{
    return rate_of(
        watch, host_copy,
        (probe_trial){
            .size = smaller(span, 64 * KIB), .to_bytes = to, .from_bytes = from, .span = span});
}

static void time_type(stopwatch *watch, probe_trial pair, uint32_t flags, uint8_t *ordinary,
                      doctor_type *result)
{
    const uint64_t size = pair.size;
    result->kernel_copy = 2 * rate_of(watch, kernel_copy, pair);
    if (!(flags & HOST_VISIBLE))
        return;
    /* A first touch of each page costs more than copying it. */
    memcpy(pair.to_bytes, ordinary, size);
    result->host_write = host_rate(watch, pair.to_bytes, ordinary, size);
    result->host_read = host_rate(watch, ordinary, pair.to_bytes, size);

    dunnage_tensor *local = NULL;
    if (!watch->status)
        watch->status = create_bytes(watch->queue, size, DUNNAGE_MEMORY_DEVICE, &local);
    result->to_device =
        rate_of(watch, engine_copy, (probe_trial){.size = size, .to = local, .from = pair.to});
    result->from_device =
        rate_of(watch, engine_copy, (probe_trial){.size = size, .to = pair.to, .from = local});
    dunnage_tensor_release(local);
}

static void measure_type(stopwatch *watch, int type, uint8_t *ordinary, doctor_results *results)
{
    dunnage_device *device = dunnage_queue_device(watch->queue);
    const dunnage_memory_type *entry = &results->table.types[type];
    doctor_type *result = &results->types[type];
    probe_trial pair = {.size =
                            smaller(results->bytes, results->table.heaps[entry->heap].size / 8)};
    if (entry->flags & ~(uint32_t)ORDINARY_FLAGS)
        snprintf(result->skipped, sizeof result->skipped, "for special purposes only");
    else if (dn_tensor_create_in_type(device, type, pair.size, &pair.to, &pair.to_bytes) ||
             dn_tensor_create_in_type(device, type, pair.size, &pair.from, &pair.from_bytes))
        snprintf(result->skipped, sizeof result->skipped, "%s", dunnage_error_message());
    else if (!(watch->status = dunnage_tensor_write(watch->queue, pair.from, ordinary, pair.size)))
        time_type(watch, pair, entry->flags, ordinary, result);
    dunnage_tensor_release(pair.to);
    dunnage_tensor_release(pair.from);
    dunnage_device_trim(device);
}

static void measure_size(stopwatch *watch, const dn_memory_choices *choices, uint8_t *ordinary,
                         doctor_size *result)
{
    const uint64_t size = result->bytes;
    dunnage_tensor *local = NULL, *host = NULL;
    watch->status = create_bytes(watch->queue, size, DUNNAGE_MEMORY_DEVICE, &local);
    if (!watch->status)
        watch->status = create_bytes(watch->queue, size, DUNNAGE_MEMORY_HOST, &host);
    const probe_trial plain = {
        .size = size, .to = local, .from = local, .to_bytes = ordinary, .from_bytes = ordinary};
    result->write = rate_of(watch, write_tensor, plain);
    result->read = rate_of(watch, read_tensor, plain);
    result->device_to_host =
        rate_of(watch, engine_copy, (probe_trial){.size = size, .to = host, .from = local});
    result->host_to_device =
        rate_of(watch, engine_copy, (probe_trial){.size = size, .to = local, .from = host});
    dunnage_tensor_release(local);
    dunnage_tensor_release(host);

    result->pooled = doctor_seconds_for(watch, cycle_pooled, plain);
    result->device_block = doctor_seconds_for(
        watch, cycle_block, (probe_trial){.size = size, .type = choices->device.type});
    result->host_block = doctor_seconds_for(
        watch, cycle_block, (probe_trial){.size = size, .type = choices->readback.type});
}

static void measure_all(stopwatch *watch, uint8_t *ordinary, doctor_results *results)
{
    for (uint64_t i = 0; i < results->bytes; i++)
        ordinary[i] = (uint8_t)(i * 2654435761U >> 13);
    for (uint32_t type = 0; type < results->table.type_count && !watch->status; type++)
        measure_type(watch, (int)type, ordinary, results);

    for (uint64_t size = 4 * KIB; !watch->status; size *= 4) {
        doctor_size *result = &results->sizes[results->size_count++];
        const bool last = size >= results->bytes || results->size_count == DOCTOR_MOST_SIZES;
        result->bytes = last ? results->bytes : size;
        measure_size(watch, &results->choices, ordinary, result);
        if (last)
            break;
    }
}

dunnage_status doctor_measure(dunnage_device *device, uint64_t largest, doctor_results *results)
{
    *results = (doctor_results){.table.struct_size = sizeof results->table};
    stopwatch watch = {0};
    dunnage_status status = dunnage_device_get_profile(device, &results->table);
    status = status ? status : dn_memory_explain(&results->table, &results->choices);
    status = status ? status : dunnage_queue_create(device, NULL, &watch.queue);
    if (status)
        return status;

    const dunnage_device_profile *table = &results->table;
    const uint64_t heap = table->heaps[table->types[results->choices.device.type].heap].size;
    const uint64_t suited = smaller(settle(&watch), heap / 8);
    results->bytes = smaller(largest ? largest : suited, table->largest_allocation);

    /* The CPU backend's memory is ordinary memory, and fails with the library's own message. */
    dunnage_device *cpu = NULL;
    dunnage_tensor *ordinary = NULL;
    void *bytes;
    if (!watch.status)
        watch.status =
            dunnage_device_open("cpu", DUNNAGE_OPTIONS(dunnage_device_options, .threads = 1), &cpu);
    if (!watch.status)
        watch.status = dn_tensor_create_in_type(cpu, 0, results->bytes, &ordinary, &bytes);
    if (!watch.status)
        measure_all(&watch, bytes, results);
    if (!watch.status)
        doctor_measure_speeds(&watch, bytes, results);
    dunnage_tensor_release(ordinary);
    dunnage_device_release(cpu);
    dunnage_queue_release(watch.queue);
    return watch.status;
}
