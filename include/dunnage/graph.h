/* Graphs. A graph is a queue that remembers: call the ordinary views and ops on its queue, name the
 * outputs, and compile. Compiling folds constants, fuses, plans every intermediate tensor into one
 * arena and records the work, so that a run allocates nothing.
 *
 * A graph's tensors have shapes and strides but no memory, and belong to that graph alone. An
 * ordinary tensor of the same device can be used in it too, and is read or written in each run. One
 * thread at a time may use a graph or a program. */
#ifndef DUNNAGE_GRAPH_H
#define DUNNAGE_GRAPH_H

#include <dunnage/core.h>

typedef struct dunnage_graph dunnage_graph;
typedef struct dunnage_program dunnage_program;

typedef struct dunnage_graph_options {
    size_t struct_size;
} dunnage_graph_options;

DUNNAGE_API dunnage_status dunnage_graph_create(dunnage_device *device,
                                                const dunnage_graph_options *options,
                                                dunnage_graph **graph);

DUNNAGE_API void dunnage_graph_release(dunnage_graph *graph);

/* The queue whose ops build the graph. It cannot transfer or wait. */
DUNNAGE_API dunnage_queue *dunnage_graph_queue(dunnage_graph *graph);

/* A contiguous tensor that the caller sets before each run. */
DUNNAGE_API dunnage_status dunnage_graph_input(dunnage_graph *graph, const char *name,
                                               dunnage_dtype dtype, int rank, const int64_t *shape,
                                               dunnage_tensor **tensor);

/* Packed row-major elements at any alignment. They are not copied, so `data` must stay valid and
 * unchanged until the graph is compiled. Whatever follows from constants alone is computed then. */
DUNNAGE_API dunnage_status dunnage_graph_constant(dunnage_graph *graph, dunnage_dtype dtype,
                                                  int rank, const int64_t *shape, const void *data,
                                                  dunnage_tensor **tensor);

DUNNAGE_API dunnage_status dunnage_graph_output(dunnage_graph *graph, const char *name,
                                                const dunnage_tensor *tensor);

/* Names the ops that follow, and their results, in reports and messages. The text is copied. */
DUNNAGE_API dunnage_status dunnage_graph_label(dunnage_graph *graph, const char *label);

typedef struct dunnage_graph_report {
    size_t struct_size;
    uint64_t weights_bytes;     /* Constants that stay on the device. */
    uint64_t arena_bytes;       /* Everything else that a run needs, inputs and outputs too. */
    uint64_t lower_bound_bytes; /* The most bytes that are live at once. */
    uint64_t no_reuse_bytes;    /* If each result had memory of its own. */
    uint64_t passes;            /* Kernels in one run. */
    uint64_t barriers;
    bool optimal; /* No smaller arena holds the same tensors. */
} dunnage_graph_report;

/* What compiling would give, with nothing allocated or uploaded. Afterwards the graph can still be
 * compiled, but not extended. */
DUNNAGE_API dunnage_status dunnage_graph_plan(dunnage_graph *graph, dunnage_graph_report *report);

/* Blocks until the weights are on the device. The program does not need the graph. */
DUNNAGE_API dunnage_status dunnage_graph_compile(dunnage_graph *graph, dunnage_program **program);

DUNNAGE_API void dunnage_program_release(dunnage_program *program);

/* Contiguous tensors in the arena, in the order of their declaration; NULL past the last. A run
 * reuses the inputs' memory, so set them before each run, and read the outputs before that. */
DUNNAGE_API dunnage_tensor *dunnage_program_input(const dunnage_program *program, size_t index);
DUNNAGE_API dunnage_tensor *dunnage_program_output(const dunnage_program *program, size_t index);

/* Enqueues the recorded work, without blocking. */
DUNNAGE_API dunnage_status dunnage_program_run(dunnage_program *program, dunnage_queue *queue);

DUNNAGE_API dunnage_status dunnage_program_describe(const dunnage_program *program,
                                                    dunnage_graph_report *report);

#endif
