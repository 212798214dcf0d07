/* ONNX models. A model is a parsed file: it never changes, so threads may share it. Building it for
 * given input shapes calls the ordinary views and ops on a graph's queue. A runner does that on
 * demand for one device, and keeps the programs; one thread at a time may use it and its states. */
#ifndef DUNNAGE_MODEL_H
#define DUNNAGE_MODEL_H

#include <dunnage/graph.h>

typedef struct dunnage_model dunnage_model;
typedef struct dunnage_runner dunnage_runner;
typedef struct dunnage_state dunnage_state;

typedef struct dunnage_model_options {
    size_t struct_size;
    /* Accept ops that the library lacks. A graph built from such a model can be planned, if the
     * file gives the shapes of their results, but not compiled. */
    bool allow_missing_ops;
    /* Likewise accept external data whose file is absent, or is a Git LFS pointer. */
    bool allow_missing_weights;
    /* For dunnage_model_parse: the model becomes an owner of the bytes, and calls this once nothing
     * reads them any more. Only then can a budget stream its weights. Not called after a failure.
     */
    void (*release)(void *context);
    void *context;
} dunnage_model_options;

/* Maps the file, and the external data files that it names, which must lie below its folder. They
 * must not change while the model lives: a build that finds them changed fails with
 * DUNNAGE_IO_ERROR, and one of over 1 MiB that is truncated while it is read raises SIGBUS. A model
 * with ops that the library lacks fails with DUNNAGE_UNSUPPORTED and a message that lists them. */
DUNNAGE_API dunnage_status dunnage_model_open(const char *path,
                                              const dunnage_model_options *options,
                                              dunnage_model **model);

/* The same from memory, which is not copied and must outlive the model. A workspace knows its
 * weights by their address: see dunnage_graph_add_constant. No external data. */
DUNNAGE_API dunnage_status dunnage_model_parse(const void *data, size_t size,
                                               const dunnage_model_options *options,
                                               dunnage_model **model);

DUNNAGE_API dunnage_model *dunnage_model_retain(dunnage_model *model);
DUNNAGE_API void dunnage_model_release(dunnage_model *model);

/* Whether a run may have to wait for the device part way: the model has control flow or sequences,
 * or a shape that depends on computed data. Runners cut such a model into several programs. */
DUNNAGE_API bool dunnage_model_has_cuts(const dunnage_model *model);

/* An input or an output, as the file declares it. The pointers live as long as the model. */
typedef struct dunnage_model_port {
    size_t struct_size;
    const char *name;
    dunnage_dtype dtype;        /* DUNNAGE_DTYPE_DEFAULT for an output whose type is not stated. */
    int rank;                   /* -1 if the file gives no shape. */
    const int64_t *shape;       /* -1 for an extent that is not fixed. */
    const char *const *symbols; /* For each axis, the name of such an extent, or "". */
    bool optional;              /* An input with an initializer. These come after the others. */
    bool shaping;               /* An input whose elements decide shapes, as Reshape's second. */
} dunnage_model_port;

DUNNAGE_API size_t dunnage_model_input_count(const dunnage_model *model);
DUNNAGE_API size_t dunnage_model_output_count(const dunnage_model *model);
DUNNAGE_API dunnage_status dunnage_model_describe_input(const dunnage_model *model, size_t index,
                                                        dunnage_model_port *port);
DUNNAGE_API dunnage_status dunnage_model_describe_output(const dunnage_model *model, size_t index,
                                                         dunnage_model_port *port);

/* What is given for one input. */
typedef struct dunnage_model_input {
    size_t struct_size;
    const char *name; /* NULL for the first input that is not optional and not otherwise given. */
    dunnage_dtype dtype;
    int rank;
    const int64_t *shape;
    const void *data; /* Packed row-major elements. Only a run, or a shaping input, needs them. */
    /* For dunnage_model_build, dunnage_runner_compute and dunnage_state_run: a tensor with no
     * quantization, in place of the type, the shape and the data. A graph reads it as it is, and
     * gets no input for it. */
    dunnage_tensor *tensor;
} dunnage_model_input;

