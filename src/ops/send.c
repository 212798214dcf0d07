/* A tensor to another device. Two devices share no memory and no order, so the host carries the
 * elements: in one copy if it reaches either side, and else in pieces through a buffer. */
#include "backend/placement.h"
#include "ops/parameters.h"
#include "runtime/sharing/host_access.h"
#include "runtime/transfer/transfer.h"

#include <dunnage/memory.h>

#include <stdlib.h>

/* A write of this size does not wait for the device, so it overlaps with the next piece's read. */
enum { PIECE_BYTES = 8 << 20 };

/* One end of the way. */
typedef struct end {
    dunnage_queue *queue;
    dn_storage *storage;
    dn_view view;
} end;

/* It is lent to one read or write, which keeps only the storage. */
static dunnage_tensor tensor_at(const end *at)
{
    return (dunnage_tensor){1, at->storage, at->view, .channels = DN_NOT_BLOCKED};
}

/* Coordinate zero, if the host reads and writes the elements as fast as its own; else NULL. */
static uint8_t *host_address(const end *at)
{
    const dn_storage *storage = at->storage;
    const int64_t bit = at->view.offset * dunnage_dtype_bits(at->view.dtype);
    if (!storage->block->mapped || storage->mirror || bit % 8 ||
        !dn_type_has(&storage->device->backend->memory->table, storage->block->type,
                     DN_TYPE_CACHED))
        return NULL;
    return storage->block->mapped + storage->offset + bit / 8;
}

/* Halves the outermost axis until a piece fits the buffer. */
static dunnage_status carry_pieces(const end *from, const end *to, void *buffer)
{
    const uint64_t size = dn_dtype_bytes(from->view.dtype, dn_view_count(&from->view));
    if (size <= PIECE_BYTES) {
        dunnage_tensor source = tensor_at(from), destination = tensor_at(to);
        DN_TRY(dunnage_tensor_read(from->queue, &source, buffer, size));
        return dunnage_tensor_write(to->queue, &destination, buffer, size);
    }
    int axis = 0;
    while (from->view.shape[axis] == 1)
        axis++;
    const int64_t cuts[] = {0, from->view.shape[axis] / 2, from->view.shape[axis]};
    for (int half = 0; half < 2; half++) {
        end source = *from, destination = *to;
        dn_view_narrow(&source.view, axis, cuts[half], cuts[half + 1] - cuts[half]);
        dn_view_narrow(&destination.view, axis, cuts[half], cuts[half + 1] - cuts[half]);
        DN_TRY(carry_pieces(&source, &destination, buffer));
    }
    return DUNNAGE_OK;
}

static dunnage_status carry(const end *from, const end *to)
{
    const int64_t count = dn_view_count(&from->view);
    if (count == 0)
        return DUNNAGE_OK;
    const dn_range read = dn_view_range(&from->view), written = dn_view_range(&to->view);
    dunnage_tensor source = tensor_at(from), destination = tensor_at(to);
    if (host_address(from)) {
        DN_TRY(dn_host_access_begin(from->storage, read, DN_HOST_READ));
        return dunnage_tensor_write_strided(to->queue, &destination, host_address(from),
                                            from->view.strides);
    }

    /* So that a data error is found before anything is written. */
    DN_TRY(dn_device_await(from->storage->device, from->storage->block,
                           dn_storage_range(from->storage, read), false));
    if (host_address(to) && dn_host_may_write(to->storage, written, true)) {
        DN_TRY(dn_host_access_begin(to->storage, written, DN_HOST_UPDATE));
        DN_TRY(
            dunnage_tensor_read_strided(from->queue, &source, host_address(to), to->view.strides));
        return dn_host_access_end(to->storage, written);
    }

    void *buffer = malloc(DN_MIN(dn_dtype_bytes(from->view.dtype, count), PIECE_BYTES));
    const dunnage_status status = buffer ? carry_pieces(from, to, buffer) : DN_FAIL_MEMORY();
    free(buffer);
    return status;
}

