/* Queues. Every command declares the bytes that it reads and writes, and commands that conflict are
 * ordered, across all the queues of a device. So results are always those of running the commands
 * one by one as they were enqueued. Queues are cheap, and threads may share one.
 *
 * Enqueuing blocks only to let the device catch up once it is thousands of commands behind.
 * Commands gather into few submissions, and are sure to start once something waits for them or
 * their queue is flushed. */
#ifndef DUNNAGE_QUEUE_H
#define DUNNAGE_QUEUE_H

#include <dunnage/core.h>

typedef struct dunnage_event dunnage_event;

/* What a command does with a tensor's elements. */
typedef enum dunnage_access_mode {
    DUNNAGE_ACCESS_READ = 1,
    DUNNAGE_ACCESS_WRITE = 2, /* Elements that it leaves alone keep their values. */
    DUNNAGE_ACCESS_READ_WRITE = 3,
    DUNNAGE_ACCESS_DISCARD = 4, /* It writes them all, so their old values need not be there. */
} dunnage_access_mode;

/* Elements that the host can reach. */
typedef struct dunnage_host_view {
    void *data; /* At coordinate zero; NULL if there are no elements. */
    dunnage_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* In elements. */
} dunnage_host_view;

typedef struct dunnage_queue_options {
    size_t struct_size;
    /* In order, no command overtakes an earlier one, and host tasks and C kernels run alone. Out of
     * order, only conflicts and events order commands, which takes fewer barriers. */
    bool out_of_order;
    bool timed; /* Takes each command's times, for dunnage_event_get_times. */
} dunnage_queue_options;

DUNNAGE_API dunnage_status dunnage_queue_create(dunnage_device *device,
                                                const dunnage_queue_options *options,
                                                dunnage_queue **queue);

DUNNAGE_API dunnage_queue *dunnage_queue_retain(dunnage_queue *queue);

/* Work that is still queued goes on. */
DUNNAGE_API void dunnage_queue_release(dunnage_queue *queue);

DUNNAGE_API dunnage_device *dunnage_queue_device(const dunnage_queue *queue);

/* Hands the commands so far to the device without waiting for them. */
DUNNAGE_API dunnage_status dunnage_queue_flush(dunnage_queue *queue);

/* Blocks until the commands so far are done. Their data errors are not reported here, but by their
 * events and by reading what they wrote. */
DUNNAGE_API dunnage_status dunnage_queue_finish(dunnage_queue *queue);

/* `views` has one for each of the task's tensors, valid during the call. A failure becomes a data
 * error, of the task's event and of what it writes. The function may call the library. */
typedef dunnage_status dunnage_task_function(void *context, const dunnage_host_view *views);

typedef struct dunnage_task_options {
    size_t struct_size;
    const char *name; /* For messages and traces. */
    size_t tensor_count;
    dunnage_tensor *const *tensors;   /* In any memory: they are moved for the task if need be. */
    const dunnage_access_mode *modes; /* One for each. */
} dunnage_task_options;

/* Enqueues a host task: a function that a thread of the device's calls once the work before it is
 * done, and that holds back what comes after it. It is skipped if it would read a data error, or if
 * the device is lost. As many run at once as the device has threads, and at least four. */
DUNNAGE_API dunnage_status dunnage_queue_run_task(dunnage_queue *queue,
                                                  dunnage_task_function *function, void *context,
                                                  const dunnage_task_options *options);

/* The event of the queue's last command, whichever thread enqueued it. In an in-order queue it also
 * stands for all that came before. */
DUNNAGE_API dunnage_status dunnage_queue_get_last_event(dunnage_queue *queue,
                                                        dunnage_event **event);

/* Makes the commands that follow wait for these events, which may be of any queue of the device. In
 * an out-of-order queue the list replaces the one before, so an empty list ends the dependency. */
DUNNAGE_API dunnage_status dunnage_queue_depend_on(dunnage_queue *queue, size_t count,
                                                   dunnage_event *const *events);

/* Enqueues a command that runs after all of the queue's earlier ones and before all later ones, and
 * notes the time. Two of these time the work between them, in any queue. */
DUNNAGE_API dunnage_status dunnage_queue_timestamp(dunnage_queue *queue, dunnage_event **event);

/* Threads may share an event. */
DUNNAGE_API dunnage_event *dunnage_event_retain(dunnage_event *event);
DUNNAGE_API void dunnage_event_release(dunnage_event *event);

#define DUNNAGE_FOREVER UINT64_MAX

/* Blocks until the command is done, and returns its data error if it had one. With DUNNAGE_TIMEOUT
 * it is not done yet; a time-out of 0 polls. A wait that could never end, because this thread holds
 * the command back, is DUNNAGE_INVALID_ARGUMENT. */
DUNNAGE_API dunnage_status dunnage_event_wait(dunnage_event *event, uint64_t timeout_ns);

/* For a timestamp, or a command of a timed queue: waits for it, and gives its start and end as the
 * device saw them, in nanoseconds of the host's monotonic clock. Either pointer may be NULL. */
DUNNAGE_API dunnage_status dunnage_event_get_times(dunnage_event *event, uint64_t *start,
                                                   uint64_t *end);

#endif
