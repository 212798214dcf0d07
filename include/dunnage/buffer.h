/* Buffers: arrays that both the host and the device reach through accessors. The runtime knows
 * which side is right about each byte, and moves only what an access finds stale. Threads may share
 * a buffer.
 *
 * A range is a start and a count for each axis. NULL starts are 0, and NULL counts reach the end.
 */
#ifndef DUNNAGE_BUFFER_H
#define DUNNAGE_BUFFER_H

#include <dunnage/queue.h>

typedef struct dunnage_buffer dunnage_buffer;
typedef struct dunnage_accessor dunnage_accessor;

typedef struct dunnage_buffer_options {
    size_t struct_size;
    /* The type of the buffer's views, whose size divides an element's. Where an element holds more
     * than one, views have a last axis across it. Default: DUNNAGE_UINT8. */
    dunnage_dtype dtype;
    /* The caller's packed row-major array. It is read when the buffer is created and written by
     * dunnage_buffer_finish, and at no other time. Without one the content starts undefined. */
    void *array;
} dunnage_buffer_options;

/* Of 1 to 3 axes, with elements of `element_size` bytes. */
DUNNAGE_API dunnage_status dunnage_buffer_create(dunnage_device *device, size_t element_size,
                                                 int rank, const int64_t *shape,
                                                 const dunnage_buffer_options *options,
                                                 dunnage_buffer **buffer);

DUNNAGE_API dunnage_buffer *dunnage_buffer_retain(dunnage_buffer *buffer);

/* Does not block and writes nothing back. Views and accessors stay valid. */
DUNNAGE_API void dunnage_buffer_release(dunnage_buffer *buffer);

/* Blocks until the writes so far are done, and copies the elements that were written to the array,
 * which the buffer then lets go. After a failure the array is unchanged, and still the buffer's. */
DUNNAGE_API dunnage_status dunnage_buffer_finish(dunnage_buffer *buffer);

/* The device's accessor: a tensor over a range, for any number of commands. Each command brings its
 * own mode: an op reads its inputs and discards its result, and a kernel does as it declares. */
DUNNAGE_API dunnage_status dunnage_buffer_view(dunnage_buffer *buffer, const int64_t *start,
                                               const int64_t *count, dunnage_tensor **view);

/* The host's accessor. Blocks until the commands and accessors that conflict with it are done and
 * the range is on the host, and reports data errors in what it reads. Until it is released, later
 * work that conflicts with it is held back; if this thread waits for any of that, the wait fails.
 */
DUNNAGE_API dunnage_status dunnage_buffer_access(dunnage_buffer *buffer, const int64_t *start,
                                                 const int64_t *count, dunnage_access_mode mode,
                                                 dunnage_accessor **accessor);

/* The range's elements. They may be touched until the accessor is released. */
DUNNAGE_API const dunnage_host_view *dunnage_accessor_view(const dunnage_accessor *accessor);

/* Does not block. */
DUNNAGE_API void dunnage_accessor_release(dunnage_accessor *accessor);

#endif