static dunnage_status carry_tensor(dunnage_queue *queue, const dunnage_tensor *source,
                                   dunnage_queue *to_queue, const dunnage_tensor *result)
{
    return carry(&(end){queue, source->storage, source->view},
                 &(end){to_queue, result->storage, result->view});
}

/* Row-major, except that blocks stay innermost. */
static dn_view layout_for(const dunnage_tensor *source)
{
    dn_view view = source->view;
    const int innermost = dn_tensor_is_packed(source) ? source->packing.axis : view.rank - 1;
    int order[DN_MAX_RANK];
    for (int i = 0; i < view.rank; i++)
        order[i] = i == view.rank - 1 ? innermost : i + (i >= innermost);
    dn_view_pack(&view, order);
    return view;
}

static dunnage_status send_to_new(dunnage_queue *queue, const dunnage_tensor *source,
                                  dunnage_queue *to_queue, dunnage_tensor **result)
{
    const dn_view view = layout_for(source);
    dunnage_tensor *made;
    DN_TRY(dn_tensor_create_on(to_queue, &view, &made));
    made->packing = source->packing;
    made->channels = source->channels;
    made->quantization.axis = source->quantization.axis;
    made->quantization.block = source->quantization.block;

    dunnage_status status = carry_tensor(queue, source, to_queue, made);
    dunnage_tensor *const *parameters = source->quantization.parameters;
    for (int i = 0; !status && i < DN_PARAMETER_COUNT && parameters[i]; i++)
        status = send_to_new(queue, parameters[i], to_queue, &made->quantization.parameters[i]);
    return dn_op_end(status, made, result);
}

static dunnage_status check_given(const dunnage_tensor *source, const dunnage_queue *to_queue,
                                  const dunnage_tensor *result)
{
    DN_TRY(dn_within("result", dn_transfer_check(to_queue, result)));
    if (dn_tensor_is_quantized(source) || dn_tensor_is_quantized(result))
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "%s is quantized, and a given result would keep its own parameters; take a "
                       "view without its quantization",
                       dn_tensor_is_quantized(source) ? "source" : "result");
    DN_REQUIRE(source->packing.format == result->packing.format &&
                   source->packing.axis == result->packing.axis,
               "result does not have the source's block format, along the same axis");
    DN_TRY(dn_op_check_dtype("result", result, "source", source->view.dtype));
    DN_REQUIRE(dn_view_same_shape(&result->view, &source->view), "result has shape %s; expected %s",
               dn_shape_text(result->view.rank, dunnage_tensor_shape(result)).text,
               dn_shape_text(source->view.rank, dunnage_tensor_shape(source)).text);
    return dn_tensor_check_writable("result", result);
}

static dunnage_status send_tensor(dunnage_queue *queue, const dunnage_tensor *source,
                                  dunnage_queue *to_queue, dunnage_tensor **result)
{
    DN_TRY(dn_within("source", dn_transfer_check(queue, source)));
    DN_TRY(dn_op_check_parameters(queue, &source->quantization));
    DN_REQUIRE(to_queue, "to_queue is NULL");
    DN_REQUIRE(!dn_queue_tracer(to_queue), "a graph's queue cannot transfer");
    DN_REQUIRE(result, "result is NULL; expected a pointer to a tensor or to NULL");
    if (dunnage_queue_device(queue) == dunnage_queue_device(to_queue))
        return dunnage_op_copy(to_queue, source, result);
    if (!*result)
        return send_to_new(queue, source, to_queue, result);
    DN_TRY(check_given(source, to_queue, *result));
    return carry_tensor(queue, source, to_queue, *result);
}

dunnage_status dunnage_tensor_send(dunnage_queue *queue, const dunnage_tensor *source,
                                   dunnage_queue *to_queue, dunnage_tensor **result)
{
    return dn_within("send", send_tensor(queue, source, to_queue, result));
}
