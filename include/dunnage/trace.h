/* Traces: what a device ran, when, and what waited for what. While a device is traced, every
 * command is timed and replays run command by command, under their labels. */
#ifndef DUNNAGE_TRACE_H
#define DUNNAGE_TRACE_H

#include <dunnage/core.h>

typedef struct dunnage_trace dunnage_trace;

/* One trace at a time for a device. It keeps the first million commands. */
DUNNAGE_API dunnage_status dunnage_trace_begin(dunnage_device *device);

/* Blocks until the device has run what it was given. The trace never changes afterwards, so threads
 * may share it, and it does not need the device. With `trace` NULL it is dropped. */
DUNNAGE_API dunnage_status dunnage_trace_end(dunnage_device *device, dunnage_trace **trace);

DUNNAGE_API void dunnage_trace_release(dunnage_trace *trace);

typedef struct dunnage_trace_command {
    size_t struct_size;
    const char *label;   /* These live as long as the trace. */
    const char *lane;    /* "compute", "upload", "download" or "host". */
    uint64_t start, end; /* As dunnage_event_get_times gives them; 0 where they were not taken. */
} dunnage_trace_command;

/* The commands, in the order of their enqueuing. */
DUNNAGE_API size_t dunnage_trace_command_count(const dunnage_trace *trace);
DUNNAGE_API dunnage_status dunnage_trace_describe_command(const dunnage_trace *trace, size_t index,
                                                          dunnage_trace_command *command);

/* The timeline as JSON trace events, which Perfetto reads. Files appear whole or not at all. */
DUNNAGE_API dunnage_status dunnage_trace_write_timeline(const dunnage_trace *trace,
                                                        const char *path);

/* The dependencies in Graphviz's DOT, each edge with its hazard and its bytes. */
DUNNAGE_API dunnage_status dunnage_trace_write_dot(const dunnage_trace *trace, const char *path);

#endif