typedef struct dunnage_model_build_options {
    size_t struct_size;
    /* Extents for the named dimensions of the inputs that are not given. An extent that has no name
     * in the file is called INPUT:AXIS, as in "image:0". */
    size_t dimension_count;
    const char *const *dimension_names;
    const int64_t *dimension_extents;
    /* Room for a tensor for each of the model's outputs, which the caller releases. The graph then
     * gets no outputs, so that it can go on from these. */
    dunnage_tensor **outputs;
    /* The random ops draw from this seed and from a count of runs, a uint64 scalar that each run
     * adds 1 to. If `*runs` is NULL and the model has such ops, it becomes a new count of 0, which
     * the caller releases. Default: the graph has a count to itself. */
    uint64_t seed;
    dunnage_tensor **runs;
} dunnage_model_build_options;

/* Adds the model to `graph`. The graph's inputs are the given ones, in their order, and then the
 * rest that are not optional, in the shapes that the file declares; its outputs are the model's.
 * The graph keeps the model alive. After a failure it may hold a part of the model. Branches are
 * inlined and loops unrolled, to 65,536 nodes; a model that needs more, or whose course depends on
 * what the device computes, is DUNNAGE_UNSUPPORTED. */
DUNNAGE_API dunnage_status dunnage_model_build(dunnage_model *model, dunnage_graph *graph,
                                               size_t count, const dunnage_model_input *inputs,
                                               const dunnage_model_build_options *options);

typedef struct dunnage_runner_options {
    size_t struct_size;
    size_t programs; /* How many to keep; the least recently used goes first. Default: 16. */
    const dunnage_graph_options *graph; /* Without a workspace. They are copied. */
    uint64_t seed;                      /* Of the random ops, which give new values in each run. */
    /* The most turns that all loops together may take in one run, which then fails with
     * DUNNAGE_OUT_OF_RANGE. Default: 1,000,000. */
    uint64_t loop_limit;
} dunnage_runner_options;

/* The runner keeps the model and the device alive. */
DUNNAGE_API dunnage_status dunnage_runner_create(dunnage_device *device, dunnage_model *model,
                                                 const dunnage_runner_options *options,
                                                 dunnage_runner **runner);

DUNNAGE_API void dunnage_runner_release(dunnage_runner *runner);

/* The memory of its programs, for dunnage_workspace_describe. */
DUNNAGE_API const dunnage_workspace *dunnage_runner_workspace(const dunnage_runner *runner);

/* How many programs it has compiled so far. */
DUNNAGE_API uint64_t dunnage_runner_compilations(const dunnage_runner *runner);

/* The program for these shapes and shaping inputs; its input i is `inputs[i]`. Blocks to compile
 * one that is not kept. A runner's programs share their weights and arena, so `*program` is only
 * borrowed: it and its tensors' contents last until the runner's next call. This fails where
 * dunnage_model_build does. */
DUNNAGE_API dunnage_status dunnage_runner_prepare(dunnage_runner *runner, size_t count,
                                                  const dunnage_model_input *inputs,
                                                  dunnage_program **program);

/* Prepares the program, writes the inputs and enqueues a run. Read the results from
 * dunnage_program_output(*program, i). For a model that has cuts this blocks at each, and
 * `*program` is only the last of the run: it has the outputs, and is not to be run again. */
DUNNAGE_API dunnage_status dunnage_runner_run(dunnage_queue *queue, dunnage_runner *runner,
                                              size_t count, const dunnage_model_input *inputs,
                                              dunnage_program **program);

typedef struct dunnage_runner_compute_options {
    size_t struct_size;
    /* The outputs to compute, in this order. Default: all. What only others need is not computed,
     * and an input that only they need may be left out. */
    size_t output_count;
    const char *const *output_names;
    /* Gets the figures of the run's programs together, and the weights of all the runner's. */
    dunnage_graph_report *report;
} dunnage_runner_compute_options;

