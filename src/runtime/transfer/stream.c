/* A stream only enqueues each stage on its own tensors: hazards order the stages of one frame, and
 * leave those of different frames free to overlap. */
#include "base/integer.h"
#include "base/sized.h"
#include "runtime/memory/tensor.h"
#include "runtime/queue/queue.h"

#include <dunnage/stream.h>
#include <dunnage/tools.h>

#include <stdlib.h>

enum { DEFAULT_SLOTS = 3, MOST_SLOTS = 64 };

/* The inputs, or the outputs, of every slot. Where the host can reach device memory well, or the
 * work takes host memory, the two sides are the same tensors. */
typedef struct ports {
    size_t count;
    dunnage_tensor **on_host, **on_device; /* [slot][port] */
} ports;

struct dunnage_stream {
    dunnage_queue *queue;
    size_t slots;
    uint64_t submitted, received;
    ports inputs, outputs;
};

static size_t first_of(const dunnage_stream *stream, const ports *side, uint64_t frame)
{
    return frame % stream->slots * side->count;
}

static dunnage_status create_pair(dunnage_device *device, const dunnage_port *port, bool direct,
                                  dunnage_memory_kind memory, dunnage_tensor **on_host,
                                  dunnage_tensor **on_device)
{
    DN_REQUIRE(memory == DUNNAGE_MEMORY_DEVICE || memory == DUNNAGE_MEMORY_HOST,
               "a memory is %d; expected DUNNAGE_MEMORY_DEVICE or DUNNAGE_MEMORY_HOST",
               (int)memory);
    const bool for_device = memory == DUNNAGE_MEMORY_DEVICE;
    const dunnage_memory_kind kind =
        direct && for_device ? DUNNAGE_MEMORY_SHARED : DUNNAGE_MEMORY_HOST;
    DN_TRY(dunnage_tensor_create(device, port->dtype, port->rank, port->shape,
                                 DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = kind), on_host));
    if (!direct && for_device)
        return dunnage_tensor_create(device, port->dtype, port->rank, port->shape, NULL, on_device);
    *on_device = dunnage_tensor_retain(*on_host);
    return DUNNAGE_OK;
}

static dunnage_status create_ports(const dunnage_stream *stream, size_t count,
                                   const dunnage_port *given, bool direct,
                                   const dunnage_memory_kind *memories, ports *side)
{
    DN_REQUIRE(given || count == 0, "the list is NULL; expected %zu ports", count);
    size_t total;
    DN_REQUIRE(DN_MUL_FITS(count, stream->slots, &total), "there are %zu ports", count);
    side->on_host = calloc(DN_MAX(total, 1), sizeof(dunnage_tensor *));
    side->on_device = calloc(DN_MAX(total, 1), sizeof(dunnage_tensor *));
    if (!side->on_host || !side->on_device)
        return DN_FAIL_MEMORY();
    side->count = count;
    for (size_t i = 0; count && i < total; i++) {
        dunnage_port port;
        DN_TRY(dn_sized_read_item(given, i % count, &port, sizeof port));
        DN_TRY(create_pair(dunnage_queue_device(stream->queue), &port, direct,
                           memories ? memories[i % count] : DUNNAGE_MEMORY_DEVICE,
                           &side->on_host[i], &side->on_device[i]));
    }
    return DUNNAGE_OK;
}

static dunnage_status set_up(dunnage_stream *stream, dunnage_device *device, size_t input_count,
                             const dunnage_port *inputs, size_t output_count,
                             const dunnage_port *outputs, const dunnage_stream_options *given)
{
    DN_REQUIRE(device, "device is NULL");
    dunnage_stream_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_REQUIRE(options.slots == 0 || (options.slots >= 2 && options.slots <= MOST_SLOTS),
               "slots is %d; expected 2 to %d", options.slots, MOST_SLOTS);
    stream->slots = options.slots ? (size_t)options.slots : DEFAULT_SLOTS;

    dn_memory_choices choices;
    DN_TRY(dn_memory_explain(&device->backend->memory->table, &choices));
    DN_TRY(dunnage_queue_create(
        device, DUNNAGE_OPTIONS(dunnage_queue_options, .out_of_order = true), &stream->queue));
    DN_TRY(dn_within("inputs", create_ports(stream, input_count, inputs, choices.write.direct,
                                            options.memories, &stream->inputs)));
    return dn_within("outputs",
                     create_ports(stream, output_count, outputs, choices.read.direct,
                                  options.memories ? options.memories + input_count : NULL,
                                  &stream->outputs));
}

