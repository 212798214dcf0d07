/* Streams: the same work on frame after frame, so that the next frame's upload and the last one's
 * download overlap this one's compute. One thread at a time may use a stream.
 *
 *     for each frame:
 *         write the frame to dunnage_stream_input(stream, 0)
 *         dunnage_stream_submit(stream, work, context)
 *         if dunnage_stream_is_full(stream):
 *             dunnage_stream_receive(stream), and read dunnage_stream_output(stream, 0)
 *     while dunnage_stream_pending(stream):
 *         receive and read as above
 */
#ifndef DUNNAGE_STREAM_H
#define DUNNAGE_STREAM_H

#include <dunnage/tensor.h>

typedef struct dunnage_stream dunnage_stream;

typedef struct dunnage_stream_options {
    size_t struct_size;
    int slots; /* Frames in flight, from 2 to 64. Default: 3, one for each stage. */
    /* For each input and then each output, the memory in which the work gets it: the device's, or
     * with DUNNAGE_MEMORY_HOST the host's, which takes nothing of a budget. Default: the device's.
     */
    const dunnage_memory_kind *memories;
} dunnage_stream_options;

/* Allocates all that the frames will need. The ports, such as a program describes, give the types
 * and shapes of each frame. They are read only now, and need no names. */
DUNNAGE_API dunnage_status dunnage_stream_create(dunnage_device *device, size_t input_count,
                                                 const dunnage_port *inputs, size_t output_count,
                                                 const dunnage_port *outputs,
                                                 const dunnage_stream_options *options,
                                                 dunnage_stream **stream);

/* Safe while frames are in flight. */
DUNNAGE_API void dunnage_stream_release(dunnage_stream *stream);

/* The queue for writing, reading and mapping the stream's tensors. */
DUNNAGE_API dunnage_queue *dunnage_stream_queue(const dunnage_stream *stream);

/* An input of the next frame; NULL past the last. Set it with dunnage_tensor_write or, with no
 * copy, through dunnage_tensor_map. It is another tensor after each submit. */
DUNNAGE_API dunnage_tensor *dunnage_stream_input(const dunnage_stream *stream, size_t index);

/* Enqueues one frame's compute, from its inputs into its outputs, which are contiguous and local to
 * the device: for example with dunnage_program_run_bound. The same tensors come round again. */
typedef dunnage_status dunnage_stream_work(void *context, dunnage_queue *queue,
                                           dunnage_tensor *const *inputs, dunnage_tensor **outputs);

/* Starts the next frame, calling `work` once, and does not block. Fails if the stream is full; if
 * `work` fails, the frame is not submitted. */
DUNNAGE_API dunnage_status dunnage_stream_submit(dunnage_stream *stream, dunnage_stream_work *work,
                                                 void *context);

/* The frames that were submitted and not yet received, and whether they take every slot. */
DUNNAGE_API int dunnage_stream_pending(const dunnage_stream *stream);
DUNNAGE_API bool dunnage_stream_is_full(const dunnage_stream *stream);

/* Blocks until the oldest pending frame's outputs are on the host. A frame with a data error fails
 * here, but is received all the same, and the stream goes on. */
DUNNAGE_API dunnage_status dunnage_stream_receive(dunnage_stream *stream);

/* An output of the frame last received, to read or map before the next submit; NULL past the last,
 * and before any frame was received. */
DUNNAGE_API dunnage_tensor *dunnage_stream_output(const dunnage_stream *stream, size_t index);

#endif
