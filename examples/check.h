/* The examples stop at the first failure. */
#ifndef EXAMPLES_CHECK_H
#define EXAMPLES_CHECK_H

#include <dunnage/dunnage.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static inline _Noreturn void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

static inline void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

static inline void check(dunnage_status status)
{
    if (status)
        fail("%s", dunnage_error_message());
}

/* Opens the device that the command line names, and gives a queue, which keeps it open. */
static inline dunnage_queue *open_queue(int argc, char **argv, bool out_of_order)
{
    dunnage_device *device;
    dunnage_queue *queue;
    check(dunnage_device_open(argc > 1 ? argv[1] : "auto", NULL, &device));
    check(dunnage_queue_create(
        device, DUNNAGE_OPTIONS(dunnage_queue_options, .out_of_order = out_of_order), &queue));
    dunnage_device_release(device);
    return queue;
}

static inline void stop_at(void *context, dunnage_status status)
{
    (void)context;
    check(status);
}

static inline dunnage_scope *open_scope(dunnage_queue *queue)
{
    dunnage_scope *scope;
    check(dunnage_scope_create(queue, DUNNAGE_OPTIONS(dunnage_scope_options, .on_failure = stop_at),
                               &scope));
    return scope;
}

#endif