dunnage_status dunnage_stream_create(dunnage_device *device, size_t input_count,
                                     const dunnage_port *inputs, size_t output_count,
                                     const dunnage_port *outputs,
                                     const dunnage_stream_options *options, dunnage_stream **stream)
{
    DN_REQUIRE(stream, "stream_create: stream is NULL; expected somewhere to put the handle");
    dunnage_stream *made = calloc(1, sizeof *made);
    if (!made)
        return DN_FAIL_MEMORY();
    const dunnage_status status =
        set_up(made, device, input_count, inputs, output_count, outputs, options);
    if (status)
        dunnage_stream_release(made);
    else
        *stream = made;
    return dn_within("stream_create", status);
}

static void release_ports(const dunnage_stream *stream, ports *side)
{
    for (size_t i = 0; i < side->count * stream->slots; i++) {
        dunnage_tensor_release(side->on_host[i]);
        dunnage_tensor_release(side->on_device[i]);
    }
    free(side->on_host);
    free(side->on_device);
}

void dunnage_stream_release(dunnage_stream *stream)
{
    if (!stream)
        return;
    release_ports(stream, &stream->inputs);
    release_ports(stream, &stream->outputs);
    dunnage_queue_release(stream->queue);
    free(stream);
}

dunnage_queue *dunnage_stream_queue(const dunnage_stream *stream)
{
    return stream->queue;
}

dunnage_tensor *dunnage_stream_input(const dunnage_stream *stream, size_t index)
{
    const ports *side = &stream->inputs;
    if (index >= side->count)
        return NULL;
    return side->on_host[first_of(stream, side, stream->submitted) + index];
}

dunnage_tensor *dunnage_stream_output(const dunnage_stream *stream, size_t index)
{
    const ports *side = &stream->outputs;
    if (index >= side->count || stream->received == 0)
        return NULL;
    return side->on_host[first_of(stream, side, stream->received - 1) + index];
}

int dunnage_stream_pending(const dunnage_stream *stream)
{
    return (int)(stream->submitted - stream->received);
}

bool dunnage_stream_is_full(const dunnage_stream *stream)
{
    return stream->submitted - stream->received == stream->slots;
}

static dunnage_status carry(dunnage_queue *queue, size_t count, dunnage_tensor *const *to,
                            dunnage_tensor *const *from)
{
    for (size_t i = 0; i < count; i++) {
        const uint64_t size = to[i]->storage->size;
        if (to[i] != from[i] && size)
            DN_TRY(dn_queue_transfer(queue, to[i]->storage, 0, from[i]->storage, 0, size));
    }
    return DUNNAGE_OK;
}

dunnage_status dunnage_stream_submit(dunnage_stream *stream, dunnage_stream_work *work,
                                     void *context)
{
    DN_REQUIRE(stream, "stream_submit: stream is NULL");
    DN_REQUIRE(work, "stream_submit: work is NULL");
    DN_REQUIRE(!dunnage_stream_is_full(stream),
               "stream_submit: all %zu slots are in use; receive a frame first", stream->slots);
    const ports *in = &stream->inputs, *out = &stream->outputs;
    const size_t input = first_of(stream, in, stream->submitted);
    const size_t output = first_of(stream, out, stream->submitted);
    DN_TRY(carry(stream->queue, in->count, in->on_device + input, in->on_host + input));
    DN_TRY(work(context, stream->queue, in->on_device + input, out->on_device + output));
    DN_TRY(carry(stream->queue, out->count, out->on_host + output, out->on_device + output));
    DN_TRY(dunnage_queue_flush(stream->queue));
    stream->submitted++;
    return DUNNAGE_OK;
}

dunnage_status dunnage_stream_receive(dunnage_stream *stream)
{
    DN_REQUIRE(stream, "stream_receive: stream is NULL");
    DN_REQUIRE(dunnage_stream_pending(stream), "stream_receive: no frame is pending");
    stream->received++;
    for (size_t i = 0; i < stream->outputs.count; i++) {
        const dn_storage *storage = dunnage_stream_output(stream, i)->storage;
        if (storage->size)
            DN_TRY(dn_device_await(storage->device, storage->block,
                                   dn_storage_range(storage, (dn_range){0, storage->size}), false));
    }
    return DUNNAGE_OK;
}