/* Runs any model, and gives each output a new handle, which the caller releases. Outputs are any
 * views, and stay valid. Do not write them, since one may be an input or a weight. Blocks at each
 * cut, for the few numbers that decide what follows. */
DUNNAGE_API dunnage_status dunnage_runner_compute(dunnage_queue *queue, dunnage_runner *runner,
                                                  size_t count, const dunnage_model_input *inputs,
                                                  const dunnage_runner_compute_options *options,
                                                  dunnage_tensor **outputs);

/* ---- States ---- */

/* A state keeps some of a model's outputs on the device, and gives each to an input in the next
 * run. Attention's keys and values lie in a paged cache, to which a run only appends, and one
 * program serves them until their capacity doubles. Any other pair is copied in each run. */

typedef struct dunnage_state_options {
    size_t struct_size;
    /* Names of inputs, and of the outputs that they get. Default: each input past_key_values* or
     * past* with the output present* whose name ends alike. */
    size_t pair_count;
    const char *const *inputs;
    const char *const *outputs;
    /* First extents for the paired inputs' dimensions, named as for dunnage_model_build. Default: 0
     * for an axis that grows, and else what the first run's inputs give it, as for a batch. */
    size_t dimension_count;
    const char *const *dimension_names;
    const int64_t *dimension_extents;
} dunnage_state_options;

/* Until its first run a pair is zeros, or its input's initializer. It keeps the runner alive. */
DUNNAGE_API dunnage_status dunnage_state_create(dunnage_runner *runner,
                                                const dunnage_state_options *options,
                                                dunnage_state **state);

DUNNAGE_API void dunnage_state_release(dunnage_state *state);

/* As dunnage_runner_run, without the paired inputs. The program's first outputs are the model's
 * that the state does not hold. It first waits for the last run of the state and its forks, and no
 * other thread may enqueue on `queue` meanwhile. After a failure the state is as it was. */
DUNNAGE_API dunnage_status dunnage_state_run(dunnage_queue *queue, dunnage_state *state,
                                             size_t count, const dunnage_model_input *inputs,
                                             dunnage_program **program);

/* Blocks until the last run is done. If that had a data error, such as a token that the model
 * lacks, this returns it, and the state is as it was before that run. Running, forking and
 * truncating begin with this call, and so fail once for an error that nothing has waited for. */
DUNNAGE_API dunnage_status dunnage_state_wait(dunnage_state *state);

/* Takes the last run back, and forgets its error. Does nothing once that run was waited for. */
DUNNAGE_API void dunnage_state_undo(dunnage_state *state);

/* Another state with the same content. The two share its memory, until one changes a part of it. */
DUNNAGE_API dunnage_status dunnage_state_fork(dunnage_state *state, dunnage_state **fork);

/* The tokens along the pairs' growing axis, padding included; 0 if none grows. */
DUNNAGE_API int64_t dunnage_state_length(const dunnage_state *state);

/* Keeps the first `length` tokens. With a pair that does not keep each token, such as a recurrent
 * one, any length between none and all is DUNNAGE_UNSUPPORTED. */
DUNNAGE_API dunnage_status dunnage_state_truncate(dunnage_state *state, int64_t length);

/* As it was before its first run. The next may have another batch. */
DUNNAGE_API void dunnage_state_reset(dunnage_state *state);

/* Whether the model's output of this index is paired. */
DUNNAGE_API bool dunnage_state_holds_output(const dunnage_state *state, size_t index);

typedef struct dunnage_state_report {
    size_t struct_size;
    uint64_t pairs;
    uint64_t paged_pairs;
    uint64_t tensor_bytes; /* Of the other pairs. */
    uint64_t cache_bytes;  /* Of the cache, which the state shares with its forks. */
    uint64_t used_bytes;   /* Of its pages that any of them holds, */
    uint64_t shared_bytes; /* and that several do. */
    uint64_t compilations; /* By the runner so far, for any state or none. */
} dunnage_state_report;

DUNNAGE_API dunnage_status dunnage_state_describe(const dunnage_state *state,
                                                  dunnage_state_report *report);

#endif
